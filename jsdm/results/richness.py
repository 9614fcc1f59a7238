"""The expected number of species at a site, and its uncertainty."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.design.newdata import is_wide
from jsdm.engine.forecast import Forecast
from jsdm.engine.predictive import by_blocks, can_be_absent, presence
from jsdm.engine.propagation import sum_parameter_variance
from jsdm.errors import JsdmError
from jsdm.inputs.labels import match_labels
from jsdm.results.newrows import pieces
from jsdm.results.prediction import Prediction

_STEP = 1e-3


def site_table(fit: Prediction, frame: pd.DataFrame) -> pd.DataFrame:
    """A table with a row for each site: long data give the first row of each, without its trait and response."""
    assembly = fit.assembly
    grid = assembly.training.sheet.grid
    if is_wide(assembly, frame) or grid.trait_name is None:
        return frame
    nodes = [*assembly.training.responses.values()]
    own = {grid.trait_name, *grid.by_trait, *(part.text for node in nodes for part in node.walk())}
    sites = frame[[name for name in frame.columns if name not in own]]
    return sites.drop_duplicates([name for name in sites.columns if name in grid.by_row] or None)


def richness(
    fit: Prediction, sites: pd.DataFrame, hidden: frozenset[int], traits: Any, se_fit: bool, alpha: float
) -> dict[str, Array]:
    """The columns `est` and, if wanted, `se`, `lower` and `upper`, for a `site_table`."""
    counted, certain = _counted(fit, traits)
    out, done = np.full((1 + se_fit, len(sites)), np.nan), 0
    for piece in pieces(fit, sites, hidden):
        found = [_expected(fit, forecast, counted, se_fit) for forecast in piece.forecasts]
        row = piece.placement.row.ravel()
        out[:, done : (done := done + len(row))] = np.hstack([*found, np.full((len(out), 1), np.nan)])[:, row]
    if not se_fit:
        return {"est": out[0] + certain}
    # On the logit scale of the share of species present, the interval stays between none and all of them.
    most = counted.sum()
    share = np.clip(out[0] / most, 1e-12, 1 - 1e-12)
    half = special.ndtri(1 - alpha / 2) * out[1] / most / (share * (1 - share))
    lower, upper = (certain + most * special.expit(special.logit(share) + side * half) for side in (-1, 1))
    return {"est": out[0] + certain, "se": out[1], "lower": lower, "upper": upper}


def _counted(fit: Prediction, traits: Any) -> tuple[Array, int]:
    """Which fitted traits count, and how many of those left out of the fit are always present."""
    training = fit.assembly.training
    wanted = training.traits
    if traits is not None:
        names = traits if pd.api.types.is_list_like(traits) else [traits]
        wanted = wanted[np.unique(match_labels(names, wanted, "the names in traits=", "the fit"))]
    counted = np.zeros(fit.problem.traits, bool)
    for family, members in fit.problem.families:
        counted[members] = can_be_absent(family) & fit.traits[members].isin(wanted)
    if not counted.any():
        raise JsdmError("Richness needs species that can be absent. Use a family with zeros, such as 'binomial'.")
    return counted, sum(abs(training.constants.get(label, 0)) > 0 for label in wanted)


def _expected(fit: Prediction, forecast: Forecast, counted: Array, se_fit: bool) -> Array:
    """Each row's richness and, by the delta method, its standard error."""
    eta, unknown = forecast.mean, forecast.hidden_variance + forecast.new_variance
    phi = fit.layout.phi(fit.x)

    def present(eta: Array, phi: Array) -> Array:
        return (
            by_blocks(lambda rows, *moments: presence(rows, phi, *moments), forecast.rows, eta, unknown)
            * counted[:, None]
        )

    centre = present(eta, phi)
    if not se_fit:
        return centre.sum(axis=0, keepdims=True)
    above, below = present(eta + _STEP, phi), present(eta - _STEP, phi)
    # By the heat equation, the slope in the variance is half the curvature in eta.
    in_eta, in_variance = (above - below) / (2 * _STEP), 0.5 * (above + below - 2 * centre) / _STEP**2
    in_phi = [(present(eta, phi + step[:, None]) - centre) / step.sum() for step in 1e-6 * np.eye(len(phi))]
    variance = forecast.sum_variance(in_eta) + sum_parameter_variance(
        forecast, fit.covariance_root, in_eta, in_variance, in_phi
    )
    return np.array([centre.sum(axis=0), np.sqrt(variance)])
