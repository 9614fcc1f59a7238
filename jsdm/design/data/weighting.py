"""What ``weights=`` means for each trait: frequencies, precisions, numbers of trials, or plain multipliers."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.reading import CellData
from jsdm.engine import Families
from jsdm.errors import JsdmError
from jsdm.families import Family, Gaussian
from jsdm.inputs.labels import label_text

Reading = Literal["frequencies", "multipliers", "precisions", "proportions", "successes"]

MEANINGS: dict[Reading, str] = {
    "frequencies": "frequencies: each row counts that many times",
    "multipliers": "multipliers of each row's log-likelihood, as for a point process",
    "precisions": "precisions: a row's residual variance is sigma squared over its weight",
    "proportions": "the numbers of trials behind the proportions",
    "successes": "the numbers of trials behind the successes",
}
_WHOLE = 1e-9  # a weight this close to a whole number is one
_ROUNDED = 0.005 + _WHOLE  # proportions are often typed to two decimals


@dataclass(frozen=True, eq=False)
class Weighting:
    """How a fit reads its weights.

    Attributes
    ----------
    readings
        By trait; empty for a fit without weights.
    typical
        The harmonic mean of the precisions. A cell's size is its weight over this.
    """

    readings: pd.Series
    typical: float = 1.0

    def where(self, traits: pd.Index, *readings: Reading) -> Array:
        """A mask of the traits whose weights are read in one of some ways."""
        if self.readings.empty:
            return np.zeros(len(traits), bool)
        return self.readings.reindex(traits).isin(readings).to_numpy()

    def apply(self, sheet: CellData) -> CellData:
        """Move precisions and trials from the cells' weights to their sizes, and turn proportions into successes."""
        if np.ndim(sheet.weights) == 0:
            return sheet
        if (sheet.weights == 1).all(where=sheet.weights > 0) and self.typical == 1:
            return replace(sheet, weights=1)
        traits = sheet.grid.traits
        given = sheet.weights > 0
        precise = self.where(traits, "precisions")[:, None]
        counted = self.where(traits, "proportions", "successes")[:, None]
        whole = np.round(sheet.weights)
        size = sheet.size
        if (precise | counted).any():
            size = np.where(given & precise, sheet.weights / self.typical, np.where(given & counted, whole, size))
        y = np.where(given & self.where(traits, "proportions")[:, None], np.round(sheet.y * whole), sheet.y)
        weights = np.where(self.where(traits, "frequencies")[:, None], whole, sheet.weights)
        return replace(
            sheet, y=y, size=size, weights=1 if (precise | counted).all() else np.where(precise | counted, 1, weights)
        )


def read_weights(sheet: CellData, families: Families, earlier: Weighting | None) -> Weighting:
    """Decide what the weights mean. A refit on some of the rows keeps the readings of the `earlier` fit."""
    traits = sheet.grid.traits
    if np.ndim(sheet.weights) == 0:
        return Weighting(pd.Series([], dtype=object))
    readings = pd.Series("", traits, object) if earlier is None else earlier.readings.reindex(traits)
    if earlier is None:
        for family, members in families:
            readings.iloc[members] = _reading(sheet, family, members)
    precisions = sheet.weights[(readings == "precisions").to_numpy()[:, None] & sheet.observed]
    return Weighting(readings, float(1 / np.mean(1 / precisions)) if len(precisions) else 1.0)


def with_typical_weight(families: Families, weighting: Weighting) -> Families:
    """The families, with the Gaussian one told the weight at which users should see its sigma."""
    return tuple(
        (replace(family, typical_weight=weighting.typical) if type(family) is Gaussian else family, members)
        for family, members in families
    )


def _reading(sheet: CellData, family: Family, members: Array) -> Reading:
    seen = sheet.observed[members]
    y = sheet.y[members][seen]
    weights = sheet.weights[members][seen]
    whole = np.isclose(weights, np.round(weights), rtol=_WHOLE, atol=0).all()
    without_trials = np.ndim(sheet.size) == 0 or (sheet.size[members][seen] == 1).all()
    if whole and family.has_trials and without_trials and not np.isin(y, (0, 1)).all():
        return _trials_reading(sheet, members, y, np.round(weights))
    if whole:
        return "frequencies"
    if type(family) is Gaussian:
        return "precisions"
    if family.name == "poisson":
        return "multipliers"
    meant = "For effort or area, add offset(log(effort)); for known variances on the link scale, add meta_V(v)."
    if family.has_trials:
        meant = "Numbers of trials must be whole too; for other proportions, use the ordered_beta family."
    if family.normal:
        meant = "For precisions, fit the logarithm of the response with the gaussian family."
    raise JsdmError(
        f"The weights of {label_text(sheet.grid.traits[members[0]])!r} are not whole numbers. In the {family.name} "
        f"family a weight counts a row that many times, so they would misstate the sample size. {meant}"
    )


def _trials_reading(sheet: CellData, members: Array, y: Array, trials: Array) -> Reading:
    """Whether binomial responses beside their numbers of trials are proportions or counts."""
    if (y > 1).any():
        return "successes"
    if (wrong := np.abs(y - np.round(y * trials) / trials) > _ROUNDED).any():
        trait = sheet.grid.traits[members[np.nonzero(sheet.observed[members])[0][wrong.argmax()]]]
        raise JsdmError(
            f"Trait {label_text(trait)!r} has the proportion {y[wrong][0]:g}, which no count out of its weight of "
            f"{trials[wrong][0]:g} trials gives. Correct it, or use the ordered_beta family without weights."
        )
    return "proportions"
