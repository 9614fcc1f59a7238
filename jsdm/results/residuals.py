"""Residuals."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.engine.forecast import Forecast, at_training
from jsdm.errors import JsdmError
from jsdm.families import Family
from jsdm.families.quadrature import normal_average
from jsdm.parallel import engine_context
from jsdm.results.cells import training_series
from jsdm.results.prediction import Prediction


class Residuals(Prediction):
    """Residuals."""

    def residuals(self, kind: str = "quantile", seed: Any = None) -> pd.Series:
        """Residuals of every cell.

        Parameters
        ----------
        kind
            "quantile" gives each response's place in its distribution given all the other cells, as a normal score,
            drawn at random within a step of a discrete distribution. Under a right model these are standard normal,
            however much the random effects absorb. "response" gives `resid`.
        seed
            A seed or a NumPy generator.

        Returns
        -------
        pandas.Series
            NaN for missing cells.
        """
        if kind not in ("quantile", "response"):
            raise JsdmError(f"kind={kind!r} must be 'quantile' or 'response'.")
        if kind == "response":
            return self.resid
        # Taking a cell's own information out of its posterior loses every digit unless it has some noise.
        problem = replace(self.problem, floor=np.maximum(self.problem.floor, 1e-6 * self.problem.scale**2))
        rng, phi = np.random.default_rng(seed), self.layout.phi(self.x)
        with engine_context():
            scores = np.hstack([_normal_scores(forecast, phi, rng) for forecast in at_training(problem, self.x)])
        return training_series(self, np.where(problem.observed, scores, np.nan), "residual", np.nan)


def _normal_scores(forecast: Forecast, phi: Array, rng: np.random.Generator) -> Array:
    rows, scores = forecast.rows, np.empty(forecast.rows.y.shape)
    mean, variance, information = forecast.posterior.without_own_cell()
    for family, traits, size, parameters in rows.by_family(phi):
        y, centre, spread = rows.y[traits], mean[traits], variance[traits]
        if family.normal:
            scores[traits] = (family.link.forward(y) - centre) / np.sqrt(
                spread + parameters[0] ** 2 + rows.floor[traits, None]
            )
            continue
        sharpness = np.maximum(np.sqrt(np.abs(information[traits])), 1 / rows.scale[traits, None])
        place = partial(_randomised_cdf, family, y, size, parameters, rng.random(y.shape))
        scores[traits] = special.ndtri(normal_average(place, centre, spread, sharpness).clip(1e-15, 1 - 1e-15))
    return scores


def _randomised_cdf(family: Family, y: Array, size: Any, phi: list[Array], share: Array, eta: Array) -> Array:
    below = family.cdf(np.nextafter(y, -np.inf), size, eta, phi)
    return below + share * (family.cdf(y, size, eta, phi) - below)
