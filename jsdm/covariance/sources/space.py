"""A Matern field on a mesh: ``Q = kappa^4 C + 2 kappa^2 G1 + G2 = M C^-1 M``, with ``M = kappa^2 C + G1``."""

from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from jsdm.arrays import Array, ranges
from jsdm.covariance.source import Precision, VaryingSource, lower_triangle
from jsdm.linalg.sparse import analyse

_KNOT = 0.5  # the spacing, in log kappa, at which the mean variance is computed
_STEP = 1e-3
_CATMULL_ROM = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2


class Matern:
    """What the sources of a fit and of its predictions share: the mesh's matrices, in units of ``1 / kappa`` at first.

    Parameters
    ----------
    areas, stiffness
        The diagonal of C, and G1.
    kappa
        The first guess. The parameter is the logarithm of kappa over it.
    """

    def __init__(self, areas: Array, stiffness: sp.csr_array, kappa: float) -> None:
        self.kappa = kappa
        self.areas = areas * kappa**2
        mass = sp.diags_array(self.areas).tocsr()
        # An edge opposite right angles has no stiffness, but K's diagonal still needs the covariance of its ends.
        edges = sp.csr_array((np.ones(stiffness.nnz), stiffness.indices, stiffness.indptr), stiffness.shape)
        self.entries = lower_triangle(edges @ edges)[0]
        near = lower_triangle(edges)[0]
        parts = mass, 2 * stiffness, stiffness @ sp.diags_array(1 / self.areas) @ stiffness
        self.parts = np.array([part.tocsr()[self.entries] for part in parts])
        nodes = np.arange(len(areas))
        self._pattern = analyse(nodes, *near)
        self._diagonal = self._pattern.locate(nodes, nodes)
        self._stiffness = np.zeros(self._pattern.storage)
        self._stiffness[self._pattern.locate(*near)] = stiffness[near]

    def values(self, parameter: float) -> tuple[Array, Array]:
        """Q at `entries`, and its slope."""
        square = np.exp(2 * parameter)
        return np.array([square**2, square, 1]) @ self.parts, np.array([4 * square**2, 2 * square, 0]) @ self.parts

    def logdet(self, parameter: float) -> tuple[float, float]:
        """The log-determinant of Q and its slope, from the sparser M."""
        mass = np.exp(2 * parameter) * self.areas
        stored = self._stiffness.copy()
        stored[self._diagonal] += mass
        factor = self._pattern.factor(stored)
        if not np.isfinite(factor.logdet):
            return np.nan, np.nan
        return 2 * factor.logdet - np.log(self.areas).sum(), 4 * mass @ factor.selected_inverse()[self._diagonal]


class SpatialSource(VaryingSource):
    """The field at some points, scaled so that its mean variance over the levels of the fit is close to 1.

    Any smooth scale is an exact reparameterisation, which `unit` undoes. This one interpolates the mean variance
    between fixed values of kappa, to within about 1%, so that a fit with rho = 1 seldom needs diag K.
    """

    def __init__(self, field: Matern, projection: sp.csr_array, fitted: "SpatialSource | None" = None) -> None:
        super().__init__(projection, field.entries, (0.0,))
        self.field = field
        self.fitted = fitted
        self._knots: dict[int, float] = {}

    def compute(self, parameters: tuple[float, ...]) -> Precision:
        (parameter,) = parameters
        log_unit, drift = self._log_unit(parameter)
        values, change = self.field.values(parameter)
        logdet, rise = self.field.logdet(parameter)
        unit = np.exp(log_unit)
        slope = Precision(unit * (change + drift * values), rise + self.nodes * drift, partial(self._slope, parameter))
        return Precision(unit * values, logdet + self.nodes * log_unit, partial(self._scaled, parameter), (slope,))

    def report(self, parameters: Array) -> dict[str, float]:
        kappa = float(self.field.kappa * np.exp(parameters[0]))
        return {"kappa": kappa, "range": 8**0.5 / kappa}

    def unit(self, parameters: Array) -> float:
        return float(np.exp(self._log_unit(parameters[0])[0]) / self.field.kappa**2)

    def unscaled(self) -> "SpatialSource":
        return _UnscaledSource(self.field, self.projection)

    def _log_unit(self, parameter: float) -> tuple[float, float]:
        """The logarithm of the scale, and its slope."""
        if self.fitted is not None:
            return self.fitted._log_unit(parameter)
        if not np.isfinite(parameter):
            return np.nan, np.nan
        whole, part = divmod(parameter / _KNOT, 1)
        around = range(int(whole) - 1, int(whole) + 3)
        for knot in (knot for knot in around if knot not in self._knots):
            self._knots[knot] = np.log(self._variances(knot * _KNOT).mean())
        a, b, c, d = _CATMULL_ROM @ [self._knots[knot] for knot in around]
        return a + part * (b + part * (c + part * d)), (b + part * (2 * c + 3 * part * d)) / _KNOT

    def _scaled(self, parameter: float) -> Array:
        return self._variances(parameter) / np.exp(self._log_unit(parameter)[0])

    def _slope(self, parameter: float) -> Array:
        """The slope of `_scaled`. Variances are nearly powers of kappa, so their logarithms difference well."""
        rise = np.log(self._variances(parameter + _STEP) / self._variances(parameter - _STEP)) / (2 * _STEP)
        return self.precision(np.array([parameter])).diagonal * (rise - self._log_unit(parameter)[1])

    def _variances(self, parameter: float) -> Array:
        """The diagonal of K before scaling."""
        factor = self.factor(self.field.values(parameter)[0], reused=True)[1]
        if not np.isfinite(factor.logdet):
            return np.full(self.levels, np.nan)
        return self._quadratic @ factor.selected_inverse()

    @cached_property
    def _quadratic(self) -> sp.csr_array:
        """The map from the selected inverse of Q to the diagonal of K."""
        pattern = self._reused[0]
        weights = self.projection
        level = np.repeat(np.arange(self.levels), np.diff(weights.indptr))
        count = np.diff(weights.indptr)[level]
        first = np.repeat(np.arange(len(level)), count)
        second = ranges(weights.indptr[level], count)
        ends = weights.indices[first].astype(np.int64), weights.indices[second].astype(np.int64)
        at = level[first], pattern.locate(*ends)
        return sp.csr_array((weights.data[first] * weights.data[second], at), (self.levels, pattern.storage))


class _UnscaledSource(SpatialSource):
    def _log_unit(self, parameter: float) -> tuple[float, float]:
        return 2 * np.log(self.field.kappa), 0.0
