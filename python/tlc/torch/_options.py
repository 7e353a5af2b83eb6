"""Attention's options as a custom op can take them: as text, and a list of tensors."""

import json
from collections.abc import Sequence
from types import MethodType
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar

from tlc._frontend.closures import Lifter, Path, follow, lift, taking_tensors_last
from tlc._frontend.defines import Define
from tlc.ops._attention import Function
from tlc.reports import Error

# The text names a function by its digest, which is a key of this table.
_functions: dict[str, Define] = {}


def packed(
    score: Function | None, mask: Function | None, extras: Sequence[Tensor | float], **others: Any
) -> tuple[str, list[Tensor]]:
    """The options as JSON, and the tensors: those among the extras, then those the functions close over."""
    for name, value in others.items():
        if isinstance(value, Tensor):
            raise Error(f"'{name}' cannot be a tensor in tlc.torch's attention; tlc.ops has more options")
    functions = {"score": score, "mask": mask}
    keys, to_tensors = _lift_functions(*_unbound(score), *_unbound(mask))
    held = [follow(functions, path) for path in to_tensors]
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in held):
        raise Error(
            "a tensor that a score or a mask closes over gets no gradient; detach it, or pass it as 'bias'"
        )
    if torch.compiler.is_compiling():
        # Dynamo guards what it sees read. Unguarded, a graph would serve a closure over other numbers too.
        for function in score, mask:
            for path in _literals(_unbound(function)[0], *_unbound(function)):
                _encoded(literal=_guarded(follow(function, path)))
    numbers = [None if isinstance(extra, Tensor) else _guarded(extra) for extra in (*extras, *held)]
    text = _encoded(extras=numbers, **dict(keys), **{name: _guarded(value) for name, value in others.items()})
    return text, [extra.detach() for extra in (*extras, *held) if isinstance(extra, Tensor)]


def unpacked(text: str, tensors: Sequence[Tensor], **operands: Any) -> dict[str, Any]:
    options: dict[str, Any] = json.loads(text)
    remaining = iter(tensors)
    options["extras"] = [next(remaining) if number is None else number for number in options["extras"]]
    functions = {name: _functions[options[name]] for name in ("score", "mask") if name in options}
    return {name: value for name, value in (options | functions | operands).items() if value is not None}


def _unbound(function: Function | None) -> tuple[Any, Any]:
    """A method's function and object. Dynamo can pass those to a constant function, but no bound method."""
    return (function.__func__, function.__self__) if isinstance(function, MethodType) else (function, None)


def _bound(function: Any, owner: object) -> object:
    return function if owner is None else MethodType(function, owner)


@torch.compiler.assume_constant_result
def _lift_functions(*parts: Any) -> tuple[tuple[tuple[str, str], ...], tuple[Path, ...]]:
    """The functions' keys, as they are now and not at the backward pass, and the ways to their tensors."""
    given = {"score": _bound(*parts[:2]), "mask": _bound(*parts[2:])}
    functions = {name: lift(value, name) for name, value in given.items() if value is not None}
    defines = dict(zip(functions, taking_tensors_last(list(functions.values())), strict=True))
    _functions.update((define.text, define) for define in defines.values())
    return (
        tuple((name, define.text) for name, define in defines.items()),
        tuple(((name,), *path) for name, function in functions.items() for path in function.paths),
    )


@torch.compiler.assume_constant_result
def _literals(again: object, function: object, owner: object) -> tuple[Path, ...]:
    """The ways to the numbers and strings that a function closes over, if Dynamo has not guarded them.

    It has if it saw the function being defined. It then rebuilds the function for each argument, so the
    function is passed twice, and `again` is the same object only for one from outside the traced code.
    """
    is_from_outside = function is not None and function is again
    return tuple(Lifter(_bound(function, owner), "function").literals) if is_from_outside else ()


def _guarded(value: Any) -> Any:
    """A number that a trace keeps symbolic becomes a guard."""
    if isinstance(value, tuple | list):
        return [_guarded(item) for item in value]
    return guard_scalar(value) if isinstance(value, int | float) else value


@torch.compiler.assume_constant_result
def _encoded(**options: Any) -> str:
    return json.dumps(options)
