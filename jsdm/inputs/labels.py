"""The one matcher of labels between the data and a tree, a pedigree, a kernel or another table."""

import difflib
import re
from collections.abc import Iterable

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError


def label_text(label: object) -> str:
    """A label as text; the number 7.0 is the label 7."""
    return str(int(label)) if isinstance(label, float | np.floating) and label.is_integer() else str(label)


def is_total(label: object) -> bool:
    """Whether a label is the one that a spreadsheet gives to a row or a column of totals."""
    return re.fullmatch(r"(grand )?totals?:?|sum:?|summe|gesamt", str(label), re.IGNORECASE) is not None


def match_labels(wanted: Iterable[object], available: Iterable[object], what: str, where: str) -> Array:
    """The position of each wanted label among the available ones.

    Labels match exactly or, failing that and if the match is unique, without regard to letter case or to spaces,
    dots and underscores. `what` and `where` name the two sides in errors.
    """
    names, known = [label_text(label) for label in wanted], [label_text(label) for label in available]
    exact = dict(zip(known, range(len(known))))
    if len(exact) < len(known):
        twice = next(label for i, label in enumerate(known) if exact[label] != i)
        raise JsdmError(f"{twice!r} appears more than once in {where}. Give each its own label.")
    found = np.array([exact.get(name, -1) for name in names], int)
    if (found >= 0).all():
        return found
    loose: dict[str, int] = {}
    for i, label in enumerate(known):
        loose[_fold(label)] = -1 if _fold(label) in loose else i
    for i in np.flatnonzero(found < 0).tolist():
        found[i] = loose.get(_fold(names[i]), -1)
    if (found < 0).any():
        missing = [names[i] for i in np.flatnonzero(found < 0)]
        shown = ", ".join(_with_nearest(name, known) for name in missing[:6]) + (", ..." if len(missing) > 6 else "")
        raise JsdmError(f"{len(missing)} of {what} not in {where}: {shown}. Correct the labels, or leave them out.")
    first: dict[int, str] = {}
    for name, position in zip(names, found.tolist()):
        if first.setdefault(position, name) != name:
            raise JsdmError(
                f"{first[position]!r} and {name!r} of {what} both match {known[position]!r}. Spell them alike."
            )
    return found


def _fold(label: str) -> str:
    return re.sub(r"[\s._]+", " ", label).strip().casefold()


def _with_nearest(name: str, known: list[str]) -> str:
    near = difflib.get_close_matches(name, known, n=2)
    return f"{name!r} (nearest: {', '.join(map(repr, near))})" if near else repr(name)
