"""Figures of what the covariates do."""

from typing import TYPE_CHECKING, Any

from jsdm.results.covariates.partition import Partition
from jsdm.results.figures import views

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CovariateFigures(Partition):
    """Figures of what the covariates do."""

    def plot_coefficients(
        self,
        covariates: Any = None,
        *,
        traits: Any = None,
        level: str | None = None,
        sort: bool = True,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> list["Axes"]:
        """Each trait's coefficients with their intervals, in a panel for each covariate.

        A coefficient is the trait's whole slope: its own or the shared one, plus any part from the fourth corner,
        from ``lv=`` or from a random slope.

        Parameters
        ----------
        covariates
            Named as in `fe_params`, without the trait. By default, the slopes that differ between traits.
        traits
            The traits to show; all by default.
        level
            A term on the rows, to show its random intercepts and slopes by level instead.
        sort
            Whether to order the rows by the first panel's estimates.

        Returns
        -------
        list of matplotlib.axes.Axes
        """
        from jsdm.plots.caterpillars import caterpillars

        number = None if level is None else views.named_term(self, level)
        table, label = views.effect_panels(self, number, covariates, traits, alpha)
        return caterpillars(table, label, alpha, sort, ax)

    def plot_fourth_corner(self, *, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
        """How the traits' attributes change their slopes: the coefficients of covariates times `column_data`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from jsdm.plots.heatmaps import fourth_corner_heatmap

        return fourth_corner_heatmap(self.extract_fourth_corner(alpha), alpha, ax)

    def plot_response(
        self, along: str, *, traits: Any = None, data: bool = True, alpha: float = 0.05, ax: Any = None
    ) -> list["Axes"]:
        """Each trait's mean response along one covariate, with the others held typical and new levels averaged over.

        Parameters
        ----------
        along
            A column of the data that the formula uses: numbers give curves with bands, and groups give points.
        traits
            The traits to show. By default all or, of more than 12, those that change most for their uncertainty.
        data
            Whether to draw the observations, which are not adjusted for the other covariates.

        Returns
        -------
        list of matplotlib.axes.Axes
        """
        from jsdm.plots.responses import response_curves

        table, note = views.response_panels(self, along, traits, alpha)
        return response_curves(table, views.observations(self, along) if data else None, (along, "Response"), note, ax)

    def plot_richness(self, along: str, *, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
        """The expected number of species present along one covariate, from `predict_richness`.

        Parameters
        ----------
        along
            As for `plot_response`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from jsdm.plots.responses import response_curves

        table = self.predict_richness(along=along, alpha=alpha)
        table = table.assign(x=views.gradient_positions(table[along]), panel="")
        return response_curves(table, None, (along, "Expected richness"), None, ax)[0]
