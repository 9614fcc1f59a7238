"""Whether the optimiser found a maximum, the best one, and one that pins the parameters down."""

from collections.abc import Iterator

import numpy as np

from jsdm.arrays import Array
from jsdm.results.checks.boundaries import VANISHED, at_limits, scaled_factor
from jsdm.results.checks.reason import Reason, figure, named
from jsdm.results.inference.parameters import family_parameters
from jsdm.results.state import FitState

_RISE = 1e-3  # in the log-likelihood: a step of about a twentieth of a standard error
_SAME = 0.5
_PLAUSIBLE = 1.92  # a peak this far below the best is at the edge of a 95% interval
_SADDLE = -0.01
_STEPS = (0.1, -0.1, 0.5, -0.5, 0.02, -0.02)
_LARGE_SD = 10.0
_WIDE = 2.0


def convergence(fit: FitState) -> Iterator[Reason]:
    """The gradient, measured by the rise that a Newton step promises, so that it has no units."""
    gradient = fit.estimate.gradient
    limit = fit.control.max_iterations
    rise = 0.5 * float(gradient @ fit.covariance.matrix @ gradient)
    if fit.converged and rise < max(_RISE, 10 * fit.control.tolerance) and rise < 0.1:
        return
    remedy = "Deal with any other reason first; then simplify the model, or try control=jsdm.Control(n_init=30)."
    if fit.estimate.iterations >= limit:
        remedy = f"It stopped at the limit of {limit} iterations; raise it with jsdm.Control(max_iterations=...)."
    elif fit.converged and fit.control.tolerance > _RISE / 10:
        remedy = "Refit with the default tolerance."
    elif fit.problem.terms and any(family.bimodal for family, _ in fit.problem.families):
        remedy = (
            "With heavy tails or zero inflation the random effects can have two modes, between which the search "
            "stalls. Use fewer random effects, or a family without those, such as gaussian or nbinom2."
        )
    if fit.problem.terms and np.max(fit.problem.weights) > 1:
        remedy += " The copies of a weighted row share its random effects, which can leave no maximum."
    gap = f": the log-likelihood can still rise by about {rise:.2g}" if rise >= _RISE else ""
    yield Reason("bad", "convergence", f"The optimiser did not reach a maximum{gap}. {remedy}")


def runaway(fit: FitState) -> Iterator[Reason]:
    """Random effects so large on a log or logit scale that no data could measure them."""
    problem = fit.problem
    bounded = problem.traits_where(lambda family: family.link_name != "identity" and family.has_zeros)
    categorical = problem.traits_where(lambda family: family.categorical)
    for term, labels, at, _ in fit.terms:
        if not (bounded | categorical).any() or term.on_traits or term.sampling:
            continue
        loadings = term.design.spread(term.block.factor(fit.x[at.block]))
        features = term.design.features
        variance = np.einsum("ftj,fg,gtj->t", loadings, features @ features.T / problem.rows, loadings, optimize=True)
        sd = np.sqrt(variance * term.block.diagonal(fit.x[at.block]).mean())
        # A long range makes a field's variance large, and all but constant over the sites.
        large = (bounded | categorical) & (sd > _LARGE_SD * (3 if term.block.source else 1))
        if large.any():
            penalty = "penalty=2.5" if not problem.prior_scales.penalised[large].all() else "a smaller penalty="
            yield Reason(
                "bad" if (large & categorical).any() or sd[large].max() > 4 * _LARGE_SD else "caution",
                "runaway",
                f"The effects of {labels.name!r} on {named(fit.traits[large])} have a standard deviation of up to "
                f"{figure(sd[large].max())} on the link scale, so they predict zeros with a certainty that no data "
                f"support. Refit with {penalty}, with fewer axes, or without those traits.",
                tuple(fit.traits[large]),
            )


def information(fit: FitState) -> Iterator[Reason]:
    """Directions along which the likelihood is flat or rises, other than those that a boundary explains."""
    covariance = fit.covariance
    if not np.isfinite(covariance.matrix.diagonal()).all():
        yield Reason("bad", "information", "The standard errors are not finite. Simplify the model.")
    saddle = covariance.curvature < _SADDLE
    if not any(_leads_higher(fit, direction) for direction in covariance.flat[saddle]):
        saddle[:] = False
    if moved := _moved(fit, covariance.flat[saddle], off_zero=True):
        message = (
            f"The fit is at a saddle point, not a maximum, in {named(moved)}. "
            "Refit with control=jsdm.Control(n_init=30), or simplify that part of the model."
        )
        yield Reason("bad", "information", message, tuple(moved))
    if moved := _moved(fit, covariance.flat[~saddle]):
        message = (
            f"The likelihood is flat in {named(moved)}: other values fit equally well, so their estimates and standard "
            "errors mean nothing. Simplify that part of the model, or fix one of them."
        )
        yield Reason("caution", "information", message, tuple(moved))


