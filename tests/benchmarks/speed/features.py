"""Every public feature, on a small and a large input."""

import io
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import jsdm
from tests.benchmarks.speed import models
from tests.benchmarks.speed.measure import alone, header, measure, row


def drawn(plot):
    """Make a figure and render it."""
    import matplotlib.pyplot as plt

    plot()
    plt.gcf().savefig(io.BytesIO(), format="png")
    plt.close("all")


def command(call, folder):
    path = Path(folder, "survey.csv")
    call.table.to_csv(path, index=False)
    words = [sys.executable, "-m", "jsdm", "fit", call.formula, path, "--family", call.options["family"]]
    yield "read_table", lambda: jsdm.read_table(path)
    yield "jsdm fit", lambda: subprocess.run(words, capture_output=True, check=True)
    yield "jsdm fit --out", lambda: subprocess.run([*words, "--out", f"{folder}/out"], capture_output=True, check=True)


def community(seed, large):
    call = models.community(seed, *((2000, 100) if large else (100, 20)), "nbinom2")
    long, rest = call.long(), "trait:x1 + trait:x2 + latent(0 + trait | site, d=2)"
    new, fit = call.table.assign(site=-1 - call.table.site), call.fit()
    yield "parse_formula", lambda: jsdm.parse_formula(call.formula)
    yield "to_long", lambda: jsdm.to_long(call.table.drop(columns=["x1", "x2"]), call.table[["site", "x1", "x2"]])
    yield "fit, wide", call.fit
    yield "fit, long", lambda: jsdm.fit(f"value ~ 0 + trait + {rest}", long, **call.options)
    yield "standard errors", lambda: fit.bse
    yield "summary", lambda: str(fit.summary())
    for name in "Sigma", "ordination", "correlations", "communality", "proportions", "environment_correlations":
        yield f"extract_{name}", getattr(fit, f"extract_{name}")
    for name in "check", "conf_int", "residuals", "predict":
        yield name, getattr(fit, name)
    yield "predict, new sites, se_fit", lambda: fit.predict(new, se_fit=True)
    yield "predict, given", lambda: fit.predict(new, given=list(fit.traits[:5]))
    yield "predict_richness", lambda: fit.predict_richness(along="x1")
    yield "simulate, 10 draws", lambda: fit.simulate(10, seed=0)
    yield "pickle", lambda: pickle.loads(pickle.dumps(fit))
    yield "profile of a slope", lambda: fit.conf_int(method="profile", parm=fit.fe_params.index[-1])
    yield "bootstrap, 200 refits", lambda: fit.conf_int(method="bootstrap", nsim=200)
    yield "cross_validate", lambda: jsdm.cross_validate(fit)
    yield "select_lv, ranks 1 to 3", lambda: jsdm.select_lv(call.formula, call.table, d=[1, 2, 3], **call.options)
    for name in "ordination", "correlations", "coefficients", "proportions", "residuals":
        yield f"plot_{name}", lambda name=name: drawn(getattr(fit, f"plot_{name}"))
    yield "plot_response", lambda: drawn(lambda: fit.plot_response("x1"))
    with tempfile.TemporaryDirectory() as folder:
        yield from command(call, folder)


def phylogeny(seed, large):
    call = models.phylogeny(seed, 3000 if large else 200)
    fit = call.fit()
    yield "fit", call.fit
    yield "standard errors", lambda: fit.bse
    yield "summary", lambda: str(fit.summary())
    yield "extract_phylo_signal", fit.extract_phylo_signal
    yield "profile of rho", lambda: fit.source_strength().conf_int()
    yield "bootstrap, 200 refits", lambda: fit.conf_int(method="bootstrap", nsim=200)
    yield "predict, se_fit", lambda: fit.predict(se_fit=True)
    yield "simulate, 10 draws", lambda: fit.simulate(10, seed=0)
    yield "plot_tree", lambda: drawn(fit.plot_tree)
    yield "plot_rho", lambda: drawn(fit.plot_rho)


def space(seed, large):
    call = models.landscape(seed, *((600, 3000, 20) if large else (100, 200, 8)))
    fit, new = call.fit(), call.table.assign(site=-1 - call.table.site, east=call.table.east * 0.99)
    yield "make_mesh", lambda: jsdm.make_mesh(call.table, ["east", "north"])
    yield "fit", call.fit
    yield "standard errors", lambda: fit.bse
    yield "check", fit.check
    yield "predict, new points, se_fit", lambda: fit.predict(new, se_fit=True)
    yield "plot_field", lambda: drawn(fit.plot_field)


def factors(seed, large):
    table = models.community(seed, *((5000, 200) if large else (200, 20)), "gaussian").table.filter(like="y0")
    groups = {name: table[list(columns)] for name, columns in zip("abc", np.array_split(table.columns, 3))}
    yield "pca", lambda: jsdm.pca(table)
    yield "factor_analysis", lambda: jsdm.factor_analysis(table, 4, rotation="varimax")
    yield "select_rank", lambda: jsdm.select_rank(table)
    yield "gfa", lambda: jsdm.gfa(groups)


TOPICS = {
    "Counts, rank 2: 100 x 20 and 2,000 x 100": community,
    "Four traits on a tree: 200 and 3,000 tips": phylogeny,
    "Presences in space: 200 x 8 and 3,000 x 20": space,
    "Factor toolkit: 200 x 20 and 5,000 x 200": factors,
}


def run(topic, seed, large):
    """Each step's cost. A fit keeps what it has computed, so only fitting itself is timed more than once."""
    import matplotlib

    matplotlib.use("Agg")
    models.warm_up()
    first = models.community(0, 40, 15).fit()
    first.summary(), drawn(first.plot_ordination)  # these load statsmodels and matplotlib
    costs = {name: measure(step, 3 if name.startswith("fit") else 1) for name, step in topic(seed, large)}
    return {name: cost._replace(result=getattr(cost.result, "llf", None)) for name, cost in costs.items()}


def report(seed):
    for title, topic in TOPICS.items():
        header(title, "Small, s", "Large, s", "Large, MB added", "Large, log-likelihood")
        small, large = (alone(run, topic, seed, size) for size in (False, True))
        for name, cost in large.items():
            loglik = "" if cost.result is None else f"{cost.result:,.1f}"
            row(name, small[name].seconds, cost.seconds, round(cost.added), loglik)
        print()
