"""Each trait's family, the check of its responses, and which parameters traits share."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.data.training import Training
from jsdm.design.distributions.ties import Ties
from jsdm.design.options import Options
from jsdm.engine import Families, Predictor, Problem, intercepts
from jsdm.errors import JsdmError, listing
from jsdm.families import FAMILIES, Family, Gaussian, Ordinal, get_family
from jsdm.inputs.labels import label_text, match_labels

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


def group_families(training: Training, options: Options) -> Families:
    """Group the traits by the family that they ask for."""
    groups: dict[Family, list[int]] = {}
    choices = zip(by_trait(options.family, "family", training), by_trait(options.link, "link", training, None))
    for trait, (family, link) in enumerate(choices):
        groups.setdefault(get_family(family, link), []).append(trait)
    if options.reml and not all(type(family) is Gaussian for family in groups):
        raise JsdmError("reml=True applies only when every trait is Gaussian. Leave it out.")
    families = tuple((family, np.array(traits)) for family, traits in groups.items())
    for family, traits in families:
        _refuse_stray_trials(family, traits, training)
    return families


def check_responses(training: Training, families: Families, index: pd.Index) -> None:
    """Refuse responses outside their family's range, and put a harmless value in each missing cell."""
    sheet = training.sheet
    if not sheet.observed.all():
        first = np.arange(len(sheet.y)), sheet.observed.argmax(axis=1)
        for cells in (sheet.y, sheet.size) if np.ndim(sheet.size) else (sheet.y,):
            np.copyto(cells, cells[first][:, None], where=~sheet.observed)
    for family, traits in families:
        for some in np.array_split(traits, min(len(traits), 1 + sheet.y.size // 1_000_000)):
            _check_range(family, some, training, index)


def adapt_families(training: Training, families: Families, dispersion: str | None, ties: Ties) -> Families:
    """Give each trait the form of its family that suits its responses, such as its ordinal classes."""
    sheet = training.sheet
    adapted: dict[Family, list[int]] = {}
    for family, traits in families:
        part = traits if len(families) > 1 else slice(None)
        shared = dispersion != "trait" and family.name not in ties.by_trait
        forms = family.adapt(sheet.y[part], _trials(training, part), sheet.observed[part], shared)
        for trait, form in zip(traits, forms):
            adapted.setdefault(form, []).append(trait)
    for family, members in adapted.items():
        if isinstance(family, Ordinal) and len(family.classes) > MOST_CLASSES:
            raise JsdmError(
                f"The ordinal scale of {listing(sheet.grid.traits[members])} has {len(family.classes)} classes, and "
                f"the limit is {MOST_CLASSES}. Merge classes, or use a family that fits: "
                f"{_fitting(training, members[0])}."
            )
    return tuple((family, np.sort(members)) for family, members in adapted.items())


def first_ties(training: Training, families: Families, dispersion: str | None) -> Ties:
    """Every tie that the traits could have. Ordinal traits with too many classes between them share no scale."""
    sheet = training.sheet
    scales = (sheet.y[traits][sheet.observed[traits]] for family, traits in families if isinstance(family, Ordinal))
    apart = dispersion != "shared" and any(len(np.unique(classes)) > MOST_CLASSES for classes in scales)
    return Ties(frozenset({"ordinal"} if apart else ()))


def _trials(training: Training, traits: Any) -> Any:
    return training.sheet.size[traits] if np.ndim(training.sheet.size) else 1


def _refuse_stray_trials(family: Family, traits: Array, training: Training) -> None:
    sheet = training.sheet
    stray = (_trials(training, traits) != 1) & sheet.observed[traits] if np.ndim(sheet.size) else np.zeros(0, bool)
    if not family.has_trials and stray.any():
        raise JsdmError(
            f"Trait {label_text(sheet.grid.traits[traits[np.argwhere(stray)[0, 0]]])!r} has trials from "
            f"cbind(successes, failures), which need family='binomial' or 'betabinomial', not {family.name!r}. "
            "To give only some traits trials, write traits(a, b=cbind(successes, failures))."
        )


def _check_range(family: Family, traits: Array, training: Training, index: pd.Index) -> None:
    sheet = training.sheet
    size = _trials(training, traits)
    wrong = ~family.valid(sheet.y[traits], size) & sheet.observed[traits]
    if not wrong.any():
        return
    position, row = np.argwhere(wrong)[0]
    trait = traits[position]
    placement = sheet.placement
    line = index[np.argwhere((placement.row == row) & (placement.trait == trait))[0, 0]]
    value = sheet.y[trait, row]
    trials = _trials(training, trait)
    found = f"the value {value}"
    remedy = f"Correct it, or use a family that fits: {_fitting(training, trait)}."
    if family.has_trials and np.any(trials != 1):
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


def share_parameters(problem: Problem, dispersion: str | None, ties: Ties, without_sigma: Array) -> Problem:
    """The problem with a predictor for each of its families' parameters, in which some traits share an intercept."""
    families = problem.families
    predictors = [problem.predictors[0]]
    has_parameters = any(family.parameters for family, _ in families)
    if dispersion is None and has_parameters and not any(family.normal for family, _ in families):
        raise JsdmError("dispersion=None removes the Gaussian sigma, and no trait is Gaussian. Leave it out.")
    for family, traits in families:
        traits = traits[~without_sigma[traits]]
        for position, parameter in enumerate(family.parameters if len(traits) else ()):
            own = np.arange(len(traits))
            if parameter.dispersion and dispersion in ("shared", "trait"):
                own *= dispersion == "trait"
            elif parameter.shared and not (parameter.tested and family.name in ties.by_trait):
                own[:] = 0
            elif parameter.scatter:
                own = _pooled(*_scarce(problem, family, traits), problem.label_rank[traits])
            elif parameter.needs is not None:
                shown = ((problem.y[traits] == parameter.needs) & problem.observed[traits]).sum(axis=1)
                own = _pooled(shown == 0, shown, problem.label_rank[traits])
            served = np.zeros((own.max() + 1, problem.traits), bool)
            served[own, traits] = True
            predictors.append(Predictor(intercepts(served, problem.rows), parameter, position))
    return replace(problem, predictors=tuple(predictors))


def residual_freedom(problem: Problem) -> Array:
    """Each trait's number of responses, less the coefficients that serve it alone."""
    coefficient, trait, _ = problem.fixed.entries
    own = np.bincount(coefficient)[coefficient] == 1
    return (problem.observed * problem.weights).sum(axis=1) - np.bincount(trait[own], minlength=problem.traits)


def pooling_notes(problem: Problem, traits: pd.Index, dispersion: str | None) -> list[str]:
    """A sentence for each family in which a few traits share the dispersion that the others have apart."""
    notes = []
    for family, members in problem.families:
        numbers = problem.first_parameter[members]
        counts = np.bincount(numbers[numbers >= 0])
        apart = np.count_nonzero(counts) > 1 or (len(counts) and not family.parameters[0].shared)
        if dispersion != "shared" and apart and counts.max() > 1:
            pool = members[numbers == counts.argmax()]
            scarce = "no more responses than coefficients"
            if family.amounts(problem.y[members[0]]) is not None:
                scarce = f"fewer than {_FEW_AMOUNTS} distinct amounts"
            notes.append(
                f"{listing(map(label_text, traits[pool]), 10)} share one dispersion, because "
                f"{_scarce(problem, family, members)[0].sum()} of them show {scarce}. "
                "dispersion='shared' gives all traits one."
            )
    return notes


def _scarce(problem: Problem, family: Family, traits: Array) -> tuple[Array, Array]:
    """Which traits can be fitted exactly, so that their own dispersion has no maximum; and how much each shows."""
    if family.amounts(problem.y[traits[0]]) is None:
        freedom = residual_freedom(problem)[traits]
        return freedom < 1, freedom
    distinct = np.array([len(np.unique(y[family.amounts(y)])) for y in problem.y[traits]])
    return distinct < _FEW_AMOUNTS, distinct


def _pooled(scarce: Array, shown: Array, label_rank: Array) -> Array:
    """Number some traits' parameters, with one for all that are scarce and whichever other trait shows least."""
    pool = np.sort(np.lexsort((label_rank, shown))[: scarce.sum() + 1])
    own = np.arange(len(scarce))
    own[pool] = pool[0]
    return np.unique(own, return_inverse=True)[1]
