"""Case weights that would leave the likelihood without a maximum, or would change nothing.

A weight of 2 stands for two equal responses with the same random effects. If those effects can fit every response of a
continuous trait exactly, such repeats say that it has no scatter at all.
"""

import numpy as np

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly
from jsdm.design.random.terms import once_per_level
from jsdm.engine import ParameterLayout, Problem
from jsdm.errors import JsdmError, listing

_REMEDY = "To count a unit several times, repeat its rows under new labels. For known variances, use meta_V."


def refuse_weights(assembly: Assembly) -> None:
    """Raise a `JsdmError` if the weights cannot mean what they should."""
    problem = assembly.problem
    _refuse_idle_precisions(assembly)
    if np.ndim(problem.weights) == 0:
        return
    counted = assembly.spec.weighting.where(assembly.spec.traits, "frequencies")[:, None] & problem.observed
    if (problem.weights != 1)[counted].any():
        if any(labels.grouping == ".row" for labels in assembly.spec.terms):
            raise JsdmError(f"The copies of a weighted row would share the effects of a term on .row. {_REMEDY}")
        if np.ndim(problem.variance):
            raise JsdmError(
                "Whole weights are frequencies, and the copies of a row would share its error from meta_V. Repeat the "
                "rows, or leave the weights out: meta_V already weighs each row by its variance."
            )
    excess = (problem.weights - 1) * problem.observed
    for family, traits in problem.families:
        bare = traits[(problem.first_parameter[traits] < 0) & excess[traits].any(axis=1)] if family.normal else []
        if len(bare):
            raise JsdmError(
                f"The weights would have no effect on {listing(assembly.spec.traits[bare])}, since a term holds all of "
                f"their residual variance. {_REMEDY}"
            )
    for parameter, traits in ParameterLayout(problem).family_parameters:
        if parameter.scatter and excess[traits].mean() > 1e-9 and _fitted_exactly(problem, traits):
            raise JsdmError(
                "With weights that count rows several times, the likelihood has no maximum: the random effects can "
                f"fit {listing(assembly.spec.traits[traits])} exactly. For latent axes, set dispersion='shared'. "
                f"{_REMEDY}"
            )


def _refuse_idle_precisions(assembly: Assembly) -> None:
    bare = assembly.spec.weighting.where(assembly.spec.traits, "precisions") & ~assembly.problem.with_sigma
    if bare.any() and np.ptp(assembly.problem.size[bare], axis=1).any():
        raise JsdmError(
            f"The weights of {listing(assembly.spec.traits[bare])} are precisions, which act through the sigma that "
            "dispersion=None removes. Leave that option out or, for known variances, use meta_V."
        )


def _fitted_exactly(problem: Problem, traits: Array) -> bool:
    """Whether terms with one cell of each trait to a level have as many effects on them as there are traits."""
    effects = 0
    for term in problem.terms:
        if not term.on_traits and once_per_level(term.level, problem.observed[traits]).all():
            structure = term.block.structure
            reaching = term.design.weights[:, traits].any(axis=1)
            free = structure.index[reaching] >= 0
            effects += free[:, : structure.shared].any(axis=0).sum() + free[:, structure.shared :].any(axis=1).sum()
    return effects >= len(traits)
