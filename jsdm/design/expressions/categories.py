"""R's ``factor``, ``relevel`` and ``C``: which categories a column has, in what order, and with what contrasts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import Contrasts, TreatmentContrasts

from jsdm.arrays import Array
from jsdm.design.expressions.signatures import State
from jsdm.errors import listing
from jsdm.inputs.frames import Column, as_column, codes_of, without_unused
from jsdm.inputs.labels import label_text


@dataclass(frozen=True)
class Coded:
    """A column marked as categories. Without `levels`, they are in the column's own order."""

    values: Any
    contrasts: Contrasts | None = None
    levels: pd.Index | None = None

    @property
    def column(self) -> Column:
        return self.values if isinstance(self.values, pd.Categorical) else as_column(pd.Series(self.values))

    def all_levels(self) -> pd.Index:
        """The levels in order, with any that were listed but do not occur."""
        return codes_of(without_unused(self.column))[1] if self.levels is None else self.levels

    def used_levels(self) -> pd.Index:
        """The levels that occur, in order. R's model frames drop the others too."""
        levels = self.all_levels()
        return levels if self.levels is None else levels[np.isin(np.arange(len(levels)), self.places(levels))]

    def places(self, levels: pd.Index) -> Array:
        """Each value's position among some levels, or -1. The number 7 and the text "7" are one label."""
        codes, seen = codes_of(self.column)
        if seen is levels:
            return codes
        known = {label_text(level): i for i, level in enumerate(levels)}
        return np.array([*(known.get(label_text(level), -1) for level in seen), -1])[codes]

    def outside(self, levels: pd.Index) -> pd.Index:
        """The distinct values that are none of some levels."""
        codes, seen = codes_of(self.column)
        return seen[np.unique(codes[(self.places(levels) < 0) & (codes >= 0)])]


def factor(x: Any, levels: Any = None, labels: Any = None, *, state: State) -> Coded:
    """Categories in the order of `levels`, renamed to `labels`. Levels with the same label merge."""
    coded = _without_contrasts(x)
    if levels is None and labels is None:
        return coded
    if not state:
        state["levels"] = coded.used_levels() if levels is None else _listed_levels(coded, levels)
    if labels is None:
        return Coded(coded.values, levels=state["levels"])
    names = [label_text(label) for label in _sequence(labels, "labels")]
    count = len(state["levels"])
    if len(names) == 1 and count > 1:
        names = [f"{names[0]}{i + 1}" for i in range(count)]
    if len(names) != count:
        raise ValueError(f"give one label for each of the {count} levels {listing(state['levels'], 12)}")
    codes, merged = pd.factorize(pd.Index(names))
    values = pd.Categorical.from_codes(np.append(codes, -1)[coded.places(state["levels"])], merged)
    return Coded(values, levels=merged)


def as_factor(x: Any) -> Coded:
    """Categories in the column's own order."""
    return x if isinstance(x, Coded) else Coded(x)


def relevel(x: Any, ref: Any, *, state: State) -> Coded:
    """Categories with the level `ref` moved to the front."""
    coded = _without_contrasts(x)
    if not state:
        levels = coded.all_levels()
        first = _reference(levels, ref)
        if levels[first] not in coded.used_levels():
            raise ValueError(f"the level {ref!r} does not occur in the data; choose one that does")
        state["levels"] = levels[[first, *np.delete(np.arange(len(levels)), first)]]
    return Coded(coded.values, levels=state["levels"])


def with_contrasts(x: Any, contr: Any = None, *, levels: Any = None, state: State) -> Coded:
    """R's ``C``: categories with the contrasts `contr`, such as ``contr.sum``."""
    coded = factor(x, levels, state=state.setdefault("factor", {}))
    if contr is None:
        return coded
    if "contrasts" not in state:
        contrasts = contr() if isinstance(contr, type) else contr
        if not isinstance(contrasts, Contrasts):
            raise ValueError("its contrasts must be contr.treatment, contr.sum, contr.helmert or contr.poly")
        if isinstance(contrasts, TreatmentContrasts) and contrasts.base is not TreatmentContrasts.base:
            used = coded.used_levels()
            contrasts = replace(contrasts, base=used[_reference(used, contrasts.base)])
        state["contrasts"] = contrasts
    return replace(coded, contrasts=state["contrasts"])


def treatment(reference: Any = None) -> Contrasts:
    """Formulaic's ``Treatment``. A number is a label here, since R and Python count levels from different starts."""
    return TreatmentContrasts() if reference is None else TreatmentContrasts(base=label_text(reference))


def _without_contrasts(x: Any) -> Coded:
    coded = as_factor(x)
    if coded.contrasts is not None:
        raise ValueError("this would discard the contrasts; put C() outermost")
    return coded


def _listed_levels(coded: Coded, listed: Any) -> pd.Index:
    levels = pd.Index(_sequence(listed, "levels"))
    if len({label_text(level) for level in levels}) < len(levels):
        raise ValueError("a level is listed twice; list each once")
    if len(omitted := coded.outside(levels)):
        raise ValueError(f"levels= omits the level {listing(omitted)}; add it, or leave its rows out of the data")
    return levels


def _sequence(items: Any, name: str) -> list[Any]:
    if isinstance(items, set | frozenset | dict):
        raise ValueError(f"{name} must be in order, so give a list")
    return list(items) if np.ndim(items) else [items]


def _reference(levels: pd.Index, ref: Any) -> int:
    """The position of a reference level. R counts levels by a number, which may also be a level's label."""
    labels = [label_text(level) for level in levels]
    text = label_text(ref)
    readings = {labels.index(text)} if text in labels else set()
    if not isinstance(ref, str) and text.isdigit() and 1 <= int(text) <= len(labels):
        readings.add(int(text) - 1)
    if not readings:
        raise ValueError(f"the reference must be one of the levels {listing(labels, 12)}, not {text!r}")
    if len(readings) > 1:
        raise ValueError(
            f"{text} could mean the level {text!r} or, as in R, level number {text}, which is "
            f"{labels[int(text) - 1]!r}; put the level in quotes"
        )
    return readings.pop()
