"""Arithmetic that rounds up, down or towards zero, for floats of up to 32 bits, and rare conversions.

Each result is first rounded to the nearest. float64 then tells on which side of that the exact one lies.
"""

import math

from tlc._words.numbers import real

import tlc.language as T


def rounded(wide, rest, dtype, mode):
    """The exact value is `wide + rest`."""
    nearest = T.cast(wide, dtype)
    excess = wide - T.float64(nearest) + rest
    goes_up = (excess > 0) & (mode == "ru" or (mode == "rz" and nearest < 0))
    goes_down = (excess < 0) & (mode == "rd" or (mode == "rz" and nearest > 0))
    return T.nextafter(nearest, math.inf if goes_up else -math.inf) if goes_up | goes_down else nearest


def rounded_sum(a, b, dtype, mode):
    """Knuth's two-sum gives what the addition loses."""
    if mode == "rd":  # This way an exact zero is negative.
        return -rounded_sum(-a, -b, dtype, "ru")
    total = a + b
    part = total - a
    return rounded(total, a - (total - part) + (b - part), dtype, mode)


def add(x, y, mode):
    return rounded_sum(T.float64(x), T.float64(y), x.dtype, mode)


def subtract(x, y, mode):
    return add(x, -y, mode)


def multiply(x, y, mode):
    return rounded(T.float64(x) * T.float64(y), 0, x.dtype, mode)


def multiply_add(x, y, z, mode):
    return rounded_sum(T.float64(x) * T.float64(y), T.float64(z), x.dtype, mode)


def divide(x, y, mode):
    return rounded(T.float64(x) / T.float64(y), 0, x.dtype, mode)


def square_root(x, mode):
    return rounded(T.sqrt(T.float64(x)), 0, x.dtype, mode)


def ieee_frcp(x, rounding_mode="rn"):
    return T.ieee_fdiv(1, x, rounding_mode)


def ieee_frsqrt(x):
    return T.cast(1 / T.sqrt(T.float64(x)), real(x).dtype)


def to_tfloat32(x, saturates):
    """To the nearest number with ten bits of mantissa, or the even one of two."""
    bits = T.reinterpret(T.float32(x), T.uint32)
    near = T.reinterpret(bits + 0xFFF + (bits >> 13 & 1) >> 13 << 13, T.float32)
    largest = (2 - 2.0**-10) * 2.0**127
    return T.float32(x) if T.isnan(x) else T.clamp(near, -largest, largest) if saturates else near


def code_of_float4(x):
    """The magnitudes 0, 0.5, 1, 1.5, 2, 3, 4 and 6 count from 0, and the sign is bit 3."""
    size = abs(T.float32(x))
    code = T.int32(2 * size if size <= 2 else size + 2 if size <= 4 else 7)
    return code | T.reinterpret(T.float32(x), T.int32) >> 28 & 8


def float4_of_code(byte):
    code = T.float32(byte & 7)
    size = code / 2 if code <= 4 else code - 2 if code <= 6 else 6
    return T.cast(-size if byte & 8 else size, T.float4_e2m1fn)
