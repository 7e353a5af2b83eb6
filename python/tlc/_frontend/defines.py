"""Turns a compile-time value into what the compiler takes: the text of `-D`, and its modules."""

import dataclasses
import enum
import functools
import inspect
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from types import MethodType, SimpleNamespace

from tlc import _native
from tlc._frontend.capture import ValueCapture, definition_of, is_known_to_compiler
from tlc._frontend.classes import is_users
from tlc._frontend.literals import literal
from tlc._frontend.sources import Source
from tlc._frontend.symbols import DType, Symbol
from tlc._frontend.symbols import dtype_named_by as dtype_named_by  # A name of release 0.1.
from tlc.reports import Error

Defines = frozenset[tuple[str, str]]
REMEMBERED_CLOSURES = 8  # How many closures of one function's code keep their defines.


@dataclass(frozen=True)
class Define:
    """Equal texts mean equal values. It stands for its value for as long as the `watches` hold."""

    text: str
    modules: tuple[tuple[str, Source], ...] = ()
    watches: _native.Watches | None = None
    meets_tensors: bool = (
        False  # The value refers to tensors, of which the text has only shapes and the like.
    )


def define_of(value: object, name: str) -> Define:
    """Spells a literal, a function, or a container of them, which is given for the parameter `name`."""
    if not _needs_module(value, name):
        return Define(literal(value, name))
    recent = _recent(name, _code_of(value))
    for example, define in recent:
        if _native.is_same(value, example) and define.watches and define.watches.hold():
            return define
    capture = ValueCapture(value, name)
    define = Define(capture.expression, capture.modules, capture.watches, capture.meets_tensors)
    recent[:] = [(value, define), *recent][:REMEMBERED_CLOSURES]
    return define


def forget(value: object, name: str) -> None:
    """Drops the value from the cache, which would keep its tensors alive."""
    recent = _recent(name, _code_of(value))
    recent[:] = [pair for pair in recent if pair[0] is not value]


def _code_of(value: object) -> Hashable:
    return value.__code__ if inspect.isfunction(value) else None


def defines_of(values: Mapping[str, object]) -> Defines:
    return frozenset((name, define_of(value, name).text) for name, value in values.items())


def with_modules(source: Source, values: Mapping[str, object]) -> Source:
    """The source, with the modules that the defines of these values name."""
    modules = [module for name, value in values.items() for module in define_of(value, name).modules]
    return dataclasses.replace(source, modules=(*source.modules, *modules)) if modules else source


def watches_of(values: Mapping[str, object]) -> list[_native.Watches]:
    names = (name for name, value in values.items() if _needs_module(value, name))
    return [watches for name in names if (watches := define_of(values[name], name).watches)]


@functools.lru_cache(maxsize=256)
def _recent(name: str, code: Hashable) -> list[tuple[object, Define]]:
    """The latest values of one parameter that have this code, with their defines.

    A lambda is made anew at each call, and reading its text takes far longer than a launch.
    """
    return []


def _needs_module(value: object, name: str) -> bool:
    match value:
        case None | int() | float() | str() | DType():
            return False
        case _ if is_users(type(value)) or isinstance(value, SimpleNamespace | MethodType):
            return True
        case type() if is_users(value):
            return True
        case tuple() | list():
            return any([_needs_module(item, name) for item in value])  # noqa: C419 (each item is checked)
        case dict():
            return _needs_module(tuple(value.items()), name)
        case functools.partial():
            return _needs_module(value.func, name)
        case Symbol() | enum.Enum():
            return True
    if inspect.isfunction(value) or (callable(value) and definition_of(value)):
        return True
    if inspect.isbuiltin(value) and is_known_to_compiler(value.__module__):
        return True
    if callable(value) and not dtype_named_by(value):
        given = getattr(value, "__name__", type(value).__name__)
        raise Error(
            f"'{name}' is {given}, which has no text of its own to compile; "
            "pass a def, a lambda, or a word of the language such as T.exp"
        )
    return False
