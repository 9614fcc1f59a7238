"""What a model is, apart from its data: all that is needed to read new rows and to label results."""

from dataclasses import dataclass

import pandas as pd

from jsdm.design.data.weighting import Weighting
from jsdm.design.expressions.evaluator import Evaluator
from jsdm.design.fixed.aliasing import Aliasing
from jsdm.design.fixed.coding import FactorCoding
from jsdm.design.fixed.encoding import Encoding
from jsdm.design.options import Options
from jsdm.design.random.names import TermNames
from jsdm.design.random.terms import TermLabels
from jsdm.engine import Families
from jsdm.formula.graph import TermGraph
from jsdm.formula.syntax import Node


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """A formula and its options, with what they learnt from the data. It holds nothing for each row.

    Attributes
    ----------
    options
        As given, but for weights that came as an array, which are data.
    traits
        The traits in the fit.
    evaluate
        What expressions such as ``scale(x)`` learnt, and the trees, meshes and other objects that the formula names.
    factors
        The levels and contrasts of each factor.
    fixed, aliasing
        The fixed effects, and what was dropped from them as collinear, if anything.
    terms, term_names
        The labels of each covariance term, and the names by which ``level=`` finds them.
    families
        As asked for, before each trait is given the form that suits its responses and the ties between traits.
    weighting
        What the weights mean.
    """

    graph: TermGraph
    options: Options
    traits: pd.Index
    evaluate: Evaluator
    factors: dict[Node, FactorCoding]
    fixed: Encoding
    aliasing: Aliasing | None
    terms: tuple[TermLabels, ...]
    term_names: TermNames
    families: Families
    weighting: Weighting
