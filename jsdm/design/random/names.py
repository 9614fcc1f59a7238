"""The names by which `level=` finds terms, and the grouping that counts as the unit."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.design.data.reading import CellData
from jsdm.design.options import Options
from jsdm.design.random.terms import TermLabels
from jsdm.engine import Term
from jsdm.errors import JsdmError, listing
from jsdm.formula.terms import SOURCE_OPTIONS
from jsdm.inputs.frames import codes_of, combine

Built = list[tuple[Term, TermLabels]]

_SOURCE_WORDS = {source: (source,) for source in SOURCE_OPTIONS if source} | {"phylo": ("phy", "phylo")}
"""What `level=` calls each source. Its terms are named after the first word."""


@dataclass(frozen=True, eq=False)
class TermNames:
    """The names of a model's terms.

    Attributes
    ----------
    names
        A distinct name for each term.
    aliases
        For each word that `level=` accepts, the terms that it means.
    on_grouping
        For a grouping or a tier, every term on it, whatever its source.
    places
        Each term's source and grouping columns. Terms with the same make up one level.
    unit
        The grouping of the unit tier, if there is one.
    modelled
        The terms of the formula that have a covariance to ask about: all but that of ``meta_V``.
    """

    names: tuple[str, ...]
    aliases: dict[str, list[int]]
    on_grouping: dict[str, list[int]]
    places: tuple[tuple[str, frozenset[str]], ...]
    unit: str | None
    modelled: tuple[int, ...]

    def find(self, level: str | None, among: list[int] | None = None, what: str = "covariance") -> int:
        """The one term, among those that can answer, that a level names."""
        found = self.matching(level, among, what)
        if len(found) > 1:
            raise self.ambiguous(found)
        return found[0]

    def find_level(self, level: str | None, among: list[int] | None = None, what: str = "covariance") -> list[int]:
        """The terms that a level names, which must lie on one grouping. With no name, they must have one source too."""
        found = self.matching(level, among, what)
        if len({self.places[i] if level is None else self.places[i][1] for i in found}) > 1:
            raise self.ambiguous(found)
        return found

    def matching(self, level: str | None, among: list[int] | None = None, what: str = "covariance") -> list[int]:
        """Every term, among those that can answer, that a level names; all of them if it is None."""
        able = [i for i in self.modelled if among is None or i in among]
        if not able:
            raise JsdmError(f"The model has no {what} term.")
        if level is None:
            return able
        for meanings in (self.aliases, self.on_grouping):
            if found := [i for i in meanings.get(str(level), []) if i in able]:
                return found
        known = [name for name, terms in self.aliases.items() if set(terms) & set(able)]
        raise JsdmError(f"No {what} term has the level {level!r}. Choose from {listing(known, 20)}.")

    def beside(self, number: int) -> list[int]:
        """The terms that make up a level with this one, itself included."""
        return [i for i in self.modelled if self.places[i] == self.places[number]]

    def ambiguous(self, found: list[int]) -> JsdmError:
        """The error for a level that names too many terms."""
        return JsdmError(f"Several terms fit. Pass level= as one of {listing([self.names[i] for i in found], 20)}.")


def find_tiers(built: Built, sheet: CellData, options: Options) -> tuple[TermNames, Array]:
    """The names of the terms and each row's unit, with the unit tiers inferred where the options leave them out."""
    modelled = tuple(i for i, (term, _) in enumerate(built) if not term.sampling)
    in_rows = [built[i] for i in modelled if not built[i][0].on_traits]
    unit, unit_of_row = _unit(in_rows, sheet, options.unit)
    tiers = {"unit": unit, "unit_obs": options.unit_obs or _unit_obs(in_rows, unit, unit_of_row)}
    tiers["cluster"] = options.cluster

    labels = [described for _, described in built]
    places = tuple((one.term.source, frozenset(one.grouping.split(":"))) for one in labels)
    on_grouping: dict[str, list[int]] = {}
    for word, grouping in (tiers | {labels[i].grouping: labels[i].grouping for i in modelled}).items():
        on_grouping[word] = [i for i in modelled if places[i][1] == set((grouping or "").split(":"))]
    # A grouping means its ordinary covariance, where it has one beside structured terms.
    aliases = {word: [i for i in terms if not places[i][0]] or terms for word, terms in on_grouping.items()}
    for source, words in _SOURCE_WORDS.items():
        if terms := [i for i in modelled if places[i][0] == source]:
            aliases |= dict.fromkeys(words, terms)
    names = _names(labels, places)
    aliases |= {name: [i] for i, name in enumerate(names)}
    return TermNames(names, aliases, on_grouping, places, unit, modelled), unit_of_row


