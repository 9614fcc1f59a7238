"""Text to syntax tree, with R's operators and their precedence."""

import re
from typing import NamedTuple

from jsdm.errors import JsdmError
from jsdm.formula.syntax import CONSTANTS, NAME, Node, Span

MAX_LENGTH = 200_000
MAX_DEPTH = 40

_TOKEN = re.compile(
    rf"""\s*(?:(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{NAME})|`(?P<quoted>[^`]+)`
    |(?P<string>"[^"]*"|'[^']*')|(?P<symbol>\|\||\*\*|[<>=!]=|%in%|%%|[-+*/:^~|&<>!=(),\[\]])|(?P<end>\Z)|(?P<bad>.))""",
    re.VERBOSE | re.DOTALL,
)
_LEVELS = ("~", "| ||", "&", "", "== != < <= > >=", "+ -", "* /", "%in% %%", ":", "", "^ **")
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_PREFIX = {"~": 1, "!": 3, "-": 9, "+": 9}


class Token(NamedTuple):
    """A word or symbol of the formula."""

    kind: str
    text: str
    start: int
    end: int


def parse(text: str) -> Node:
    """The syntax tree of a formula."""
    if not isinstance(text, str):
        raise JsdmError(f"The formula must be text, such as 'y ~ x', not {type(text).__name__}.")
    if len(text) > MAX_LENGTH:
        raise JsdmError(f"The formula is over {MAX_LENGTH:,} characters long. Use traits(first:last) or all_of(names).")
    parser = _Parser(text)
    tree = parser.expression(0)
    if parser.next.kind != "end":
        raise parser.unexpected("an operator such as '+'")
    return tree


class _Parser:
    def __init__(self, text: str) -> None:
        self.text = text
        self.depth = 0
        self.next = Token("start", "", 0, 0)
        self.advance()

    def advance(self) -> Token:
        self.last = self.next
        match = _TOKEN.match(self.text, self.last.end)
        assert match is not None and match.lastgroup is not None
        kind = match.lastgroup
        self.next = Token(kind, match[kind], match.start(kind) - (kind == "quoted"), match.end())
        if kind == "bad":
            unclosed = match[kind] in "`'\""
            problem = "This quote is never closed." if unclosed else f"{match[kind]!r} cannot stand here."
            raise self.span(self.next).error(f"{problem} Put a column name with unusual characters in `backticks`.")
        return self.last

    def accept(self, symbol: str) -> bool:
        found = self.next.kind == "symbol" and self.next.text == symbol
        if found:
            self.advance()
        return found

    def span(self, token: Token) -> Span:
        return Span(self.text, token.start, token.end)

    def since(self, start: int) -> Span:
        return Span(self.text, start, self.last.end)

    def unexpected(self, wanted: str) -> JsdmError:
        found = "the end of the formula" if self.next.kind == "end" else repr(self.next.text)
        adjacent = self.last.kind in ("name", "number") and self.next.kind in ("name", "number")
        hint = " Put a column name with spaces or a leading digit in `backticks`." if adjacent else ""
        return self.span(self.next).error(f"Expected {wanted}, but found {found}.{hint}")

    def precedence(self) -> int:
        return _PRECEDENCE.get(self.next.text, -1) if self.next.kind == "symbol" else -1

    def expression(self, lowest: int) -> Node:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise self.span(self.next).error(f"The formula is nested over {MAX_DEPTH} deep. Compute this as a column.")
        start = self.next.start
        left = self.operand()
        while (level := self.precedence()) >= lowest:
            children = [left]
            operators = []
            while self.precedence() == level:
                operators.append(self.advance().text)
                children.append(self.expression(level + 1))
            left = Node("chain", "", tuple(children), tuple(operators), self.since(start))
        self.depth -= 1
        return left

    def operand(self) -> Node:
        token = self.next
        if token.kind == "end" or (token.kind == "symbol" and token.text not in (*_PREFIX, "(", "[")):
            raise self.unexpected("a column, a number or a term")
        self.advance()
        if token.kind == "number":
            return Node("number", token.text, span=self.span(token))
        if token.kind == "string":
            return Node("string", token.text[1:-1], span=self.span(token))
        if token.kind == "name" and token.text in CONSTANTS:
            return Node("constant", str(CONSTANTS[token.text]), span=self.span(token))
        if token.kind != "symbol":
            if self.accept("("):
                return Node("call", token.text, self.arguments(")"), span=self.since(token.start))
            return Node("name", token.text, span=self.span(token))
        if token.text == "[":
            return Node("list", "", self.arguments("]"), span=self.since(token.start))
        if token.text == "(":
            inner = self.expression(0)
            self.close(token, ")")
            return Node("group", "", (inner,), span=self.since(token.start))
        return Node("prefix", token.text, (self.expression(_PREFIX[token.text]),), span=self.since(token.start))

    def arguments(self, closing: str) -> tuple[Node, ...]:
        opening = self.last
        found = []
        named = set()
        while not (self.next.kind == "symbol" and self.next.text == closing):
            argument = self.expression(0)
            if argument.kind == "name" and closing == ")" and self.accept("="):
                if argument.text in named:
                    raise argument.error(f"{argument.text!r} is given twice.")
                named.add(argument.text)
                argument = Node("keyword", argument.text, (self.expression(0),), span=self.since(argument.span.start))
            found.append(argument)
            if not self.accept(","):
                break
        self.close(opening, closing)
        return tuple(found)

    def close(self, opening: Token, closing: str) -> None:
        if self.next.kind == "end":
            raise self.span(opening).error(f"This {opening.text!r} is never closed.")
        if not self.accept(closing):
            raise self.unexpected(repr(closing))
