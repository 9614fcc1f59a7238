"""Responses that the model suits badly: separated ones, and ones with more or less scatter than it allows."""

from collections.abc import Iterator

import numpy as np

from jsdm.arrays import Array
from jsdm.design.choices.untying import sharing_pvalue
from jsdm.design.distributions.penalty import separated
from jsdm.design.distributions.ties import CORRELATED
from jsdm.engine import Posterior, posterior_map, row_chunks
from jsdm.families import Gaussian
from jsdm.results.checks.reason import Reason, figure, named
from jsdm.results.state import FitState

_UNBOUNDED = 100.0  # a standard error of the predictor, on the link scale
_FROM_PRIOR = 0.05  # a posterior variance above this share of the prior's marks a trait as worth testing
_UNEQUAL = 3.0  # a ratio of standard deviations, and a p-value
_UNLIKELY = 1e-3
_OVERDISPERSED = 2.0  # a ratio of variances, and its distance from 1 in standard errors
_CLEAR = 5.0


def separation(fit: FitState) -> Iterator[Reason]:
    """Coefficients that run to infinity. The predictor's standard error shows them, whatever the collinearity."""
    if fit.estimate.diverged:
        return  # the loadings have taken the coefficients with them
    problem = fit.problem
    design = fit.problem.fixed
    se = np.sqrt(np.abs(fit.covariance.matrix.diagonal()))[fit.layout.fixed] / fit.layout.scale[fit.layout.fixed]
    suspect = np.count_nonzero(design.weights[se > 0.1 * _UNBOUNDED], axis=0) > 0
    found = []
    for family, traits in problem.families:
        for trait in traits[suspect[traits]] if family.link_name != "identity" else ():
            own = np.flatnonzero(design.weights[:, trait])
            rows = design.weights[own, trait, None] * design.features[design.feature[own]][:, problem.observed[trait]]
            if (rows * (fit.covariance.matrix[np.ix_(own, own)] @ rows)).sum(axis=0).max() > _UNBOUNDED**2:
                found.append(trait)
    if any(len(term.lv_covariates) for term in problem.terms):
        # An intercept is also uncertain when it holds far from the values of an lv= covariate.
        suspects = [(family, np.intersect1d(traits, found).astype(int)) for family, traits in problem.families]
        found = [t for family, own in suspects if len(own) for t in own[separated(problem, own, family.has_trials)]]
    if found:
        message = (
            f"The fixed effects separate the responses of {named(fit.traits[found])}, as when a species is absent from "
            f"one treatment, so {named(_culprits(fit, found, se))} can have no finite estimate. Refit with "
            f"penalty={'2.5' if fit.spec.options.penalty == 'auto' else repr('auto')}, or merge those levels."
        )
        yield Reason("bad", "separation", message, tuple(fit.traits[found]))


def steadied(fit: FitState) -> Iterator[Reason]:
    """Separation that the prior keeps finite. It takes a linear program for each trait that leans on the prior."""
    problem = fit.problem
    found = []
    layout = fit.layout
    covariance = fit.covariance.matrix
    prior = fit.optimum.likelihood.prior
    share = (prior.precision * covariance.diagonal())[layout.fixed]
    if prior.joint is not None and problem.fixed.joint is not None:
        share[np.diff(problem.fixed.joint.indptr) > 0] = prior.joint.multiply(prior.joint @ covariance).sum(axis=1)
    suspect = np.count_nonzero(problem.fixed.weights[share > _FROM_PRIOR], axis=0) > 0
    for family, traits in problem.families:
        if family.has_zeros and len(chosen := traits[suspect[traits]]):
            found += list(chosen[separated(problem, chosen, family.has_trials)])
    if found:
        message = (
            f"The fixed effects separate the responses of {named(fit.traits[found])}, as when a species is absent from "
            f"one treatment. The prior keeps {named(_culprits(fit, found, share))} finite: trust the sign, and not "
            "the size."
        )
        yield Reason("note", "separation", message, tuple(fit.traits[found]))


