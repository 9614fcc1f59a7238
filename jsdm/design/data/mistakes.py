"""Slips in a data table that would fit without complaint, and give a wrong answer."""

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.training import Training
from jsdm.engine import Families
from jsdm.errors import JsdmError, listing, warn
from jsdm.families import Family
from jsdm.formula.graph import TermGraph
from jsdm.inputs.labels import fold_labels, is_total

_CLOSE_TO_ZERO = 5  # this many responses just above zero make it odd that none is zero
_EMPTY_SHARE = 0.1  # fewer empty cells than this may well be lost samples


def refuse_mistakes(graph: TermGraph, frame: pd.DataFrame, training: Training, families: Families) -> None:
    """Look for two spellings of one label, a column of totals among the traits, and absences left out."""
    grid = training.sheet.grid
    for name, column in (grid.by_row | grid.by_trait).items():
        # A Categorical's levels are the user's own choice.
        if isinstance(column, pd.Categorical) and name in frame and frame[name].dtype != "category":
            _refuse_respellings(name, column.categories)
    if graph.wide:
        _refuse_totals(graph, training)
    with_zeros = [(family, traits) for family, traits in families if family.can_be_absent and not family.categorical]
    if sum(len(traits) for _, traits in with_zeros) > 1 and not training.sheet.observed.all():
        _refuse_presences_only(graph, frame, training, with_zeros)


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
    sheet = training.sheet
    named = {node.text for node in graph.response.arguments if node.kind == "name"}
    for trait in sheet.grid.traits:
        if trait not in named and is_total(trait):
            raise JsdmError(
                f"traits() takes in the column {trait!r}, which looks like a total. Add -{trait} to leave it out, "
                f"or {trait} to keep it."
            )


def _refuse_presences_only(
    graph: TermGraph, frame: pd.DataFrame, training: Training, families: list[tuple[Family, Array]]
) -> None:
    """Responses that could be zero but never are, beside empty cells, come from a list of what was seen.

    Counts that are all large need have no zeros, so they must reach down to 1.
    """
    sheet = training.sheet
    traits = np.concatenate([members for _, members in families])
    seen = sheet.observed[traits]
    values = sheet.y[traits][seen]
    empty = int((~seen).sum())
    if empty < _EMPTY_SHARE * seen.size or (values == 0).any():
        return
    amounts = any(family.valid(np.array([0.5]), 1).all() for family, _ in families)
    close_to_zero = len(values) if amounts else int((values == 1).sum())
    problem = (
        f"The responses have no zeros, and {empty:,} of their {seen.size:,} cells are empty, as if only presences "
        "were written down. If the empty cells are absences, fill them with jsdm.to_long(..., fill=0)."
    )
    # Long data that list a cell without a value say that it is unknown.
    unlisted = not graph.wide and len(frame) < sheet.observed.size
    if (unlisted or graph.wide) and close_to_zero >= _CLOSE_TO_ZERO:
        raise JsdmError(f"{problem} If they are unknown, say so with jsdm.to_long(..., fill=np.nan).")
    if unlisted or close_to_zero:
        warn(problem)
