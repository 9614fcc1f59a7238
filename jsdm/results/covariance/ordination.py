"""The random effects by level, and a latent term's scores and loadings."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.results.inference.parameters import axes_rotation, axis_names, driver_effects, user_factor
from jsdm.results.state import Fitted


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


class Levels(Fitted):
    """What the model says about each level."""

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each term, by name, the fitted effects: levels by traits or coefficients."""
        found = {}
        for term, labels, at, scores in zip(self.problem.terms, self.assembly.terms, self.layout.blocks, self.scores):
            if not (term.sampling or term.residual):
                effects = term.block.uncentred(term.block.factor(self.x[at])) @ scores.mode
                found[labels.name] = pd.DataFrame(effects.T, labels.level_index, labels.labels.copy())
        return found

    def extract_ordination(self, level: str | None = None, rotation: str | None = "principal") -> Ordination:
        """The scores and loadings of a latent term.

        Parameters
        ----------
        level
            As for `extract_Sigma`.
        rotation
            "principal" puts the largest axis first, with its largest loading positive. None keeps the optimiser's
            axes. Loadings under a `lambda_constraint` are never rotated.

        Returns
        -------
        Ordination
        """
        if rotation not in ("principal", None):
            raise JsdmError(f"rotation={rotation!r} must be 'principal' or None.")
        number = latent_term(self, level)
        block = self.problem.terms[number].block
        labels = self.assembly.terms[number]
        scores = self.scores[number]
        parameters = self.x[self.layout.blocks[number]]
        shared = block.structure.shared
        axes = axis_names(block.structure.shared)
        turn = axes_rotation(block, parameters) if rotation else np.eye(shared)
        scaled = turn * np.sqrt(block.unit(parameters))
        covariance = scaled.T @ scores.covariance.transpose(2, 0, 1) @ scaled
        coefficients = None
        if labels.lv_covariates is not None:
            coefficients = pd.DataFrame(
                driver_effects(self.layout, number, self.x) @ turn, labels.lv_covariates.names, axes
            )
        return Ordination(
            pd.DataFrame(scores.mode[:shared].T @ scaled, labels.level_index, axes),
            pd.DataFrame(user_factor(block, parameters)[:, :shared] @ turn, labels.labels.copy(), axes),
            pd.DataFrame(np.sqrt(covariance.diagonal(axis1=1, axis2=2).clip(min=0)), labels.level_index, axes),
            coefficients,
            covariance,
        )


def latent_term(fit: Fitted, level: str | None) -> int:
    """The latent term that a level names."""
    latent = [i for i, term in enumerate(fit.problem.terms) if term.block.structure.kind == "latent"]
    return fit.assembly.tiers.find(level, latent, "latent")
