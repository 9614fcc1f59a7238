"""The covariance between traits at a level, and the strength of its source."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.linalg.dense import correlation
from jsdm.results.covariance.levels import counts_residual, find_level
from jsdm.results.covariance.strength import SourceStrength, source_strength
from jsdm.results.inference.quantities import positions
from jsdm.results.prediction.predict import Prediction


@dataclass(frozen=True, eq=False)
class TraitCovariance:
    """A level's covariance between traits, or a term's between its coefficients.

    Attributes
    ----------
    Sigma, R
        The covariances and the correlations.
    source_strength
        None for independent levels, and for the sum of several terms.
    """

    Sigma: pd.DataFrame
    R: pd.DataFrame
    level: str
    part: str
    source_strength: SourceStrength | None

    def __repr__(self) -> str:
        return f"Sigma of {self.level!r} ({self.part})\n{self.Sigma!r}"


class Covariances(Prediction):
    """The terms' covariances."""

    @cached_property
    def mean_response(self) -> Array:
        if self.problem.gaussian:
            return np.zeros(self.problem.traits)  # the Gaussian link residual needs none
        counts = self.problem.observed * self.problem.weights
        return (self.fitted_means * counts).sum(axis=1, where=self.problem.observed) / counts.sum(axis=1)

    def link_residuals(self, x: Array) -> Array:
        """Each trait's variance on the link scale from its family, at its mean fitted response."""
        variance = np.zeros((self.problem.traits, 1))
        for family, traits, _, phi in self.problem.by_family(self.layout.phi(x)):
            variance[traits] = family.link_residual(self.mean_response[traits, None], phi)
        return variance[:, 0]

    def extract_Sigma(
        self, level: str | None = None, part: str = "total", link_residual: str = "auto"
    ) -> TraitCovariance:
        """The covariance between traits at a level, summed over its terms, or that between one term's coefficients.

        A structured term's Sigma goes with its K as given. Where it is added to another term or to a link residual,
        it is first multiplied by the mean of K's diagonal, which makes it the covariance at a typical level.

        Parameters
        ----------
        level
            "unit", "unit_obs", "cluster", "phy", "animal", "spatial", "temporal", "residual", a grouping column, or
            the name of one term. It may be left out when only one level fits.
        part
            "total", "shared" for the loadings' part, or "unique" for Psi.
        link_residual
            "auto" adds each family's own variance on the link scale to the total's diagonal, and "none" does not.
            The Gaussian sigma is never added.

        Returns
        -------
        TraitCovariance
        """
        sigma = LevelSigma(self, level, part, link_residual)
        matrix = sigma.matrix(self.x)
        labels = sigma.level.labels
        terms = sigma.level.terms
        structured = len(terms) == 1 and self.problem.terms[terms[0]].block.source is not None
        return TraitCovariance(
            Sigma=pd.DataFrame(matrix, labels.copy(), labels.copy()),
            R=pd.DataFrame(correlation(matrix), labels.copy(), labels.copy()),
            level=sigma.level.name,
            part=part,
            source_strength=source_strength(self, terms[0]) if structured else None,
        )

    def source_strength(self, level: str | None = None) -> SourceStrength:
        """How closely a structured term's levels follow its tree, pedigree, kernel, mesh or series.

        Parameters
        ----------
        level
            As for `extract_Sigma`.

        Returns
        -------
        SourceStrength
        """
        structured = [i for i, term in enumerate(self.problem.terms) if term.block.source is not None]
        return source_strength(self, self.assembly.tiers.find(level, structured, "structured"))


class LevelSigma:
    """One part of a level's Sigma, as ``shared shared' + diag(own)``; see `extract_Sigma` for the arguments.

    Attributes
    ----------
    typical
        Whether it stands at a typical level, as it must beside another term or a link residual.
    depends
        The positions in x that it depends on.
    """

    def __init__(self, fit: Covariances, level: str | None, part: str, link_residual: str) -> None:
        if part not in ("total", "shared", "unique"):
            raise JsdmError(f"part={part!r} must be 'total', 'shared' or 'unique'.")
        self.fit = fit
        self.part = part
        self.level = find_level(fit, level)
        linked = counts_residual(link_residual) and self.level.per_trait and bool(fit.link_residuals(fit.x).any())
        self.typical = linked or len(self.level.terms) > 1
        self._parts = self.level.parts(self.typical)
        self._adds_residual = linked and part == "total"
        self.depends = self.level.depends
        if self._adds_residual:
            self.depends = np.append(self.depends, positions(fit.layout.dispersion))

    def parts(self, x: Array) -> tuple[Array, Array]:
        """The shared columns, and each trait's own variance."""
        shared, own = self._parts(x)
        own = own * (self.part != "shared")
        if self._adds_residual:
            own = own + self.fit.link_residuals(x)
        return shared * (self.part != "unique"), own

    def matrix(self, x: Array) -> Array:
        """The whole matrix."""
        shared, own = self.parts(x)
        return shared @ shared.T + np.diag(own)
