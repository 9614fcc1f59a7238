"""Sums, multiples and functions of expansions, from which composite families are built."""

from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.families.base import Derivatives, Expansion


def add(first: Expansion, second: Expansion) -> Expansion:
    """The sum of two expansions with separate parameters, those of the first coming first."""

    def higher() -> tuple[Any, list[Derivatives]]:
        slope, parameters = first.higher()
        other, others = second.higher()
        return slope + other, parameters + others

    return Expansion(first.logp + second.logp, first.score + second.score, first.weight + second.weight, higher)


def times(factor: Any, part: Expansion) -> Expansion:
    """An expansion multiplied by something that depends on neither eta nor the parameters."""

    def higher() -> tuple[Any, list[Derivatives]]:
        slope, parameters = part.higher()
        return factor * slope, [Derivatives(*(factor * value for value in d)) for d in parameters]

    return Expansion(factor * part.logp, factor * part.score, factor * part.weight, higher)


def scatter(part: Expansion, cells: Array) -> Expansion:
    """The expansion of the cells that a mask picks, with zeros for the others."""
    at = np.flatnonzero(cells)

    def placed(values: Array) -> Array:
        whole = np.zeros(cells.size)
        whole[at] = values
        return whole.reshape(cells.shape)

    def higher() -> tuple[Any, list[Derivatives]]:
        slope, parameters = part.higher()
        return placed(slope), [Derivatives(*map(placed, d)) for d in parameters]

    return Expansion(placed(part.logp), placed(part.score), placed(part.weight), higher)


def compose(inner: Expansion, value: Array, first: Array, second: Array, third: Array) -> Expansion:
    """A function of an expansion's `logp`, given the function's value and its first three derivatives there."""
    score = inner.score
    weight = inner.weight
    bent = second * score

    def higher() -> tuple[Any, list[Derivatives]]:
        slope, parameters = inner.higher()
        cross = second * weight - third * score * score
        return first * slope + 2 * bent * weight + cross * score, [
            Derivatives(
                first * d.logp, first * d.score + bent * d.logp, first * d.weight + cross * d.logp - 2 * bent * d.score
            )
            for d in parameters
        ]

    return Expansion(value, first * score, first * weight - bent * score, higher)
