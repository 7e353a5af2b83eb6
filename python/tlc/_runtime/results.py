"""A call returns None, one tensor, or a tuple of several. These convert between that and a list."""

from collections.abc import Sequence
from typing import Any


def as_result(values: Sequence[Any]) -> Any:
    return tuple(values) if len(values) > 1 else values[0] if values else None


def as_list(result: Any) -> list[Any]:
    if result is None:
        return []
    return list(result) if isinstance(result, tuple | list) else [result]
