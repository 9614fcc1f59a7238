"""The inbreeding of every member of a pedigree, without its matrix of relationships."""

from functools import cache
from typing import Any

import numpy as np

from jsdm.arrays import Array

_COMPILED_FROM = 500  # members, below which plain Python beats loading compiled code


def additive_variances(parents: Array, generation: Array) -> tuple[Array, Array]:
    """Each member's variance 1 + F, and the part of it that its parents do not explain. See `Pedigree`."""
    compute = _compiled() if len(parents) >= _COMPILED_FROM else _meuwissen_luo
    return compute(parents, generation, np.lexsort((*parents.T, generation)))


@cache
def _compiled() -> Any:
    from jsdm.linalg.compiling import announce_compiling, compiled

    announce_compiling(__name__, "its inbreeding routine")
    return compiled(_meuwissen_luo)


def _meuwissen_luo(parents: Array, generation: Array, order: Array) -> tuple[Array, Array]:
    """Meuwissen and Luo's method: a variance sums each ancestor's own part times the square of its share of the genes.

    `order` runs by generation, with full siblings together. Ancestors wait in one linked list for each generation.
    """
    count = len(parents)
    total = np.zeros(count + 1)  # an unknown parent reads total[-1]
    own = np.ones(count)
    share = np.zeros(count)
    head = np.full(generation[-1] + 1, -1)
    following = np.full(count, -1)
    last = order[0]
    for member in order:
        sire = parents[member, 0]
        dam = parents[member, 1]
        own[member] = 1 - (total[sire] + total[dam]) / 4
        if sire < 0 or dam < 0:
            total[member] = 1.0
        elif sire == parents[last, 0] and dam == parents[last, 1]:
            total[member] = total[last]
        else:
            share[member] = 1.0
            head[generation[member]] = member
            following[member] = -1
            for depth in range(generation[member], -1, -1):
                ancestor = head[depth]
                head[depth] = -1
                while ancestor >= 0:
                    total[member] += share[ancestor] ** 2 * own[ancestor]
                    for side in range(2):
                        parent = parents[ancestor, side]
                        if parent >= 0:
                            if share[parent] == 0:
                                following[parent] = head[generation[parent]]
                                head[generation[parent]] = parent
                            share[parent] += max(share[ancestor] / 2, 1e-150)
                    share[ancestor] = 0.0
                    ancestor = following[ancestor]
        last = member
    return total[:count], own
