"""Fast joint species distribution and multivariate trait models."""

from jsdm import datasets
from jsdm.engine.estimate import Control
from jsdm.errors import JsdmError, JsdmWarning
from jsdm.formula import parse_formula
from jsdm.inputs.trees import Tree, read_tree
from jsdm.model import Model, fit
from jsdm.results.fit import Fit

__version__ = "0.1.0"
__all__ = [
    "Control",
    "Fit",
    "JsdmError",
    "JsdmWarning",
    "Model",
    "Tree",
    "datasets",
    "fit",
    "parse_formula",
    "read_tree",
]
