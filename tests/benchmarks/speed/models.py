"""The benchmark's models, at any size."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import jsdm
from jsdm.inputs.trees.tree import as_tree
from tests.support import generators as data


class Call(NamedTuple):
    formula: str
    table: pd.DataFrame
    options: dict[str, Any]

    def fit(self):
        return jsdm.fit(self.formula, self.table, **self.options)

    def fit_with_errors(self):
        fit = self.fit()
        assert np.isfinite(fit.bse_fe).all()
        return fit

    def long(self):
        """The table with one row for each cell."""
        others = [name for name in self.table if not name.startswith("y0")]
        return self.table.melt(others, var_name="trait")


def community(seed, sites, species, family="binomial", rank=2):
    table = data.community(np.random.default_rng(seed), sites, species, family, rank)
    return Call(f"traits(starts_with('y0')) ~ x1 + x2 + latent(1 | site, d={rank})", table, {"family": family})


def phylogeny(seed, tips, traits=4):
    table, newick = data.phylogeny(np.random.default_rng(seed), tips, traits)
    return Call("traits(starts_with('y0')) ~ x1 + phylo_dep(1 | species, rho=None)", table, {"tree": as_tree(newick)})


def pedigree(seed, members, traits=3):
    table, parents = data.pedigree(np.random.default_rng(seed), members, traits)
    formula = "traits(starts_with('y0')) ~ x1 + x2 + animal_dep(1 | animal) + dep(1 | animal)"
    return Call(formula, table, {"pedigree": parents})


def landscape(seed, nodes, sites=20_000, species=30):
    table = data.landscape(np.random.default_rng(seed), sites, species)
    options = {"family": "binomial", "mesh": jsdm.make_mesh(table, ["east", "north"], n_knots=nodes)}
    return Call("traits(starts_with('y0')) ~ x1 + x2 + spatial_latent(1 | site, d=2)", table, options)


def warm_up():
    """Load the libraries and the compiled solver, which a process does once."""
    for call in community(0, 40, 15), phylogeny(0, 600):
        call.fit_with_errors()
