"""Let the data decide what traits share, under ``dispersion="auto"``.

A model starts with one sigma for its Gaussian traits, one set of cutpoints for each family that has them, and no
residual correlations. Each tie is released in turn, and stays released if a likelihood-ratio test rejects it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly, with_ties
from jsdm.design.data.pairing import OBSERVATION
from jsdm.design.distributions.families import residual_freedom
from jsdm.design.distributions.ties import CORRELATED, Ties, absorbing_terms, residual_ranks
from jsdm.design.identifiability.refusals import is_identified
from jsdm.engine import Estimate, Likelihood, ParameterLayout, Problem
from jsdm.linalg.dense import ridged

LEVEL = 0.05
"""A tie is released if its p-value is below this."""
_TOLERANCE = 0.01  # in the log-likelihood, for each standard deviation of a statistic
_OFF_ZERO = 0.1  # a variance that vanished under the tie may not vanish without it


class Trial(NamedTuple):
    """A model, and the best parameters found for it with their objective."""

    assembly: Assembly
    x: Array
    value: float


def has_choices(assembly: Assembly) -> bool:
    """Whether the model has any tie to test."""
    return bool(_tied_families(assembly) or _residual_ranks(assembly))


def choose_ties(assembly: Assembly, found: Estimate) -> Trial:
    """The model with the ties that the data support, given the fit of the one with them all."""
    chosen = Trial(assembly, found.x, found.value)
    freest = chosen
    evidence: dict[str, float] = {}
    for name in _tied_families(assembly):
        ties = replace(chosen.assembly.ties, by_trait=chosen.assembly.ties.by_trait | {name})
        evidence[name], freest = _test(chosen, ties)
        chosen = freest if evidence[name] < LEVEL else chosen
    if absorbing_terms(assembly.problem) and assembly.spec.options.dispersion == "auto":
        evidence[CORRELATED] = np.nan
    for axes in _residual_ranks(assembly):
        # Unequal variances would pass for correlations, so those are tested beside a sigma for each trait.
        pvalue, freest = _test(freest, Ties(freest.assembly.ties.by_trait | {"gaussian"}, axes))
        if not chosen.assembly.ties.residual_axes:
            evidence[CORRELATED] = pvalue
        if not pvalue < LEVEL:
            break
        chosen = freest
    if not evidence:
        return chosen
    ties = replace(chosen.assembly.ties, evidence=evidence)
    return chosen._replace(assembly=with_ties(chosen.assembly, ties, _in_words(evidence)))


def _in_words(evidence: dict[str, float]) -> str:
    """The tests' results, as the reason for the ties."""
    results = []
    for name, pvalue in evidence.items():
        tie = "uncorrelated residuals" if name == CORRELATED else f"one scale for the {name} traits"
        results.append(f"{tie} could not be tested" if np.isnan(pvalue) else f"the test of {tie} gave p = {pvalue:.2g}")
    return " and ".join(results)


def sharing_pvalue(assembly: Assembly, found: Estimate) -> float:
    """The p-value of the sigma that ``dispersion="shared"`` asked for; NaN if the data cannot tell."""
    options = replace(assembly.spec.options, dispersion="auto")
    automatic = replace(assembly, spec=replace(assembly.spec, options=options))
    return _test(Trial(automatic, found.x, found.value), Ties(frozenset({"gaussian"})))[0]


def _tied_families(assembly: Assembly) -> list[str]:
    """The families in which several traits share a sigma or cutpoints, with the Gaussian last."""
    problem = assembly.problem
    names = set()
    for family, traits in problem.families:
        tested = [position for position, parameter in enumerate(family.parameters) if parameter.tested]
        if tested and (problem.phi_index[tested[0], traits] >= 0).sum() > 1:
            names.add(family.name)
    if assembly.spec.options.dispersion != "auto":
        return []
    return sorted(names - assembly.ties.by_trait, key=lambda name: (name == "gaussian", name))


def _residual_ranks(assembly: Assembly) -> list[int]:
    """The ranks of residual correlations to try; none if nothing would absorb them, or the data cannot show them."""
    if not (assembly.takes_residual and absorbing_terms(assembly.problem)):
        return []
    return residual_ranks(assembly.problem, assembly.training.sheet.grid.by_row[OBSERVATION])


