"""A covariance term on the data: its levels, its design and its block."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.covariance.block import Block
from jsdm.design.data.grid import Grid
from jsdm.design.fixed.encoding import Encoder, Encoding, per_trait
from jsdm.design.random.capacity import refuse_oversized
from jsdm.design.random.centring import centre_slopes
from jsdm.design.random.sources import Origin
from jsdm.design.random.structures import term_mode
from jsdm.engine import Design, Families, Term
from jsdm.errors import JsdmError, warn
from jsdm.formula.graph import CovarianceTerm, TermSum
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import Column, codes_of, combine

_COLLINEAR = 1e-7


@dataclass(frozen=True, eq=False)
class TermLabels:
    """What a term's arrays mean.

    Attributes
    ----------
    name
        What results call it: its `name=`, its source, or its grouping.
    grouping
        The columns right of the bar, joined by colons.
    levels
        One row for each level, with its grouping columns and then its origin's positions.
    labels
        The rows and columns of its Sigma: the traits if each has one intercept, and otherwise coefficients' names.
    per_trait
        Whether those are the traits.
    """

    term: CovarianceTerm
    name: str
    grouping: str
    origin: Origin
    levels: pd.DataFrame
    encoding: Encoding
    lv_covariates: Encoding | None
    labels: pd.Index
    per_trait: bool

    @property
    def level_index(self) -> pd.Index:
        """The levels' labels."""
        named = self.levels.columns.difference([node.text for node in self.origin.positions], sort=False)
        table = self.levels[named] if len(named) and not self.levels[named].duplicated().any() else self.levels
        return pd.Index(table.iloc[:, 0]) if table.shape[1] == 1 else pd.MultiIndex.from_frame(table)


def simplify(term: CovarianceTerm, trait: str) -> CovarianceTerm:
    """Respell ``(1 | g:trait)`` as the `indep` term that it equals, which needs no row for each cell."""
    rest = tuple(node for node in term.grouping if node.text not in (trait, "trait"))
    if term.mode or term.design != TermSum(True) or len(rest) in (0, len(term.grouping)):
        return term
    name = Node("string", ":".join(node.text for node in term.grouping))
    return replace(term, mode="indep", grouping=rest, options=(("common", Node("constant", "True")), ("name", name)))


def build_term(
    term: CovarianceTerm, origin: Origin, encoder: Encoder, families: Families, observed: Array, constraint: Any
) -> tuple[Term, TermLabels]:
    """Put a term on the training grid. `constraint` is its `lambda_constraint`, if any."""
    grid = encoder.grid
    settings = _settings(term, encoder)
    grouping = ":".join(node.text for node in term.grouping)
    columns = level_columns(term, origin)
    on_traits = not origin.positions and all(name in grid.by_trait for name in columns)
    if term.mode == "coef" and not on_traits:
        raise term.grouping[0].error(
            f"{term.keyword}() varies over the traits: write '| {grid.trait_name or 'trait'}'."
        )
    table = grid.by_trait if on_traits else grid.by_row
    level, member = combine(
        [codes_of(table[name])[0] for name in columns], len(grid.traits) if on_traits else grid.size
    )
    levels = pd.DataFrame({name: plain(table[name][member]) for name in columns})
    if len(levels) < 2:
        raise term.grouping[0].error(
            f"{grouping!r} has only one level, so no variance can be estimated. Leave the term out."
        )

    expands = term.mode in ("indep", "dep", "latent") and not on_traits and not any(n in grid.by_trait for n in columns)
    explicit = not term.design.intercept and any(map(grid.mentions_traits, term.design.factors))
    encoding = encoder.learn(per_trait(term.design, grid) if expands and not explicit else term.design)
    _ask_about_trait(term, encoder)
    design = encoder.design(encoding)
    are_traits = encoding.features == [frozenset()] and np.array_equal(encoding.weights, np.eye(len(grid.traits)))
    labels = grid.traits if are_traits else pd.Index(encoding.names)
    default_psi = _own_variance(design, level, families, observed, on_traits)
    structure = term_mode(term, settings, encoding, labels, default_psi, constraint)

    uncentring = None
    if not structure.unique and constraint is None:
        encoding, uncentring = centre_slopes(encoding, design, structure.sets)
        design = encoder.design(encoding)

    lv_covariates = None
    driving = np.empty((0, grid.size))
    if term.lv_covariates is not None:
        lv_covariates, driving = _lv_covariates(
            term, encoder, level, member, on_traits or not design.is_intercept.all()
        )
    try:
        source = origin.source(levels)
    except JsdmError as error:
        if origin.lacks(levels.iloc[:, 0]).any():
            raise JsdmError(f"{error} missing='drop' leaves them out.") from None
        raise
    if source is not None and structure.pinned.any():
        source = source.unscaled()  # pinned loadings are on the scale of the K that users know
    block = Block(structure, len(levels), source, settings["rho"], uncentring)
    described = TermLabels(
        term, settings["name"], grouping, origin, levels, encoding, lv_covariates, labels, are_traits
    )
    built = Term(block, design, level, on_traits, driving)
    refuse_oversized(built, term, origin)
    return built, described


