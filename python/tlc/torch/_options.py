"""Attention's options as a custom op can take them: as text, and a list of tensors."""

import json
from collections.abc import Sequence
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from tlc._frontend.closures import Opener, Path, follow, opened, taking_tensors_last
from tlc._frontend.defines import Define
from tlc.ops._attention import Function
from tlc.reports import Error

# The text names a function by its digest, which is a key of this table.
_functions: dict[str, Define] = {}


def packed(
    score: Function | None, mask: Function | None, extras: Sequence[Tensor | float], **others: Any
) -> tuple[str, list[Tensor]]:
    """The tensors are the extras, and those that the functions close over."""
    functions = {"score": score, "mask": mask}
    keys, to_tensors = _opened(*_parts(score), *_parts(mask))
    held = [follow(functions, path) for path in to_tensors]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in held):
        raise Error(
            "a tensor that a score or a mask closes over gets no gradient; detach it, or pass it as 'bias'"
        )
    if torch.compiler.is_compiling():
        # Dynamo guards what it sees read. Unguarded, a graph would serve a closure over other numbers too.
        for function in score, mask:
            for path in _literals(_parts(function)[0], *_parts(function)):
                _encoded(literal=_fixed(follow(function, path)))
    numbers = [None if isinstance(extra, Tensor) else _fixed(extra) for extra in (*extras, *held)]
    text = _encoded(extras=numbers, **dict(keys), **{name: _fixed(value) for name, value in others.items()})
    return text, [extra.detach() for extra in (*extras, *held) if isinstance(extra, Tensor)]


def unpacked(text: str, tensors: Sequence[Tensor], **operands: Any) -> dict[str, Any]:
    options: dict[str, Any] = json.loads(text)
    remaining = iter(tensors)
    options["extras"] = [next(remaining) if number is None else number for number in options["extras"]]
    functions = {name: _functions[options[name]] for name in ("score", "mask") if name in options}
    return {name: value for name, value in (options | functions | operands).items() if value is not None}


def _parts(function: Function | None) -> tuple[Any, Any]:
    """Dynamo hands over no bound method, but it does its function and its object."""
    return (function.__func__, function.__self__) if isinstance(function, MethodType) else (function, None)


def _joined(function: Any, owner: object) -> object:
    return function if owner is None else MethodType(function, owner)


@torch.compiler.assume_constant_result
def _opened(*parts: Any) -> tuple[tuple[tuple[str, str], ...], tuple[Path, ...]]:
    """The functions' keys, as they are now and not at the backward pass, and the ways to their tensors."""
    given = {"score": _joined(*parts[:2]), "mask": _joined(*parts[2:])}
    functions = {name: opened(value, name) for name, value in given.items() if value is not None}
    defines = dict(zip(functions, taking_tensors_last(list(functions.values())), strict=True))
    _functions.update((define.text, define) for define in defines.values())
    return (
        tuple((name, define.text) for name, define in defines.items()),
        tuple(((name,), *path) for name, function in functions.items() for path in function.paths),
    )


@torch.compiler.assume_constant_result
def _literals(again: object, function: object, owner: object) -> tuple[Path, ...]:
    """A function that Dynamo saw defined is made anew for each argument. What went into it is guarded."""
    is_from_outside = function is not None and function is again
    return tuple(Opener(_joined(function, owner), "function").literals) if is_from_outside else ()


def _fixed(value: Any) -> Any:
    """A number that a trace keeps symbolic becomes a guard."""
    if isinstance(value, tuple | list):
        return [_fixed(item) for item in value]
    return guard_scalar(value) if isinstance(value, int | float) else value


@torch.compiler.assume_constant_result
def _encoded(**options: Any) -> str:
    return json.dumps(options)
