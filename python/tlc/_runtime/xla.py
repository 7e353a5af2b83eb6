"""Turns a call of a kernel, in code that JAX traces, into a foreign call."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from tlc import _native
from tlc._runtime.frameworks import HOST, stored_as
from tlc._runtime.kernel import Kernel
from tlc._runtime.program import Program
from tlc._runtime.tensors import input_of
from tlc._runtime.xla_gradients import launch_with_rule
from tlc._tuning.trials import Geometry
from tlc.reports import Error

TARGET = "tlc_launch"
FIRST_GPU = (2, 0)

jax.ffi.register_ffi_target(TARGET, _native.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target(TARGET, _native.xla_handler(True), platform="CUDA")


def _is_array(value: object) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def stand_in(index: int, value: Any) -> Any:
    if not (_is_array(value) or isinstance(value, jax.ShapeDtypeStruct)):
        return value
    dtype = jax.dtypes.canonicalize_dtype(value.dtype)
    return Geometry(value.shape, (), dtype.name).stand_in(
        index, HOST if jax.default_backend() == "cpu" else FIRST_GPU
    )


def call(kernel: Any, arguments: tuple[object, ...], keywords: Mapping[str, object]) -> Any:
    if isinstance(kernel, Kernel):
        out, inputs = keywords.get("out"), kernel.inputs_for(arguments)
        program = kernel.specialize(*(stand_in(*pair) for pair in enumerate(inputs)))
    else:
        bound, values = kernel.bind(arguments, dict(keywords))
        program = kernel.program_for(
            {name: stand_in(index, values[name]) for index, name in enumerate(values)}
        )
        out, inputs = (
            bound.out,
            [kernel.value(values, parameter.name) for parameter in program.signature.inputs],
        )
    written = ["out"] if out is not None else [one.name for one in program.signature.inputs if one.written]
    if written:
        raise Error(
            f"'{program.signature.name}' writes '{written[0]}', but JAX's arrays are immutable; "
            "let the kernel make it with T.empty"
        )
    return launch_with_rule(program, inputs, launch) if program.differentiate else launch(program, inputs)


def launch(program: Program, inputs: Sequence[Any]) -> Any:
    views = [input_of(stand_in(index, value), f"argument {index}") for index, value in enumerate(inputs)]
    types = [
        jax.ShapeDtypeStruct(one.shape, stored_as(one.dtype)) for one in program.native.infer_outputs(views)
    ]
    if narrowed := [one for one in types if jax.dtypes.canonicalize_dtype(one.dtype) != one.dtype]:
        raise Error(
            f"'{program.signature.name}' makes {narrowed[0].dtype}, which needs JAX's option jax_enable_x64"
        )
    # JAX's cache on disk holds the key, so that depends only on what the launch means.
    described = [(view.shape, view.dtype) if isinstance(view, _native.Tensor) else view for view in views]
    digest = hashlib.blake2b(
        repr((program.source, program.manifest, described)).encode(), digest_size=8
    ).digest()
    key = np.frombuffer(digest, np.int64)[0]
    _native.add_xla_launch(
        int(key), program.native, views, [stand_in(*pair) for pair in enumerate(types, len(views))]
    )
    outputs = jax.ffi.ffi_call(TARGET, types, vmap_method="sequential")(*filter(_is_array, inputs), key=key)
    return program.results([*inputs, *outputs])
