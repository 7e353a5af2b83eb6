"""Makes modules for the front end out of a function, and the constants and helpers that it refers to now.

Each function becomes a module of its own text, followed by a line for each outer name. An object becomes a
module of the attributes that are asked of it, and its class one of the methods that are mentioned.
With `BLOCK = 64` and a helper in some earlier notebook cell:

    @_tlc.jit()
    def kernel(X): ...
    from _tlc_1 import helper as _1
    BLOCK = 64
    helper = _1
"""

import contextlib
import dataclasses
import enum
import functools
import hashlib
import inspect
import math
import sys
from collections.abc import Collection
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

import numpy as np

from tlc._frontend import classes
from tlc._frontend.definitions import MACRO, Definition
from tlc._frontend.literals import literal
from tlc._frontend.sources import Source
from tlc._frontend.symbols import LANGUAGE, SPELLING, Module, Symbol, dtype_named_by
from tlc._native import Watches
from tlc.reports import Error

Chains = Collection[tuple[str, ...]]  # The attributes that follow a name: ("a", "b") stands for `name.a.b`.
MISSING = object()
KNOWN_MODULES = "tlc", "math", "builtins", "dataclasses", "functools", "itertools", "operator"
ASKED_OF_TARGET = "cuda", "finfo", "iinfo"  # The members of `torch` that the compiler answers itself.
# Functions for FlexAttention call these functions of PyTorch. On scalars, each equals a word of the language.
TORCH_WORDS = {"where": "if_then_else", "minimum": "min", "maximum": "max"} | {
    name: name
    for name in (
        "abs",
        "exp",
        "exp2",
        "log",
        "log2",
        "log1p",
        "sqrt",
        "rsqrt",
        "sigmoid",
        "tanh",
        "sin",
        "cos",
    )
}


def is_known_to_compiler(module: object) -> bool:
    root, _, rest = str(module).partition(".")
    return root.lstrip("_") in KNOWN_MODULES and not rest.startswith("kernels")


def definition_of(value: object) -> Definition | None:
    """The Python function behind a value, through its decorators; None if there is none."""
    while hasattr(type(value), "cache_info"):  # functools.cache changes no result.
        value = vars(value)["__wrapped__"]
    if isinstance(value, FunctionType):
        return Definition(value, LANGUAGE.macro if MACRO in vars(value) else None)
    marked = inspect.getattr_static(value, "definition", None)  # `tlc.jit` and the like set it.
    return marked if isinstance(marked, Definition) else None


@dataclasses.dataclass
class Unit:
    """One generated module: its text, followed by the imports and assignments that define its outer names."""

    name: str
    file_name: str
    text: str = ""
    imports: dict[str, str] = dataclasses.field(default_factory=dict)  # From a statement to its alias.
    bindings: dict[str, str] = dataclasses.field(default_factory=dict)  # From a name to its expression.

    def imported(self, statement: str) -> str:
        return self.imports.setdefault(statement, f"_tlc{len(self.imports)}")

    def source(self) -> Source:
        lines = [f"{statement} as {name}\n" for statement, name in self.imports.items()]
        lines += [f"{name} = {expression}\n" for name, expression in self.bindings.items()]
        return Source("".join([self.text, *lines]).encode(errors="backslashreplace"), self.file_name)


