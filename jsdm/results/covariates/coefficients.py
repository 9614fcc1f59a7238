"""Coefficients and random effects as tidy tables with intervals."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.design.fixed.encoding import Feature
from jsdm.engine import Problem, at_targets, join, parameter_variance
from jsdm.errors import JsdmError
from jsdm.inputs.labels import label_text
from jsdm.parallel import engine_context
from jsdm.results.prediction.predict import estimates_root
from jsdm.results.state import FitState
from jsdm.validation import fraction


def trait_coefficients(fit: FitState, alpha: float) -> pd.DataFrame:
    """Each trait's whole coefficient of each covariate: its fixed, fourth-corner, ``lv=`` and random parts together."""
    problem = fit.problem
    fixed = fit.spec.fixed
    varying = {i: labels.encoding for i, labels in enumerate(fit.spec.terms) if problem.terms[i].on_traits}
    driven = {i: labels.lv_covariates for i, labels in enumerate(fit.spec.terms) if labels.lv_covariates}
    features = list(dict.fromkeys(f for part in [fixed, *driven.values(), *varying.values()] for f in part.features))
    if not features:
        raise JsdmError("The model has no coefficients. Pass level= to see a term's random effects.")

    def unit(own: list[Feature]) -> Array:
        return np.array([[float(one == other) for other in features] for one in own]).reshape(len(own), len(features))

    if varying or driven:
        shown, lv_covariates = ({i: unit(part.features) for i, part in parts.items()} for parts in (varying, driven))
        estimate, se = _isolate(fit, np.zeros(len(features), int), unit(fixed.features), shown, lv_covariates)
    else:
        spread = problem.fixed.matrix()
        at = fit.layout.fixed
        variance = spread.multiply(spread @ fit.covariance.matrix[at, at]).sum(axis=1)
        estimate, se = (part.reshape(len(features), -1).T for part in (spread @ fit.x[at], np.sqrt(variance)))
    if (aliasing := fit.spec.aliasing) is not None:
        whole = aliasing.encoding
        cells = fit.assembly.training.sheet.placement.unknown

        def parts_of(coefficients: Array) -> Array:
            places = unit([whole.features[i] for i in whole.feature[coefficients]])
            return np.abs(whole.weights[coefficients]).T @ places > 0

        unknown = parts_of(~aliasing.kept) & (se == 0)
        if cells is not None:
            # A trait that was never seen in some level has no contrast with it, whichever coefficient was dropped.
            unknown |= parts_of(aliasing.involved) & cells.any(axis=1, keepdims=True)
        estimate, se = np.where(unknown, np.nan, [estimate, se])
    index = pd.MultiIndex.from_product([fit.traits, map(feature_name, features)], names=["trait", "covariate"])
    return _with_intervals(index, estimate, se, alpha)


def level_effects(fit: FitState, number: int, alpha: float) -> pd.DataFrame:
    """The effects of a term on the rows, by level, covariate and trait. One that all traits share has the trait ""."""
    term = fit.terms[number].term
    labels = fit.terms[number].labels
    member = np.unique(term.level, return_index=True)[1]
    count = len(labels.encoding.features)
    like = np.tile(member, count)
    shown = {number: np.eye(count).repeat(len(member), axis=1)}
    estimate, se = _isolate(fit, like, 0.0, shown, {number: term.lv_covariates[:, like]})
    traits = pd.Index([""]) if (term.design.weights == 1).all() else fit.traits
    parts = [traits, map(feature_name, labels.encoding.features), labels.level_index.to_flat_index()]
    index = pd.MultiIndex.from_product(parts, names=["trait", "covariate", "level"])
    table = _with_intervals(index, estimate[: len(traits)], se[: len(traits)], alpha)
    reached = term.design.spread(np.ones(len(term.design))).T[: len(traits)] != 0
    return table[reached.repeat(len(member))]


