"""`tilelang.language`. Outside a kernel, where TileLang runs a factory as Python, numbers stay numbers."""

import builtins
import operator
import sys
from collections.abc import Callable
from typing import Any

from tlc import language
from tlc._frontend.symbols import LANGUAGE, spell_as
from tlc._runtime import functions
from tlc.tilelang import _device

_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "abs": builtins.abs,
    "align_up": lambda number, step: language.ceildiv(number, step) * step,
    "cdiv": language.ceildiv,
    "floordiv": operator.floordiv,
    "floormod": operator.mod,
    "if_then_else": lambda condition, chosen, other: chosen if condition else other,
    "max": builtins.max,
    "min": builtins.min,
}
_DTYPES = {"double": "float64", "long": "int64", "short": "int16"}


class PrimFunc(functions.PrimFunc):
    def script(self) -> str:
        """The function's own text, since Python has no IR of it."""
        return self.definition.text(
            lambda value: "T.prim_func" if value is LANGUAGE.prim_func else repr(value)
        ).strip()

    def show(self) -> None:
        print(self.script())

    def with_attr(self, name: str, value: object) -> "PrimFunc":
        """Attributes only steer TVM."""
        return self

    def __str__(self) -> str:
        return self.script()


def prim_func(function: Callable[..., Any]) -> PrimFunc:
    return PrimFunc(function, sys._getframe(1))


def _folding(name: str) -> Callable[..., Any]:
    def word(*arguments: object) -> Any:
        are_numbers = all(isinstance(argument, int | float) for argument in arguments)
        return (_ON_NUMBERS[name] if are_numbers else getattr(LANGUAGE, name))(*arguments)

    return spell_as(word, getattr(LANGUAGE, name))


_HERE = {name: _folding(name) for name in _ON_NUMBERS} | {
    "determine_fp8_type": _device.determine_fp8_type,
    "determine_torch_fp8_type": _device.determine_torch_fp8_type,
}
spell_as(prim_func, LANGUAGE.prim_func)


def __getattr__(name: str) -> Any:
    return _HERE.get(name) or getattr(language, _DTYPES.get(name, name))
