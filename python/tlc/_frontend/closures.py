"""Lambda lifting: rewrites a function that closes over tensors, so that it takes them as arguments.

A module can hold only constants. So each function on the way to a tensor gains a first parameter for the
outer name that leads there, and a function of the tensors puts the value together again:

    lambda score, b, h, i, j: score + slopes[h] * (j - i)          the user's
    _lambda = (lambda slopes, score, b, h, i, j: ...)              its module
    value = lambda tensors: functools.partial(_lambda, tensors[0])
"""

import functools
import hashlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

from tlc import _native
from tlc._frontend.capture import MISSING, Chains, Speller, Unit, definition_of
from tlc._frontend.classes import LIBRARIES, is_users
from tlc._frontend.defines import REMEMBERED_CLOSURES, Define, define_of, forget
from tlc._frontend.sources import Source

# The way from a value to one of its parts: the name of an attribute, or a tuple of one index or key.
Path = tuple[str | tuple[Any], ...]
WHOLE: Chains = [()]  # The value itself is used, and not only some of its attributes.


def follow(value: Any, path: Path) -> Any:
    """The part at the end of a path. Dynamo traces this, so a compiled graph takes the tensors as inputs."""
    for step in path:
        value = getattr(value, step) if isinstance(step, str) else value[step[0]]
    return value


def _is_tensor(value: object) -> bool:
    return hasattr(type(value), "__dlpack__")


@dataclass(frozen=True)
class Lifted:
    """`define` rebuilds the user's function from the tensors at the `paths`. With none, it is that one."""

    define: Define
    paths: tuple[Path, ...] = ()


class Lifter(Speller):
    """Lifts one value. `lifted` is the result, or None if the value leads to no tensor."""

    def __init__(self, value: object, parameter: str) -> None:
        super().__init__(f"_tlc_{parameter}_lift")
        self._holder = Unit("", f"<{parameter}>")
        self._tensors: dict[Path, bool] = {}  # Whether each has no dimensions.
        self._constants: list[tuple[Path, object]] = []
        self._lengths: list[tuple[Path, int]] = []
        self._visiting: set[tuple[int, frozenset[tuple[str, ...]]]] = set()
        self.literals: list[Path] = []  # The ways to all the numbers and strings that the value uses.
        self.lifted = None
        if expression := self._lift(value, (), WHOLE):
            self._holder.bindings["value"] = f"lambda tensors: {expression}"
            name = self._finish(self._holder)
            self.lifted = Lifted(Define(f"{name}.value", self._modules()), tuple(self._tensors))

    def serves(self, value: object) -> bool:
        """Whether the value differs from the lifted one in its tensors only, so `lifted` suits it too."""
        try:
            return (
                all(_native.is_same(follow(value, path), constant) for path, constant in self._constants)
                and all(len(follow(value, path)) == length for path, length in self._lengths)
                and all(
                    _is_tensor(tensor := follow(value, path)) and (tensor.ndim == 0) == is_scalar
                    for path, is_scalar in self._tensors.items()
                )
                and self.watches.hold()
            )
        except (AttributeError, LookupError, TypeError, ValueError):
            return False

    def _lift(self, value: Any, path: Path, uses: Chains) -> str | None:
        """An expression of `tensors`, if the value leads to one. `Definition.uses_of` gives the `uses`."""
        if _is_tensor(value):
            if () not in uses:
                return None  # Its shape and the like are constants.
            self._tensors[path] = value.ndim == 0
            return f"tensors[{len(self._tensors) - 1}]{'[()]' if value.ndim == 0 else ''}"
        if isinstance(value, int | float | str | None):
            self.literals.append(path)
            return None
        if (visit := (id(value), frozenset(uses))) in self._visiting:
            return None
        self._visiting.add(visit)
        try:
            return self._lift_compound(value, path, uses)
        finally:
            self._visiting.discard(visit)

    def _lift_compound(self, value: Any, path: Path, uses: Chains) -> str | None:
        if isinstance(value, FunctionType):
            return self._lift_function(value, path) if _is_written_by_user(value) else None
        if isinstance(value, MethodType):
            return self._lift_method(value.__func__, (*path, "__func__"), value.__self__, (*path, "__self__"))
        if isinstance(value, functools.partial):
            names = "func", "args", "keywords"
            if parts := self._parts({name: (getattr(value, name), (*path, name), WHOLE) for name in names}):
                return self._partial(parts["func"], f"*{parts['args']}", f"**{parts['keywords']}")
        elif type(value) in (tuple, list, dict):
            keys = list(value) if isinstance(value, dict) else range(len(value))
            if parts := self._parts({key: (value[key], (*path, (key,)), WHOLE) for key in keys}):
                self._lengths.append((path, len(value)))
                if isinstance(value, dict):
                    return (
                        f"{{{', '.join(f'{self._spell(key, self._holder)}: {parts[key]}' for key in keys)}}}"
                    )
                return f"({', '.join(parts.values())},)"
        elif () not in uses:
            return self._lift_object(value, path, uses)
        elif callable(value) and is_users(type(value)):
            return self._lift_method(type(value).__call__, (*path, "__class__", "__call__"), value, path)
        return None

    def _parts(self, parts: Mapping[Any, tuple[object, Path, Chains]]) -> dict[Any, str]:
        """An expression for each part; nothing if none of them leads to a tensor."""
        texts = {key: self._lift(*part) for key, part in parts.items()}
        if not any(texts.values()):
            return {}
        return {key: texts[key] or self._constant(*part, self._holder) for key, part in parts.items()}

    def _constant(self, value: object, path: Path, uses: Chains, unit: Unit) -> str:
        self._constants.append((path, value))
        return self._spell(value, unit, [chain for chain in uses if chain])

    def _partial(self, *parts: str) -> str:
        return f"{self._holder.imported('import functools')}.partial({', '.join(parts)})"

    def _lift_method(self, function: object, at: Path, owner: object, path: Path) -> str | None:
        definition = definition_of(function)
        if definition is None or not _is_written_by_user(definition.function):
            return None
        uses = definition.uses_of(next(iter(definition.function.__code__.co_varnames), ""))
        parts = self._parts({"function": (function, at, WHOLE), "owner": (owner, path, uses)})
        return self._partial(*parts.values()) if parts else None

    def _lift_object(self, value: object, path: Path, uses: Chains) -> str | None:
        """An object is rebuilt as an instance of a new class, which has only the attributes in use."""
        members = {
            name: (member, (*path, name), [chain[1:] for chain in uses if chain[0] == name])
            for name in sorted({chain[0] for chain in uses})
            if (member := getattr(value, name, MISSING)) is not MISSING
        }
        if not (parts := self._parts(members)):
            return None
        unit = self._new_unit(f"<{type(value).__name__}>")
        unit.text = f"class Attributes:\n    def __init__(_self, {', '.join(parts)}):\n"
        unit.text += "".join(f"        _self.{name} = {name}\n" for name in parts)
        return f"{self._holder.imported(f'from {unit.name} import Attributes')}({', '.join(parts.values())})"

    def _lift_function(self, function: FunctionType, path: Path) -> str | None:
        definition, code = definition_of(function), function.__code__
        assert definition
        outer: dict[str, tuple[object, Path, Chains]] = {}
        for name in definition.outer_names:
            way: Path = "__globals__", (name,)
            if name in code.co_freevars:
                way = "__closure__", (code.co_freevars.index(name),), "cell_contents"
            if name in code.co_freevars or name in function.__globals__:
                outer[name] = follow(function, way), (*path, *way), definition.uses_of(name)
        positional, defaults = code.co_varnames[: code.co_argcount], function.__defaults__ or ()
        ways: dict[str, Path] = {
            name: ("__defaults__", (index,))
            for index, name in enumerate(positional[len(positional) - len(defaults) :])
        } | {name: ("__kwdefaults__", (name,)) for name in function.__kwdefaults__ or ()}
        given = {
            name: (follow(function, way), (*path, *way), definition.uses_of(name))
            for name, way in ways.items()
        }
        leading, keywords = (
            {name: text for name, part in parts.items() if (text := self._lift(*part))}
            for parts in (outer, given)
        )
        if not leading and not keywords:
            return None

        unit = self._new_unit(definition.file_name)
        held = [id(given[name][0]) for name in keywords]
        unit.text = definition.text(
            lambda value: "None" if id(value) in held else self._spell(value, unit), list(leading)
        )
        self._mentioned |= definition.mentioned_attributes
        unit.bindings |= {
            name: self._constant(*part, unit) for name, part in outer.items() if name not in leading
        }
        self._constants.append(((*path, "__code__"), code))
        self._constants += [(way, value) for name, (value, way, _) in given.items() if name not in keywords]
        return self._partial(
            self._holder.imported(f"from {unit.name} import {definition.name}"),
            *leading.values(),
            *(f"{name}={text}" for name, text in keywords.items()),
        )


