"""Time the factor toolkit beside latents, scikit-learn and R's factanal. Peers that are not installed are skipped.

    pip install latents scikit-learn
    python -m tests.benchmarks.factor [gfa] [ml] [pca] [--rscript PATH]

Times are CPU seconds on one thread: the median of the runs that fit in a few seconds, or one slow run.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.special import gammaln
from threadpoolctl import threadpool_limits

import jsdm

SUBSETS = [subset for size in (1, 2, 3) for subset in combinations("ABC", size)]
# Rows, variables in each of three groups, true factors for each subset, starting factors, and the most sweeps that
# latents may take. On the largest it needs many minutes to converge, so that ratio is a lower bound.
GROUPED = [(100, 10, 1, 10, 10**6), (1000, 50, 1, 20, 10**6), (10_000, 100, 2, 30, 2500)]
# With its default of 100 iterations, factanal ends in an error on these data.
FACTANAL = """
path <- commandArgs(TRUE)[1]
x <- matrix(readBin(path, "double", 5000 * 500), 5000, byrow = TRUE)
took <- system.time(fit <- factanal(x, 10, rotation = "none", control = list(opt = list(maxit = 1000))))
cat(format(c(took[[1]] + took[[2]], fit$uniquenesses, t(fit$loadings)), digits = 17))
"""


def timed(function, budget=2.0):
    times = []
    while sum(times) < budget and len(times) < 200:
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return float(np.median(times)), result


def factor_data(rows, size, rank=10):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(rows, size)) * rng.uniform(0.5, 2, size)
    return rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, size)) + noise


def installed(module):
    found = find_spec(module) is not None
    if not found:
        print(f"  skipped: {module} is not installed")
    return found


def grouped(_):
    print("gfa. The bound is the ELBO less the constant that each factor costs; higher is better.")
    if not installed("latents"):
        return
    from latents.data import ObsStatic
    from latents.gfa import GFAFitConfig, GFAModel

    def peer(values, size, start, sweeps):
        model = GFAModel(config=GFAFitConfig(x_dim_init=start, random_seed=0, max_iter=sweeps))
        model.fit(ObsStatic(values, np.full(3, size)))
        return model

    ratios, cost = [], 3 * (gammaln(1e-12) - 1e-12 * np.log(1e-12))
    for rows, size, copies, start, sweeps in GROUPED:
        groups = jsdm.simulate_groups(rows, dict.fromkeys("ABC", size), SUBSETS * copies, seed=0).groups
        ours, fit = timed(partial(jsdm.gfa, groups, start))
        theirs, model = timed(partial(peer, np.hstack(list(groups.values())).T.copy(), size, start, sweeps))
        kept, elbo = model.obs_posterior.x_dim, model.tracker.lb[-1]
        ratios.append(theirs / ours)
        print(f"  {rows} x {3 * size}, {7 * copies} true factors: {ratios[-1]:.1f}x")
        print(f"    jsdm    {ours:8.3f} s  {fit.n_factors} factors  bound {fit.elbo + cost * fit.n_factors:.3f}")
        stopped = "" if model.flags.converged else f"  stopped unconverged after {sweeps} sweeps"
        print(f"    latents {theirs:8.3f} s  {kept} factors  bound {elbo + cost * kept:.3f}{stopped}")
    print(f"  geometric mean: {np.exp(np.log(ratios).mean()):.1f}x (goal: 10x)")


def likelihood(options):
    print("Maximum likelihood, 5000 x 500, rank 10. The objective is log det S + tr(inv(S) R) - log det R - p.")
    values = factor_data(5000, 500)
    sample, sd = np.corrcoef(values.T), values.std(axis=0)

    def report(name, seconds, loadings, uniquenesses, goal=None):
        ratio = np.linalg.solve(loadings @ loadings.T + np.diag(uniquenesses), sample)
        objective = ratio.trace() - np.linalg.slogdet(ratio)[1] - len(sample)
        against = f"  {seconds / ours:.1f}x (goal: {goal}x)" if goal else ""
        print(f"  {name:12} {seconds:8.3f} s  objective {objective:.8f}{against}")

    ours, fit = timed(partial(jsdm.factor_analysis, values, 10))
    report("jsdm", ours, fit.loadings.to_numpy(), fit.uniquenesses)
    if installed("sklearn"):
        from sklearn.decomposition import FactorAnalysis

        theirs, peer = timed(lambda: FactorAnalysis(10).fit(values))
        report("scikit-learn", theirs, (peer.components_ / sd).T, peer.noise_variance_ / sd**2, 2)
    if not shutil.which(options.rscript):
        print(f"  skipped: {options.rscript} is not installed")
        return
    with tempfile.TemporaryDirectory() as folder:
        values.tofile(path := Path(folder) / "values")
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        printed = subprocess.check_output([options.rscript, "-e", FACTANAL, path], env=environment)
    numbers = np.array(printed.split(), float)
    report("factanal", numbers[0], numbers[501:].reshape(500, 10), numbers[1:501], 10)


def components(_):
    print("pca, unscaled, with scores (goal: 1x). The share is of the variance explained; higher is better.")
    if not installed("sklearn"):
        return
    from sklearn.decomposition import PCA

    shapes = [(100, 30, None), (5000, 500, None), (5000, 500, 10), (100_000, 50, 10), (200, 5000, 10), (3000, 2000, 10)]
    for rows, size, count in shapes:
        values, peer = factor_data(rows, size), PCA(count)
        ours, fit = timed(partial(jsdm.pca, values, count, scale=False), 1.0)
        theirs, _ = timed(partial(peer.fit_transform, values), 1.0)
        print(
            f"  {rows:6} x {size:4}, {count or 'all':>3} components: {theirs / ours:4.1f}x"
            f"  jsdm {ours:.4f} s, share {fit.explained_variance_ratio.sum():.8f}"
            f"  scikit-learn {theirs:.4f} s, share {peer.explained_variance_ratio_.sum():.8f}"
        )


if __name__ == "__main__":
    parts = {"pca": components, "ml": likelihood, "gfa": grouped}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="any of pca, ml and gfa; all by default")
    parser.add_argument("--rscript", default=os.environ.get("RSCRIPT", "Rscript"))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"unknown parts: {', '.join(unknown)}")
    jsdm.pca(factor_data(20, 5))  # imports are not timed
    with threadpool_limits(1):
        for name in options.parts or parts:
            parts[name](options)
