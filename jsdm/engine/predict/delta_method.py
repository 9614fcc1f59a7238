"""The variance that the parameters' uncertainty gives a forecast, by the delta method.

The random effects' mode moves with the parameters. Each column of a root of their covariance is followed in turn.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.predict.forecast import Forecast
from jsdm.engine.predict.response_scale import cache_blocks

DELTA_STEP = 1e-3
"""The step of finite differences, in standard errors."""


class Change(NamedTuple):
    """At parameters `x`, the forecast's mean has moved by ``left' right + own``."""

    x: Array
    left: Array
    right: Array
    own: Any


def parameter_variance(forecast: Forecast, root: Array, tilt: Array | None = None) -> Array:
    """The variance of ``mean + tilt * hidden_variance`` in each cell."""
    if not forecast.posterior.n_observed_rows and tilt is None:
        return _linear_variance(forecast, root)
    blocks = cache_blocks(forecast.rows)
    totals = [np.zeros((forecast.rows.traits, block.stop - block.start)) for block in blocks]
    for x, left, right, rest in _changes(forecast, root):
        if tilt is not None:
            rest = rest + tilt * (forecast.hidden_variance_at(x) - forecast.hidden_variance)
        for block, total in zip(blocks, totals):
            change = left.T @ right[:, block]
            if np.ndim(rest):
                change += rest[:, block]
            total += np.square(change, out=change)
    return np.hstack(totals) / DELTA_STEP**2


def sum_parameter_variance(
    forecast: Forecast, root: Array, in_eta: Array, in_variance: Array, in_phi: list[Array]
) -> Array:
    """The variance of a sum over each row's traits, from its slopes in `mean`, `hidden_variance` and phi."""
    phi = forecast.coefficient_map.layout.phi
    total = np.zeros(forecast.rows.rows)
    for x, left, right, own in _changes(forecast, root):
        change = ((left @ in_eta) * right).sum(axis=0)
        for slope, step in ((in_eta, own), (in_variance, forecast.hidden_variance_at(x) - forecast.hidden_variance)):
            change += (slope * step).sum(axis=0) if np.ndim(step) else 0
        total += (change + sum(step @ slope for step, slope in zip(phi(x) - phi(forecast.posterior.x), in_phi))) ** 2
    return total / DELTA_STEP**2


def _changes(forecast: Forecast, root: Array) -> Iterator[Change]:
    """A small step along each column of the root. Each change holds only until the next is asked for."""
    posterior = forecast.posterior
    coefficient_map = forecast.coefficient_map
    at = forecast.targets.position
    base = posterior.state
    scores = forecast.shown * posterior.random_design.scores(posterior.effects)
    right = np.vstack([scores[:, at], forecast.stacked(scores)])
    matrix = base.matrix(coefficient_map)
    position = np.arange(posterior.plan.problem.rows)[at]
    has_own = forecast.cell_shown and (position < posterior.n_observed_rows).any()
    for direction in root.T:
        moved = posterior.moved(x := posterior.x + DELTA_STEP * direction)
        own = np.zeros(())
        right[: len(scores)] = (forecast.shown * posterior.random_design.scores(moved.effects - base.effects))[:, at]
        if has_own:
            before, after = (forecast.cell_variance(state.coefficients) * state.d_logp for state in (base, moved))
            own = np.pad(after - before, [(0, 0), (0, 1)])[:, np.minimum(position, posterior.n_observed_rows)]
        yield Change(
            x,
            np.vstack([moved.coefficients[coefficient_map.slots], moved.matrix(coefficient_map) - matrix]),
            right,
            own,
        )


def _linear_variance(forecast: Forecast, root: Array) -> Array:
    """`parameter_variance` where no data inform the effects, so that each trait's own coefficients are all."""
    coefficient_map = forecast.coefficient_map
    features = forecast.features
    moves = (coefficient_map.jacobian(forecast.posterior.x).T @ root).reshape(*coefficient_map.shape, -1)[
        coefficient_map.linear
    ]
    within = np.einsum("jtk,htk->tjh", moves, moves).reshape(coefficient_map.traits, -1)
    return within @ (features[:, None] * features).reshape(-1, forecast.rows.rows)
