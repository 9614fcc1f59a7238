"""Estimates, standard errors, intervals and Wald tests, under statsmodels' names."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.arrays import Array
from jsdm.errors import JsdmError, listing, suggestion
from jsdm.results.inference.hypotheses import wald_statistic
from jsdm.results.inference.intervals import intervals
from jsdm.results.inference.parameters import derived_parameters, reported
from jsdm.results.inference.quantities import Quantity, joint_covariance, standard_errors
from jsdm.results.state import Fitted


class Inference(Fitted):
    """The parameters and their uncertainty."""

    @cached_property
    def quantities(self) -> list[Quantity]:
        return reported(self)

    @property
    def fe_params(self) -> pd.Series:
        """The fixed effects."""
        return pd.Series(self.x[: len(self.problem.fixed)].copy(), self.assembly.fixed.names)

    @property
    def bse_fe(self) -> pd.Series:
        """The fixed effects' standard errors, from the observed information of all parameters."""
        return pd.Series(np.sqrt(self.covariance.matrix.diagonal()[self.layout.fixed]), self.assembly.fixed.names)

    @property
    def params(self) -> pd.Series:
        """All parameters: fixed effects; each term's Sigma or loadings, range and rho; then dispersions."""
        return pd.concat([pd.Series(q.value(self.x), q.index.copy(), copy=True) for q in self.quantities])

    @cached_property
    def _standard_errors(self) -> Array:
        return np.concatenate([standard_errors(self, q) for q in self.quantities])

    @property
    def bse(self) -> pd.Series:
        """The standard errors of `params`."""
        return pd.Series(self._standard_errors, self.params.index, copy=True)

    @property
    def tvalues(self) -> pd.Series:
        """Each parameter over its standard error; NaN for variances and others for which 0 is a boundary."""
        unbounded = np.concatenate([np.broadcast_to(np.less(q.lower, 0), len(q.index)) for q in self.quantities])
        return (self.params / self.bse).where(unbounded)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided normal p-values of `tvalues`."""
        return 2 * special.ndtr(-self.tvalues.abs())

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`.

        Returns
        -------
        pandas.DataFrame
        """
        names = self.params.index
        return pd.DataFrame(joint_covariance(self, self.quantities), names, names.copy())

    def conf_int(
        self,
        alpha: float = 0.05,
        method: str = "wald",
        parm: Any = None,
        nsim: int = 500,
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
        quantities = self.quantities
        if parm is not None:
            quantities = [*quantities, *derived_parameters(self)]
            names = pd.Index([name for quantity in quantities for name in quantity.index])
            wanted = pd.Index([parm] if isinstance(parm, str) else parm)
            if len(unknown := wanted.difference(names, sort=False)):
                raise JsdmError(f"{unknown[0]!r} is not in params. {suggestion(unknown[0], names)}")
            if wanted.empty:
                raise JsdmError("parm= is empty. Name some of params, or leave it out.")
            quantities = [q.pick(q.index.isin(wanted)) for q in quantities if q.index.isin(wanted).any()]
        table = intervals(self, quantities, method, alpha, nsim, seed, reml).drop(columns="estimate")
        return table if parm is None else table.loc[wanted]

    def derive(
        self,
        function: Callable[[pd.Series], Any],
        bounds: tuple[float, float] = (-np.inf, np.inf),
        method: str = "wald",
        alpha: float = 0.05,
        nsim: int = 500,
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
        quantities = self.quantities
        names = self.params.index

        def value(x: Array) -> Array:
            found = function(pd.Series(np.concatenate([q.value(x) for q in quantities]), names))
            return np.asarray(list(found.values()) if isinstance(found, Mapping) else found, float).ravel()

        first = pd.Series(function(self.params), dtype=float)
        if not (np.isfinite(first) & first.between(*bounds)).all():
            raise JsdmError(f"The function gives {listing(first)}, but its values must be finite and within {bounds}.")
        quantity = Quantity(first.index, value, np.arange(len(self.x)), *bounds).narrowed(self.x, self.layout.scale)
        return intervals(self, [quantity], method, alpha, nsim, seed, reml)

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
        from statsmodels.stats.contrast import ContrastResults

        bounded = np.concatenate([np.broadcast_to(np.greater_equal(q.lower, 0), len(q.index)) for q in self.quantities])
        covariance = self.cov_params().to_numpy()
        statistic, rank = wald_statistic(r_matrix, self.params, covariance, len(self.problem.fixed), bounded)
        return ContrastResults(
            chi2=statistic, df_denom=rank, statistic=statistic, distribution="chi2", dist_args=(rank,)
        )
