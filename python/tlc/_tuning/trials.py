"""Compiles one configuration of a kernel, perhaps on another machine, and runs it on scratch memory."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tlc import _native
from tlc._frontend.defines import Defines
from tlc._frontend.sources import Source
from tlc._runtime.frameworks import Place, on_host
from tlc._runtime.geometry import Geometry
from tlc._runtime.kernel import Options, compile_program
from tlc._runtime.program import Program
from tlc._runtime.tensors import Input
from tlc.reports import Error

ALIGNMENT = 256
Number = bool | int | float


@dataclass(frozen=True)
class Job:
    """Plain data, so that any executor can send it."""

    source: Source
    options: Options
    defines: Defines
    arguments: Mapping[str, Geometry | Number] | Sequence[Geometry | Number]


def model_of(device: _native.Device) -> str:
    """Its description without its index, so that equal GPUs share their recorded choices."""
    return device.description().partition(" (GPU")[0]


def in_order(program: Program, arguments: Mapping[str, Any] | Sequence[Any]) -> list[Any]:
    if not isinstance(arguments, Mapping):
        return list(arguments)
    if missing := [
        parameter.name for parameter in program.signature.inputs if parameter.name not in arguments
    ]:
        raise Error(f"'{program.signature.name}' is missing its argument '{missing[0]}'")
    return [arguments[parameter.name] for parameter in program.signature.inputs]


def compile_job(job: Job, with_binaries: bool) -> bytes:
    """The saved program, with the variant for the job's arguments."""
    is_named = isinstance(job.arguments, Mapping)
    pairs = job.arguments.items() if isinstance(job.arguments, Mapping) else enumerate(job.arguments)
    inputs = {
        str(name): value.stand_in(number) if isinstance(value, Geometry) else value
        for number, (name, value) in enumerate(pairs)
    }
    tensors = {name: value for name, value in inputs.items() if isinstance(value, _native.Tensor)}
    named, positional = (tensors, []) if is_named else ({}, list(tensors.values()))
    program = compile_program(job.source, job.options, job.defines, named, positional)
    program.native.variant_for(in_order(program, inputs if is_named else list(inputs.values())), [])
    return program.native.serialize(with_binaries, False)


class Mirror:
    """A copy on the host of the bytes that a tensor spans."""

    def __init__(self, tensor: _native.Tensor) -> None:
        self.geometry, self.place = Geometry.of(tensor), tensor.place
        self._carrier = np.dtype(_native.carrier_of(tensor.dtype))
        shape, size = tensor.shape, self._carrier.itemsize
        strides = tensor.strides or [math.prod(shape[d + 1 :]) for d in range(len(shape))]
        self._strides = [stride * size for stride in strides]
        reaches = [(extent - 1) * stride for extent, stride in zip(shape, self._strides, strict=True)]
        self._origin = -sum(min(reach, 0) for reach in reaches) if all(shape) else 0
        self._bytes = np.empty(sum(map(abs, reaches)) + size if all(shape) else 0, np.uint8)
        _native.Device.holding(self.place).download(tensor.address - self._origin, self._bytes)

    def scratch(self) -> tuple[_native.Tensor, object]:
        """A new tensor like the original, and the owner of its memory."""
        device = _native.Device.holding(self.place)
        memory = device.allocate([self._bytes.size + ALIGNMENT], "uint8", False)
        start = _native.Tensor(memory).address + (self.geometry.misalignment - self._origin) % 16
        device.upload(start, self._bytes)
        return self.geometry.at(start + self._origin, self.place), memory

    def numbers(self, dtype: str) -> NDArray[Any]:
        """The elements as `dtype`. An 8-bit float is its rank among them, which grows with its value."""
        values = np.ndarray(self.geometry.shape, self._carrier, self._bytes, self._origin, self._strides)
        if dtype == "bfloat16" and values.dtype == np.uint16:
            return (values.astype(np.uint32) << 16).view(np.float32)
        if dtype.startswith(("float8_e4", "float8_e5")) and values.dtype == np.uint8:
            return np.where(values < 128, values, 128 - values.astype(np.float32))
        return values


def agree(ours: Sequence[NDArray[Any]], theirs: Sequence[NDArray[Any]], tolerance: float) -> bool:
    """Integers must be equal. Floats may differ by `tolerance * (|value| + the tensor's mean |value|)`."""

    def is_close(one: NDArray[Any], other: NDArray[Any]) -> bool:
        if one.shape != other.shape or one.dtype.kind != "f":
            return np.array_equal(one, other)
        one, other = (array.astype(np.result_type(one, np.float32)) for array in (one, other))
        finite = np.abs(other[np.isfinite(other)])
        mean = float(finite.mean()) if finite.size else 0.0
        return np.allclose(one, other, tolerance, tolerance * mean, equal_nan=True)

    return len(ours) == len(theirs) and all(map(is_close, ours, theirs))


def written_by(program: Program) -> list[Any]:
    return [
        *(parameter for parameter in program.signature.inputs if parameter.written),
        *program.signature.outputs,
    ]


def try_out(program: Program, inputs: Sequence[Input], place: Place) -> tuple[list[NDArray[Any]], float]:
    """What the program writes, and its microseconds, which are 0 on the simulator. It changes no input."""
    device = _native.Device.holding(place)
    inputs, written, owners = list(inputs), [], []
    for index, (parameter, value) in enumerate(zip(program.signature.inputs, inputs, strict=True)):
        if parameter.written and isinstance(value, _native.Tensor):
            copy, memory = Mirror(value).scratch()
            inputs[index] = copy
            written.append(copy)
            owners.append(memory)
    # All their bits are set, so that an element which is left unwritten shows.
    outputs = [
        _native.Tensor(
            device.allocate(
                type.shape, _native.carrier_of(type.dtype) if on_host(place) else type.dtype, True
            )
        )
        for type in program.native.infer_outputs(inputs)
    ]
    kernel = program.native.load(device)
    kernel.launch(inputs, outputs, 0)
    device.synchronize(0)
    tensors = zip([*written, *outputs], written_by(program), strict=True)
    results = [Mirror(tensor).numbers(parameter.dtype) for tensor, parameter in tensors]
    return results, 0.0 if on_host(place) else kernel.measure(inputs, outputs, 0)
