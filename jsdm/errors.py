"""The error and the warning that jsdm raises about its input, and helpers for their wording."""

import difflib
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from inspect import currentframe

held_messages: ContextVar[list[str] | None] = ContextVar("held_messages", default=None)
"""Where `warn` puts its messages while they are held back. Unlike the warnings' filters, each thread has its own."""


class JsdmError(ValueError):
    """The formula, the data or an option cannot be used; the message says why and what to do."""


class JsdmWarning(UserWarning):
    """The fit went ahead, but something about it needs attention."""


def warn(message: str) -> None:
    """Issue a `JsdmWarning` that points at the caller's own line."""
    if (held := held_messages.get()) is not None:
        held.append(message)
        return
    frame = currentframe()
    depth = 1
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "jsdm":
        frame = frame.f_back
        depth = depth + 1
    warnings.warn(message, JsdmWarning, stacklevel=depth)


def listing(items: Iterable[object], most: int = 6) -> str:
    """Quote the first few items and count the rest."""
    quoted = [repr(str(item)) for item in items]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(word: object, choices: Iterable[object]) -> str:
    """A sentence with the choice nearest to a misspelt word, or with the choices when none is near."""
    folded = {str(choice).lower(): str(choice) for choice in choices}
    near = difflib.get_close_matches(str(word).lower(), folded, n=1)
    return f"Did you mean {folded[near[0]]!r}?" if near else f"Choose from {listing(folded.values(), 20)}."


@contextmanager
def blaming(which: str) -> Iterator[None]:
    """Say which of many fits an error came from."""
    try:
        yield
    except JsdmError as error:
        raise JsdmError(f"{which}: {error}") from error
