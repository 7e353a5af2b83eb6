"""Matches the cotangents of a call with the outputs of the kernel that is differentiated."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tlc import _native
from tlc._runtime.frameworks import CUPY, HOST, TORCH, framework_of, stored_as
from tlc._runtime.program import Program
from tlc._runtime.tensors import Home, Input, input_of, is_tensor, view_of
from tlc._runtime.traceable import has_jax_tracer, untraced
from tlc.reports import Error, Parameter, Signature

SUFFIX = "_cotangent"


def is_float(parameter: Parameter) -> bool:
    """Whether it is a tensor that can have a gradient. Packed floats and exponent-only scales cannot."""
    is_code = parameter.dtype.startswith(("float4_", "float6_", "float8_e8m0"))
    return parameter.kind != "scalar" and "float" in parameter.dtype and not is_code


def outputs_of(signature: Signature) -> list[Parameter]:
    """The tensors that a kernel returns, then the other arguments that it writes."""
    parameters = {parameter.name: parameter for parameter in signature.inputs + signature.outputs}
    names = [*signature.results, *(parameter.name for parameter in signature.inputs if parameter.written)]
    return [parameters[name] for name in dict.fromkeys(names)]


def cotangent_names(signature: Signature, count: int | None = None) -> list[str] | None:
    """The names for a call's `count` cotangents, or None if no call has that many.

    Integer outputs have no cotangent, but a call may fill their places. Such a place is named "".
    """
    outputs = outputs_of(signature)
    for also in (), signature.results, [output.name for output in outputs]:
        places = [output for output in outputs if is_float(output) or output.name in also]
        if count in (None, len(places)):
            return [output.name + SUFFIX if is_float(output) else "" for output in places]
    return None


def wrong_count(signature: Signature, count: int) -> Error:
    names = [output.name for output in outputs_of(signature) if is_float(output)]
    return Error(
        f"the gradient of '{signature.name}' takes the kernel's arguments and then {len(names)} "
        f"cotangent{'s' * (len(names) != 1)}, of {', '.join(names) or 'nothing'}, but it got {count}"
    )


def may_be_cotangent(value: object) -> bool:
    return value is None or is_tensor(value) or has_jax_tracer([value])


def complete(
    program: Program, arguments: Sequence[object], cotangents: dict[str, object]
) -> dict[str, object]:
    """Gives each floating-point output's cotangent by its name: the given one, or zeros in place of None."""
    signature, completed = program.signature, {}
    for output in filter(is_float, outputs_of(signature)):
        name = output.name + SUFFIX
        if not may_be_cotangent(value := cotangents[name]):
            raise Error(f"'{name}' must be a tensor, or None for zeros, not {type(value).__name__}")
        completed[name] = _zeros_like_output(program, arguments, output) if value is None else value
    return completed


def _zeros_like_output(program: Program, arguments: Sequence[object], output: Parameter) -> Any:
    inputs: list[Input] = [input_of(untraced(*pair), "an argument") for pair in enumerate(arguments)]
    types = [*inputs, *program.native.infer_outputs(inputs)]
    found: Any = types[(program.signature.inputs + program.signature.outputs).index(output)]
    like: Any = next((value for value in arguments if may_be_cotangent(value)), None)
    if isinstance(like, _native.Tensor):
        raise Error(f"'{output.name}{SUFFIX}' is None, but no framework is at hand to make its zeros")
    if framework_of(like) is TORCH:
        return like.new_zeros(found.shape, dtype=getattr(sys.modules["torch"], stored_as(output.dtype)))
    if framework_of(like) is CUPY or like is None or isinstance(like, np.ndarray):
        zeros = Home(arguments, HOST if like is None else view_of(like).place).empty(
            found.shape, output.dtype
        )
        zeros.fill(0)
        return zeros
    space = like.__array_namespace__()
    return space.zeros(found.shape, dtype=getattr(space, output.dtype))