def constraints(given: Any, tiers: TermNames, built: Built) -> dict[int, Any]:
    """The `lambda_constraint` tables, by term."""
    if given is None:
        return {}
    latent = [i for i, (_, labels) in enumerate(built) if labels.term.mode == "latent"]
    by_level = given if isinstance(given, Mapping) else {None: given}
    return {tiers.find(level, latent or None, "latent"): table for level, table in by_level.items()}


def is_nested(inner: Array, outer: Array) -> bool:
    """Whether each level of one grouping lies within a single level of another."""
    parent = np.zeros(inner.max() + 1, int)
    parent[inner] = outer
    return bool((parent[inner] == outer).all())


def _unit(in_rows: Built, sheet: CellData, asked: str | None) -> tuple[str | None, Array]:
    """The unit's grouping, and each row's unit."""
    rows = sheet.grid.size
    if asked and set(columns := asked.split(":")) <= set(sheet.grid.by_row):
        return asked, combine([codes_of(sheet.grid.by_row[name])[0] for name in columns], rows)[0]
    if not in_rows:
        return asked, np.arange(rows)

    structured = {labels.grouping for _, labels in in_rows if labels.term.source}

    def claim(built: tuple[Term, TermLabels]) -> tuple[bool, bool, bool, int, str]:
        """A plain grouping with a level for each row describes observations, so a coarser one comes first."""
        term, labels = built
        by_trait = not labels.term.source and bool(labels.term.mode) and len(sheet.grid.traits) > 1
        between_traits = by_trait and labels.term.mode != "indep"
        per_observation = labels.grouping not in structured and term.block.levels == rows
        return between_traits, by_trait, not per_observation, term.block.levels, labels.grouping

    term, labels = max(in_rows, key=claim)
    return asked or labels.grouping, term.level


def _unit_obs(in_rows: Built, unit: str | None, unit_of_row: Array) -> str | None:
    """The finest plain grouping that is nested in the unit."""
    nested = [
        (term.block.levels, labels.grouping)
        for term, labels in in_rows
        if not labels.term.source and labels.grouping != unit and is_nested(term.level, unit_of_row)
    ]
    return max(nested)[1] if nested else None


def _names(labels: list[TermLabels], places: tuple[tuple[str, frozenset[str]], ...]) -> tuple[str, ...]:
    """A distinct name for each term: its `name=`, else its source, else its grouping; with a suffix where needed."""
    sources = {word: one.term.source for one in labels for word in _SOURCE_WORDS.get(one.term.source, ())}
    named = []
    for one, place in zip(labels, places):
        source = one.term.source
        if one.name in sources and sources[one.name] != source:
            raise one.term.node.error(f"name={one.name!r} is what results call the model's source. Choose another.")
        name = one.name or (_SOURCE_WORDS[source][0] if source else one.grouping)
        # A word that stands for a whole level cannot also name one of its terms.
        shared = not one.name and places.count(place) > 1
        reads_as_source = any(name in words for words in _SOURCE_WORDS.values()) and (shared or bool(sources))
        if not source and not one.name and reads_as_source:
            name = f"plain_{name}"
        named.append((replace(one, name=name), shared))
    names = []
    for one, shared in named:
        rivals = [other.grouping for other, _ in named if other.name == one.name]
        if len(rivals) > 1 and len(set(rivals)) == len(rivals):
            names.append(f"{one.name}_{one.grouping}")
        elif shared or len(rivals) > 1:
            names.append(f"{one.name}_{one.term.mode or 'bar'}")
        else:
            names.append(one.name)
    counts = Counter(names)
    return tuple(f"{name}{names[: i + 1].count(name)}" if counts[name] > 1 else name for i, name in enumerate(names))
