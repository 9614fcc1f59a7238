"""Which row of a sheet holds the column names, and what those are."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError, warn
from jsdm.inputs.labels import heads_labels
from jsdm.inputs.tables.qiime import find_directives
from jsdm.inputs.tables.sheets import Sheet
from jsdm.inputs.tables.values import MISSING, are_numbers, clean_text, is_number

_SEARCHED_ROWS = 100
_COMPARED_ROWS = 5
# A hash opens a comment, unless it numbers a sample, as in #12, or spells a spreadsheet error, as in #N/A or #REF!.
_HASH = re.compile(r"#(?!\d|N/A$|[A-Z/0]+[!?]$)")


@dataclass(frozen=True)
class Header:
    """A name for each column of a sheet, empty where it has none, and the first and last row that gave the names."""

    names: list[str]
    first: int
    last: int


def hashed_rows(sheet: Sheet) -> Array:
    """Which rows start as comments do. So do some headers, such as ``#OTU ID``, and some labels."""
    hashed = np.strings.startswith(sheet.cells[:, 0], "#")
    hashed[hashed] = [_HASH.match(text) is not None for text in sheet.cells[hashed, 0].tolist()]
    return hashed


def find_header(sheet: Sheet, rows: Array) -> int:
    """The row of column names, among the `rows` that hold anything."""
    is_hashed = hashed_rows(sheet)[rows]
    plain = rows[~is_hashed][:_SEARCHED_ROWS]
    if not len(plain):
        return int(rows[0])
    plain = _without_ragged_titles(sheet, plain)
    counts = sheet.filled[plain].sum(axis=1)
    used = np.flatnonzero(sheet.filled[plain].any(axis=0))
    # A title fills few cells. A header names every column past the first, or else most of them.
    wide = sheet.filled[np.ix_(plain, used[1:])].all(axis=1) | (counts > max(2, len(used) / 2))
    place = int(wide.argmax())
    row = int(plain[place])
    below = plain[place + 1 :]
    named = _names_numbers(sheet, row, below)
    hashed = rows[is_hashed & (rows < row)]
    hashed = hashed[sheet.filled[hashed].sum(axis=1) > len(used) / 2]
    hashed = np.setdiff1d(hashed, list(find_directives(sheet, hashed).values()))
    if len(hashed) and len(used) > 1 and not named and _outranks(sheet, int(hashed[-1]), row):
        return int(hashed[-1])
    if place and not named and _lacks_row_names(sheet, int(plain[place - 1]), row, below):
        return int(plain[place - 1])
    # Below a row that could be a header with gaps, only names over numbers mark the real one.
    rivals = plain[:place][counts[:place] > 1]
    if len(rivals) and not (named or heads_labels(sheet.cells[row, used[0]])):
        raise _unclear(sheet, int(rivals[-1]), row)
    return row


def read_header(sheet: Sheet, row: int) -> Header:
    """The names in a row, with those of the tiers above or below it where a workbook's merged cells group columns."""
    first = row
    last = row
    while _heads_groups(sheet, last) and not _has_values(sheet, last + 1, last):
        last += 1
    while first and any(merge.bottom == first - 1 and merge.right > merge.left for merge in sheet.merges):
        first -= 1
    tiers = [_spread(sheet, tier) for tier in range(last, first - 1, -1)]
    names = tiers[0]
    top = last
    for place, upper in enumerate(tiers[1:], 1):
        tier = last - place
        if tier < row and sheet.filled[tier].sum() == 1 and len(set(filter(None, names))) == sum(map(bool, names)):
            break  # a title
        repeats = Counter(names)
        joined = [
            f"{group} {name}".strip() if not name or (repeats[name] > 1 and group != name) else name
            for group, name in zip(upper, names)
        ]
        top = tier if joined != names else top
        names = joined
    return Header(names, top, last)


def check_not_data(sheet: Sheet, row: int, body: Array) -> None:
    """In a file without a header, the first row of data would pass for one. But years and sites are numbers too."""
    below = sheet.cells[body[:_COMPARED_ROWS]].T.tolist()
    used = [column for column, texts in enumerate(below) if any(texts)]
    label = sheet.cells[row, used[0]]
    heads = _above_numbers(sheet, row, body)
    if not label or heads_labels(label) or not heads or not all(map(is_number, heads)):
        return
    problem = f"Line {sheet.describe(row)} has numbers where the column names should be."
    remedy = (
        f"If it is data, add a line of names above it; if those are the names, say so with header={sheet.lines[row]}."
    )
    if _form(label) in map(_form, below[used[0]]):
        raise JsdmError(f"{problem} {remedy}")
    warn(f"{problem} {remedy}")


