"""The result of choosing the rank of a factor model."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {"neg_loglik": "Held-out negative log-likelihood per row", "frobenius": "Held-out root mean square error"}


@dataclass(frozen=True, eq=False, repr=False)
class RankChoice:
    """A chosen rank, and the evidence for it.

    Attributes
    ----------
    summary
        A row for each rank, with the criterion's figures and `vaf`, the share of variance accounted for.
    diagnostics
        `n_obs`, `n_dropped` and `n_subjects`. Cross-validation adds `folds` (by subject), `fold_errors` (ranks by
        folds) and `rank_at_minimum`. Parallel analysis adds `permuted_eigenvalues` and `n_above`.
    """

    rank: int
    summary: pd.DataFrame
    diagnostics: dict[str, Any]
    model: str
    criterion: str
    metric: str

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the criterion against the rank: held-out errors, eigenvalues beside shuffled ones, p-values or BIC."""
        from jsdm.plots.curves import rank_curve

        table = self.summary
        errors = None
        if self.criterion == "parallel":
            values = table[["eigenvalue", "threshold"]].set_axis(["observed", "shuffled, upper limit"], axis=1)
            return rank_curve(values, chosen=self.rank, xlabel="Component", ylabel="Eigenvalue", ax=ax)
        if self.criterion == "cv":
            values = table["cv_mean"]
            errors = table["cv_se"]
            label = METRICS[self.metric]
        else:
            values, label = (table["bic"], "BIC") if self.criterion == "bic" else (table["pvalue"], "p-value")
        return rank_curve(values, errors, chosen=self.rank, ylabel=label, ax=ax)

    def plot_vaf(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the variance accounted for against the rank."""
        from jsdm.plots.curves import rank_curve

        return rank_curve(self.summary["vaf"], chosen=self.rank, ylabel="Variance accounted for", ax=ax)

    def __repr__(self) -> str:
        table = self.summary.to_string(max_rows=20, float_format="{:.4f}".format)
        return f"Rank {self.rank}, by {self.criterion!r} of {self.model!r} on {self.diagnostics['n_obs']} rows\n{table}"
