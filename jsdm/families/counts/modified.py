"""What families that alter another's zeros have in common."""

from dataclasses import dataclass, replace
from typing import Any

from jsdm.arrays import Array, Cells
from jsdm.families.base import Family, Parameter, Phi


@dataclass(frozen=True)
class Modified(Family):
    """A family that follows `base` except in what it says of zeros."""

    base: Family

    links = ("log",)

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self.base.parameters

    def adapt(self, y: Array, size: Cells, observed: Array, shared: bool) -> list[Family]:
        return [replace(self, base=form) for form in self.base.adapt(y, size, observed, shared)]

    def constant(self, y: Array, size: Cells, phi: Phi) -> tuple[Any, list[Any]]:
        return self.base.constant(y, size, phi)

    def start(self, y: Array, size: Cells) -> Array:
        return self.base.start(y, size)

    def start_parameters(self, spread: Array) -> list[Any]:
        return self.base.start_parameters(spread)

    def link_residual(self, mean: Array, phi: Phi) -> Any:
        return self.base.link_residual(mean, phi)
