"""The options of a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from jsdm.engine import Control
from jsdm.errors import JsdmError
from jsdm.inputs.frames import snapshot
from jsdm.validation import check_choice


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
    control: Control = field(default_factory=Control)

    def __post_init__(self) -> None:
        check_choice("dispersion", self.dispersion, ("auto", "trait", "shared", None))
        check_choice("missing", self.missing, ("raise", "drop"))
        check_choice("reml", self.reml, (False, True))
        check_choice("integration", self.integration, ("auto", "laplace", "aghq"))
        if not isinstance(self.control, Control):
            raise JsdmError(f"control= takes a jsdm.Control, not {type(self.control).__name__}.")
        number = isinstance(self.penalty, int | float | np.number) and not isinstance(self.penalty, bool)
        named = self.penalty is None or isinstance(self.penalty, dict) or str(self.penalty) == "auto"
        if not (self.penalty > 0 if number else named):
            raise JsdmError(
                f"penalty={self.penalty!r} must be 'auto', None, a positive prior sd, or a dict of those by trait."
            )


OPTION_NAMES = [option.name for option in fields(Options)]


def split_keywords(keywords: Mapping[str, Any], options: Options) -> tuple[Options, dict[str, Any]]:
    """Some options with a call's keywords applied, and the other keywords, which are objects for the formula."""
    changes = {name: snapshot(value) for name, value in keywords.items() if name in OPTION_NAMES}
    if changes.get("control", options.control) is None:
        changes["control"] = Control()
    objects = {name: value for name, value in keywords.items() if name not in OPTION_NAMES}
    return replace(options, **changes), objects
