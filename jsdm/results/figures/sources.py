"""Figures of trees, meshes and their strength."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from jsdm.design.random.sources import SpaceOrigin, TreeOrigin
from jsdm.inputs.labels import match_labels
from jsdm.results.covariance.sigma import Covariances
from jsdm.results.figures import views
from jsdm.results.figures.fields import vertex_fields
from jsdm.results.prediction.predict import Prediction

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class SourceFigures(Covariances, Prediction):
    """Figures of trees, meshes and their strength."""

    def plot_tree(
        self,
        level: str | None = None,
        *,
        covariates: Any = None,
        traits: Any = None,
        alpha: float = 0.05,
        ax: Any = None,
    ) -> list["Axes"]:
        """A term's phylogeny beside the panels of `plot_coefficients`.

        Species in the rows show the term's effects on each trait. Species that are the traits show their whole slopes.

        Parameters
        ----------
        level
            A term with a tree, as for `extract_Sigma`.
        covariates, traits
            As for `plot_coefficients`.

        Returns
        -------
        list of matplotlib.axes.Axes
            The tree's, and then the panels'.
        """
        from jsdm.plots.trees import tree_with_effects

        number, origin = views.find_origin(self, level, TreeOrigin, "phylogenetic")
        table, label = views.effect_panels(self, number, covariates, traits, alpha)
        tree = origin.tree
        rows = table["row"].unique()
        nodes = pd.Series(match_labels(rows, tree.labels, "the rows to draw", "the tree"), rows)
        return tree_with_effects(tree.parent, tree.length, nodes, table, label, alpha, ax)

    def plot_rho(self, level: str | None = None, *, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
        """The profile likelihood of a term's estimated rho, with its interval.

        Parameters
        ----------
        level
            As for `source_strength`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from jsdm.plots.curves import profile_curve

        strength = self.source_strength(level)
        interval = strength.conf_int(alpha)
        return profile_curve(strength.profile(), strength.value, interval, alpha, ax)

    def plot_mesh(self, level: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """The whole mesh of a spatial term, with the sampled locations.

        Parameters
        ----------
        level
            A spatial term, as for `extract_Sigma`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return views.find_origin(self, level, SpaceOrigin, "spatial")[1].mesh.plot(ax)

    def plot_field(
        self, level: str | None = None, *, traits: Any = None, mesh: bool = False, ax: Any = None
    ) -> list["Axes"]:
        """Maps of a spatial term's field, with the sampled locations.

        Parameters
        ----------
        level
            A spatial term, as for `extract_Sigma`.
        traits
            The traits, or coefficients, whose effects on the link scale to map. By default a latent term shows the
            scores on its axes, and any other shows every trait.
        mesh
            Whether to draw the triangles too.

        Returns
        -------
        list of matplotlib.axes.Axes
        """
        from jsdm.plots.maps import field_maps

        number, origin = views.find_origin(self, level, SpaceOrigin, "spatial")
        fields, scores = vertex_fields(self, number)
        label = "Effect on the link scale"
        if traits is not None:
            fields = fields[views.chosen(traits, fields.columns, "traits")]
        elif scores.shape[1]:
            fields = scores
            label = "Score"
        return field_maps(origin.mesh, origin.mesh.points(self.assembly.terms[number].levels), fields, label, mesh, ax)
