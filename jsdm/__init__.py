"""Fast joint species distribution and multivariate trait models."""

from importlib import import_module
from typing import Any

from jsdm.engine.estimate import Control
from jsdm.errors import JsdmError, JsdmWarning
from jsdm.formula import parse_formula
from jsdm.model import Model, fit
from jsdm.results.fit import Fit

__version__ = "0.1.0"

# Imported on first use, so that a script pays only for what it calls.
_MODULES = {
    "inputs.tables": ["read_table"],
    "inputs.reshape": ["to_long"],
    "inputs.trees": ["Tree", "read_tree", "read_trees"],
    "inputs.pedigrees": ["read_pedigree"],
    "inputs.mesh": ["Mesh", "make_mesh"],
    "selection.anova": ["anova"],
    "selection.rank": ["select_lv"],
    "selection.validation": ["cross_validate"],
    "factor": ["factor_analysis", "gfa", "pca", "select_rank", "simulate_groups"],
    "selection.pooling": ["pool"],
    "selection.trees": ["fit_trees"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = ["Control", "Fit", "JsdmError", "JsdmWarning", "Model", "datasets", "fit", "parse_formula"]
__all__ += list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("jsdm.datasets")
    if name not in _HOMES:
        raise AttributeError(f"module 'jsdm' has no attribute {name!r}")
    return getattr(import_module(f"jsdm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
