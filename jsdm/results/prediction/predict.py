"""Predictions, fitted values and simulations."""

from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.design.expressions.evaluator import variables
from jsdm.design.newdata import is_wide
from jsdm.engine.predict.delta_method import parameter_variance
from jsdm.engine.predict.forecast import Forecast, at_training
from jsdm.engine.predict.posterior import posterior_map
from jsdm.engine.predict.response import by_blocks
from jsdm.engine.predict.simulate import draw_predictors, draw_responses
from jsdm.engine.problem import Problem
from jsdm.errors import JsdmError, listing, warn
from jsdm.linalg.dense import covariance_root
from jsdm.parallel import engine_context
from jsdm.results.prediction.cells import cell_index, gather, response_mean, training_series
from jsdm.results.prediction.means import inflated_means, inflation_message
from jsdm.results.prediction.newdata import hidden_terms, pieces, read_rows, table_of
from jsdm.results.prediction.observations import observation_interval
from jsdm.results.state import Fitted

_STEP = 1e-4


class Prediction(Fitted):
    """What the model says about cells."""

    @cached_property
    def fitted_means(self) -> Array:
        with engine_context():
            forecasts = at_training(self.problem, self.x)
            return np.hstack([response_mean(self, f.rows, f.mean, f.residual_variance) for f in forecasts])

    @cached_property
    def covariance_root(self) -> Array:
        sd = np.sqrt(np.maximum(self.covariance.matrix.diagonal(), 1e-300))
        return sd[:, None] * covariance_root(self.covariance.matrix / sd / sd[:, None])

    @cached_property
    def _inflated(self) -> pd.Series:
        return inflated_means(self)

    @property
    def fittedvalues(self) -> pd.Series:
        """The mean response of each cell at the fitted random effects; a proportion where there are trials."""
        return training_series(self, self.fitted_means, "fitted")

    @property
    def resid(self) -> pd.Series:
        """The responses less `fittedvalues`; NaN for missing cells."""
        problem = self.problem
        return training_series(
            self, np.where(problem.observed, problem.y / problem.trials - self.fitted_means, np.nan), "resid", 0.0
        )

    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        re_form: Any = "all",
        se_fit: bool = False,
        given: Any = None,
        alpha: float = 0.05,
        observation: bool | str = "auto",
    ) -> pd.DataFrame:
        """Predict each cell.

        Known levels get their fitted effects. Tips without data, new coordinates and new times get theirs from the
        related levels. Whatever is still unknown about a new level, and every term left out, is averaged over on the
        response scale.

        Parameters
        ----------
        newdata
            A table with the covariates; the data of the fit by default. Without a trait column, each row stands for
            every trait. Without a term's grouping column, each row is a new level.
        type
            "response" or "link".
        re_form
            "all", None for no random effects, or the levels of the terms to keep.
        se_fit
            Whether to add standard errors and intervals, which cover the parameters and the random effects that are
            kept. They describe the mean of a cell.
        given
            Traits whose responses in `newdata` are conditioned on.
        alpha
            One minus the intervals' coverage.
        observation
            Whether to add the interval for a single new observation, which is the one for an imputed value. It has
            the scatter of the response too. "auto" adds it beside `se_fit` if every trait is Gaussian or lognormal.

        Returns
        -------
        pandas.DataFrame
            The data with `est`; with `se`, `lower` and `upper` if asked for; and with `obs_lower` and `obs_upper` for
            an observation. Wide data get a row for each trait.
        """
        if type not in ("response", "link"):
            raise JsdmError(f"type={type!r} must be 'response' or 'link'.")
        if np.ndim(observation) or observation not in ("auto", True, False):
            raise JsdmError(f"observation={observation!r} must be 'auto', True or False.")
        on_responses = type == "response" or self.problem.gaussian
        if observation == "auto":
            observation = bool(se_fit) and on_responses and all(family.normal for family, _ in self.problem.families)
        elif observation and not on_responses:
            raise JsdmError("An observation has no interval on the link scale. Use type='response'.")
        table = prediction_table(self, newdata, type == "link", re_form, se_fit, given, alpha, bool(observation))
        if type == "response" and (newdata is not None or hidden_terms(self, re_form)):
            warn_of_inflation(self, self.traits)
        return table

    def simulate(
        self, nsim: int = 1, seed: Any = None, condition_on_RE: bool = False, newdata: Any = None
    ) -> pd.DataFrame:
        """Draw responses from the fitted model.

        Parameters
        ----------
        nsim
            The number of draws.
        seed
            A seed or a NumPy generator.
        condition_on_RE
            Keep the fitted effects of known levels. By default every term is drawn afresh.
        newdata
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            A row for each cell and a column for each draw.
        """
        if not isinstance(nsim, int | np.integer) or nsim < 1:
            raise JsdmError(f"nsim={nsim!r} must be a whole number from 1.")
        rng = np.random.default_rng(seed)
        frame = table_of(self, newdata)
        draws = []
        with engine_context():
            if condition_on_RE:
                (piece,) = pieces(self, frame, whole=True)
                placement = piece.placement
                trait = piece.trait
                chunks = []
                for forecast in piece.forecasts:
                    _refuse_unlocated(self, forecast.rows)
                    chunks.append(_draws(self, forecast.rows, np.array([forecast.draw(rng) for _ in range(nsim)]), rng))
                draws = [gather(self, cells, placement, trait) for cells in np.concatenate(chunks, axis=2)]
            else:
                new = read_rows(self, frame)
                _refuse_unlocated(self, new.rows)
                for eta in draw_predictors(new.rows, posterior_map(self.problem), self.x, rng, nsim):
                    draws += [gather(self, y, new.placement, new.trait) for y in _draws(self, new.rows, eta, rng)]
        index = cell_index(self, frame, is_wide(self.assembly, frame))
        return pd.DataFrame(np.array(draws).T, index, [f"sim_{i + 1}" for i in range(nsim)], copy=False)


