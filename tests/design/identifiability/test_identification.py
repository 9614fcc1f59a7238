"""Models that the data cannot identify are refused with the reason, and no others are."""

import numpy as np
import pandas as pd
import pytest

import jsdm
from jsdm.design.identifiability.rank_test import confounded
from jsdm.design.identifiability.refusals import refuse_unidentified
from jsdm.engine.parameters import ParameterLayout
from tests.support import dense
from tests.support.models import random_tree, wide_data

tips = [f"s{i:03}" for i in range(12)]
tree = random_tree(tips, np.random.default_rng(1))
star = "(" + ",".join(f"{tip}:1" for tip in tips) + ");"
twins = random_tree(["(s000:0,s001:0)", *tips[2:]], np.random.default_rng(1))
uneven = random_tree(tips, np.random.default_rng(1), ultrametric=False)


def model(right, traits=3, replicates=3, family="gaussian", species=12, change=None, **options):
    names = [f"t{i}" for i in range(traits)]
    data = wide_data(family, species, replicates, traits=names)
    data = data.assign(big=data.z > 0, date=1.7e9 + 1e3 * data.x)
    data = change(data) if change else data
    return jsdm.Model.from_formula(f"traits({', '.join(names)}) ~ {right}", data, family=family, **options).assembly


def apart(data):
    return data.assign(t0=data.t0.where(data.z > 0), t1=data.t1.where(data.z <= 0))


def once(data):
    return data.assign(t0=data.t0.where(data.obs % 3 == 0))


REFUSED = [
    ("phylo_dep(1|species, tree=tree, rho=None) + dep(1|species)", {}, "Rho in .* beside dep.*rho=1"),
    ("phylo_dep(1|species, tree=tree, rho=None) + dep(1|species)", {"family": "poisson"}, "Rho in"),
    ("phylo_dep(1|species, tree=tree, rho=None) + dep(1|species)", {"traits": 20}, "Rho in"),
    ("phylo_indep(1|species, tree=tree, rho=None) + latent(1|species)", {"traits": 5}, "Rho in"),
    ("phylo_dep(1|species, tree=tree, rho=None) + (1|species)", {"traits": 1}, "Rho in"),
    ("phylo_dep(1|species, tree=star, rho=None)", {}, "no two levels of 'species' are related"),
    ("phylo_dep(1|species, tree=star) + dep(1|species)", {}, "no two levels"),
    ("phylo_dep(1|species, tree=star)", {"replicates": 1}, "no two levels.*residual sigma"),
    ("dep(1|species) + indep(1|species)", {}, "same covariance twice"),
    ("dep(1|species) + (1|species)", {}, "same covariance twice"),
    ("latent(1|obs) + indep(1|obs)", {"traits": 30}, "same covariance twice.*unique=False"),
    ("latent(1|obs, unique=False) + latent(1|obs, d=2, unique=False)", {"traits": 7}, "same covariance twice"),
    ("phylo_dep(1|species, tree=tree) + phylo_indep(1|species, tree=tree)", {}, "same covariance twice"),
    ("latent(1|obs, d=2)", {"traits": 4}, "more than 4 traits can support.*at most d=1"),
    ("latent(1|species)", {"traits": 2}, r"Use unique=False, or dep\(1 \| species\)"),
    ("latent(1|obs, d=2, unique=False)", {"dispersion": "trait"}, "told from sigma.*dispersion='shared'"),
    ("dep(1|species)", {"change": apart}, "'t0' and 't1' are never observed in the same level"),
    ("dep(1|species)", {"change": once, "dispersion": "trait"}, "residual sigma"),
    ("(1 + big|species)", {}, "varies too little within"),
    ("(1 + x|year) + (1 + x||year)", {"species": 200}, "same covariance twice"),
]
OTHERS = [
    ("species + (1|species)", {}, "each level of 'species' its own"),
    ("x:species + (1 + x|species)", {}, "its own 'x'"),
    ("z + latent(1|species, lv=~z)", {}, "nothing for lv="),
    ("phylo_dep(1|species, tree=twins)", {"replicates": 1, "dispersion": None}, "'s000', 's001' have no variance"),
]
IDENTIFIED = [
    ("phylo_dep(1|species, tree=tree, rho=None)", {}),
    ("phylo_dep(1|species, tree=tree, rho=None)", {"replicates": 1}),
    ("phylo_dep(1|species, tree=tree, rho=None) + indep(1|species)", {}),
    ("phylo_dep(1|species, tree=tree, rho=None) + dep(1|obs)", {}),
    ("phylo_dep(1|species, tree=tree, rho=0.5) + dep(1|species)", {}),
    ("phylo_dep(1|species, tree=uneven, rho=None) + dep(1|species)", {}),
    ("phylo_dep(1|species, tree=tree) + phylo_dep(1|species, tree=uneven)", {}),
    ("phylo_dep(1|species, tree=tree) + dep(1|species)", {"replicates": 1}),
    ("phylo_latent(species, tree=tree) + phylo_indep(species, tree=tree)", {}),
    ("phylo_dep(1|species, tree=star)", {}),
    ("phylo_dep(1|species, tree=twins)", {"replicates": 1}),
    ("phylo_dep(1|species, tree=twins, rho=None)", {"replicates": 1, "dispersion": None}),
    ("phylo_dep(1|species, tree=tree)", {"replicates": 1, "dispersion": None}),
    ("latent(1|obs, d=2)", {"traits": 5}),
    ("latent(1|obs, d=3)", {"traits": 6}),
    ("latent(1|obs, d=2, unique=False)", {}),
    ("latent(1|obs, d=3, unique=False)", {}),
    ("latent(1|obs, d=2)", {"family": "nbinom2"}),
    ("(1|obs) + latent(1|obs, d=2)", {"traits": 40, "family": "poisson"}),
    ("latent(1|species)", {"change": apart, "traits": 5}),
    ("dep(1|species)", {"change": once}),
    ("(1 + z|species)", {}),
    ("(1 + big||species)", {}),
    ("dep(1 + x|species) + (1|year)", {"species": 120}),
    ("shared(x) + (0 + x|trait) + latent(1|obs, unique=False)", {"traits": 30}),
]
UNUSUAL = [("(1 + date|species)", {}), ("latent(1|species, lv=~z)", {"traits": 2}), ("z + (1|species)", {})]


