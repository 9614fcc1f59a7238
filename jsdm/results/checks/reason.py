"""One finding about a fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from jsdm.errors import listing
from jsdm.inputs.labels import label_text

Severity = Literal["bad", "caution", "note"]


@dataclass(frozen=True)
class Reason:
    """Something that a check found.

    Attributes
    ----------
    severity
        "bad": do not use the estimates. "caution": some results mislead, or another model would serve better.
        "note": worth knowing when you report the fit.
    topic
        The check that found it, such as "convergence" or "separation".
    message
        What was found and what to do, naming the first few `subjects`.
    subjects
        All the traits, coefficients or terms concerned.
    """

    severity: Severity
    topic: str
    message: str
    subjects: tuple[Any, ...] = ()

    def __str__(self) -> str:
        return f"[{self.severity}] {self.message}"


def named(labels: Iterable[Any]) -> str:
    """The first few labels, quoted."""
    return listing(map(label_text, labels), 5)


def figure(value: float) -> str:
    """A number of any size, short enough for a sentence."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e6 else f"{value:.3g}"
