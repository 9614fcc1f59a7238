"""Principal components, factor analysis, the choice of their rank, and group factor analysis."""

from jsdm.factor.analysis import factor_analysis
from jsdm.factor.components import pca

__all__ = ["factor_analysis", "pca"]
