"""The syntax tree of a formula, and errors that point into its text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from jsdm.errors import JsdmError

NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
CONSTANTS = {"NULL": None, "None": None, "TRUE": True, "True": True, "FALSE": False, "False": False}
_TIGHT = {":", "^", "**"}


class FormulaError(JsdmError):
    """An error that underlines a part of the formula. `one_line` gives the place in words instead."""

    one_line: str


@dataclass(frozen=True)
class Span:
    """Where a node stands in the formula."""

    formula: str = ""
    start: int = 0
    end: int = 0

    def error(self, message: str) -> JsdmError:
        """An error that shows the formula with this part underlined."""
        if not self.formula:
            return JsdmError(message)
        left = max(0, self.start - 50)
        right = min(self.end, self.start + 70) + 30
        line = ("..." if left else "") + re.sub(r"\s", " ", self.formula[left:right])
        line += "..." if right < len(self.formula) else ""
        mark = " " * (self.start - left + 3 * bool(left)) + "^" * min(max(1, self.end - self.start), 70)
        error = FormulaError(f"{message}\n    {line}\n    {mark}")
        token = self.formula[self.start : self.end][:70]
        error.one_line = f"In the formula, at character {self.start + 1}{f' ({token})' if token else ''}: {message}"
        return error


@dataclass(frozen=True)
class Node:
    """An expression.

    A run of operators of equal precedence is one "chain" node, so that a long sum makes a shallow tree. A "keyword"
    node is a named argument, and a "group" a pair of parentheses.
    """

    kind: Literal["name", "number", "string", "constant", "call", "keyword", "list", "group", "prefix", "chain"]
    text: str = ""
    children: tuple["Node", ...] = ()
    operators: tuple[str, ...] = ()
    span: Span = field(default=Span(), compare=False, repr=False)

    def __str__(self) -> str:
        parts = [str(child) for child in self.children]
        match self.kind:
            case "name":
                return quoted(self.text)
            case "string":
                return f"'{self.text}'" if '"' in self.text else f'"{self.text}"'
            case "call":
                return f"{quoted(self.text)}({', '.join(parts)})"
            case "keyword":
                return f"{quoted(self.text)}={parts[0]}"
            case "list":
                return f"[{', '.join(parts)}]"
            case "group":
                return f"({parts[0]})"
            case "prefix":
                return self.text + parts[0]
            case "chain":
                joints = [op if op in _TIGHT else f" {op} " for op in self.operators]
                return parts[0] + "".join(joint + part for joint, part in zip(joints, parts[1:]))
        return self.text

    @property
    def label(self) -> str:
        """The text for a table: a column's name as it is, without backticks."""
        return self.text if self.kind == "name" else str(self)

    @property
    def arguments(self) -> tuple["Node", ...]:
        """A call's unnamed arguments."""
        return tuple(child for child in self.children if child.kind != "keyword")

    @property
    def keywords(self) -> dict[str, "Node"]:
        """A call's named arguments."""
        return {child.text: child.children[0] for child in self.children if child.kind == "keyword"}

    def is_call(self, *names: str) -> bool:
        return self.kind == "call" and self.text in names

    def has_operator(self, *operators: str) -> bool:
        return self.kind == "chain" and self.operators[0] in operators

    def walk(self) -> Iterator["Node"]:
        """The node and all below it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def error(self, message: str) -> JsdmError:
        return self.span.error(message)


def quoted(name: str) -> str:
    """A name as a formula must spell it."""
    return name if re.fullmatch(NAME, name) and name not in CONSTANTS else f"`{name}`"
