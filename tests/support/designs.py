"""Data sets with a known truth, drawn from the covariance equation and never by the code under study."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import jsdm
from tests.support import dense
from tests.support.generators import names, responses

KAPPA = 2.0
MEANS = np.array([0.1, -0.2, 0.25, 0.05, -0.15, 0.2])


class Case(NamedTuple):
    formula: str
    data: pd.DataFrame
    options: dict
    truth: dict


def related(rng, K, rho, loadings, psi):
    """Effects with the covariance ``K_rho (x) (loadings loadings' + diag(psi))``."""
    K_rho, Sigma = rho * K + (1 - rho) * np.diag(K.diagonal()), np.outer(loadings, loadings) + np.diag(psi)
    return np.linalg.cholesky(K_rho) @ rng.normal(size=(len(K), len(psi))) @ np.linalg.cholesky(Sigma).T


def wide(values, **columns):
    return pd.DataFrame(values, columns=names(values.shape[1])).assign(**columns)


@cache
def article_tree():
    _, table, tree = jsdm.datasets.phylo_traits()
    species = np.unique(table.species)
    return tree, species, dense.brownian(tree, species)


def phylogeny(rng, rho, family="gaussian"):
    """The article's tree of 80 species, with six traits of three individuals from each."""
    tree, species, K = article_tree()
    effects = related(rng, K, rho, [0.7, 0.65, -0.6, 0.8, -0.55, 0.75], [0.18, 0.25, 0.22, 0.2, 0.3, 0.16])
    eta = np.repeat(effects + MEANS, 3, axis=0)
    values = rng.normal(eta, 0.6) if family == "gaussian" else responses(rng, eta + 1, family)
    formula = "traits(starts_with('y')) ~ 1 + phylo_dep(1 | species, rho=None)"
    return Case(formula, wide(values, species=np.repeat(species, 3)), {"tree": tree, "family": family}, {"rho": rho})


@cache
def field(locations):
    """The article's 8 by 5 grid and mesh, or 20 by 20 points over a square twice as wide; and K at the true kappa."""
    columns, rows, width = {40: (8, 5, 2), 400: (20, 20, 4)}[locations]
    x, y = np.meshgrid(np.linspace(0, width, columns), np.linspace(0, width, rows))
    points = pd.DataFrame({"east": x.ravel(), "north": y.ravel()})
    _, _, vertices, triangles = jsdm.datasets.spatial_traits()
    knots = {"vertices": vertices, "triangles": triangles} if locations == 40 else {"n_knots": 100}
    mesh = jsdm.make_mesh(points, ["east", "north"], **knots)
    A, Q = mesh.projection.toarray(), (KAPPA**4 * mesh.c0 + 2 * KAPPA**2 * mesh.g1 + mesh.g2).toarray()
    return points, mesh, A @ np.linalg.solve(Q, A.T)


def space(rng, rho, locations):
    """Four traits of three individuals at each location, with one axis and a Psi."""
    points, mesh, K = field(locations)
    effects = related(rng, K / K.diagonal().mean(), rho, [0.9, 0.7, -0.8, 0.6], [0.3, 0.2, 0.25, 0.35])
    at = np.repeat(np.arange(locations), 3)
    values = rng.normal(effects[at] + 0.1 * np.arange(1, 5), 0.4)
    data = wide(values, location=at, east=points.east.to_numpy()[at], north=points.north.to_numpy()[at])
    formula = "traits(starts_with('y')) ~ 1 + spatial_latent(1 | location, d=1, unique=True, rho=None)"
    return Case(formula, data, {"mesh": mesh}, {"rho": rho, "kappa": KAPPA})


def community(rng, family, sites=100, species=20, rank=2, loading_sd=0.7):
    """Two covariates and some latent axes, with coefficients and loadings drawn anew for each data set."""
    x, scores = rng.normal(size=(sites, 2)), rng.normal(size=(sites, rank))
    slopes, loadings = rng.normal(0, 0.5, (2, species)), rng.normal(0, loading_sd, (rank, species))
    eta = rng.normal(-0.7 if family == "binomial" else 0.7, 0.7, species) + x @ slopes + scores @ loadings
    # The variances that `responses` adds on the link scale, as `extract_Sigma` defines them.
    own = {"gaussian": 0.7**2, "binomial": np.pi**2 / 3, "nbinom2": np.log(1 + 1 / np.exp(eta).mean(axis=0) + 1 / 2)}
    shared = loadings.T @ loadings
    truth = {"slopes": slopes.ravel(), "shared": shared, "Sigma": shared + own[family] * np.eye(species)}
    data = wide(responses(rng, eta, family), x1=x[:, 0], x2=x[:, 1], site=np.arange(sites))
    return Case(f"traits(starts_with('y')) ~ x1 + x2 + latent(1 | site, d={rank})", data, {"family": family}, truth)
