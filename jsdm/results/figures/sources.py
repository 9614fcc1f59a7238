"""Figures of trees, meshes and their strength."""

from typing import TYPE_CHECKING

import pandas as pd

from jsdm.design.random.sources import SpaceOrigin, TreeOrigin
from jsdm.inputs.labels import Labels, match_labels
from jsdm.results.covariance.sigma import source_strength
from jsdm.results.figures import views
from jsdm.results.figures.fields import vertex_fields
from jsdm.results.state import FitState

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsdm.plots.elements.style import AxesLike


def plot_tree(
    fit: FitState, level: str | None, covariates: Labels, traits: Labels, alpha: float, ax: "AxesLike"
) -> list["Axes"]:
    """See `Fit.plot_tree`."""
    from jsdm.plots.trees import tree_with_effects

    number, origin = views.find_origin(fit, level, TreeOrigin, "phylogenetic")
    table, label = views.effect_panels(fit, number, covariates, traits, alpha)
    tree = origin.tree
    rows = table["row"].unique()
    nodes = pd.Series(match_labels(rows, tree.labels, "the rows to draw", "the tree"), rows)
    return tree_with_effects(tree.parent, tree.length, nodes, table, label, alpha, ax)


def plot_rho(fit: FitState, level: str | None, alpha: float, ax: "Axes | None") -> "Axes":
    """See `Fit.plot_rho`."""
    from jsdm.plots.curves import profile_curve

    strength = source_strength(fit, level)
    interval = strength.conf_int(alpha)
    return profile_curve(strength.profile(), strength.value, interval, alpha, ax)


def plot_mesh(fit: FitState, level: str | None, ax: "Axes | None") -> "Axes":
    """See `Fit.plot_mesh`."""
    return views.find_origin(fit, level, SpaceOrigin, "spatial")[1].mesh.plot(ax)


def plot_field(fit: FitState, level: str | None, traits: Labels, mesh: bool, ax: "AxesLike") -> list["Axes"]:
    """See `Fit.plot_field`."""
    from jsdm.plots.maps import field_maps

    number, origin = views.find_origin(fit, level, SpaceOrigin, "spatial")
    fields, scores = vertex_fields(fit, number)
    label = "Effect on the link scale"
    if traits is not None:
        fields = fields[views.chosen(traits, fields.columns, "traits")]
    elif scores.shape[1]:
        fields = scores
        label = "Score"
    return field_maps(origin.mesh, origin.mesh.points(fit.terms[number].labels.levels), fields, label, mesh, ax)
