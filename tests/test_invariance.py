"""Units, labels and order are no part of the data, so every answer without units must ignore them."""

import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.families import FAMILIES
from jsdm.inputs.trees.tree import as_tree
from tests.support import dense
from tests.support.models import as_family, random_tree
from tests.support.sources import pedigree_table, relationships

LEVELS, REPLICATES = 30, 4
TRAITS = ["a", "b", "c"]
SOURCES = ["", "phylo", "animal", "kernel", "spatial", "temporal"]
MODES = ["indep", "dep", "latent"]
# The delta families drive presence and amount with one predictor, so their amounts' unit is part of the model.
WITH_UNITS = {"gaussian", "student", "lognormal", "gamma", "tweedie"}


class Form(NamedTuple):
    """One way to write down the same study."""

    response_unit: float
    covariate_unit: float
    distance_unit: float
    labels: np.ndarray
    blocks: np.ndarray
    shuffled: bool


def forms(rng):
    plain = np.array([f"s{i:02}" for i in range(LEVELS)])
    other = np.array([f"Taxon {i}" for i in rng.permutation(LEVELS)])
    units = 10.0 ** (rng.uniform(2, 4, 3) * rng.choice([-1, 1], 3))
    return Form(1.0, 1.0, 1.0, plain, np.arange(6), False), Form(*units, other, np.array(list("ebfadc")), True)


class Study:
    """Replicates of related levels, in crossed blocks, with a covariate."""

    def __init__(self, source, family, rng):
        self.source, self.family = source, family
        self.newick = random_tree([f"<{i}>" for i in range(LEVELS)], rng)
        self.parents = [(-1, -1)] * 8 + [tuple(rng.choice(8, 2, replace=False)) for _ in range(LEVELS - 8)]
        self.points = rng.uniform(0, 1, (LEVELS, 2))
        self.niches = rng.normal(size=(LEVELS, 40))
        related = np.linalg.cholesky(self.covariance() + 1e-8 * np.eye(LEVELS))
        effects = related @ (rng.normal(size=(LEVELS, 1)) * [0.8, 0.7, -0.7] + rng.normal(0, 0.6, (LEVELS, 3)))
        self.level = np.repeat(np.arange(LEVELS), REPLICATES)
        self.block = rng.permutation(np.arange(len(self.level)) % 6)
        self.x = rng.normal(size=len(self.level))
        eta = 0.4 + (0.2 * self.x + rng.normal(0, 0.5, 6)[self.block])[:, None] + effects[self.level]
        self.y = as_family(eta + rng.logistic(0, 0.6, eta.shape), family)
        self.order = rng.permutation(len(self.level))

    def covariance(self):
        if self.source == "phylo":
            tree = as_tree(self.newick.replace("<", "t").replace(">", ""))
            return dense.brownian(tree, [f"t{i}" for i in range(LEVELS)])
        distances = np.linalg.norm(self.points[:, None] - self.points, axis=2)
        return {
            "": np.eye(LEVELS),
            "animal": relationships(self.parents),
            "kernel": self.niches @ self.niches.T / 40,
            "spatial": np.exp(-distances / 0.25),
            "temporal": 0.6 ** np.abs(np.subtract.outer(*[np.arange(LEVELS)] * 2)),
        }[self.source]

    def fit(self, mode, form):
        y = self.y * (form.response_unit if self.family in WITH_UNITS else 1)
        east, north = (form.distance_unit * self.points[self.level]).T
        table = pd.DataFrame(y, columns=TRAITS).assign(
            level=form.labels[self.level],
            block=form.blocks[self.block],
            x=self.x * form.covariate_unit,
            east=east,
            north=north,
            day=self.level * form.distance_unit,
        )
        responses = [f"{t}=cbind({t}, 6 - {t})" if self.family == "betabinomial" else t for t in TRAITS]
        bar = {"spatial": "level, coords=[east, north]", "temporal": "day, time=day"}.get(self.source, "level")
        terms = ["x", f"{self.source}_{mode}(1 | {bar})".lstrip("_"), "(1 | block)"]
        if form.shuffled:
            table, responses, terms = table.iloc[self.order], responses[::-1], terms[::-1]
        formula = f"traits({', '.join(responses)}) ~ {' + '.join(terms)}"
        return jsdm.fit(formula, table, family=self.family, **self.source_in(form))

    def source_in(self, form):
        newick = self.newick
        for i, label in enumerate(form.labels):
            newick = newick.replace(f"<{i}>", f"'{label}'")
        return {
            "phylo": {"tree": newick},
            "animal": {"pedigree": pedigree_table(self.parents, list(form.labels))},
            "kernel": {"K": pd.DataFrame(form.distance_unit * self.covariance(), form.labels, form.labels)},
        }.get(self.source, {})


def answers(fit, mode):
    """Everything that has no unit, under labels that do not depend on the order."""
    shares = fit.extract_proportions().set_index(["trait", "component"]).proportion
    found = {
        "shares": shares.sort_index(),
        "correlations": fit.extract_Sigma().R.loc[TRAITS, TRAITS],
        "p-values": fit.pvalues[[f"trait[{trait}]:x" for trait in TRAITS]],
        "repeatability": fit.extract_repeatability().set_index("trait").estimate[TRAITS],
        "size": [fit.df_model, fit.n_units],
    }
    if mode == "latent":
        found["communality"] = fit.extract_communality().set_index("trait").estimate[TRAITS]
    if fit.extract_Sigma().source_strength is not None:
        found["signal"] = fit.extract_phylo_signal(reml=False).set_index("trait").estimate[TRAITS]
    return {name: np.asarray(values, float) for name, values in found.items()}


@pytest.mark.filterwarnings("ignore::jsdm.JsdmWarning")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("source", SOURCES)
def test_units_labels_and_order_change_nothing(source, mode, family):
    rng = np.random.default_rng(zlib.crc32(f"{source} {mode} {family}".encode()))
    study = Study(source, family, rng)
    first, second = (study.fit(mode, form) for form in forms(rng))
    assert first.check(thorough=False).status == second.check(thorough=False).status
    expected = answers(first, mode)
    for name, values in answers(second, mode).items():
        assert values == pytest.approx(expected[name], abs=2e-3), name
