"""The variational posterior of group factor analysis, its lower bound, and one sweep of updates.

The model is ``y = C x + d + noise``, with ``x ~ N(0, I)``, a noise precision for each variable, and a prior precision
(the relevance) for each factor's loadings in each group. Both kinds of precision have vague gamma priors. The scores'
means are linear in the data, so a sweep needs only the scatter matrix, whatever the number of rows.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from jsdm.arrays import Array
from jsdm.linalg.dense import Cholesky

VAGUE = 1e-12
"""The shape and the rate of the gamma priors, and the prior precision of the means."""
_LEAST_NOISE = 1e-3  # as a share of a variable's variance
_EMPTY = 1e-4  # a factor is pruned when the data determine less than this share of its variance


def gamma_constant(shape: Array | float) -> Array:
    """What a precision with this posterior shape adds to the bound, beyond the terms in its mean."""
    return gammaln(shape) - shape * np.log(shape) + shape + VAGUE * np.log(VAGUE) - gammaln(VAGUE)


class Grouped:
    """Centred data whose columns fall into consecutive groups of the given sizes, and their scatter matrix if known."""

    def __init__(self, centred: Array, sizes: Array, scatter: Array | None = None) -> None:
        self.rows = len(centred)
        self.sizes = sizes
        self.group = np.repeat(np.arange(len(sizes)), sizes)
        self.starts = np.cumsum(sizes) - sizes
        self.slices = [slice(start, start + size) for start, size in zip(self.starts, sizes)]
        self.squares = np.einsum("ij,ij->j", centred, centred)
        self.most_precision = (self.rows - 1) / (_LEAST_NOISE * self.squares)
        # About where the gamma prior's rate stops the relevance of an absent factor from growing.
        self.most_relevance = np.sqrt(self.rows * sizes / VAGUE)[:, None]
        self.noise_shape = VAGUE + self.rows / 2
        self.relevance_shape = VAGUE + sizes[:, None] / 2
        self.per_variable = float(gamma_constant(self.noise_shape)) - self.rows / 2 * np.log(2 * np.pi)
        self.per_factor = float(gamma_constant(self.relevance_shape).sum())
        if 2 * self.rows < centred.shape[1]:
            self._parts = [centred, centred.T]
        else:
            self._parts = [centred.T @ centred if scatter is None else scatter]

    def scatter_times(self, matrix: Array) -> Array:
        """The scatter matrix times another, by way of the rows when they are few."""
        for part in self._parts:
            matrix = part @ matrix
        return matrix

    def by_group(self, values: Array) -> Array:
        """Sum over each group's variables."""
        return np.add.reduceat(values, self.starts)


class FactorMoments(NamedTuple):
    """The posterior of the scores: their sums of products with the data and with themselves, and their covariance."""

    cross: Array
    second: Array
    covariance: Array

    def mapped(self, matrix: Array) -> "FactorMoments":
        """The posterior of ``x @ matrix``."""
        return FactorMoments(self.cross @ matrix, matrix.T @ self.second @ matrix, matrix.T @ self.covariance @ matrix)


def score_covariance(information: Array) -> Array:
    """The posterior covariance of a row's scores, given the expected ``C' diag(precision) C``."""
    return Cholesky(information + np.eye(len(information))).inverse()


def infer_scores(data: Grouped, weighted: Array, information: Array) -> FactorMoments:
    """The best scores, given the loadings times the noise precisions and the expected ``C' diag(precision) C``."""
    covariance = score_covariance(information)
    weights = weighted @ covariance
    cross = data.scatter_times(weights)
    return FactorMoments(cross, data.rows * covariance + weights.T @ cross, covariance)


def lower_bound(
    data: Grouped,
    scores: FactorMoments,
    precision: Array,
    misfit: Array,
    relevance: Array,
    power: Array,
    loadings_logdet: float,
    mean_variance: Array,
) -> float:
    """The evidence lower bound (ELBO) of any posterior, from its expectations.

    `misfit` is each variable's expected sum of squared residuals, `power` the expected sum of squared loadings by
    group and factor, and `loadings_logdet` the sum of the log-determinants of the loadings' covariances.
    """
    variables, factors = scores.cross.shape
    noise = data.noise_shape * np.log(precision).sum() - precision @ (misfit / 2 + VAGUE)
    latent = data.rows * (factors + Cholesky(scores.covariance).logdet) - scores.second.trace()
    prior = (data.relevance_shape * np.log(relevance) - relevance * (power / 2 + VAGUE)).sum()
    entropy = variables * (factors + 1) + loadings_logdet + np.log(VAGUE * mean_variance).sum()
    return float(noise + prior + (latent + entropy) / 2 + variables * data.per_variable + factors * data.per_factor)


