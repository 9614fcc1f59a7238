"""Principal components, factor analysis, the choice of their rank, and group factor analysis."""

from jsdm.factor.analysis import factor_analysis
from jsdm.factor.components import pca
from jsdm.factor.groups import gfa
from jsdm.factor.rank import select_rank
from jsdm.factor.simulation import simulate_groups

__all__ = ["factor_analysis", "gfa", "pca", "select_rank", "simulate_groups"]
