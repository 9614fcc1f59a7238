"""Combine fits on a sample of trees by Rubin's rules."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from jsdm.design.distributions.ties import Ties
from jsdm.errors import JsdmError, listing, warn
from jsdm.results.covariance.pairs import Pairs
from jsdm.results.covariance.shares import phylo_signal
from jsdm.results.fit import Fit, state_of
from jsdm.results.inference.parameters import reported
from jsdm.results.inference.quantities import Quantity, joint_covariance
from jsdm.results.inference.restricted import basis
from jsdm.results.inference.wald import bounded_ends, wald_moments
from jsdm.results.state import FitState
from jsdm.selection.alike import refitted, tied_like
from jsdm.selection.pooling.alignment import aligned_parameters
from jsdm.validation import fraction

if TYPE_CHECKING:
    from jsdm.summaries import Summary


@dataclass(frozen=True, eq=False)
class Pooled:
    """One model fitted to each of several trees, or imputed tables.

    An estimate is the mean over the m fits. Its variance is the mean of their variances, plus ``1 + 1 / m`` times the
    variance between their estimates. Tests and intervals use Student's t, with Rubin's degrees of freedom.

    Attributes
    ----------
    fits
        The fits that were pooled.
    """

    fits: tuple[Fit, ...]

    @cached_property
    def _states(self) -> list[FitState]:
        return list(map(state_of, self.fits))

    @cached_property
    def _parameters(self) -> list[list[Quantity]]:
        return [aligned_parameters(fit, self._states[0]) for fit in self._states]

    @cached_property
    def table(self) -> pd.DataFrame:
        """By parameter: `estimate`, `se`, `df`, `pvalue`, 95% `lower` and `upper`, and `between`.

        `between` is the share of the variance that comes from the differences between the fits.
        """
        return self._table(0.05)

    @property
    def params(self) -> pd.Series:
        """The estimates, named as in `Fit.params`."""
        return self.table["estimate"].rename(None)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return self.table["se"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values; NaN for variances and others for which 0 is a boundary."""
        return self.table["pvalue"].rename(None)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`.

        Returns
        -------
        pandas.DataFrame
        """
        pairs = list(zip(self._states, self._parameters))
        names = self.table.index
        within = sum(joint_covariance(fit, quantities) for fit, quantities in pairs) / len(pairs)
        estimates = [np.concatenate([q.value(fit.x) for q in quantities]) for fit, quantities in pairs]
        return pd.DataFrame(within + (1 + 1 / len(pairs)) * np.cov(estimates, rowvar=False), names, names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for `params`, which stay within their bounds as Wald intervals do.

        Parameters
        ----------
        alpha
            One minus the coverage.

        Returns
        -------
        pandas.DataFrame
        """
        return self._table(alpha)[["lower", "upper"]]

    def extract_correlations(
        self, level: str | None = None, link_residual: str = "auto", *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The pooled correlations between traits.

        Parameters
        ----------
        level, link_residual, alpha
            As for `Fit.extract_correlations`.

        Returns
        -------
        pandas.DataFrame
            A row for each pair, with `trait_1`, `trait_2` and the columns of `table`.
        """
        return self._derived(lambda fit: Pairs(fit, level, "total", link_residual, None).correlations(), alpha)

    def extract_phylo_signal(
        self, level: str | None = None, link_residual: str = "auto", *, alpha: float = 0.05
    ) -> pd.DataFrame:
        """The pooled share of each trait's variance that follows the tree.

        Parameters
        ----------
        level, link_residual, alpha
            As for `Fit.extract_phylo_signal`.

        Returns
        -------
        pandas.DataFrame
            A row for each trait, with `trait` and the columns of `table`.
        """
        return self._derived(lambda fit: phylo_signal(fit, level, link_residual), alpha)

    def summary(self) -> "Summary":
        """The pooled parameters at a glance.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from jsdm.summaries import Summary

        facts = {"Formula": self.fits[0].formula, "Fits": len(self.fits)}
        note = "Intervals are 95%. 'between' is the share of the variance due to the differences between fits."
        return Summary("Pooled by Rubin's rules", facts, {"Parameters": self.table.drop(columns="df")}, [note])

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _table(self, alpha: float) -> pd.DataFrame:
        return pd.concat(_rubin(self._states, quantities, alpha) for quantities in zip(*self._parameters))

    def _derived(self, quantity: Callable[[FitState], Quantity], alpha: float) -> pd.DataFrame:
        return _rubin(self._states, [quantity(fit) for fit in self._states], alpha).reset_index()


def pool(fits: Iterable[Fit]) -> Pooled:
    """Combine fits of one model on a sample of trees, or on imputed tables, by Rubin's rules.

    Latent axes are first turned to match those of the first fit. Fits that did not converge are left out, with a
    warning.

    Parameters
    ----------
    fits
        At least two results of `jsdm.fit`, as `jsdm.fit_trees` gives them.

    Returns
    -------
    Pooled
    """
    found: list[Any] = list(fits) if np.iterable(fits) else []
    if len(found) < 2 or not all(isinstance(fit, Fit) for fit in found):
        raise JsdmError("pool takes a list of at least two fits, such as the result of jsdm.fit_trees.")
    found = _with_one_set_of_ties(list(map(state_of, found)))
    first = _described(found[0])
    for number, other in enumerate(map(_described, found)):
        if other != first:
            apart = f"in {listing(sorted(odd))}" if (odd := set(first) ^ set(other)) else "in their parameters' order"
            raise JsdmError(f"fits[0] and fits[{number}] differ {apart}. Pool fits of one formula and family.")
    if failed := [number for number, fit in enumerate(found) if not fit.converged]:
        if len(found) - len(failed) < 2:
            raise JsdmError(f"{len(failed)} of {len(found)} fits did not converge. Call check() on them.")
        warn(f"Left out {len(failed)} of {len(found)} fits that did not converge, at positions {listing(failed)}.")
    return Pooled(tuple(Fit(fit) for fit in found if fit.converged))


def _with_one_set_of_ties(fits: list[FitState]) -> list[FitState]:
    """The fits with every tie released that ``dispersion="auto"`` released in any, so that their parameters match."""
    chosen = [fit.assembly.ties for fit in fits]
    ties = Ties(frozenset().union(*(one.by_trait for one in chosen)), max(one.residual_axes for one in chosen))
    alike = [tied_like(fit.assembly, ties) for fit in fits]
    return refitted(fits, alike)


def _described(fit: FitState) -> list[str]:
    """What must be the same for parameters to mean the same."""
    families = [f"{family.name} ({family.link_name})" for family, _ in fit.problem.families]
    return [*(name for quantity in reported(fit) for name in quantity.index), *families]


def _rubin(fits: Sequence[FitState], quantities: Sequence[Quantity], alpha: float) -> pd.DataFrame:
    """Pool one quantity, given as each fit has it."""
    fraction("alpha", alpha)
    count = len(fits)
    first = quantities[0]
    values = np.array([quantity.value(fit.x) for fit, quantity in zip(fits, quantities)])
    within = np.mean([wald_moments(*pair)[1] for pair in zip(fits, quantities)], axis=0)
    # As for one fit, intervals come from the restricted likelihood where the model calls for it.
    inner, spread, shrunk = np.mean([wald_moments(basis(f, q), q) for f, q in zip(fits, quantities)], axis=0)
    estimate = values.mean(axis=0)
    between = (1 + 1 / count) * values.var(axis=0, ddof=1)
    se = np.sqrt(within + between)
    low, high = (np.broadcast_to(bound, len(se)) for bound in (first.lower, first.upper))
    with np.errstate(all="ignore"):
        share = np.nan_to_num(between / se**2)
        df = (count - 1) / share**2
        pvalue = np.where(low < 0, 2 * special.stdtr(df, -np.abs(estimate / se)), np.nan)
    lower, upper = bounded_ends(
        inner, special.stdtrit(df, 1 - alpha / 2) * np.sqrt(spread + between), low, high, shrunk
    )
    ends = {"lower": np.minimum(lower, estimate), "upper": np.maximum(upper, estimate)}
    return pd.DataFrame(
        {"estimate": estimate, "se": se, "df": df, "pvalue": pvalue, **ends, "between": share}, first.index
    )
