"""Each trait's family, the check of its responses, and which parameters traits share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.options import Options
from jsdm.design.training import Training
from jsdm.engine.problem import Problem
from jsdm.errors import JsdmError, listing, warn
from jsdm.families import FAMILIES, Family, Gaussian, Ordinal, get_family
from jsdm.inputs.labels import label_text, match_labels

Families = tuple[tuple[Family, Array], ...]

MOST_CLASSES = 30
_FEW_AMOUNTS = 5
_FEW_CLASSES = 7  # up to this many distinct values, errors suggest the ordinal family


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
    if options.reml and not all(type(family) is Gaussian for family in groups):
        raise JsdmError("reml=True applies only when every trait is Gaussian. Leave it out.")
    if not sheet.observed.all():
        first = np.arange(len(sheet.y)), sheet.observed.argmax(axis=1)
        for cells in (sheet.y, sheet.size) if np.ndim(sheet.size) else (sheet.y,):
            np.copyto(cells, cells[first][:, None], where=~sheet.observed)
    adapted: dict[Family, list[int]] = {}
    shared = {"shared": True, "trait": False}.get(options.dispersion or "")
    for family, traits in groups.items():
        for some in np.array_split(traits, min(len(traits), 1 + sheet.y.size // 1_000_000)):
            _check_range(family, some, training, index)
        part = traits if len(groups) > 1 else slice(None)
        forms = family.adapt(sheet.y[part], _trials(training, part), sheet.observed[part], shared)
        for trait, form in zip(traits, forms):
            adapted.setdefault(form, []).append(trait)
    for family, traits in adapted.items():
        if isinstance(family, Ordinal) and len(family.classes) > MOST_CLASSES:
            raise JsdmError(
                f"The ordinal scale of {listing(sheet.grid.traits[traits])} has {len(family.classes)} classes, and the "
                f"limit is {MOST_CLASSES}. Merge classes, or use a family that fits: {_fitting(training, traits[0])}."
            )
    return tuple((family, np.sort(traits)) for family, traits in adapted.items())


def _trials(training: Training, traits: Any) -> Any:
    return training.sheet.size[traits] if np.ndim(training.sheet.size) else 1


def _check_range(family: Family, traits: Array, training: Training, index: pd.Index) -> None:
    sheet, size = training.sheet, _trials(training, traits)
    if not family.has_trials and np.any(size != 1):
        raise JsdmError(
            f"Trait {label_text(sheet.grid.traits[traits[np.argwhere(size != 1)[0, 0]]])!r} has trials from "
            f"cbind(successes, failures), which need family='binomial' or 'betabinomial', not {family.name!r}. "
            "To give only some traits trials, write traits(a, b=cbind(successes, failures))."
        )
    wrong = ~family.valid(sheet.y[traits], size) & sheet.observed[traits]
    if not wrong.any():
        return
    position, row = np.argwhere(wrong)[0]
    trait, placement = traits[position], sheet.placement
    line = index[np.argwhere((placement.row == row) & (placement.trait == trait))[0, 0]]
    value, trials = sheet.y[trait, row], _trials(training, trait)
    found, remedy = f"the value {value}", f"Correct it, or use a family that fits: {_fitting(training, trait)}."
    if np.any(trials != 1):
        found = f"{value} successes and {trials[row] - value} failures"
        remedy = "Correct it, or give proportions to the ordered_beta family."
    raise JsdmError(
        f"Trait {label_text(sheet.grid.traits[trait])!r} has {found} in row {line}, but the {family.name} family "
        f"takes {family.support}. {remedy}"
    )


def _fitting(training: Training, trait: int) -> str:
    """The first few families whose range holds all of a trait's responses."""
    values = training.sheet.y[trait]
    families = [get_family(name) for name in FAMILIES if name not in ("betabinomial", "ordinal")]
    names = [family.name for family in families if family.valid(values, 1).all()][:4]
    return listing(names + ["ordinal"] * (2 < len(np.unique(values)) <= _FEW_CLASSES))


def share_parameters(
    problem: Problem, names: list[str], dispersion: str | None, spread: Array, without_sigma: Array
) -> Array:
    """Number the families' parameters; see `Problem.dispersion`. `spread` is each trait's standard deviation."""
    families = problem.families
    numbers = np.full((max(len(family.parameters) for family, _ in families), len(spread)), -1)
    count = 0
    if dispersion is None and len(numbers) and not any(family.normal for family, _ in families):
        raise JsdmError("dispersion=None removes the Gaussian sigma, and no trait is Gaussian. Leave it out.")
    for family, traits in families:
        traits = traits[~without_sigma[traits]]
        for position, parameter in enumerate(family.parameters if len(traits) else ()):
            shared = parameter.shared
            if parameter.dispersion and dispersion in ("shared", "trait"):
                shared = dispersion == "shared"
            elif type(family) is Gaussian:
                shared = spread[traits].max() <= 10 * spread[traits].min()
            own = np.zeros(len(traits), int) if shared else np.arange(len(traits))
            if parameter.dispersion and dispersion in ("auto", None) and not shared:
                own = _pool_scarce(problem, family, traits, names)
            numbers[position, traits] = count + own
            count = numbers.max() + 1
    return numbers


def _pool_scarce(problem: Problem, family: Family, traits: Array, names: list[str]) -> Array:
    """Number some traits' dispersions, with one for all that show too few amounts and the poorest of the others.

    A single amount, or several equal ones, can be fitted exactly, and the likelihood then has no maximum.
    """
    own = np.arange(len(traits))
    if family.amounts(problem.y[traits[0]]) is None:
        return own
    distinct = np.array([len(np.unique(y[family.amounts(y)])) for y in problem.y[traits]])
    scarce = distinct < _FEW_AMOUNTS
    pool = np.sort(np.lexsort((problem.label_rank[traits], distinct))[: scarce.sum() + 1])
    if len(pool) > 1:
        warn(
            f"{listing([names[trait] for trait in traits[pool]], 10)} share one dispersion, because {scarce.sum()} of "
            f"them show fewer than {_FEW_AMOUNTS} distinct amounts. dispersion='shared' gives all traits one."
        )
    own[pool] = pool[0]
    return np.unique(own, return_inverse=True)[1]
