"""What traits share: a sigma or ordinal cutpoints, and whether their residuals are taken as uncorrelated."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.covariance.structure import SigmaStructure, make_structure, most_axes
from jsdm.design.data.grid import Grid
from jsdm.design.data.pairing import OBSERVATION
from jsdm.design.fixed.encoding import Encoding
from jsdm.design.random.sources import Origin
from jsdm.design.random.terms import TermLabels, once_per_level
from jsdm.engine import Design, Problem, Term
from jsdm.formula.graph import CovarianceTerm, Product, TermSum
from jsdm.formula.syntax import Node
from jsdm.inputs.labels import label_text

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


def writes_residual(problem: Problem) -> bool:
    """Whether a term of the formula stands for a correlated residual, by giving each observation joint effects."""
    normal = problem.traits_where(lambda family: family.normal)
    return any(
        (term.block.source is None or term.block.rho != 1)
        and once_per_level(term.level, problem.observed[normal]).all()
        for term, _ in _joining_terms(problem, normal)
    )


def absorbing_terms(problem: Problem) -> list[Term]:
    """The terms that would take a correlation between residuals for their own."""
    if writes_residual(problem):
        return []
    return [term for term, coefficients in _joining_terms(problem, problem.with_sigma) if coefficients > 1]


def _joining_terms(problem: Problem, traits: Array) -> Iterator[tuple[Term, int]]:
    """The terms on the rows that make some of these traits covary, each with the most coefficients that do so."""
    for term in (term for term in problem.terms if not (term.on_traits or term.sampling or term.residual)):
        reaches = term.design.weights[:, traits] != 0
        if sizes := [len(rows) for rows, _ in term.block.structure.blocks if reaches[rows].any(axis=0).sum() > 1]:
            yield term, max(sizes)


def residual_ranks(problem: Problem, observation: Array) -> list[int]:
    """The ranks of residual correlations to try in turn, as far as the observations can estimate them.

    Beside an unstructured term they are unstructured at once. Otherwise axes are added one by one.
    """
    absorbing = absorbing_terms(problem)
    count = int(problem.with_sigma.sum())
    seen = np.array([np.bincount(observation, cells) > 0 for cells in problem.observed[problem.with_sigma]])
    together = (seen.astype(np.float32) @ seen.T)[np.triu_indices(count, 1)] - len(problem.fixed.features)
    # Only the repeats within a plain term's levels tell the residual from that term.
    within = [seen.any(axis=0).sum() - term.block.levels for term in absorbing if term.block.source is None]
    axes = [
        rank for rank in range(1, most_axes(count) + 1) if rank * _ROWS_PER_AXIS <= min([np.median(together), *within])
    ]
    if count * _ROWS_PER_AXIS > min([together.min(), *within]):
        return axes
    return [count] if any(term.block.structure.kind == "dep" for term in absorbing) else [*axes, count]


def residual_term(grid: Grid, traits: Array, axes: int, name: str) -> tuple[Term, TermLabels]:
    """A term that gives each observation correlated effects on some traits, in place of their sigma."""
    count = len(traits)
    together = np.zeros(len(traits), int)
    structure: SigmaStructure = make_structure("dep", together)
    if axes <= most_axes(count):
        structure = make_structure("latent", together, axes, np.ones(count, bool))
    weights = (traits[:, None] == np.arange(len(grid.traits))) * 1.0
    design = Design(np.ones((1, grid.size)), together, weights)
    observations, level = np.unique(grid.by_row[OBSERVATION], return_inverse=True)
    term = Term(Block(structure, len(observations)), design, level, False, np.empty((0, grid.size)), residual=True)
    labels = grid.traits[traits]
    encoding = Encoding(list(map(label_text, labels)), [Product(())] * count, [frozenset()], together, weights)
    written = CovarianceTerm("", structure.kind, TermSum(True), (Node("name", OBSERVATION),))
    levels = pd.DataFrame({OBSERVATION: observations})
    return term, TermLabels(
        written, name, OBSERVATION, Origin(), levels, encoding, None, labels, count == len(grid.traits)
    )