def prediction_table(
    fit: Prediction,
    newdata: Any,
    on_link: bool,
    re_form: Any,
    se_fit: bool,
    given: Any,
    alpha: float,
    observation: bool = False,
) -> pd.DataFrame:
    """What `predict` returns."""
    check_alpha(alpha)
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


def warn_of_inflation(fit: Prediction, traits: Any) -> None:
    """Warn if any of these traits has a mean over new sites that the data contradict."""
    if len(ratios := fit._inflated[fit._inflated.index.isin(traits)]):
        warn(inflation_message(ratios))


def check_alpha(alpha: float) -> None:
    """Refuse what cannot be one minus an interval's coverage."""
    if not (isinstance(alpha, float | np.floating) and 0 < alpha < 1):
        raise JsdmError(f"alpha={alpha!r} must lie between 0 and 1, as 0.05 does for 95% intervals.")


def with_columns(frame: pd.DataFrame, columns: dict[str, Array]) -> pd.DataFrame:
    """The table with new columns. A clashing column of the table gets the suffix ``_data``."""
    return frame.rename(columns={name: f"{name}_data" for name in columns}).assign(**columns)


def _refuse_unlocated(fit: Fitted, rows: Any) -> None:
    for term, labels in zip(rows.terms, fit.assembly.terms):
        if (term.level < 0).any():
            raise JsdmError(f"Simulating {labels.term.keyword}() needs {listing(labels.levels.columns)} in newdata.")


def _draws(fit: Fitted, rows: Problem, eta: Array, rng: np.random.Generator) -> Array:
    """Responses in the form that the data have, which for a binomial with weights may be proportions."""
    proportions = fit.assembly.weighting.where(fit.assembly.traits, "proportions")
    y = draw_responses(rows, eta, fit.layout, fit.x, rng)
    return y / np.where(proportions[:, None], rows.size, 1) if proportions.any() else y


def _observation_interval(fit: Prediction, forecast: Forecast, alpha: float) -> list[Array]:
    variance = forecast.variance + parameter_variance(forecast, fit.covariance_root) + forecast.hidden_variance
    return observation_interval(forecast.rows, fit.layout.phi(fit.x), forecast.mean, variance, alpha)


def _estimates(fit: Prediction, forecast: Forecast, on_link: bool, se_fit: bool, alpha: float) -> list[Array]:
    """The estimate and, if wanted, its standard error and interval."""
    eta = forecast.mean
    z = special.ndtri(1 - alpha / 2)
    if on_link or fit.problem.gaussian:
        se = np.sqrt(forecast.variance + parameter_variance(forecast, fit.covariance_root)) if se_fit else None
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
    se = np.sqrt(forecast.variance + parameter_variance(forecast, fit.covariance_root, tilt))
    return [estimate, np.abs(slope) * se, mean(eta - z * se, hidden), mean(eta + z * se, hidden)]


def _with_data(fit: Fitted, frame: pd.DataFrame, wide: bool, columns: dict[str, Array]) -> pd.DataFrame:
    """`with_columns`, where each row of a wide table is repeated for every trait, without the responses."""
    if not wide:
        return with_columns(frame, columns)
    assembly = fit.assembly
    frame = frame.rename(columns={name: f"{name}_data" for name in columns})
    nodes = assembly.training.responses.values() if assembly.graph.wide else ()
    responses = {n.text for node in nodes for n in variables(node, assembly.frame.columns, assembly.evaluate.scope)}
    responses |= set(map(str, assembly.training.traits))
    count = len(assembly.training.traits)
    data = {name: frame[name].array.repeat(count) for name in frame.columns if name not in responses}
    return pd.DataFrame(data | columns, cell_index(fit, frame, wide), copy=False)