def _without_ragged_titles(sheet: Sheet, rows: Array) -> Array:
    """The rows from the first of the usual width, if that is a header. A title may hold separators of its own."""
    fields = sheet.fields[rows]
    usual = Counter(fields[::-1].tolist()).most_common(1)[0][0]
    first = int((fields == usual).argmax())
    is_header = sheet.filled[rows[first], 0] and _names_numbers(sheet, rows[first], rows[first + 1 :])
    return rows[first:] if is_header else rows


def _outranks(sheet: Sheet, hashed: int, row: int) -> bool:
    """Whether a row such as ``#OTU ID, ...`` is the header, and not a remark above a header of years or of text."""
    if sheet.fields[hashed] != sheet.fields[row] or heads_labels(sheet.cells[row, 0]):
        return False
    is_prose = sheet.cells[hashed, 0].startswith("# ")
    return not is_prose or any(map(is_number, sheet.cells[row].tolist()))


def _lacks_row_names(sheet: Sheet, above: int, row: int, below: Array) -> bool:
    """Whether the line above is a header from R's write.table, which gives the row names no field, or a title."""
    count = sheet.fields[above]
    if sheet.lines[row] > sheet.lines[above] + 1 or sheet.filled[above].sum() < count:
        return False
    if (sheet.fields[[row, *below]] != count + 1).any() or heads_labels(sheet.cells[row, 0]):
        return False
    if count > 1 or (sheet.quoted[above] and sheet.quoted[row]):
        return True
    forms = sheet.cells[below[:_COMPARED_ROWS]].T.tolist()
    alike = [_form(text) in map(_form, texts) for text, texts in zip(sheet.cells[row].tolist(), forms) if text]
    is_phrase = " " in sheet.cells[above, 0]
    if all(alike) or (any(alike) and not is_phrase):
        return True
    if is_phrase and not any(alike):
        return False
    raise _unclear(sheet, above, row)


def _names_numbers(sheet: Sheet, row: int, below: Array) -> bool:
    """Whether a row has more words than numbers above the columns of numbers."""
    heads = _above_numbers(sheet, row, below)
    return 2 * sum(map(is_number, heads)) < len(heads)


def _above_numbers(sheet: Sheet, row: int, below: Array) -> list[str]:
    """What a row holds above the columns of numbers."""
    columns = sheet.cells[below[:_COMPARED_ROWS]].T.tolist()
    cells = sheet.cells[row].tolist()
    return [text for text, texts in zip(cells, columns) if text not in MISSING and are_numbers(texts)]


def _form(text: str) -> str:
    """What the cells of one column share: ``s1`` has the form of ``s12``, and any number that of any other."""
    return "0" if is_number(text) else re.sub(r"\d+", "0", text)


def _heads_groups(sheet: Sheet, row: int) -> bool:
    """Whether a merged cell reaches below a row, or spans several cells of the next."""
    if row + 1 == len(sheet.cells):
        return False
    return any(
        merge.bottom > row or sheet.filled[row + 1, merge.left : merge.right + 1].sum() > 1
        for merge in sheet.merges
        if merge.top <= row <= merge.bottom
    )


def _has_values(sheet: Sheet, row: int, above: int) -> bool:
    """Whether a row has a label of its own in the first column, and is not names over numbers, as a tier would be."""
    first = int(sheet.filled[above : row + 1].any(axis=0).argmax())
    if not sheet.filled[row, first] or sheet.cells[row, first] == sheet.cells[above, first]:
        return False
    return sheet.filled[above, first] and not _names_numbers(sheet, row, np.arange(row + 1, len(sheet.cells)))


def _spread(sheet: Sheet, row: int) -> list[str]:
    """A row's text, with that of a merged cell in each of its columns that is in use."""
    texts = [clean_text(text) for text in sheet.cells[row].tolist()]
    for merge in sheet.merges:
        if merge.top <= row <= merge.bottom:
            for column in range(merge.left + 1, merge.right + 1):
                texts[column] = texts[merge.left] if sheet.filled[row:, column].any() else ""
    return texts


def _unclear(sheet: Sheet, upper: int, lower: int) -> JsdmError:
    return JsdmError(
        f"The column names may be on line {sheet.lines[upper]} or on line {sheet.lines[lower]}. "
        "Name every column, or give the line with header=."
    )
