"""The one checker of users' arguments. Each function names the argument in its error, and says what it takes."""

from collections.abc import Collection, Hashable

import numpy as np

from jsdm.errors import JsdmError, suggestion

Seed = int | np.random.Generator | None
"""What ``seed=`` takes; None gives fresh random numbers."""


def check_choice(name: str, value: object, choices: Collection[str | bool | None]) -> None:
    """Refuse a value that is not among the choices."""
    if not isinstance(value, Hashable) or value not in choices:
        hint = suggestion(value, choices)
        nearest = f" {hint}" if hint.startswith("Did") else ""
        raise JsdmError(f"{name}={value!r} is not one of {', '.join(map(repr, choices))}.{nearest}")


def refuse_unused(setting: str, **given: bool) -> None:
    """Refuse options that were given although a setting leaves them nothing to do."""
    if unused := [f"{name}=" for name, was_given in given.items() if was_given]:
        raise JsdmError(f"{' and '.join(unused)} would have no effect with {setting}. Leave that out.")


def whole_number(name: str, value: object, least: int = 1, most: float = np.inf, why: str = "") -> int:
    """A whole number within its limits; `why` explains the upper one."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise JsdmError(f"{name}={value!r}: use a whole number from {least}.")
    if value > most:
        raise JsdmError(f"{name}={value} is too many: {why}." + f" Use at most {most}." * (most >= least))
    return int(value)


def fraction(name: str, value: object, least: float = 0.0) -> float:
    """A number above 0 and below 1."""
    if not isinstance(value, float | np.floating) or not (0 < value < 1 and value >= least):
        raise JsdmError(f"{name}={value!r}: use a number between {least:g} and 1.")
    return float(value)


def positive_number(name: str, value: object) -> float:
    """A finite number above 0."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not 0 < float(value) < np.inf:
        raise JsdmError(f"{name}={value!r}: use a positive number.")
    return float(value)


def generator(seed: object) -> np.random.Generator:
    """Random numbers from a whole number or a generator; fresh ones for None."""
    return np.random.default_rng(
        seed if isinstance(seed, np.random.Generator | None) else whole_number("seed", seed, 0)
    )
