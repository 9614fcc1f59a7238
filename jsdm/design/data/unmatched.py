"""What ``missing="drop"`` leaves out because a tree, a pedigree, a matrix or `column_data` lacks it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.reading import RequiredColumns, attribute_table, read_column
from jsdm.design.options import Options
from jsdm.design.random.sources import Origin, absent_labels
from jsdm.errors import listing, warn
from jsdm.formula.graph import TermGraph
from jsdm.inputs.frames import codes_of
from jsdm.inputs.labels import label_text

_NAMED = 20


class Unmatched(NamedTuple):
    """Masks of the input's rows and of the traits, and a sentence for each source that names what it lacks."""

    rows: Array
    traits: Array
    notes: list[str]


def find_unmatched(
    graph: TermGraph,
    origins: list[Origin],
    frame: pd.DataFrame,
    traits: pd.Index,
    needs: RequiredColumns,
    options: Options,
    wanted: Array,
) -> Unmatched:
    """Find the levels and traits that cannot be placed, and warn of those that have `wanted` rows."""
    found = Unmatched(np.zeros(len(frame), bool), np.zeros(len(traits), bool), [])

    def leave_out_traits(lacking: Array, reason: str) -> None:
        if (lacking & ~found.traits).any():
            found.notes.append(f"Left out {lacking.sum()} traits that {reason}: {_named(traits[lacking])}.")
        found.traits[lacking] = True

    for term, origin in zip(graph.terms, origins):
        name = term.grouping[0].text
        if origin.members is None:
            continue
        if name in (options.trait, "trait"):
            leave_out_traits(origin.lacks(traits), f"the source of {term.keyword}() lacks")
        elif name in frame.columns:
            codes, labels = codes_of(read_column(frame, name))
            lacking = np.append(origin.lacks(labels), False)[codes]
            if (lost := lacking & wanted & ~found.rows).any():
                levels = labels[np.unique(codes[lost])]
                found.notes.append(
                    f"Left out {lost.sum()} rows, of {len(levels)} levels of {name!r} that the source of "
                    f"{term.keyword}() lacks: {_named(levels)}."
                )
            found.rows[lacking] = True
    if options.column_data is not None:
        table = attribute_table(options.column_data, frame.columns)
        described = table[table.columns.intersection(needs.names)].dropna().index
        leave_out_traits(absent_labels(traits, described), "column_data does not describe in full")
    for note in found.notes:
        warn(note)
    return found


def _named(labels: pd.Index) -> str:
    return listing(map(label_text, labels), _NAMED)
