"""What the text in a table's cells means: numbers in either decimal convention, truth values, labels or gaps."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.errors import JsdmError
from jsdm.inputs.labels import is_identifier

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", ".", "-", "\N{EN DASH}", "\N{EM DASH}")
_INVISIBLE = re.compile("[\0\u200b\u200e\u200f\ufeff]")
_TRUTH = {"true": True, "false": False}


def _numbers(point: str, thousands: str) -> re.Pattern[str]:
    """Any count of numbers, one to a line."""
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+(?:[{point}]\d*)?"
    plain = rf"(?:\d+(?:[{point}]\d*)?|[{point}]\d+)(?:e[-+]?\d+)?"
    return re.compile(rf"(?:[-+]?(?:{plain}|{grouped}|inf|infinity)\n)*+", re.IGNORECASE | re.ASCII)


_NUMBERS = {".": _numbers(".", ","), ",": _numbers(",", ".")}
# A number would lose the zeros of "007" and the last digits of a long tag.
_CODE = re.compile(r"^(?:0\d+|\d{16,})$", re.MULTILINE)
_WHOLE = re.compile(r"^[1-9]\d{0,2}$", re.MULTILINE)
_PADDED_THOUSANDS = re.compile(r"\.\d\d0$", re.MULTILINE)


def clean_text(text: str) -> str:
    """Text without invisible marks or stray spaces, and with accents composed, so that what looks equal is equal."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def is_number(text: str) -> bool:
    """Whether the text is a number in either decimal convention."""
    return bool(_marks(_lines([text])))


def are_numbers(texts: Iterable[str]) -> bool:
    """Whether some of the texts are numbers, and the others missing."""
    known = [text for text in map(str.strip, texts) if text not in MISSING]
    return bool(known) and all(map(is_number, known))


@dataclass(frozen=True, eq=False)
class Cells:
    """A column's texts and, in a workbook, which of them it holds as numbers."""

    texts: Array
    stored: Array | None = None


@dataclass(frozen=True, eq=False)
class _Texts:
    """A column as its distinct texts, one to a line, and the decimal marks under which all of them are numbers."""

    codes: Array
    labels: str
    digits: str
    marks: str


def read_columns(
    columns: dict[str, Cells],
    separator: str | None,
    decimal: str | None,
    missing: Collection[str],
    categorical: Collection[str],
) -> dict[str, Any]:
    """Columns of text as numbers, truth values or labels. They are read together, as they share a decimal mark."""
    texts = {name: _distinct(_without_marks(cells), missing) for name, cells in columns.items()}
    evident = {column.marks for name, column in texts.items() if len(column.marks) == 1 and name not in categorical}
    # The code -999 also marks -999.0 as missing.
    codes_for_gaps = [float(text) for text in missing if re.fullmatch(r"-?\d+(\.\d+)?", text)]
    result = {}
    for position, (name, column) in enumerate(texts.items()):
        numbers = None
        if decimal and column.marks and decimal not in column.marks and position and name not in categorical:
            raise JsdmError(f"Column {name!r} has numbers whose decimal mark is not {decimal!r}. Write them alike.")
        if column.marks and not _CODE.search(column.digits) and (not decimal or decimal in column.marks):
            mark = decimal or ("" if name in categorical else _decimal_mark(name, column, evident, separator))
            numbers = _parse(column.digits, mark or column.marks[0])
            # Plots 1.1 and 1.10 are two plots.
            labelling = position == 0 or name in categorical or is_identifier(name)
            if labelling and len(np.unique(numbers)) < len(numbers) and re.search(r"[.,]\d*[1-9]0+\n", column.digits):
                numbers = None
        if numbers is None:
            cells = columns[name]
            result[name] = _labels(column if cells.stored is None else _distinct(cells.texts, missing))
        else:
            result[name] = _expand(np.where(np.isin(numbers, codes_for_gaps), np.nan, numbers), column.codes)
        if name in categorical:
            result[name] = as_categories(result[name])
    return result


