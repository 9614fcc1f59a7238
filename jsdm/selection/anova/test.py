"""Likelihood-ratio tests between nested models."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly
from jsdm.design.choices.integration import is_exact
from jsdm.design.distributions.ties import writes_residual
from jsdm.engine import (
    ParameterLayout,
    PriorScales,
    draw_predictors,
    draw_responses,
    loosened,
    posterior_map,
)
from jsdm.errors import JsdmError, listing, warn
from jsdm.parallel import engine_context, run_many
from jsdm.results.fit import Fit, state_of
from jsdm.results.refit import refit
from jsdm.results.state import FitState
from jsdm.selection.alike import by_laplace, by_quadrature, leading_ties, refitted, tied_like, tied_size, with_prior
from jsdm.selection.anova.nested_covariance import covariance_edge
from jsdm.selection.anova.nested_means import Aligned, align, check_means, family_limits
from jsdm.validation import whole_number

_DEFAULT_DRAWS = 99
_TIED = 1e-4  # a statistic this small is the optimiser's error about zero
_SIMULATION_TOLERANCE = 1e-5


class _WholeTable(pd.DataFrame):
    """A table that prints in full, where pandas would hide the p-values to fit a terminal."""

    def __repr__(self) -> str:
        formats = {"df_diff": "{:.0f}".format, "pvalue": "{:.3g}".format}
        return self.to_string(formatters=formats, float_format="{:.2f}".format, na_rep="")


def anova(*fits: Fit, nsim: int | None = None, seed: int = 0, n_jobs: int | None = None) -> pd.DataFrame:
    """Test each model against the next smaller one by their likelihood ratio.

    The reference is chi-squared, or an even mixture of two if the smaller model sets a variance, rho or a dispersion to
    its boundary. Neither holds for an added latent axis, or for an added term with an estimated rho or range, so those
    tests simulate from the smaller model. Fits that differ in what "auto" chose for them are first
    refitted alike, and the statistic includes the penalty, as profile intervals do.

    Parameters
    ----------
    *fits
        Two or more nested fits to the same table, in any order.
    nsim
        Simulate every test from this many data sets; 0 simulates none. By default 99, for the tests that need it.
    seed
        Seeds the simulations.
    n_jobs
        Workers for them; those of the fits' ``control=`` by default.

    Returns
    -------
    pandas.DataFrame
        A row for each model, from the smallest, labelled by its place among the arguments: `df`, `llf`, `aic`, `bic`,
        and the `statistic`, `df_diff`, `pvalue` and `reference` distribution of its test against the row above.

    Raises
    ------
    JsdmError
        If the fits use different rows, are not nested, or are REML fits with different fixed effects.
    """
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise JsdmError("anova compares two or more fits, as in anova(smaller, larger). For one fit, use wald_test().")
    if nsim is not None:
        whole_number("nsim", nsim, least=0)
    whole_number("seed", seed, least=0)
    with engine_context():
        try:
            order, models, references, changes = _nested(list(map(state_of, fits)), keep_residuals=True)
        except JsdmError:
            # A term that a larger model writes in place of the residual may be the very thing to test.
            order, models, references, changes = _nested(list(map(state_of, fits)), keep_residuals=False)
    if changes:
        warn(f"To compare like with like, some models were refitted {' and '.join(changes)}.")
    rows: list[dict[str, Any]] = [{key: getattr(one.fit, key) for key in ("llf", "aic", "bic")} for one in models]
    for row, (small, large), (degrees, reference) in zip(rows[1:], pairwise(models), references):
        statistic = _statistic(small.fit, large.fit)
        pvalue = np.nan
        if draws := (0 if degrees else _DEFAULT_DRAWS) if nsim is None else nsim:
            pvalue, reference = _simulated(small, large, statistic, draws, seed, n_jobs)
        elif degrees:
            pvalue = float(np.mean([chdtrc(df, statistic) if df else 0.0 for df in degrees])) if statistic else 1.0
        row.update(statistic=statistic, pvalue=pvalue, reference=reference)
    table = pd.DataFrame(rows, pd.Index(np.add(order, 1), name="model"))
    table.insert(0, "df", [one.fit.df_model for one in models])
    table.insert(5, "df_diff", table["df"].diff())
    return _WholeTable(table.fillna({"reference": ""}))


def _nested(
    fits: Sequence[FitState], keep_residuals: bool
) -> tuple[list[int], list[Aligned], list[tuple[list[int], str]], list[str]]:
    """The fits' order of size; the fits made alike, in that order; each test's reference; and what was changed."""
    alike, changes = _alike(fits, keep_residuals)
    order = sorted(range(len(fits)), key=lambda i: alike[i].df_model)
    models = align([alike[i] for i in order])
    return order, models, [_reference(*pair) for pair in pairwise(models)], changes


def _reference(small: Aligned, large: Aligned) -> tuple[list[int], str]:
    """The degrees of freedom of the chi-squared distributions to mix evenly, if any will do, and that in words."""
    check_means(small, large)
    limits = family_limits(small, large)
    edge = covariance_edge(small, large)
    if not (df := large.fit.df_model - small.fit.df_model):
        raise JsdmError("Two of the fits are the same model, so there is nothing to test. Leave one out.")
    if edge.irregular:
        return [], "none without nsim="
    if not (boundaries := limits + edge.boundaries):
        return [df], f"chi2({df})"
    # Several boundaries leave a cone inside the half-space that one leaves, so the same mixture bounds the p-value.
    return [df - 1, df], f"chi2({df - 1}) and chi2({df}), mixed" + "; conservative" * (boundaries > 1)


def _alike(fits: Sequence[FitState], keep_residuals: bool) -> tuple[list[FitState], list[str]]:
    """The fits with one choice of the ties, the penalised traits and the integration; refitted where that is new."""
    assemblies = [fit.assembly for fit in fits]
    with_one_prior = partial(_with_one_penalised_set, align(list(fits)))
    changes = []
    for make_alike in (partial(_with_one_set_of_ties, keep_residuals), with_one_prior, _with_one_integration):
        alike, change = make_alike(assemblies)
        changes += [change] if any(new is not old for new, old in zip(alike, assemblies)) else []
        assemblies = alike
    return refitted(fits, assemblies), changes


def _with_one_set_of_ties(keep_residuals: bool, assemblies: list[Assembly]) -> tuple[list[Assembly], str]:
    """The largest model chooses, since what a smaller one leaves out passes for a difference between residuals.

    With `keep_residuals`, a model whose own terms stand for the residual leaves the choice to the next.
    """
    choosers = [one for one in assemblies if not (keep_residuals and writes_residual(one.problem))]
    ties = leading_ties(
        sorted(choosers, key=lambda one: (tied_size(one), -ParameterLayout(one.problem).size), reverse=True)
    )
    return [tied_like(one, ties) for one in assemblies], "with the dispersions and residual of the largest"


def _with_one_penalised_set(models: list[Aligned], assemblies: list[Assembly]) -> tuple[list[Assembly], str]:
    """Every trait that has the prior in any model gets it in all."""
    priors = np.array([one.values(one.fit.problem.prior_scales.slopes[:, None]) for one in models])
    shared = priors.min(axis=0)
    differs = ~np.isclose(priors, priors[0]).all(axis=0)
    if differs.any() and any(one.spec.options.penalty != assemblies[0].spec.options.penalty for one in assemblies):
        raise JsdmError("The fits have different values of penalty=. Refit them with the same.")
    found = []
    for assembly, model, own in zip(assemblies, models, priors):
        sd = np.empty(assembly.problem.traits)
        sd[model.trait] = shared
        found.append(assembly if np.allclose(own, shared) else with_prior(assembly, PriorScales.alike(sd)))
    return found, f"with the prior on {listing(models[0].fit.traits[np.unique(models[0].trait[differs])])}"


def _with_one_integration(assemblies: list[Assembly]) -> tuple[list[Assembly], str]:
    """Quadrature if any model needed it and all can have it, so that no approximation's error enters the statistic."""
    if any(one.problem.quadrature_points for one in assemblies):
        found = [
            None if one.spec.options.integration == "laplace" and not is_exact(one.problem) else by_quadrature(one)
            for one in assemblies
        ]
        if all(found):
            return [one for one in found if one], "by quadrature"
    return [by_laplace(one) for one in assemblies], "by the Laplace approximation"


