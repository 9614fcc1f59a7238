"""From the command's files to the data and options of a fit. The formula says which layout it needs."""

import re
from argparse import Namespace
from dataclasses import replace
from typing import Any

import pandas as pd

import jsdm
from jsdm.command.arguments import READING, TABLES
from jsdm.design.expressions import Evaluator
from jsdm.design.scope import Scope
from jsdm.design.selectors import response_nodes
from jsdm.errors import JsdmError
from jsdm.formula.graph import TermGraph
from jsdm.formula.syntax import Node
from jsdm.inputs.frames import labelled
from jsdm.inputs.labels import label_text
from jsdm.inputs.reshape import has_species_in_rows, sites_in_rows
from jsdm.inputs.sites import join


def load(graph: TermGraph, arguments: Namespace) -> tuple[TermGraph, pd.DataFrame, dict[str, Any]]:
    """What `jsdm.fit` takes."""
    table, sites, attributes = (_read(arguments, name) for name in TABLES)
    options = {name: getattr(arguments, name) for name in ("link", "weights", "missing", "penalty", "reml", "trait")}
    options |= {"family": _family(arguments.family or ["gaussian"]), "column_data": attributes}
    if arguments.tree is not None:
        options["tree"] = jsdm.read_tree(arguments.tree, lengths=arguments.lengths)
    if arguments.pedigree is not None:
        options["pedigree"] = jsdm.read_pedigree(arguments.pedigree)
    if graph.wide:
        return *_wide(graph, table, sites, arguments), options
    return graph, _long(graph, table, sites, arguments), options


def _read(arguments: Namespace, name: str) -> Any:
    if (path := getattr(arguments, name)) is None:
        return None
    prefix = TABLES[name]
    try:
        table = jsdm.read_table(path, **{key: getattr(arguments, prefix.replace("-", "_") + key) for key in READING})
    except JsdmError as error:
        keyword = rf"\b({'|'.join(READING)})=('.')?"
        raise JsdmError(re.sub(keyword, lambda m: f"--{prefix}{m[1]} {m[2] or ''}".strip(), str(error))) from None
    return table if labelled(table) else table.set_axis(pd.RangeIndex(1, len(table) + 1))  # for messages


def _family(given: list[str]) -> str | dict[str, str]:
    if all("=" in entry for entry in given):
        return {trait: name for trait, _, name in (entry.rpartition("=") for entry in given)}
    if len(given) > 1:
        raise JsdmError("Give --family once for all traits, or as TRAIT=NAME for each.")
    return given[0]


def _wide(graph: TermGraph, table: pd.DataFrame, sites: Any, arguments: Namespace) -> tuple[TermGraph, pd.DataFrame]:
    keys, names = arguments.site, {node.text for node in graph.response.walk() if node.kind == "name"}
    down = set(map(label_text, table.index if labelled(table) else table.iloc[:, 0]))
    if arguments.species_in_rows or (
        not names & set(table.columns) and (names & down or has_species_in_rows(table, sites, keys))
    ):
        table, keys = sites_in_rows(table, sites, keys, True)
    table = _with_row_names(table, sites, keys)
    joined = table if sites is None else join(table, sites, keys)
    selected = response_nodes(graph.response, joined, Evaluator(Scope({}, {})))
    # A selection such as traits(-site) ranges over the community, and not over the environment joined to it.
    others = [name for name in selected if name in joined and name not in table and name not in names]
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
    if not labelled(table) or name in table.columns:
        return table
    return sites_in_rows(table, sites, keys, False)[0]
