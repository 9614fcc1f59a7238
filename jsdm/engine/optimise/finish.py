"""Run L-BFGS to convergence, escape saddles at zero variance, and detect diverging loadings."""

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.likelihood.objective import Point
from jsdm.engine.optimise.control import Control
from jsdm.engine.optimise.lbfgs import Lbfgs
from jsdm.engine.optimise.settings import SETTINGS, SearchSettings
from jsdm.engine.parameters import ParameterLayout

_DIVERGED = 40.0  # a standard deviation on the link scale
_VANISHED = 0.01  # the length of a group of parameters, in typical units
_SADDLE = 0.05  # a downward curvature that is more than rounding error


def finish(search: Lbfgs, control: Control, settings: SearchSettings = SETTINGS) -> Lbfgs:
    """Run to convergence, and leave any boundary that turns out to be a saddle point."""
    layout = search.objective.layout
    search.run(control.tolerance, control.max_iterations)
    for _ in range(settings.saddle_escapes):
        point = search.point
        stuck = _on_saddle(layout, point)
        if search.stalled or not stuck.any():
            break
        again = Lbfgs(search.objective, np.where(stuck, layout.lifted(point.x), point.x), point)
        again.run(control.tolerance, control.max_iterations)
        if not again.point.value < point.value:
            break
        again.iterations += search.iterations
        again.evaluations += search.evaluations
        search = again
    return search


def _on_saddle(layout: ParameterLayout, point: Point) -> Array:
    """The parameters that have all but vanished, although the objective curves down as they grow."""
    group = layout.group + 1
    length = layout.lengths(point.x / layout.scale)
    downward = -np.bincount(group, point.x * point.gradient)[group] / (length**2 + 1e-300)
    return layout.zero_is_boundary & (length < _VANISHED) & (downward > _SADDLE)


def loadings_diverged(layout: ParameterLayout, x: Array) -> bool:
    """Whether a non-Gaussian fit has loadings so large that only the approximation's error can favour them."""
    if layout.problem.gaussian:
        return False
    size = np.abs(x / layout.scale) * layout.zero_is_boundary
    on_rows = [at for term, at in zip(layout.problem.terms, layout.terms) if not term.on_traits]
    return any(size[at.factor].max(initial=0) > _DIVERGED for at in on_rows)


def rank_key(search: Lbfgs) -> tuple[bool, float]:
    """A key that sorts descents from the best."""
    return loadings_diverged(search.objective.layout, search.point.x), search.point.value
