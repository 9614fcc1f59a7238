"""One model at several ranks, fitted so that a higher rank is never worse than a lower one."""

from dataclasses import replace

import numpy as np

from jsdm.arrays import Array
from jsdm.engine.estimate import Estimate, estimate, make_objective
from jsdm.engine.layout import Layout
from jsdm.engine.screening import ran_away
from jsdm.formula.graph import CovarianceTerm, TermGraph
from jsdm.formula.syntax import Node
from jsdm.model import Model
from jsdm.parallel import held_warnings
from jsdm.results.fit import Fit
from jsdm.selection.recipe import Recipe

_NEW_AXIS_SIZES = (0.5, 0.01, 0.0)


def with_rank(graph: TermGraph, number: int, rank: int) -> TermGraph:
    """The formula with another d in one of its terms."""
    term = graph.terms[number]
    options = dict(term.options) | {"d": Node("number", str(rank))}
    return _with_term(graph, number, replace(term, options=tuple(options.items())))


def build_ladder(recipe: Recipe, number: int, ranks: list[int]) -> list[Model]:
    """The model at each of some rising ranks, all with the penalty and the kind of integration of the highest."""
    top = replace(recipe, graph=with_rank(recipe.graph, number, ranks[-1])).build()
    with held_warnings():  # the highest rank has given them all
        lower = [
            (replace(recipe, graph=with_rank(recipe.graph, number, rank)) if rank else _no_axes(recipe, top, number))
            .build()
            .assembly
            for rank in ranks[:-1]
        ]
    sd, by_quadrature = top.assembly.problem.prior_sd, top.assembly.problem.nodes > 0
    shared = [replace(a, problem=replace(a.problem, prior_sd=sd, nodes=a.problem.nodes * by_quadrature)) for a in lower]
    return [*(Model(assembly, recipe.control) for assembly in shared), top]


def default_estimate(model: Model) -> Estimate:
    """Where the default starts lead."""
    return estimate(make_objective(model.assembly.problem), model.control)[0]


def climb(models: list[Model], estimates: list[Estimate], number: int, ranks: list[int]) -> list[Fit]:
    """At each rank, the better of its default estimate and one that starts from the fit of the rank below."""
    fits = [Fit(models[0].assembly, estimates[0], models[0].control)]
    for model, best, below in zip(models[1:], estimates[1:], ranks):
        objective, lower, default = make_objective(model.assembly.problem), fits[-1], best
        # Axes of size zero give the lower fit itself, so the last try cannot end above it.
        for size in _NEW_AXIS_SIZES:
            found = estimate(objective, model.control, _raised(lower, objective.layout, default.x, number, below, size))
            best = min(best, found[0], key=lambda e: (ran_away(objective, e.x), e.value))
            if best.value <= lower.estimate.value:
                break
        fits.append(Fit(model.assembly, replace(best, start_values=default.start_values), model.control))
    return fits


def _with_term(graph: TermGraph, number: int, *terms: CovarianceTerm) -> TermGraph:
    return replace(graph, terms=(*graph.terms[:number], *terms, *graph.terms[number + 1 :]))


def _no_axes(recipe: Recipe, top: Model, number: int) -> Recipe:
    """Rank 0 keeps the term's Psi, and the model's units."""
    assembly = top.assembly
    term, mode = replace(recipe.graph.terms[number], drivers=None), assembly.problem.terms[number].block.mode
    options, unit, own = recipe.options, assembly.tiers.unit, mode.index.shape[1] - mode.shared
    if unit in recipe.frame.columns:
        options = replace(options, unit=unit)
    if own == len(mode.index):
        kept = tuple(option for option in term.options if option[0] not in ("d", "unique"))
        graph = _with_term(recipe.graph, number, replace(term, mode="indep", options=kept))
    elif own:
        # No formula gives a variance to some traits alone, but an axis that is held at zero does.
        graph = with_rank(_with_term(recipe.graph, number, term), number, 1)
        held = {assembly.tiers.names[number]: np.zeros((len(mode.index), 1))}
        options = replace(options, lambda_constraint=dict(options.lambda_constraint or {}) | held)
    else:
        graph = _with_term(recipe.graph, number)
    return replace(recipe, graph=graph, options=options)


def _raised(lower: Fit, layout: Layout, default: Array, number: int, below: int, size: float) -> Array:
    """A lower fit's parameters, with new axes along what the default fit has and it lacks."""
    x, old, terms = default.copy(), lower.layout, layout.problem.terms
    x[layout.fixed] = lower.x[old.fixed]
    if np.array_equal(lower.problem.dispersion, layout.problem.dispersion):
        x[layout.dispersion] = lower.x[old.dispersion]
    present = len(lower.problem.terms) == len(terms)
    for i, j in enumerate(j for j in range(len(terms)) if present or j != number):
        if j != number:
            x[layout.blocks[j]], x[layout.drivers[j]] = lower.x[old.blocks[i]], lower.x[old.drivers[i]]

    block, at = terms[number].block, layout.blocks[number]
    factor, effects = block.factor(x[at]), np.zeros((len(terms[number].drivers), block.mode.shared))
    if present:
        small, parameters = lower.problem.terms[number].block, lower.x[old.blocks[number]]
        known = small.factor(parameters)
        factor[:, block.mode.shared :] = known[:, small.mode.shared :]
        x[at][block.mode.size :] = parameters[small.mode.size :]
    for k, (rows, columns) in enumerate(block.mode.blocks):
        kept, rest = np.zeros((len(rows), 0)), factor[np.ix_(rows, columns)]
        if below:
            axes = small.mode.blocks[k][1]
            kept = known[np.ix_(rows, axes)]
            rest = rest - kept @ np.linalg.lstsq(kept, rest)[0]
            effects[:, columns[:below]] = lower.x[old.drivers[number]].reshape(-1, small.mode.shared)[:, axes]
        added = rest @ np.linalg.svd(rest, full_matrices=False)[2][: len(columns) - below].T
        factor[np.ix_(rows, columns)] = np.hstack([kept, size * added])
    x[at][: block.mode.size], x[layout.drivers[number]] = block.mode.parameters(factor), effects.ravel()
    return x
