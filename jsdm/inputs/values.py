"""What the text in a table's cells means: numbers in either decimal convention, truth values, labels or gaps."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass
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


def clean_text(text: str) -> str:
    """Text without invisible marks or stray spaces, and with accents composed, so that what looks equal is equal."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def is_number(text: str) -> bool:
    """Whether the text is a number in either decimal convention."""
    return bool(_marks(_lines([text])))


@dataclass(frozen=True, eq=False)
class _Texts:
    """A column as its distinct texts, one to a line, and the decimal marks under which all of them are numbers."""

    codes: Array
    labels: str
    digits: str
    marks: str


def read_columns(
    columns: dict[str, Array],
    separator: str | None,
    decimal: str | None,
    missing: Collection[str],
    categorical: Collection[str],
) -> dict[str, Any]:
    """Columns of text as numbers, truth values or labels. They are read together, as they share a decimal mark."""
    texts = {name: _distinct(cells, missing) for name, cells in columns.items()}
    evident = {column.marks for name, column in texts.items() if len(column.marks) == 1 and name not in categorical}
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
        result[name] = _labels(column) if numbers is None else _expand(numbers, column.codes)
        if name in categorical:
            result[name] = pd.Categorical(pd.Series(result[name]).convert_dtypes().tolist())
    return result


def _lines(texts: Iterable[str]) -> str:
    """Texts one to a line, with full-width digits, fixed spaces and typeset minus signs made plain."""
    joined = "\n".join([*texts, ""])
    return joined if joined.isascii() else unicodedata.normalize("NFKC", joined).replace("\N{MINUS SIGN}", "-")


def _marks(digits: str) -> str:
    return "".join(mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(digits))


def _distinct(cells: Array, missing: Collection[str]) -> _Texts:
    numbering: dict[str, int] = {}
    codes = np.array([numbering.setdefault(text, len(numbering)) for text in cells.tolist()], np.int32)
    texts, joined = list(numbering), "".join(numbering)
    if not (joined.isascii() and joined.isprintable()) or "  " in joined:
        texts = [clean_text(text) for text in texts]
    # Beside a plus, a minus is a treatment or an absence.
    gaps = set(missing) - {"-"} if "+" in numbering and missing is MISSING else set(missing)
    kept = np.array([text not in gaps and text != "" for text in texts], bool)
    texts = [text for text, keep in zip(texts, kept.tolist()) if keep]
    labels, digits = "\n".join([*texts, ""]), _lines(texts)
    renumbered = np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)
    return _Texts(renumbered[codes], labels, labels if labels == digits else digits, _marks(digits))


def _decimal_mark(name: str, column: _Texts, evident: set[str], separator: str | None) -> str:
    """The column's decimal mark. Only the rest of the table can tell whether 1,234 is about one or a thousand."""
    unclear = re.search(r"\S*[.,]\d+", column.digits) if len(column.marks) == 2 else None
    if unclear is None:
        return column.marks[0]
    if "," in unclear[0] and len(evident) == 1:
        return next(iter(evident))
    if "," not in column.digits and (evident == {"."} or (not evident and separator != ";") or separator is None):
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
