"""How strongly a source connects its levels: rho, with its interval and profile."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jsdm.arrays import Array
from jsdm.engine import Likelihood
from jsdm.errors import JsdmError, suggestion
from jsdm.results.covariance.diagnostics import Diagnostics, diagnose
from jsdm.results.inference.intervals import BOOTSTRAP_DRAWS, IntervalOptions, intervals
from jsdm.results.inference.parameters import source_parameters
from jsdm.results.inference.parameters import strength as estimated_rho
from jsdm.results.inference.restricted import restricted
from jsdm.results.state import FitState

_OFF_BOUNDARY = 0.03  # in typical units
BOUNDARY = 1e-4


@dataclass(frozen=True, eq=False)
class SourceStrength:
    """Rho, in ``K_rho = rho K + (1 - rho) diag(K)``.

    Attributes
    ----------
    status
        "estimated" or "fixed".
    kappa, range
        For a spatial term, the inverse range and the distance at which the correlation is about 0.14; else None.
    parameters
        All of the source's own parameters, by name.
    resolved_scale
        What K is.
    boundary
        Whether rho is within 1e-4 of 0 or 1.
    """

    source: str
    grouping: str
    value: float
    status: str
    kappa: float | None
    range: float | None
    parameters: dict[str, float] = field(repr=False)
    resolved_scale: str
    boundary: bool
    _fit: FitState = field(repr=False)
    _term: int = field(repr=False)

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Flags for a weak source, weak loadings and, in space, a range that cannot be told from rho."""
        return diagnose(self._fit, self._term, self.parameters)

    @cached_property
    def nll_score_rho(self) -> float:
        """The slope of the negated log-likelihood in rho, with the other parameters held."""
        fit = self._fit
        step = 1e-5
        x = np.delete(fit.x, fit.terms[self._term].at.rho)
        ends = max(self.value - step, 0.0), min(self.value + step, 1.0)
        low, high = (-Likelihood(fit.problem.with_rho(self._term, rho)).loglik(x) for rho in ends)
        return (high - low) / (ends[1] - ends[0])

    @property
    def nll_score_logit(self) -> float:
        """The same slope in logit(rho), which hides a steep slope near a boundary."""
        return self.nll_score_rho * self.value * (1 - self.value)

    def conf_int(
        self,
        alpha: float = 0.05,
        method: str = "profile",
        parm: str = "rho",
        nsim: int = BOOTSTRAP_DRAWS,
        seed: int | None = None,
        reml: bool | str = "auto",
    ) -> tuple[float, float]:
        """A confidence interval for rho, which may reach 0 or 1, or for one of the source's `parameters`.

        Parameters
        ----------
        alpha, method, nsim, seed, reml
            As for the fit's `conf_int`.
        parm
            "rho", or another name such as "kappa" or "range".

        Returns
        -------
        lower, upper
        """
        fit = self._fit
        names = list(self.parameters)
        if parm in names:
            quantity = source_parameters(fit, self._term, derived=True).pick([names.index(parm)])
        elif parm != "rho":
            raise JsdmError(f"This term has no {parm!r}. {suggestion(parm, ['rho', *names])}")
        elif self.status == "fixed":
            raise JsdmError(f"Rho was fixed at {self.value:g}, so it has no interval. Write rho=None to estimate it.")
        else:
            quantity = estimated_rho(fit, self._term)
        _, lower, upper = intervals(fit, [quantity], IntervalOptions(method, alpha, nsim, seed, reml)).iloc[0]
        return lower, upper

    def profile(self, rho: ArrayLike | None = None, reml: bool | str = "auto") -> pd.DataFrame:
        """The profile log-likelihood of rho, less any penalty.

        Parameters
        ----------
        rho
            The values to try. By default they run from 0 to 1, closer together near both, and include the peak.
        reml
            As for `conf_int`, whose interval this curve gives. The restricted curve peaks a little above the estimate.

        Returns
        -------
        pandas.DataFrame
            With `rho` and `loglik`.
        """
        peak = term_strength(restricted(self._fit, reml), self._term)
        default = np.append(np.sin(np.linspace(0, np.pi / 2, 31)) ** 2, peak.value)
        grid = np.unique(np.asarray(default if rho is None else rho, float))
        if not ((grid >= 0) & (grid <= 1)).all():
            raise JsdmError("Each value of rho must lie between 0 and 1.")
        fit = peak._fit
        starts = [fit.x, *(other.x for other in fit.estimate.other_peaks)]
        loglik = np.max([_sweep(fit, self._term, x, grid) for x in starts], axis=0)
        return pd.DataFrame({"rho": grid, "loglik": loglik})


def _sweep(fit: FitState, number: int, peak: Array, grid: Array) -> Array:
    """The best log-likelihood at each rho of a grid, followed outwards from one peak."""
    rho = fit.terms[number].block.strength(peak[fit.terms[number].at.block])
    loglik = np.empty(len(grid))
    for outwards in (np.flatnonzero(grid < rho)[::-1], np.flatnonzero(grid >= rho)):
        x = np.delete(peak, fit.terms[number].at.rho)
        for i in outwards:
            held = Likelihood(fit.problem.with_rho(number, float(grid[i])))
            point = held.climb([held.layout.off_boundaries(x, _OFF_BOUNDARY)], fit.control)
            x = point.x
            loglik[i] = -point.value
    return loglik


def term_strength(fit: FitState, number: int) -> SourceStrength:
    """Describe one structured term."""
    block = fit.terms[number].block
    labels = fit.terms[number].labels
    assert block.source is not None
    parameters = fit.terms[number].parameters
    rho = block.strength(parameters)
    own = block.source.report(parameters[block.source_slice])
    status = "estimated" if block.rho is None else "fixed"
    boundary = min(rho, 1 - rho) < BOUNDARY
    described = labels.term.source, labels.grouping, rho, status, own.get("kappa"), own.get("range"), own
    return SourceStrength(*described, labels.origin.scale, boundary, fit, number)
