"""The tile language, conventionally imported as `T`.

The compiler reads kernels as text, so this module only lets their files import. Types, `ceildiv` and the
decorators do something in Python; every other name is a placeholder that the compiler checks.
"""

import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from tlc._frontend.definitions import MACRO
from tlc._frontend.symbols import DTYPE_ALIASES, LANGUAGE, DType, Symbol
from tlc._runtime.functions import PrimFunc
from tlc.arithmetic import cdiv

_Function = TypeVar("_Function", bound=Callable[..., Any])
_DTYPE = re.compile(r"bool|(u?int|[bt]?float)\d\w*")

dtype = DType


def prim_func(function: Callable[..., Any]) -> PrimFunc:
    """Marks a kernel whose parameters are annotated tensors and scalars."""
    return PrimFunc(function, sys._getframe(1))


def macro(function: _Function) -> _Function:
    """Marks a helper, which is inlined like any other."""
    vars(function)[MACRO] = True
    return function


def meta_class(cls: type) -> type:
    """TileLang marks classes of helpers with this. Here any class can be one."""
    return cls


def ceildiv(dividend: Any, divisor: Any) -> Any:
    is_symbolic = isinstance(dividend, Symbol) or isinstance(divisor, Symbol)
    return (LANGUAGE.ceildiv if is_symbolic else cdiv)(dividend, divisor)


def _sizes(declare: Symbol, names: str, more: tuple[object, ...], keywords: dict[str, object]) -> Any:
    sizes = tuple(declare(name, *more, **keywords) for name in names.replace(",", " ").split())
    return sizes[0] if len(sizes) == 1 else sizes


def dynamic(names: str, *more: object, **keywords: object) -> Any:
    """Declares sizes that are bound at launch: one, or a tuple of several."""
    return _sizes(LANGUAGE.dynamic, names, more, keywords)


def const(names: str, *more: object, **keywords: object) -> Any:
    """Declares sizes that the tensors of a call fix when it compiles."""
    return _sizes(LANGUAGE.const, names, more, keywords)


symbolic = dynamic
inline = macro


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module 'tlc.language' has no attribute {name!r}")
    return dtype(name) if name in DTYPE_ALIASES or _DTYPE.fullmatch(name) else getattr(LANGUAGE, name)
