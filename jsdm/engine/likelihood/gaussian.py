"""The exact Gaussian likelihood of complete data from a few scatter matrices.

Rotating the rows makes them independent: first to level means and contrasts within levels, then by the eigenvectors of
K, the covariance between levels. A rotated row has the covariance ``V = sum of m l l'`` over the loadings l, plus a
diagonal. Each *multiplier* m is a level's size times an eigenvalue of K. Rows with the same multipliers form a
*stratum*, and only each stratum's scatter matrix is kept. Independent units are one stratum.
"""

from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.coefficients import CoefficientMap
from jsdm.engine.likelihood.objective import Objective, Point, WarmStart
from jsdm.engine.prior import Prior
from jsdm.linalg.dense import Cholesky


def scatter_loglik(covariance: Array, scatter: Array, count: Array) -> tuple[float, Array, Array]:
    """The normal log-likelihood of a stack of scatter matrices, each of `count` centred rows.

    Returns
    -------
    loglik, precision, gradient
        The last is the derivative in each covariance. The log-likelihood is NaN if one is not positive definite.
    """
    if len(covariance) == 1:
        factor = Cholesky(covariance[0])
        logdet = np.array([factor.logdet])
        precision = factor.inverse()[None]
    else:
        try:
            logdet = 2 * np.log(np.linalg.cholesky(covariance).diagonal(axis1=1, axis2=2)).sum(axis=1)
        except np.linalg.LinAlgError:
            return np.nan, covariance, covariance
        precision = np.linalg.inv(covariance)
    loglik = -0.5 * (count @ (logdet + covariance.shape[1] * np.log(2 * np.pi)) + np.vdot(precision, scatter))
    return float(loglik), precision, 0.5 * (precision @ scatter @ precision - count[:, None, None] * precision)


class StratumDerivatives(NamedTuple):
    """Each stratum's precision; the log-likelihood's slope in its V and fixed effects, and in the coefficients."""

    precision: Array
    in_covariance: Array
    in_fixed: Array
    in_coefficients: Array


def has_sufficient_statistics(coefficient_map: CoefficientMap) -> bool:
    """Whether the model can be rotated, and is small enough for that to be the faster way."""
    problem = coefficient_map.layout.problem
    alike = all(np.ndim(cells) == 0 for cells in (problem.size, problem.weights, problem.variance))
    plain = problem.gaussian and problem.observed.all() and alike
    if not plain or coefficient_map.shape[0] * problem.traits > 3000 or problem.traits > max(100, problem.rows / 10):
        return False
    if any(t.on_traits or len(t.lv_covariates) or not t.design.is_intercept.all() for t in problem.terms):
        return False
    shared = [(problem.terms[c.term], c.related) for c in coefficient_map.components if c.tier == "sparse"]
    if any(term.block.constant_diagonal is None or (term.level != shared[0][0].level).any() for term, _ in shared):
        return False
    related = [term for term, related in shared if related]
    if not related:
        return True
    source = related[0].block.source
    counts = np.bincount(related[0].level, minlength=related[0].block.levels)
    assert source is not None
    affordable = source.levels <= 500 or len(source.entries[0]) > source.levels**2 / 4
    return len(related) == 1 and not len(source.start) and np.ptp(counts) == 0 and affordable


