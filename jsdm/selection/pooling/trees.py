"""Fit one model to each of a sample of trees."""

import os
from functools import partial
from typing import Any

import numpy as np

from jsdm.design.assembly import Assembly
from jsdm.design.rebuild import rebuild
from jsdm.errors import JsdmError, blaming, listing
from jsdm.formula import TermGraph, parse_formula
from jsdm.inputs.frames import TableLike
from jsdm.inputs.trees.tree import Tree, as_tree, read_trees
from jsdm.model import Model
from jsdm.parallel import held_warnings, run_many
from jsdm.results.fit import Fit
from jsdm.results.refit import fit_by_default


def fit_trees(
    formula: str | TermGraph, data: TableLike, trees: Any, *, n_jobs: int | None = None, **options: Any
) -> list[Fit]:
    """Fit a phylogenetic model to each of a sample of trees, for `jsdm.pool`.

    Parameters
    ----------
    formula, data, **options
        As for `jsdm.fit`. Each tree in turn is the one that the phylogenetic terms use. If they name several trees,
        pass those that stay the same as keywords.
    trees
        A list of anything that ``tree=`` takes, or a file of trees.
    n_jobs
        Workers; those of ``control=`` by default.

    Returns
    -------
    list of Fit
        In the order of the trees.
    """
    graph = formula if isinstance(formula, TermGraph) else parse_formula(formula)
    keyword = _keyword(graph, options)
    sample = _read(trees)
    with held_warnings(), blaming("With trees[0]"):  # its fit will give the warnings again
        model = Model.from_formula(graph, data, **options, **{keyword: sample[0]})
    control = model.assembly.spec.options.control
    workers = control.n_jobs if n_jobs is None else n_jobs
    return run_many(partial(_fit, model.assembly, keyword), list(enumerate(sample)), workers, control.progress, "trees")


def _keyword(graph: TermGraph, options: dict[str, Any]) -> str:
    """The name by which the formula knows the tree that varies."""
    names = set()
    for settings in (dict(term.options) for term in graph.terms if term.source == "phylo"):
        if "tree" in settings and settings["tree"].kind == "name":
            names.add(settings["tree"].text)
        elif not settings.keys() & {"tree", "vcv", "A", "Ainv"}:
            names.add("tree")
    if len(names := names - options.keys()) > 1:
        raise JsdmError(f"The formula uses the trees {listing(sorted(names))}. Pass all but one as keywords.")
    if not names:
        raise JsdmError(
            "fit_trees needs a term such as phylo_dep(1 | species), whose tree is not also passed as a keyword."
        )
    return names.pop()


def _read(trees: Any) -> list[Tree]:
    if isinstance(trees, str | os.PathLike):
        return read_trees(trees)
    found = []
    for number, tree in enumerate(trees if np.iterable(trees) and not hasattr(trees, "seed_node") else ()):
        with blaming(f"With trees[{number}]"):
            found.append(as_tree(tree))
    if not found:
        raise JsdmError("trees= takes a list of trees, as jsdm.read_trees gives, or the path of a file of them.")
    return found


def _fit(model: Assembly, keyword: str, job: tuple[int, Tree]) -> Fit:
    number, tree = job
    with blaming(f"With trees[{number}]"):
        return Fit(fit_by_default(rebuild(model, objects={keyword: tree})))
