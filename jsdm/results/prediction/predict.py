"""Predictions, fitted values and simulations."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.design.expressions.evaluator import variables
from jsdm.design.newdata import is_wide
from jsdm.engine import (
    Forecast,
    Problem,
    at_training,
    by_blocks,
    draw_predictors,
    draw_responses,
    parameter_variance,
    posterior_map,
)
from jsdm.errors import JsdmError, listing, warn
from jsdm.inputs.frames import TableLike
from jsdm.inputs.labels import Labels
from jsdm.linalg.dense import covariance_root
from jsdm.parallel import engine_context
from jsdm.results.prediction.cells import cell_index, gather, response_mean, training_series
from jsdm.results.prediction.means import inflated_means, inflation_message
from jsdm.results.prediction.newdata import hidden_terms, pieces, read_rows, table_of
from jsdm.results.prediction.observations import observation_interval
from jsdm.results.state import FitState, once_per_fit
from jsdm.validation import Seed, check_choice, fraction, generator, whole_number

_STEP = 1e-4


@once_per_fit
def fitted_means(fit: FitState) -> Array:
    """The mean response of each cell, at the fitted random effects."""
    with engine_context():
        forecasts = at_training(fit.problem, fit.x)
        return np.hstack([response_mean(fit, f.rows, f.mean, f.residual_variance) for f in forecasts])


@once_per_fit
def estimates_root(fit: FitState) -> Array:
    """A square root of the covariance of the estimates."""
    sd = np.sqrt(np.maximum(fit.covariance.matrix.diagonal(), 1e-300))
    return sd[:, None] * covariance_root(fit.covariance.matrix / sd / sd[:, None])


def fittedvalues(fit: FitState) -> pd.Series:
    """See `Fit.fittedvalues`."""
    return training_series(fit, fitted_means(fit), "fitted")


def resid(fit: FitState) -> pd.Series:
    """See `Fit.resid`."""
    problem = fit.problem
    return training_series(
        fit, np.where(problem.observed, problem.y / problem.trials - fitted_means(fit), np.nan), "resid", 0.0
    )


def predict(
    fit: FitState,
    newdata: TableLike | None,
    type: str,
    re_form: str | Sequence[str] | None,
    se_fit: bool,
    given: Any,
    alpha: float,
    observation: bool | str,
) -> pd.DataFrame:
    """See `Fit.predict`."""
    check_choice("type", type, ("response", "link"))
    check_choice("observation", observation, ("auto", True, False))
    on_responses = type == "response" or fit.problem.gaussian
    if observation == "auto":
        observation = bool(se_fit) and on_responses and all(family.normal for family, _ in fit.problem.families)
    elif observation and not on_responses:
        raise JsdmError("An observation has no interval on the link scale. Use type='response'.")
    table = prediction_table(fit, newdata, type == "link", re_form, se_fit, given, alpha, bool(observation))
    if type == "response" and (newdata is not None or hidden_terms(fit, re_form)):
        warn_of_inflation(fit, fit.traits)
    return table


def simulate(fit: FitState, nsim: int, seed: Seed, condition_on_RE: bool, newdata: TableLike | None) -> pd.DataFrame:
    """See `Fit.simulate`."""
    whole_number("nsim", nsim)
    rng = generator(seed)
    frame = table_of(fit, newdata)
    draws = []
    with engine_context():
        if condition_on_RE:
            (piece,) = pieces(fit, frame, whole=True)
            placement = piece.placement
            trait = piece.trait
            chunks = []
            for forecast in piece.forecasts:
                _refuse_unlocated(fit, forecast.rows)
                chunks.append(_draws(fit, forecast.rows, np.array([forecast.draw(rng) for _ in range(nsim)]), rng))
            draws = [gather(fit, cells, placement, trait) for cells in np.concatenate(chunks, axis=2)]
        else:
            new = read_rows(fit, frame)
            _refuse_unlocated(fit, new.rows)
            for eta in draw_predictors(new.rows, posterior_map(fit.problem), fit.x, rng, nsim):
                draws += [gather(fit, y, new.placement, new.trait) for y in _draws(fit, new.rows, eta, rng)]
    index = cell_index(fit, frame, is_wide(fit.assembly, frame))
    return pd.DataFrame(np.array(draws).T, index, [f"sim_{i + 1}" for i in range(nsim)], copy=False)


def prediction_table(
    fit: FitState,
    newdata: TableLike | None,
    on_link: bool,
    re_form: str | Sequence[str] | None,
    se_fit: bool,
    given: Any,
    alpha: float,
    observation: bool = False,
) -> pd.DataFrame:
    """What `predict` returns."""
    fraction("alpha", alpha)
    frame = table_of(fit, newdata)
    hidden = hidden_terms(fit, re_form)
    names = ["est", *(["se", "lower", "upper"] if se_fit else []), *(["obs_lower", "obs_upper"] if observation else [])]
    wide = is_wide(fit.assembly, frame)
    out = np.empty((len(names), len(frame) * (len(fit.assembly.training.traits) if wide else 1)))
    done = 0

    def columns(forecast: Forecast) -> list[Array]:
        found = _estimates(fit, forecast, on_link, se_fit, alpha)
        if observation:
            found += _observation_interval(fit, forecast, alpha)
        return found

    def with_imputed(forecast: Forecast) -> list[Array]:
        if hidden or not (fit.problem.residual and forecast.imputed.any()):
            return columns(forecast)
        return list(np.where(forecast.imputed, columns(forecast.with_residual()), columns(forecast)))

    with engine_context():
        for piece in pieces(fit, frame, hidden, given):
            parts = [with_imputed(forecast) for forecast in piece.forecasts]
            for i, name in enumerate(names):
                cells = np.hstack([part[i] for part in parts] or [np.zeros((fit.problem.traits, 1))])
                constant = np.nan if on_link else 0.0 if name == "se" else None
                values = gather(fit, cells, piece.placement, piece.trait, constant)
                out[i, done : done + len(values)] = values
            done += len(values)
    return _with_data(fit, frame, wide, dict(zip(names, out)))


def warn_of_inflation(fit: FitState, traits: Labels) -> None:
    """Warn if any of these traits has a mean over new sites that the data contradict."""
    inflated = inflated_means(fit)
    if len(ratios := inflated[inflated.index.isin(traits)]):
        warn(inflation_message(ratios))


def with_columns(frame: pd.DataFrame, columns: dict[str, Array]) -> pd.DataFrame:
    """The table with new columns. A clashing column of the table gets the suffix ``_data``."""
    return frame.rename(columns={name: f"{name}_data" for name in columns}).assign(**columns)


def _refuse_unlocated(fit: FitState, rows: Any) -> None:
    for term, labels in zip(rows.terms, fit.spec.terms):
        if (term.level < 0).any():
            raise JsdmError(f"Simulating {labels.term.keyword}() needs {listing(labels.levels.columns)} in newdata.")


def _draws(fit: FitState, rows: Problem, eta: Array, rng: np.random.Generator) -> Array:
    """Responses in the form that the data have, which for a binomial with weights may be proportions."""
    proportions = fit.spec.weighting.where(fit.spec.traits, "proportions")
    y = draw_responses(rows, eta, fit.layout, fit.x, rng)
    return y / np.where(proportions[:, None], rows.size, 1) if proportions.any() else y


def _observation_interval(fit: FitState, forecast: Forecast, alpha: float) -> list[Array]:
    variance = forecast.variance + parameter_variance(forecast, estimates_root(fit)) + forecast.hidden_variance
    return observation_interval(forecast.rows, fit.layout.phi(fit.x), forecast.mean, variance, alpha)


def _estimates(fit: FitState, forecast: Forecast, on_link: bool, se_fit: bool, alpha: float) -> list[Array]:
    """The estimate and, if wanted, its standard error and interval."""
    eta = forecast.mean
    z = special.ndtri(1 - alpha / 2)
    if on_link or fit.problem.gaussian:
        se = np.sqrt(forecast.variance + parameter_variance(forecast, estimates_root(fit))) if se_fit else None
        return [eta] if se is None else [eta, se, eta - z * se, eta + z * se]

    def mean(centre: Array, variance: Any) -> Array:
        return by_blocks(partial(response_mean, fit), forecast.rows, centre, variance)

    hidden = forecast.hidden_variance
    unknown = hidden + forecast.new_variance
    estimate = mean(eta, unknown)
    if not se_fit:
        return [estimate]
    above = mean(eta + _STEP, unknown)
    below = mean(eta - _STEP, unknown)
    slope = (above - below) / (2 * _STEP)
    # By the heat equation, the mean's slope in the variance is half its curvature in eta.
    tilt = (
        np.nan_to_num(0.5 * (above + below - 2 * estimate) / _STEP**2 / slope).clip(-2, 2) if np.ndim(hidden) else None
    )
    se = np.sqrt(forecast.variance + parameter_variance(forecast, estimates_root(fit), tilt))
    return [estimate, np.abs(slope) * se, mean(eta - z * se, hidden), mean(eta + z * se, hidden)]


def _with_data(fit: FitState, frame: pd.DataFrame, wide: bool, columns: dict[str, Array]) -> pd.DataFrame:
    """`with_columns`, where each row of a wide table is repeated for every trait, without the responses."""
    if not wide:
        return with_columns(frame, columns)
    assembly = fit.assembly
    frame = frame.rename(columns={name: f"{name}_data" for name in columns})
    nodes = assembly.training.responses.values() if assembly.spec.graph.wide else ()
    responses = {
        n.text for node in nodes for n in variables(node, assembly.frame.columns, assembly.spec.evaluate.scope)
    }
    responses |= set(map(str, assembly.training.traits))
    count = len(assembly.training.traits)
    data = {name: frame[name].array.repeat(count) for name in frame.columns if name not in responses}
    return pd.DataFrame(data | columns, cell_index(fit, frame, wide), copy=False)
