"""What of a Python class the front end needs, to define it again."""

import dataclasses
import enum
import functools
import inspect
import keyword
import sys
from collections.abc import Callable, Iterable

LIBRARIES = sys.stdlib_module_names | {
    "cupy",
    "jax",
    "jaxlib",
    "ml_dtypes",
    "numpy",
    "tlc",
    "torch",
    "triton",
}
BUILT_IN = int, float, str, tuple, list, dict, set, frozenset, type, enum.Enum
INITIALISERS = "__init__", "__post_init__"
_OPERATORS = "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"
_UNARY = "bool", "neg", "pos", "invert"
_PROTOCOLS = "call", "getitem", "setitem", "contains", "len", "iter", "eq", "ne", "lt", "le", "gt", "ge"
SPECIAL_METHODS = [
    *(f"__{name}__" for name in (*_PROTOCOLS, *_UNARY)),
    *(f"__{form}{name}__" for form in ("", "r", "i") for name in _OPERATORS),  # Plain, reflected, in place.
]


def is_users(owner: type) -> bool:
    """Whether the class is the user's own, so that the compiler gets its definition.

    Of a tensor or a library's object, a kernel sees only the attributes that follow its name.
    """
    module = str(owner.__module__)
    is_library = module.partition(".")[0] in LIBRARIES and not module.startswith("tlc.kernels.")
    return not is_library and not hasattr(owner, "__dlpack__")


def is_scalar(owner: type) -> bool:
    """Whether its instances are spelt as plain numbers or strings, as the members of an `IntEnum` are."""
    return issubclass(owner, int | float | str)


def is_method(owner: type, name: str) -> bool:
    member = inspect.getattr_static(owner, name, None)
    return inspect.isfunction(member) and is_users(next(base for base in owner.__mro__ if name in vars(base)))


def name_of(owner: type) -> str:
    return owner.__name__ if _identifiers_among([owner.__name__]) else "Class"


def attribute_names(value: object) -> list[str]:
    slots = (
        name
        for base in type(value).__mro__
        for name, member in vars(base).items()
        if inspect.ismemberdescriptor(member)
    )
    return _identifiers_among([*getattr(value, "__dict__", ()), *slots])


def member_names(owner: type) -> list[str]:
    """The class's methods and constants. `heading` spells its fields and enumerators."""
    spelt = {*getattr(owner, "_fields", ()), *field_names(owner), *getattr(owner, "__members__", ())}
    is_generated = issubclass(owner, tuple | enum.Enum)
    return _identifiers_among(
        name
        for name, member in vars(owner).items()
        if name not in spelt
        and not inspect.ismemberdescriptor(member)
        and not (is_generated and name.startswith("_") and name not in SPECIAL_METHODS)
        and name != "_abc_impl"
    )


def parts_of(member: object) -> tuple[str, list[object]]:
    """A pattern that makes the member, and the values for its braces."""
    match member:
        case property() if member.fset:
            return "property({}).setter({})", [member.fget, member.fset]
        case property():
            return "property({})", [member.fget]
        case functools.cached_property():
            return "property({})", [member.func]
        case staticmethod() | classmethod():
            return f"{type(member).__name__}({{}})", [member.__func__]
    return "{}", [member]


def heading(
    owner: type, bases: list[str], spell: Callable[[object], str], imported: Callable[[str], str]
) -> str:
    """The start of the class's definition, with its fields or enumerators. Methods may follow it."""
    decorator, lines = "", ["__tlc_copy__ = True"]
    if issubclass(owner, enum.Enum):
        bases = [*bases, imported("from enum import Enum")]
        lines += [f"{name} = {spell(member.value)}" for name, member in owner.__members__.items()]
    elif issubclass(owner, tuple) and "_fields" in vars(owner):
        bases = [imported("from typing import NamedTuple")]
        defaults = vars(owner)["_field_defaults"]
        lines += [
            f"{name}: 0" + (f" = {spell(defaults[name])}" if name in defaults else "")
            for name in vars(owner)["_fields"]
        ]
    elif "__dataclass_params__" in vars(owner) and dataclasses.is_dataclass(owner):
        module = imported("import dataclasses")
        settings = vars(owner)["__dataclass_params__"]
        decorator = f"@{module}.dataclass(frozen={settings.frozen}, eq={settings.eq})\n"
        for field in dataclasses.fields(owner):
            names = "default", "default_factory", "init", "kw_only", "compare"
            options = {name: getattr(field, name) for name in names}
            given = {name: value for name, value in options.items() if value is not dataclasses.MISSING}
            lines.append(f"{field.name}: 0 = {module}.field(**{spell(given)})")
    return f"{decorator}class {name_of(owner)}({', '.join(bases)}):\n" + "".join(
        f"    {line}\n" for line in lines
    )


def field_names(owner: type) -> list[str]:
    return [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []


def _identifiers_among(words: Iterable[object]) -> list[str]:
    return [
        word
        for word in words
        if isinstance(word, str) and word.isidentifier() and not keyword.iskeyword(word)
    ]
