"""How a model is fitted: each choice that an option or ``"auto"`` settled, with the reason for it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from jsdm.design.distributions.ties import Ties
from jsdm.engine import PriorScales

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Choice(Generic[T]):
    """A resolved setting, and why it is so, as a clause that can follow "because"."""

    value: T
    reason: str


@dataclass(frozen=True, eq=False)
class Method:
    """The resolved choices of a fit. A refit takes them as they are, and never decides again.

    Attributes
    ----------
    quadrature_points
        The nodes for each axis; 0 for the Laplace approximation, or for a likelihood that is exact.
    reml
        Whether the fixed effects are integrated out.
    prior
        The prior of each trait.
    ties
        What the traits share.
    """

    quadrature_points: Choice[int]
    reml: Choice[bool]
    prior: Choice[PriorScales]
    ties: Choice[Ties]
