"""Match a call's arguments to a function's declared parameters, as R does, and check its settings."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from jsdm.arrays import Array
from jsdm.errors import listing
from jsdm.formula.syntax import Node

# A parameter's annotation says how its argument is read.
Numbers = Annotated[Array, "a number, or one for each row"]
Places = Annotated[Array, "like Numbers, but a factor gives the places of its levels"]
Values = Annotated[Any, "a value of any kind, or one for each row"]
State = dict[str, Any]
"""What a function learnt from the data of the fit. Its `state` parameter is empty on the first call."""

_R_SPELLINGS = {"na_rm": "na.rm", "boundary_knots": "Boundary.knots"}


def match_arguments(call: Node, function: Callable[..., Any]) -> list[tuple[inspect.Parameter, Node]]:
    """Pair each argument with its parameter: those with names first, and then the others in order."""
    declared = inspect.signature(function).parameters.values()
    parameters = {spelling(parameter): parameter for parameter in declared if parameter.name != "state"}
    usage = f"It takes {listing(parameters, len(parameters))}."
    named = call.keywords
    for name, node in named.items():
        if name not in parameters or name == "...":
            raise node.error(f"{call.text}() has no argument {name!r}. {usage}")
    unnamed = list(call.arguments)
    pairs = []
    for name, parameter in parameters.items():
        if name in named:
            pairs.append((parameter, named[name]))
        elif unnamed and parameter.kind is parameter.VAR_POSITIONAL:
            pairs += [(parameter, node) for node in unnamed]
            unnamed = []
        elif unnamed and parameter.kind is not parameter.KEYWORD_ONLY:
            pairs.append((parameter, unnamed.pop(0)))
        elif parameter.default is parameter.empty:
            raise call.error(f"{call.text}() lacks its argument {name!r}. {usage}")
    if unnamed:
        by_name = [name for name, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY]
        remedy = f"Leave it out, or give {listing(by_name)} by name." if by_name else "Leave it out."
        raise unnamed[0].error(f"This is one argument too many for {call.text}(). {usage} {remedy}")
    return pairs


def checked_setting(parameter: inspect.Parameter, node: Node, value: Any) -> Any:
    """An argument, once it is known to be the flag or single number that its parameter's annotation asks for."""
    kind = parameter.annotation
    if value is None and parameter.default is None:
        return None
    is_flag = isinstance(value, bool | np.bool_)
    is_number = isinstance(value, int | float | np.integer | np.floating) and not is_flag and np.isfinite(value)
    if kind is bool:
        if not is_flag:
            raise node.error(f"{spelling(parameter)} must be TRUE or FALSE.")
        return bool(value)
    if kind in (int, int | None):
        if not is_number or value % 1:
            raise node.error(f"{spelling(parameter)} must be one whole number. Give each column a term of its own.")
        return int(value)
    if kind == bool | float:
        if not (is_flag or is_number):
            raise node.error(f"{spelling(parameter)} must be TRUE, FALSE or one number.")
        return bool(value) if is_flag else float(value)
    if kind in (float, float | None) and not is_number:
        raise node.error(f"{spelling(parameter)} must be one number.")
    return value


def spelling(parameter: inspect.Parameter) -> str:
    """A parameter's name in a formula."""
    return "..." if parameter.kind is parameter.VAR_POSITIONAL else _R_SPELLINGS.get(parameter.name, parameter.name)
