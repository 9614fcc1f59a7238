"""Each trait's family, the check of its responses, and which parameters traits share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.options import Options
from jsdm.design.training import Training
from jsdm.errors import JsdmError, listing
from jsdm.families import FAMILIES, Family, Gaussian, get_family
from jsdm.inputs.labels import label_text, match_labels

Families = tuple[tuple[Family, Array], ...]


def by_trait(setting: Any, option: str, training: Training, default: Any = ...) -> list[Any]:
    """An option that may be a dict by trait, for each fitted trait."""
    traits = training.sheet.grid.traits
    if not isinstance(setting, Mapping | pd.Series):
        return [setting] * len(traits)
    setting = dict(setting)
    positions = match_labels(setting, training.traits, f"the keys of {option}=", "the traits")
    given = dict(zip(training.traits[positions], setting.values()))
    if default is ... and (absent := [trait for trait in traits if trait not in given]):
        raise JsdmError(f"{option}= has no entry for the traits {listing(absent)}. Give one for each.")
    return [given.get(trait, default) for trait in traits]


def choose_families(training: Training, options: Options, index: pd.Index) -> Families:
    """Group the traits by family, check their responses, and put a harmless value in each missing cell."""
    sheet = training.sheet
    groups: dict[Family, list[int]] = {}
    choices = zip(by_trait(options.family, "family", training), by_trait(options.link, "link", training, None))
    for trait, (family, link) in enumerate(choices):
        groups.setdefault(get_family(family, link), []).append(trait)
    if not sheet.observed.all():
        first = np.arange(len(sheet.y)), sheet.observed.argmax(axis=1)
        for cells in (sheet.y, sheet.size) if np.ndim(sheet.size) else (sheet.y,):
            np.copyto(cells, cells[first][:, None], where=~sheet.observed)
    adapted: dict[Family, list[int]] = {}
    shared = {"shared": True, "trait": False}.get(options.dispersion or "")
    for family, traits in groups.items():
        for some in np.array_split(traits, min(len(traits), 1 + sheet.y.size // 1_000_000)):
            _check(family, some, training, index)
        part = traits if len(groups) > 1 else slice(None)
        for trait, form in zip(
            traits, family.adapt(sheet.y[part], sheet.size[part] if np.ndim(sheet.size) else 1, shared)
        ):
            adapted.setdefault(form, []).append(trait)
    if options.reml and not all(type(family) is Gaussian for family in groups):
        raise JsdmError("reml=True applies only when every trait is Gaussian. Leave it out.")
    return tuple((family, np.array(traits)) for family, traits in adapted.items())


def _check(family: Family, traits: Array, training: Training, index: pd.Index) -> None:
    sheet = training.sheet
    size = sheet.size[traits] if np.ndim(sheet.size) else 1
    if not family.has_trials and np.any(size != 1):
        raise JsdmError(f"cbind(successes, failures) needs family='binomial' or 'betabinomial', not {family.name!r}.")
    wrong = ~family.valid(sheet.y[traits], size) & sheet.observed[traits]
    if not wrong.any():
        return
    position, row = np.argwhere(wrong)[0]
    trait, placement = traits[position], sheet.placement
    line = index[np.argwhere((placement.row == row) & (placement.trait == trait))[0, 0]]
    values = sheet.y[trait, sheet.observed[trait]]
    others = [name for name in FAMILIES if name != "gaussian" and get_family(name).valid(values, 1).all()]
    raise JsdmError(
        f"Trait {label_text(sheet.grid.traits[trait])!r} has the value {sheet.y[trait, row]:g} in row {line}, but the "
        f"{family.name} family takes {family.support}. Correct it, or use a family that fits these values: "
        f"{listing([*others[:4], 'gaussian'])}."
    )


def share_parameters(families: Families, dispersion: str | None, spread: Array, without_sigma: Array) -> Array:
    """Number the families' parameters; see `Problem.dispersion`. `spread` is each trait's standard deviation."""
    numbers = np.full((max(len(family.parameters) for family, _ in families), len(spread)), -1)
    count = 0
    for family, traits in families:
        if dispersion is None and family.parameters and type(family) is not Gaussian:
            raise JsdmError(f"dispersion=None removes the Gaussian sigma; the {family.name} family needs its own.")
        traits = traits[~without_sigma[traits]]
        for position, parameter in enumerate(family.parameters if len(traits) else ()):
            shared = parameter.shared
            if parameter.dispersion and dispersion != "auto":
                shared = dispersion == "shared"
            elif type(family) is Gaussian:
                shared = spread[traits].max() <= 10 * spread[traits].min()
            numbers[position, traits] = count + (0 if shared else np.arange(len(traits)))
            count = numbers.max() + 1
    return numbers