def level_columns(term: CovarianceTerm, origin: Origin) -> list[str]:
    """The columns that tell a term's levels apart."""
    named = [node.text for node in term.grouping if not (origin.positions and node.text == "coords")]
    return list(dict.fromkeys(named + [node.text for node in origin.positions]))


def plain(column: Column) -> Any:
    """A column's values without categories."""
    return column.categories.take(column.codes) if isinstance(column, pd.Categorical) else column


def once_per_level(level: Array, observed: Array) -> Array:
    """For each trait, whether no level holds two of its cells."""
    if np.bincount(level).max() == 1:
        return np.ones(len(observed), bool)
    return np.array([np.bincount(level[cells]).max(initial=0) <= 1 for cells in observed])


def _settings(term: CovarianceTerm, encoder: Encoder) -> dict[str, Any]:
    """A term's own arguments, evaluated and checked."""
    estimated = term.mode == "coef" and term.source in ("phylo", "kernel")
    settings: dict[str, Any] = {"d": 1, "unique": None, "common": False, "rho": None if estimated else 1.0, "name": ""}
    for key, node in term.options:
        if key not in settings:
            continue
        value = settings[key] = encoder.evaluate.setting(node)
        number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
        valid, wanted = {
            "d": (number and value >= 1 and value % 1 == 0, "a whole number from 1; jsdm.select_lv helps to choose it"),
            "rho": (value is None or (number and 0 <= value <= 1), "a number from 0 to 1, or None to estimate it"),
            "name": (isinstance(value, str), "text in quotes"),
        }.get(key, (isinstance(value, bool | np.bool_), "True or False"))
        if not valid:
            raise node.error(f"{key} must be {wanted}.")
    return settings


def _ask_about_trait(term: CovarianceTerm, encoder: Encoder) -> None:
    """In data with no trait column, ``0 + g`` left of a bar most likely means that g is that column."""
    if encoder.grid.trait_name is not None or term.design.intercept or not term.design.factors:
        return
    node = term.design.factors[0]
    if node.kind == "name" and encoder.factor(node).levels is not None:
        question = (
            f"The data have no trait column, so this is a model of one response. Did you mean trait={node.text!r}? "
            f"If not, write factor({node})."
        )
        if term.mode:
            raise node.error(question)
        warn(question)


def _own_variance(design: Design, level: Array, families: Families, observed: Array, on_traits: bool) -> Array:
    """Which coefficients get a default Psi: all but those whose Psi would duplicate their family's own variance."""
    if on_traits:
        return np.ones(len(design), bool)
    duplicate = np.zeros(len(observed), bool)
    for family, traits in families:
        duplicate[traits] = family.overdispersed
    duplicate &= once_per_level(level, observed)
    return ((design.weights != 0) & ~duplicate).any(axis=1)


def _lv_covariates(
    term: CovarianceTerm, encoder: Encoder, level: Array, member: Array, unsuited: bool
) -> tuple[Encoding, Array]:
    assert term.lv_covariates is not None
    grid: Grid = encoder.grid
    if unsuited or any(map(grid.mentions_traits, term.lv_covariates.factors)):
        raise term.node.error("lv= needs a latent term of the traits' intercepts, and covariates of its levels alone.")
    encoding = encoder.learn(term.lv_covariates)
    encoding = encoding.keep(np.array([bool(product.factors) for product in encoding.products]))
    values = encoder.design(encoding).features
    for name, row in zip(encoding.names, values):
        if (row != row[member][level]).any() or not np.ptp(row):
            raise term.node.error(
                f"{name!r} in lv= must differ between the term's levels, and be constant within each."
            )
    standard = (values.T - values.mean(axis=1)) / values.std(axis=1)
    if np.linalg.matrix_rank(standard[member], rtol=_COLLINEAR) < len(values):
        raise term.node.error(
            "The covariates in lv= are collinear, as when a combination of levels was never sampled. Leave one out, "
            "or join the factors into one column."
        )
    return encoding, values
