"""The objects that a formula names: keywords of the call first, then the caller's variables."""

from collections import ChainMap
from collections.abc import Mapping
from inspect import currentframe
from typing import Any

from jsdm.errors import JsdmError, listing, suggestion
from jsdm.inputs.frames import snapshot

ABSENT: Any = object()


class Scope:
    """Looks names up, and keeps a copy of what it found so that a fit can outlive its caller."""

    def __init__(self, keywords: Mapping[str, Any], caller: Mapping[str, Any]) -> None:
        self.keywords = keywords
        self.passed = frozenset(keywords)
        self.caller = caller
        self.used: dict[str, Any] = {}

    def find(self, name: str) -> Any:
        """The object with this name, or `ABSENT`."""
        if name not in self.used:
            value = self.keywords[name] if name in self.keywords else self.caller.get(name, ABSENT)
            if value is ABSENT:
                return ABSENT
            self.used[name] = snapshot(value)
        return self.used[name]

    def keyword(self, name: str) -> Any:
        """Like `find`, but among the keywords alone."""
        return self.find(name) if name in self.keywords else ABSENT

    def close(self, options: list[str]) -> None:
        """Refuse keywords that nothing used, and let go of the caller."""
        if unused := [name for name in self.keywords if name not in self.used]:
            hint = suggestion(unused[0], options)
            hint = hint if hint.startswith("Did") else "Add the term that needs it, or leave it out."
            raise JsdmError(f"{listing(unused)} is not an option, and the formula does not use it. {hint}")
        self.keywords = {}
        self.caller = {}


def caller_scope() -> Mapping[str, Any]:
    """The variables of the nearest caller outside this package."""
    frame = currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").split(".")[0] == "jsdm":
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals) if frame else {}
