"""Simulated example data, from the gllvmTMB article "How strongly does a known source connect groups?"."""

from importlib.resources import files
from typing import NamedTuple

import pandas as pd

from jsdm.arrays import Array
from jsdm.inputs.trees.tree import Tree, as_tree


class PhyloTraits(NamedTuple):
    """Traits in long and in wide form, and the tree of their species."""

    long: pd.DataFrame
    wide: pd.DataFrame
    tree: Tree


class SpatialTraits(NamedTuple):
    """Traits in long and in wide form, and the vertices and triangles of the article's mesh."""

    long: pd.DataFrame
    wide: pd.DataFrame
    vertices: Array
    triangles: Array


def phylo_traits() -> PhyloTraits:
    """Six traits of three individuals from each of 80 species, simulated with rho = 0.6.

    Returns
    -------
    PhyloTraits
    """
    long = _table("phylo_traits.csv")
    return PhyloTraits(long, _wide(long), as_tree(files(__name__).joinpath("phylo_tree.nwk").read_text()))


def spatial_traits() -> SpatialTraits:
    """Four traits of three individuals at each of 40 locations, simulated with rho = 0.6 and kappa = 2.

    Returns
    -------
    SpatialTraits
    """
    long, vertices, triangles = (_table(f"spatial_{name}.csv") for name in ("traits", "vertices", "triangles"))
    return SpatialTraits(long, _wide(long), vertices.to_numpy(), triangles.to_numpy())


def _table(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open() as file:
        return pd.read_csv(file)


def _wide(long: pd.DataFrame) -> pd.DataFrame:
    keys = list(long.columns.drop(["trait", "value"]))
    table = long.pivot(index=keys, columns="trait", values="value").reset_index().rename_axis(columns=None)
    return table.sort_values("obs", ignore_index=True)
