"""Made-up sites along one covariate."""

import numpy as np
import pandas as pd

from jsdm.design.expressions.evaluator import variables
from jsdm.errors import JsdmError, suggestion
from jsdm.inputs.frames import as_column, codes_of
from jsdm.results.state import FitState
from jsdm.validation import whole_number


def gradient_table(fit: FitState, along: str, points: int) -> pd.DataFrame:
    """One covariate over its range or its categories; the others at their mean or their commonest category."""
    assembly = fit.assembly
    frame = fit.assembly.frame
    numeric: dict[str, bool] = {}
    row_factors = [(node, f.levels is None) for node, f in assembly.spec.factors.items() if not f.on_traits]
    for node, is_number in [*row_factors, *((node, True) for node in assembly.spec.graph.offsets)]:
        for name in (
            part.text
            for part in variables(node, [*frame, *assembly.training.needs.names], assembly.spec.evaluate.scope)
        ):
            if name in frame.columns and name not in assembly.training.sheet.grid.by_trait:
                numeric[name] = numeric.get(name, True) and is_number and frame[name].dtype.kind in "iuf"
    if not isinstance(along, str) or along not in numeric:
        remedy = suggestion(along, numeric) if numeric else "It has none."
        raise JsdmError(f"along={along!r} is not a covariate of the model. {remedy}")
    whole_number("points", points, least=2)

    row, member = np.unique(assembly.training.sheet.placement.row.reshape(len(frame)), return_index=True)
    sites = frame[list(numeric)].iloc[member[row >= 0]]
    columns = {}
    for name, column in sites.items():
        if numeric[name]:
            columns[name] = np.linspace(column.min(), column.max(), points) if name == along else column.mean()
        else:
            codes, labels = codes_of(as_column(column))
            columns[name] = labels[np.unique(codes) if name == along else np.bincount(codes).argmax()]
    return pd.DataFrame({along: columns.pop(along)} | columns)
