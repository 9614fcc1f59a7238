"""From the command's files to the data and options of a fit. The formula says which layout it needs."""

import re
import warnings
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd

import jsdm
from jsdm.cli.arguments import READING, TABLES
from jsdm.design.data.selectors import response_nodes
from jsdm.design.expressions.evaluator import Evaluator
from jsdm.design.expressions.scope import Scope
from jsdm.errors import JsdmError, warn
from jsdm.formula.graph import TermGraph
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import has_row_numbers, labelled
from jsdm.inputs.labels import label_text
from jsdm.inputs.tables.reshape import has_species_in_rows, sites_in_rows
from jsdm.inputs.tables.sites import join, site_labels, with_labels


def load(graph: TermGraph, arguments: Namespace) -> tuple[TermGraph, pd.DataFrame, dict[str, Any]]:
    """What `jsdm.fit` takes."""
    table = _read_table(arguments, "data")
    sites = _read_table(arguments, "environment")
    attributes = _read_table(arguments, "column_data")
    options = {name: getattr(arguments, name) for name in ("link", "weights", "missing", "penalty", "reml", "trait")}
    options |= {"family": _family(arguments.family or ["gaussian"]), "column_data": attributes}
    if arguments.tree is not None:
        options["tree"] = jsdm.read_tree(arguments.tree, lengths=arguments.lengths)
    if arguments.pedigree is not None:
        options["pedigree"] = _read(jsdm.read_pedigree, arguments, "pedigree")
    if graph.wide:
        return *_wide(graph, table, sites, arguments), options
    return graph, _long(graph, table, sites, arguments), options


def _read(reader: Callable[..., Any], arguments: Namespace, name: str) -> Any:
    """One of the files, read with its own options. Errors and warnings name those options."""
    prefix = TABLES[name]
    options = {key: getattr(arguments, prefix.replace("-", "_") + key) for key in READING}

    def with_options(message: object) -> str:
        keyword = rf"\b({'|'.join(READING)})=('.'|\d+)?"
        return re.sub(keyword, lambda found: f"--{prefix}{found[1]} {found[2] or ''}".strip(), str(message))

    try:
        with warnings.catch_warnings(record=True) as caught:
            content = reader(getattr(arguments, name), **options)
    except JsdmError as error:
        raise JsdmError(with_options(error)) from None
    for warning in caught:
        warn(with_options(warning.message))
    return content


def _read_table(arguments: Namespace, name: str) -> Any:
    if getattr(arguments, name) is None:
        return None
    table = _read(jsdm.read_table, arguments, name)
    if labelled(table) or has_row_numbers(table):
        return table
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))  # Messages count rows from 1.


def _family(given: list[str]) -> str | dict[str, str]:
    if all("=" in entry for entry in given):
        families: dict[str, str] = {}
        for entry in given:
            trait, _, name = entry.rpartition("=")
            if families.setdefault(trait, name) != name:
                raise JsdmError(f"--family gives {trait!r} both {families[trait]!r} and {name!r}. Keep one.")
        return families
    if len(given) > 1:
        raise JsdmError("Give --family once for all traits, or as TRAIT=NAME for each.")
    return given[0]


def _wide(graph: TermGraph, table: pd.DataFrame, sites: Any, arguments: Namespace) -> tuple[TermGraph, pd.DataFrame]:
    keys = arguments.site
    names = {node.text for node in graph.response.walk() if node.kind == "name"}
    down = set(map(label_text, table.index if labelled(table) else table.iloc[:, 0]))
    if arguments.species_in_rows or (
        not names & set(table.columns) and (names & down or has_species_in_rows(table, sites, keys))
    ):
        table, keys = sites_in_rows(table, sites, keys, True)
    community = [name for name in table.columns if name not in keys]
    table = _with_row_names(table, sites, keys)
    joined = table if sites is None else join(table, sites, keys)
    selected = response_nodes(graph.response, joined, Evaluator(Scope({}, {})))
    # A selection such as traits(-site) ranges over the community, and not over its labels or the environment.
    others = [name for name in selected if name in joined and name not in community and name not in names]
    removed = tuple(Node("prefix", "-", (Node("name", name),)) for name in others)
    if arguments.fill is not None:
        read = {part.text for node in selected.values() for part in node.walk() if part.kind == "name"}
        joined = joined.fillna({name: arguments.fill for name in table.select_dtypes("number") if name in read})
    return replace(graph, response=replace(graph.response, children=graph.response.children + removed)), joined


def _long(graph: TermGraph, table: pd.DataFrame, sites: Any, arguments: Namespace) -> pd.DataFrame:
    names = [node.text for node in graph.response.walk() if node.kind == "name"]
    parts = [*graph.fixed.factors, *(node for term in graph.terms for node in (*term.design.factors, *term.grouping))]
    # Only a formula about traits stacks a table, so that a misspelt response cannot make species of covariates.
    stacks = any(node.text in (arguments.trait, "trait") for node in parts)
    stacks &= not {*names, arguments.trait} & set(table.columns)
    if not (stacks or arguments.species_in_rows or arguments.fill is not None):
        table = _with_row_names(table, sites, arguments.site)
        return table if sites is None else join(table, sites, arguments.site)
    if len(names) != 1:
        raise JsdmError("To stack or fill DATA, the response must be one column, such as 'value'.")
    settings = {name: getattr(arguments, name) for name in ("site", "trait", "species_in_rows", "fill")}
    return jsdm.to_long(table, sites, value=names[0], **settings)


def _with_row_names(table: pd.DataFrame, sites: Any, keys: list[str]) -> pd.DataFrame:
    """A formula can name only columns, so row names become one."""
    name = keys[0] if len(keys) == 1 else "site"
    if labelled(table) and name not in table.columns:
        return sites_in_rows(table, sites, keys, False)[0]
    if keys:
        site_labels(*with_labels(table, sites, keys, "data"), "data")  # so that a wrong --site is refused
    return table
