"""The names by which `level=` finds a term."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jsdm.design.options import Options
from jsdm.design.reading import Sheet
from jsdm.design.terms import TermLabels
from jsdm.engine.problem import Term
from jsdm.errors import JsdmError, listing
from jsdm.inputs.frames import codes_of, combine

_SOURCES = {"phylo": ("phy", "phylo")}


@dataclass(frozen=True, eq=False)
class Tiers:
    """The names of a model's terms.

    Attributes
    ----------
    names
        A distinct name for each term.
    aliases
        For each name that `level=` accepts, the terms that answer to it.
    unit
        The grouping of the unit tier, if there is one.
    unit_of_row
        Each row's unit.
    modelled
        The terms that have a covariance to ask about: all but that of ``meta_V``.
    """

    names: tuple[str, ...]
    aliases: dict[str, list[int]]
    unit: str | None
    unit_of_row: np.ndarray
    modelled: tuple[int, ...]

    @property
    def units(self) -> int:
        return int(self.unit_of_row.max()) + 1

    def find(self, level: str | None, among: list[int] | None = None, what: str = "covariance") -> int:
        """The one term, among those that can answer, that a level names."""
        among = [i for i in self.modelled if among is None or i in among]
        found = among if level is None else [i for i in self.aliases.get(level, []) if i in among]
        if len(found) == 1:
            return found[0]
        if not among:
            raise JsdmError(f"The model has no {what} term.")
        if not found:
            known = [name for name, terms in self.aliases.items() if set(terms) & set(among)]
            raise JsdmError(f"No {what} term has the level {level!r}. Choose from {listing(known, 20)}.")
        raise JsdmError(f"Several terms fit. Pass level= as one of {listing([self.names[i] for i in found], 20)}.")

    def find_all(self, levels: Any) -> set[int]:
        """Every term that any of the levels names."""
        levels = [levels] if isinstance(levels, str) else list(levels)
        return {i for level in levels for i in self.aliases.get(level) or [self.find(level)]}


def find_tiers(built: list[tuple[Term, TermLabels]], sheet: Sheet, options: Options) -> Tiers:
    """Name the terms, and infer the unit tiers where the options leave them out."""
    modelled = tuple(i for i, (term, _) in enumerate(built) if not term.sampling)
    in_rows = [i for i in modelled if not built[i][0].on_traits]
    plain = [i for i in in_rows if not built[i][1].term.source]
    first = next((i for i in [*(i for i in plain if built[i][1].term.mode), *in_rows]), None)
    unit = options.unit or (None if first is None else built[first][1].grouping)
    unit_of_row = np.arange(sheet.grid.size) if first is None else built[first][0].level
    if options.unit and set(parts := options.unit.split(":")) <= set(sheet.grid.by_row):
        unit_of_row = combine([codes_of(sheet.grid.by_row[name])[0] for name in parts], sheet.grid.size)[0]
    nested = (
        built[i][1].grouping
        for i in plain
        if built[i][1].grouping != unit
        and len(combine([built[i][0].level, unit_of_row], len(unit_of_row))[1]) == built[i][0].block.levels
    )
    tiers = {"unit": unit, "unit_obs": options.unit_obs or next(nested, None), "cluster": options.cluster}

    names = [labels.name for _, labels in built]
    for i, (_, labels) in enumerate(built):
        rivals = [other for _, other in built if other.name == labels.name]
        if len(rivals) > 1:
            apart = len({other.grouping for other in rivals}) == len(rivals)
            names[i] = f"{labels.name}_{labels.grouping if apart else labels.term.mode or 'bar'}"
    names = [name if names.count(name) == 1 else f"{name}{names[:i].count(name) + 1}" for i, name in enumerate(names)]

    aliases: dict[str, list[int]] = {}
    for i, (_, labels) in enumerate(built):
        words = [labels.grouping, *(tier for tier, grouping in tiers.items() if grouping == labels.grouping)]
        for word in [*words, *_SOURCES.get(labels.term.source, filter(None, [labels.term.source]))]:
            aliases.setdefault(word, []).append(i)
    for word in tiers:
        # A tier means its ordinary covariance, where it has one beside structured or lme4 terms.
        ordinary = [i for i in aliases.get(word, []) if not built[i][1].term.source]
        if ordinary:
            aliases[word] = [i for i in ordinary if built[i][1].term.mode] or ordinary
    return Tiers(tuple(names), aliases | {name: [i] for i, name in enumerate(names)}, unit, unit_of_row, modelled)


def constraints(given: Any, tiers: Tiers) -> dict[int, Any]:
    """The `lambda_constraint` tables, by term."""
    if given is None:
        return {}
    by_level = given if isinstance(given, Mapping) else {None: given}
    return {tiers.find(level): table for level, table in by_level.items()}
