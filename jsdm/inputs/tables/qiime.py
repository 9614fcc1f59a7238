"""QIIME's metadata sheets, whose rows ``#q2:types`` and ``#q2:missing`` say how to read each column."""

import re
from dataclasses import replace

import numpy as np

from jsdm.arrays import Array
from jsdm.inputs.tables.sheets import Sheet
from jsdm.inputs.tables.values import Cells

_TYPES = "#q2:types"
_MISSING = "#q2:missing"
_INSDC_TERMS = ("not applicable", "missing", "not collected", "not provided", "restricted access")
_ID_HEADING = re.compile(r"#sample ?id|sample-id|feature-id", re.IGNORECASE)


def is_id_heading(name: str) -> bool:
    """Whether the first column has a name that marks a QIIME sheet, in which any row after a hash is a comment."""
    return _ID_HEADING.fullmatch(name) is not None


def find_directives(sheet: Sheet, rows: Array) -> dict[str, int]:
    """The row of each directive among the given rows."""
    found = rows[np.strings.startswith(sheet.cells[rows, 0], "#q2:")].tolist()
    return {sheet.cells[row, 0]: row for row in found if sheet.cells[row, 0] in (_TYPES, _MISSING)}


def categorical_columns(sheet: Sheet, directives: dict[str, int], places: dict[str, int]) -> list[str]:
    """The columns that are declared to be categories."""
    return _declared(sheet, directives.get(_TYPES), places, "categorical")


def without_missing_terms(
    sheet: Sheet, directives: dict[str, int], places: dict[str, int], columns: dict[str, Cells]
) -> dict[str, Cells]:
    """The columns with blanks for terms such as ``not collected``, where the sheet declares that vocabulary."""
    columns = dict(columns)
    for name in _declared(sheet, directives.get(_MISSING), places, "insdc:missing"):
        texts = columns[name].texts.copy()
        texts[[text in _INSDC_TERMS for text in texts.tolist()]] = ""
        columns[name] = replace(columns[name], texts=texts)
    return columns


def _declared(sheet: Sheet, row: int | None, places: dict[str, int], value: str) -> list[str]:
    if row is None:
        return []
    return [name for name, column in places.items() if sheet.cells[row, column].lower() == value]
