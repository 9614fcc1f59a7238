"""Dense Cholesky factors, straight from LAPACK."""

import numpy as np
from scipy.linalg import lapack

from jsdm.arrays import Array


class Cholesky:
    """The factor L of a symmetric matrix H = L L', read from its lower triangle.

    `logdet` is NaN when the matrix is not positive definite.
    """

    def __init__(self, matrix: Array) -> None:
        # The transpose is in Fortran order, so LAPACK works on it without rearranging.
        self.upper, failed = lapack.dpotrf(matrix.T, lower=False, clean=True)
        self.logdet = np.nan if failed else 2 * float(np.log(self.upper.diagonal()).sum())

    def forward(self, rhs: Array) -> Array:
        """Solve L y = rhs."""
        return lapack.dtrtrs(self.upper, rhs, trans=1)[0] if rhs.size else rhs

    def backward(self, rhs: Array) -> Array:
        """Solve L' x = rhs."""
        return lapack.dtrtrs(self.upper, rhs)[0] if rhs.size else rhs

    def solve(self, rhs: Array) -> Array:
        """Solve H x = rhs."""
        return lapack.dpotrs(self.upper, rhs)[0] if rhs.size else rhs

    def inverse(self) -> Array:
        """The whole inverse."""
        if not self.upper.size:
            return self.upper
        half = lapack.dpotri(self.upper)[0]
        whole = half + half.T
        np.fill_diagonal(whole, half.diagonal())
        return whole

    def selected_inverse(self) -> Array:
        """The lower triangle of the inverse, flattened by rows."""
        return lapack.dpotri(self.upper)[0].T.ravel()


def ridged(matrix: Array) -> Cholesky:
    """Factor a matrix that rounding may have left indefinite, inflating its diagonal as little as needed."""
    factor = Cholesky(matrix)
    diagonal = np.abs(matrix.diagonal()) + 1e-300
    for ridge in (1e-12, 1e-9, 1e-6, 1e-3, 1.0):
        if np.isfinite(factor.logdet):
            return factor
        factor = Cholesky(matrix + np.diag(ridge * diagonal))
    return factor if np.isfinite(factor.logdet) else Cholesky(np.diag(diagonal))


def covariance_root(matrix: Array) -> Array:
    """A square R with R R' equal to a positive semi-definite matrix, or to each of a stack of them."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))[..., None, :]


def correlation(covariance: Array) -> Array:
    """Scale a covariance matrix to a unit diagonal; a variable with no variance is correlated with nothing."""
    sd = np.sqrt(covariance.diagonal())
    sd = np.where(sd > 0, sd, np.inf)
    scaled = np.clip(covariance / sd / sd[:, None], -1, 1)
    np.fill_diagonal(scaled, 1.0)
    return scaled
