"""Say why a first use pauses. Only files of compiled loops import this, since it loads numba."""

import sys
from dataclasses import dataclass
from typing import Any

from numba.core import event


@dataclass
class _Notice(event.Listener):
    module: str
    what: str
    given: bool = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and compilation.data["dispatcher"].py_func.__module__ == self.module:
            self.given = True
            print(f"jsdm: compiling {self.what}; this takes a few seconds, once per install.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        """Nothing to add."""


def announce_compiling(module: str, what: str) -> None:
    """Tell the user, once, if a function of this module turns out to need compiling."""
    event.register("numba:compile", _Notice(module, what))
