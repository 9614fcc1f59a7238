"""Covariances, correlations and partial correlations between pairs of traits, as functions of the parameters."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.inputs.labels import Labels, select_labels
from jsdm.linalg.dense import Cholesky, correlation
from jsdm.results.covariance.sigma import LevelSigma
from jsdm.results.inference.quantities import Products, Quantity
from jsdm.results.state import FitState


class Pairs:
    """A level's Sigma among all its traits, or the chosen ones."""

    def __init__(self, fit: FitState, level: str | None, part: str, link_residual: str, traits: Labels) -> None:
        self.sigma = LevelSigma(fit, level, part, link_residual)
        self.parts = self.sigma.parts
        self.depends = self.sigma.depends
        self.labels = self.sigma.level.labels
        self.low_rank = any(fit.terms[i].block.structure.kind == "latent" for i in self.sigma.level.terms)
        where = f"the traits of {self.sigma.level.name!r}"
        self.chosen = np.sort(select_labels(traits, self.labels, "traits", where))

    def variances(self) -> Quantity:
        """The diagonal."""

        def value(x: Array) -> Array:
            shared, own = self.parts(x)
            return ((shared**2).sum(axis=1) + own)[self.chosen]

        return Quantity(self._index(self.chosen, self.chosen), value, self.depends, lower=0.0)

    def covariances(self) -> Quantity:
        """The entries above the diagonal."""
        return self._products(lambda x: self.parts(x)[0][self.chosen], np.inf)

    def correlations(self) -> Quantity:
        """The same entries over both standard deviations."""

        def vectors(x: Array) -> Array:
            shared, own = (part[self.chosen] for part in self.parts(x))
            return shared / np.sqrt((shared**2).sum(axis=1) + own + 1e-300)[:, None]

        return self._products(vectors, 1.0)

    def partial_correlations(self) -> Quantity:
        """The correlations given all the term's other traits, chosen or not."""
        if not np.linalg.eigvalsh(correlation(np.nan_to_num(self.sigma.matrix(self.sigma.fit.x))))[0] > 1e-6:
            raise JsdmError(
                "Sigma is singular, so some traits determine others and partial correlations do not exist. They need "
                "each trait to have a variance of its own: from unique=True, or from link_residual='auto'."
            )

        def vectors(x: Array) -> Array:
            """By Woodbury's identity, the inverse of Sigma is ``diag(1 / own) - root root'``."""
            shared, own = self.parts(x)
            own = np.maximum(own, 1e-7 * (shared**2).sum(axis=1))
            scaled = shared / own[:, None]
            root = Cholesky(np.eye(shared.shape[1]) + shared.T @ scaled).forward(scaled.T).T
            return (root / np.sqrt(1 / own - (root**2).sum(axis=1))[:, None])[self.chosen]

        def matrix(x: Array) -> Array:
            return -correlation(Cholesky(self.sigma.matrix(x)).inverse())[np.ix_(self.chosen, self.chosen)]

        return self._products(vectors, 1.0, None if self.low_rank else matrix)

    def _products(
        self, vectors: Callable[[Array], Array], bound: float, matrix: Callable[[Array], Array] | None = None
    ) -> Quantity:
        """The inner products of the vectors, or the entries of `matrix` if there is one."""
        first, second = np.triu_indices(len(self.chosen), 1)

        def value(x: Array) -> Array:
            return np.clip((matrix(x) if matrix else (rows := vectors(x)) @ rows.T)[first, second], -bound, bound)

        described = self._index(self.chosen[first], self.chosen[second]), value, self.depends, -bound, bound
        return Products(*described, vectors=vectors, pairs=(first, second)) if self.low_rank else Quantity(*described)

    def _index(self, first: Array, second: Array) -> pd.Index:
        return pd.MultiIndex([self.labels, self.labels], [first, second], names=["trait_1", "trait_2"])
