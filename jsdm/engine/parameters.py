"""Where each parameter sits in the optimiser's vector x, how large it typically is, and how it is penalised."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.problem import Design, Problem
from jsdm.families.base import Parameter


class ParameterLayout:
    """The order of x: fixed effects; for each term, its block and then its drivers; the families' parameters.

    Attributes
    ----------
    typical
        A change in each parameter that would matter, in the user's units. Everything in the engine that needs a scale
        takes it from here, so that units of measurement change nothing.
    penalty, centre
        The precision of each parameter's normal prior, zero for none, and its mean, which is zero in a user's model.
    joint
        A root of the prior precision of slopes that are standardised together, whose `penalty` is zero; or None.
    group
        Parameters that grow and vanish together, such as a column of loadings, share a number; -1 for fixed effects.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.fixed = slice(0, len(problem.fixed))
        self.blocks = []
        self.lv_covariates = []
        end = self.fixed.stop
        for term in problem.terms:
            self.blocks.append(slice(end, end := end + term.block.size))
            self.lv_covariates.append(slice(end, end := end + len(term.lv_covariates) * term.block.structure.shared))
        self.dispersion = slice(end, end + int(problem.dispersion.max(initial=-1)) + 1)
        self.size = self.dispersion.stop
        self.scale = np.ones(self.size)
        self.penalty = np.zeros(self.size)
        self.group = np.arange(self.size)
        self.zero_is_boundary = np.zeros(self.size, bool)
        self.centre = np.zeros(self.size)

        self.scale[self.fixed], _, self.penalty[self.fixed] = self.magnitudes(problem.fixed)
        self.group[self.fixed] = -1
        self.joint = None
        if (joint := problem.fixed.joint) is not None and self.penalty.any():
            together = np.flatnonzero(np.diff(joint.indptr))
            self.joint = sp.diags_array(np.sqrt(self.precisions(problem.fixed)[together])) @ joint[together]
            self.joint.resize(len(together), self.size)
            self.penalty[together] = 0
        for term, block, lv_covariates in zip(problem.terms, self.blocks, self.lv_covariates):
            rows, columns, index = term.block.structure.free
            at = block.start + index
            typical, penalty, _ = self.magnitudes(term.design)
            source = term.block.source
            variance = source.precision(source.start).diagonal.mean() if source else 1.0
            self.scale[at] = typical[rows] / np.sqrt(variance)
            self.penalty[at] = penalty[rows] * variance
            leader = np.full(term.block.structure.index.shape[1], self.size)
            np.minimum.at(leader, columns, at)
            self.group[at] = leader[columns]
            self.zero_is_boundary[at] = ~term.block.structure.pinned[:, columns].any(axis=0)
            if len(term.lv_covariates):
                self.scale[lv_covariates] = np.repeat(1 / term.lv_covariates.std(axis=1), term.block.structure.shared)
        for number, (parameter, traits) in enumerate(self.family_parameters, self.dispersion.start):
            self.zero_is_boundary[number] = bool(parameter.limit)
            if parameter.has_units:
                self.scale[number] = np.exp(np.log(problem.scale[traits]).mean())

    @cached_property
    def family_parameters(self) -> list[tuple[Parameter, Array]]:
        """What each of the families' parameters is, and the traits that it serves."""
        found = {}
        for family, traits in self.problem.families:
            for parameter, numbers in zip(family.parameters, self.problem.dispersion):
                for number in np.unique(numbers[traits]):
                    found[number] = parameter, np.flatnonzero(numbers == number)
        return [found[number] for number in range(self.dispersion.stop - self.dispersion.start)]

    @cached_property
    def joint_precision(self) -> sp.coo_array:
        """What `joint` adds to the prior's precision."""
        return sp.coo_array((self.size, self.size) if self.joint is None else self.joint.T @ self.joint)

    def prior(self, x: Array) -> tuple[float, Array]:
        """The penalty at x, and its gradient."""
        away = x - self.centre
        pull = self.penalty * away
        if self.joint is None:
            return 0.5 * float(pull @ away), pull
        slopes = self.joint @ x
        return 0.5 * float(pull @ away + slopes @ slopes), pull + slopes @ self.joint

    def penalise(self, information: Array) -> Array:
        """Add the prior's precision, in place, to a matrix over x or over the fixed effects."""
        information[np.diag_indices(len(information))] += self.penalty[: len(information)]
        if self.joint is not None:
            information[self.joint_precision.coords] += self.joint_precision.data
        return information

    def phi(self, x: Array) -> Array:
        """The families' parameters, (position, traits)."""
        return np.append(x[self.dispersion], 0.0)[self.problem.dispersion]

    def lengths(self, values: Array) -> Array:
        """For each parameter, the length of its group's values."""
        return np.sqrt(np.bincount(self.group + 1, values**2))[self.group + 1]

    def lifted(self, x: Array) -> Array:
        """Move parameters that have all but vanished a little way off zero, which a search is slow to leave."""
        length = self.lengths(x / self.scale)
        lifted = np.where(length > 1e-100, x * 0.1 / np.maximum(length, 1e-100), 0.1 * self.scale)
        return np.where(self.zero_is_boundary & (length < 0.1), lifted, x)

    def magnitudes(self, design: Design) -> tuple[Array, Array, Array]:
        """For each coefficient: its typical size, and its prior precision by its column's mean square and variance."""
        problem = self.problem
        coefficient, trait, weight = design.entries

        def average(values: Array) -> Array:
            return np.bincount(coefficient, values, len(design)) / np.maximum(count, 1)

        count = np.bincount(coefficient, minlength=len(design))
        mean = design.features.mean(axis=1)[design.feature]
        variance = design.features.var(axis=1)[design.feature]
        square = (mean**2 + variance) * average(weight**2)
        variance = variance * average(weight**2) + mean**2 * np.maximum(average(weight**2) - average(weight) ** 2, 0)
        typical = np.exp(average(np.log(problem.scale)[trait])) / np.sqrt(np.where(square > 0, square, 1.0))
        precision = self.precisions(design)
        return typical, precision * square, precision * variance

    def precisions(self, design: Design) -> Array:
        """The prior precision of each coefficient, once it is standardised."""
        coefficient, trait, _ = design.entries
        sd = self.problem.prior_sd[trait]
        count = np.bincount(coefficient, minlength=len(design))
        # A coefficient that also serves an unpenalised trait is held in check by that trait's data.
        penalised = np.bincount(coefficient, np.isinf(sd), len(design)) == 0
        return penalised * np.bincount(coefficient, sd**-2.0, len(design)) / np.maximum(count, 1)

    def rotations(self, x: Array) -> Array:
        """The directions, as rows, along which the likelihood cannot change."""
        directions = []
        for term, block, lv_covariates in zip(self.problem.terms, self.blocks, self.lv_covariates):
            structure = term.block.structure
            effects = x[lv_covariates].reshape(len(term.lv_covariates), structure.shared)
            for turn in structure.turns():
                direction = np.zeros(self.size)
                direction[block][: structure.size] = structure.collect(
                    term.block.factor(x[block])[:, : structure.shared] @ turn
                )
                direction[lv_covariates] = (effects @ turn).ravel()
                directions.append(direction)
        return np.array(directions).reshape(-1, self.size)


def off_boundaries(layout: ParameterLayout, x: Array, margin: float) -> Array:
    """Move variances off 0, and rho off 0 and 1: these are stationary points, which a search would never leave."""
    x = np.where(layout.zero_is_boundary & (x == 0), 1e-30 * layout.scale, x)
    length = layout.lengths(x / layout.scale)
    short = layout.zero_is_boundary & (length < margin)
    growth = np.where(short, margin / np.maximum(length, 1e-300), 1.0)
    x *= growth
    for term, at, lv_covariates in zip(layout.problem.terms, layout.blocks, layout.lv_covariates):
        if len(term.lv_covariates):
            # What lv= adds to the mean is its effects times the loadings, and must not grow with those.
            index = term.block.structure.index[:, : term.block.structure.shared]
            x[lv_covariates] /= np.tile(np.append(growth[at], 1.0)[index].max(axis=0), len(term.lv_covariates))
        if term.block.rho is None:
            quarters, angle = divmod(x[at.stop - 1], np.pi / 2)
            x[at.stop - 1] = quarters * np.pi / 2 + np.clip(angle, margin, np.pi / 2 - margin)
    return x
