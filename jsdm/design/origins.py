"""Where a term's relationships come from: the user's object, ready to give a source for any set of levels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from jsdm.covariance.source import Source
from jsdm.covariance.tree import tree_source
from jsdm.design.expressions import Evaluator
from jsdm.design.scope import ABSENT
from jsdm.errors import listing
from jsdm.formula.graph import CovarianceTerm
from jsdm.formula.syntax import Node
from jsdm.formula.terms import SOURCE_OPTIONS
from jsdm.inputs.labels import match_labels
from jsdm.inputs.trees import Tree, as_tree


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
        nodes = match_labels(
            levels.iloc[:, 0].tolist(), self.tree.labels, f"the labels in {levels.columns[0]!r}", "the tree"
        )
        return tree_source(self.tree.parent, self.tree.length, np.asarray(nodes))


def find_origin(term: CovarianceTerm, frame: pd.DataFrame, evaluate: Evaluator) -> Origin:
    """The origin that a term names."""
    if not term.source:
        return Origin()
    kind, value = given_object(term, evaluate)
    if len(term.grouping) > 1:
        raise term.grouping[1].error(f"{term.keyword}() matches one column to the labels of its {kind}.")
    return TreeOrigin(as_tree(value))


def given_object(term: CovarianceTerm, evaluate: Evaluator) -> tuple[str, Any]:
    """The one argument that says what a term's source is, from the term or else from the keywords of the call."""
    kinds = [kind for kind in SOURCE_OPTIONS[term.source] if kind not in ("rho", "structure")]
    named = {kind: evaluate.setting(node) for kind, node in term.options if kind in kinds}
    named = named or {kind: value for kind in kinds if (value := evaluate.scope.keyword(kind)) is not ABSENT}
    if len(named) != 1:
        raise term.node.error(f"{term.keyword}() needs exactly one of {listing(kinds)}, as in {kinds[0]}={kinds[0]}.")
    return next(iter(named.items()))
