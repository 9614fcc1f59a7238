"""A model before it has learnt anything from its data, so that it can be built again with changes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from jsdm.arrays import Array
from jsdm.design.build import Assembly, assemble
from jsdm.design.choices.integration import with_integration
from jsdm.design.data.weighting import Weighting
from jsdm.design.expressions.scope import Scope
from jsdm.design.newdata import row_weights
from jsdm.design.options import Options
from jsdm.design.random.terms import TermLabels
from jsdm.engine.optimise.control import Control
from jsdm.errors import JsdmError
from jsdm.formula.graph import TermGraph
from jsdm.inputs.labels import match_labels
from jsdm.model import Model
from jsdm.parallel import engine_context


@dataclass(frozen=True, eq=False)
class Recipe:
    """The arguments of a fit.

    Attributes
    ----------
    objects
        The trees, meshes and settings that its formula names.
    earlier
        Terms whose tree, mesh or clock is kept. Those say only where levels lie, and must reach held-out levels too.
    weighting
        How the weights were read, which a part of the rows might suggest otherwise.
    """

    graph: TermGraph
    frame: pd.DataFrame
    options: Options
    objects: dict[str, Any]
    control: Control
    earlier: tuple[TermLabels, ...]
    weighting: Weighting

    @classmethod
    def of(cls, assembly: Assembly, control: Control) -> "Recipe":
        objects = assembly.evaluate.scope.used
        return cls(
            assembly.graph, assembly.frame, assembly.options, objects, control, assembly.terms, assembly.weighting
        )

    def build(self) -> Model:
        scope = Scope(self.objects, {})
        with engine_context():
            assembly = with_integration(
                assemble(self.graph, self.frame, self.options, scope, self.earlier, self.weighting)
            )
        scope.keywords = {}
        scope.used = self.objects | scope.used
        return Model(assembly, self.control)


@contextmanager
def blaming(which: str) -> Iterator[None]:
    """Say which of many refits an error came from."""
    try:
        yield
    except JsdmError as error:
        raise JsdmError(f"{which}: {error}") from error


def on_rows(assembly: Assembly, control: Control, rows: Array) -> Recipe:
    """The recipe of a model on some rows of its data, given as a mask."""
    options = assembly.options
    training = assembly.training
    changes: dict[str, Any] = {}
    if not isinstance(options.weights, str) and (weights := row_weights(assembly)) is not None:
        changes["weights"] = weights[rows]
    for name in () if assembly.graph.wide else ("family", "link", "penalty"):
        # Long data lose a trait with its rows, and then an option may not name it.
        if isinstance(setting := getattr(options, name), Mapping | pd.Series):
            named = match_labels(dict(setting), training.traits, f"the keys of {name}=", "the traits")
            kept = np.isin(named, training.trait[rows])
            changes[name] = dict(item for item, keep in zip(setting.items(), kept) if keep)
    return replace(Recipe.of(assembly, control), frame=assembly.frame[rows], options=replace(options, **changes))
