"""Read new data with the codings of a fit."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly
from jsdm.design.data.grid import Placement
from jsdm.design.data.pairing import OBSERVATION, observation_numbers
from jsdm.design.data.reading import CellData, build_sheet, cell_values, complete_rows, read_column
from jsdm.design.data.responses import Responses, read_numbers, read_response
from jsdm.design.expressions.evaluator import variables
from jsdm.design.fixed.encoding import Encoder
from jsdm.design.random.terms import TermLabels, plain
from jsdm.engine import Problem, Term
from jsdm.errors import JsdmError, listing, warn
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import as_column, codes_of, combine
from jsdm.inputs.labels import label_text, match_labels


@dataclass(frozen=True, eq=False)
class NewData:
    """New data as rows of the fitted model.

    Attributes
    ----------
    rows
        Each term has the fit's levels and then any new ones; level -1 marks a related term that the data cannot locate.
        Only the cells to condition on are observed.
    trait
        Each input cell's position among all the traits, those left out of the fit included.
    weights
        The cells' case weights, if any were given. In `rows` every cell counts once.
    """

    rows: Problem
    placement: Placement
    trait: Array
    weights: Any = 1


def is_wide(assembly: Assembly, frame: pd.DataFrame) -> bool:
    """Whether each row of a table stands for every trait."""
    name = assembly.training.sheet.grid.trait_name
    return assembly.spec.graph.wide or (name is not None and name not in frame.columns)


def read_new(
    assembly: Assembly,
    frame: pd.DataFrame,
    hidden: frozenset[int] = frozenset(),
    given: Any = None,
    own: bool = False,
    weights: Array | None = None,
) -> NewData:
    """Read a table.

    Parameters
    ----------
    hidden
        Terms that need no columns, since they are left out.
    given
        The traits whose responses are read.
    own
        Whether the table is rows of the training data, numbered in a ``.row`` column. Those may be incomplete.
    weights
        One for each row, to be read as the fit read its own; 0 where it is not known.
    """
    training = assembly.training
    problem = assembly.problem
    base = training.sheet.grid
    wide = is_wide(assembly, frame)
    if wide and base.trait_name in frame.columns and base.trait_name not in assembly.frame.columns:
        raise JsdmError(
            f"newdata has a {base.trait_name!r} column, but the model was fitted to wide data, in which each row "
            "stands for every trait. Give one row for each unit, without that column."
        )
    trait = np.arange(len(training.traits))[None] if wide else _long_traits(assembly, frame)
    fitted = np.append(base.traits.get_indexer(training.traits), -1)[trait]
    optional = {name for labels in assembly.spec.terms for name in labels.levels.columns} - _covariates(assembly)
    names = [name for name in training.needs.names if name not in base.by_trait]
    if absent := [name for name in names if name not in frame.columns and name not in optional]:
        raise JsdmError(f"newdata lacks the columns {listing(absent)}, which the formula uses. Add them.")
    columns = {name: as_column(frame[name]) for name in names if name in frame.columns}
    if not wide and not own:
        _refuse_other_attributes(assembly, frame, fitted)

    graph = assembly.spec.graph
    if graph.known_variance is not None and not _readable(graph.known_variance, frame, assembly):
        graph = replace(graph, known_variance=None)
    extras = cell_values(graph, frame, weights, assembly.spec.evaluate)
    complete = complete_rows(frame, columns | dict(extras.values()), np.full(len(frame), not own), None)
    if own:
        complete &= ~training.unmatched.rows[frame[".row"].to_numpy()]
    if problem.residual and training.pairing is not None:
        # Only the fit's own rows have residuals that it knows of, and given responses stand in for those.
        columns[OBSERVATION] = -1 - observation_numbers(frame, training.pairing)
        if own and given is None:
            columns[OBSERVATION] = observation_numbers(assembly.frame, training.pairing)[frame[".row"].to_numpy()]
    values, size = _responses(assembly, frame, trait, given)
    used = np.broadcast_to((complete[:, None] if wide else complete) & (fitted >= 0), values.shape)
    responses = Responses(base.traits, fitted, values, size)
    cells = {key: value for key, (_, value) in extras.items()}
    sheet = assembly.spec.weighting.apply(build_sheet(base, columns, training.needs, responses, used, complete, cells))
    encoder = Encoder(sheet.grid, assembly.spec.evaluate, assembly.spec.factors)
    if assembly.spec.aliasing is not None and (unknown := assembly.spec.aliasing.unknown(encoder)) is not None:
        sheet = replace(sheet, placement=replace(sheet.placement, unknown=unknown), observed=sheet.observed & ~unknown)
        warn_of_unknown(assembly, sheet.placement)
    _fill_and_check(sheet, problem)

    terms = tuple(
        _extend(term, labels, encoder, i in hidden)
        for i, (term, labels) in enumerate(zip(problem.terms, assembly.spec.terms))
    )
    arrays = {name: getattr(sheet, name) for name in ("y", "observed", "size", "offset", "variance")}
    rows = problem.with_rows(encoder.design(assembly.spec.fixed), terms, weights=1, **arrays)
    return NewData(rows, sheet.placement, trait, sheet.weights)


def warn_of_unknown(assembly: Assembly, placement: Placement) -> None:
    """Warn if any cell of a table has a combination of covariates that the fit has no estimate for."""
    if assembly.spec.aliasing is None or placement.unknown is None:
        return
    placed = (placement.row >= 0) & (placement.trait >= 0)
    if (placement.unknown[placement.trait, placement.row] & placed).any():
        warn(
            "Some cells have a combination of covariates that the data of the fit never showed, so they are NaN. "
            f"They need the fixed effects that were dropped: {listing(assembly.spec.aliasing.names)}."
        )


def row_weights(assembly: Assembly) -> Array | None:
    """The weight of each row of the data of the fit, if it has any; 0 where that is missing."""
    if assembly.weights is None:
        return None
    graph = replace(assembly.spec.graph, offsets=(), known_variance=None)
    return np.nan_to_num(cell_values(graph, assembly.frame, assembly.weights, assembly.spec.evaluate)["weights"][1])


def _covariates(assembly: Assembly) -> set[str]:
    """The columns that some design reads, as opposed to those that only locate levels."""
    return {part.text for node in assembly.spec.factors for part in node.walk() if part.kind == "name"}


def _long_traits(assembly: Assembly, frame: pd.DataFrame) -> Array:
    name = assembly.training.sheet.grid.trait_name
    if name is None:
        return np.zeros(len(frame), int)
    codes, labels = codes_of(read_column(frame, name))
    return np.append(match_labels(labels, assembly.training.traits, "the traits of newdata", "the fit"), -1)[codes]


def _refuse_other_attributes(assembly: Assembly, frame: pd.DataFrame, trait: Array) -> None:
    grid = assembly.training.sheet.grid
    for name in (n for n in grid.by_trait if n in frame.columns and n not in (grid.trait_name, "trait")):
        known = np.asarray(grid.by_trait[name])[trait]
        if ((np.asarray(frame[name]) != known) & (trait >= 0)).any():
            raise JsdmError(f"{name!r} describes the traits, and newdata gives it other values. Leave the column out.")


def _readable(node: Node, frame: pd.DataFrame, assembly: Assembly) -> bool:
    needed = [part.text for part in node.walk() if part.kind == "name" and part.text in assembly.frame.columns]
    return all(name in frame.columns for name in needed)


def _responses(assembly: Assembly, frame: pd.DataFrame, trait: Array, given: Any) -> tuple[Array, Any]:
    """The given responses, NaN for all others, and the numbers of trials where the table has them."""
    training = assembly.training
    wide = trait.ndim == 2
    wanted = [] if given is None else [given] if isinstance(given, str) else list(given)
    chosen = match_labels(wanted, training.traits, "the traits in given=", "the fit")
    nodes = list(training.responses.values())
    spread = wide and not assembly.spec.graph.wide  # a long model's traits, each in a column of its own
    if spread:
        nodes = [Node("name", label_text(label)) for label in training.traits]
    values = np.full((len(frame), len(nodes)), np.nan)
    size: Any = np.ones(values.shape) if any(node.is_call("cbind") for node in nodes) else 1
    for i, node in enumerate(nodes):
        if i in chosen if wide else len(chosen):
            values[:, i] = _given_column(assembly, node, frame) if spread else _given(assembly, node, frame)
        if node.is_call("cbind") and _readable(node, frame, assembly):
            trials = np.sum([read_numbers(part, frame, assembly.spec.evaluate) for part in node.arguments], axis=0)
            size[:, i] = np.nan_to_num(trials, nan=1.0)
    if wide:
        return values, size
    return np.where(np.isin(trait, chosen), values[:, 0], np.nan), size[:, 0] if np.ndim(size) else 1


def _given(assembly: Assembly, node: Node, frame: pd.DataFrame) -> Array:
    """A response, with ordered classes ranked as in the data of the fit."""
    for name in {name.text for name in variables(node, frame.columns, assembly.spec.evaluate.scope)}:
        if name in assembly.frame and getattr(scale := assembly.frame[name].dtype, "ordered", False):
            codes, labels = codes_of(as_column(frame[name]))
            ranks = match_labels(labels, scale.categories, f"the classes of {name!r} in newdata", "the fit")
            frame = frame.assign(**{name: pd.Categorical.from_codes(np.append(ranks, -1)[codes], dtype=scale)})
    return read_response(node, frame, assembly.spec.evaluate)[0]


def _given_column(assembly: Assembly, column: Node, frame: pd.DataFrame) -> Array:
    """A trait's column, put through the response of a long formula, such as ``log(value)``."""
    (node,) = assembly.training.responses.values()
    scope = assembly.spec.evaluate.scope
    variables(column, frame.columns, scope)
    names = {name.text for name in variables(node, assembly.frame.columns, scope)}
    if len(names) != 1 or node.is_call("cbind"):
        raise JsdmError(f"given= needs {node.label} for each trait. Give newdata in long form, as in the fit.")
    return _given(assembly, node, frame[[column.text]].set_axis(list(names), axis=1))


