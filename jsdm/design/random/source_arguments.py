"""From the arguments of a term to its origin."""

from typing import Any

import pandas as pd

from jsdm.design.expressions.evaluator import Evaluator
from jsdm.design.expressions.scope import ABSENT
from jsdm.design.random.sources import (
    CovarianceOrigin,
    Origin,
    PedigreeOrigin,
    PrecisionOrigin,
    SpaceOrigin,
    TimeOrigin,
    TreeOrigin,
)
from jsdm.errors import listing, suggestion
from jsdm.formula.graph import CovarianceTerm
from jsdm.formula.syntax import Node
from jsdm.formula.terms import SOURCE_OPTIONS
from jsdm.inputs.matrices import as_matrix
from jsdm.inputs.pedigrees.pedigree import as_pedigree
from jsdm.inputs.trees.tree import as_tree


def find_origin(term: CovarianceTerm, frame: pd.DataFrame, evaluate: Evaluator) -> Origin:
    """The origin that a term names."""
    if not term.source:
        return Origin()
    kind, value = _given_object(term, frame, evaluate)
    if term.source == "spatial":
        from jsdm.inputs.space.mesh import Mesh, make_mesh

        if kind == "mesh" and not isinstance(value, Mesh):
            raise term.node.error(f"mesh must come from jsdm.make_mesh, not be a {type(value).__name__}.")
        mesh = value if kind == "mesh" else make_mesh(frame, value)
        if len(term.grouping) > 1 and {node.text for node in term.grouping} != set(mesh.columns):
            raise term.grouping[1].error(
                f"{term.keyword}() has one field over all rows, and cannot give each value of a second column its "
                "own. Put one column that names the points right of the bar, or coords. For a field for each year, "
                "write 0 + factor(year) left of the bar of spatial_scalar()."
            )
        return SpaceOrigin(mesh)
    if term.source == "temporal":
        if not isinstance(value, str) or value not in frame.columns:
            raise term.node.error(f"time must name a column of the data. {suggestion(value, frame.columns)}")
        return TimeOrigin(frame, [node.text for node in term.grouping], value, _structure(term, evaluate) == "ar1")
    if len(term.grouping) > 1:
        raise term.grouping[1].error(f"{term.keyword}() matches one column to the labels of its {kind}.")
    if kind == "tree":
        return TreeOrigin(as_tree(value))
    if kind == "pedigree":
        return PedigreeOrigin(as_pedigree(value))
    return (PrecisionOrigin if kind == "Ainv" else CovarianceOrigin)(as_matrix(value, kind))


def _structure(term: CovarianceTerm, evaluate: Evaluator) -> str:
    node = dict(term.options).get("structure")
    structure = "ar1" if node is None else str(evaluate.setting(node)).lower()
    if structure not in ("ar1", "ou"):
        raise (node or term.node).error("structure must be 'ar1' or 'ou'.")
    return structure


def _given_object(term: CovarianceTerm, frame: pd.DataFrame, evaluate: Evaluator) -> tuple[str, Any]:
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
