"""The result that users hold: one class from the files that each own a topic."""

from typing import TYPE_CHECKING

from jsdm.results.checks.verdict import Checks
from jsdm.results.covariance.associations import Associations
from jsdm.results.covariance.ordination import Levels
from jsdm.results.covariates.partition import Partition
from jsdm.results.figures.plotting import Plotting
from jsdm.results.inference.estimates import Inference
from jsdm.results.prediction.residuals import Residuals

if TYPE_CHECKING:
    from jsdm.summaries import Summary


class Fit(Plotting, Checks, Associations, Partition, Residuals, Inference, Levels):
    """A fitted model, as `jsdm.fit` returns it."""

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
        from jsdm.results.summary import summarise

        return summarise(self, full)
