"""Starting values: one from the data's own leading axes, and seeded random ones."""

from collections.abc import Iterator

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.parameters import QUARTER_TURN, ParameterLayout, source_variance
from jsdm.engine.problem import Problem, Term
from jsdm.engine.regression import least_squares, link_scale


class Starts:
    """Makes starting points for one problem."""

    def __init__(self, layout: ParameterLayout, problem: Problem, seed: int) -> None:
        self.layout = layout
        self.seed = seed
        self.first = np.zeros(layout.size)
        x = self.first
        x[layout.fixed], residuals = least_squares(problem, link_scale(problem))
        spread = np.sqrt(np.einsum("ti,ti->t", residuals, residuals) / np.maximum(problem.observed.sum(axis=1), 1))
        spread = np.maximum(spread, 0.1 * problem.residual_scale)
        share = 1 / np.sqrt(max(1, sum(not term.on_traits for term in problem.terms)))
        for term, at in zip(problem.terms, layout.terms):
            block = term.block
            x[at.factor] = block.structure.parameters(share * self._factor(problem, term, residuals, spread))
            x[at.source] = block.source.start if block.source else ()
            x[at.rho] = np.pi / 4
        phi = np.zeros(problem.phi_index.shape)
        for family, traits in problem.families:
            part = traits if len(problem.families) > 1 else slice(None)
            size = problem.size[part] if np.ndim(problem.size) else problem.size
            unexplained = spread[traits] * (0.7 if problem.terms else 1.0)
            guesses = family.start_from(problem.y[part], size, problem.observed[part], unexplained)
            for position, guess in enumerate(guesses):
                phi[position, traits] = guess
        numbers = problem.phi_index
        used = problem.phi_index >= 0
        x[layout.families] = np.bincount(numbers[used], phi[used]) / np.bincount(numbers[used])
        self.others = list(self._with_slopes(problem, residuals))

    def random(self, number: int) -> Array:
        """The first start with its latent loadings and its sources' parameters drawn afresh.

        A model with neither has its variances and rho drawn instead.
        """
        layout = self.layout
        problem = self.layout.problem
        x = self.first.copy()
        has_axes_or_range = any(t.block.structure.kind == "latent" or t.block.has_range for t in problem.terms)
        for term, at in zip(problem.terms, layout.terms):
            block = term.block
            design = term.design
            rng = np.random.default_rng([self.seed, number, block.structure.size, block.levels])
            if block.structure.kind == "latent":
                factor = block.factor(x[at.block])
                shared = block.structure.shared
                order = np.lexsort((problem.label_rank[(design.weights != 0).argmax(axis=1)], design.feature))
                size = np.linalg.norm(factor[order], axis=1, keepdims=True) / np.sqrt(shared)
                factor[order, :shared] = 0.7 * size * rng.standard_normal((len(order), shared))
                x[at.factor] = block.structure.parameters(factor)
            elif not has_axes_or_range:
                x[at.factor] *= rng.lognormal() * rng.lognormal(0, 0.5, block.structure.size)
                x[at.rho] = rng.uniform(0, QUARTER_TURN)
            x[at.source] += 0.7 * rng.standard_normal(block.source_slice.stop - block.source_slice.start)
        return x

    def _with_slopes(self, problem: Problem, residuals: Array) -> Iterator[Array]:
        """A start for each term that gives traits slopes on a covariate far from zero.

        Such slopes can differ only if the traits' intercepts make up for them, so no variance is a local optimum.
        """
        for term, at in zip(problem.terms, self.layout.terms):
            if not term.on_traits:
                continue
            features = term.design.features
            block = term.block
            mean = features.mean(axis=1)
            sd = features.std(axis=1)
            if not ((np.abs(mean) > 2 * sd) & (sd > 0)).any():
                continue
            slopes = np.linalg.lstsq(features.T - mean, residuals.T)[0]
            slopes -= slopes.mean(axis=1, keepdims=True)
            x = self.first.copy()
            shift = np.repeat((mean @ slopes)[:, None], problem.rows, axis=1)
            x[self.layout.fixed] -= least_squares(problem, shift)[0]
            factor = block.factor(x[at.block])
            growth = slopes.std(axis=1)[term.design.feature] / np.linalg.norm(factor, axis=1)
            x[at.factor] = block.structure.parameters(factor * np.maximum(growth, 1)[:, None])
            yield x

    def _factor(self, problem: Problem, term: Term, residuals: Array, spread: Array) -> Array:
        """A guess at L, from the residuals' means in each level where coefficients are traits' intercepts."""
        block = term.block
        design = term.design
        structure = term.block.structure
        typical = self.layout.coefficient_scale(design)
        trait = (design.weights != 0).argmax(axis=1)
        intercept = design.is_intercept & ((design.weights == 1).sum(axis=1) == 1)
        intercept &= not term.on_traits
        size = np.where(intercept, spread[trait], 0.3 * typical)
        means = residuals[trait[intercept]] / size[intercept, None]
        if intercept.any() and np.bincount(term.level).max() > 1:
            totals, counts = (
                np.array([np.bincount(term.level, row) for row in cells])
                for cells in (means, problem.observed[trait[intercept]])
            )
            means = totals / np.maximum(counts, 1)
        means = means / np.sqrt(means.shape[1])

        factor = np.zeros(structure.index.shape)
        for rows, columns in structure.blocks:
            seen = means[(np.cumsum(intercept) - 1)[rows[intercept[rows]]]]
            if structure.kind == "dep":
                covariance = np.eye(len(rows))
                covariance[np.ix_(intercept[rows], intercept[rows])] = 0.6 * seen @ seen.T + 0.05 * np.eye(len(seen))
                factor[rows[:, None], columns] = np.linalg.cholesky(covariance)
                continue
            # A column of zeros is a stationary point, so every column starts with a little in it.
            axes = 0.1 * np.cos(np.outer(1 + problem.label_rank[trait[rows]], 1 + columns))
            found = _leading_axes(seen, len(columns))
            found = found[:, np.linalg.norm(found, axis=0) > 0.05]
            axes[np.ix_(intercept[rows], np.arange(found.shape[1]))] = found
            factor[rows[:, None], columns] = axes
        left = np.sqrt(np.maximum(0.6 - (factor**2).sum(axis=1), 0.2))
        factor[:, structure.shared :] = left[:, None]
        return factor * size[:, None] / np.sqrt(source_variance(block))


def _leading_axes(data: Array, count: int) -> Array:
    """The first principal axes of the rows of a matrix, scaled by their singular values."""
    if len(data) <= data.shape[1]:
        values, vectors = np.linalg.eigh(data @ data.T)
        return (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :count]
    return data @ np.linalg.eigh(data.T @ data)[1][:, ::-1][:, :count]
