"""Evaluate the expressions in a formula. Column names are only ever looked up, never run."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from jsdm.arrays import Array
from jsdm.design.expressions.categories import Coded
from jsdm.design.expressions.functions import FUNCTIONS, SUMMARIES
from jsdm.design.expressions.operators import COMPARISONS, ON_NUMBERS, ORDERINGS, compare, is_in, negation
from jsdm.design.expressions.python_calls import Columns, call_function, examine, is_summary
from jsdm.design.expressions.scope import ABSENT, Scope
from jsdm.design.expressions.signatures import Numbers, Places, Values, checked_setting, match_arguments
from jsdm.errors import JsdmError, listing, suggestion
from jsdm.formula.syntax import CONSTANTS, Node
from jsdm.inputs.frames import DATES, as_numbers

_CONTRASTS = ("contr", "Sum", "Helmert", "Poly")
_BUILT_IN: dict[str, Any] = {"np": np, "pi": np.pi} | {name: TRANSFORMS[name] for name in _CONTRASTS}


def variables(node: Node, available: Any, scope: Scope) -> list[Node]:
    """The columns that an expression reads. Any other name must be a constant or a setting from the scope."""
    if node.kind == "name":
        if node.text not in available:
            hint = "Write TRUE or FALSE in full." if node.text in ("T", "F") else suggestion(node.text, available)
            raise node.error(f"The data have no column {node.text!r}. {hint}")
        return [node]
    found = []
    for child in node.children:
        if child.kind == "name" and child.text not in available:
            value = _lookup(child.text, scope)
            setting = node.kind == "keyword" or "%in%" in node.operators or child.text.split(".")[0] in _BUILT_IN
            if value is not ABSENT and (setting or isinstance(value, int | float | str | np.number)):
                continue
        found += variables(child, available, scope)
    return found


def _lookup(name: str, scope: Scope) -> Any:
    head, *path = name.split(".")
    owner = _BUILT_IN[head] if head in _BUILT_IN else scope.find(head)
    return reduce(lambda found, part: getattr(found, part, ABSENT), path, owner)


def _ranks(node: Node, value: Any, classes: pd.Index) -> Array:
    """The places of some labels among their classes, from 1 as in R."""
    coded = value if isinstance(value, Coded) else Coded(value)
    if len(unknown := coded.outside(classes)):
        raise node.error(
            f"{listing(unknown[:1])} is not among the classes in the data of the fit: {listing(classes, 12)}."
        )
    places = coded.places(classes)
    return np.where(places < 0, np.nan, places + 1).reshape(np.shape(coded.values))


def _label_numbers(classes: pd.Index) -> pd.Index:
    """The numbers that some labels spell, NaN for the others."""
    return pd.to_numeric(classes.astype(object), errors="coerce")


def _refuse_numbered_categories(node: Node, value: Any) -> None:
    """Refuse categories whose labels are numbers other than their places, since either could be wanted."""
    if not isinstance(value, pd.Categorical) or value.categories.inferred_type in (*DATES, "boolean"):
        return
    numbers = _label_numbers(value.categories)
    # A column of plain text arrives as sorted categories, and R reads the numbers that text spells.
    is_text = (
        value.categories.dtype.kind not in "iuf" and value.categories.is_monotonic_increasing and not value.ordered
    )
    if not (is_text or numbers.hasnans or list(numbers) == list(range(1, len(numbers) + 1))):
        raise node.error(
            f"{node.label} holds categories whose labels are numbers. Write as.numeric(as.character({node})) "
            f"for those numbers, or as.numeric(factor({node})) for the places 1, 2, ... that R would give."
        )


@dataclass
class Evaluator:
    """Evaluates expressions on columns. An expression learns from the first columns that it sees, and from no others.

    Attributes
    ----------
    state
        What each call of a function such as ``scale``, ``poly`` or ``factor`` learnt.
    summaries
        The value of each summary of whole columns, such as ``mean(x)``.
    classes
        The order of each ordered column or factor, so that its ranks hold in any other table.
    converted
        The arguments of ``as.numeric`` that were found to have one meaning.
    """

    scope: Scope
    state: dict[Node, Any] = field(default_factory=dict)
    summaries: dict[Node, Any] = field(default_factory=dict)
    classes: dict[Node, pd.Index] = field(default_factory=dict)
    converted: set[Node] = field(default_factory=set)

    def __call__(self, node: Node, columns: Columns) -> Any:
        try:
            with np.errstate(all="ignore"):
                value = self._value(node, columns)
        except JsdmError:
            raise
        except Exception as error:  # the formula is the user's code, and may fail in any way
            raise node.error(f"Cannot evaluate {node}: {error}") from error
        if _read_by(node, columns) and not self.by_row(node, columns):
            raise node.error(
                f"{node} must give one value for each row, but sums up whole columns. "
                "To compare columns within each row, use pmin() or pmax()."
            )
        return value

    def setting(self, node: Node) -> Any:
        """The value of a term's argument, in which names are never columns."""
        if node.kind == "name" and (value := self.scope.find(node.text)) is not ABSENT:
            return value
        return self(node, {})

    def by_row(self, node: Node, columns: Columns) -> bool:
        """Whether an expression that has been evaluated follows the rows, as opposed to being a constant."""
        if node.kind == "name":
            return node.text in columns
        return node not in self.summaries and any(self.by_row(child, columns) for child in node.children)

    def _value(self, node: Node, columns: Columns) -> Any:
        if node.has_operator("~") or (node.kind == "prefix" and node.text == "~"):
            raise node.error("A '~' cannot stand inside an expression. For 'not', write '!'.")
        match node.kind:
            case "number":
                return int(node.text) if node.text.isdigit() else float(node.text)
            case "string":
                return node.text
            case "constant":
                return CONSTANTS[node.text]
            case "name":
                value = columns[node.text] if node.text in columns else _lookup(node.text, self.scope)
                if value is ABSENT:
                    raise node.error(f"There is nothing named {node.text!r}. Pass it to fit() as {node.text}=...")
                return value
            case "list":
                return [self._value(child, columns) for child in node.children]
            case "group" | "keyword":
                return self._value(node.children[0], columns)
            case "prefix":
                return self._prefix(node, columns)
            case "chain":
                return self._chain(node, columns)
        if node in self.summaries and columns:
            return self.summaries[node]
        if node.text in FUNCTIONS:
            return self._built_in_call(node, columns)
        return self._python_call(node, columns)

    def _prefix(self, node: Node, columns: Columns) -> Any:
        (child,) = node.children
        value = self._numbers(child, self._value(child, columns))
        if node.text == "!":
            return negation(value)
        return -value if node.text == "-" else value

    def _chain(self, node: Node, columns: Columns) -> Any:
        """A run of operators of equal precedence. Powers go from the right, and all others from the left."""
        if node.operators[0] in COMPARISONS and len(node.children) > 2:
            raise node.error("Comparisons do not chain. Join them with '&', as in 0 < x & x < 1.")
        operands = [(child, self._value(child, columns)) for child in node.children]
        if "%in%" not in node.operators:
            self._refuse_recycling(operands, columns)
        if node.operators[0] in COMPARISONS:
            return self._comparison(node.operators[0], operands)
        if node.has_operator("^", "**"):
            powers = [self._numbers(*operand) for operand in reversed(operands)]
            return reduce(lambda power, base: np.float_power(base, power), powers)
        left, total = operands[0]
        for symbol, (right, value) in zip(node.operators, operands[1:]):
            if symbol == "%in%":
                # A column on the right is the set of its values in the fit.
                table = self.state.setdefault(node, {}).setdefault(right, value) if columns else value
                total = is_in(total, table)
            else:
                total = ON_NUMBERS[symbol](self._numbers(left, total), self._numbers(right, value))
            left = node
        return total

    def _comparison(self, symbol: str, operands: list[tuple[Node, Any]]) -> Any:
        values = [value for _, value in operands]
        orders = [classes for operand in operands if (classes := self._order(*operand)) is not None]
        if symbol in ORDERINGS and orders:
            numbers = _label_numbers(orders[0])
            if not numbers.hasnans and numbers.is_monotonic_increasing:
                values = [self._numbers(*operand) for operand in operands]
            else:
                values = [_ranks(*operand, orders[0]) for operand in operands]
        return compare(symbol, *values)

    def _order(self, node: Node, value: Any) -> pd.Index | None:
        """The classes of an ordered column, as first seen. Dates have an order of their own."""
        is_ordered = isinstance(value, pd.Categorical) and value.ordered
        if is_ordered and value.categories.inferred_type not in DATES:
            self.classes.setdefault(node, value.categories)
        return None if isinstance(value, Coded) else self.classes.get(node)

    def _numbers(self, node: Node, value: Any) -> Any:
        """An operand of arithmetic. Whole constants stay whole, for the Python functions that need them so."""
        if isinstance(value, Coded):
            raise node.error(f"{node} holds categories, but numbers are needed here. Use the column itself.")
        if (classes := self._order(node, value)) is not None and _label_numbers(classes).hasnans:
            return _ranks(node, value, classes)
        if type(value) is int:
            return value
        if isinstance(value, dict):
            value = np.column_stack(list(value.values()))
        return as_numbers(value, node.label)[()]

    def _places(self, node: Node, value: Any, columns: Columns) -> Any:
        """The argument of ``as.numeric``, which in R gives a factor's places and not its labels."""
        if isinstance(value, Coded):
            return _ranks(node, value, self.classes.setdefault(node, value.all_levels()))
        # The traits are always categories here, even where the data hold them as numbers.
        if node not in self.converted and value is not columns.get("trait"):
            _refuse_numbered_categories(node, value)
        self.converted.add(node)
        return self._numbers(node, value)

    def _refuse_recycling(self, operands: list[tuple[Node, Any]], columns: Columns) -> None:
        """A list cannot be lined up with rows that the model sorts and merges."""
        constants = [(node, value) for node, value in operands if not self.by_row(node, columns)]
        for node, value in constants if len(constants) < len(operands) else ():
            if np.size(value) != 1:
                raise node.error(
                    f"{node} must be a single value or a column of the data. To match any of several values, use %in%."
                )

    def _built_in_call(self, node: Node, columns: Columns) -> Any:
        function = FUNCTIONS[node.text]
        arguments = []
        keywords = {}
        operands = []
        for parameter, child in match_arguments(node, function):
            value = self._value(child, columns)
            if parameter.annotation == Numbers:
                value = self._numbers(child, value)
            elif parameter.annotation == Places:
                value = self._places(child, value, columns)
            else:
                value = checked_setting(parameter, child, value)
            if parameter.annotation in (Numbers, Values):
                operands.append((child, value))
            if parameter.kind is parameter.VAR_POSITIONAL:
                arguments.append(value)
            else:
                keywords[parameter.name] = value
        if node.text == "c" and self.by_row(node, columns):
            raise node.error("c() joins constants, not columns. List the columns as arguments, as in pmax(a, b).")
        if node.text not in SUMMARIES:
            self._refuse_recycling(operands, columns)
        if "state" in inspect.signature(function).parameters:
            keywords["state"] = self.state.setdefault(node, {})
        value = function(*arguments, **keywords)
        if node.text in SUMMARIES and self.by_row(node, columns):
            self.summaries[node] = value
        return value

    def _python_call(self, node: Node, columns: Columns) -> Any:
        function = _lookup(node.text, self.scope)
        if not callable(function):
            raise node.error(f"There is no function {node.text!r}. {suggestion(node.text, [*FUNCTIONS, 'latent'])}")
        read = _read_by(node, columns)
        if (known := self.state.get(node)) is not None:
            return known.look_up(node, read)
        apply = partial(self._apply, node, function)
        value = apply(read)
        if node in self.state or isinstance(function, np.ufunc) or not self.by_row(node, read):
            return value
        if is_summary(value, read):
            self.summaries[node] = value
        else:
            self.state[node] = examine(node, apply, read, value)
        return value

    def _apply(self, call: Node, function: Callable[..., Any], columns: Columns) -> Any:
        arguments = [self._value(child, columns) for child in call.arguments]
        keywords = {name: self._value(child, columns) for name, child in call.keywords.items()}
        if isinstance(function, np.ufunc):
            self._refuse_recycling(list(zip(call.arguments, arguments)), columns)
        return call_function(call, function, arguments, keywords)


def _read_by(node: Node, columns: Columns) -> Columns:
    return {part.text: columns[part.text] for part in node.walk() if part.kind == "name" and part.text in columns}