class GaussianSufficient(Objective):
    """The likelihood of a model that `has_sufficient_statistics`."""

    can_subsample = False

    def __init__(self, coefficient_map: CoefficientMap, prior: Prior | None = None) -> None:
        super().__init__(coefficient_map, prior)
        problem = self.problem
        features = self.problem.fixed.features
        y = problem.y - problem.offset
        # Scatter about least squares, so that large means cost no digits.
        lengths = np.linalg.norm(features, axis=1)[:, None]
        self.centre = np.linalg.lstsq((features / lengths).T, y.T)[0] / lengths
        self.count, self.multipliers, scatter = self._stratify(np.vstack([features, y - self.centre.T @ features]))
        split = len(features)
        self.xx = scatter[:, :split, :split]
        self.xy = scatter[:, :split, split:]
        self.yy = scatter[:, split:, split:]
        # With one stratum and a coefficient for every feature and trait, the estimates are least squares.
        self.separable = len(self.count) == 1 and bool((coefficient_map.direct[coefficient_map.linear] >= 0).all())
        self.spread = np.empty((0, 0))
        if len(problem.fixed) and not self.separable:
            self.spread = problem.fixed.matrix().toarray()
        self.has_closed_information = not (problem.reml and self.spread.size)
        if self.separable and len(problem.terms) == 1:
            structure = problem.terms[0].block.structure
            # Probabilistic PCA has its only maximum at the leading axes.
            self.unimodal = structure.rotates and not structure.unique and problem.phi_index.max() == 0
        self.constant = 0.0
        if problem.reml and self.separable:
            self.count = self.count - split
            self.constant = -0.5 * problem.traits * np.linalg.slogdet(self.xx[0])[1]

    def _stratify(self, data: Array) -> tuple[Array, Array, Array]:
        """Each stratum's number of rows, multipliers of the slots, and scatter of features and responses."""
        coefficient_map = self.coefficient_map
        rows = data.shape[1]
        ones = np.ones(coefficient_map.slots.stop - coefficient_map.slots.start)
        shared = [c for c in coefficient_map.components if c.tier == "sparse"]
        if not shared:
            return np.array([float(rows)]), ones[None], (data @ data.T)[None]
        _, level, sizes = np.unique(self.problem.terms[shared[0].term].level, return_inverse=True, return_counts=True)
        means = np.array([np.bincount(level, row) for row in data]) / sizes
        within = data - means[:, level]
        between = means * np.sqrt(sizes)
        related = next((c for c in shared if c.related), None)
        if related is None:
            sizes, kind, count = np.unique(sizes, return_inverse=True, return_counts=True)
            scatter = np.array([between[:, kind == k] @ between[:, kind == k].T for k in range(len(sizes))])
        else:
            block = self.problem.terms[related.term].block
            variance = block.constant_diagonal or 1.0
            turned = (between @ block.spectrum.vectors).T / np.linalg.norm(block.spectrum.vectors, axis=0)[:, None]
            count = np.ones(len(sizes), int)
            scatter = turned[:, :, None] * turned[:, None]
        multipliers = np.tile(ones, (len(sizes) + 1, 1))
        multipliers[:, coefficient_map.row_slots :] = np.append(0, sizes)[:, None]
        if related is not None:
            multipliers[1:, related.slots] *= variance * block.spectrum.values[:, None]
        count = np.append(rows - count.sum(), count).astype(float)
        return count[count > 0], multipliers[count > 0], np.concatenate([[within @ within.T], scatter])[count > 0]

    def loglik(self, x: Array, state: WarmStart, tolerance: float) -> tuple[float, Array, WarmStart]:
        coefficient_map = self.coefficient_map
        coefficients = self.coefficient_map(x)
        shift = coefficients[coefficient_map.linear] - self.centre
        left = self.xy - self.xx @ shift
        scatter = self.yy - shift.T @ left - self.xy.swapaxes(1, 2) @ shift
        loglik, precision, slope = scatter_loglik(self._covariance(coefficients), scatter, self.count)
        if self.problem.reml and self.spread.size:
            factor = Cholesky(self._fixed_information(precision))
            loglik += 0.5 * (self.spread.shape[1] * np.log(2 * np.pi) - factor.logdet)
            spread = (self.spread @ factor.solve(self.spread.T)).reshape(shift.shape * 2)
            slope = slope + 0.5 * precision @ np.tensordot(self.xx, spread, ((1, 2), (0, 2))) @ precision
        in_coefficients = np.empty(coefficients.shape)
        pull = left @ precision
        in_coefficients[coefficient_map.linear] = pull.sum(axis=0)
        loadings = coefficients[coefficient_map.slots]
        in_coefficients[coefficient_map.slots] = 2 * np.einsum("jc,jct->ct", self.multipliers, loadings @ slope)
        in_coefficients[coefficient_map.cell_effect.start :] = (
            2 * coefficients[coefficient_map.cell_effect.start :] * slope.sum(axis=0).diagonal()
        )
        return (
            loglik + self.constant,
            coefficient_map.chain_gradient(x, in_coefficients),
            StratumDerivatives(precision, slope, pull, in_coefficients),
        )

    def approximate_information(self, point: Point) -> Array:
        """The Fisher information."""
        precision = point.state.precision
        return self._carry(point, self._traces(point, self.count[:, None, None] * precision, precision))

    def closed_information(self, point: Point) -> Array:
        """The observed information, at the best fixed effects; equation (13) of `docs/derivations.md`."""
        coefficient_map = self.coefficient_map
        precision, slope, pull, in_coefficients = point.state
        traces = self._traces(point, self.count[:, None, None] * precision + 4 * slope, precision)
        slots = self.multipliers.shape[1]
        each = np.arange(self.problem.traits)
        traces[np.arange(slots), :, np.arange(slots)] -= 2 * np.tensordot(self.multipliers, slope, (0, 0))
        for row in range(slots, len(traces)):
            traces[row, each, row, each] -= 2 * slope.sum(axis=0).diagonal()
        information = self._carry(point, traces)
        if self.spread.size:
            loadings, own = self._parts(coefficient_map(point.x))
            across = np.tensordot(pull, loadings @ precision, (0, 0)).transpose(2, 1, 0, 3)
            across += np.tensordot(loadings @ pull.swapaxes(1, 2), precision, (0, 0)).transpose(0, 2, 1, 3)
            single = 2 * own[:, :, None, None] * np.einsum("jft,jts->tfs", pull, precision)
            across = np.concatenate([across, single]).reshape(-1, self.centre.size) @ self.spread
            across = coefficient_map.jacobian(point.x)[:, self.centre.size :] @ across
            information[:, self.layout.fixed] += across
            information[self.layout.fixed] += across.T
        if not coefficient_map.is_linear:
            information -= coefficient_map.chain_hessian(point.x, in_coefficients)
        return self.prior.add_to(information)

    def fixed_information(self, point: Point) -> Array:
        return self._fixed_information(point.state.precision)

    def _covariance(self, coefficients: Array) -> Array:
        scaled, own = self._parts(coefficients)
        return coefficients[self.coefficient_map.slots].T @ scaled + np.diag((own**2).sum(axis=0) + self.problem.floor)

    def _fixed_information(self, precision: Array) -> Array:
        size = self.centre.size
        whole = np.tensordot(self.xx, precision, (0, 0)).transpose(0, 2, 1, 3).reshape(size, size)
        if self.separable:
            order = np.argsort(self.coefficient_map.direct[self.coefficient_map.linear].ravel())
            return whole[np.ix_(order, order)]
        return self.spread.T @ whole @ self.spread

    def _parts(self, coefficients: Array) -> tuple[Array, Array]:
        """Half the derivative of V: each stratum's loadings times their multipliers, and the diagonal's sds."""
        return self.multipliers[:, :, None] * coefficients[self.coefficient_map.slots], coefficients[
            self.coefficient_map.cell_effect.start :
        ]

    def _traces(self, point: Point, a: Array, b: Array) -> Array:
        """``tr(a dV b dV) / 2`` summed over strata, between the coefficients below the linear rows."""
        loadings, own = self._parts(self.coefficient_map(point.x))
        slots = loadings.shape[1]
        turned = loadings.swapaxes(1, 2)
        a_l = loadings @ a
        b_l = loadings @ b
        traces = np.empty((slots + len(own), len(a[0])) * 2)
        inner = np.tensordot(np.concatenate([b_l @ turned, a_l @ turned]), np.concatenate([a, b]), (0, 0))
        crossed = np.tensordot(np.concatenate([a_l, b_l]), np.concatenate([b_l, a_l]), (0, 0))
        traces[:slots, :, :slots] = 0.5 * (inner.transpose(0, 2, 1, 3) + crossed.transpose(2, 1, 0, 3))
        mixed = b_l.transpose(2, 1, 0) @ a.swapaxes(0, 1) + a_l.transpose(2, 1, 0) @ b.swapaxes(0, 1)
        traces[slots:, :, :slots] = own[:, :, None, None] * mixed
        traces[:slots, :, slots:] = traces[slots:, :, :slots].transpose(2, 3, 0, 1)
        traces[slots:, :, slots:] = 2 * own[:, :, None, None] * own * np.einsum("jts,jts->ts", a, b)[:, None]
        return traces

    def _carry(self, point: Point, traces: Array) -> Array:
        """Turn `_traces` into a matrix over x, beside the fixed effects' information."""
        jacobian = self.coefficient_map.jacobian(point.x)[:, self.centre.size :]
        whole = jacobian @ (jacobian @ traces.reshape(jacobian.shape[1], -1)).T
        whole[self.layout.fixed, self.layout.fixed] = self.fixed_information(point)
        return whole
