"""The tables and figures that describe a fit. One that a model cannot give is left out, with the reason."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from jsdm.design.random.sources import SpaceOrigin, TreeOrigin
from jsdm.results.fit import Fit, state_of
from jsdm.results.prediction.residuals import residual_cells

MAX_CORRELATED = 500
TABLES = {
    "parameters.csv": "Every parameter, with its standard error and 95% Wald interval",
    "coefficients.csv": "Each trait's whole intercept and slopes, with 95% Wald intervals",
    "correlations.csv": "Correlations between traits at each level, with 95% Wald intervals",
    "loadings.csv": "The traits' loadings on the principal axes of each latent term",
    "scores.csv": "The levels' scores on those axes",
    "random_effects.csv": "The fitted effects of every term",
    "proportions.csv": "Each trait's variance on the link scale, by component",
    "fitted.csv": "Each cell's fitted mean and quantile residual",
    "checks.csv": "The findings behind the verdict",
}
Job = tuple[str, Callable[[], Any]]


def tables(fit: Fit) -> Iterator[Job]:
    """Each table's file name, and a function that makes it."""

    def stacked(make: Callable[[str], pd.DataFrame], names: list[str]) -> pd.DataFrame:
        return pd.concat([make(name) for name in names], keys=names, names=["term", None]).reset_index("term")

    yield "parameters.csv", partial(_parameters, fit)
    if any(state_of(fit).spec.fixed.features):
        yield "coefficients.csv", fit.extract_coefficients
    if names := _correlated(fit):
        yield "correlations.csv", partial(stacked, fit.extract_correlations, names)
    if names := _latent(fit):
        yield "loadings.csv", partial(stacked, lambda n: _rows(fit.extract_ordination(n).loadings, "trait"), names)
        yield "scores.csv", partial(stacked, lambda n: _rows(fit.extract_ordination(n).scores, "level"), names)
    if effects := fit.random_effects:
        yield "random_effects.csv", partial(stacked, lambda name: _cells(effects[name]), list(effects))
    yield "proportions.csv", fit.extract_proportions
    yield "fitted.csv", partial(_fitted, fit)
    yield "checks.csv", partial(_checks, fit)


def figures(fit: Fit) -> Iterator[Job]:
    """Each figure's title, and a function that draws it."""
    for name in _latent(fit):
        yield f"Ordination: {name}", partial(fit.plot_ordination, name)
    if any(state_of(fit).spec.fixed.features):
        yield "Coefficients", fit.plot_coefficients
    if state_of(fit).spec.options.column_data is not None:
        yield "Fourth corner", fit.plot_fourth_corner
    for name in _correlated(fit):
        yield f"Correlations: {name}", partial(fit.plot_correlations, name)
    yield "Variance partitioning", fit.plot_proportions
    for term in state_of(fit).spec.terms:
        if isinstance(term.origin, TreeOrigin):
            yield f"Effects on the tree: {term.name}", partial(fit.plot_tree, term.name)
        if isinstance(term.origin, SpaceOrigin):
            yield f"Spatial field: {term.name}", partial(fit.plot_field, term.name)
    yield "Residuals", fit.plot_residuals


def _latent(fit: Fit) -> list[str]:
    written = (state_of(fit).spec.terms[number] for number in state_of(fit).spec.term_names.modelled)
    return [labels.name for labels in written if labels.term.mode == "latent"]


def _correlated(fit: Fit) -> list[str]:
    pairs = zip(state_of(fit).spec.terms, state_of(fit).problem.terms)
    return [
        labels.name
        for labels, term in pairs
        if term.block.structure.kind != "indep" and 1 < len(labels.labels) <= MAX_CORRELATED
    ]


def _parameters(fit: Fit) -> pd.DataFrame:
    lower, upper = fit.conf_int().to_numpy().T
    table = pd.DataFrame({"estimate": fit.params, "se": fit.bse, "lower": lower, "upper": upper, "p": fit.pvalues})
    return _rows(table, "parameter")


def _checks(fit: Fit) -> pd.DataFrame:
    """A message names only its first few subjects, so all of them go beside it."""
    table = fit.check().table
    return table.assign(subjects=["; ".join(map(str, subjects)) for subjects in table["subjects"]])


def _fitted(fit: Fit) -> pd.DataFrame:
    """A row for each cell, beside the columns that say which cell it is."""
    frame = state_of(fit).assembly.frame
    training = state_of(fit).assembly.training
    wanted = [*training.needs.groupings, *([] if state_of(fit).spec.graph.wide else [state_of(fit).spec.options.trait])]
    table = frame[[name for name in dict.fromkeys(wanted) if name in frame]].reset_index(drop=True)
    table = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row")).reset_index(allow_duplicates=True)
    if state_of(fit).spec.graph.wide:
        table = table.merge(pd.DataFrame({"trait": training.traits}), how="cross")
    first_copy = np.unique(residual_cells(state_of(fit)), return_index=True)[1]
    residuals = fit.residuals(seed=0).to_numpy()[first_copy]
    cells = pd.DataFrame({"fitted": fit.fittedvalues.to_numpy(), "residual": residuals})
    return pd.concat([table, cells], axis=1)


def _rows(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """A table with its labels as its first column."""
    labels = [":".join(map(str, label)) if isinstance(label, tuple) else label for label in table.index]
    return table.set_axis(pd.Index(labels, name=name)).reset_index()


def _cells(effects: pd.DataFrame) -> pd.DataFrame:
    levels = _rows(effects.iloc[:, :0], "level")
    cells = levels.merge(pd.DataFrame({"coefficient": effects.columns}), how="cross")
    return cells.assign(effect=effects.to_numpy().ravel())
