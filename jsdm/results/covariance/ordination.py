"""The random effects by level, and a latent term's scores and loadings."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.results.inference.parameters import axes_rotation, axis_names, lv_effects, user_factor
from jsdm.results.state import FitState
from jsdm.validation import check_choice


@dataclass(frozen=True, eq=False)
class Ordination:
    """A latent term's axes.

    Attributes
    ----------
    scores, loadings
        Levels by axes, and traits by axes.
    scores_se
        The scores' standard deviations given the data and the parameters.
    coefficients
        The effects of the covariates in ``lv=`` on the scores, or None.
    scores_covariance
        Between each level's scores, shaped (levels, axes, axes).
    """

    scores: pd.DataFrame
    loadings: pd.DataFrame
    scores_se: pd.DataFrame = field(repr=False)
    coefficients: pd.DataFrame | None
    scores_covariance: Array = field(repr=False)


def random_effects(fit: FitState) -> dict[str, pd.DataFrame]:
    """See `Fit.random_effects`."""
    found = {}
    for term, labels, at, scores in zip(fit.problem.terms, fit.spec.terms, fit.layout.terms, fit.scores):
        if not (term.sampling or term.residual):
            effects = term.block.uncentred(term.block.factor(fit.x[at.block])) @ scores.mode
            found[labels.name] = pd.DataFrame(effects.T, labels.level_index, labels.labels.copy())
    return found


def extract_ordination(fit: FitState, level: str | None, rotation: str | None) -> Ordination:
    """See `Fit.extract_ordination`."""
    check_choice("rotation", rotation, ("principal", None))
    number = latent_term(fit, level)
    block = fit.terms[number].block
    labels = fit.terms[number].labels
    scores = fit.scores[number]
    parameters = fit.terms[number].parameters
    shared = block.structure.shared
    axes = axis_names(block.structure.shared)
    turn = axes_rotation(block, parameters) if rotation else np.eye(shared)
    scaled = turn * np.sqrt(block.unit(parameters))
    covariance = scaled.T @ scores.covariance.transpose(2, 0, 1) @ scaled
    coefficients = None
    if labels.lv_covariates is not None:
        coefficients = pd.DataFrame(lv_effects(fit.layout, number, fit.x) @ turn, labels.lv_covariates.names, axes)
    return Ordination(
        pd.DataFrame(scores.mode[:shared].T @ scaled, labels.level_index, axes),
        pd.DataFrame(user_factor(block, parameters)[:, :shared] @ turn, labels.labels.copy(), axes),
        pd.DataFrame(np.sqrt(covariance.diagonal(axis1=1, axis2=2).clip(min=0)), labels.level_index, axes),
        coefficients,
        covariance,
    )


def latent_term(fit: FitState, level: str | None) -> int:
    """The latent term that a level names."""
    latent = [i for i, term in enumerate(fit.problem.terms) if term.block.structure.kind == "latent"]
    return fit.spec.term_names.find(level, latent, "latent")
