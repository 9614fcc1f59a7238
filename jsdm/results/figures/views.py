"""Choose and arrange what the figures of a fit show."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.engine import linear_predictor, posterior_map
from jsdm.errors import JsdmError, suggestion
from jsdm.inputs.labels import Labels, match_labels, select_labels
from jsdm.results.covariates.coefficients import level_effects, trait_coefficients
from jsdm.results.covariates.grid import gradient_table
from jsdm.results.prediction.cells import training_series
from jsdm.results.prediction.predict import prediction_table, warn_of_inflation
from jsdm.results.state import FitState

_RESPONSES = 12


def chosen(wanted: Labels, available: Iterable[Hashable], option: str) -> pd.Index:
    """The labels that an option asks for, in its order."""
    known = pd.Index(available).unique()
    return known[select_labels(wanted, known, option)]


def keep(table: pd.DataFrame, column: str, wanted: Labels, option: str) -> pd.DataFrame:
    """The rows of a table that an option asks for, in its order; all of them for None."""
    if wanted is None:
        return table
    place = chosen(wanted, table[column], option).get_indexer(pd.Index(table[column]))
    return table.iloc[np.argsort(place, kind="stable")[(place < 0).sum() :]]


def find_origin(fit: FitState, level: str | None, kind: type, what: str) -> tuple[int, Any]:
    """The term that a level names, among those with one kind of origin, and that origin."""
    among = [i for i, labels in enumerate(fit.spec.terms) if isinstance(labels.origin, kind)]
    number = fit.spec.term_names.find(level, among, what)
    return number, fit.terms[number].labels.origin


def named_term(fit: FitState, level: str) -> int:
    """The one term that a level names. Beside lme4's bare bars, that is the term with a keyword."""
    tiers = fit.spec.term_names
    with_keyword = [i for i in tiers.matching(level) if fit.terms[i].labels.term.mode]
    return tiers.find(level, with_keyword or None)


def axis_positions(axes: Any, count: int) -> list[int]:
    """Two of a term's axes, counted from 0, or its only one."""
    if count == 1 and np.array_equal(axes, (1, 2)):
        return [0]
    if np.shape(axes) != (2,) or axes[0] == axes[1] or not set(axes) <= set(range(1, count + 1)):
        raise JsdmError(f"axes={axes!r} must be two different numbers from 1 to the term's rank, {count}.")
    return [int(axis) - 1 for axis in axes]


def effect_panels(
    fit: FitState, number: int | None, covariates: Labels, traits: Labels, alpha: float
) -> tuple[pd.DataFrame, str]:
    """The coefficients, or the effects of a term on the rows, with their `row` and `panel`; and what they are."""
    if number is not None and not fit.terms[number].term.on_traits:
        table = keep(level_effects(fit, number, alpha), "covariate", covariates, "covariates")
        table = keep(table, "trait", traits, "traits")
        panels = table["covariate"]
        if len(fit.traits) > 1 and (table["trait"] != "").all():
            slopes = (panels != "Intercept").any()
            panels = table["trait"].astype(str) + (": " + panels if slopes else "")
        return table.assign(row=table["level"], panel=panels), "Random effect"
    table = trait_coefficients(fit, alpha)
    varies = table.groupby("covariate")["estimate"].transform("nunique") > 1
    if covariates is None:
        slopes = table["covariate"] != "Intercept"
        table = table[next(rows for rows in (varies & slopes, slopes, ~slopes) if rows.any())]
    table = keep(keep(table, "trait", traits, "traits"), "covariate", covariates, "covariates")
    if number is None and not varies[table.index].any():
        table = table.drop_duplicates("covariate")
        return table.assign(
            row=table["covariate"], panel="Shared by all traits" if len(fit.traits) > 1 else ""
        ), "Coefficient"
    return table.assign(row=table["trait"], panel=table["covariate"]), "Coefficient"


