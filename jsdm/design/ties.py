"""What traits share: a sigma or ordinal cutpoints, and whether their residuals are taken as uncorrelated."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.covariance.mode import Mode, make_mode, most_axes
from jsdm.design.encoding import Encoding
from jsdm.design.grid import Grid
from jsdm.design.origins import Origin
from jsdm.design.terms import TermLabels, once_per_level
from jsdm.engine.problem import Design, Problem, Term
from jsdm.formula.graph import CovarianceTerm, Predictor, Product
from jsdm.formula.syntax import Node
from jsdm.inputs.labels import label_text

RESIDUAL_ROW = ".residual"
"""The column, added to the data of a fit, that holds each cell's row of the grid."""
CORRELATED = "correlated"
"""The key of `Ties.evidence` for the residual correlations."""
_ROWS_PER_AXIS = 3  # with fewer, chance alone can make a residual covariance all but singular


@dataclass(frozen=True)
class Ties:
    """What ``dispersion="auto"`` has chosen.

    Attributes
    ----------
    by_trait
        The families in which each trait has its own sigma or cutpoints.
    residual_axes
        The rank of the residual correlations: 0 for none, and the number of traits for any at all.
    evidence
        The p-value of each tie that was tested, by family or under `CORRELATED`; NaN if the data could not tell.
    """

    by_trait: frozenset[str] = frozenset()
    residual_axes: int = 0
    evidence: Mapping[str, float] = field(default_factory=dict, compare=False)


def absorbing_axes(problem: Problem) -> int:
    """The rank of the residual correlations that the model's terms would take for their own; 0 for none.

    A term with a covariance between traits absorbs them, unless its independent part gives each row effects of its
    own. That part then stands for the residual.
    """
    noisy, axes = problem.with_sigma, 0
    for term in problem.terms:
        block, reaches = term.block, term.design.weights[:, noisy] != 0
        if term.on_traits or term.sampling:
            continue
        joining = [(rows, columns) for rows, columns in block.mode.blocks if reaches[rows].any(axis=0).sum() > 1]
        independent = block.source is None or block.rho != 1
        if joining and independent and once_per_level(term.level, problem.observed[noisy]).all():
            return 0
        axes = max([axes, *(len(columns) for rows, columns in joining if len(rows) > 1)])
    count = int(noisy.sum())
    return count if axes > most_axes(count) else axes


def affordable_axes(problem: Problem, wanted: int) -> int:
    """That rank, or else one axis or none, whichever the rows that hold several traits can estimate."""
    seen = problem.observed[problem.with_sigma]
    rows = int((seen.astype(np.float32) @ seen.T).min()) - len(problem.fixed.features)
    complete = seen.all(axis=0)
    for term in (term for term in problem.terms if not term.on_traits):
        if repeats := int(complete.sum()) - len(np.unique(term.level[complete])):
            rows = min(rows, repeats)
    ranks = (wanted, min(1, most_axes(len(seen))))
    return next((axes for axes in ranks if axes * _ROWS_PER_AXIS <= rows), 0)


def residual_term(grid: Grid, traits: Array, axes: int, name: str) -> tuple[Term, TermLabels]:
    """A term that gives each row correlated effects on some traits, in place of their sigma."""
    count, together = len(traits), np.zeros(len(traits), int)
    mode: Mode = make_mode("dep", together)
    if axes <= most_axes(count):
        mode = make_mode("latent", together, axes, np.ones(count, bool))
    weights = (traits[:, None] == np.arange(len(grid.traits))) * 1.0
    design = Design(np.ones((1, grid.size)), together, weights)
    term = Term(Block(mode, grid.size), design, np.arange(grid.size), False, np.empty((0, grid.size)), residual=True)
    labels = grid.traits[traits]
    encoding = Encoding(list(map(label_text, labels)), [Product(())] * count, [frozenset()], together, weights)
    written = CovarianceTerm("", mode.kind, Predictor(True), (Node("name", RESIDUAL_ROW),))
    levels = pd.DataFrame({RESIDUAL_ROW: np.arange(grid.size)})
    return term, TermLabels(
        written, name, RESIDUAL_ROW, Origin(), levels, encoding, None, labels, count == len(grid.traits)
    )
