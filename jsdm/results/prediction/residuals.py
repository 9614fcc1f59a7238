"""Residuals."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array, ranges
from jsdm.engine import Forecast, Problem, at_training
from jsdm.errors import JsdmError
from jsdm.families import Family
from jsdm.families.averaging import normal_average
from jsdm.parallel import engine_context
from jsdm.results.prediction.cells import training_series
from jsdm.results.prediction.predict import resid
from jsdm.results.state import FitState
from jsdm.validation import Seed, check_choice, generator

_MOST_OBSERVATIONS = 20_000_000


def residuals(fit: FitState, kind: str, seed: Seed) -> pd.Series:
    """See `Fit.residuals`."""
    check_choice("kind", kind, ("quantile", "response"))
    if kind == "response":
        return resid(fit)
    # Taking a cell's own information out of its posterior loses every digit unless it has some noise.
    problem = replace(fit.problem, floor=np.maximum(fit.problem.floor, 1e-6 * fit.problem.residual_scale**2))
    repeated = fit.frequencies.max() > 1
    if repeated:
        problem = _expanded(problem, fit.frequencies)
    rng = generator(seed)
    phi = fit.layout.phi(fit.x)
    with engine_context():
        scores = np.hstack([_normal_scores(forecast, phi, rng) for forecast in at_training(problem, fit.x)])
    scores = np.where(problem.observed, scores, np.nan)
    return _by_observation(fit, scores) if repeated else training_series(fit, scores, "residual", np.nan)


def residual_cells(fit: FitState) -> Array:
    """For each quantile residual, the place of its cell in `fittedvalues`."""
    copies = training_series(fit, fit.frequencies, "copies", 1).fillna(1).clip(lower=1).to_numpy(int)
    return np.repeat(np.arange(len(copies)), copies)


def _expanded(problem: Problem, frequencies: Array) -> Problem:
    """The problem with each cell written out as many times as it was observed."""
    copies = frequencies.max(axis=0)
    if copies.sum() * problem.traits > _MOST_OBSERVATIONS:
        raise JsdmError(
            f"The weights stand for over {_MOST_OBSERVATIONS:,} observations, each of which would have a quantile "
            "residual. Use kind='response'."
        )
    row = np.repeat(np.arange(problem.rows), copies)
    each = problem.weights / np.maximum(frequencies, 1)
    return replace(problem.take(row), observed=ranges(0 * copies, copies) < frequencies[:, row], weights=each[:, row])


def _by_observation(fit: FitState, scores: Array) -> pd.Series:
    """The scores of an `_expanded` problem, each under the label of its cell."""
    copies = fit.frequencies.max(axis=0)
    place = residual_cells(fit)
    first = np.arange(len(scores))[:, None] * scores.shape[1] + np.cumsum(copies) - copies
    found = training_series(fit, first, "residual", np.nan).iloc[place]
    position = found.to_numpy() + np.arange(len(place)) - np.searchsorted(place, place)
    values = np.append(scores, np.nan)[np.nan_to_num(position, nan=-1).astype(int)]
    return pd.Series(values, found.index, name="residual")


def _normal_scores(forecast: Forecast, phi: Array, rng: np.random.Generator) -> Array:
    rows = forecast.rows
    scores = np.empty(forecast.rows.y.shape)
    mean, variance, information = forecast.posterior.without_own_cell()
    for family, traits, size, parameters in rows.by_family(phi):
        y = rows.y[traits]
        centre = mean[traits]
        spread = variance[traits]
        if family.normal:
            scores[traits] = (family.link.forward(y) - centre) / np.sqrt(spread + rows.normal_variance(phi)[traits])
            continue
        sharpness = np.maximum(np.sqrt(np.abs(information[traits])), 1 / rows.residual_scale[traits, None])
        place = partial(_randomised_cdf, family, y, size, parameters, rng.random(y.shape))
        scores[traits] = special.ndtri(normal_average(place, centre, spread, sharpness).clip(1e-15, 1 - 1e-15))
    return scores


def _randomised_cdf(family: Family, y: Array, size: Any, phi: list[Array], share: Array, eta: Array) -> Array:
    below = family.cdf(np.nextafter(y, -np.inf), size, eta, phi)
    return below + share * (family.cdf(y, size, eta, phi) - below)
