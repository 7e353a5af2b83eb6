"""The block-scaled formats in NumPy and ml_dtypes alone."""

from typing import NamedTuple

import ml_dtypes
import numpy as np
from ml_dtypes import finfo, float8_e4m3fn, float8_e8m0fnu

from harness import random
from packing import PACKED_FLOATS, bits_of, pack

FORMATS = {
    "mxfp8": ("float8_e4m3fn", 32),
    "mxfp8_e5m2": ("float8_e5m2", 32),
    "mxfp6": ("float6_e2m3fn", 32),
    "mxfp6_e3m2": ("float6_e3m2fn", 32),
    "mxfp4": ("float4_e2m1fn", 32),
    "nvfp4": ("float4_e2m1fn", 16),
}


class Blocks(NamedTuple):
    format: str
    elements: np.ndarray  # Of an ml_dtypes type.
    scales: np.ndarray  # [..., rows, blocks]
    tensor_scale: np.ndarray | None

    @property
    def codes(self):
        """As `quantize_blocks` gives them."""
        dtype = self.elements.dtype.name
        return pack(self.elements.astype(np.float32), dtype) if dtype in PACKED_FLOATS else self.elements

    @property
    def values(self):
        scales = self.scales.astype(np.float64).repeat(FORMATS[self.format][1], -1)
        whole = 1 if self.tensor_scale is None else self.tensor_scale[..., None]
        return self.elements.astype(np.float64) * scales * whole

    @property
    def parts(self):
        """The codes, the scales and the tensor scale of a `Quantized`."""
        codes, scales = (x.view(np.uint8).reshape(-1, x.shape[-1]) for x in (self.codes, self.scales))
        whole = self.tensor_scale
        whole = None if whole is None else np.broadcast_to(whole, self.scales.shape[:-1]).flatten()
        return codes, np.ascontiguousarray(scales.T), whole


def rounded(x, format, round_up=False, tensor_scale=None):
    name, block = FORMATS[format]
    element = getattr(ml_dtypes, name)
    blocks = x.astype(np.float32).reshape(*x.shape[:-1], -1, block)
    peaks, largest = abs(blocks).max(-1), np.float32(finfo(element).max)
    if format == "nvfp4":
        if tensor_scale is None:
            tensor_scale = np.float32([max(peaks.max() / np.float32(2688), 2.0**-120)])
        scales = np.clip(peaks / largest / tensor_scale, 2.0**-6, 448).astype(float8_e4m3fn)
        divisors = scales.astype(np.float32) * tensor_scale
    else:
        wide = np.maximum(peaks.astype(np.float64), 1e-100)
        down = np.floor(np.log2(wide)) - np.floor(np.log2(largest))
        divisors = np.exp2(np.maximum(np.ceil(np.log2(wide / largest)) if round_up else down, -127))
        scales = (np.log2(divisors) + 127).astype(np.uint8).view(float8_e8m0fnu)
    ratios = (blocks / divisors[..., None]).astype(np.float32)
    return Blocks(
        format, np.clip(ratios, -largest, largest).astype(element).reshape(x.shape), scales, tensor_scale
    )


def drawn(format, *shape, exponent=0):
    """From all codes but the 8-bit ones, which come from the values of a 6-bit type."""
    name, block = FORMATS[format]
    source = name if name in PACKED_FLOATS else "float6_e3m2fn"
    codes = random().integers(0, 1 << bits_of(source), shape, np.uint8)
    elements = codes.view(getattr(ml_dtypes, source)).astype(np.float32).astype(getattr(ml_dtypes, name))
    of_blocks = (*shape[:-1], shape[-1] // block)
    if format == "nvfp4":
        scales = random().integers(0, 0x7F, of_blocks, np.uint8).view(float8_e4m3fn)
        return Blocks(format, elements, scales, random().random(shape[:-1], np.float32) / 64)
    scales = (127 + exponent + random().integers(-2, 3, of_blocks)).astype(np.uint8)
    return Blocks(format, elements, scales.view(float8_e8m0fnu), None)
