"""Runs statements on tensors of any dtype, packing and unpacking them with NumPy alone."""

import re
import textwrap
from typing import NamedTuple

import ml_dtypes
import numpy as np

from programs import statements, whole

FLOAT4 = "float4_e2m1fn"
INTEGERS = [*(f"uint{bits}" for bits in range(1, 8)), "int2", "int4"]
PACKED = [*INTEGERS, FLOAT4]
PACKED_FLOATS = [FLOAT4, "float6_e2m3fn", "float6_e3m2fn"]


def bits_of(dtype):
    return int(re.search(r"\d+", dtype)[0])


def range_of(dtype):
    count = 1 << bits_of(dtype)
    return (-count // 2, count // 2 - 1) if dtype.startswith("int") else (0, count - 1)


def wrapped(values, dtype):
    low, high = range_of(dtype)
    return (np.asarray(values, np.int64) - low) % (high - low + 1) + low


def decoded(codes, dtype):
    if dtype in PACKED_FLOATS:
        return codes.astype(np.uint8).view(getattr(ml_dtypes, dtype)).astype(np.float32)
    return wrapped(codes, dtype)


def any_values(dtype, *shape):
    """Drawn from all of the type's codes."""
    return decoded(whole(*shape, dtype=np.int64, low=0, high=(1 << bits_of(dtype)) - 1), dtype)


def pack(values, dtype):
    """The bits that pad a row are set, so that a kernel which reads them goes wrong."""
    codes = values.astype(getattr(ml_dtypes, dtype)).view(np.uint8) if dtype in PACKED_FLOATS else values
    bits = np.atleast_1d(codes).astype(np.int64)[..., None] >> np.arange(bits_of(dtype)) & 1
    rows = ~np.packbits(bits.reshape(*bits.shape[:-2], -1) == 0, axis=-1, bitorder="little")
    return rows if values.ndim else rows.reshape(())


def unpack(rows, dtype, shape):
    width = bits_of(dtype)
    count = width * (shape[-1] if shape else 1)
    bits = np.unpackbits(np.atleast_1d(rows), axis=-1, count=count, bitorder="little")
    return decoded(np.asarray(bits.reshape(*shape, width) @ (1 << np.arange(width))), dtype)


class Packed(NamedTuple):
    dtype: str
    values: np.ndarray

    @classmethod
    def random(cls, dtype, *shape):
        return cls(dtype, any_values(dtype, *shape))


def execute(run, body, grid=1, threads=128, **arguments):
    """Arguments are arrays, which are updated, or `Packed`. Gives the last one's values after the run."""
    parameters, arrays = [], []
    for name, value in arguments.items():
        dtype, values = value if isinstance(value, Packed) else (value.dtype.name, value)
        parameters.append(f"{name}: T.Tensor({values.shape}, T.{dtype})")
        arrays.append(pack(values, dtype) if dtype in PACKED + PACKED_FLOATS else values)
    body = textwrap.indent(statements(body, grid, threads), "    ")
    text = f"import tlc.language as T\n@T.prim_func\ndef main({', '.join(parameters)}):\n{body}\n"
    print(text)  # Shown when a test fails.
    run(text, *arrays, sanitize=True)
    return unpack(arrays[-1], dtype, values.shape) if dtype in PACKED + PACKED_FLOATS else arrays[-1]