def _statistic(small: FitState, large: FitState) -> float:
    statistic = 2 * (small.estimate.value - large.estimate.value)
    if not (small.converged and large.converged):
        warn("A fit did not converge, so its test cannot be trusted. Call check() on it.")
    elif statistic < -0.01:
        warn(
            "A larger model fits worse than one nested in it, so it missed its maximum and its test cannot be trusted. "
            "Refit it with control=jsdm.Control(n_init=50)."
        )
    return statistic if statistic > _TIED else 0.0


def _simulated(
    small: Aligned, large: Aligned, statistic: float, count: int, seed: int, n_jobs: int | None
) -> tuple[float, str]:
    """The share of data sets from the smaller model, the real one among them, whose statistic is as large."""
    if np.any((small.fit.problem.weights != 1) & small.fit.problem.observed):
        raise JsdmError(
            "This test is simulated, but a weight stands for identical rows, which cannot be drawn. Repeat the rows "
            "in place of the weights, or pass nsim=0 and compare the models by their aic."
        )
    control = large.fit.control
    seeds = np.random.SeedSequence(seed).spawn(count)
    job = partial(_draw_statistic, small, large)
    workers = control.n_jobs if n_jobs is None else n_jobs
    drawn = np.array(run_many(job, seeds, workers, control.progress, "simulations"))
    if failed := int(np.isnan(drawn).sum()):
        warn(f"{failed} of {count} simulated data sets could not be fitted, and were left out of the p-value.")
    pvalue = (1 + (np.maximum(drawn, 0) >= statistic).sum()) / (1 + count - failed) if failed < count else np.nan
    return float(pvalue), f"{count - failed} simulations"


def _draw_statistic(small: Aligned, large: Aligned, seed: np.random.SeedSequence) -> float:
    problem = small.fit.problem
    x = small.fit.x
    rng = np.random.default_rng(seed)
    table = posterior_map(problem)
    eta = next(iter(draw_predictors(problem, table, x, rng, 1)))
    y = small.values(draw_responses(problem, eta, table.layout, x, rng)[0])
    null, full = (_minimum(one.fit, one.cells(y)) for one in (small, large))
    return 2 * (null - full)


def _minimum(fit: FitState, y: Array) -> float:
    """The objective at its best for other responses, from the starts that the real data had; NaN on failure."""
    try:
        found = refit(fit.assembly, y=y, control=loosened(fit.control, _SIMULATION_TOLERANCE))
    except JsdmError:
        return np.nan
    return found.estimate.value if found.converged else np.nan
