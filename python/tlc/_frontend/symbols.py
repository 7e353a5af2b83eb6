"""What the names of the tile language are in ordinary Python, where a kernel file only has to import."""

import importlib
import re
from collections.abc import Callable
from functools import partialmethod
from typing import Any, ClassVar, NoReturn, TypeVar

import numpy as np

from tlc.reports import Error

SPELLING = "__tlc_spelling__"  # The attribute that `spell_as` sets.

_Value = TypeVar("_Value")


class Symbol:
    """Stands for a value that only the compiler knows, and remembers the expression that gives it."""

    def __init__(self, pattern: str, *operands: object) -> None:
        self._pattern = pattern  # With a {} for each operand.
        self._operands = operands

    def _spell(self, spell: Callable[[object], str]) -> str:
        return self._pattern.format(*map(spell, self._operands))

    def __repr__(self) -> str:
        return self._spell(repr)

    def __getattr__(self, name: str) -> "Symbol":
        if name.startswith("_") or not name.isidentifier():
            raise AttributeError(name)
        # It is kept, since Python and launches know a symbol by its identity.
        member: Symbol = vars(self).setdefault(name, Symbol(f"{{}}.{name}", self))
        return member

    def __call__(self, *arguments: object, **keywords: object) -> "Symbol":
        slots = ["{}"] * len(arguments) + ["**{}"] * bool(keywords)
        return Symbol(f"{{}}({', '.join(slots)})", self, *arguments, *filter(None, [keywords]))

    def __getitem__(self, index: object) -> "Symbol":
        return Symbol("{}[{}]", self, index)

    def _refuse(self, *arguments: object) -> NoReturn:
        raise Error(
            "Python cannot run the tile language: mark the kernel @tlc.jit, or pass it to tlc.compile"
        )

    __enter__ = __exit__ = __iter__ = __setitem__ = _refuse


class Module(Symbol):
    """A module that the compiler has built in."""

    def __init__(self, path: str, nickname: str = "") -> None:
        super().__init__(nickname or path)
        self._path = path


LANGUAGE, PACKAGE = Module("tlc.language", "T"), Module("tlc")


def spell_as(value: _Value, symbol: Symbol) -> _Value:
    """Makes a module, class or function mean the symbol to a kernel that refers to it."""
    setattr(value, SPELLING, symbol)
    return value


def _derive(self: Symbol, pattern: str, *others: object) -> Symbol:
    return Symbol(pattern, self, *others)


_ARITHMETIC = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "lshift": "<<", "rshift": ">>", "and": "&", "or": "|", "xor": "^",
}  # fmt: skip
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_PATTERNS = {
    **{name: f"(({{0}}) {sign} {{1}})" for name, sign in (_ARITHMETIC | _COMPARISONS).items()},
    **{f"r{name}": f"(({{1}}) {sign} {{0}})" for name, sign in _ARITHMETIC.items()},
    "neg": "(-{})",
    "pos": "{}",
    "invert": "(~{})",
    "abs": "abs({})",
}
for _name, _pattern in _PATTERNS.items():
    setattr(Symbol, f"__{_name}__", partialmethod(_derive, _pattern))


DTYPE_ALIASES = {
    "float": "float32",
    "half": "float16",
    "int": "int32",
    "uint": "uint32",
    "float8_e4m3": "float8_e4m3fn",
}


def dtype_named_by(value: object) -> str | None:
    """The name of a dtype of NumPy or PyTorch."""
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if (type(value).__module__, type(value).__name__) == ("torch", "dtype"):
        return str(value).removeprefix("torch.")
    return None


class DType(str, Symbol):  # type: ignore[misc]
    """An element type. As in a kernel, it is the string of its name."""

    _known: ClassVar[dict[str, "DType"]] = {}
    lanes = 1

    def __new__(cls, value: object) -> "DType":
        """Takes a name, a dtype of NumPy or PyTorch, or `int`, `float` or `bool`."""
        name = dtype_named_by(value) or (value.__name__ if isinstance(value, type) else value)
        if not isinstance(name, str):
            raise Error(f"{value!r} is not a dtype")
        name = DTYPE_ALIASES.get(name, str(name))
        return cls._known.setdefault(name, str.__new__(cls, name))

    def __init__(self, value: object) -> None:
        self.name = str(self)
        Symbol.__init__(self, "{}({})", LANGUAGE.dtype, self.name)
        width = re.search(r"\d+", self)
        self.bits = int(width[0]) if width else 8
        self.bytes = self.itemsize = (self.bits + 7) // 8

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[type["DType"], tuple[str]]:
        return DType, (self.name,)

    def as_torch(self) -> Any:
        """PyTorch's dtype for the tensors that hold this type. A packed type is held in bytes."""
        stored = {"tfloat32": "float32", "float4_e2m1fn": "float4_e2m1fn_x2"}.get(self.name, self.name)
        if self.bits < 8 and not self.startswith("float4"):
            stored = "int8" if self.startswith("int") else "uint8"
        return getattr(importlib.import_module("torch"), stored)


spell_as(DType, LANGUAGE.dtype)