def _fill_and_check(sheet: CellData, problem: Problem) -> None:
    """Put a harmless value in each cell without a response, and refuse responses outside their family's range."""
    np.copyto(sheet.y, problem.y.min(axis=1, keepdims=True) * (np.ndim(problem.size) == 0), where=~sheet.observed)
    if np.ndim(problem.size):
        for traits in (traits for family, traits in problem.families if not family.has_trials):
            sheet.y[traits] = np.where(sheet.observed[traits], sheet.y[traits], problem.y[traits, :1])
    for family, traits in problem.families if sheet.observed.any() else ():
        wrong = sheet.observed[traits] & ~family.valid(
            sheet.y[traits], sheet.size[traits] if np.ndim(sheet.size) else 1
        )
        if wrong.any():
            name = sheet.grid.traits[traits[wrong.any(axis=1).argmax()]]
            raise JsdmError(f"The given trait {label_text(name)!r} must hold {family.support}. Correct it in newdata.")


def _extend(term: Term, labels: TermLabels, encoder: Encoder, hidden: bool) -> Term:
    """A term on the new rows, with its block extended to their levels."""
    grid = encoder.grid
    known = labels.levels
    lv_covariates = encoder.design(labels.lv_covariates).features if labels.lv_covariates else np.empty((0, grid.size))
    term = replace(term, design=encoder.design(labels.encoding), lv_covariates=lv_covariates)
    if term.on_traits:
        return term
    # Coordinates locate a level without its name.
    needed = [node.text for node in labels.origin.positions] if labels.term.source == "spatial" else list(known.columns)
    if not all(name in grid.by_row for name in needed):
        if term.sampling:  # V says nothing of new rows
            design = replace(term.design, features=np.zeros((1, grid.size)))
            return replace(term, design=design, level=np.zeros(grid.size, int))
        if labels.term.source or hidden:
            return replace(term, level=np.full(grid.size, -1))
        block = replace(term.block, levels=len(known) + grid.size)
        return replace(term, block=block, level=len(known) + np.arange(grid.size))
    present = [name for name in known.columns if name in grid.by_row]
    codes = [_joint_codes(known[name], grid.by_row[name]) for name in present]
    key, member = combine(codes, len(known) + grid.size)
    fresh = member >= len(known)
    level = np.where(fresh, len(known) + np.cumsum(fresh) - 1, member)[key[len(known) :]]
    if not fresh.any():
        return replace(term, level=level)
    source = None
    if term.block.source is not None:
        added = pd.DataFrame({name: plain(grid.by_row[name][member[fresh] - len(known)]) for name in present})
        source = labels.origin.source(pd.concat([known, added], ignore_index=True), term.block.source)
    return replace(term, block=replace(term.block, levels=len(known) + int(fresh.sum()), source=source), level=level)


def _joint_codes(known: pd.Series, column: Any) -> Array:
    """Codes over the fit's levels and then the new rows, in which the label 7 and the text "7" are one."""
    if known.dtype.kind in "iuf" and not isinstance(column, pd.Categorical):
        return pd.factorize(np.concatenate([known.to_numpy(), column]))[0]
    codes, labels = codes_of(column)
    joint = pd.factorize(np.array([label_text(label) for label in [*known, *labels]], object))[0]
    return np.concatenate([joint[: len(known)], joint[len(known) :][codes]])