def as_categories(values: Any) -> pd.Categorical:
    """Values as categories. Whole numbers stay whole beside a gap."""
    return pd.Categorical(pd.Series(values).convert_dtypes().tolist())


def _without_marks(cells: Cells) -> Array:
    """The texts, with a workbook's number 2.217 as 2217e-3, so that only the text "2.217" has a mark to interpret."""
    if cells.stored is None:
        return cells.texts
    texts = cells.texts.copy()
    for row in np.flatnonzero(cells.stored & (np.strings.find(texts, ".") >= 0)).tolist():
        sign, digits, exponent = Decimal(texts[row]).as_tuple()
        texts[row] = f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return texts


def _lines(texts: Iterable[str]) -> str:
    """Texts one to a line, with full-width digits, fixed spaces and typeset minus signs made plain."""
    joined = "\n".join([*texts, ""])
    return joined if joined.isascii() else unicodedata.normalize("NFKC", joined).replace("\N{MINUS SIGN}", "-")


def _marks(digits: str) -> str:
    return "".join(mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(digits))


def _distinct(cells: Array, missing: Collection[str]) -> _Texts:
    numbering: dict[str, int] = {}
    codes = np.array([numbering.setdefault(text, len(numbering)) for text in cells.tolist()], np.int32)
    texts = list(numbering)
    joined = "".join(numbering)
    if not (joined.isascii() and joined.isprintable()) or "  " in joined:
        texts = [clean_text(text) for text in texts]
    # Beside a plus, a minus is a treatment or an absence.
    gaps = set(missing) - {"-"} if "+" in numbering and missing is MISSING else set(missing)
    kept = np.array([text not in gaps and text != "" for text in texts], bool)
    texts = [text for text, keep in zip(texts, kept.tolist()) if keep]
    labels = "\n".join([*texts, ""])
    digits = _lines(texts)
    renumbered = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
    return _Texts(renumbered[codes], labels, labels if labels == digits else digits, _marks(digits))


def _decimal_mark(name: str, column: _Texts, evident: set[str], separator: str | None) -> str:
    """The column's decimal mark. Only the rest of the table can tell whether 1,234 is about one or a thousand."""
    unclear = re.search(r"\S*[.,]\d+", column.digits) if len(column.marks) == 2 else None
    if unclear is None:
        return column.marks[0]
    # What writes decimals writes 15.000 beside 1.300, or 15 beside 1.3. Only thousands give 15 beside 1.300.
    grouped = _WHOLE.search(column.digits) and _PADDED_THOUSANDS.search(column.digits)
    if len(evident) == 1 and ("," in unclear[0] or grouped):
        return next(iter(evident))
    # Semicolons go with decimal commas, and text in a workbook may have come from anywhere.
    point_is_usual = not evident and not grouped and separator not in (";", None)
    if "," not in column.digits and (evident == {"."} or point_is_usual):
        return "."
    raise JsdmError(
        f"Column {name!r} has {unclear[0]!r}, in which the mark may set off decimals or thousands. "
        "Name the decimal mark with decimal='.' or decimal=','."
    )


def _parse(digits: str, mark: str) -> Array:
    plain = digits.translate(str.maketrans(mark, ".", " '\u2019" + ".,".replace(mark, "")))
    return np.array([float(text) for text in plain.split()])


def _expand(numbers: Array, codes: Array) -> Array:
    if (codes >= 0).all() and (np.abs(numbers) < 2**53).all() and (numbers == np.round(numbers)).all():
        return numbers.astype(np.int64)[codes]
    return np.append(numbers, np.nan)[codes]


def _labels(column: _Texts) -> Any:
    labels = column.labels.split("\n")[:-1]
    if all(label.lower() in _TRUTH for label in labels):
        truths = pd.array([*(_TRUTH[label.lower()] for label in labels), None], "boolean")[column.codes]
        return truths if (column.codes < 0).any() else truths.to_numpy(bool)
    return np.array([*labels, np.nan], object)[column.codes]
