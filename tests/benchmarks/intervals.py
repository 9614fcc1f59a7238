"""What intervals cost, in CPU time, as a multiple of one default fit with its standard errors; medians of five.

python -m tests.benchmarks.intervals
"""

import time
from functools import partial

import numpy as np

import jsdm
from tests.benchmarks.coverage.settings import fit_case
from tests.support import designs


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def cost(case, task):
    """The median cost of a fit, timed on both sides of the task, the task's cost, and their ratio."""

    def fits():
        return [seconds(lambda: fit_case(case).bse) for _ in range(4)]

    before, fit = fits(), fit_case(case)
    fit.bse  # noqa: B018  these are charged to the fit
    taken, unit = seconds(lambda: task(fit)), np.median(before[1:] + fits())
    return unit, taken, taken / unit


def bootstrap(fit):
    fit.conf_int(method="bootstrap", nsim=200)


def main():
    tree, community = partial(designs.phylogeny, rho=0.6), designs.community
    cases = {
        "bootstrap, latent, negative binomial": (partial(community, family="nbinom2"), bootstrap),
        "bootstrap, latent, binary": (partial(community, family="binomial"), bootstrap),
        "bootstrap, tree, Gaussian": (tree, bootstrap),
        "bootstrap, tree, Poisson": (partial(tree, family="poisson"), bootstrap),
        "profile of rho, tree": (tree, lambda fit: fit.source_strength().conf_int()),
        "Wald, all pairs of 200 species": (
            partial(community, family="nbinom2", species=200),
            jsdm.Fit.extract_correlations,
        ),
    }
    bootstrap(fit_case(tree(np.random.default_rng(0))))  # loads joblib
    print("| Task | Fit, s | Task, s | Fits |\n|---|---|---|---|")
    for name, (draw, task) in cases.items():
        unit, taken, ratio = np.median([cost(draw(np.random.default_rng(seed)), task) for seed in range(5)], axis=0)
        print(f"| {name} | {unit:.3f} | {taken:.2f} | {ratio:.1f} |", flush=True)


if __name__ == "__main__":
    main()
