"""Figures of how traits vary together."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from jsdm.errors import JsdmError
from jsdm.inputs.labels import Labels
from jsdm.results.covariance.associations import extract_correlations
from jsdm.results.covariance.ordination import extract_ordination, latent_term
from jsdm.results.covariates.partition import ENVIRONMENT_DRAWS, extract_environment_correlations, extract_proportions
from jsdm.results.figures import views
from jsdm.results.inference.intervals import IntervalOptions
from jsdm.results.state import FitState
from jsdm.validation import check_choice, fraction

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_ordination(
    fit: FitState,
    level: str | None,
    axes: tuple[int, int],
    colour: Any,
    uncertainty: bool,
    labels: Any,
    label_scores: bool,
    alpha: float,
    ax: "Axes | None",
) -> "Axes":
    """See `Fit.plot_ordination`."""
    from jsdm.plots.biplot import biplot

    fraction("alpha", alpha)
    number = latent_term(fit, level)
    found = extract_ordination(fit, level, "principal")
    at = views.axis_positions(axes, found.scores.shape[1])
    covariance = found.scores_covariance[:, at][:, :, at] if uncertainty else None
    if covariance is not None and np.isnan(covariance).any():
        raise JsdmError("Only a term with an intercept, on the rows, has scores with a known uncertainty.")
    variance = (found.loadings**2).sum()
    names = [f"{name} ({share:.0%} of latent variance)" for name, share in (variance / variance.sum()).items()]
    return biplot(
        found.scores.iloc[:, at],
        found.loadings.iloc[:, at],
        colour=None if colour is None else views.level_values(fit, number, colour),
        covariance=covariance,
        alpha=alpha,
        labels=labels,
        label_scores=label_scores,
        axis_labels=[names[i] for i in at] if len(at) > 1 else None,
        ax=ax,
    )


def plot_correlations(
    fit: FitState,
    level: str | None,
    kind: str,
    traits: Labels,
    link_residual: str,
    method: str,
    alpha: float | None,
    cluster: bool,
    ax: "Axes | None",
) -> "Axes":
    """See `Fit.plot_correlations`."""
    from jsdm.plots.heatmaps import correlation_heatmap

    check_choice("kind", kind, ("residual", "partial", "environment"))
    coverage = 0.05 if alpha is None else alpha
    if kind == "environment":
        pairs = extract_environment_correlations(
            fit, None, "auto", residual=False, traits=traits, alpha=coverage, nsim=ENVIRONMENT_DRAWS, seed=0
        )
        label = "Correlation due to the covariates"
    else:
        options = IntervalOptions(method, coverage, seed=0)
        pairs = extract_correlations(fit, level, kind == "partial", link_residual, traits, options)
        label = "Partial correlation" if kind == "partial" else "Correlation" if level else "Residual correlation"
        label += f" ({level})" if level else ""
    return correlation_heatmap(pairs, label, alpha, cluster, ax)


def plot_proportions(
    fit: FitState,
    groups: Mapping[str, Labels] | None,
    traits: Labels,
    link_residual: str,
    sort: bool,
    ax: "Axes | None",
) -> "Axes":
    """See `Fit.plot_proportions`."""
    from jsdm.plots.proportions import stacked_proportions

    table = extract_proportions(fit, groups=groups, link_residual=link_residual)
    return stacked_proportions(views.keep(table, "trait", traits, "traits"), sort, ax)
