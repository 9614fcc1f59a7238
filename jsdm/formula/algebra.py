"""R's algebra of model terms: ``+ - * : / ^ %in%``, ``0`` and ``1``."""

from collections.abc import Callable, Iterable, Iterator

from jsdm.formula.graph import Predictor, Product
from jsdm.formula.syntax import Node

MAX_PRODUCTS = 2000
MAX_FACTORS = 40


def summands(node: Node, added: bool = True) -> Iterator[tuple[bool, Node]]:
    """The parts of a sum, each with whether it is added or taken away."""
    if node.has_operator("+", "-"):
        for operator, child in zip(("+", *node.operators), node.children):
            yield from summands(child, added == (operator == "+"))
    elif node.kind == "prefix" and node.text in "+-":
        yield from summands(node.children[0], added == (node.text == "+"))
    elif node.kind == "group" and added and not node.children[0].has_operator("|", "||"):
        inner = list(summands(node.children[0]))
        # A subtraction inside parentheses stays inside them.
        yield from inner if all(sign or part.kind == "number" for sign, part in inner) else [(added, node)]
    else:
        yield added, node


def expand(parts: Iterable[tuple[bool, Node]], is_special: Callable[[Node], bool]) -> Predictor:
    """Multiply out a sum. `is_special` marks what may not stand inside one, such as a covariance term."""
    intercept, products = _Algebra(is_special).total(parts)
    shares_one = any(not product.factors for product in products)
    return Predictor(not shares_one if intercept is None else intercept, tuple(products))


class _Algebra:
    def __init__(self, is_special: Callable[[Node], bool]) -> None:
        self.is_special = is_special

    def total(self, parts: Iterable[tuple[bool, Node]]) -> tuple[bool | None, list[Product]]:
        """Whether the sum asks for an intercept, if it says, and its products."""
        intercept = None
        found: dict[object, Product] = {}
        for added, node in parts:
            if node.kind == "number" and node.text in ("0", "1"):
                intercept = added == (node.text == "1")
                continue
            for product in self.products(node):
                if added:
                    found.setdefault(_key(product), product)
                else:
                    found.pop(_key(product), None)
            _check_size(len(found), node)
        return intercept, list(found.values())

    def products(self, node: Node) -> list[Product]:
        if self.is_special(node):
            raise node.error("This must be added at the top level of the formula, with '+', as a term of its own.")
        if node.is_call("shared"):
            if len(node.children) != 1 or node.keywords:
                raise node.error("shared() takes one sum of terms, such as shared(1 + x).")
            intercept, inner = self.total(summands(node.children[0]))
            return [Product((), True)] * bool(intercept) + [Product(product.factors, True) for product in inner]
        if node.kind == "name" and node.text == ".":
            raise node.error("'.' for all other columns is not supported. Name the covariates.")
        if node.kind in ("name", "call"):
            return [Product((node,))]
        if node.kind == "group":
            return self.total(summands(node.children[0]))[1]
        if node.has_operator("*", "/", ":", "%in%", "^", "**"):
            return self.chain(node)
        raise node.error(f"{node} is not a model term. Wrap arithmetic in I(), and put a column's name in `backticks`.")

    def chain(self, node: Node) -> list[Product]:
        left = self.products(node.children[0])
        for operator, child in zip(node.operators, node.children[1:]):
            if operator in ("^", "**"):
                if not (child.kind == "number" and child.text.isdigit() and len(child.text) < 4 and int(child.text)):
                    raise child.error(
                        "A sum of terms can only be raised to a whole power from 1. Use I() for arithmetic."
                    )
                if len(left) == 1 and int(child.text) > 1:
                    raise node.error(f"In a formula '^' crosses terms, so this is just {left[0]}. Write I({node}).")
                base = left
                for _ in range(min(int(child.text), len(base)) - 1):
                    left = _distinct(left + _cross(left, base, node))
                continue
            right = self.products(child)
            if operator == "*":
                left = left + right + _cross(left, right, node)
            elif operator == "/":
                whole = Product(tuple(dict.fromkeys(f for product in left for f in product.factors)))
                left = left + _cross([whole], right, node)
            else:
                left = _cross(left, right, node)
            left = _distinct(left)
            _check_size(len(left), node)
        return left


def _key(product: Product) -> tuple[frozenset[Node], bool]:
    return frozenset(product.factors), product.shared


def _distinct(products: list[Product]) -> list[Product]:
    first: dict[object, Product] = {}
    for product in products:
        first.setdefault(_key(product), product)
    return list(first.values())


def _cross(left: list[Product], right: list[Product], node: Node) -> list[Product]:
    _check_size(len(left) * len(right), node)
    crossed = [Product(tuple(dict.fromkeys(a.factors + b.factors)), a.shared or b.shared) for a in left for b in right]
    if any(len(product.factors) > MAX_FACTORS for product in crossed):
        raise node.error(f"This is an interaction of over {MAX_FACTORS} factors. Compute it as a column.")
    return crossed


def _check_size(count: int, node: Node) -> None:
    if count > MAX_PRODUCTS:
        raise node.error(
            f"The formula expands to over {MAX_PRODUCTS:,} terms. Limit the interactions, as in (a + b + c)^2."
        )
