"""Checks an op's options, and the keywords by which a caller overrides its own choice of tiles."""

import difflib
import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tlc.reports import Error

PRODUCT = ("block_M", "block_N", "block_K", "stages", "threads")
FLAGS = ("paired", "by_words", "widen")
PER_DIMENSION = ("cell", "cells")
UNCHECKED = ("out", "out_type")  # The launch and the compiler check these.
LARGEST_FLOAT32 = float(np.finfo(np.float32).max)

Operation = Callable[..., object]


def flag(operation: str, name: str, value: Any) -> bool:
    """Python would take any string for true, "False" among them."""
    try:
        return bool(value if value is None or isinstance(value, np.bool_) else operator.index(value))
    except TypeError:
        raise Error(f"{operation}'s {name} must be True or False, not {value!r}") from None


def real(operation: str, name: str, value: Any) -> float:
    """For a number that the kernel holds as a float32."""
    try:
        if not isinstance(value, str | bytes) and abs(number := float(value)) <= LARGEST_FLOAT32:
            return number
    except (OverflowError, TypeError, ValueError):
        pass
    raise Error(f"{operation}'s {name} must be finite as a float32, not {value!r}")


def check_overrides(operation: Operation, given: Mapping[str, object], *allowed: str) -> None:
    """A kernel's other parameters describe the operands, so overriding one would change the result."""
    for name, value in given.items():
        if name not in (*allowed, "out"):
            raise Error(
                f"{operation.__name__} takes no keyword '{name}'; {_advice(operation, name, allowed)}"
            )
        if wanted := _wanted_instead(name, value):
            raise Error(f"{operation.__name__}'s {name} must be {wanted}, not {value!r}")


def _advice(operation: Operation, name: str, allowed: tuple[str, ...]) -> str:
    parameters = inspect.signature(operation).parameters.values()
    options = [parameter.name for parameter in parameters if parameter.default is not parameter.empty]
    choices = f"its options are {', '.join(options)}, and it lets you override {', '.join(allowed)}"
    alike = difflib.get_close_matches(name, [*options, *allowed], n=1)
    return f"did you mean '{alike[0]}'? Otherwise {choices}" if alike else choices


def _wanted_instead(name: str, value: object) -> str | None:
    if name in UNCHECKED:
        return None
    if name in FLAGS:
        return None if _is_at_least(value, 0) or isinstance(value, np.bool_) else "True or False"
    if name in PER_DIMENSION:
        are_sizes = isinstance(value, tuple | list) and all(_is_at_least(size, 1) for size in value)
        return None if are_sizes else "an integer of at least 1 for each dimension"
    least = 0 if name == "stages" else 1
    return None if _is_at_least(value, least) else f"an integer of at least {least}"


def _is_at_least(value: object, least: int) -> bool:
    return isinstance(value, int | np.integer) and int(value) >= least
