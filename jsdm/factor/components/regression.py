"""Regression on principal components."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from jsdm.errors import JsdmError
from jsdm.factor.moments import Sample
from jsdm.factor.summary import largest_rows
from jsdm.factor.tables import as_table, check_varying, gaps

if TYPE_CHECKING:
    from jsdm.summaries import Summary


@dataclass(frozen=True, eq=False, repr=False)
class ComponentRegression:
    """A least-squares regression on the first principal components.

    Attributes
    ----------
    intercept, slopes
        In the units of the original variables.
    coefficients
        Of the components, with their standard errors and t tests.
    sigma
        The residual standard deviation.
    """

    intercept: float
    slopes: pd.Series
    coefficients: pd.DataFrame
    rsquared: float
    sigma: float
    fittedvalues: pd.Series
    resid: pd.Series
    _transform: Callable[[Any], pd.DataFrame]

    @property
    def n_obs(self) -> int:
        """The number of rows used."""
        return len(self.resid)

    def predict(self, X: Any) -> pd.Series:
        """The expected response of new rows, whose columns may come in any order."""
        estimates = self.coefficients["estimate"]
        return (estimates.iloc[0] + self._transform(X)[estimates.index[1:]] @ estimates.iloc[1:]).rename("predicted")

    def summary(self) -> "Summary":
        """The coefficients of the components and of the variables, as text, HTML or LaTeX."""
        from jsdm.summaries import Summary  # statsmodels is slow to load

        facts = {"Rows used": self.n_obs, "R-squared": f"{self.rsquared:.4f}", "Residual sd": self.sigma}
        slopes, notes = largest_rows(self.slopes.to_frame(), "slopes")
        slopes = pd.concat([pd.DataFrame({"slope": [self.intercept]}, ["Intercept"]), slopes])
        tables = {"Components": self.coefficients, "In the original units": slopes}
        return Summary("Regression on principal components", facts, tables, notes)

    def __repr__(self) -> str:
        return f"ComponentRegression({len(self.coefficients) - 1} components, R2 = {self.rsquared:.4f})"


def regress(
    y: Any, scores: pd.DataFrame, weights: pd.DataFrame, sample: Sample, transform: Callable[[Any], pd.DataFrame]
) -> ComponentRegression:
    """Regress y on scores, which are the centred variables times `weights`."""
    response = as_table(y.to_numpy() if type(y).__module__.startswith("polars") else y, "y")
    if len(response.columns) != 1:
        raise JsdmError(f"y has {len(response.columns)} columns. Give one response at a time.")
    if len(response.rows) == len(sample.all_rows) or not sample.n_dropped:
        response = response.aligned(sample.all_rows, sample.table.indexed, "y", "X")
        response = response if sample.used is None else response.take(sample.used)
    else:
        response = response.aligned(scores.index, True, "y", "the complete rows of X")
    absent = gaps(response)
    check_varying(replace(response, columns=pd.Index(["y"])))
    present = np.ones(len(scores), bool) if absent is None else ~absent[:, 0]
    values = response.values[present, 0]
    design = np.insert(scores.to_numpy()[present], 0, 1, axis=1)
    freedom = len(values) - design.shape[1]
    if freedom < 1:
        raise JsdmError(f"{len(values)} rows leave no residual for {scores.shape[1]} components. Lower n_components.")
    lengths = np.linalg.norm(design, axis=0)
    inverse = np.linalg.pinv(design / lengths) / lengths[:, None]
    estimate = inverse @ values
    fitted = pd.Series(design @ estimate, scores.index[present], name="fitted")
    resid = (values - fitted).rename("residual")
    sigma = float(np.sqrt(resid @ resid / freedom))
    coefficients = pd.DataFrame({"estimate": estimate}, ["Intercept", *scores.columns])
    coefficients["se"] = sigma * np.linalg.norm(inverse, axis=1)
    coefficients["t"] = coefficients["estimate"] / coefficients["se"]
    coefficients["p"] = 2 * stdtr(freedom, -coefficients["t"].abs())
    slopes = (weights @ estimate[1:]).rename("slope")
    rsquared = float(1 - resid.var(ddof=0) / values.var())
    intercept = float(estimate[0] - slopes @ sample.mean)
    return ComponentRegression(intercept, slopes, coefficients, rsquared, sigma, fitted, resid, transform)
