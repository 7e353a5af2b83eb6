"""The arguments that a program's `#@` comments describe, laid out in one block of memory."""

import ast
import json
import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .draft import MARK
from .dtypes import EXPONENT, FLOAT4, bits_of, is_packed, stored_shape
from .tiles import Shape

Bytes = NDArray[np.uint8]

GUARD_BYTES = 256  # Around each tensor, and their alignment.
POISON = 0xFF  # In outputs, gaps and guards: NaN in every float that has one.
# The bits of 0, 1 and 2 in each narrow float.
FLOAT_CODES = {
    "float8_e4m3fn": (0, 0x38, 0x40),
    "float8_e5m2": (0, 0x3C, 0x40),
    "float6_e3m2fn": (0, 0x0C, 0x10),
}
FLOAT4_SIGN = 8
WHOLE_FLOAT4_CODES = [sign | code for sign in (0, FLOAT4_SIGN) for code in (0, 2, 4, 5, 6, 7)]
DECLARED_STRIDES = re.compile(r"T\.StridedTensor\(\(.*?\), (\(.*?\))")


@dataclass(frozen=True)
class Tensor:
    name: str
    is_input: bool
    dtype: str
    shape: Shape
    memory: str  # Tensors that name the same one overlap.
    start: int  # In bytes.
    strides: Shape  # In items, which for a packed type are bytes.
    nibbles: Sequence[int]  # Those that it may hold, if it is the metadata of a sparse product.
    codes: Sequence[int]  # Those that it may hold, if it is the scales of a product.
    is_counter: bool  # Blocks draw tickets from it, starting at 0.

    @classmethod
    def described_in(cls, line: str, description: dict[str, Any]) -> "Tensor":
        name, dtype, shape = description["name"], description["dtype"], tuple(description["shape"])
        stored = stored_shape(shape, dtype)
        row_major = [math.prod(stored[axis + 1 :]) for axis in range(len(stored))]
        declared = DECLARED_STRIDES.search(line)
        return cls(
            name,
            description["kind"] == "input",
            dtype,
            shape,
            description.get("memory", name),
            description.get("offset", 0) * _carrier(dtype).itemsize,
            tuple(ast.literal_eval(declared[1]) if declared else description.get("strides", row_major)),
            description.get("nibbles", ()),
            description.get("codes", ()),
            description.get("counter", False),
        )

    @property
    def stored_shape(self) -> Shape:
        return stored_shape(self.shape, self.dtype)

    @property
    def byte_strides(self) -> Shape:
        return tuple(stride * _carrier(self.dtype).itemsize for stride in self.strides)

    @property
    def end(self) -> int:
        last = sum((size - 1) * step for size, step in zip(self.stored_shape, self.byte_strides, strict=True))
        return self.start + max(last, 0) + _carrier(self.dtype).itemsize

    def within(self, memory: Bytes) -> NDArray[Any]:
        return np.ndarray(self.stored_shape, _carrier(self.dtype), memory.data, self.start, self.byte_strides)

    def values(self, memory: Bytes) -> NDArray[Any]:
        """Numbers that are equal where the elements are: codes of the narrow floats, with one zero."""
        items = self.within(memory)
        if is_packed(self.dtype):
            width = bits_of(self.dtype)
            bits = np.unpackbits(items, axis=-1, count=self.shape[-1] * width, bitorder="little")
            items = bits.reshape(*self.shape, width) @ (1 << np.arange(width))
        if self.dtype == "bfloat16":
            return (items.astype(np.uint32) << 16).view(np.float32)
        if self.dtype in (*FLOAT_CODES, FLOAT4):
            return np.where(items == _sign_of(self.dtype), 0, items)
        return items

    def random_items(self) -> NDArray[Any]:
        """The values depend on the tensor's name alone, so that they outlast the reduction of a program."""
        generator = np.random.default_rng(zlib.crc32(self.name.encode()))
        carrier = _carrier(self.dtype)
        if nibbles := WHOLE_FLOAT4_CODES if self.dtype == FLOAT4 else self.nibbles:
            shape = (*self.stored_shape[:-1], self.stored_shape[-1] * carrier.itemsize)
            low, high = generator.choice(np.array(nibbles, np.uint8), (2, *shape))
            return np.array(low | high << 4, np.uint8).view(carrier)
        if self.codes:
            return generator.choice(np.array(self.codes, np.uint8), self.shape)
        if is_packed(self.dtype) and self.dtype not in FLOAT_CODES:
            return generator.integers(0, 256, self.stored_shape, np.uint8)
        values: NDArray[np.int64] = generator.integers(-2, 3, self.shape)
        if self.dtype == "bfloat16":
            return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)
        if codes := FLOAT_CODES.get(self.dtype):
            signed = np.take(codes, abs(values)) | (values < 0) * _sign_of(self.dtype)
            bits = signed[..., None] >> np.arange(bits_of(self.dtype)) & 1
            return np.packbits(bits.reshape(*self.shape[:-1], -1), axis=-1, bitorder="little")
        return values.astype(carrier)


