"""Profile intervals: the values that a likelihood-ratio test would not reject."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.engine import Measure, Profile
from jsdm.errors import listing, warn
from jsdm.parallel import run_many
from jsdm.results.inference.quantities import Quantity, positions
from jsdm.results.state import FitState


def profile_ends(fit: FitState, quantity: Quantity, height: float) -> tuple[Array, float]:
    """The ends of each value's interval, and how far above the fit's log-likelihood any profile came."""
    job = partial(_one_interval, fit, quantity, height)
    control = fit.control
    found = np.reshape(run_many(job, range(len(quantity.index)), control.n_jobs, control.progress, "profiles"), (-1, 3))
    if (lost := np.isnan(found).any(axis=1)).any():
        warn(f"The profile of {listing(quantity.index[lost])} could not be followed. Use method='bootstrap'.")
    return found[:, :2].T, found[:, 2].max(initial=0)


class AngleScale:
    """One value of a quantity as an angle between 0 and pi / 2, or as it is if it has no bounds.

    Variances, rho and dispersions all meet their bounds at a finite slope on this scale, so a profile can reach them.
    """

    def __init__(self, fit: FitState, quantity: Quantity) -> None:
        self.low = float(np.squeeze(quantity.lower))
        self.high = float(np.squeeze(quantity.upper))
        self.bounds = int(np.isfinite(self.low)) + int(np.isfinite(self.high))
        self.bound = self.low if np.isfinite(self.low) else self.high
        self.unit = float(quantity.value(fit.layout.off_boundaries(fit.x, 0.3))[0]) - self.bound

    def forward(self, value: Any) -> Any:
        if not self.bounds:
            return value
        if self.bounds == 1:
            return np.arctan(np.sqrt(np.maximum((value - self.bound) / self.unit, 0)))
        return np.arcsin(np.sqrt(np.clip((value - self.low) / (self.high - self.low), 0, 1)))

    def backward(self, angle: float) -> float:
        if not self.bounds:
            return angle
        if self.bounds == 1:
            return self.bound + self.unit * (np.inf if angle >= np.pi / 2 else np.tan(angle) ** 2)
        return self.low + (self.high - self.low) * np.sin(angle) ** 2


def _one_interval(fit: FitState, quantity: Quantity, height: float, number: int) -> list[float]:
    quantity = quantity.pick([number])
    typical = fit.layout.scale
    scale = AngleScale(fit, quantity)
    depends = quantity.narrowed(fit.x, typical).depends
    angle = replace(quantity, value=lambda x: scale.forward(quantity.value(x)), depends=depends, elementwise=False)
    sources = [j for at in fit.layout.terms for j in positions(at.source)]
    measure = Measure(
        lambda x: float(angle.value(x)[0]),
        lambda x: np.bincount(depends, angle.slopes(x, typical).ravel(), len(x)).astype(float),
        (0, np.pi / 2) if scale.bounds else (-np.inf, np.inf),
        attainable=not np.isin(depends, sources).all(),
    )
    # The fit's own point has a history that a worker's lacks, and the last digits would show it.
    objective = fit.optimum.likelihood.objective
    optimum = objective.evaluate(fit.x)
    if not np.isfinite(optimum.value):
        return [np.nan, np.nan, 0.0]
    profile = Profile(objective, optimum, measure, fit.control)
    reached = profile.interval(height)
    gain = optimum.value - profile.centre.point.value
    for peak in fit.estimate.other_peaks:
        # The values that another peak supports belong in the interval too, with whatever lies between.
        if (room := height**2 - 2 * (peak.gap + gain)) > 0:
            beside = Profile(objective, objective.evaluate(peak.x, optimum), measure, fit.control)
            further = [np.nan_to_num(beside.end(side, room**0.5), nan=beside.centre.position) for side in (-1, 1)]
            reached = [np.minimum(reached[0], further[0]), np.maximum(reached[1], further[1])]
    ends = [scale.backward(end) for end in reached]
    return [*(ends[::-1] if ends[0] > ends[1] else ends), gain]