class VariationalPosterior:
    """Scores, relevances and noise precisions, with the loadings that are best for them.

    Attributes
    ----------
    bound
        The ELBO less a constant for each factor, which an empty factor would also add. Unlike the ELBO, it can be
        compared between numbers of factors.
    """

    def __init__(self, data: Grouped, scores: FactorMoments, relevance: Array, precision: Array) -> None:
        self.data = data
        self.scores = scores
        self.relevance = relevance
        self.precision = precision
        self.factors = relevance.shape[1]
        # One basis per group makes all its variables' covariances diagonal: basis diag(shrinkage) basis'.
        sd = relevance**-0.5
        values, vectors = np.linalg.eigh(sd[:, :, None] * scores.second * sd[:, None])
        self.basis = sd[:, :, None] * vectors
        values = values[data.group]
        self.shrinkage = 1 / (1 + precision[:, None] * values)
        self.loadings, self.variances = np.empty((2, *values.shape))
        gain = precision[:, None] * self.shrinkage
        for at, basis in zip(data.slices, self.basis):
            self.loadings[at] = (scores.cross[at] @ basis * gain[at]) @ basis.T
            self.variances[at] = self.shrinkage[at] @ (basis * basis).T
        self.power = data.by_group(self.loadings**2 + self.variances)
        moved = self.loadings * (self.loadings @ scores.second - 2 * scores.cross) + self.shrinkage * values
        self.misfit = data.squares + 1 / precision + moved.sum(axis=1)
        logdet = np.log(self.shrinkage).sum() - (data.sizes @ np.log(relevance)).sum()
        mean_variance = 1 / (data.rows * precision)
        self.elbo = lower_bound(data, scores, precision, self.misfit, relevance, self.power, logdet, mean_variance)
        self.bound = self.elbo - self.factors * data.per_factor

    def second_moments(self, weights: Array) -> Array:
        """For each group, the expected ``C' diag(weights) C``."""
        weighted = weights[:, None] * self.loadings
        spread = self.data.by_group(weights[:, None] * self.shrinkage)
        means = np.array([weighted[at].T @ self.loadings[at] for at in self.data.slices])
        return means + (self.basis * spread[:, None]) @ self.basis.swapaxes(1, 2)

    @cached_property
    def determined(self) -> Array:
        """The share of each factor's variance that the data determine."""
        return 1 - self.data.rows * self.scores.covariance.diagonal() / self.scores.second.diagonal()

    def keeping(self, kept: Array, signs: Array | float = 1.0) -> "VariationalPosterior":
        """The posterior with only some of the factors."""
        scores = self.scores.mapped(np.eye(self.factors)[:, kept] * signs)
        return VariationalPosterior(self.data, scores, self.relevance[:, kept], self.precision)

    def swept(self) -> "VariationalPosterior":
        """Update everything once, as boldly as raises the bound. The plain updates never lower it."""
        data = self.data
        precision = np.minimum(data.noise_shape / (VAGUE + self.misfit / 2), data.most_precision)
        scores = infer_scores(data, precision[:, None] * self.loadings, self.second_moments(precision).sum(axis=0))
        relevance = data.relevance_shape / (VAGUE + self.power / 2)
        moments = self.second_moments(np.ones(len(precision)))
        turn = _turn(data, scores.second, moments, relevance)
        leap = self._leap()
        kept = self.determined > _EMPTY
        for boldness in (1.0, 0.3):
            matrix = np.eye(self.factors) + boldness * turn
            power = (moments @ matrix * matrix).sum(axis=1)
            leapt = np.minimum(self.relevance * leap**boldness * self.power / power, data.most_relevance)
            trial = VariationalPosterior(
                data, scores.mapped(np.linalg.inv(matrix).T[:, kept]), leapt[:, kept], precision
            )
            if trial.bound >= self.bound:
                return trial
        return VariationalPosterior(data, scores, relevance, precision)

    def _leap(self) -> Array:
        """The ratio by which Fisher scoring, with the loadings integrated out, would change each relevance.

        The plain update creeps where a factor is absent from a group, and this does not.
        """
        learnt = 1 - self.relevance[self.data.group] * self.variances
        slope = self.relevance * self.power - self.data.sizes[:, None]
        return 1 / np.clip(1 + slope / (self.data.by_group(learnt**2) + 1e-300), 0.2, 5)


def _turn(data: Grouped, second: Array, moments: Array, relevance: Array) -> Array:
    """A Newton step E for mapping the loadings by ``I + E`` and the scores by its inverse.

    The likelihood is blind to such maps, so the plain updates are slow along them. The Hessian is taken to couple
    only the entries (j, k) and (k, j).
    """
    own = second.diagonal()
    excess = len(data.group) - data.rows
    slope = second - np.einsum("gjk,gk->jk", moments, relevance) + excess * np.eye(len(own))
    coupling = own + own[:, None] + excess
    curvature = own + moments.diagonal(axis1=1, axis2=2).T @ relevance
    # Factors with one pattern of groups turn freely, so the two-by-two systems need a ridge.
    curvature += np.maximum(np.abs(coupling) - np.sqrt(curvature * curvature.T), 0) + 0.05 * len(data.group)
    step = (curvature.T * slope - coupling * slope.T) / (curvature * curvature.T - coupling**2)
    np.fill_diagonal(step, slope.diagonal() / (4 * own))
    return step / max(1.0, 2 * np.abs(step).max(initial=0))
