"""Spells plain Python values for the compiler."""

import numpy as np

from tlc._frontend.symbols import Symbol, dtype_named_by
from tlc.reports import Error


def literal(value: object, name: str) -> str:
    match value:
        case np.generic():
            return literal(value.item(), name)
        case None | bool() | Symbol():
            return repr(value)
        case int():
            return int.__repr__(value)  # An IntEnum is its number.
        case float():
            return float.__repr__(value)
        case str():
            return str.__repr__(value)
        case tuple():
            return f"({''.join(f'{literal(item, name)},' for item in value)})"
        case list():
            return f"[{','.join(literal(item, name) for item in value)}]"
        case dict():
            items = (f"{literal(key, name)}:{literal(item, name)}" for key, item in value.items())
            return f"{{{','.join(items)}}}"
    if dtype := dtype_named_by(value):
        return dtype
    raise Error(
        f"'{name}' is of type {type(value).__name__}; a compile-time value is a number, a bool, a string, "
        "None, a dtype, a function, an object of your own class, or a tuple, list or dict of those"
    )
