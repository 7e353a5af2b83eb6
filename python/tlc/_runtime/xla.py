"""Turns a call of a kernel or an op on JAX's arrays into a foreign call, which XLA orders on its own stream.

Outside a trace these functions may give `NotImplemented`. The caller then launches by itself, and waits.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tlc import _native
from tlc._frontend.defines import Define
from tlc._runtime.frameworks import CUDA, HOST, stored_as
from tlc._runtime.geometry import Geometry
from tlc._runtime.kernel import Kernel
from tlc._runtime.program import Program
from tlc._runtime.tensors import input_of, is_tensor
from tlc._runtime.traceable import has_jax_tracer
from tlc._runtime.xla_gradients import launch_with_rule
from tlc.quantization import Quantized
from tlc.reports import Error

TARGET = "tlc_launch"
FIRST_GPU = (CUDA, 0)
MOST_SEEN_ONCE = 4096

jax.ffi.register_ffi_target(TARGET, _native.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target(TARGET, _native.xla_handler(True), platform="CUDA")

_foreign_calls: dict[int, Callable[..., Any]] = {}
_seen_once: set[int] = set()


def stand_in(index: int, array: Any) -> _native.Tensor:
    geometry = Geometry(array.shape, (), jax.dtypes.canonicalize_dtype(array.dtype).name)
    return geometry.stand_in(index, HOST if jax.default_backend() == "cpu" else FIRST_GPU)


class Operands:
    """The arrays of one call, in order."""

    def __init__(self, may_decline: bool = False) -> None:
        self.may_decline = may_decline
        self.arrays: list[Any] = []

    def stand_in(self, value: Any) -> Any:
        """The value, with a tensor that has no memory for each of its arrays."""
        if isinstance(value, jax.Array | np.ndarray | jax.ShapeDtypeStruct):
            self.arrays.append(value)
            return stand_in(len(self.arrays), value)
        if is_tensor(value):
            raise Error(
                f"a call that JAX traces takes its own arrays or NumPy's, not a {type(value).__name__}"
            )
        if isinstance(value, Quantized):
            return dataclasses.replace(value, **self.stand_ins(vars(value)))
        return type(value)(map(self.stand_in, value)) if type(value) in (tuple, list) else value

    def stand_ins(self, values: Mapping[str, object]) -> dict[str, Any]:
        return {name: self.stand_in(value) for name, value in values.items()}

    def launch(
        self, name: str, outputs: Iterable[Any], meaning: object, add: Callable[[int, list[Any]], None]
    ) -> Any:
        """`add(key, outputs)` tells the extension what to launch, and equal `meaning`s launch the same."""
        arrays = self.arrays[:]
        # JAX's cache on disk holds the key, so that depends only on what the launch means.
        key = int.from_bytes(_digest(_as_plain_data(meaning)), signed=True)
        if key not in _foreign_calls:
            types = [jax.ShapeDtypeStruct(one.shape, stored_as(one.dtype)) for one in outputs]
            narrowed = [one for one in types if jax.dtypes.canonicalize_dtype(one.dtype) != one.dtype]
            if self.may_decline and (narrowed or not _is_repeated(key)):
                return NotImplemented
            if narrowed:
                raise Error(f"'{name}' makes {narrowed[0].dtype}, which needs JAX's option jax_enable_x64")
            add(key, self.stand_in(types))
            foreign = jax.ffi.ffi_call(TARGET, types, vmap_method="sequential")
            _foreign_calls[key] = jax.jit(functools.partial(foreign, key=np.int64(key)), inline=True)
        return _foreign_calls[key](*arrays)


def _is_repeated(key: int) -> bool:
    """XLA compiles for each key, so an eager call whose scalars keep changing is better off waiting."""
    if key in _seen_once:
        return True
    if len(_seen_once) == MOST_SEEN_ONCE:
        _seen_once.clear()
    _seen_once.add(key)
    return False


def _digest(value: object) -> bytes:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).digest()


@functools.lru_cache(maxsize=256)
def _digest_of_program(program: Program) -> bytes:
    return _digest((program.source, program.manifest))


def _as_plain_data(value: object) -> object:
    match value:
        case _native.Tensor():
            return "tensor", value.shape, value.dtype
        case Program():
            return _digest_of_program(value)
        case Define():
            return "function", value.text
        case Quantized():
            return _as_plain_data(vars(value))
        case dict():
            return _as_plain_data(list(value.items()))
        case tuple() | list():
            return [_as_plain_data(item) for item in value]
    return value


def _refuse_writing(name: str, written: Sequence[str], values: Iterable[object]) -> Any:
    if not has_jax_tracer(values):
        return NotImplemented
    raise Error(f"'{name}' writes '{written[0]}', but JAX's arrays are immutable; let it make its results")


def call(kernel: Any, arguments: tuple[object, ...], keywords: Mapping[str, object]) -> Any:
    if isinstance(kernel, Kernel):
        out, inputs = keywords.get("out"), kernel.inputs_for(arguments)
        program = kernel.specialize(*Operands().stand_in(inputs))
    else:
        bound, values = kernel.bind(arguments, dict(keywords))
        program = kernel.program_for(Operands().stand_ins(values))
        out, inputs = bound.out, [kernel.value(values, one.name) for one in program.signature.inputs]
    name = program.signature.name
    written = ["out"] if out is not None else [one.name for one in program.signature.inputs if one.written]
    if written:
        return _refuse_writing(name, written, [*inputs, out])
    if not has_jax_tracer([*arguments, *keywords.values()]):
        return launch(program, inputs, may_decline=True)
    return launch_with_rule(program, inputs, launch) if program.differentiate else launch(program, inputs)


def launch(program: Program, inputs: Sequence[Any], may_decline: bool = False) -> Any:
    operands = Operands(may_decline)
    views = [input_of(operands.stand_in(value), f"argument {index}") for index, value in enumerate(inputs)]
    outputs = operands.launch(
        program.signature.name,
        program.native.infer_outputs(views),
        (program, views),
        lambda key, outputs: _native.add_xla_launch(key, program.native, views, outputs),
    )
    return outputs if outputs is NotImplemented else program.results([*inputs, *outputs])


def call_op(op: Any, values: Mapping[str, object]) -> Any:
    """Calls an op of `tlc.ops`, which has made its functions `Define`s and its scalar arrays numbers."""
    if values.get("out") is not None:
        return _refuse_writing(op.__name__, ["out"], values.values())
    operands = Operands()
    stand_ins = operands.stand_ins(values)
    operands.may_decline = not has_jax_tracer(operands.arrays)
    outputs = operands.launch(
        op.__name__,
        op._prepare((), stand_ins).outputs(),
        (op.__name__, stand_ins),
        lambda key, outputs: op._add_xla_call(key, stand_ins),
    )
    return outputs if outputs is NotImplemented else outputs[0] if len(outputs) == 1 else tuple(outputs)
