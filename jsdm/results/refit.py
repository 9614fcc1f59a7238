"""Fit an assembled model. `refit` takes its method as it is; `fit_by_default` first settles what ``"auto"`` leaves."""

from dataclasses import replace

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly, with_method
from jsdm.design.choices.integration import second_integration
from jsdm.design.choices.untying import choose_ties, has_choices
from jsdm.design.identifiability.refusals import refuse_unidentified
from jsdm.design.method import Method
from jsdm.engine import Control, Likelihood
from jsdm.errors import warn
from jsdm.parallel import engine_context
from jsdm.results.state import FitState

_ROUGH = 0.02  # differences in the log-likelihood
_ANOTHER_OPTIMUM = 0.25


def refit(
    assembly: Assembly,
    *,
    method: Method | None = None,
    y: Array | None = None,
    start: Array | None = None,
    control: Control | None = None,
) -> FitState:
    """Maximise a model's likelihood, and decide nothing.

    Parameters
    ----------
    method, y, control
        In place of the model's own method, responses by cell, and settings for this search.
    start
        In place of the default starts.
    """
    assembly = with_method(assembly, method or assembly.method)
    if y is not None:
        assembly = replace(assembly, problem=replace(assembly.problem, y=y))
    optimum = Likelihood(assembly.problem).maximise(control or assembly.spec.options.control, start)
    return FitState(assembly, optimum)


def fit_by_default(assembly: Assembly) -> FitState:
    """What `jsdm.fit` does: refuse a model that is not identified, `fit_and_choose`, and warn if that failed."""
    with engine_context():
        refuse_unidentified(assembly)
    fit = fit_and_choose(assembly)
    if not fit.converged:
        warn("The fit did not converge. Call check() on it for the reasons and what to do.")
    return fit


def fit_and_choose(assembly: Assembly) -> FitState:
    """Maximise the likelihood; release the ties that the data reject, and turn to quadrature if Laplace is unsound."""
    with engine_context():
        fit = _with_chosen_ties(assembly)
        second = second_integration(fit.optimum) if assembly.spec.options.integration == "auto" else None
    if second is None:
        return fit
    revised = with_method(fit.assembly, replace(fit.assembly.method, quadrature_points=second))
    return refit(revised) if second.value else FitState(revised, fit.optimum)


def _with_chosen_ties(assembly: Assembly) -> FitState:
    control = assembly.spec.options.control
    likelihood = Likelihood(assembly.problem)
    # Many starts are spent only on the model that is chosen, unless they change what the choice was based on.
    preliminary = has_choices(assembly) and likelihood.needs_many_starts(control)
    tied = likelihood.maximise(replace(control, n_init=1, tolerance=_ROUGH) if preliminary else control)
    chosen = choose_ties(assembly, tied.estimate)
    if preliminary and chosen.assembly.ties == assembly.ties:
        tested = tied.estimate.value
        tied = likelihood.maximise(control)
        if tied.estimate.value < tested - _ANOTHER_OPTIMUM:
            chosen = choose_ties(assembly, tied.estimate)
    if chosen.assembly.ties == assembly.ties:
        return FitState(chosen.assembly, tied)
    fit = refit(chosen.assembly)
    if fit.estimate.value < chosen.value + _ROUGH:
        return fit
    return refit(chosen.assembly, start=chosen.x).with_estimate(start_gaps=fit.estimate.start_gaps)