@pytest.mark.parametrize(("right", "options", "message"), REFUSED + OTHERS)
def test_an_unidentified_model_is_refused_with_its_reason(right, options, message):
    with pytest.raises(jsdm.JsdmError, match=message):
        refuse_unidentified(model(right, **options))


@pytest.mark.parametrize(("right", "options"), IDENTIFIED + UNUSUAL)
def test_an_identified_model_is_let_through(right, options):
    assembly = model(right, **options)
    refuse_unidentified(assembly)
    assert not confounded(assembly.problem)


def is_small(options):
    return options.get("traits", 3) < 8 and "species" not in options and "family" not in options


@pytest.mark.parametrize(("right", "options"), [case[:2] for case in REFUSED + IDENTIFIED if is_small(case[1])])
def test_the_rank_test_agrees_with_the_dense_jacobian(right, options):
    problem = model(right, **options).problem
    layout, seen = ParameterLayout(problem), problem.observed.ravel()

    def covariance(x):
        whole = dense.moments(problem, x)[1] + np.diag(np.repeat(layout.phi(x)[0] ** 2, problem.rows))
        return whole[np.ix_(seen, seen)].ravel()

    x = np.random.default_rng(3).uniform(0.3, 1.2, layout.size)
    jacobian = dense.numeric_gradient(covariance, x)[layout.fixed.stop :]
    deficient = np.linalg.matrix_rank(jacobian, 1e-6) < len(jacobian) - len(layout.rotations(x))
    assert bool(confounded(problem)) == deficient


def test_one_replicated_level_among_thousands_is_found():
    level = np.append(np.arange(3000), 1777)
    data = pd.DataFrame({"g": level, "y": np.random.default_rng(0).normal(size=len(level))})
    assert not confounded(jsdm.Model.from_formula("y ~ (1|g)", data).assembly.problem)
