"""One model at several ranks, fitted so that a higher rank is never worse than a lower one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from jsdm.arrays import Array
from jsdm.design.build import Assembly
from jsdm.design.choices.integration import by_quadrature
from jsdm.engine.optimise.multistart import loadings_diverged
from jsdm.engine.parameters import ParameterLayout
from jsdm.formula.graph import CovarianceTerm, TermGraph
from jsdm.formula.syntax import Node
from jsdm.model import Model
from jsdm.parallel import held_warnings
from jsdm.results.fit import Fit
from jsdm.results.refit import fit_and_choose, fit_as_assembled
from jsdm.selection.alike import leading_ties, tied_like
from jsdm.selection.recipe import Recipe

_NEW_AXIS_SIZES = (0.5, 0.01, 0.0)


def with_rank(graph: TermGraph, number: int, rank: int) -> TermGraph:
    """The formula with another d in one of its terms."""
    term = graph.terms[number]
    options = dict(term.options) | {"d": Node("number", str(rank))}
    return _with_term(graph, number, replace(term, options=tuple(options.items())))


def build_ladder(recipe: Recipe, number: int, ranks: list[int]) -> dict[int, Model]:
    """The model at each of some rising ranks, all with the penalised traits of the highest."""
    top = replace(recipe, graph=with_rank(recipe.graph, number, ranks[-1])).build()
    ladder = {}
    for rank in ranks[:-1]:
        step = replace(recipe, graph=with_rank(recipe.graph, number, rank)) if rank else _no_axes(recipe, top, number)
        with held_warnings():  # the highest rank has given them all
            assembly = step.build().assembly
        problem = replace(assembly.problem, prior_sd=top.assembly.problem.prior_sd)
        ladder[rank] = Model(replace(assembly, problem=problem), recipe.control)
    return ladder | {ranks[-1]: top}


def default_fit(model: Model) -> Fit:
    """What `jsdm.fit` makes of a model."""
    return fit_and_choose(model.assembly, model.control)


def made_alike(fits: dict[int, Fit]) -> dict[int, Assembly]:
    """Each rank with the ties that the best rank by BIC chose, and by quadrature if it can be and any rank needed it.

    Too few axes pass for unequal residuals and too many hide them, so the best rank is the one to ask.
    """
    ties = leading_ties([fit.assembly for fit in sorted(fits.values(), key=lambda fit: (not fit.converged, fit.bic))])
    alike = {rank: tied_like(fit.assembly, ties) for rank, fit in fits.items()}
    if any(fit.problem.quadrature_points for fit in fits.values()):
        return {rank: by_quadrature(one) or one for rank, one in alike.items()}
    return alike


def climb(defaults: dict[int, Fit], number: int) -> dict[int, Fit]:
    """At each rank, the better of its default fit and one that starts from the fit of the rank below."""
    fits: dict[int, Fit] = {}
    for rank, default in defaults.items():
        best = default
        # Axes of size zero give the lower fit itself, so the last try cannot end above it.
        for size in _NEW_AXIS_SIZES if fits else ():
            below = max(fits)
            start = _raised(fits[below], default.layout, default.x, number, below, size)
            found = fit_as_assembled(default.assembly, default.control, start)
            best = min(best, found, key=lambda fit: (loadings_diverged(fit.optimum[0], fit.x), fit.estimate.value))
            if best.estimate.value <= fits[below].estimate.value:
                break
        kept = replace(best.estimate, start_values=default.estimate.start_values)
        fits[rank] = Fit(default.assembly, kept, default.control)
    return fits


def fit_ladder(models: dict[int, Model], number: int, run: Callable[..., list[Fit]]) -> dict[int, Fit]:
    """Fit every rank with one choice of what ``"auto"`` decides. `run` applies a function to each of some models."""
    fits = dict(zip(models, run(default_fit, list(models.values()))))
    changed = {rank: one for rank, one in made_alike(fits).items() if one is not fits[rank].assembly}
    if changed:
        refit = partial(fit_as_assembled, control=models[max(models)].control)
        fits |= zip(changed, run(refit, list(changed.values())))
    return climb(fits, number)


def _with_term(graph: TermGraph, number: int, *terms: CovarianceTerm) -> TermGraph:
    return replace(graph, terms=(*graph.terms[:number], *terms, *graph.terms[number + 1 :]))


def _no_axes(recipe: Recipe, top: Model, number: int) -> Recipe:
    """Rank 0 keeps the term's Psi, and the model's units."""
    assembly = top.assembly
    term = replace(recipe.graph.terms[number], lv_covariates=None)
    structure = assembly.problem.terms[number].block.structure
    options = recipe.options
    unit = assembly.tiers.unit
    own = structure.index.shape[1] - structure.shared
    if unit is not None and set(unit.split(":")) <= set(recipe.frame.columns):
        options = replace(options, unit=unit)
    if own == len(structure.index):
        kept = tuple(option for option in term.options if option[0] not in ("d", "unique"))
        graph = _with_term(recipe.graph, number, replace(term, mode="indep", options=kept))
    elif own:
        # No formula gives a variance to some traits alone, but an axis that is held at zero does.
        graph = with_rank(_with_term(recipe.graph, number, term), number, 1)
        held = {assembly.tiers.names[number]: np.zeros((len(structure.index), 1))}
        options = replace(options, lambda_constraint=dict(options.lambda_constraint or {}) | held)
    else:
        graph = _with_term(recipe.graph, number)
    return replace(recipe, graph=graph, options=options)


def _raised(lower: Fit, layout: ParameterLayout, default: Array, number: int, below: int, size: float) -> Array:
    """A lower fit's parameters, with new axes along what the default fit has and it lacks."""
    x = default.copy()
    old = lower.layout
    terms = layout.problem.terms
    x[layout.fixed] = lower.x[old.fixed]
    if np.array_equal(lower.problem.dispersion, layout.problem.dispersion):
        x[layout.dispersion] = lower.x[old.dispersion]
    present = len(lower.problem.terms) == len(terms)
    for i, j in enumerate(j for j in range(len(terms)) if present or j != number):
        if j != number:
            x[layout.blocks[j]] = lower.x[old.blocks[i]]
            x[layout.lv_covariates[j]] = lower.x[old.lv_covariates[i]]

    block = terms[number].block
    at = layout.blocks[number]
    factor = block.factor(x[at])
    effects = np.zeros((len(terms[number].lv_covariates), block.structure.shared))
    if present:
        small = lower.problem.terms[number].block
        parameters = lower.x[old.blocks[number]]
        known = small.factor(parameters)
        factor[:, block.structure.shared :] = known[:, small.structure.shared :]
        x[at][block.structure.size :] = parameters[small.structure.size :]
    for k, (rows, columns) in enumerate(block.structure.blocks):
        kept = np.zeros((len(rows), 0))
        rest = factor[np.ix_(rows, columns)]
        if below:
            axes = small.structure.blocks[k][1]
            kept = known[np.ix_(rows, axes)]
            rest = rest - kept @ np.linalg.lstsq(kept, rest)[0]
            effects[:, columns[:below]] = lower.x[old.lv_covariates[number]].reshape(-1, small.structure.shared)[
                :, axes
            ]
        added = rest @ np.linalg.svd(rest, full_matrices=False)[2][: len(columns) - below].T
        factor[np.ix_(rows, columns)] = np.hstack([kept, size * added])
    x[at][: block.structure.size] = block.structure.parameters(factor)
    x[layout.lv_covariates[number]] = effects.ravel()
    return x
