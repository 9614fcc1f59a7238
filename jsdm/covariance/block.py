"""The covariance block ``K_rho (x) Sigma``, with ``K_rho = rho K + (1 - rho) diag(K)``."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.covariance.source import Source
from jsdm.covariance.structure import SigmaStructure


class Spectrum(NamedTuple):
    """``K_rho = vectors diag(rho values + 1 - rho) vectors'``, for every rho."""

    values: Array
    vectors: Array


@dataclass(frozen=True, eq=False)
class Block:
    """A source crossed with a structure for Sigma.

    Its parameters are Sigma's, then the source's, then the angle t of ``rho = sin(t)^2`` if rho is estimated.

    Attributes
    ----------
    source
        None for independent levels.
    rho
        None if it is estimated.
    uncentring
        Where slopes are fitted about their covariates' means, the map to the coefficients that users know.
    """

    structure: SigmaStructure
    levels: int
    source: Source | None = None
    rho: float | None = 1.0
    uncentring: Array | None = None

    @cached_property
    def source_slice(self) -> slice:
        return slice(self.structure.size, self.structure.size + (len(self.source.start) if self.source else 0))

    @property
    def has_range(self) -> bool:
        """Whether the source has parameters, such as a range or a rate of decay."""
        return self.source is not None and len(self.source.start) > 0

    @cached_property
    def size(self) -> int:
        """The number of parameters."""
        return self.source_slice.stop + (self.rho is None)

    @cached_property
    def constant_diagonal(self) -> float | None:
        """The one value on K's diagonal, if there is one whatever the parameters."""
        if self.source is None:
            return 1.0
        diagonal = self.source.precision(self.source.start).diagonal
        slopes = self.source.precision(self.source.start).slopes
        steady = np.ptp(diagonal) <= 1e-7 * diagonal.max() and not any(slope.diagonal.any() for slope in slopes)
        return float(diagonal.mean()) if steady else None

    @cached_property
    def spectrum(self) -> Spectrum:
        """The eigenvalues of a fixed K scaled to a unit diagonal, and its eigenvectors scaled back."""
        if self.source is None:
            return Spectrum(np.ones(self.levels), np.eye(self.levels))
        covariance = self.source.covariance(self.source.start)
        sd = np.sqrt(covariance.diagonal())
        divisor = np.where(sd > 0, sd, 1.0)
        values, vectors = np.linalg.eigh(covariance / divisor / divisor[:, None])
        return Spectrum(np.maximum(values, 0), sd[:, None] * vectors)

    def factor(self, parameters: Array) -> Array:
        """L, where Sigma = L L'."""
        return self.structure.factor(parameters[: self.structure.size])

    def uncentred(self, factor: Array) -> Array:
        """A matrix with a row for each coefficient, with intercepts at the covariates' zero."""
        return factor if self.uncentring is None else self.uncentring @ factor

    def strength(self, parameters: Array) -> float:
        """Rho."""
        return float(np.sin(parameters[self.size - 1]) ** 2) if self.rho is None else self.rho

    def diagonal(self, parameters: Array) -> Array:
        """The diagonal of K."""
        return self.source.precision(parameters[self.source_slice]).diagonal if self.source else np.ones(self.levels)

    def unit(self, parameters: Array) -> float:
        """What ``L L'`` is divided by to give the Sigma that users know; see `Source.unit`."""
        return self.source.unit(parameters[self.source_slice]) if self.source else 1.0

    def typical_variance(self, parameters: Array) -> float:
        """The mean of the diagonal of the K that users know."""
        return float((self.constant_diagonal or self.diagonal(parameters).mean()) * self.unit(parameters))

    def sample(self, parameters: Array, rng: np.random.Generator, count: int) -> Array:
        """Draws of the scores f, whose effects are ``L f``, shaped (count, columns of L, levels)."""
        shape = count, self.structure.index.shape[1], self.levels
        if self.source is None:
            return rng.standard_normal(shape)
        rho = self.strength(parameters)
        related = self.source.sample(parameters[self.source_slice], rng, shape[0] * shape[1]).T.reshape(shape)
        return np.sqrt(rho) * related + np.sqrt((1 - rho) * self.diagonal(parameters)) * rng.standard_normal(shape)
