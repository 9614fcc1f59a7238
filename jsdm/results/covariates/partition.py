"""What the covariates and each term explain, and species richness."""

from typing import Any

import numpy as np
import pandas as pd

from jsdm.errors import JsdmError
from jsdm.parallel import engine_context
from jsdm.results.covariance.levels import counts_residual
from jsdm.results.covariance.pairs import Pairs
from jsdm.results.covariance.shares import residual_variance, term_variance
from jsdm.results.covariance.sigma import Covariances
from jsdm.results.covariates.coefficients import fourth_corner, trait_coefficients
from jsdm.results.covariates.environment import covariate_variances, environment_correlations
from jsdm.results.covariates.grid import gradient_table
from jsdm.results.inference.intervals import intervals
from jsdm.results.prediction.newdata import hidden_terms, table_of
from jsdm.results.prediction.predict import check_alpha
from jsdm.results.prediction.richness import richness


class Partition(Covariances):
    """What the covariates and each term explain, and species richness."""

    def extract_coefficients(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each trait's whole intercept and slopes, as `plot_coefficients` draws them.

        A slope is the trait's own or the shared one, plus any part from the fourth corner, from ``lv=`` or from a
        random slope.

        Parameters
        ----------
        alpha
            One minus the Wald intervals' coverage.

        Returns
        -------
        pandas.DataFrame
            A row for each `trait` and `covariate`, with `estimate`, `se`, `lower` and `upper`.
        """
        return trait_coefficients(self, alpha)

    def extract_fourth_corner(self, alpha: float = 0.05) -> pd.DataFrame:
        """How the traits' attributes change their slopes, as `plot_fourth_corner` draws it.

        Parameters
        ----------
        alpha
            One minus the Wald intervals' coverage.

        Returns
        -------
        pandas.DataFrame
            A row for each `attribute` and `covariate`, with `estimate`, `se`, `lower` and `upper`.
        """
        return fourth_corner(self, alpha)

    def extract_proportions(self, groups: Any = None, link_residual: str = "auto") -> pd.DataFrame:
        """Split each trait's variance on the link scale between the covariates, each term and the residual.

        The covariates' joint variance over the rows of the fit is divided between their groups in proportion to the
        variance of each group alone. Fourth-corner terms, species' random slopes and ``lv=`` effects count with their
        covariate. Offsets and known sampling variances are left out.

        Parameters
        ----------
        groups
            A dict from names to lists of columns or of the formula's terms. A column brings every term that uses it.
            Any other term is a group of its own.
        link_residual
            "auto" counts each family's own variance on the link scale as residual, and "none" does not. The Gaussian
            sigma always counts.

        Returns
        -------
        pandas.DataFrame
            A row for each `trait` and `component`, with its `variance` and `proportion`.
        """
        with engine_context():
            residual = residual_variance(self)(self.x)
            if not counts_residual(link_residual):
                links = self.link_residuals(self.x)
                residual = np.where(np.isfinite(links), residual - links, 0)
            parts = list(covariate_variances(self, groups).items())
            for number in self.assembly.tiers.modelled:
                if not self.problem.terms[number].on_traits:
                    parts.append((self.assembly.terms[number].name, term_variance(self, number)(self.x)))
            parts += [("residual", residual)] if residual.any() or not parts else []
            names = [name for name, _ in parts]
            variance = np.column_stack([values for _, values in parts])
            # An infinite residual, as Student's can be, is all of its trait's variance.
            proportion = np.where(np.isinf(variance), 1, variance / variance.sum(axis=1, keepdims=True))
        names = [f"{name} (random)" if name in names[:i] else name for i, name in enumerate(names)]
        columns = {"trait": self.traits.repeat(len(names)), "component": names * len(self.traits)}
        return pd.DataFrame(columns | {"variance": variance.ravel(), "proportion": proportion.ravel()})

    def extract_environment_correlations(
        self,
        level: str | None = None,
        link_residual: str = "auto",
        *,
        residual: bool = True,
        traits: Any = None,
        alpha: float = 0.05,
        nsim: int = 1000,
        seed: Any = 0,
    ) -> pd.DataFrame:
        """The correlations between traits that are due to their responses to the covariates, beside the residual ones.

        Each is the correlation, over the rows of the fit, between what the covariates add to two traits' linear
        predictors. With a single covariate it is -1 or 1.

        Parameters
        ----------
        level, link_residual
            The term that gives the residual correlations, as for `extract_Sigma`.
        residual
            Whether to add the residual correlations, if the model has a covariance between traits.
        traits
            Keep only the pairs among these traits.
        alpha
            One minus the intervals' coverage.
        nsim, seed
            The intervals are percentiles over this many draws of the coefficients from their normal approximation.

        Returns
        -------
        pandas.DataFrame
            A row for each pair, with `trait_1`, `trait_2`, `estimate`, `lower` and `upper`; then `residual`,
            `residual_lower` and `residual_upper`, as `extract_correlations` gives them.
        """
        check_alpha(alpha)
        if not isinstance(nsim, int | np.integer) or nsim < 2:
            raise JsdmError(f"nsim={nsim!r} must be a whole number from 2.")
        with engine_context():
            table = environment_correlations(self, traits, alpha, nsim, seed)
        between_traits = any(self.assembly.terms[i].per_trait for i in self.assembly.tiers.modelled)
        if not (residual and len(table) and (level or between_traits)):
            return table
        pairs = Pairs(self, level, "total", link_residual, pd.unique(table[["trait_1", "trait_2"]].stack()))
        beside = intervals(self, [pairs.correlations()], "wald", alpha, nsim, None)
        names = ["residual", "residual_lower", "residual_upper"]
        return table.join(beside.set_axis(names, axis=1), on=["trait_1", "trait_2"])

    def gradient(self, along: str, points: int = 100) -> pd.DataFrame:
        """New data along one covariate, with the others at their mean or their commonest category.

        Parameters
        ----------
        along
            A column that the formula uses as a covariate.
        points
            How many evenly spaced values span its range. Categories get a row each.

        Returns
        -------
        pandas.DataFrame
            For `predict` or `predict_richness`.
        """
        return gradient_table(self, along, points)

    def predict_richness(
        self,
        newdata: Any = None,
        *,
        along: str | None = None,
        re_form: Any = "all",
        traits: Any = None,
        se_fit: bool = True,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The expected number of species present: the sum of their probabilities of not being zero.

        Parameters
        ----------
        newdata, re_form, se_fit, alpha
            As for `predict`.
        along
            A covariate, in place of `newdata`. Richness is then the mean over all sites at each row of
            ``gradient(along)``, with every term integrated over except the species' own effects.
        traits
            The species to count. By default, all whose family can give a zero.

        Returns
        -------
        pandas.DataFrame
            A row for each site, with `est`, `se`, `lower` and `upper`. They describe expected richness, and not the
            count that one survey would find.
        """
        check_alpha(alpha)
        hidden = hidden_terms(self, re_form)
        if along is not None:
            if newdata is not None:
                raise JsdmError("along= makes its own newdata. Pass one or the other.")
            newdata = self.gradient(along)
            hidden |= {i for i, term in enumerate(self.problem.terms) if not term.on_traits}
        with engine_context():
            return richness(self, table_of(self, newdata), hidden, traits, bool(se_fit), alpha)
