"""The record of a search: each descent, and why it stopped."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Stop = Literal["converged", "joined a known optimum", "outpaced", "no step helps", "iteration limit", "not finite"]


class Descent(NamedTuple):
    """One run of the optimiser.

    Attributes
    ----------
    stage
        What it was for.
    value
        The negated, penalised log-likelihood where it ended, on the rows that it used.
    stop
        Why it ended.
    """

    stage: str
    value: float
    iterations: int
    evaluations: int
    stop: Stop


@dataclass(frozen=True, repr=False)
class SearchLog:
    """How the estimates were found. It prints as a table.

    Attributes
    ----------
    descents
        Each run of the optimiser, in order. A run that was resumed counts its earlier iterations again.
    starts_ended
        Why no more starts were tried.
    stop
        Why the run that gave the estimates ended.
    """

    descents: tuple[Descent, ...]
    starts_ended: str
    stop: Stop

    def __repr__(self) -> str:
        width = max(len(descent.stage) for descent in self.descents)
        lines = [f"{'stage':{width}}  {'objective':>14}  iterations  evaluations  stopped"]
        for stage, value, iterations, evaluations, stop in self.descents:
            lines.append(f"{stage:{width}}  {value:14.4f}  {iterations:10}  {evaluations:11}  {stop}")
        lines.append(f"No more starts: {self.starts_ended}. The best run stopped: {self.stop}.")
        return "\n".join(lines)