def ranges(fit: FitState) -> Iterator[Reason]:
    """Ranges and rates of decay that the data, or the mesh, cannot resolve."""
    for term, labels, at, _ in fit.terms:
        source = term.block.source
        own = term.block.source_slice
        if source is None or not len(source.start) or not _reaches_neighbours(fit, labels.name):
            continue
        if (fit.covariance.matrix.diagonal()[at.block][own] > _WIDE**2).any():
            message = (
                f"The data barely say how fast the correlation in {labels.name!r} decays: the range may be far below "
                "the spacing of the levels or far beyond their extent. Do not interpret it, or that term's Sigma."
            )
            yield Reason("caution", "range", message, (labels.name,))
        for message in labels.origin.cautions(labels.levels, source.report(fit.x[at.block][own])):
            yield Reason("caution", "mesh", f"Term {labels.name!r}: {message}", (labels.name,))


def starts(fit: FitState) -> Iterator[Reason]:
    """Whether the best optimum was found more than once."""
    gaps = np.sort(fit.estimate.start_gaps)
    if len(gaps) > 1 and gaps[1] > _SAME:
        yield Reason(
            "caution",
            "starts",
            f"Only 1 of {len(gaps)} starts reached this optimum, so a better one may exist. Refit with "
            f"control=jsdm.Control(n_init={max(50, 3 * len(gaps))}) and see whether the log-likelihood rises.",
        )


def second_peak(fit: FitState) -> Iterator[Reason]:
    """Another maximum that the data support about as well, of which standard errors know nothing."""
    if not fit.converged or not (peaks := [peak for peak in fit.estimate.other_peaks if peak.gap < _PLAUSIBLE]):
        return
    x = peaks[0].x
    changes = {}
    for number in fit.spec.term_names.modelled:
        block = fit.terms[number].block
        name = fit.terms[number].labels.name
        at = fit.terms[number].at.block
        if block.rho is None:
            changes[name] = f"rho = {block.strength(x[at]):.2f} in {name!r}"
        elif block.source is not None:
            changes[name] = f"another variance{' or range' if block.has_range else ''} in {name!r}"
    message = (
        f"The likelihood has a second peak, only {peaks[0].gap:.2g} lower, with {' and '.join(changes.values())}. "
        "Standard errors and Wald tests see the first alone. Use conf_int(method='profile'), which covers both."
    )
    moves_a_coefficient = (np.abs(x - fit.x) > np.sqrt(fit.covariance.matrix.diagonal()))[fit.layout.fixed].any()
    yield Reason("caution" if moves_a_coefficient else "note", "peaks", message, tuple(changes))


def _leads_higher(fit: FitState, direction: Array) -> bool:
    """Whether the likelihood rises appreciably along a direction; next to a boundary it may curve up by a hair."""
    objective = fit.optimum.likelihood.objective
    point = fit.optimum.point
    step = direction / np.abs(direction).max() * fit.layout.scale
    return any(objective.evaluate(fit.x + size * step).value < point.value - _RISE for size in _STEPS)


def _reaches_neighbours(fit: FitState, name: str) -> bool:
    """Whether a term has a variance, and a rho above 0, for its range to act on."""
    number = fit.spec.term_names.names.index(name)
    rho = fit.terms[number].block.strength(fit.terms[number].parameters)
    return bool(rho * (scaled_factor(fit, number) ** 2).sum(axis=1).max() > VANISHED**2)


def _moved(fit: FitState, directions: Array, off_zero: bool = False) -> list[str]:
    """The reported parameters that change along some directions; with `off_zero`, also variances that leave zero."""
    layout = fit.layout
    found = []
    if not len(directions):
        return []
    directions = directions / np.abs(directions[:, layout.fixed.stop :]).max(axis=1, keepdims=True)
    for number, (term, labels, at, _) in enumerate(fit.terms):
        block = term.block
        structure = term.block.structure
        factor = scaled_factor(fit, number)
        change = np.zeros((2, len(factor)))
        for direction in directions[:, at.block]:
            step = structure.factor(direction) - structure.pinned
            for row, columns in zip(change, (slice(structure.shared), slice(structure.shared, None))):
                half = step[:, columns] @ (factor + 0.5 * off_zero * step)[:, columns].T
                np.maximum(row, np.abs(half + half.T).max(axis=1), out=row)
        for kind, row in zip(("Lambda", "Psi") if structure.kind == "latent" else ("Sigma", "Sigma"), change):
            found += [f"{labels.name}.{kind}[{label}]" for label in labels.labels[row > max(0.05, 0.3 * row.max())]]
        moves = np.abs(directions[:, at.block]).max(axis=0) > 0.1
        if block.rho is None and moves[-1] and np.abs(factor).max() > VANISHED:
            found.append(f"{labels.name}.rho")
        if block.source and moves[block.source_slice].any() and _reaches_neighbours(fit, labels.name):
            found.append(f"{labels.name}.{next(iter(block.source.report(fit.x[at.source])))}")
    moves = np.abs(directions[:, layout.families]).max(axis=0) > 0.1
    return found + list(family_parameters(fit).index[moves & (off_zero | ~at_limits(fit))])
