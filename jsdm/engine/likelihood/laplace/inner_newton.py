"""Newton's method for the mode of the random effects."""

from typing import Any, NamedTuple

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.laplace.elimination import PrecisionFactor, RandomDesign
from jsdm.engine.likelihood.observations import Density
from jsdm.engine.regression import link_scale

_MAX_STEPS = 50
_LAST_MOVE = 0.2  # in eta; the largest step that may be left to extrapolation
_EXACT_MOVE = 1e-3  # in eta and in d_logp; a Gaussian step this small leaves no error for a second one to remove
_SAFE_MOVE = 0.4  # in eta; curvatures change too little over such a step for it to overshoot


class ConditionalMode(NamedTuple):
    """The effects, the density and H at the last iterate, and the last Newton step, which is not yet taken.

    `move` is that step's change in eta, and `gain` its rise in the joint density. Adding them where they are needed
    leaves errors of the order of the step's square.
    """

    effects: Array
    density: Density
    precision: PrecisionFactor
    step: Array
    move: Array
    gain: float


def find_mode(
    random_design: RandomDesign, near: ConditionalMode | Array | None, tolerance: float
) -> ConditionalMode | None:
    """Maximise the joint density until a step would move no eta by `tolerance`; None if that fails.

    The error left in the value is about a third of the step's gain times its size, and stays under ``3 tolerance^2``.
    """
    guide = near.density if isinstance(near, ConditionalMode) else None
    found = _climb(random_design, _first_guess(random_design, near), guide, tolerance)
    if found is None and near is None:
        found = _climb(random_design, _least_squares(random_design), None, tolerance)
    return found


def _climb(
    random_design: RandomDesign, effects: Array, guide: Density | None, tolerance: float
) -> ConditionalMode | None:
    allowed = 9 * tolerance**2
    tolerance = min(tolerance, _LAST_MOVE)
    plan = random_design.plan
    cell_sd = random_design.cell_sd
    phi = random_design.phi
    exact = plan.problem.gaussian
    density = plan.cells.density(random_design.base + random_design.apply(effects), cell_sd, phi, guide, tolerance)
    for count in range(_MAX_STEPS):
        trusted = True
        if not (exact and count):
            precision = PrecisionFactor(random_design, density.curvature)
            if not np.isfinite(precision.logdet):
                trusted = False
                precision = PrecisionFactor(random_design, _positive(density.curvature, precision))
                if not np.isfinite(precision.logdet):
                    return None
        gradient = random_design.transpose(density.d_logp) - random_design.times_prior(effects)
        step = precision.solve(gradient)
        move = random_design.apply(step)
        largest = (np.maximum(move.max(axis=1), -move.min(axis=1)) / plan.problem.residual_scale).max()
        if not np.isfinite(largest):
            return None
        gain = 0.5 * float(gradient @ step)
        if exact:
            # The gradient in a variance has the square of d_logp, which moves a long way if that variance is tiny.
            settled = count > 0 or (
                largest < _EXACT_MOVE and _d_logp_change(density, move, plan.problem.residual_scale) < _EXACT_MOVE
            )
        else:
            settled = trusted and largest < tolerance and gain * largest < allowed
        if settled:
            return ConditionalMode(effects, density, precision, step, move, gain)
        start = None if exact or (trusted and largest < _SAFE_MOVE) else _joint(random_design, effects, density)
        length: Any = 1.0
        for _ in range(25):
            trial = effects + (step if np.ndim(length) == 0 and length == 1 else _scaled(step, length))
            reached = plan.cells.density(
                density.eta + move, cell_sd, phi, density, max(tolerance, min(largest, 1.0) ** 2)
            )
            if start is None:
                break
            short = ~(_joint(random_design, trial, reached) >= start - 1e-9 * (1 + np.abs(start)))
            if not short.any():
                break
            shrink = np.where(short, 0.3, 1.0)
            length = length * shrink
            move = move * shrink
        effects = trial
        density = reached
    return None


def _d_logp_change(density: Density, move: Array, scale: Array) -> float:
    """The most that a move in eta changes any cell's `d_logp`, in units of its trait's scale."""
    return float((np.abs(density.curvature * move).max(axis=1) * scale).max())


def _first_guess(random_design: RandomDesign, near: ConditionalMode | Array | None) -> Array:
    """The last mode, carried to the new parameters by a Newton step on the last expansion and factor."""
    if near is None:
        return np.zeros(random_design.plan.in_trait_tier.stop)
    if not isinstance(near, ConditionalMode):
        return near
    effects = near.effects + near.step
    old = near.density
    if random_design.plan.problem.has_sigma:
        return effects
    d_logp = old.d_logp - old.curvature * (random_design.base + random_design.apply(effects) - old.eta)
    return effects + near.precision.solve(random_design.transpose(d_logp) - random_design.times_prior(effects))


def _least_squares(random_design: RandomDesign) -> Array:
    """A guess from the responses on the link scale, for when zero leaves eta too large for Newton's method."""
    plan = random_design.plan
    curvature = plan.problem.observed / plan.problem.residual_scale[:, None] ** 2
    gap = link_scale(plan.problem) + plan.problem.offset - random_design.base
    precision = PrecisionFactor(random_design, curvature)
    return (
        precision.solve(random_design.transpose(curvature * gap))
        if np.isfinite(precision.logdet)
        else _first_guess(random_design, None)
    )


def _joint(random_design: RandomDesign, effects: Array, density: Density) -> Array:
    """The joint log-density: row by row if rows are independent, so that each can take its own step length."""
    squares = effects * random_design.times_prior(effects)
    if random_design.plan.independent:
        return density.logp.sum(axis=0) - 0.5 * squares.reshape(-1, density.logp.shape[1]).sum(axis=0)
    return np.asarray(density.logp.sum() - 0.5 * squares.sum())


def _scaled(step: Array, length: Array) -> Array:
    return (step.reshape(-1, length.size) * length).ravel()


def _positive(curvature: Array, failed: PrecisionFactor) -> Array:
    """Curvatures made positive where H was not, for families that are not log-concave."""
    bad = ~np.isfinite(failed.root.sum(axis=(0, 1))) if failed.plan.independent else True
    return np.where(bad, np.abs(curvature), curvature)
