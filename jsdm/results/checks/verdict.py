"""The verdict on a fit."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from jsdm.parallel import engine_context
from jsdm.results.checks import boundaries, community, optimum, responses
from jsdm.results.checks.approximation import Approximation, at_risk, judge, measure
from jsdm.results.checks.reason import Reason, figure
from jsdm.results.state import FitState, once_per_fit

_QUICK = (
    responses.separation,
    optimum.runaway,
    optimum.convergence,
    optimum.information,
    optimum.ranges,
    optimum.starts,
    optimum.second_peak,
    boundaries.variances,
    boundaries.latent_scale,
    boundaries.limits,
    responses.shared_sigma,
    responses.untested_residuals,
    responses.shared_by_copies,
    responses.overdispersion,
    community.gaussian_counts,
    community.means,
    community.fourth_corner,
)
_ORDER = ("bad", "caution", "note")
_MEANINGS = {"good": "the checks found no fault", "caution": "read the reasons first", "bad": "do not use this fit"}


@dataclass(frozen=True, repr=False)
class Verdict:
    """Whether a fit can be trusted, and why not. It is true when `ok`.

    Attributes
    ----------
    reasons
        The findings, gravest first.
    approximation
        The error of the Laplace approximation or of quadrature; None if it was not looked at.
    """

    reasons: tuple[Reason, ...]
    approximation: Approximation | None = None

    @property
    def status(self) -> str:
        """The gravest severity, "bad" or "caution"; "good" if there are only notes, or nothing."""
        return next((reason.severity for reason in self.reasons if reason.severity != "note"), "good")

    @property
    def ok(self) -> bool:
        """Whether the status is "good"."""
        return self.status == "good"

    @property
    def headline(self) -> str:
        """The status and its meaning."""
        return f"{self.status} ({_MEANINGS[self.status]})"

    @property
    def table(self) -> pd.DataFrame:
        """The reasons, one to a row."""
        return pd.DataFrame(map(vars, self.reasons), columns=["severity", "topic", "message", "subjects"])

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [f"Verdict: {self.headline}", *map(str, self.reasons)]
        found = self.approximation
        if found is not None and found.method != "exact" and not pd.isna(found.error):
            within = f" +/- {figure(round(found.se, 2))}" * (found.se >= 0.005)
            lines.append(f"Error in the log-likelihood: {figure(round(found.error, 2))}{within}, by {found.method}.")
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="    ") for line in lines)


def check(fit: FitState, thorough: bool) -> Verdict:
    """See `Fit.check`."""
    with engine_context():
        found, judged = _approximation(fit) if thorough or at_risk(fit) else (None, [])
        reasons = [*_quick_reasons(fit), *judged, *(_steadied(fit) if thorough else ())]
    return Verdict(tuple(sorted(reasons, key=lambda reason: _ORDER.index(reason.severity))), found)


@once_per_fit
def _quick_reasons(fit: FitState) -> list[Reason]:
    return [reason for check in _QUICK for reason in check(fit)]


@once_per_fit
def _approximation(fit: FitState) -> tuple[Approximation, list[Reason]]:
    found = measure(fit, fit.x)
    return found, list(judge(fit, found))


@once_per_fit
def _steadied(fit: FitState) -> list[Reason]:
    return list(responses.steadied(fit))
