"""Build a model again as a variant of itself, such as at another rank or on some of its rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.assembly import Assembly
from jsdm.design.build import assemble
from jsdm.design.expressions.scope import Scope
from jsdm.design.newdata import row_weights
from jsdm.design.options import Options
from jsdm.formula.graph import TermGraph
from jsdm.inputs.labels import match_labels
from jsdm.parallel import engine_context


def given_options(assembly: Assembly) -> Options:
    """The options of a model as they were given."""
    return replace(assembly.spec.options, weights=assembly.weights)


def rebuild(
    assembly: Assembly,
    *,
    graph: TermGraph | None = None,
    frame: pd.DataFrame | None = None,
    options: Options | None = None,
    objects: Mapping[str, object] | None = None,
) -> Assembly:
    """A variant of a model, for comparing with it or for predicting its held-out rows.

    It reads its weights as the model did, which a part of the rows might suggest otherwise. Unless other `objects` are
    given, its terms keep their trees, meshes and clocks, which must reach held-out levels too.
    """
    spec = assembly.spec
    known = {**spec.evaluate.scope.used, **(objects or {})}
    scope = Scope(known, {})
    with engine_context():
        variant = assemble(
            graph or spec.graph,
            assembly.frame if frame is None else frame,
            options or given_options(assembly),
            scope,
            () if objects else spec.terms,
            spec.weighting,
        )
    scope.keywords = {}
    scope.passed = spec.evaluate.scope.passed
    scope.used = known | scope.used
    return variant


def on_rows(assembly: Assembly, rows: Array) -> tuple[pd.DataFrame, Options]:
    """The data and the options of a model on some of its rows, given as a mask."""
    options = assembly.spec.options
    training = assembly.training
    if not isinstance(assembly.weights, str) and (weights := row_weights(assembly)) is not None:
        options = replace(options, weights=weights[rows])
    for name in () if assembly.spec.graph.wide else ("family", "link", "penalty"):
        # Long data lose a trait with its rows, and then an option may not name it.
        if isinstance(setting := getattr(options, name), Mapping | pd.Series):
            named = match_labels(dict(setting), training.traits, f"the keys of {name}=", "the traits")
            kept = np.isin(named, training.trait[rows])
            remaining = dict(item for item, keep in zip(setting.items(), kept) if keep)
            options = replace(options, **{name: remaining})  # type: ignore[arg-type]
    return assembly.frame[rows], options
