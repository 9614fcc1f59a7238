"""Sums, multiples and functions of expansions, from which composite families are built."""

from typing import Any

import numpy as np

from jsdm.arrays import Array, Cells
from jsdm.families.base import Derivatives, Expansion


def add(first: Expansion, second: Expansion) -> Expansion:
    """The sum of two expansions with separate parameters, those of the first coming first."""

    def third_order() -> tuple[Cells, list[Derivatives]]:
        slope, parameters = first.third_order()
        other, others = second.third_order()
        return slope + other, parameters + others

    return Expansion(
        first.logp + second.logp, first.d_logp + second.d_logp, first.curvature + second.curvature, third_order
    )


def times(factor: Any, part: Expansion) -> Expansion:
    """An expansion multiplied by something that depends on neither eta nor the parameters."""

    def third_order() -> tuple[Cells, list[Derivatives]]:
        slope, parameters = part.third_order()
        return factor * slope, [Derivatives(*(factor * value for value in d)) for d in parameters]

    return Expansion(factor * part.logp, factor * part.d_logp, factor * part.curvature, third_order)


def scatter(part: Expansion, cells: Array) -> Expansion:
    """The expansion of the cells that a mask picks, with zeros for the others."""
    at = np.flatnonzero(cells)

    def placed(values: Cells) -> Array:
        whole = np.zeros(cells.size)
        whole[at] = values
        return whole.reshape(cells.shape)

    def third_order() -> tuple[Cells, list[Derivatives]]:
        slope, parameters = part.third_order()
        return placed(slope), [Derivatives(*map(placed, d)) for d in parameters]

    return Expansion(placed(part.logp), placed(part.d_logp), placed(part.curvature), third_order)


def compose(inner: Expansion, value: Array, first: Array, second: Array, third: Array) -> Expansion:
    """A function of an expansion's `logp`, given the function's value and its first three derivatives there."""
    d_logp = inner.d_logp
    curvature = inner.curvature
    bent = second * d_logp

    def third_order() -> tuple[Cells, list[Derivatives]]:
        slope, parameters = inner.third_order()
        cross = second * curvature - third * d_logp * d_logp
        return first * slope + 2 * bent * curvature + cross * d_logp, [
            Derivatives(
                first * d.logp,
                first * d.d_logp + bent * d.logp,
                first * d.curvature + cross * d.logp - 2 * bent * d.d_logp,
            )
            for d in parameters
        ]

    return Expansion(value, first * d_logp, first * curvature - bent * d_logp, third_order)
