"""What the names of the tile language are in ordinary Python, where a kernel file only has to import."""

import re
from collections.abc import Callable
from functools import partialmethod
from typing import NoReturn

from tlc.reports import Error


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
        return Symbol(f"{{}}.{name}", self)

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


LANGUAGE, PACKAGE = Symbol("T"), Symbol("tlc")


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


class DType(Symbol):
    """An element type. It equals its name."""

    def __init__(self, name: str) -> None:
        super().__init__("{}({})", Symbol("{}.dtype", LANGUAGE), name)
        self.name = name
        width = re.search(r"\d+", name)
        self.bits = int(width[0]) if width else 8

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self.name == (other.name if isinstance(other, DType) else other)

    def __hash__(self) -> int:
        return hash(self.name)