def _sign_of(dtype: str) -> int:
    return 1 << bits_of(dtype) - 1


def _carrier(dtype: str) -> np.dtype[Any]:
    """The NumPy type that holds the bits."""
    if is_packed(dtype) or dtype in (*FLOAT_CODES, EXPONENT):
        return np.dtype(np.uint8)
    return np.dtype({"bfloat16": "uint16", "tfloat32": "float32"}.get(dtype, dtype))


class Arguments:
    def __init__(self, source: str) -> None:
        lines = [(line, json.loads(line.split(MARK)[1])) for line in source.splitlines() if MARK in line]
        numbers = [number for _, number in lines if "value" in number]
        self.numbers: dict[str, int] = {number["name"]: number["value"] for number in numbers}
        # A launch finds the sizes in its tensors; a define would fix those of packed rows.
        self.defines = {number["name"]: number["value"] for number in numbers if number.get("kind") != "size"}
        unplaced = [Tensor.described_in(line, tensor) for line, tensor in lines if "shape" in tensor]

        starts, size = {}, GUARD_BYTES
        for memory in dict.fromkeys(tensor.memory for tensor in unplaced):
            starts[memory] = size
            end = max(tensor.end for tensor in unplaced if tensor.memory == memory)
            size += (-(-end // GUARD_BYTES) + 1) * GUARD_BYTES
        self.tensors = [replace(tensor, start=starts[tensor.memory] + tensor.start) for tensor in unplaced]
        self.memory: Bytes = np.full(size, POISON, np.uint8)
        for tensor in self.tensors:
            if tensor.is_input:
                tensor.within(self.memory)[...] = 0 if tensor.is_counter else tensor.random_items()

    def difference(self, got: Bytes, want: Bytes) -> str:
        """Empty if every tensor has the same values in both memories, and no byte outside them differs."""
        if np.array_equal(got, want):
            return ""
        strays = got ^ want
        for tensor in self.tensors:
            found, wanted = tensor.values(got), tensor.values(want)
            wrong = np.argwhere((found != wanted) & ~(np.isnan(found) & np.isnan(wanted)))
            if len(wrong):
                at = tuple(wrong[0].tolist())
                count = f"{len(wrong)} of {found.size} elements differ"
                return f"wrong result\n{tensor.name}{list(at)} is {found[at]}, not {wanted[at]}; {count}"
            tensor.within(strays)[...] = 0
        if not strays.any():
            return ""
        first = int(np.flatnonzero(strays)[0])
        nearest = min(self.tensors, key=lambda tensor: max(tensor.start - first, first - tensor.end))
        return (
            f"a store outside every tensor\nat byte {first - nearest.start} from the start of {nearest.name}"
        )
