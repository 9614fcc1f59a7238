"""R's algebra of model terms: ``+ - * : / ^ %in%``, ``0`` and ``1``."""

from collections.abc import Callable, Iterable, Iterator

from jsdm.formula.graph import Product, TermSum
from jsdm.formula.syntax import Node

MAX_PRODUCTS = 2000
MAX_FACTORS = 40
MAX_EXPONENT_DIGITS = 3


def summands(node: Node, added: bool = True) -> Iterator[tuple[bool, Node]]:
    """The parts of a sum, each with whether it is added or taken away."""
    if node.has_operator("+", "-"):
        for operator, child in zip(("+", *node.operators), node.children):
            yield from summands(child, added == (operator == "+"))
    elif node.kind == "prefix" and node.text in "+-":
        for sign, part in summands(node.children[0], added == (node.text == "+")):
            if node.text == "-" and part.kind != "number":
                raise node.error(f"This '-' has no terms before it to remove from. For arithmetic, write I({node}).")
            yield sign, part
    elif node.kind == "group" and added and not node.children[0].has_operator("|", "||"):
        inner = list(summands(node.children[0]))
        # A subtraction inside parentheses stays inside them.
        yield from inner if all(sign or part.kind == "number" for sign, part in inner) else [(added, node)]
    else:
        yield added, node


def expand(parts: Iterable[tuple[bool, Node]], is_special: Callable[[Node], bool]) -> TermSum:
    """Multiply out a sum. `is_special` marks what may not stand inside one, such as a covariance term."""
    algebra = _Algebra(is_special)
    products = algebra.total(parts)
    if algebra.intercept is not None:
        return TermSum(algebra.intercept, tuple(products))
    shares_one = any(not product.factors for product in products)
    if algebra.shared_zero is not None and not shares_one:
        raise algebra.shared_zero.error(
            "It is unclear whether the traits keep their own intercepts. Write 1 + shared(x) to keep them, "
            "or 0 + shared(x) for none."
        )
    return TermSum(not shares_one, tuple(products))


class _Algebra:
    """Expands the parts of one sum.

    Attributes
    ----------
    intercept
        What the last 0 or 1 asked for. As in R, it speaks for the whole sum from inside any parentheses.
    removing
        Whether the part at hand is being taken away, which turns a 0 or a 1 into its opposite.
    shared_zero
        A ``shared(0 + x)``, if there is one.
    """

    def __init__(self, is_special: Callable[[Node], bool]) -> None:
        self.is_special = is_special
        self.intercept: bool | None = None
        self.removing = False
        self.shared_zero: Node | None = None

    def total(self, parts: Iterable[tuple[bool, Node]]) -> list[Product]:
        """The products of a sum."""
        found: dict[object, Product] = {}
        outside = self.removing
        for added, node in parts:
            self.removing = outside if added else not outside
            if node.kind == "number" and node.text in ("0", "1"):
                self.intercept = (node.text == "1") != self.removing
            elif added:
                for product in self.products(node):
                    found.setdefault(_key(product), product)
            else:
                _remove(found, self.products(node), node)
            _check_size(len(found), node)
        self.removing = outside
        return list(found.values())

    def products(self, node: Node) -> list[Product]:
        if self.is_special(node):
            raise node.error("This must be added at the top level of the formula, with '+', as a term of its own.")
        if node.is_call("shared"):
            return self.shared(node)
        if node.kind == "name" and node.text == ".":
            raise node.error("'.' for all other columns is not supported. Name the covariates.")
        if node.kind in ("name", "call"):
            return [Product((node,))]
        if node.kind == "group":
            return self.total(summands(node.children[0]))
        if node.has_operator("^", "**"):
            return self.power(node)
        if node.has_operator("*", "/", ":", "%in%") and "%%" not in node.operators:
            return self.chain(node)
        raise node.error(f"{node} is not a model term. Wrap arithmetic in I(), and put a column's name in `backticks`.")

    def shared(self, node: Node) -> list[Product]:
        if len(node.children) != 1 or node.keywords:
            raise node.error("shared() takes one sum of terms, such as shared(1 + x).")
        inner = _Algebra(self.is_special)
        products = [Product(product.factors, True) for product in inner.total(summands(node.children[0]))]
        if inner.intercept is False or inner.shared_zero is not None:
            self.shared_zero = node
        return [Product((), True), *products] if inner.intercept else products

    def operand(self, node: Node) -> list[Product]:
        products = self.products(node)
        if not products:
            raise node.error(f"{node} holds no term to cross with another. Leave it out.")
        return products

    def power(self, node: Node) -> list[Product]:
        base = self.operand(node.children[0])
        exponent = node.children[-1]
        whole = exponent.kind == "number" and exponent.text.isdigit() and len(exponent.text) <= MAX_EXPONENT_DIGITS
        if len(node.children) > 2 or not whole or int(exponent.text) == 0:
            raise exponent.error("A sum of terms can only be raised to a whole power from 1. Use I() for arithmetic.")
        order = int(exponent.text)
        if len(base) == 1 and order > 1:
            raise node.error(f"In a formula '^' crosses terms, so this is just {base[0]}. Write I({node}).")
        products = base
        for _ in range(min(order, len(base)) - 1):
            products = _distinct(products + _cross(products, base, node))
        return products

    def chain(self, node: Node) -> list[Product]:
        if node.has_operator(":", "%in%"):
            _refuse_crossed_one(node)
        left = self.operand(node.children[0])
        for operator, child in zip(node.operators, node.children[1:]):
            right = self.operand(child)
            if operator == "*":
                left = left + right + _cross(left, right, node)
            elif operator == "/":
                left = left + _cross([_whole(left)], right, node)
            elif operator == "%in%":
                left = _cross(left, [_whole(right)], node)
            else:
                left = _cross(left, right, node)
            left = _distinct(left)
            _check_size(len(left), node)
        return left


def _remove(found: dict[object, Product], products: list[Product], node: Node) -> None:
    """R passes over a term that is not there, which hides a misspelling or a difference meant as arithmetic."""
    if products and not any(_key(product) in found for product in products):
        raise node.error(
            f"{node} is not among the terms before it, so '-' removes nothing. Correct it or leave it out; "
            "for a difference, write I(a - b)."
        )
    for product in products:
        found.pop(_key(product), None)


def _refuse_crossed_one(interaction: Node) -> None:
    """``(1 + x):z`` is ``x:z`` in R, but ``z + x:z`` in Python's formula packages."""
    for child in interaction.children:
        for added, part in summands(child) if child.kind == "group" else ():
            if added and part.kind == "number" and part.text == "1":
                raise part.error("R ignores a 1 inside an interaction. For (1 + x):z, write either x:z or z + x:z.")


def _whole(products: list[Product]) -> Product:
    """The interaction of every factor in a sum, which is what other terms are nested in."""
    factors = dict.fromkeys(factor for product in products for factor in product.factors)
    return Product(tuple(factors), any(product.shared for product in products))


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
