"""The summary of a fit: short, however many traits there are."""

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.weighting import MEANINGS
from jsdm.design.distributions.families import pooling_notes
from jsdm.design.distributions.ties import CORRELATED
from jsdm.errors import listing
from jsdm.results.checks.boundaries import at_limits
from jsdm.results.checks.verdict import check
from jsdm.results.covariance.sigma import extract_Sigma
from jsdm.results.covariance.strength import BOUNDARY
from jsdm.results.inference.estimates import bse_fe, fe_params
from jsdm.results.inference.parameters import family_parameters, source_parameters, strength
from jsdm.results.inference.quantities import Quantity, standard_errors
from jsdm.results.state import FitState
from jsdm.summaries import Summary

_MOST_ROWS = 40


def summarise(fit: FitState, full: bool) -> Summary:
    """Facts, tables and notes; unless `full`, a long table is cut to the spread of each kind of row."""
    problem = fit.problem
    most = np.inf if full else _MOST_ROWS
    families = dict.fromkeys(f"{family.name} ({family.link_name})" for family, _ in problem.families)
    method = "REML" if problem.reml else "penalised ML" if fit.penalised else "ML"
    verdict = check(fit, thorough=False)
    if problem.terms and not problem.gaussian:
        method += ", adaptive quadrature" if problem.quadrature_points else ", Laplace approximation"
    facts = {
        "Formula": fit.formula if len(fit.formula) < 300 else f"{fit.formula[:60]} ... {fit.formula[-200:]}",
        "Family": ", ".join(families),
        "Method": method,
        "Data": f"{fit.nobs:,} cells, {problem.traits:,} trait{'s' * (problem.traits > 1)}, {fit.n_units:,} units"
        + (f" (levels of {fit.spec.term_names.unit})" if fit.spec.term_names.unit else ""),
        "Log-likelihood": fit.llf,
        "AIC, BIC": f"{fit.aic:.1f}, {fit.bic:.1f} ({fit.df_model:,} parameters)",
        "Converged": "yes" if fit.converged else "NO",
        "Quick checks": verdict.headline,
    }
    tables = _fixed_tables(fit, most) | _term_tables(fit, most) | _dispersion_tables(fit, most)
    tables |= _residual_tables(fit, most)
    notes = [*map(str, verdict.reasons), *_notes(fit)]
    if problem.terms and not problem.gaussian and verdict.approximation is None:
        notes.append("check() also measures the error of the approximation.")
    return Summary("Joint model", facts, tables, notes)


def _fixed_tables(fit: FitState, most: float) -> dict[str, pd.DataFrame]:
    from scipy.special import ndtr, ndtri

    estimate = fe_params(fit)
    se = bse_fe(fit)
    z = estimate / se
    half = ndtri(0.975) * se
    table = pd.DataFrame(
        {
            "coef": estimate,
            "std err": se,
            "z": z,
            "P>|z|": 2 * ndtr(-z.abs()),
            "[0.025": estimate - half,
            "0.975]": estimate + half,
        }
    )
    if len(table) <= most:
        return {"Fixed effects": table} if len(table) else {}
    encoding = fit.spec.fixed
    grid = fit.assembly.training.sheet.grid
    per_trait = np.array([any(map(grid.is_trait, product.factors)) for product in encoding.products])
    columns = [
        ":".join(sorted(f.names[reduced][i] for f, reduced, i in feature)) or "Intercept"
        for feature in encoding.features
    ]
    column = pd.Series(np.array(columns)[encoding.feature], table.index)[per_trait]
    groups = table[per_trait].groupby(column, sort=False)
    spread = _spread(groups["coef"]).assign(
        **{
            "above 0": groups["[0.025"].agg(lambda v: (v > 0).sum()),
            "below 0": groups["0.975]"].agg(lambda v: (v < 0).sum()),
        }
    )
    found = {
        "Fixed effects": table[~per_trait],
        "Fixed effects across traits (with counts of 95% intervals clear of 0)": spread,
    }
    return {title: part for title, part in found.items() if len(part)}


def _term_tables(fit: FitState, most: float) -> dict[str, pd.DataFrame]:
    overview = {}
    sds = {}
    sources = []
    for number in fit.spec.term_names.modelled:
        block = fit.terms[number].block
        labels = fit.terms[number].labels
        parameters = fit.terms[number].parameters
        kind = labels.term.keyword or str(labels.term)
        kind += f", d={block.structure.shared}" if block.structure.kind == "latent" else ""
        factor = block.uncentred(block.factor(parameters))
        sd = np.sqrt((factor**2).sum(axis=1) * block.diagonal(parameters).mean())
        rho = block.strength(parameters)
        shown = "" if block.source is None else f"{rho:.3f}" if block.rho is None else f"{rho:g} (fixed)"
        overview[labels.name] = [kind, labels.grouping, f"{block.levels:,}", shown, sd.min(), np.median(sd), sd.max()]
        sds[labels.name] = pd.Series(sd, labels.labels)
        if block.source is not None and len(block.source.start):
            sources.append(_estimates(fit, source_parameters(fit, number, derived=True), rho < BOUNDARY))
        if block.rho is None:
            sources.append(_estimates(fit, strength(fit, number), min(rho, 1 - rho) < BOUNDARY).round(6))
    if not overview:
        return {}
    columns = ["term", "grouping", "levels", "rho", "least sd", "median sd", "greatest sd"]
    table = pd.DataFrame(list(overview.values()), list(overview), columns)
    tables = {"Random effects": table if table["rho"].astype(bool).any() else table.drop(columns="rho")}
    if len(each := pd.concat(sds, axis=1)) <= most / 2:
        tables = {
            "Random effects": tables["Random effects"].iloc[:, :-3],
            "Standard deviations at a typical level": each,
        }
    if sources:
        tables["Sources"] = pd.concat(sources)
    return tables


