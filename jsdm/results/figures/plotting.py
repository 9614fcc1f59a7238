"""Figures of a fit. Matplotlib is imported only when one is drawn."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from jsdm.results.figures import views
from jsdm.results.figures.covariance import CovarianceFigures
from jsdm.results.figures.covariates import CovariateFigures
from jsdm.results.figures.sources import SourceFigures
from jsdm.results.prediction.residuals import Residuals, residual_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Plotting(CovarianceFigures, CovariateFigures, SourceFigures, Residuals):
    """Figures of a fit.

    Each draws on `ax`, or else on a new figure, and returns what it drew on. Those with panels take and return a list
    of axes. Intervals have coverage ``1 - alpha``.
    """

    def plot_residuals(
        self, against: str | None = None, *, traits: Any = None, seed: Any = 0, ax: Any = None
    ) -> list["Axes"]:
        """Three checks of the quantile `residuals`: their distribution, their trend, and their moments by trait.

        Parameters
        ----------
        against
            A column of the data to look for a trend in. By default it is the linear predictor without random effects,
            since the fitted effects have seen each response and would make a trend of their own.
        traits
            The traits to check; all by default.
        seed
            For the randomisation of discrete responses.

        Returns
        -------
        list of matplotlib.axes.Axes
        """
        from jsdm.plots.residuals import residual_checks

        x = views.fixed_predictor(self) if against is None else views.data_column(self, against)
        table = pd.DataFrame({"x": x, "trait": views.cell_traits(self)}).iloc[residual_cells(self)]
        table = table.reset_index(drop=True).assign(residual=self.residuals(seed=seed).to_numpy())
        table = views.keep(table[table["residual"].notna()], "trait", traits, "traits")
        return residual_checks(table, x.name, ax)
