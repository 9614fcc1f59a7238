"""`Fit`, the result that users hold: every public method with its documentation. The work is done elsewhere."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jsdm.design.update import updated
from jsdm.engine import SearchLog
from jsdm.formula.graph import TermGraph
from jsdm.inputs.frames import TableLike
from jsdm.inputs.labels import Labels
from jsdm.results.checks import verdict
from jsdm.results.checks.verdict import Verdict
from jsdm.results.covariance import associations, ordination, sigma
from jsdm.results.covariance.ordination import Ordination
from jsdm.results.covariance.sigma import TraitCovariance
from jsdm.results.covariance.strength import SourceStrength
from jsdm.results.covariates import partition
from jsdm.results.figures import covariance as covariance_figures
from jsdm.results.figures import covariates as covariate_figures
from jsdm.results.figures import plotting as residual_figures
from jsdm.results.figures import sources as source_figures
from jsdm.results.inference import estimates
from jsdm.results.inference.intervals import BOOTSTRAP_DRAWS, IntervalOptions
from jsdm.results.method import method_table
from jsdm.results.prediction import predict as prediction
from jsdm.results.prediction import residuals
from jsdm.results.refit import fit_by_default
from jsdm.results.state import FitState
from jsdm.validation import Seed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jsdm.plots.elements.style import AxesLike
    from jsdm.summaries import Summary


class Fit:
    """A fitted model, as `jsdm.fit` returns it."""

    def __init__(self, state: FitState) -> None:
        self._state = state

    def __repr__(self) -> str:
        return f"Fit({self.formula!r}, llf={self.llf:.3f})"

    # The model

    @property
    def formula(self) -> str:
        """The formula, with its products multiplied out."""
        return self._state.formula

    @property
    def traits(self) -> pd.Index:
        """The traits in the fit."""
        return self._state.traits

    @property
    def llf(self) -> float:
        """The log-likelihood, without the penalty; restricted if ``reml=True``."""
        return self._state.llf

    @property
    def converged(self) -> bool:
        """Whether the optimiser reached a maximum."""
        return self._state.converged

    @property
    def nobs(self) -> int:
        """The number of observed cells, each counted as often as its frequency weight says."""
        return self._state.nobs

    @property
    def n_units(self) -> int:
        """The number of units, which is the sample size in `bic`."""
        return self._state.n_units

    @property
    def df_model(self) -> int:
        """The number of parameters, less the rotations that leave the loadings' covariance unchanged."""
        return self._state.df_model

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self._state.aic

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, with the number of units as the sample size."""
        return self._state.bic

    @property
    def penalised(self) -> list[Hashable]:
        """The traits that have a prior on their slopes and loadings."""
        return self._state.penalised

    @property
    def method(self) -> pd.DataFrame:
        """How the model was fitted: the `choice` of integration, likelihood, prior and ties, each with its `reason`."""
        return method_table(self._state)

    @property
    def search_log(self) -> SearchLog:
        """Each run of the optimiser and why it stopped. Print it for a table."""
        return self._state.estimate.log

    def summary(self, full: bool = False) -> "Summary":
        """The fit at a glance.

        Parameters
        ----------
        full
            List every coefficient and dispersion, where many would otherwise be shown by their spread.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            It prints as text, and has `as_html` and `as_latex`.
        """
        from jsdm.results.summary import summarise  # statsmodels is slow to load

        return summarise(self._state, full)

    def update(self, formula: str | TermGraph | None = None, data: TableLike | None = None, **options: Any) -> "Fit":
        """Fit the model again with some changes. The result is what `jsdm.fit` would give for the changed call.

        Parameters
        ----------
        formula
            A new formula, in which a dot stands for the same side of this one: ``". ~ . + depth"`` adds a covariate,
            and ``". ~ . - (1 | year)"`` removes a term. None keeps the formula.
        data
            A new table. None keeps this fit's, with all its columns.
        **options
            Options or objects to add or replace, as for `jsdm.fit`. The others are kept; None withdraws an object.

        Returns
        -------
        Fit
        """
        return Fit(fit_by_default(updated(self._state.assembly, formula, data, options)))

    # Estimates and their uncertainty

    @property
    def fe_params(self) -> pd.Series:
        """The fixed effects."""
        return estimates.fe_params(self._state)

    @property
    def bse_fe(self) -> pd.Series:
        """The fixed effects' standard errors, from the observed information of all parameters."""
        return estimates.bse_fe(self._state)

    @property
    def params(self) -> pd.Series:
        """All parameters: fixed effects; each term's Sigma or loadings, range and rho; then dispersions."""
        return estimates.params(self._state)

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        return estimates.bse(self._state)

    @property
    def tvalues(self) -> pd.Series:
        """Each parameter over its standard error; NaN for variances and others for which 0 is a boundary."""
        return estimates.tvalues(self._state)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided normal p-values of `tvalues`."""
        return estimates.pvalues(self._state)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`.

        Returns
        -------
        pandas.DataFrame
        """
        return estimates.cov_params(self._state)

    def conf_int(
        self,
        alpha: float = 0.05,
        method: str = "wald",
        parm: str | Sequence[str] | None = None,
        nsim: int = BOOTSTRAP_DRAWS,
        seed: int | None = None,
        reml: bool | str = "auto",
    ) -> pd.DataFrame:
        """Confidence intervals for `params`.

        Parameters
        ----------
        alpha
            One minus the coverage.
        method
            "wald" works on the log or logit scale where a parameter is bounded, and needs no refit. "profile" inverts
            the likelihood-ratio test, at about five refits for each parameter. "bootstrap" takes percentiles of refits
            to data drawn from the model.
        parm
            The names of the parameters wanted, or of a range or half-life such as "spatial.range"; all by default.
        nsim, seed
            The number of bootstrap refits, and their seed, which defaults to that of the fit's `Control`.
        reml
            Whether intervals for all but the fixed effects come from the restricted likelihood, which allows for the
            fixed effects having been estimated. "auto" uses it in models with a tree, pedigree, kernel, mesh or series
            and at most 200 coefficients. False uses the fit's own likelihood. The estimates stay the fit's.

        Returns
        -------
        pandas.DataFrame
            With `lower` and `upper`. After a bootstrap, ``attrs["failed"]`` counts the refits that were left out.
        """
        return estimates.conf_int(self._state, parm, IntervalOptions(method, alpha, nsim, seed, reml))

    def derive(
        self,
        function: Callable[[pd.Series], Any],
        bounds: tuple[float, float] = (-np.inf, np.inf),
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = BOOTSTRAP_DRAWS,
        seed: int | None = None,
        reml: bool | str = "auto",
    ) -> pd.DataFrame:
        """Estimate any smooth function of the parameters, with an interval.

        Parameters
        ----------
        function
            Takes a series like `params`, and returns a number, or several in a dict, series or list.
        bounds
            The range of its values, such as ``(0, 1)`` for a share. Intervals stay within it.
        method, alpha, nsim, seed, reml
            As for `conf_int`.

        Returns
        -------
        pandas.DataFrame
            With `estimate`, `lower` and `upper`.
        """
        return estimates.derive(self._state, function, bounds, IntervalOptions(method, alpha, nsim, seed, reml))

    def wald_test(self, r_matrix: Any) -> Any:
        """Test linear restrictions on the parameters.

        Parameters
        ----------
        r_matrix
            Names of `params` that are all zero under the null hypothesis; text such as ``"x = 0, a = 2 * b"``; a dict
            of values by name; a matrix R over `fe_params` or `params`, for ``R b = 0``; or a pair ``(R, q)``, for
            ``R b = q``.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
            With the chi-squared `statistic`, its `df_denom` degrees of freedom and its `pvalue`.
        """
        return estimates.wald_test(self._state, r_matrix)

    # Predictions

    @property
    def fittedvalues(self) -> pd.Series:
        """The mean response of each cell at the fitted random effects; a proportion where there are trials."""
        return prediction.fittedvalues(self._state)

    @property
    def resid(self) -> pd.Series:
        """The responses less `fittedvalues`; NaN for missing cells."""
        return prediction.resid(self._state)

    def predict(
        self,
        newdata: TableLike | None = None,
        type: str = "response",
        re_form: str | Sequence[str] | None = "all",
        se_fit: bool = False,
        given: Any = None,
        alpha: float = 0.05,
        observation: bool | str = "auto",
    ) -> pd.DataFrame:
        """Predict each cell.

        Known levels get their fitted effects. Tips without data, new coordinates and new times get theirs from the
        related levels. Whatever is still unknown about a new level, and every term left out, is averaged over on the
        response scale.

        Parameters
        ----------
        newdata
            A table with the covariates; the data of the fit by default. Without a trait column, each row stands for
            every trait. Without a term's grouping column, each row is a new level.
        type
            "response" or "link".
        re_form
            "all", None for no random effects, or the levels of the terms to keep.
        se_fit
            Whether to add standard errors and intervals, which cover the parameters and the random effects that are
            kept. They describe the mean of a cell.
        given
            Traits whose responses in `newdata` are conditioned on.
        alpha
            One minus the intervals' coverage.
        observation
            Whether to add the interval for a single new observation, which is the one for an imputed value. It has
            the scatter of the response too. "auto" adds it beside `se_fit` if every trait is Gaussian or lognormal.

        Returns
        -------
        pandas.DataFrame
            The data with `est`; with `se`, `lower` and `upper` if asked for; and with `obs_lower` and `obs_upper` for
            an observation. Wide data get a row for each trait.
        """
        return prediction.predict(self._state, newdata, type, re_form, se_fit, given, alpha, observation)

    def simulate(
        self, nsim: int = 1, seed: Seed = None, condition_on_RE: bool = False, newdata: TableLike | None = None
    ) -> pd.DataFrame:
        """Draw responses from the fitted model.

        Parameters
        ----------
        nsim
            The number of draws.
        seed
            A seed or a NumPy generator.
        condition_on_RE
            Keep the fitted effects of known levels. By default every term is drawn afresh.
        newdata
            As for `predict`.

        Returns
        -------
        pandas.DataFrame
            A row for each cell and a column for each draw.
        """
        return prediction.simulate(self._state, nsim, seed, condition_on_RE, newdata)

    def residuals(self, kind: str = "quantile", seed: Seed = None) -> pd.Series:
        """Residuals of every cell.

        Parameters
        ----------
        kind
            "quantile" gives each response's place in its distribution given all the other cells, as a normal score,
            drawn at random within a step of a discrete distribution. Under a right model these are standard normal,
            however much the random effects absorb. "response" gives `resid`.
        seed
            A seed or a NumPy generator.

        Returns
        -------
        pandas.Series
            NaN for missing cells. A row with a frequency weight has that many quantile residuals, under one label.
        """
        return residuals.residuals(self._state, kind, seed)

    # Covariances between traits

    def extract_Sigma(
        self, level: str | None = None, part: str = "total", link_residual: str = "auto"
    ) -> TraitCovariance:
        """The covariance between traits at a level, summed over its terms, or that between one term's coefficients.

        A structured term's Sigma goes with its K as given. Where it is added to another term or to a link residual,
        it is first multiplied by the mean of K's diagonal, which makes it the covariance at a typical level.

        Parameters
        ----------
        level
            "unit", "unit_obs", "cluster", "phy", "animal", "spatial", "temporal", "residual", a grouping column, or
            the name of one term. It may be left out when only one level fits.
        part
            "total", "shared" for the loadings' part, or "unique" for Psi.
        link_residual
            "auto" adds each family's own variance on the link scale to the total's diagonal, and "none" does not.
            The Gaussian sigma is never added.

        Returns
        -------
        TraitCovariance
        """
        return sigma.extract_Sigma(self._state, level, part, link_residual)

    def source_strength(self, level: str | None = None) -> SourceStrength:
        """How closely a structured term's levels follow its tree, pedigree, kernel, mesh or series.

        Parameters
        ----------
        level
            As for `extract_Sigma`.

        Returns
        -------
        SourceStrength
        """
        return sigma.source_strength(self._state, level)

    def extract_correlations(
        self,
        level: str | None = None,
        partial: bool = False,
        link_residual: str = "auto",
        *,
        traits: Labels = None,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = BOOTSTRAP_DRAWS,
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
        return associations.extract_correlations(
            self._state, level, partial, link_residual, traits, IntervalOptions(method, alpha, nsim, seed, reml)
        )

    def extract_covariances(
        self,
        level: str | None = None,
        part: str = "total",
        link_residual: str = "auto",
        *,
        traits: Labels = None,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = BOOTSTRAP_DRAWS,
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
        return associations.extract_covariances(
            self._state, level, part, link_residual, traits, IntervalOptions(method, alpha, nsim, seed, reml)
        )

    def extract_communality(
        self,
        level: str | None = None,
        link_residual: str = "auto",
        *,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = BOOTSTRAP_DRAWS,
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
        return associations.extract_communality(
            self._state, level, link_residual, IntervalOptions(method, alpha, nsim, seed, reml)
        )

    def extract_repeatability(
        self,
        level: str | None = None,
        *,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = BOOTSTRAP_DRAWS,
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
        return associations.extract_repeatability(self._state, level, IntervalOptions(method, alpha, nsim, seed, reml))

    def extract_phylo_signal(
        self,
        level: str | None = None,
        link_residual: str = "auto",
        *,
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = BOOTSTRAP_DRAWS,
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
        return associations.extract_phylo_signal(
            self._state, level, link_residual, IntervalOptions(method, alpha, nsim, seed, reml)
        )

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each term, by name, the fitted effects: levels by traits or coefficients."""
        return ordination.random_effects(self._state)

    def extract_ordination(self, level: str | None = None, rotation: str | None = "principal") -> Ordination:
        """The scores and loadings of a latent term.

        Parameters
        ----------
        level
            As for `extract_Sigma`.
        rotation
            "principal" puts the largest axis first, with its largest loading positive. None keeps the optimiser's
            axes. Loadings under a `lambda_constraint` are never rotated.

        Returns
        -------
        Ordination
        """
        return ordination.extract_ordination(self._state, level, rotation)

    # Covariates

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
        return partition.extract_coefficients(self._state, alpha)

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
        return partition.extract_fourth_corner(self._state, alpha)

    def extract_proportions(
        self, groups: Mapping[str, Labels] | None = None, link_residual: str = "auto"
    ) -> pd.DataFrame:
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
        return partition.extract_proportions(self._state, groups, link_residual)

    def extract_environment_correlations(
        self,
        level: str | None = None,
        link_residual: str = "auto",
        *,
        residual: bool = True,
        traits: Labels = None,
        alpha: float = 0.05,
        nsim: int = partition.ENVIRONMENT_DRAWS,
        seed: Seed = 0,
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
        return partition.extract_environment_correlations(
            self._state, level, link_residual, residual, traits, alpha, nsim, seed
        )

    def gradient(self, along: str, points: int = partition.GRADIENT_POINTS) -> pd.DataFrame:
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
        return partition.gradient(self._state, along, points)

    def predict_richness(
        self,
        newdata: TableLike | None = None,
        *,
        along: str | None = None,
        re_form: str | Sequence[str] | None = "all",
        traits: Labels = None,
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
        return partition.predict_richness(self._state, newdata, along, re_form, traits, se_fit, alpha)

    # The verdict

    def check(self, thorough: bool = True) -> Verdict:
        """Judge the fit: its convergence, information, starts, boundaries, separation, scatter and approximation.

        Parameters
        ----------
        thorough
            False keeps to the checks that `summary` shows, and leaves out two slower ones: separation that the
            prior keeps finite, and the error of the approximation unless the fit is small and prone to it.

        Returns
        -------
        Verdict
            Its `status` is "good", "caution" or "bad", and each of its `reasons` says what to do.
        """
        return verdict.check(self._state, thorough)

    # Figures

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
        return covariance_figures.plot_ordination(
            self._state, level, axes, colour, uncertainty, labels, label_scores, alpha, ax
        )

    def plot_correlations(
        self,
        level: str | None = None,
        kind: str = "residual",
        *,
        traits: Labels = None,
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
        return covariance_figures.plot_correlations(
            self._state, level, kind, traits, link_residual, method, alpha, cluster, ax
        )

    def plot_proportions(
        self,
        groups: Mapping[str, Labels] | None = None,
        *,
        traits: Labels = None,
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
        return covariance_figures.plot_proportions(self._state, groups, traits, link_residual, sort, ax)

    def plot_coefficients(
        self,
        covariates: Labels = None,
        *,
        traits: Labels = None,
        level: str | None = None,
        sort: bool = True,
        alpha: float = 0.05,
        ax: "AxesLike" = None,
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
        return covariate_figures.plot_coefficients(self._state, covariates, traits, level, sort, alpha, ax)

    def plot_fourth_corner(self, *, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
        """How the traits' attributes change their slopes: the coefficients of covariates times `column_data`.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return covariate_figures.plot_fourth_corner(self._state, alpha, ax)

    def plot_response(
        self, along: str, *, traits: Labels = None, data: bool = True, alpha: float = 0.05, ax: "AxesLike" = None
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
        return covariate_figures.plot_response(self._state, along, traits, data, alpha, ax)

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
        return covariate_figures.plot_richness(self._state, along, alpha, ax)

    def plot_tree(
        self,
        level: str | None = None,
        *,
        covariates: Labels = None,
        traits: Labels = None,
        alpha: float = 0.05,
        ax: "AxesLike" = None,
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
        return source_figures.plot_tree(self._state, level, covariates, traits, alpha, ax)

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
        return source_figures.plot_rho(self._state, level, alpha, ax)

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
        return source_figures.plot_mesh(self._state, level, ax)

    def plot_field(
        self, level: str | None = None, *, traits: Labels = None, mesh: bool = False, ax: "AxesLike" = None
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
        return source_figures.plot_field(self._state, level, traits, mesh, ax)

    def plot_residuals(
        self, against: str | None = None, *, traits: Labels = None, seed: Seed = 0, ax: "AxesLike" = None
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
        return residual_figures.plot_residuals(self._state, against, traits, seed, ax)


def state_of(fit: Fit) -> FitState:
    """The private state of a fit, for the rest of this package."""
    return fit._state
