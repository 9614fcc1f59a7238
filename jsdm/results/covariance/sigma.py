"""The covariance between traits at a level, and the strength of its source."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.linalg.dense import correlation
from jsdm.results.covariance.levels import counts_residual, find_level
from jsdm.results.covariance.strength import SourceStrength, term_strength
from jsdm.results.inference.quantities import positions
from jsdm.results.prediction.predict import fitted_means
from jsdm.results.state import FitState, once_per_fit
from jsdm.validation import check_choice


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


@once_per_fit
def mean_response(fit: FitState) -> Array:
    """Each trait's mean fitted response."""
    if fit.problem.gaussian:
        return np.zeros(fit.problem.traits)  # the Gaussian link residual needs none
    counts = fit.problem.observed * fit.problem.weights
    return (fitted_means(fit) * counts).sum(axis=1, where=fit.problem.observed) / counts.sum(axis=1)


def link_residuals(fit: FitState, x: Array) -> Array:
    """Each trait's variance on the link scale from its family, at its mean fitted response."""
    variance = np.zeros((fit.problem.traits, 1))
    for family, traits, _, phi in fit.problem.by_family(fit.layout.phi(x)):
        variance[traits] = family.link_residual(mean_response(fit)[traits, None], phi)
    return variance[:, 0]


def extract_Sigma(fit: FitState, level: str | None, part: str, link_residual: str) -> TraitCovariance:
    """See `Fit.extract_Sigma`."""
    sigma = LevelSigma(fit, level, part, link_residual)
    matrix = sigma.matrix(fit.x)
    labels = sigma.level.labels
    terms = sigma.level.terms
    structured = len(terms) == 1 and fit.problem.terms[terms[0]].block.source is not None
    return TraitCovariance(
        Sigma=pd.DataFrame(matrix, labels.copy(), labels.copy()),
        R=pd.DataFrame(correlation(matrix), labels.copy(), labels.copy()),
        level=sigma.level.name,
        part=part,
        source_strength=term_strength(fit, terms[0]) if structured else None,
    )


def source_strength(fit: FitState, level: str | None) -> SourceStrength:
    """See `Fit.source_strength`."""
    structured = [i for i, term in enumerate(fit.problem.terms) if term.block.source is not None]
    return term_strength(fit, fit.spec.term_names.find(level, structured, "structured"))


class LevelSigma:
    """One part of a level's Sigma, as ``shared shared' + diag(own)``; see `extract_Sigma` for the arguments.

    Attributes
    ----------
    typical
        Whether it stands at a typical level, as it must beside another term or a link residual.
    depends
        The positions in x that it depends on.
    """

    def __init__(self, fit: FitState, level: str | None, part: str, link_residual: str) -> None:
        check_choice("part", part, ("total", "shared", "unique"))
        self.fit = fit
        self.part = part
        self.level = find_level(fit, level)
        linked = counts_residual(link_residual) and self.level.per_trait and bool(link_residuals(fit, fit.x).any())
        self.typical = linked or len(self.level.terms) > 1
        self._parts = self.level.parts(self.typical)
        self._adds_residual = linked and part == "total"
        self.depends = self.level.depends
        if self._adds_residual:
            self.depends = np.append(self.depends, positions(fit.layout.families))

    def parts(self, x: Array) -> tuple[Array, Array]:
        """The shared columns, and each trait's own variance."""
        shared, own = self._parts(x)
        own = own * (self.part != "shared")
        if self._adds_residual:
            own = own + link_residuals(self.fit, x)
        return shared * (self.part != "unique"), own

    def matrix(self, x: Array) -> Array:
        """The whole matrix."""
        shared, own = self.parts(x)
        return shared @ shared.T + np.diag(own)
