"""The one matcher of labels between the data and a tree, a pedigree, a kernel or another table."""

import difflib
import re
import unicodedata
from collections.abc import Hashable, Iterable

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing

_IDENTIFIER = re.compile(
    r"#?(sub)?(site|plot|quadrat|relev[eé]|station|sample|transect|trap|id|code)s?[ ._-]?(id|no|nr|number|name|code)?"
    r"|.*[ ._-](id|code)",
    re.IGNORECASE,
)
_SPECIES = re.compile(
    r"#?(species|sp|spp|taxon|taxa|taxonomy|lineage|clade|otu|asv|feature)([ ._-]?(id|name|code))?", re.IGNORECASE
)
_PADDED = re.compile(r"(\0)0*(\d+)(?:\.0)?(?![^\0])")


def label_text(label: object) -> str:
    """A label as text; the number 7.0 is the label 7."""
    return str(int(label)) if isinstance(label, float | np.floating) and label.is_integer() else str(label)


def is_total(label: object) -> bool:
    """Whether a label is the one that a spreadsheet gives to a row or a column of totals."""
    return re.fullmatch(r"(grand )?totals?:?|sum:?|summe|gesamt", str(label), re.IGNORECASE) is not None


def is_identifier(name: str) -> bool:
    """Whether a column's name says that it holds labels, even if those are numbers."""
    return _IDENTIFIER.fullmatch(name) is not None


def is_species_heading(name: object) -> bool:
    """Whether a column's name says that it lists species."""
    return _SPECIES.fullmatch(str(name).strip()) is not None


def heads_labels(name: str) -> bool:
    """Whether a text is a usual name for a column of sites, individuals or species."""
    return is_identifier(name) or is_species_heading(name)


def match_labels(wanted: Iterable[object], available: Iterable[object], what: str, where: str) -> Array:
    """The position of each wanted label among the available ones.

    Labels match exactly or, failing that and if the match is unique, without regard to letter case, to spaces,
    dots and underscores, or to a number's leading zeros. `what` and `where` name the two sides in errors.
    """
    names = [label_text(label) for label in wanted]
    known = [label_text(label) for label in available]
    exact = dict(zip(known, range(len(known))))
    if len(exact) < len(known):
        twice = next(label for i, label in enumerate(known) if exact[label] != i)
        raise JsdmError(f"{twice!r} appears more than once in {where}. Give each its own label.")
    found = np.array([exact.get(name, -1) for name in names], int)
    if (found >= 0).all():
        return found
    loose: dict[str, list[int]] = {}
    for i, key in enumerate(fold_labels(known)):
        loose.setdefault(key, []).append(i)
    rest = np.flatnonzero(found < 0).tolist()
    for i, key in zip(rest, fold_labels(names[i] for i in rest)):
        if len(candidates := loose.get(key, [-1])) > 1:
            raise JsdmError(
                f"{names[i]!r} of {what} could be any of {listing(known[j] for j in candidates)} in {where}. "
                "Spell it exactly."
            )
        found[i] = candidates[0]
    if (found < 0).any():
        missing = list(dict.fromkeys(names[i] for i in np.flatnonzero(found < 0)))
        shown = ", ".join(_with_nearest(name, known) for name in missing[:6]) + (", ..." if len(missing) > 6 else "")
        count = f"{len(missing)} of {what} {'is' if len(missing) == 1 else 'are'}"
        raise JsdmError(f"{count} not in {where}: {shown}. Correct the labels, or leave them out.")
    first: dict[int, str] = {}
    for name, position in zip(names, found.tolist()):
        if first.setdefault(position, name) != name:
            raise JsdmError(
                f"{first[position]!r} and {name!r} of {what} both match {known[position]!r}. Spell them alike."
            )
    return found


def fold_labels(labels: Iterable[object]) -> list[str]:
    """Labels without what varies between spellings of one label: case, separators and a whole number's padding."""
    text = "\0".join(label_text(label).replace("\0", "") for label in labels)
    text = unicodedata.normalize("NFKC", text).casefold()
    text = _PADDED.sub(r"\1\2", "\0" + text).replace(".", " ").replace("_", " ")
    return [" ".join(label.split()) for label in text.split("\0")[1:]]


def _with_nearest(name: str, known: list[str]) -> str:
    near = difflib.get_close_matches(name, known, n=2)
    return f"{name!r} (nearest: {', '.join(map(repr, near))})" if near else repr(name)


Labels = Hashable | Iterable[Hashable]
"""What an option such as ``traits=`` takes: one label, several, or None for all."""


def select_labels(wanted: Labels, available: Iterable[object], option: str, where: str = "the fit") -> Array:
    """The positions of the labels that an option such as ``traits=`` names, in its order; of all of them for None."""
    known = list(available)
    if wanted is None:
        return np.arange(len(known))
    names = list(wanted) if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    if not names:
        raise JsdmError(f"{option}= is empty. Choose from {listing(known)}, or leave it out.")
    return np.array(list(dict.fromkeys(match_labels(names, known, f"the names in {option}=", where).tolist())))