def shared_sigma(fit: FitState) -> Iterator[Reason]:
    """Gaussian traits on very different scales that share a sigma: on request, or for want of data to test it."""
    problem = fit.problem
    assembly = fit.assembly
    traits = np.flatnonzero(problem.with_sigma & problem.traits_where(lambda family: type(family) is Gaussian))
    if len(traits) < 2 or np.ptp(problem.first_parameter[traits]):
        return
    scale = problem.residual_scale[traits]
    if (ratio := scale.max() / scale.min()) < _UNEQUAL:
        return
    if assembly.spec.options.dispersion == "shared":
        pvalue = sharing_pvalue(assembly, fit.estimate)
    else:
        pvalue = assembly.ties.evidence.get("gaussian", 1.0)
    if pvalue >= _UNLIKELY:
        return
    remedy = "Use dispersion='trait', or standardise the traits."
    if np.isnan(pvalue):
        remedy = "The model could not identify one for each, so standardise the traits, or use fewer axes."
    pair = fit.traits[traits[[scale.argmax(), scale.argmin()]]]
    message = (
        f"The traits share one sigma, but {named(pair[:1])} varies {figure(ratio)} times as widely as "
        f"{named(pair[1:])}, which distorts loadings and standard errors. {remedy}"
    )
    yield Reason("caution", "scale", message, tuple(pair))


def untested_residuals(fit: FitState) -> Iterator[Reason]:
    """Residuals that had to be taken as uncorrelated, beside a term that would absorb any correlation."""
    assembly = fit.assembly
    if not np.isnan(assembly.ties.evidence.get(CORRELATED, 1.0)):
        return
    if assembly.training.pairing is None:
        # Traits that were measured apart have no residual correlation, and long data may well mean that.
        message = (
            "Residuals are taken as uncorrelated, since no column says which values were measured together. If some "
            "were, add such a column or fit wide data."
        )
        yield Reason("note", "residuals", message)
        return
    cause = "the data are too few" if assembly.takes_residual else "weights and quadrature rule it out"
    message = (
        f"Correlations between residuals could not be tested, since {cause}. Any that exist pass for those of the "
        "terms. Add a dep or latent term on the observations, or set dispersion= to take them as absent."
    )
    yield Reason("caution", "residuals", message)


def shared_by_copies(fit: FitState) -> Iterator[Reason]:
    """Frequency weights beside a term with a level for each row, as in a table of response patterns."""
    for number in fit.spec.term_names.modelled if fit.frequencies.max() > 1 else ():
        term = fit.terms[number].term
        name = fit.terms[number].labels.name
        if not term.on_traits and term.block.source is None and term.block.levels == fit.problem.rows:
            message = (
                f"The copies of each weighted row share one effect of {name!r}, as identical replicates would. If "
                "they are separate units, that inflates its variance: repeat the rows under new labels instead."
            )
            yield Reason("caution", "weights", message, (name,))


def overdispersion(fit: FitState) -> Iterator[Reason]:
    """Counts with far more scatter than a Poisson or binomial allows, given the random effects."""
    for family, traits in fit.problem.families:
        remedy = {"poisson": "nbinom2", "binomial": "betabinomial"}.get(family.name)
        if remedy is None or family.categorical:
            continue
        scatter, freedom = (part[traits] for part in _scatter(fit))
        ratio = scatter / freedom
        if (wide := (ratio > _OVERDISPERSED) & (ratio > 1 + _CLEAR * np.sqrt(2 / freedom))).any():
            labels = fit.traits[traits[wide][np.argsort(-ratio[wide])]]
            message = (
                f"The counts of {named(labels)} vary {'up to ' * (len(labels) > 1)}{figure(ratio[wide].max())} "
                f"times as much as the {family.name} family allows, so their standard errors are too small. "
                f"Use family={remedy!r}."
            )
            yield Reason("caution", "overdispersion", message, tuple(labels))


def _scatter(fit: FitState) -> tuple[Array, Array]:
    """Each trait's sum of squared scores given the random effects over its expectation, times its cells; and those."""
    table = posterior_map(fit.problem)
    squares, expected = np.zeros((2, fit.problem.traits))
    for rows in row_chunks(table):
        posterior = Posterior(table, fit.x, rows)
        weights = posterior.plan.problem.weights
        squares += (posterior.d_logp**2 / np.where(weights > 0, weights, 1)).sum(axis=1)
        expected += (posterior.curvature * (1 - posterior.curvature * posterior.moments.eta)).sum(axis=1)
    cells = fit.frequencies.sum(axis=1)
    return cells * squares / np.maximum(expected, 1e-300), cells


def _culprits(fit: FitState, traits: list[int], doubt: Array) -> list[str]:
    """The most doubtful slope of each trait."""
    design = fit.problem.fixed
    doubt = doubt * np.where(design.is_intercept, 1e-3, 1)
    worst = (doubt[:, None] * (design.weights[:, traits] != 0)).argmax(axis=0)
    return [fit.spec.fixed.names[number] for number in dict.fromkeys(worst)]
