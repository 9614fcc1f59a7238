"""A predictor's coefficients, in R's order and with formulaic's names, as row features times trait weights."""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from jsdm.arrays import Array
from jsdm.design.data.grid import Grid
from jsdm.design.expressions.evaluator import Evaluator
from jsdm.design.fixed.coding import FactorCoding, evaluate_factor, learn_factor
from jsdm.engine import Design
from jsdm.formula.graph import Product, TermSum
from jsdm.formula.syntax import Node

MAX_COEFFICIENTS = 20_000
Feature = frozenset[tuple[FactorCoding, bool, int]]
"""A product of columns, each given by its factor, whether that is coded by contrasts, and its number."""


@dataclass(frozen=True, eq=False)
class Encoding:
    """A `Design` without its rows.

    Attributes
    ----------
    names, products
        For each coefficient, its name and the product that it comes from.
    centres
        What is taken from each feature, if anything; see `centring`.
    """

    names: list[str]
    products: list[Product]
    features: list[Feature]
    feature: Array
    weights: Array
    centres: Array | None = None

    def keep(self, which: Array) -> "Encoding":
        """The encoding with only some coefficients, and only the features that those need."""
        kept = np.flatnonzero(which)
        used, feature = np.unique(self.feature[kept], return_inverse=True)
        names = [self.names[i] for i in kept]
        products = [self.products[i] for i in kept]
        return Encoding(names, products, [self.features[i] for i in used], feature, self.weights[kept])


class Encoder:
    """Encodes predictors on one grid. `factors` holds the codings, which the grid of any new data shares."""

    def __init__(self, grid: Grid, evaluate: Evaluator, factors: dict[Node, FactorCoding]) -> None:
        self.grid = grid
        self.evaluate = evaluate
        self.factors = factors
        self._values: dict[Node, Any] = {}
        self._columns: dict[tuple[FactorCoding, bool], Array] = {}

    def learn(self, predictor: TermSum) -> Encoding:
        """Lay out a predictor's coefficients."""
        factors = {node: self.factor(node) for node in predictor.factors}
        appearance = {node: i for i, node in enumerate(factors)}
        products = [Product(())] * predictor.intercept + sorted(predictor.products, key=lambda p: len(p.factors))
        names: list[str] = []
        owners: list[Product] = []
        features: dict[Feature, int] = {}
        earlier: list[frozenset[Node]] = []
        feature = []
        weights = [np.empty((0, len(self.grid.traits)))]
        for product in products:
            coded = [(factors[node], _by_contrasts(node, product, earlier, factors)) for node in product.factors]
            if frozenset(product.factors) in earlier:
                continue
            earlier.append(frozenset(product.factors))
            sizes = [len(factor.names[reduced]) for factor, reduced in coded]
            if 0 in sizes:
                lone = product.factors[sizes.index(0)]
                if not factors[lone].on_traits:
                    raise lone.error(f"{lone.label} has only one level in these data. Leave it out of the formula.")
            if len(names) + np.prod(sizes, dtype=float) > MAX_COEFFICIENTS:
                raise product.factors[-1].error(
                    f"{product} takes the model over {MAX_COEFFICIENTS:,} coefficients. Use a random term."
                )
            # R lets the factor that the formula mentions first vary fastest.
            slowest = sorted(range(len(coded)), key=lambda i: -appearance[product.factors[i]])
            count = int(np.prod(sizes))
            picks = np.indices([sizes[i] for i in slowest]).reshape(len(sizes), count)[np.argsort(slowest).astype(int)]
            weight = np.ones((count, len(self.grid.traits)))
            for (factor, reduced), pick in zip(coded, picks):
                if factor.on_traits:
                    weight *= self.columns(factor, reduced)[pick]
            weights.append(weight)
            for pick in picks.T.tolist():
                names.append(":".join(f.names[reduced][i] for (f, reduced), i in zip(coded, pick)) or "Intercept")
                key = frozenset((f, reduced, i) for (f, reduced), i in zip(coded, pick) if not f.on_traits)
                feature.append(features.setdefault(key, len(features)))
            owners += [product] * count
        return Encoding(names, owners, list(features), np.array(feature, int), np.vstack(weights))

    def design(self, encoding: Encoding) -> Design:
        """An encoding on this grid's rows."""
        features = np.empty((len(encoding.features), self.grid.size))
        for row, feature in zip(features, encoding.features):
            ordered = sorted(feature, key=lambda part: part[0].node.label)  # so that rounding repeats from run to run
            row[:] = reduce(np.multiply, (self.columns(factor, reduced)[i] for factor, reduced, i in ordered), 1.0)
        if encoding.centres is not None:
            features -= encoding.centres[:, None]
        return Design(features, encoding.feature, encoding.weights)

    def factor(self, node: Node) -> FactorCoding:
        if node not in self.factors:
            on_traits = self.grid.on_traits(node)
            self.factors[node] = learn_factor(node, self._value(node, on_traits), on_traits, self.grid.is_trait(node))
        return self.factors[node]

    def columns(self, factor: FactorCoding, reduced: bool) -> Array:
        if (factor, reduced) not in self._columns:
            self._columns[factor, reduced] = factor.columns(self._value(factor.node, factor.on_traits), reduced)
        return self._columns[factor, reduced]

    def _value(self, node: Node, on_traits: bool) -> Any:
        if node not in self._values:
            columns, length = (
                (self.grid.by_trait, len(self.grid.traits)) if on_traits else (self.grid.by_row, self.grid.size)
            )
            self._values[node] = evaluate_factor(node, self.evaluate, columns, length)
        return self._values[node]


def per_trait(predictor: TermSum, grid: Grid) -> TermSum:
    """Give each trait its own intercept and slopes, except where a product is shared or already about traits."""
    if grid.trait_name is None:
        return predictor
    trait = Node("name", grid.trait_name)
    products = [Product((trait,))] * predictor.intercept
    for product in predictor.products:
        stays = product.shared or any(grid.mentions_traits(node) for node in product.factors)
        products.append(product if stays else replace(product, factors=(trait, *product.factors)))
    return TermSum(False, tuple(products))


def _by_contrasts(
    node: Node, product: Product, earlier: list[frozenset[Node]], factors: dict[Node, FactorCoding]
) -> bool:
    """R's rule: categories are coded by contrasts if an earlier term spans the product without them."""
    rest = frozenset(product.factors) - {node}
    spanned = any(rest <= term and all(factors[other].levels is not None for other in term - rest) for term in earlier)
    return factors[node].levels is not None and spanned
