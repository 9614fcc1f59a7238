"""How costs grow, and the largest models."""

from functools import partial

import numpy as np
import pandas as pd

from tests.benchmarks.speed import models
from tests.benchmarks.speed.measure import alone, header, measure, row
from tests.support.shared import DATA

GROWTH = {
    "sites (50 species, binary)": (partial(models.community, species=50), 2000),
    "sites (50 species, negative binomial)": (partial(models.community, species=50, family="nbinom2"), 2000),
    "species (1,000 sites, binary)": (partial(models.community, sites=1000), 50),
    "species (1,000 sites, Poisson)": (partial(models.community, sites=1000, family="poisson"), 50),
    "species (1,000 sites, Gaussian)": (partial(models.community, sites=1000, family="gaussian"), 50),
    "tips (4 traits)": (models.phylogeny, 5000),
    "members of a pedigree (3 traits)": (models.pedigree, 2000),
    "nodes of a mesh (10,000 sites, 10 species)": (partial(models.landscape, sites=10_000, species=10), 300),
}


def microbial(seed):
    table = pd.read_csv(DATA / "microbial" / "abundance.csv")
    return models.Call("traits(-site) ~ 1 + latent(1 | site, d=2)", table, {"family": "nbinom2"})


LARGE = {
    "100,000 sites x 200 species, binary, rank 3": partial(models.community, sites=100_000, species=200, rank=3),
    "50,000 tips x 4 traits, 10% missing, rho estimated": partial(models.phylogeny, tips=50_000),
    "20,000 locations x 30 species, 3,000 knots": partial(models.landscape, nodes=3000),
    **({"microbial survey, 56 x 985, negative binomial": microbial} if DATA.exists() else {}),
}


def fit_and_errors(make, seed):
    models.warm_up()
    fitting = measure(make(seed).fit)
    fit = fitting.result
    errors = measure(lambda: fit.bse_fe, repeats=1)
    sound = fit.converged and bool(np.isfinite(errors.result).all())
    return fitting._replace(result=fit.llf), errors._replace(result=sound)


def report_scaling(seed):
    header("Ten times the", "From", "Fit, s", "Time ratio", "Memory ratio", "Errors, s", "Time ratio", "Sound")
    for name, (make, size) in GROWTH.items():
        size_name = name.split()[0]
        (fit, errors), (big_fit, big_errors) = (
            alone(fit_and_errors, partial(make, **{size_name: count}), seed) for count in (size, 10 * size)
        )
        growth = big_fit.seconds / fit.seconds, big_fit.added / max(fit.added, 1.0)
        ratio = big_errors.seconds / errors.seconds
        row(name, f"{size:,}", fit.seconds, *growth, errors.seconds, ratio, errors.result and big_errors.result)


def report_large(seed):
    header("Model", "Fit, s", "Errors, s", "Peak, MB", "Log-likelihood", "Sound")
    for name, make in LARGE.items():
        fit, errors = alone(fit_and_errors, make, seed)
        row(name, fit.seconds, errors.seconds, max(fit.peak, errors.peak), f"{fit.result:,.1f}", errors.result)
