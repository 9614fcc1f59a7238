"""Compile loops, and say why a first use pauses. Only files of compiled loops import this, since it loads numba."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba import njit
from numba.core import event

_UNCACHED = "in every run until NUMBA_CACHE_DIR names a folder that it can write to"


@dataclass
class _Notice(event.Listener):
    module: str
    what: str
    given: bool = False

    def on_start(self, compilation: Any) -> None:
        dispatcher = compilation.data["dispatcher"]
        if not self.given and dispatcher.py_func.__module__ == self.module:
            self.given = True
            when = "once per install" if dispatcher.stats.cache_path else _UNCACHED
            print(f"jsdm: compiling {self.what}; this takes a few seconds, {when}.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        """Nothing to add."""


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    """The function as `numba.njit` compiles it with these options, kept on disk if there is anywhere to write."""
    try:
        return njit(cache=True, **options)(function)
    except RuntimeError:  # numba found no writable folder, beside the source or in the user's home
        return njit(**options)(function)


def announce_compiling(module: str, what: str) -> None:
    """Tell the user, once, if a function of this module turns out to need compiling."""
    event.register("numba:compile", _Notice(module, what))
