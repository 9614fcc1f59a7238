"""Figures of how traits vary together."""

from typing import TYPE_CHECKING, Any

import numpy as np

from jsdm.errors import JsdmError
from jsdm.results.covariance.associations import Associations
from jsdm.results.covariance.ordination import Levels, latent_term
from jsdm.results.covariates.partition import Partition
from jsdm.results.figures import views
from jsdm.results.prediction.predict import check_alpha

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CovarianceFigures(Associations, Partition, Levels):
    """Figures of how traits vary together."""

    def plot_ordination(
        self,
        level: str | None = None,
        *,
        axes: tuple[int, int] = (1, 2),
        colour: Any = None,
        uncertainty: bool = False,
        labels: Any = 25,
        label_scores: bool = False,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A biplot of `extract_ordination`: scores as points, and loadings as arrows on the top and right scales.

        Parameters
        ----------
        level
            A latent term, as for `extract_Sigma`.
        axes
            The two latent axes, counted from 1. Each is labelled with its share of the variance of them all.
        colour
            A column of the data, or a Series indexed by level. Numbers are averaged within a level.
        uncertainty
            Whether to draw an ellipse of coverage ``1 - alpha`` around each score, given the parameters.
        labels
            The traits that get an arrow and a name: how many of the strongest, or which.
        label_scores
            Whether to name the points too, where there is room.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from jsdm.plots.biplot import biplot

        check_alpha(alpha)
        number = latent_term(self, level)
        found = self.extract_ordination(level)
        at = views.axis_positions(axes, found.scores.shape[1])
        covariance = found.scores_covariance[:, at][:, :, at] if uncertainty else None
        if covariance is not None and np.isnan(covariance).any():
            raise JsdmError("Only a term with an intercept, on the rows, has scores with a known uncertainty.")
        variance = (found.loadings**2).sum()
        names = [f"{name} ({share:.0%} of latent variance)" for name, share in (variance / variance.sum()).items()]
        return biplot(
            found.scores.iloc[:, at],
            found.loadings.iloc[:, at],
            colour=None if colour is None else views.level_values(self, number, colour),
            covariance=covariance,
            alpha=alpha,
            labels=labels,
            label_scores=label_scores,
            axis_labels=[names[i] for i in at] if len(at) > 1 else None,
            ax=ax,
        )

    def plot_correlations(
        self,
        level: str | None = None,
        kind: str = "residual",
        *,
        traits: Any = None,
        link_residual: str = "auto",
        method: str = "wald",
        alpha: float | None = 0.05,
        cluster: bool = True,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """A heatmap of the correlations between traits, blank where a pair's interval includes 0.

        Parameters
        ----------
        level, link_residual
            As for `extract_Sigma`.
        kind
            "residual" or "partial" for the term's correlations, or "environment" for those due to the covariates.
        traits
            The traits to show; all by default.
        method
            For the intervals of a term's correlations, as in `extract_correlations`.
        alpha
            One minus the intervals' coverage. None shows every pair.
        cluster
            Whether to put correlated traits side by side.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from jsdm.plots.heatmaps import correlation_heatmap

        coverage = 0.05 if alpha is None else alpha
        if kind == "environment":
            pairs = self.extract_environment_correlations(residual=False, traits=traits, alpha=coverage)
            label = "Correlation due to the covariates"
        elif kind in ("residual", "partial"):
            pairs = self.extract_correlations(
                level, kind == "partial", link_residual, traits=traits, method=method, alpha=coverage, seed=0
            )
            label = "Partial correlation" if kind == "partial" else "Correlation" if level else "Residual correlation"
            label += f" ({level})" if level else ""
        else:
            raise JsdmError(f"kind={kind!r} must be 'residual', 'partial' or 'environment'.")
        return correlation_heatmap(pairs, label, alpha, cluster, ax)

    def plot_proportions(
        self,
        groups: Any = None,
        *,
        traits: Any = None,
        link_residual: str = "auto",
        sort: bool = True,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The variance partitioning of `extract_proportions`, as a stacked bar for each trait.

        Parameters
        ----------
        groups, link_residual
            As for `extract_proportions`.
        traits
            The traits to show; all by default.
        sort
            Whether to order the traits by their share of the first component.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from jsdm.plots.proportions import stacked_proportions

        table = self.extract_proportions(groups=groups, link_residual=link_residual)
        return stacked_proportions(views.keep(table, "trait", traits, "traits"), sort, ax)