def _is_written_by_user(function: FunctionType) -> bool:
    return str(function.__module__).partition(".")[0] not in LIBRARIES


def lift(value: object, name: str) -> Lifted:
    """Lifts the function that is given for the parameter `name`, unless a recent result suits it."""
    recent = _recent(name, getattr(value, "__code__", None))
    for lifter in recent:
        if lifter.lifted and lifter.serves(value):
            return lifter.lifted
    define = define_of(value, name)
    if define.meets_tensors and (lifter := Lifter(value, name)).lifted:
        forget(value, name)
        recent[:] = [lifter, *recent][:REMEMBERED_CLOSURES]
        return lifter.lifted
    return Lifted(define)


@functools.lru_cache(maxsize=256)
def _recent(name: str, code: Hashable) -> list[Lifter]:
    """The latest lifters for one parameter and code. Users make a new closure for each batch's tensors."""
    return []


def taking_tensors_last(functions: Sequence[Lifted]) -> list[Define]:
    """Wraps each function so that it takes its own arguments, and then the tensors of all the functions."""
    total, first, defines = sum(len(function.paths) for function in functions), 0, []
    for function in functions:
        define, last = function.define, first + len(function.paths)
        defines.append(
            _taking_tensors_last(define.text, define.modules, first, last, total) if total else define
        )
        first = last
    return defines


def _taking_tensors_last(
    text: str, modules: tuple[tuple[str, Source], ...], first: int, last: int, total: int
) -> Define:
    closed = f"{text}(given[count + {first} : count + {last}])" if first < last else text
    source = (
        f"import {text.partition('.')[0]}\n"
        "def value(*given):\n"
        f"    count = len(given) - {total}\n"
        f"    return {closed}(*given[:count])\n"
    ).encode()
    name = f"_tlc_closure_{hashlib.blake2b(source, digest_size=16).hexdigest()}"
    return Define(f"{name}.value", (*modules, (name, Source(source, "<closure>"))))
