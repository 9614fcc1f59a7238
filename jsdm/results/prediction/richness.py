"""The expected number of species at a site, and its uncertainty."""

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.design.newdata import is_wide
from jsdm.engine import Forecast, by_blocks, presence, sum_parameter_variance
from jsdm.errors import JsdmError
from jsdm.inputs.labels import Labels, select_labels
from jsdm.results.prediction.newdata import pieces
from jsdm.results.prediction.predict import estimates_root, with_columns
from jsdm.results.state import FitState

_STEP = 1e-3


def richness(
    fit: FitState, frame: pd.DataFrame, hidden: frozenset[int], traits: Labels, se_fit: bool, alpha: float
) -> pd.DataFrame:
    """The sites of a table with `est` and, if wanted, `se`, `lower` and `upper`."""
    counted, certain = _counted(fit, traits)
    sites, site = _sites(fit, frame)
    # Long data hold each cell's number of trials in a row of its own, so all of a site's rows are read together.
    by_cell = len(sites) < len(frame) and bool(np.ndim(fit.problem.size))
    found = []
    for piece in pieces(fit, frame if by_cell else sites, hidden, whole=by_cell):
        parts = [_expected(fit, forecast, counted, se_fit) for forecast in piece.forecasts]
        values = np.hstack([*parts, np.full((1 + se_fit, 1), np.nan)])
        if piece.placement.unknown is not None:
            values[:, :-1][:, piece.placement.unknown[counted].any(axis=0)] = np.nan
        row = piece.placement.row.ravel()
        if by_cell:
            row = pd.Series(row).groupby(site).max().to_numpy()
        found.append(values[:, row])
    estimate, *errors = np.hstack(found)
    if not se_fit:
        return with_columns(sites, {"est": estimate + certain})
    # On the logit scale of the share of species present, the interval stays between none and all of them.
    most = counted.sum()
    se = errors[0]
    share = np.clip(estimate / most, 1e-12, 1 - 1e-12)
    half = special.ndtri(1 - alpha / 2) * se / most / (share * (1 - share))
    lower, upper = (certain + most * special.expit(special.logit(share) + side * half) for side in (-1, 1))
    return with_columns(sites, {"est": estimate + certain, "se": se, "lower": lower, "upper": upper})


def _sites(fit: FitState, frame: pd.DataFrame) -> tuple[pd.DataFrame, Array]:
    """A row for each site, and each row's site. Long data give a site's first row, without its trait and response."""
    training = fit.assembly.training
    grid = training.sheet.grid
    if is_wide(fit.assembly, frame) or grid.trait_name is None:
        return frame, np.arange(len(frame))
    own = {
        grid.trait_name,
        *grid.by_trait,
        *(part.text for node in training.responses.values() for part in node.walk()),
    }
    sites = frame[[name for name in frame.columns if name not in own]]
    keys = [name for name in sites.columns if name in grid.by_row] or list(sites.columns) or np.zeros(len(sites))
    site = sites.groupby(keys, sort=False, dropna=False, observed=True).ngroup().to_numpy()
    return sites.iloc[np.unique(site, return_index=True)[1]], site


def _counted(fit: FitState, traits: Labels) -> tuple[Array, int]:
    """Which fitted traits count, and how many of those left out of the fit are always present."""
    training = fit.assembly.training
    wanted = training.traits[np.sort(select_labels(traits, training.traits, "traits"))]
    counted = fit.problem.traits_where(lambda family: family.can_be_absent) & fit.traits.isin(wanted)
    if not counted.any():
        raise JsdmError("Richness needs species that can be absent. Use a family with zeros, such as 'binomial'.")
    return counted, sum(abs(training.constants.get(label, 0)) > 0 for label in wanted)


def _expected(fit: FitState, forecast: Forecast, counted: Array, se_fit: bool) -> Array:
    """Each row's richness and, by the delta method, its standard error."""
    eta = forecast.mean
    unknown = forecast.hidden_variance + forecast.new_variance
    phi = fit.layout.phi(fit.x)

    def present(eta: Array, phi: Array) -> Array:
        return (
            by_blocks(lambda rows, *moments: presence(rows, phi, *moments), forecast.rows, eta, unknown)
            * counted[:, None]
        )

    centre = present(eta, phi)
    if not se_fit:
        return centre.sum(axis=0, keepdims=True)
    above = present(eta + _STEP, phi)
    below = present(eta - _STEP, phi)
    # By the heat equation, the slope in the variance is half the curvature in eta.
    in_eta = (above - below) / (2 * _STEP)
    in_variance = 0.5 * (above + below - 2 * centre) / _STEP**2
    in_phi = [(present(eta, phi + step[:, None]) - centre) / step.sum() for step in 1e-6 * np.eye(len(phi))]
    variance = forecast.sum_variance(in_eta) + sum_parameter_variance(
        forecast, estimates_root(fit), in_eta, in_variance, in_phi
    )
    return np.array([centre.sum(axis=0), np.sqrt(variance)])
