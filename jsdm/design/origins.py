"""Where a term's relationships come from: the user's object, ready to give a source for any set of levels."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.source import Source
from jsdm.covariance.space import Matern, SpatialSource
from jsdm.covariance.tree import tree_source
from jsdm.design.expressions import Evaluator
from jsdm.design.scope import ABSENT
from jsdm.errors import JsdmError, listing
from jsdm.formula.graph import CovarianceTerm
from jsdm.formula.syntax import Node
from jsdm.formula.terms import SOURCE_OPTIONS
from jsdm.inputs.labels import match_labels
from jsdm.inputs.trees import Tree, as_tree

if TYPE_CHECKING:
    from jsdm.inputs.mesh import Mesh


class Origin:
    """Independent levels, and the base of every other origin.

    Attributes
    ----------
    positions
        Columns of the data that locate a level, such as coordinates or a time.
    scale
        What K is, in words.
    """

    positions: tuple[Node, ...] = ()
    scale = "independent levels"

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source | None:
        """The source for these levels, given by their grouping columns and `positions`.

        For prediction, `fitted` is the source of the fit, whose levels come first; the new source must give the
        same parameters the same meaning.
        """
        return None


@dataclass(frozen=True, eq=False)
class TreeOrigin(Origin):
    """Brownian motion on a tree."""

    tree: Tree
    scale = "Brownian covariance of the tree as given, scaled to a greatest depth of 1"

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        return tree_source(self.tree.parent, self.tree.length, _find(levels, self.tree.labels, "the tree"))


class SpaceOrigin(Origin):
    """A Matern field on a mesh."""

    scale = "A Q^-1 A' on the mesh at the fitted kappa, not normalised"

    def __init__(self, mesh: "Mesh") -> None:
        self.mesh, self.positions = mesh, tuple(Node("name", name) for name in mesh.columns)

    def source(self, levels: pd.DataFrame, fitted: Source | None = None) -> Source:
        named = levels.drop(columns=list(self.mesh.columns)).dropna()
        if len(named.columns) and (twice := named.duplicated()).any():
            raise JsdmError(
                f"{listing(named[twice].iloc[0])} in {listing(named.columns)} lies at two different points. Correct "
                "its coordinates, give each point its own label, or write '| coords' to make each point a level."
            )
        projection = self.mesh.project(levels)
        if isinstance(fitted, SpatialSource):
            return SpatialSource(fitted.field, projection, fitted)
        # The first guess at the range is the points' root mean square distance from their centre.
        spread = np.sqrt(self.mesh.points(levels).var(axis=0).sum())
        if spread <= 1e-9 * np.ptp(self.mesh.vertices, axis=0).max():
            raise JsdmError(f"Every level has the same {listing(self.mesh.columns)}. Leave the spatial term out.")
        return SpatialSource(Matern(self.mesh.c0.diagonal(), self.mesh.g1, 8**0.5 / spread), projection)


def find_origin(term: CovarianceTerm, frame: pd.DataFrame, evaluate: Evaluator) -> Origin:
    """The origin that a term names."""
    if not term.source:
        return Origin()
    kind, value = given_object(term, frame, evaluate)
    if term.source == "spatial":
        from jsdm.inputs.mesh import Mesh, make_mesh

        if kind == "mesh" and not isinstance(value, Mesh):
            raise term.node.error(f"mesh must come from jsdm.make_mesh, not be a {type(value).__name__}.")
        return SpaceOrigin(value if kind == "mesh" else make_mesh(frame, value))
    if len(term.grouping) > 1:
        raise term.grouping[1].error(f"{term.keyword}() matches one column to the labels of its {kind}.")
    return TreeOrigin(as_tree(value))


def given_object(term: CovarianceTerm, frame: pd.DataFrame, evaluate: Evaluator) -> tuple[str, Any]:
    """The one argument that says what a term's source is, from the term or else from the keywords of the call."""
    kinds = [kind for kind in SOURCE_OPTIONS[term.source] if kind not in ("rho", "structure")]
    named = {
        kind: _column_names(node, frame, evaluate) if kind in ("coords", "time") else evaluate.setting(node)
        for kind, node in term.options
        if kind in kinds
    }
    named = {kind: value for kind, value in named.items() if value is not None}
    named = named or {kind: value for kind in kinds if (value := evaluate.scope.keyword(kind)) is not ABSENT}
    if len(named) != 1:
        choice = f"exactly one of {listing(kinds)}" if len(kinds) > 1 else kinds[0]
        raise term.node.error(f"{term.keyword}() needs {choice}, as in {kinds[0]}={kinds[0]}.")
    return next(iter(named.items()))


def _column_names(node: Node, frame: pd.DataFrame, evaluate: Evaluator) -> Any:
    """An argument that names columns: bare, in quotes, or through a variable."""
    if node.kind == "list" or node.is_call("c"):
        return [_column_names(child, frame, evaluate) for child in node.children]
    if node.kind == "name" and (node.text in frame.columns or evaluate.scope.find(node.text) is ABSENT):
        return node.text
    return evaluate.setting(node)


def _find(levels: pd.DataFrame, labels: Any, where: str) -> Array:
    return match_labels(levels.iloc[:, 0].tolist(), labels, f"the labels in {levels.columns[0]!r}", where)