def response_panels(fit: FitState, along: str, traits: Labels, alpha: float) -> tuple[pd.DataFrame, str | None]:
    """Predictions along a covariate, with their `x` and `panel`; and a note if only some traits were picked."""
    own = [labels.name for labels, term in zip(fit.spec.terms, fit.problem.terms) if term.on_traits]
    gradient = gradient_table(fit, along, 100)
    found = prediction_table(fit, gradient, on_link=False, re_form=own, se_fit=True, given=None, alpha=alpha)
    names = fit.assembly.training.traits
    note = None
    table = found[["est", "lower", "upper"]].reset_index(drop=True)
    table["x"] = gradient_positions(gradient[along]).repeat(len(names)).array
    table["panel"] = np.tile(names, len(gradient))
    if traits is None and len(names) > _RESPONSES:
        groups = table.groupby("panel")
        # The share of each curve's rise or fall that its band leaves in no doubt.
        clarity = (groups["lower"].max() - groups["upper"].min()) / (groups["est"].max() - groups["est"].min())
        traits = names[names.isin(clarity.fillna(-np.inf).nlargest(_RESPONSES).index)]
        note = f"The {_RESPONSES} of {len(names)} traits with the clearest response"
    table = keep(table, "panel", traits, "traits")
    warn_of_inflation(fit, table["panel"])
    return table, note


def gradient_positions(values: pd.Series) -> pd.Series:
    """Numbers as they are, and anything else as groups in the order given."""
    return values if values.dtype.kind in "iuf" else pd.Series(pd.Categorical(values, list(values)), values.index)


def observations(fit: FitState, along: str) -> pd.DataFrame:
    """Each response `y`, on the scale of the predictions, with its `x` and `panel`."""
    problem = fit.problem
    y = training_series(fit, np.where(problem.observed, problem.y / problem.trials, np.nan), "y").to_numpy()
    return pd.DataFrame({"x": data_column(fit, along), "y": y, "panel": cell_traits(fit)}).dropna()


def fixed_predictor(fit: FitState) -> pd.Series:
    """Each cell's eta without random effects, in the order of `fittedvalues`."""
    eta = linear_predictor(fit.problem, posterior_map(fit.problem), fit.x)
    return training_series(fit, eta, "Linear predictor, without random effects", np.nan).reset_index(drop=True)


def data_column(fit: FitState, name: Any) -> pd.Series:
    """A column of the data, with a value for each cell in the order of `fittedvalues`."""
    frame = fit.assembly.frame
    if name not in frame.columns:
        raise JsdmError(f"{name!r} is not a column of the data. {suggestion(name, frame.columns)}")
    return frame[name].repeat(len(fit.assembly.training.traits) if fit.spec.graph.wide else 1).reset_index(drop=True)


def cell_traits(fit: FitState) -> pd.Series:
    """The trait of each cell, in the order of `fittedvalues`."""
    training = fit.assembly.training
    codes = np.broadcast_to(training.trait, _cells(fit)[0].shape).ravel()
    return pd.Series(pd.Categorical.from_codes(codes, training.traits))


def level_values(fit: FitState, number: int, given: Any) -> pd.Series:
    """A value for each of a term's levels, from a column of the data or from a Series indexed by level."""
    term = fit.terms[number].term
    index = fit.terms[number].labels.level_index
    if isinstance(given, pd.Series):
        return given.iloc[match_labels(index, given.index, "the levels", "the index of colour=")]
    if not isinstance(given, str):
        raise JsdmError("colour= takes the name of a column of the data, or a Series indexed by the term's levels.")
    row, trait = (part.ravel() for part in _cells(fit))
    placed = (row >= 0) & (trait >= 0)
    groups = data_column(fit, given)[placed].groupby(term.level[(trait if term.on_traits else row)[placed]])
    if groups.obj.dtype.kind in "iuf":
        return groups.mean()
    if (groups.nunique() > 1).any():
        raise JsdmError(
            f"{given!r} differs within a level of the term, so it cannot colour them. Choose another column."
        )
    return groups.first()


def _cells(fit: FitState) -> tuple[Array, ...]:
    placement = fit.assembly.training.sheet.placement
    return np.broadcast_arrays(placement.row, placement.trait)
