"""The rows of a delimited text file, and which of the usual separators splits them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice
from typing import NamedTuple, TextIO

from jsdm.errors import JsdmError
from jsdm.inputs.labels import is_species_heading
from jsdm.inputs.tables.values import MISSING, are_numbers, is_number

SPACES = " "
_SEPARATORS = ("\t", ";", ",", "|")  # The earlier wins a tie, as it is less likely to stand inside a cell.
_SAMPLE_LINES = 200
_SAMPLE_COLUMNS = 50


class Row(NamedTuple):
    """A row's first line in the file, its fields, and whether it opens with a quote, as R's row names do."""

    line: int
    fields: list[str]
    quoted: bool = False


class _Split(NamedTuple):
    """How much of a table one separator makes of a text, judged on its longest run of equally wide rows.

    Attributes
    ----------
    named_numbers
        The columns that have a name above numbers.
    rows
        The length of the run.
    """

    named_numbers: int = 0
    rows: int = 0


def split_rows(text: TextIO, separator: str) -> Iterator[Row]:
    """The rows of a text. Where spaces separate the fields, any run of spaces and tabs is one separator."""
    lines_of_row: list[str] = []

    def lines() -> Iterator[str]:
        for line in text:
            lines_of_row.append(line)
            yield line.replace("\t", " ").strip() + "\n" if separator == SPACES else line

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for fields in reader:
            if separator == SPACES and fields[:1] == ["#"]:  # The space after a comment's hash separates nothing.
                fields[:2] = [" ".join(fields[:2])]
            yield Row(number, fields, lines_of_row[0].startswith('"'))
            number = reader.line_num + 1
            lines_of_row.clear()
    except csv.Error as error:
        raise JsdmError(f"Line {number} has a stray or unclosed quote ({error}). Mend it.") from None


def find_separator(text: TextIO) -> str:
    """The separator that splits the header and the rows alike.

    Counting separators is not enough: a lineage such as ``k__A;p__B;c__C`` has many, but its header has none.
    """
    samples = {separator: _sample(text, separator) for separator in (*_SEPARATORS, SPACES)}
    if _is_one_column_of_numbers(samples[";"]):
        return ";"  # which leaves decimal commas whole
    runs = {separator: _longest_run(rows) for separator, rows in samples.items()}
    splits = {separator: _Split(_named_numbers(run), len(run)) for separator, run in runs.items()}
    best = max(_SEPARATORS, key=lambda separator: splits[separator])
    if not splits[best].named_numbers and _is_list_of_species(samples["\t"]):
        return "\t"  # which leaves lineages whole
    # Spaces also stand inside names and labels, so they must account for more of the file than any other separator.
    spaced = splits[SPACES]
    has_more_names = spaced.named_numbers > splits[best].named_numbers
    is_only_table = not splits[best].named_numbers and _is_whole_table(runs[SPACES], samples[SPACES])
    if not runs["\t"] and spaced.rows > splits[best].rows and (has_more_names or is_only_table):
        return SPACES
    return best if splits[best].rows else ","


def _sample(text: TextIO, separator: str) -> list[Row]:
    """The first rows that hold anything, as far as this separator can read them."""
    rows = []
    try:
        for row in islice(split_rows(text, separator), _SAMPLE_LINES):
            if any(row.fields):
                rows.append(row)
    except JsdmError:
        pass  # Quotes are stray under a wrong separator. Under the right one, the full reading reports them.
    text.seek(0)
    return rows


def _is_one_column_of_numbers(rows: list[Row]) -> bool:
    """Whether lines such as ``1,5`` are one number each, and not a row's number followed by a value."""
    if len(rows) < 2 or any(len(row.fields) > 1 for row in rows) or re.search("[,\t]", rows[0].fields[0]):
        return False
    cells = [row.fields[0] for row in rows[1:]]
    numbered = all(re.match(f"{place}[, ]", cell) for place, cell in enumerate(cells, 1))
    return are_numbers(cells) and not numbered


def _is_list_of_species(rows: list[Row]) -> bool:
    """Whether a heading such as ``taxon`` stands alone, directly above rows that have no tab."""
    if len(rows) < 2 or any(len(row.fields) > 1 for row in rows):
        return False
    return is_species_heading(rows[0].fields[0]) and rows[1].line == rows[0].line + 1


def _longest_run(rows: list[Row]) -> list[list[str]]:
    """The most consecutive rows of one width, from two fields up, with a header that lacks a field for row names."""
    widths = Counter(len(row.fields) for row in rows if len(row.fields) > 1 and not row.fields[0].startswith("#"))
    if not widths:
        return []
    width = max(widths, key=lambda width: (widths[width], width))
    table = [row.fields for row in rows if len(row.fields) == width or not row.fields[0].startswith("#")]
    places = groupby(range(len(table)), key=lambda place: len(table[place]) == width)
    longest = max((list(run) for fits, run in places if fits), key=len)
    run = [table[place] for place in longest]
    above = table[longest[0] - 1] if longest[0] else []
    if len(above) == width - 1 and len({fields[0] for fields in run}) == len(run):
        with_header = [["", *above], *run]
        if _named_numbers(with_header) > _named_numbers(run) or (width > 2 and not _named_numbers(run)):
            return with_header
    return run


def _named_numbers(run: list[list[str]]) -> int:
    """The columns that start with a name and end in numbers. Titles and units may lie between."""
    columns = islice(zip(*run), _SAMPLE_COLUMNS)
    lower_half = max(len(run) // 2, 1)
    return sum(
        any(cell not in MISSING and not is_number(cell.strip()) for cell in column[:lower_half])
        and are_numbers(column[lower_half:])
        for column in columns
    )


def _is_whole_table(run: list[list[str]], rows: list[Row]) -> bool:
    """Whether every line fits, and is no mere phrase: it has quotes, or some column holds numbers."""
    lines = [row for row in rows if not row.fields[0].startswith("#")]
    if not run:
        return False
    if all(row.quoted for row in lines):
        return True
    return len(run) >= len(lines) and len(run[0]) == len(lines[-1].fields) and any(map(are_numbers, zip(*run[1:])))
