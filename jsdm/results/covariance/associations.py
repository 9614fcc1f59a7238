"""Correlations and shares of variance, with intervals."""

from typing import Any

import numpy as np
import pandas as pd

from jsdm.results.covariance.pairs import Pairs
from jsdm.results.covariance.shares import communality, phylo_signal, repeatability
from jsdm.results.covariance.sigma import Covariances
from jsdm.results.inference.intervals import intervals


class Associations(Covariances):
    """Correlations and shares of variance, with intervals."""

    def extract_correlations(
        self,
        level: str | None = None,
        partial: bool = False,
        link_residual: str = "auto",
        *,
        traits: Any = None,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = 500,
        seed: int | None = None,
        reml: bool | str = "auto",
    ) -> pd.DataFrame:
        """The correlations between traits at a level, as in ``extract_Sigma().R``, with intervals.

        Parameters
        ----------
        level, link_residual
            As for `extract_Sigma`.
        partial
            Give each pair's correlation with all the other traits held constant.
        traits
            Keep only the pairs among these traits, which saves time with profiles.
        method, alpha, nsim, seed, reml
            As for `conf_int`.

        Returns
        -------
        pandas.DataFrame
            A row for each pair, with `trait_1`, `trait_2`, `estimate`, `lower` and `upper`.
        """
        pairs = Pairs(self, level, "total", link_residual, traits)
        quantity = pairs.partial_correlations() if partial else pairs.correlations()
        return intervals(self, [quantity], method, alpha, nsim, seed, reml).reset_index()

    def extract_covariances(
        self,
        level: str | None = None,
        part: str = "total",
        link_residual: str = "auto",
        *,
        traits: Any = None,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = 500,
        seed: int | None = None,
        reml: bool | str = "auto",
    ) -> pd.DataFrame:
        """The entries of ``extract_Sigma().Sigma`` on and above its diagonal, with intervals.

        Parameters
        ----------
        level, part, link_residual
            As for `extract_Sigma`.
        traits
            Keep only the pairs among these traits, which saves time with profiles.
        method, alpha, nsim, seed, reml
            As for `conf_int`.

        Returns
        -------
        pandas.DataFrame
            A row for each pair, with `trait_1`, `trait_2`, `estimate`, `lower` and `upper`.
        """
        pairs = Pairs(self, level, part, link_residual, traits)
        table = intervals(self, [pairs.variances(), pairs.covariances()], method, alpha, nsim, seed, reml).reset_index()
        order = np.lexsort([pairs.labels.get_indexer(table[name]) for name in ("trait_2", "trait_1")])
        return table.iloc[order].reset_index(drop=True)

    def extract_communality(
        self,
        level: str | None = None,
        link_residual: str = "auto",
        *,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = 500,
        seed: int | None = None,
        reml: bool | str = "auto",
    ) -> pd.DataFrame:
        """The share of each trait's variance at a level that the latent axes explain.

        Parameters
        ----------
        level
            A latent term or its level, as for `extract_Sigma`. The total has every term of that level.
        link_residual
            With "auto", the total includes sigma squared or the link residual if each level has one row, since the
            residual then falls at that level. With "none" it never does.
        method, alpha, nsim, seed, reml
            As for `conf_int`.

        Returns
        -------
        pandas.DataFrame
            A row for each trait, with `trait`, `estimate`, `lower` and `upper`.
        """
        return intervals(self, [communality(self, level, link_residual)], method, alpha, nsim, seed, reml).reset_index()

    def extract_repeatability(
        self,
        level: str | None = None,
        *,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = 500,
        seed: int | None = None,
        reml: bool | str = "auto",
    ) -> pd.DataFrame:
        """The share of each trait's variance that lies between units, on the link scale.

        Every term that is constant within a unit counts as between units. The total adds the other terms and sigma
        squared or the link residual, but not the fixed effects. Random slopes are averaged over the data.

        Parameters
        ----------
        level
            The grouping whose levels are measured repeatedly; the unit by default.
        method, alpha, nsim, seed, reml
            As for `conf_int`.

        Returns
        -------
        pandas.DataFrame
            A row for each trait, with `trait`, `estimate`, `lower` and `upper`.
        """
        return intervals(self, [repeatability(self, level)], method, alpha, nsim, seed, reml).reset_index()

    def extract_phylo_signal(
        self,
        level: str | None = None,
        link_residual: str = "auto",
        *,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = 500,
        seed: int | None = None,
        reml: bool | str = "auto",
    ) -> pd.DataFrame:
        """The share of each trait's variance that follows the tree or, for a pedigree, the heritability.

        That is rho times the structured variance, over the variance of every term and the residual, on the link scale.
        The fixed effects and known sampling variances are left out.

        Parameters
        ----------
        level
            A source or a structured term; by default the tree, or else the pedigree.
        link_residual
            With "auto", the total includes sigma squared or the link residual. With "none" it does not.
        method, alpha, nsim, seed, reml
            As for `conf_int`.

        Returns
        -------
        pandas.DataFrame
            A row for each trait, with `trait`, `estimate`, `lower` and `upper`.
        """
        return intervals(
            self, [phylo_signal(self, level, link_residual)], method, alpha, nsim, seed, reml
        ).reset_index()
