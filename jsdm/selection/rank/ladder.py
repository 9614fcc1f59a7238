"""One model at several ranks, fitted so that a higher rank is never worse than a lower one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly, with_method
from jsdm.design.method import Choice
from jsdm.design.options import Options
from jsdm.design.rebuild import rebuild
from jsdm.formula.graph import CovarianceTerm, TermGraph
from jsdm.formula.syntax import Node
from jsdm.parallel import held_warnings
from jsdm.results.refit import fit_and_choose, refit
from jsdm.results.state import FitState
from jsdm.selection.alike import by_quadrature, leading_ties, tied_like

_NEW_AXIS_SIZES = (0.5, 0.01, 0.0)


def with_rank(graph: TermGraph, number: int, rank: int) -> TermGraph:
    """The formula with another d in one of its terms."""
    term = graph.terms[number]
    options = dict(term.options) | {"d": Node("number", str(rank))}
    return _with_term(graph, number, replace(term, options=tuple(options.items())))


def build_ladder(
    model: Assembly, frame: pd.DataFrame, options: Options, number: int, ranks: list[int]
) -> dict[int, Assembly]:
    """A model on some data at each of some rising ranks, all with the penalised traits of the highest."""
    graph = model.spec.graph
    top = rebuild(model, graph=with_rank(graph, number, ranks[-1]), frame=frame, options=options)
    prior = Choice(top.method.prior.value, "the ranks compared share the prior of the highest")
    ladder = {}
    for rank in ranks[:-1]:
        lower, its_options = (with_rank(graph, number, rank), options) if rank else _no_axes(top, options, number)
        with held_warnings():  # the highest rank has given them all
            step = rebuild(model, graph=lower, frame=frame, options=its_options)
        ladder[rank] = with_method(step, replace(step.method, prior=prior))
    return ladder | {ranks[-1]: top}


def fit_ladder(models: dict[int, Assembly], number: int, run: Callable[..., list[FitState]]) -> dict[int, FitState]:
    """Fit every rank with one choice of what ``"auto"`` decides. `run` applies a function to each of some models."""
    fits = dict(zip(models, run(fit_and_choose, list(models.values()))))
    changed = {rank: one for rank, one in _made_alike(fits).items() if one is not fits[rank].assembly}
    if changed:
        fits |= zip(changed, run(refit, list(changed.values())))
    return _climb(fits, number)


def _made_alike(fits: dict[int, FitState]) -> dict[int, Assembly]:
    """Each rank with the ties that the best rank by BIC chose, and by quadrature if it can be and any rank needed it.

    Too few axes pass for unequal residuals and too many hide them, so the best rank is the one to ask.
    """
    ties = leading_ties([fit.assembly for fit in sorted(fits.values(), key=lambda fit: (not fit.converged, fit.bic))])
    alike = {rank: tied_like(fit.assembly, ties) for rank, fit in fits.items()}
    if any(fit.problem.quadrature_points for fit in fits.values()):
        return {rank: by_quadrature(one) or one for rank, one in alike.items()}
    return alike


def _climb(defaults: dict[int, FitState], number: int) -> dict[int, FitState]:
    """At each rank, the better of its default fit and one that starts from the fit of the rank below."""
    fits: dict[int, FitState] = {}
    for rank, default in defaults.items():
        best = default
        # Axes of size zero give the lower fit itself, so the last try cannot end above it.
        for size in _NEW_AXIS_SIZES if fits else ():
            below = max(fits)
            found = refit(default.assembly, start=_raised(fits[below], default, number, below, size))
            best = min(best, found, key=lambda fit: (fit.estimate.diverged, fit.estimate.value))
            if best.estimate.value <= fits[below].estimate.value:
                break
        fits[rank] = best.with_estimate(start_gaps=default.estimate.start_gaps)
    return fits


def _with_term(graph: TermGraph, number: int, *terms: CovarianceTerm) -> TermGraph:
    return replace(graph, terms=(*graph.terms[:number], *terms, *graph.terms[number + 1 :]))


def _no_axes(top: Assembly, options: Options, number: int) -> tuple[TermGraph, Options]:
    """The formula and options of rank 0, which keeps the term's Psi, and the model's units."""
    graph = top.spec.graph
    term = replace(graph.terms[number], lv_covariates=None)
    structure = top.problem.terms[number].block.structure
    unit = top.spec.term_names.unit
    with_psi = structure.index.shape[1] - structure.shared
    if unit is not None and set(unit.split(":")) <= set(top.frame.columns):
        options = replace(options, unit=unit)
    if not with_psi:
        return _with_term(graph, number), options
    if with_psi == len(structure.index):
        kept = tuple(option for option in term.options if option[0] not in ("d", "unique"))
        return _with_term(graph, number, replace(term, mode="indep", options=kept)), options
    # No formula gives a variance to some traits alone, but an axis that is held at zero does.
    held = {top.spec.term_names.names[number]: np.zeros((len(structure.index), 1))}
    options = replace(options, lambda_constraint=dict(options.lambda_constraint or {}) | held)
    return with_rank(_with_term(graph, number, term), number, 1), options


def _raised(lower: FitState, default: FitState, number: int, below: int, size: float) -> Array:
    """A lower fit's parameters, with new axes along what the default fit has and it lacks."""
    x = default.x.copy()
    x[default.layout.fixed] = lower.x[lower.layout.fixed]
    if np.array_equal(lower.problem.phi_index, default.problem.phi_index):
        x[default.layout.families] = lower.x[lower.layout.families]
    lower_terms = list(lower.terms)
    small = lower_terms.pop(number) if len(lower.terms) == len(default.terms) else None
    large = default.terms[number]
    for old, new in zip(lower_terms, (term for term in default.terms if term is not large)):
        x[new.at.block] = old.parameters
        x[new.at.lv] = lower.x[old.at.lv]

    structure = large.block.structure
    factor = large.block.factor(large.parameters)
    effects = np.zeros((len(large.term.lv_covariates), structure.shared))
    if small is not None:
        known = small.block.factor(small.parameters)
        factor[:, structure.shared :] = known[:, small.block.structure.shared :]
        x[large.at.source] = lower.x[small.at.source]
        x[large.at.rho] = lower.x[small.at.rho]
    for k, (rows, columns) in enumerate(structure.blocks):
        kept = np.zeros((len(rows), 0))
        rest = factor[np.ix_(rows, columns)]
        if below and small is not None:
            axes = small.block.structure.blocks[k][1]
            kept = known[np.ix_(rows, axes)]
            rest = rest - kept @ np.linalg.lstsq(kept, rest)[0]
            effects[:, columns[:below]] = lower.x[small.at.lv].reshape(-1, small.block.structure.shared)[:, axes]
        added = rest @ np.linalg.svd(rest, full_matrices=False)[2][: len(columns) - below].T
        factor[np.ix_(rows, columns)] = np.hstack([kept, size * added])
    x[large.at.factor] = structure.parameters(factor)
    x[large.at.lv] = effects.ravel()
    return x
