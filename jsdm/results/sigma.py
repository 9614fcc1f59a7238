"""The covariance between traits at a level, and the strength of its source."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.linalg.dense import correlation
from jsdm.results.parameters import user_factor
from jsdm.results.prediction import Prediction
from jsdm.results.strength import SourceStrength, source_strength


@dataclass(frozen=True, eq=False)
class TraitCovariance:
    """A term's covariance between traits or coefficients.

    Attributes
    ----------
    Sigma, R
        The covariances and the correlations.
    source_strength
        None for independent levels.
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
        return self.fitted_means.mean(axis=1, where=self.problem.observed)

    def link_residuals(self, x: Array) -> Array:
        """Each trait's variance on the link scale from its family, at its mean fitted response."""
        variance = np.zeros((self.problem.traits, 1))
        for family, traits, _, phi in self.problem.by_family(self.layout.phi(x)):
            variance[traits] = family.link_residual(self.mean_response[traits, None], phi)
        return variance[:, 0]

    def sigma_matrix(self, x: Array, number: int, part: str = "total", link_residual: str = "none") -> Array:
        """One term's Sigma at any x; see `extract_Sigma`."""
        if part not in ("total", "shared", "unique"):
            raise JsdmError(f"part={part!r} must be 'total', 'shared' or 'unique'.")
        linked, block = counts_residual(link_residual), self.problem.terms[number].block
        factor, shared = user_factor(block, x[self.layout.blocks[number]]), block.mode.shared
        matrix = factor[:, :shared] @ factor[:, :shared].T if part != "unique" else np.zeros((len(factor), len(factor)))
        own = (factor[:, shared:] ** 2).sum(axis=1) * (part != "shared")
        if part == "total" and linked and self.assembly.terms[number].per_trait:
            own = own + self.link_residuals(x)
        return matrix + np.diag(own)

    def find_term(self, level: str | None) -> int:
        """The term that a level names. Left out, it is the only term or the only one between traits."""
        between = [i for i, labels in enumerate(self.assembly.terms) if labels.per_trait]
        return self.assembly.tiers.find(level, between if level is None and len(between) == 1 else None)

    def extract_Sigma(
        self, level: str | None = None, part: str = "total", link_residual: str = "auto"
    ) -> TraitCovariance:
        """The covariance between traits, or between a term's coefficients.

        Parameters
        ----------
        level
            "unit", "unit_obs", "cluster", "phy", "animal", "spatial", "temporal", a term's name or a grouping column.
            It may be left out when only one term fits.
        part
            "total", "shared" for the loadings' part, or "unique" for Psi.
        link_residual
            "auto" adds each family's own variance on the link scale to the total's diagonal, and "none" does not.
            The Gaussian sigma is never added.

        Returns
        -------
        TraitCovariance
        """
        number = self.find_term(level)
        matrix, labels = self.sigma_matrix(self.x, number, part, link_residual), self.assembly.terms[number]
        tables = (pd.DataFrame(m, labels.labels.copy(), labels.labels.copy()) for m in (matrix, correlation(matrix)))
        strength = source_strength(self, number) if self.problem.terms[number].block.source else None
        return TraitCovariance(next(tables), next(tables), labels.name, part, strength)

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


def counts_residual(link_residual: str) -> bool:
    """Whether the option asks for the link residual."""
    if link_residual not in ("auto", "none"):
        raise JsdmError(f"link_residual={link_residual!r} must be 'auto' or 'none'.")
    return link_residual == "auto"
