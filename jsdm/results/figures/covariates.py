"""Figures of what the covariates do."""

from typing import TYPE_CHECKING

from jsdm.inputs.labels import Labels
from jsdm.results.covariates.partition import extract_fourth_corner, predict_richness
from jsdm.results.figures import views
from jsdm.results.state import FitState

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsdm.plots.elements.style import AxesLike


def plot_coefficients(
    fit: FitState, covariates: Labels, traits: Labels, level: str | None, sort: bool, alpha: float, ax: "AxesLike"
) -> list["Axes"]:
    """See `Fit.plot_coefficients`."""
    from jsdm.plots.caterpillars import caterpillars

    number = None if level is None else views.named_term(fit, level)
    table, label = views.effect_panels(fit, number, covariates, traits, alpha)
    return caterpillars(table, label, alpha, sort, ax)


def plot_fourth_corner(fit: FitState, alpha: float, ax: "Axes | None") -> "Axes":
    """See `Fit.plot_fourth_corner`."""
    from jsdm.plots.heatmaps import fourth_corner_heatmap

    return fourth_corner_heatmap(extract_fourth_corner(fit, alpha), alpha, ax)


def plot_response(fit: FitState, along: str, traits: Labels, data: bool, alpha: float, ax: "AxesLike") -> list["Axes"]:
    """See `Fit.plot_response`."""
    from jsdm.plots.responses import response_curves

    table, note = views.response_panels(fit, along, traits, alpha)
    return response_curves(table, views.observations(fit, along) if data else None, (along, "Response"), note, ax)


def plot_richness(fit: FitState, along: str, alpha: float, ax: "Axes | None") -> "Axes":
    """See `Fit.plot_richness`."""
    from jsdm.plots.responses import response_curves

    table = predict_richness(fit, None, along, re_form="all", traits=None, se_fit=True, alpha=alpha)
    table = table.assign(x=views.gradient_positions(table[along]), panel="")
    return response_curves(table, None, (along, "Expected richness"), None, ax)[0]