def _test(tied: Trial, ties: Ties) -> tuple[float, Trial]:
    """The p-value of the ties that `ties` releases, and the fit without them."""
    assembly = with_ties(tied.assembly, ties, "they are being tested")
    degrees = _released_parameters(tied.assembly.problem, assembly.problem)
    if degrees <= 0 or not is_identified(assembly):
        return np.nan, tied
    likelihood = Likelihood(assembly.problem)
    first = likelihood.first_start()
    starts = [_carried(tied, likelihood.layout, first), first]
    control = assembly.spec.options.control
    point = likelihood.climb(starts, replace(control, tolerance=_TOLERANCE * degrees**0.5))
    statistic = max(2 * (tied.value - point.value), 0.0)
    if "gaussian" in ties.by_trait - tied.assembly.ties.by_trait and not ties.residual_axes:
        statistic *= _bartlett_factor(assembly.problem)
    return float(chdtrc(degrees, statistic)), Trial(assembly, point.x, point.value)


def _carried(tied: Trial, layout: ParameterLayout, first: Array) -> Array:
    """A start for a freer model: the tied estimates where they mean the same, and its `first` start elsewhere."""
    old = ParameterLayout(tied.assembly.problem)
    problem = layout.problem
    x = first.copy()
    written = min([old.families.start, *(old.terms[number].block.start for number in old.problem.residual)])
    x[:written] = tied.x[:written]
    phi = old.phi(tied.x)
    counts = _parameter_counts(old.problem)
    for family, traits in problem.families:
        same = traits[counts[traits] == len(family.parameters)]
        numbers = problem.phi_index[: len(family.parameters), same]
        x[layout.families.start + numbers[numbers >= 0]] = phi[: len(family.parameters), same][numbers >= 0]
    for number in problem.residual:
        structure = problem.terms[number].block.structure
        at = layout.terms[number].block
        known = np.diag(np.abs(phi[0, old.problem.with_sigma]))
        if old.problem.residual:
            known = old.problem.terms[number].block.factor(tied.x[old.terms[number].block])
        x[at] = structure.parameters(_with_another_axis(known, structure.factor(first[at]), structure.unique))
    return layout.off_boundaries(x, _OFF_ZERO)


def _with_another_axis(known: Array, guess: Array, low_rank: bool) -> Array:
    """A factor shaped like the `guess`, for about the covariance of a `known` one that ends in its diagonal columns."""
    if not low_rank:
        return ridged(known @ known.T).upper.T
    axes, own = np.split(known, [known.shape[1] - len(known)], axis=1)
    direction = guess[:, axes.shape[1]] / np.linalg.norm(guess, axis=1)
    return np.column_stack([axes, direction * own.diagonal(), own * np.sqrt(1 - direction**2)])


def _correlations(problem: Problem) -> int:
    """The number of parameters that the residual has beside its variances."""
    modes = [problem.terms[number].block.structure for number in problem.residual]
    return sum(structure.size - structure.spare - len(structure.index) for structure in modes)


def _released_parameters(tied: Problem, freer: Problem) -> int:
    """The degrees of freedom of a test."""
    if freer.residual:
        added = _correlations(freer) - _correlations(tied)
        # An axis can turn towards the largest chance correlation, and so gains about twice its number of loadings.
        return added if freer.terms[min(freer.residual)].block.structure.kind == "dep" else 2 * added
    # A trait with its own scale has no cutpoint for a class that it never shows, but gains from that all the same.
    unshown = int((_parameter_counts(tied) - _parameter_counts(freer)).sum())
    return int(freer.phi_index.max() - tied.phi_index.max()) + unshown


def _parameter_counts(problem: Problem) -> Array:
    counts = np.zeros(problem.traits, int)
    for family, traits in problem.families:
        counts[traits] = len(family.parameters)
    return counts


def _bartlett_factor(problem: Problem) -> float:
    """What brings the statistic for equal variances to its chi-squared distribution when traits have few rows."""
    cells = (problem.observed * problem.weights).sum(axis=1)[problem.with_sigma].mean()
    freedom = max(residual_freedom(problem)[problem.with_sigma].mean(), 1.0)
    return float((1.0 if problem.reml else freedom / cells) / (1 + 1 / (3 * freedom)))
