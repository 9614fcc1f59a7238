"""Small seeded data sets, and models on them."""

import numpy as np
import pandas as pd

import jsdm
from jsdm.engine.optimise.starts import Starts
from jsdm.engine.parameters import ParameterLayout

TRAITS = ["a", "b", "c"]


def random_tree(labels, rng, ultrametric=True):
    """Newick text from random joins."""
    clades, time = [(label, 0.0 if ultrametric else rng.uniform(-0.5, 0)) for label in labels], 0.0
    while len(clades) > 1:
        time += rng.uniform(0.05, 0.4)
        pair = [clades.pop(rng.integers(len(clades))) for _ in range(2)]
        clades.append(("(" + ",".join(f"{text}:{time - born!r}" for text, born in pair) + ")", time))
    return clades[0][0] + ";"


def wide_data(family="gaussian", species=8, replicates=3, missing=False, seed=0, traits=TRAITS):
    """Replicates of species, with a covariate x, a species covariate z and a crossed grouping."""
    rng = np.random.default_rng(seed)
    level = np.repeat(np.arange(species), replicates)
    rows = len(level)
    data = pd.DataFrame({"obs": np.arange(rows), "species": [f"s{i:03}" for i in level], "x": rng.normal(size=rows)})
    data = data.assign(z=rng.normal(size=species)[level], year=rng.permutation(np.arange(rows) % 4))
    shared = rng.normal(size=(species, 1))[level] + 0.6 * rng.normal(size=(rows, 1))
    eta = 0.4 + 0.4 * data[["x"]].to_numpy() + shared * rng.uniform(0.4, 0.9, len(traits))
    if family == "gaussian":
        values = rng.normal(eta, 0.7)
    elif family == "binomial":
        values = rng.binomial(1, 1 / (1 + np.exp(-eta)))
    else:
        values = rng.poisson(np.exp(eta) * rng.gamma(3, 1 / 3, eta.shape))
    values = values.astype(float)
    if missing:
        values[rng.random(values.shape) < 0.15] = np.nan
    return pd.concat([data, pd.DataFrame(values, columns=traits)], axis=1)


def as_family(values, family):
    """Roughly normal values, turned into responses that a family accepts. Binomial counts are out of 6."""
    amount, share = np.exp(values / 2), 1 / (1 + np.exp(-values))
    if family.startswith("truncated"):
        return np.ceil(amount)
    if "poisson" in family or "nbinom" in family:
        return np.floor(amount**2)
    if family in ("tweedie", "delta_gamma", "delta_lognormal"):
        return amount * (values > -0.3)
    return {
        "binomial": np.round(share),
        "betabinomial": np.round(6 * share),
        "ordinal": np.round(3 * share),
        "beta": share,
        "ordered_beta": np.clip(1.4 * share - 0.2, 0, 1),
        "gamma": amount,
        "lognormal": amount,
    }.get(family, values)


def to_long(data, traits=TRAITS):
    return data.melt([name for name in data if name not in traits], var_name="trait")


def problem_and_point(right, data, seed=0, **options):
    """The problem of ``traits(a, b, c) ~ right``, and parameters near its start."""
    problem = jsdm.Model.from_formula(f"traits(a, b, c) ~ {right}", data, **options).assembly.problem
    return problem, near_start(problem, seed)


def near_start(problem, seed=0):
    layout = ParameterLayout(problem)
    x = Starts(layout, problem, 0).first
    return x + 0.1 * layout.scale * np.random.default_rng(seed).normal(size=len(x))