class Speller:
    """Writes Python values as source text, and makes the modules that this text imports.

    `watches` notes each global, attribute and container that was read. The text is stale once one changes.
    """

    def __init__(self, prefix: str) -> None:
        self.watches = Watches()
        self._prefix = prefix
        self._units: list[Unit] = []
        self._of_functions: dict[FunctionType, Unit] = {}
        self._in_progress: set[int] = set()  # The ids of the containers around the value that is being spelt.
        self._opaque_numbers: dict[str, dict[int, int]] = {}  # By the name of a type, and then an id.
        self._mentioned: set[str] = set(classes.SPECIAL_METHODS)  # The attributes that some function names.
        # By id: the object, the unit that makes it, and the unit that holds its attributes.
        self._instances: dict[int, tuple[object, Unit, Unit]] = {}
        # The unit of each class, and the text of the members that it has so far.
        self._classes: dict[type, tuple[Unit, dict[str, str | None]]] = {}
        self._chains: dict[int, set[tuple[str, ...]]] = {}  # By id: the attributes asked of an instance.
        self._constructed: set[type] = (
            set()
        )  # The classes that a kernel may call, and so needs to initialise.
        self.meets_tensors = False

    def _is_wanted(self, name: str) -> bool:
        return name in self._mentioned

    def _complete(self) -> None:
        """Adds the attributes and methods that the functions so far mention, which may mention more."""
        progress = None
        while progress != (progress := (len(self._units), len(self._mentioned), len(self._constructed))):
            for value, _, holder in list(self._instances.values()):
                for name in filter(self._is_wanted, classes.attribute_names(value)):
                    if (
                        name not in holder.bindings
                        and (member := self._attribute(value, name)) is not MISSING
                    ):
                        holder.bindings[name] = self._spell(member, holder)
            for owner, (unit, members) in list(self._classes.items()):
                is_made = any(issubclass(made, owner) for made in self._constructed)
                for name in classes.member_names(owner):
                    if name not in members and (
                        is_made if name in classes.INITIALISERS else self._is_wanted(name)
                    ):
                        members[name] = self._spell_member(owner, name, unit)
        for unit, members in self._classes.values():
            unit.text += "".join(f"    {name} = {text}\n" for name, text in members.items() if text)

    def _modules(self) -> tuple[tuple[str, Source], ...]:
        return tuple((unit.name, unit.source()) for unit in self._units)

    def _finish(self, holder: Unit) -> str:
        """Adds the last module, and gives its name: a digest of all the texts.

        The digest skips blank lines, so a function keeps it when it moves within its file.
        """
        self._complete()
        texts = [unit.source().text for unit in (holder, *self._units)]
        lines = [line for text in texts for line in text.splitlines() if line]
        holder.name = self._prefix + hashlib.blake2b(b"\n".join(lines), digest_size=16).hexdigest()
        self._units.append(holder)
        return holder.name

    def _new_unit(self, file_name: str) -> Unit:
        self._units.append(Unit(f"{self._prefix}_{len(self._units)}", file_name))
        return self._units[-1]

    def _fill(self, unit: Unit, definition: Definition) -> None:
        unit.text = definition.text(lambda value: self._spell(value, unit))
        self._mentioned |= definition.mentioned_attributes
        for name in definition.outer_names:
            if (value := self._look_up(definition, name)) is not MISSING:
                unit.bindings[name] = self._spell_outer(value, unit, definition, name)

    def _spell_outer(self, value: object, unit: Unit, definition: Definition, name: str) -> str:
        return self._spell(value, unit, definition.attributes_of(name))

    def _look_up(self, definition: Definition, name: str) -> object:
        function = definition.function
        if name in definition.pinned:
            return definition.pinned[name]
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return self._attribute(cells[name], "cell_contents")
        self.watches.item(function.__globals__, name)
        return function.__globals__.get(name, MISSING)

    def _attribute(self, owner: object, name: str) -> object:
        self.watches.attribute(owner, name)
        try:
            return getattr(owner, name)
        except (AttributeError, ValueError):  # An empty cell of a closure raises ValueError.
            return MISSING

    def _spell(self, value: object, unit: Unit, chains: Chains = ()) -> str:
        """An expression that has the value in `unit`."""
        if isinstance(value, ModuleType | type | FunctionType):
            value = vars(value).get(SPELLING, value)
        if isinstance(value, Module):
            return unit.imported(f"import {value._path}")
        if isinstance(value, Symbol):
            return value._spell(lambda operand: self._spell(operand, unit))
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        is_plain = type(value) in (bool, int, float, str) or value is None
        if is_plain or (isinstance(value, int | float | str) and not chains):
            return literal(value, "")
        if (
            classes.is_users(type(value))
            and isinstance(value, enum.Enum)
            and not classes.is_scalar(type(value))
        ):
            return f"{self._spell_class(type(value), unit)}({self._spell(value.value, unit)})"
        if isinstance(value, enum.Enum) and not chains:
            return literal(f"{type(value).__qualname__}.{value.name}", "")
        if dtype := dtype_named_by(value):
            return self._spell(LANGUAGE.dtype(dtype), unit)
        if (
            classes.is_users(type(value))
            and not isinstance(value, classes.BUILT_IN)
            and not definition_of(value)
        ):
            return self._spell_instance(value, unit, chains)
        if id(value) in self._in_progress and not callable(value):
            return self._spell_opaque(value, unit)  # It holds itself.
        self._in_progress.add(id(value))
        try:
            return self._spell_compound(value, unit, chains)
        finally:
            self._in_progress.discard(id(value))

    def _spell_compound(self, value: object, unit: Unit, chains: Chains) -> str:
        if isinstance(value, list | dict | set):
            self.watches.contents(value)
        match value:
            case range():
                return repr(value)
            case dict():
                pairs = (
                    f"{self._spell(key, unit)}: {self._spell(item, unit)}" for key, item in value.items()
                )
                return f"{{{', '.join(pairs)}}}"
            case tuple() if hasattr(value, "_fields") and classes.is_users(type(value)):
                return f"{self._spell_class(type(value), unit)}(*{self._spell(tuple(value), unit)})"
            case type() if classes.is_users(value) and not classes.is_scalar(value):
                self._constructed.add(value)
                return self._spell_class(value, unit)
            case MethodType() if isinstance(value.__func__, FunctionType):
                parts = self._spell((value.__func__, value.__self__), unit)
                return f"{unit.imported('import functools')}.partial(*{parts})"
            case tuple() | list() | set() | frozenset() if not (chains and hasattr(value, "_fields")):
                items = "".join(f"{self._spell(item, unit)}, " for item in value)
                return f"[{items}]" if isinstance(value, list) else f"({items})"
            case functools.partial():
                self.watches.contents(value.keywords)
                parts, keywords = (
                    self._spell(part, unit) for part in ((value.func, *value.args), dict(value.keywords))
                )
                return f"{unit.imported('import functools')}.partial(*{parts}, **{keywords})"
            case ModuleType() if is_known_to_compiler(value.__name__):
                return unit.imported(f"import {value.__name__}")
        if inspect.isroutine(value) or inspect.isclass(value):
            if (module := getattr(value, "__module__", None)) == "builtins":
                return value.__name__
            if is_known_to_compiler(module):
                home = (
                    "tlc"
                    if getattr(sys.modules["tlc"], value.__name__, None) is value
                    else str(module).lstrip("_")
                )
                return unit.imported(f"from {home} import {value.__name__}")
        if definition := definition_of(value):
            if definition.function not in self._of_functions:
                self._of_functions[definition.function] = self._new_unit(definition.file_name)
                self._fill(self._of_functions[definition.function], definition)
            return unit.imported(
                f"from {self._of_functions[definition.function].name} import {definition.name}"
            )
        return self._spell_object(value, unit, chains)

    def _spell_instance(self, value: object, unit: Unit, chains: Chains) -> str:
        """Python itself works out the attributes that follow the object's name, properties too."""
        if id(value) not in self._instances:
            own, holder = (self._new_unit(f"<{type(value).__name__}>") for _ in range(2))
            self._instances[id(value)] = value, own, holder
            parts = self._spell_class(type(value), own), own.imported(f"import {holder.name}")
            own.bindings["value"] = f"{own.imported('import tlc')}._instance({', '.join(parts)})"
        _, own, holder = self._instances[id(value)]
        known = self._chains.setdefault(id(value), set())
        known.update(chains)
        for name in sorted({chain[0] for chain in chains if chain}):
            if (
                not classes.is_method(type(value), name)
                and (member := self._attribute(value, name)) is not MISSING
            ):
                further = [chain[1:] for chain in known if chain[:1] == (name,) and chain[1:]]
                holder.bindings[name] = self._spell(member, holder, further)
        return unit.imported(f"from {own.name} import value")

    def _spell_class(self, owner: type, unit: Unit) -> str:
        if owner not in self._classes:
            own = self._new_unit(f"<{owner.__name__}>")
            self._classes[owner] = own, {}
            self._mentioned.update(classes.field_names(owner))
            bases = [self._spell_class(base, own) for base in owner.__bases__ if classes.is_users(base)]
            own.text = classes.heading(owner, bases, lambda value: self._spell(value, own), own.imported)
        return unit.imported(f"from {self._classes[owner][0].name} import {classes.name_of(owner)}")

    def _spell_member(self, owner: type, name: str, unit: Unit) -> str | None:
        """None for a method that has no source text, such as those that `dataclass` generates."""
        pattern, parts = classes.parts_of(vars(owner)[name])
        with contextlib.suppress(Error):
            for definition in filter(None, map(definition_of, parts)):
                _ = definition.outer_names
            if pattern == "{}":
                self.watches.attribute(owner, name)
            return pattern.format(*(self._spell(part, unit) for part in parts))
        return None

    def _spell_object(self, value: object, unit: Unit, chains: Chains) -> str:
        """A library's object or module becomes a module of only those attributes that are asked of it."""
        self.meets_tensors |= hasattr(type(value), "__dlpack__")
        names = {chain[0] for chain in chains if chain}
        if isinstance(value, SimpleNamespace):
            names |= set(filter(str.isidentifier, vars(value)))
        members = {
            name: member for name in sorted(names) if (member := self._attribute(value, name)) is not MISSING
        }
        if not members:
            return self._spell_opaque(value, unit)
        holder = self._new_unit(f"<{type(value).__name__}>")
        for name, member in members.items():
            further = [chain[1:] for chain in chains if chain[0] == name and chain[1:]]
            if value is sys.modules.get("torch") and name in ASKED_OF_TARGET:
                holder.bindings[name] = holder.imported(f"from torch import {name}")
            elif value is sys.modules.get("torch") and name in TORCH_WORDS:
                holder.bindings[name] = self._spell(getattr(LANGUAGE, TORCH_WORDS[name]), holder)
            else:
                holder.bindings[name] = self._spell(member, holder, further)
        return unit.imported(f"import {holder.name}")

    def _spell_opaque(self, value: object, unit: Unit) -> str:
        """A name that the front end refuses, with its place, only if the kernel does something with it."""
        name = value.__name__ if inspect.ismodule(value) or inspect.isclass(value) else type(value).__name__
        name = name if name.replace(".", "_").isidentifier() else "object"
        namesakes = self._opaque_numbers.setdefault(name, {})
        number = namesakes.setdefault(id(value), len(namesakes))  # As keys of a dict, they must differ.
        return unit.imported(f"import _python.{name}{f'_{number}' if number else ''}")


