"""The widths of element types, and the room that they take."""

import math
import re

from .tiles import Shape

FLOAT4 = "float4_e2m1fn"
FLOAT6 = "float6_e3m2fn"  # The other one saturates at 7.5, which would make sums inexact.
EXPONENT = "float8_e8m0fnu"
PACKED_INTEGERS = [*(f"uint{bits}" for bits in range(1, 8)), "int2", "int4"]
VECTOR_BITS = 128  # TMA moves rows of whole vectors.


def bits_of(dtype: str) -> int:
    return int(re.findall(r"\d+", dtype)[0])


def is_packed(dtype: str) -> bool:
    return bits_of(dtype) < 8


def elements_filling(bits: int, dtype: str) -> int:
    """The fewest elements that take a multiple of so many bits."""
    return bits // math.gcd(bits, bits_of(dtype))


def stored_shape(shape: Shape, dtype: str) -> Shape:
    """The shape of the argument that holds such a tensor: a packed row is passed as bytes."""
    return (*shape[:-1], -(-shape[-1] * bits_of(dtype) // 8)) if is_packed(dtype) else shape
