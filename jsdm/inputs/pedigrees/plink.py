"""Pedigrees in the layout of PLINK and LINKAGE, which put a family before each member and its parents."""

import re
from collections.abc import Iterator

from jsdm.arrays import Array
from jsdm.inputs.files import FilePath, open_text, suffix_of
from jsdm.inputs.tables.delimited import SPACES, Row
from jsdm.inputs.tables.sheets import Sheet, gather

COLUMNS = ("fid", "id", "sire", "dam")
_SUFFIXES = (".fam", ".tfam", ".psam")
_FIELDS = 5  # family, member, father, mother and sex; phenotypes and genotypes follow
_SEXES = {"0", "1", "2", "-9", "NA", "M", "F"}
_HEADINGS = {
    "fid": "#?fid|fam(ily)?[_. ]?(id)?|ped",
    "id": "#?iid|individual[_. ]?id",
    "sire": "pat|pid|fatid|paternal[_. ]?id",
    "dam": "mat|mid|matid|maternal[_. ]?id",
}


def is_plink_file(path: FilePath) -> bool:
    """Whether the extension is one that only PLINK uses. Breeding programs write ``.ped`` files too."""
    return suffix_of(path) in _SUFFIXES


def read_plink_sheet(path: FilePath, encoding: str | None) -> Sheet | None:
    """The first fields of a file that is named and laid out like PLINK's, in which tabs and spaces mix."""
    if not (is_plink_file(path) or suffix_of(path) == ".ped"):
        return None

    def rows() -> Iterator[Row]:
        for number, line in enumerate(open_text(path, encoding), 1):
            yield Row(number, line.split(maxsplit=_FIELDS)[:_FIELDS])

    sheet = gather(rows(), SPACES)
    if is_plink_file(path):
        return sheet
    return sheet if has_family_first(sheet.cells[sheet.fields > 0]) else None


def has_sexes(cells: Array) -> bool:
    """Whether rows without a header have a member in their second column and a sex in their fifth, as PLINK's do."""
    if cells.shape[1] < _FIELDS:
        return False
    return _SEXES.issuperset(cells[:, 4].tolist()) and not {"", "0"} & set(cells[:, 1].tolist())


def has_family_first(cells: Array) -> bool:
    """Whether rows without a header are family, id, sire and dam, and cannot be id, sire, dam and something else."""
    if cells.shape[1] < len(COLUMNS):
        return False
    rows = cells[:, : len(COLUMNS)].tolist()
    members = {(family, member) for family, member, _, _ in rows}
    if any(member in ("", "0") for _, member in members):
        return False
    has_relatives = any(sire != member and (family, sire) in members for family, member, sire, _ in rows)
    has_founders = any(sire == dam == "0" for _, _, sire, dam in rows)
    return has_relatives or (has_founders and has_sexes(cells))


def usual_names(names: list[str]) -> list[str]:
    """Column names with id, sire and dam for PLINK's, and fid for a family's.

    Elsewhere FID may be a father and MAT a temperature, so the names count only if they make a whole set.
    """
    roles = [next((role for role, text in _HEADINGS.items() if re.fullmatch(text, name, re.I)), "") for name in names]
    if {"id", "sire", "dam"} <= set(roles):
        return [role or name for role, name in zip(roles, names)]
    return ["fid" if role == "fid" else name for role, name in zip(roles, names)]
