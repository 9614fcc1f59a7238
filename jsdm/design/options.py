"""The options of a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jsdm.errors import JsdmError


@dataclass(frozen=True, eq=False)
class Options:
    """See `jsdm.fit` for what each means."""

    family: Any = "gaussian"
    link: Any = None
    trait: str = "trait"
    unit: str | None = None
    unit_obs: str | None = None
    cluster: str | None = None
    dispersion: str | None = "auto"
    missing: str = "raise"
    reml: bool = False
    weights: Any = None
    column_data: Any = None
    penalty: Any = "auto"
    integration: str = "auto"
    lambda_constraint: Any = None

    def __post_init__(self) -> None:
        choices = {
            "dispersion": ("auto", "trait", "shared", None),
            "missing": ("raise", "drop"),
            "reml": (False, True),
            "integration": ("auto", "laplace", "aghq"),
        }
        for name, allowed in choices.items():
            if np.ndim(getattr(self, name)) or getattr(self, name) not in allowed:
                raise JsdmError(f"{name}={getattr(self, name)!r} is not one of {', '.join(map(repr, allowed))}.")
        number = isinstance(self.penalty, int | float | np.number) and not isinstance(self.penalty, bool)
        if not (
            self.penalty > 0
            if number
            else self.penalty is None or isinstance(self.penalty, dict) or self.penalty == "auto"
        ):
            raise JsdmError(
                f"penalty={self.penalty!r} must be 'auto', None, a positive prior sd, or a dict of those by trait."
            )
