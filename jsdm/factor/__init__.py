"""Principal components, factor analysis, the choice of their rank, and group factor analysis."""

from jsdm.factor.components.pca import pca
from jsdm.factor.exploratory.analysis import factor_analysis
from jsdm.factor.groups.gfa import gfa
from jsdm.factor.groups.simulation import simulate_groups
from jsdm.factor.rank.select import select_rank

__all__ = ["factor_analysis", "gfa", "pca", "select_rank", "simulate_groups"]