def corner_coefficients(fit: FitState) -> list[int]:
    """The places of the fixed effects that multiply a covariate with an attribute of the traits."""
    fixed = fit.spec.fixed
    grid = fit.assembly.training.sheet.grid
    mixed = {
        product: any(map(grid.on_traits, product.factors)) and not any(map(grid.is_trait, product.factors))
        for product in set(fixed.products)
    }
    return [at for at, product in enumerate(fixed.products) if mixed[product] and fixed.features[fixed.feature[at]]]


def fourth_corner(fit: FitState, alpha: float) -> pd.DataFrame:
    """The coefficients of products of a covariate and an attribute of the traits."""
    fixed = fit.spec.fixed
    found = {}
    for at in corner_coefficients(fit):
        feature = fixed.features[fixed.feature[at]]
        attribute = f":{fixed.names[at]}:"
        for part in _parts(feature):
            attribute = attribute.replace(f":{part}:", ":", 1)
        found[at] = attribute[1:-1], feature_name(feature)
    if not found:
        raise JsdmError(
            "The model has no fourth-corner term. Pass the traits' attributes as column_data=, and multiply them "
            "with covariates in the formula, as in shared(x) + x:size + (0 + x | trait)."
        )
    index = pd.MultiIndex.from_tuples(found.values(), names=["attribute", "covariate"])
    where = list(found)
    return _with_intervals(index, fit.x[where], np.sqrt(fit.covariance.matrix.diagonal()[where]), alpha)


def blank_rows(problem: Problem, like: Array) -> Problem:
    """Copies of some rows, without their responses or offsets."""
    rows = problem.take(like)
    return replace(rows, observed=np.zeros(rows.y.shape, bool), offset=0)


def _centred(fit: FitState, number: int, features: Array) -> Array:
    """Made-up values of a term's features, as its design would hold them."""
    encoding = fit.terms[number].labels.encoding
    if encoding.centres is None:
        return features
    return features - np.outer(encoding.centres, features[encoding.features.index(frozenset())])


def _isolate(
    fit: FitState, like: Array, fixed: Any, shown: dict[int, Array], lv_covariates: dict[int, Array]
) -> tuple[Array, Array]:
    """Eta and its standard error at made-up rows, which have only these features of the fixed part and of some terms.

    Read as predictions, effects get errors that cover both the parameters and the random effects.
    """
    rows = blank_rows(fit.problem, like)
    terms = []
    for i, term in enumerate(rows.terms):
        design = replace(term.design, features=_centred(fit, i, shown[i])) if i in shown else term.design
        level = term.level if i in shown or term.on_traits else np.full(len(like), -1)
        terms.append(
            replace(
                term, design=design, level=level, lv_covariates=lv_covariates.get(i, np.zeros(term.lv_covariates.shape))
            )
        )
    features = np.zeros(rows.fixed.features.shape) + fixed
    rows = rows.with_rows(replace(rows.fixed, features=features), tuple(terms))
    with engine_context():
        forecast = at_targets(join(fit.problem, rows, frozenset(range(len(terms))) - set(shown)), fit.x)
        return forecast.mean, np.sqrt(forecast.variance + parameter_variance(forecast, estimates_root(fit)))


def _parts(feature: Feature) -> list[str]:
    return sorted(label_text(factor.names[reduced][column]) for factor, reduced, column in feature)


def feature_name(feature: Feature) -> str:
    """What tables and figures call a covariate."""
    return ":".join(_parts(feature)) or "Intercept"


def _with_intervals(index: pd.MultiIndex, estimate: Array, se: Array, alpha: float) -> pd.DataFrame:
    fraction("alpha", alpha)
    estimate = estimate.ravel()
    se = se.ravel()
    half = special.ndtri(1 - alpha / 2) * se
    columns = {"estimate": estimate, "se": se, "lower": estimate - half, "upper": estimate + half}
    return pd.DataFrame(columns, index).reset_index()
