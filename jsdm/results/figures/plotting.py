"""Figures of a fit. Matplotlib is imported only when one is drawn."""

from typing import TYPE_CHECKING

import pandas as pd

from jsdm.inputs.labels import Labels
from jsdm.results.figures import views
from jsdm.results.prediction.residuals import residual_cells, residuals
from jsdm.results.state import FitState
from jsdm.validation import Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsdm.plots.elements.style import AxesLike


def plot_residuals(fit: FitState, against: str | None, traits: Labels, seed: Seed, ax: "AxesLike") -> list["Axes"]:
    """See `Fit.plot_residuals`."""
    from jsdm.plots.residuals import residual_checks

    x = views.fixed_predictor(fit) if against is None else views.data_column(fit, against)
    table = pd.DataFrame({"x": x, "trait": views.cell_traits(fit)}).iloc[residual_cells(fit)]
    table = table.reset_index(drop=True).assign(residual=residuals(fit, "quantile", seed).to_numpy())
    table = views.keep(table[table["residual"].notna()], "trait", traits, "traits")
    return residual_checks(table, x.name, ax)
