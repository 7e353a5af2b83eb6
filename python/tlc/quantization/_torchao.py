"""Reads the tensor classes of torchao by their names and attributes, so that torchao need not be imported.

Each reader gives the fields of a `Quantized` matrix, as tensors of any framework.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tlc._runtime.packing import from_host, pack, to_host
from tlc.arithmetic import cdiv
from tlc.reports import Error

Fields = dict[str, Any]


def fields_of(tensor: Any) -> Fields:
    name = type(tensor).__name__
    if name not in READERS:
        raise Error(
            f"from_torchao takes one of {', '.join(READERS)}, or bytes with scales and zero_points, "
            f"but it got only a {name}"
        )
    if len(tensor.shape) != 2:
        raise Error(f"from_torchao needs a matrix, but the {name} is {tuple(tensor.shape)}")
    if getattr(tensor, "act_pre_scale", None) is not None:
        raise Error(
            f"the {name} has an act_pre_scale, which is no part of the weights: "
            "multiply the tokens by it yourself, and set it to None"
        )
    columns, length = int(tensor.shape[1]), int(tensor.block_size[1])
    return {"columns": columns, "group_length": length if columns % length else None} | READERS[name](tensor)


def _as_numpy(tensor: Any, label: str) -> Any:
    return from_host(to_host(tensor, label), None)


def _int4(tensor: Any) -> Fields:
    """Signed codes, the first in the low nibble. Its `zero_point` is a float that is added after scaling."""
    codes = _as_numpy(tensor.qdata, "qdata").view(np.uint8)
    return {"dtype": "int4", "codes": codes, "scales": tensor.scale, "offsets": tensor.zero_point}


def _int4_tiles(tensor: Any) -> Fields:
    """What `_convert_weight_to_int4pack` gives on CUDA: [N / 8, K / (32 * words), 32 lanes, words], padded.

    Four lanes share a row. Of every 32 columns, lane `l` has `8 * p + 2 * l + odd` at bit `16 * odd + 4 * p`.
    """
    if "torch" in sys.modules and sys.modules["torch"].version.hip:
        raise Error("PyTorch for ROCm orders an Int4TilePackedTo4dTensor in a way that tlc does not read")
    words = _as_numpy(tensor.qdata, "qdata")
    if words.dtype != np.int32 or words.ndim != 4 or words.shape[2] != 32:
        raise Error(f"qdata must be int32 [N / 8, tiles, 32, words], not {words.dtype} {words.shape}")
    pairs = words.view(np.uint8)
    nibbles = np.stack([pairs & 15, pairs >> 4], -1).reshape(*words.shape[:2], 8, 4, -1, 2, 4)
    codes = nibbles.transpose(0, 2, 1, 4, 6, 3, 5).reshape(8 * len(words), -1)
    rows, columns = tensor.shape
    table = tensor.scale_and_zero[: cdiv(columns, tensor.block_size[1]), :rows]
    return {
        "dtype": "uint4",
        "codes": pack(codes[:rows, :columns], "uint4"),
        "scales": table[..., 0],
        "offsets": table[..., 1],
    }


def _unpacked(tensor: Any, bits: int) -> Fields:
    """An int8 for each weight, and a scale and a zero point for each block of rows and columns."""
    rows, height = tensor.shape[0], tensor.block_size[0]

    def by_group(table: Any) -> Any:
        return table.reshape(cdiv(rows, height), -1)[np.arange(rows) // height].T

    # Only some widths have a signed type; the others move up into the unsigned one.
    dtype, shift = (f"int{bits}", 0) if bits in (2, 4, 8) else (f"uint{bits}", 1 << bits - 1)
    codes, zeros = _as_numpy(tensor.qdata, "qdata"), None
    if tensor.zero_point is not None:
        points = _as_numpy(by_group(tensor.zero_point), "zero_point").astype(np.float64) + shift
        if not np.isin(points, range(-128, 128)).all():
            raise Error(f"zero_point must hold integers from {-128 - shift} to {127 - shift}")
        zeros = points.astype(np.int8)
    return {
        "dtype": dtype,
        "codes": codes if bits == 8 else pack(codes.astype(np.int16) + shift, dtype),
        "scales": by_group(tensor.scale),
        "zeros": zeros,
    }


READERS: dict[str, Callable[[Any], Fields]] = {
    "Int4Tensor": _int4,
    "Int4TilePackedTo4dTensor": _int4_tiles,
    "Int8Tensor": lambda tensor: _unpacked(tensor, 8),
    "IntxUnpackedToInt8Tensor": lambda tensor: _unpacked(tensor, int(str(tensor.target_dtype)[-1])),
}
