"""From the text of a formula to its term graph; no data and no numerics."""

from jsdm.formula.graph import TermGraph
from jsdm.formula.terms import parse_formula

__all__ = ["TermGraph", "parse_formula"]
