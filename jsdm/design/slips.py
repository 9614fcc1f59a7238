"""Slips in a data table that would fit without complaint, and give a wrong answer."""

import pandas as pd

from jsdm.design.distributions import Families
from jsdm.design.training import Training
from jsdm.errors import JsdmError, listing, warn
from jsdm.formula.graph import TermGraph
from jsdm.inputs.labels import fold_labels, is_total

_COUNTS = ("poisson", "nbinom1", "nbinom2", "zi_poisson", "zi_nbinom2")


def refuse_slips(graph: TermGraph, frame: pd.DataFrame, training: Training, families: Families) -> None:
    """Look for two spellings of one label, a column of totals among the traits, and absences left out."""
    grid = training.sheet.grid
    for name, column in (grid.by_row | grid.by_trait).items():
        # A Categorical's levels are the user's own choice.
        if isinstance(column, pd.Categorical) and name in frame and frame[name].dtype != "category":
            _refuse_respellings(name, column.categories)
    if graph.wide:
        _refuse_totals(graph, training)
    counted = [trait for family, traits in families if family.name in _COUNTS for trait in traits]
    if len(counted) > 1 and not training.sheet.observed.all():
        _refuse_presences_only(graph, frame, training, counted)


def _refuse_respellings(name: str, labels: pd.Index) -> None:
    if labels.inferred_type != "string":
        return
    folded = pd.Index(fold_labels(labels.tolist()))
    if not folded.is_unique:
        alike = labels[folded == folded[folded.duplicated()][0]]
        raise JsdmError(
            f"Column {name!r} has {listing(alike)}, which look like one label. Spell them alike or, if they do "
            "differ, make the column categorical."
        )


def _refuse_totals(graph: TermGraph, training: Training) -> None:
    sheet, named = training.sheet, {node.text for node in graph.response.arguments if node.kind == "name"}
    for trait in sheet.grid.traits:
        if trait not in named and is_total(trait):
            raise JsdmError(
                f"traits() takes in the column {trait!r}, which looks like a total. Add -{trait} to leave it out, "
                f"or {trait} to keep it."
            )


def _refuse_presences_only(graph: TermGraph, frame: pd.DataFrame, training: Training, counted: list[int]) -> None:
    """Counts that reach down to 1 but never to 0, beside empty cells, come from a list of what was seen."""
    sheet = training.sheet
    empty = ~sheet.observed[counted]
    if not empty.any() or any((sheet.y[trait] == 0).any() for trait in counted):
        return
    ones = sum(int((sheet.y[trait][sheet.observed[trait]] == 1).sum()) for trait in counted)
    problem = (
        f"The counts have no zeros, and {empty.sum():,} of their {empty.size:,} cells are empty, as if only presences "
        "were written down. If the empty cells are absences, fill them with jsdm.to_long(..., fill=0)."
    )
    unlisted = not graph.wide and len(frame) < sheet.observed.size
    if unlisted and ones >= 5:
        raise JsdmError(f"{problem} If they are unknown, say so with jsdm.to_long(..., fill=np.nan).")
    if unlisted or ones:
        warn(problem)
