"""Fit an assembled model: as it stands, or after making the choices that ``"auto"`` leaves open."""

from dataclasses import replace

from jsdm.arrays import Array
from jsdm.design.build import Assembly
from jsdm.design.choices.integration import second_integration
from jsdm.design.choices.untying import choose_ties, has_choices
from jsdm.engine.optimise.control import Control
from jsdm.engine.optimise.estimate import estimate, make_objective
from jsdm.engine.optimise.multistart import number_of_starts
from jsdm.parallel import engine_context
from jsdm.results.fit import Fit

_ROUGH = 0.02  # differences in the log-likelihood
_ANOTHER_OPTIMUM = 0.25


def fit_as_assembled(assembly: Assembly, control: Control, start: Array | None = None) -> Fit:
    """Maximise the likelihood, with no second thoughts about the integration or the ties."""
    with engine_context():
        objective = make_objective(assembly.problem)
        found, point = estimate(objective, control, start)
    return Fit(assembly, found, control, (objective, point))


def fit_and_choose(assembly: Assembly, control: Control) -> Fit:
    """Maximise the likelihood; release the ties that the data reject, and turn to quadrature if Laplace is unsound."""
    with engine_context():
        fit = _with_chosen_ties(assembly, control)
        second = second_integration(fit.assembly, fit.estimate, fit.optimum[1])
    return fit_as_assembled(second, control) if second else fit


def _with_chosen_ties(assembly: Assembly, control: Control) -> Fit:
    objective = make_objective(assembly.problem)
    # Many starts are spent only on the model that is chosen, unless they change what the choice was based on.
    preliminary = has_choices(assembly) and number_of_starts(objective, control)[1] > 1
    found, point = estimate(objective, replace(control, n_init=1, tolerance=_ROUGH) if preliminary else control)
    chosen = choose_ties(assembly, found, control)
    if preliminary and chosen.assembly.ties == assembly.ties:
        tested = found.value
        found, point = estimate(objective, control)
        if found.value < tested - _ANOTHER_OPTIMUM:
            chosen = choose_ties(assembly, found, control)
    if chosen.assembly.ties == assembly.ties:
        return Fit(chosen.assembly, found, control, (objective, point))
    fit = fit_as_assembled(chosen.assembly, control)
    if fit.estimate.value < chosen.value + _ROUGH:
        return fit
    again = fit_as_assembled(chosen.assembly, control, chosen.x)
    return Fit(chosen.assembly, replace(again.estimate, start_values=fit.estimate.start_values), control, again.optimum)
