"""Checks the keywords by which a caller overrides an op's own choice of tiles."""

from collections.abc import Mapping

import numpy as np

from tlc.reports import Error

PRODUCT = ("block_M", "block_N", "block_K", "stages", "threads")
FLAGS = ("paired", "by_words", "widen")
PER_DIMENSION = ("cell", "cells")
UNCHECKED = ("out", "out_type")  # The launch and the compiler check these.


def check_overrides(operation: str, given: Mapping[str, object], *allowed: str) -> None:
    """A kernel's other parameters describe the operands, so overriding one would change the result."""
    for name, value in given.items():
        if name not in (*allowed, "out"):
            raise Error(f"{operation} takes no keyword '{name}'; it lets you override {', '.join(allowed)}")
        if wanted := _wanted_instead(name, value):
            raise Error(f"{operation}'s {name} must be {wanted}, not {value!r}")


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