def _dispersion_tables(fit: FitState, most: float) -> dict[str, pd.DataFrame]:
    quantity = family_parameters(fit)
    reached = at_limits(fit)
    x = fit.x.copy()
    table = _estimates(fit, quantity, reached)
    x[fit.layout.families][reached] = 0
    limits = quantity.value(x)[reached]  # the families stop just short of zero and infinity
    table.loc[reached, "estimate"] = np.where(limits > 1e6, np.inf, limits.round(6))
    if len(table) <= most / 2:
        return {"Dispersion": table} if len(table) else {}
    kinds = np.array([parameter.name for parameter, _ in fit.layout.family_parameters])
    return {"Dispersion across traits": _spread(table["estimate"].groupby(kinds, sort=False))}


def _residual_tables(fit: FitState, most: float) -> dict[str, pd.DataFrame]:
    if fit.assembly.residual_name is None:
        return {}
    residual = extract_Sigma(fit, fit.assembly.residual_name, "total", "auto")
    sd = pd.Series(np.sqrt(np.diag(residual.Sigma)), residual.Sigma.index, name="sigma")
    if len(sd) <= most / 5:
        return {"Residual, with its correlations": pd.concat([sd, residual.R], axis=1)}
    return {"Residual across traits": _spread(sd.groupby(np.full(len(sd), "sigma")))}


def _estimates(fit: FitState, quantity: Quantity, at_boundary: bool | Array) -> pd.DataFrame:
    """A standard error means nothing at a boundary, so it is left blank there."""
    errors = np.where(at_boundary, np.nan, standard_errors(fit, quantity))
    return pd.DataFrame({"estimate": quantity.value(fit.x), "std err": errors}, quantity.index)


def _spread(groups: "pd.api.typing.SeriesGroupBy") -> pd.DataFrame:
    return groups.agg(["count", "min", "median", "max"]).rename(columns={"count": "traits"})


def _notes(fit: FitState) -> list[str]:
    problem = fit.problem
    training = fit.assembly.training
    notes = []
    for family, traits in problem.families:
        if family.normal and not problem.with_sigma[traits].all() and not problem.residual:
            asked = fit.spec.options.dispersion is None
            notes.append(
                "No residual sigma: " + ("dispersion=None." if asked else "a term gives each cell its own variance.")
            )
    notes += [*_tie_notes(fit), *_weight_notes(fit)]
    if fit.penalised:
        who = "every trait" if len(fit.penalised) == problem.traits else listing(fit.penalised)
        notes.append(
            f"A weak normal prior steadies the slopes and loadings of {who}; the log-likelihood leaves it out."
        )
    if steady := training.traits[training.traits.isin(list(training.constants)) & ~training.unmatched.traits].tolist():
        notes.append(f"Left out for having no variation: {listing(steady)}.")
    notes += training.unmatched.notes
    if training.sheet.dropped:
        notes.append(f"Left out {training.sheet.dropped} rows that lack a covariate or a grouping.")
    if fit.spec.aliasing is not None:
        notes.append(f"Dropped as collinear: {listing(fit.spec.aliasing.names)}.")
    return notes


def _tie_notes(fit: FitState) -> list[str]:
    """What ``dispersion="auto"`` chose, and on what evidence."""
    assembly = fit.assembly
    problem = fit.problem
    ties = fit.assembly.ties
    notes = []
    if assembly.spec.options.dispersion != "auto":
        return []

    def evidence(key: str, against: str) -> str:
        if key not in ties.evidence:
            return ""
        pvalue = ties.evidence[key]
        if np.isnan(pvalue):
            return f" (the data cannot test {against})"
        return f" (test of {against}: p {'< 0.001' if pvalue < 0.001 else f'= {pvalue:.2g}'})"

    for name in sorted({*ties.evidence, *ties.by_trait} & {family.name for family, _ in problem.families}):
        what = "sigma" if name == "gaussian" else "cutpoints"
        choice = "each have their own" if name in ties.by_trait else "share their"
        notes.append(f"The {name} traits {choice} {what}{evidence(name, 'sharing')}.")
    if problem.residual:
        notes.append(
            f"Residuals are correlated{evidence(CORRELATED, 'independence')}; "
            f"see extract_correlations({assembly.residual_name!r})."
        )
    elif np.isfinite(ties.evidence.get(CORRELATED, np.nan)):
        notes.append(f"Residuals are uncorrelated{evidence(CORRELATED, 'independence')}.")
    if CORRELATED in ties.evidence and assembly.training.pairing:
        notes.append(f"Values that agree in {listing(assembly.training.pairing)} were taken as measured together.")
    return notes + pooling_notes(problem, assembly.spec.traits, "auto")


def _weight_notes(fit: FitState) -> list[str]:
    readings = fit.spec.weighting.readings
    notes = []
    for reading, traits in readings.groupby(readings).groups.items():
        whose = "" if len(traits) == len(readings) else f" of {listing(traits)}"
        notes.append(f"The weights{whose} were read as {MEANINGS[reading]}.")
    return notes
