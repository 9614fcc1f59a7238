"""Give models that are to be compared or pooled one choice of all that ``"auto"`` decides for each."""

from collections.abc import Sequence
from dataclasses import replace

from jsdm.design.build import Assembly, with_ties
from jsdm.design.distributions.ties import Ties, writes_residual
from jsdm.engine.parameters import ParameterLayout
from jsdm.parallel import engine_context


def leading_ties(assemblies: Sequence[Assembly]) -> Ties:
    """The ties of the first model that chose any; and for each family that it had no choice about, the next one's."""
    automatic = [one.ties for one in assemblies if one.options.dispersion == "auto"]
    if not automatic:
        return Ties()
    decided = {name: name in ties.by_trait for ties in reversed(automatic) for name in (*ties.evidence, *ties.by_trait)}
    return Ties(frozenset(name for name, apart in decided.items() if apart), automatic[0].residual_axes)


def tied_like(assembly: Assembly, ties: Ties) -> Assembly:
    """A model with other ties, unless its `dispersion` was set outright; the same object if nothing changes."""
    if writes_residual(assembly.problem):
        ties = replace(ties, residual_axes=0)
    if assembly.options.dispersion != "auto" or ties == assembly.ties:
        return assembly
    with engine_context():
        other = with_ties(assembly, replace(ties, evidence={}))
    same = (
        ParameterLayout(other.problem).size == ParameterLayout(assembly.problem).size
        and other.problem.residual == assembly.problem.residual
    )
    return assembly if same else other


def tied_size(assembly: Assembly) -> int:
    """The number of identified parameters that a model has before any tie is released."""
    problem = tied_like(assembly, Ties()).problem
    return ParameterLayout(problem).size - sum(term.block.structure.spare for term in problem.terms)
