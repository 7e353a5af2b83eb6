"""Turns a plain call of a kernel, in code that PyTorch traces, into a call of a custom op."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from tlc._frontend.defines import defines_of
from tlc._runtime.autograd import launch_now, record
from tlc._runtime.functions import JitFunction
from tlc._runtime.kernel import Kernel
from tlc._runtime.program import Program
from tlc._runtime.results import as_list
from tlc._runtime.traceable import BY_KEY, needs_autograd
from tlc.torch.custom import define_op, stand_in

NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)

_constants: list[dict[int | str, object]] = []
_ops: dict[Hashable, Any] = {}


def call(key: str, arguments: tuple[object, ...], keywords: dict[str, object]) -> Any:
    """Dynamo follows this function. A graph may hold tensors and numbers, and the rest is set aside."""
    given: dict[int | str, Any] = dict([*enumerate(arguments), *keywords.items()])
    held = {name: value for name, value in given.items() if _fits_in_graph(value)}
    if not any(map(_has_tensor, held.values())) and (made := _made_by_factory(key, *arguments, **keywords)):
        return lambda *values, **out: call(made, values, out)
    others = [name for name in given if name not in held]
    return _launch(
        key, _set_aside(tuple(others), *[given[name] for name in others]), tuple(held), *held.values()
    )


def _has_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) or (
        isinstance(value, tuple | list) and any(map(_has_tensor, value))
    )


def _fits_in_graph(value: object) -> bool:
    return isinstance(value, NUMBERS) or _has_tensor(value)


@torch.compiler.assume_constant_result
def _made_by_factory(key: str, /, *arguments: object, **keywords: object) -> str | None:
    """The key of the kernel, if this is a factory's call."""
    function = BY_KEY[key]
    if not isinstance(function, JitFunction):
        return None
    bound, values = function.bind(arguments, keywords)
    return function.kernel(values)._trace_key if function.is_factory_call(bound, values) else None


@torch.compiler.assume_constant_result
def _set_aside(names: Sequence[int | str], *values: object) -> int:
    _constants.append(dict(zip(names, values, strict=True)))
    return len(_constants) - 1


@torch.compiler.allow_in_graph
def _launch(key: str, aside: int, names: Sequence[int | str], *held: Any) -> Any:
    """It runs as plain Python, on the trace's own tensors."""
    kernel, given = BY_KEY[key], _constants[aside] | dict(zip(names, held, strict=True))
    arguments = tuple(given[index] for index in range(sum(isinstance(name, int) for name in given)))
    keywords = {name: value for name, value in given.items() if isinstance(name, str)}
    if isinstance(kernel, Kernel):
        out, inputs = keywords.get("out"), kernel.inputs_for(arguments)
        program = kernel.specialize(*(stand_in(*pair) for pair in enumerate(inputs)))
        op = _op_of(program, key, kernel, kernel.specialize)
    else:
        bound, values = kernel.bind(arguments, keywords)
        out, (program, inputs, op) = bound.out, _bind_function(key, kernel, values)

    if program.differentiate and needs_autograd(inputs):
        return record(program, inputs, out, _launch_part)
    with torch.no_grad():
        outputs = as_list(op(*inputs))
        if out is not None:
            outputs = [
                place.copy_(value) for place, value in zip(program.given_outputs(out), outputs, strict=True)
            ]
    return program.results([*inputs, *outputs])


def _launch_part(program: Program, inputs: Sequence[Any]) -> Any:
    """The `Launcher` under a trace. The gradient's part is compiled for these sizes already."""

    def launch(*values: Any, out: object = None) -> Any:
        return launch_now(program, values) if out is None else program(*values, out=out)

    op = _op_of(program, program, launch, lambda *_: program)
    return program.results([*inputs, *as_list(op(*inputs))])


def _bind_function(key: str, function: Any, values: dict[str, Any]) -> tuple[Program, list[object], Any]:
    program = function.program_for(
        {name: stand_in(index, value) for index, (name, value) in enumerate(values.items())}
    )
    names = [parameter.name for parameter in program.signature.inputs]
    # A number that the program was compiled for becomes a guard.
    constants = {name: _guarded(value) for name, value in values.items() if name not in names}

    def launch(*inputs: object, out: object = None) -> Any:
        return function(
            **dict(zip(names, inputs, strict=True)), **constants, **({} if out is None else {"out": out})
        )

    def specialize(*inputs: object) -> Program:
        return function.program_for(dict(zip(names, inputs, strict=True)) | constants)

    op = _op_of(program, (key, defines_of(constants)), launch, specialize)
    return program, [function.value(values, name) for name in names], op


def _guarded(value: object) -> object:
    kinds = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
    return kinds[type(value)](value) if type(value) in kinds else value


def _op_of(
    program: Program, identity: Hashable, launch: Callable[..., Any], specialize: Callable[..., Program]
) -> Any:
    """The custom op of a program. Inductor's disk cache goes by its name, so that digests the signature."""
    digest = hashlib.blake2b(repr(program.manifest["signature"]).encode(), digest_size=8).hexdigest()
    if (identity, digest) not in _ops:
        _ops[identity, digest] = define_op(
            f"tlc_traced::kernel_{len(_ops)}_{digest}", program.signature, launch, specialize
        )
    return _ops[identity, digest]
