"""Where each parameter sits in the optimiser's vector x, how large it typically is, and how it is penalised."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array
from jsdm.engine.problem import Design, Problem
from jsdm.families.base import Parameter


class Layout:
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
        self.blocks, self.drivers = [], []
        end = self.fixed.stop
        for term in problem.terms:
            self.blocks.append(slice(end, end := end + term.block.size))
            self.drivers.append(slice(end, end := end + len(term.drivers) * term.block.mode.shared))
        self.dispersion = slice(end, end + int(problem.dispersion.max(initial=-1)) + 1)
        self.size = self.dispersion.stop
        self.typical, self.penalty, self.group = np.ones(self.size), np.zeros(self.size), np.arange(self.size)
        self.vanishing, self.centre = np.zeros(self.size, bool), np.zeros(self.size)

        self.typical[self.fixed], _, self.penalty[self.fixed] = self.magnitudes(problem.fixed)
        self.group[self.fixed], self.joint = -1, None
        if (joint := problem.fixed.joint) is not None and self.penalty.any():
            together = np.flatnonzero(np.diff(joint.indptr))
            self.joint = sp.diags_array(np.sqrt(self.precisions(problem.fixed)[together])) @ joint[together]
            self.joint.resize(len(together), self.size)
            self.penalty[together] = 0
        for term, block, drivers in zip(problem.terms, self.blocks, self.drivers):
            rows, columns, index = term.block.mode.free
            at = block.start + index
            typical, penalty, _ = self.magnitudes(term.design)
            source = term.block.source
            variance = source.precision(source.start).diagonal.mean() if source else 1.0
            self.typical[at], self.penalty[at] = typical[rows] / np.sqrt(variance), penalty[rows] * variance
            leader = np.full(term.block.mode.index.shape[1], self.size)
            np.minimum.at(leader, columns, at)
            self.group[at], self.vanishing[at] = leader[columns], ~term.block.mode.pinned[:, columns].any(axis=0)
            if len(term.drivers):
                self.typical[drivers] = np.repeat(1 / term.drivers.std(axis=1), term.block.mode.shared)
        for number, (parameter, traits) in enumerate(self.family_parameters, self.dispersion.start):
            self.vanishing[number] = bool(parameter.limit)
            if parameter.has_units:
                self.typical[number] = np.exp(np.log(problem.scale[traits]).mean())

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
        length = self.lengths(x / self.typical)
        lifted = np.where(length > 1e-100, x * 0.1 / np.maximum(length, 1e-100), 0.1 * self.typical)
        return np.where(self.vanishing & (length < 0.1), lifted, x)

    def magnitudes(self, design: Design) -> tuple[Array, Array, Array]:
        """For each coefficient: its typical size, and its prior precision by its column's mean square and variance."""
        problem, (coefficient, trait, weight) = self.problem, design.entries

        def average(values: Array) -> Array:
            return np.bincount(coefficient, values, len(design)) / np.maximum(count, 1)

        count = np.bincount(coefficient, minlength=len(design))
        mean, variance = design.features.mean(axis=1)[design.feature], design.features.var(axis=1)[design.feature]
        square = (mean**2 + variance) * average(weight**2)
        variance = variance * average(weight**2) + mean**2 * np.maximum(average(weight**2) - average(weight) ** 2, 0)
        typical = np.exp(average(np.log(problem.scale)[trait])) / np.sqrt(np.where(square > 0, square, 1.0))
        precision = self.precisions(design)
        return typical, precision * square, precision * variance

    def precisions(self, design: Design) -> Array:
        """The prior precision of each coefficient, once it is standardised."""
        coefficient, trait, _ = design.entries
        sd, count = self.problem.prior_sd[trait], np.bincount(coefficient, minlength=len(design))
        # A coefficient that also serves an unpenalised trait is held in check by that trait's data.
        penalised = np.bincount(coefficient, np.isinf(sd), len(design)) == 0
        return penalised * np.bincount(coefficient, sd**-2.0, len(design)) / np.maximum(count, 1)

    def rotations(self, x: Array) -> Array:
        """The directions, as rows, along which the likelihood cannot change."""
        directions = []
        for term, block, drivers in zip(self.problem.terms, self.blocks, self.drivers):
            mode = term.block.mode
            effects = x[drivers].reshape(len(term.drivers), mode.shared)
            for turn in mode.turns():
                direction = np.zeros(self.size)
                direction[block][: mode.size] = mode.collect(term.block.factor(x[block])[:, : mode.shared] @ turn)
                direction[drivers] = (effects @ turn).ravel()
                directions.append(direction)
        return np.array(directions).reshape(-1, self.size)


def off_boundaries(layout: Layout, x: Array, margin: float) -> Array:
    """Move variances off 0, and rho off 0 and 1: these are stationary points, which a search would never leave."""
    x = np.where(layout.vanishing & (x == 0), 1e-30 * layout.typical, x)
    length = layout.lengths(x / layout.typical)
    short = layout.vanishing & (length < margin)
    growth = np.where(short, margin / np.maximum(length, 1e-300), 1.0)
    x *= growth
    for term, at, drivers in zip(layout.problem.terms, layout.blocks, layout.drivers):
        if len(term.drivers):
            # What lv= adds to the mean is its effects times the loadings, and must not grow with those.
            index = term.block.mode.index[:, : term.block.mode.shared]
            x[drivers] /= np.tile(np.append(growth[at], 1.0)[index].max(axis=0), len(term.drivers))
        if term.block.rho is None:
            quarters, angle = divmod(x[at.stop - 1], np.pi / 2)
            x[at.stop - 1] = quarters * np.pi / 2 + np.clip(angle, margin, np.pi / 2 - margin)
    return x