class Capture(Speller):
    """A kernel with all that it refers to, as the `source` that the compiler reads."""

    def __init__(self, kernel: Definition) -> None:
        super().__init__("_tlc")
        self._kernel = kernel
        self._main = self._of_functions[kernel.function] = Unit("__main__", kernel.file_name)
        self._fill(self._main, kernel)
        self._complete()
        self.source = dataclasses.replace(self._main.source(), kernel=kernel.name, modules=self._modules())

    def _spell_outer(self, value: object, unit: Unit, definition: Definition, name: str) -> str:
        # A define replaces a constant of the kernel's module for its helpers too.
        if (
            unit is not self._main
            and isinstance(value, int | float | str | tuple | Symbol)
            and not definition.attributes_of(name)
            and self._is_shared(definition, name)
        ):
            self._main.bindings.setdefault(name, self._spell(value, self._main))
            return f"{unit.imported('import __main__')}.{name}"
        return super()._spell_outer(value, unit, definition, name)

    def _is_shared(self, helper: Definition, name: str) -> bool:
        both = helper, self._kernel
        is_hidden = any(name in (one.name, *one.pinned, *one.function.__code__.co_freevars) for one in both)
        return helper.function.__globals__ is self._kernel.function.__globals__ and not is_hidden


class ValueCapture(Speller):
    """The `modules` for the value of a parameter, and the `expression` that takes it from them."""

    def __init__(self, value: object, parameter: str) -> None:
        super().__init__(f"_tlc_{parameter}_")
        holder = Unit("", f"<{parameter}>")
        holder.bindings["value"] = self._spell(value, holder)
        self.expression = f"{self._finish(holder)}.value"
        self.modules = self._modules()

    def _is_wanted(self, name: str) -> bool:
        """The kernel's text is not known here, so it may ask for any ordinary attribute."""
        return name in self._mentioned or not name.startswith("__")
