"""The normal prior on slopes, loadings and traits' own standard deviations, which keeps rare species' fits finite."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.parameters import ParameterLayout, column_moments, source_variance
from jsdm.engine.problem import Design


@dataclass(frozen=True, eq=False)
class Prior:
    """A normal distribution over the parameters x, which may be flat in any of them.

    Attributes
    ----------
    precision, mean
        For each parameter; a precision of zero is flat.
    joint
        A root of the precision of slopes that are standardised together, whose own `precision` is zero; or None.
    """

    precision: Array
    mean: Array
    joint: sp.csr_array | None = None

    @cached_property
    def joint_precision(self) -> sp.coo_array:
        """What `joint` adds to the precision matrix."""
        size = len(self.precision)
        return sp.coo_array((size, size) if self.joint is None else self.joint.T @ self.joint)

    def penalty(self, x: Array) -> tuple[float, Array]:
        """The negated log-density at x, less its constant, and its gradient."""
        away = x - self.mean
        gradient = self.precision * away
        if self.joint is None:
            return 0.5 * float(gradient @ away), gradient
        slopes = self.joint @ x
        return 0.5 * float(gradient @ away + slopes @ slopes), gradient + slopes @ self.joint

    def add_to(self, information: Array) -> Array:
        """Add the precision matrix, in place, to a matrix over x or over the fixed effects alone."""
        information[np.diag_indices(len(information))] += self.precision[: len(information)]
        if self.joint is not None:
            information[self.joint_precision.coords] += self.joint_precision.data
        return information


def make_prior(layout: ParameterLayout) -> Prior:
    """The prior that a problem's `PriorScales` describe, with every covariate standardised."""
    problem = layout.problem
    scales = problem.prior_scales
    precision = np.zeros(layout.size)
    mean = np.zeros(layout.size)
    if not scales.penalised.any():
        return Prior(precision, mean)

    standardised = _standardised_precision(problem.fixed, scales.slopes)
    precision[layout.fixed] = standardised * column_moments(problem.fixed).variance
    joint = None
    if problem.fixed.joint is not None and precision.any():
        together = np.flatnonzero(np.diff(problem.fixed.joint.indptr))
        joint = sp.diags_array(np.sqrt(standardised[together])) @ problem.fixed.joint[together]
        joint.resize(len(together), layout.size)
        precision[together] = 0

    for term, at in zip(problem.terms, layout.terms):
        rows, _, index = term.block.structure.free
        coefficient = np.empty(term.block.structure.size, int)
        coefficient[index] = rows
        size = column_moments(term.design).mean_square * source_variance(term.block)
        for part, sd in ((at.loadings, scales.loadings), (at.psi, scales.psi)):
            served = coefficient[part.start - at.factor.start : part.stop - at.factor.start]
            precision[part] = (_standardised_precision(term.design, sd) * size)[served]
    return Prior(precision, mean, joint)


def _standardised_precision(design: Design, sd: Array) -> Array:
    """The prior precision of each coefficient once it is standardised, given each trait's prior sd."""
    trait_sd = sd[design.entries.trait]
    # A coefficient that also serves an unpenalised trait is held in check by that trait's data.
    penalised = design.mean_over_traits(np.isinf(trait_sd)) == 0
    return penalised * design.mean_over_traits(trait_sd**-2.0)
