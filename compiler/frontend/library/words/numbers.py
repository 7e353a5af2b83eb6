"""Functions of numbers that need no instruction of their own."""

import math

import tlc.language as T


def real(x):
    return T.float32(x) if isinstance(x, (int, float)) or not x.dtype.is_floating_point else x


def wide(x):
    return x if x.dtype == T.float64 else T.float32(x)


def isinf(x):
    return abs(wide(real(x))) == math.inf


def isfinite(x):
    return abs(wide(real(x))) < math.inf


def exp10(x):
    return T.cast(T.pow(10, wide(real(x))), real(x).dtype)


def hypot(x, y):
    dtype = (real(x) + y).dtype
    x, y = abs(wide(T.cast(x, dtype))), abs(wide(T.cast(y, dtype)))
    large, small = max(x, y), min(x, y)
    length = x + y if large == 0 or x != x or y != y else large * T.sqrt(1 + (small / large) ** 2)
    return T.cast(large if large == math.inf else length, dtype)


def ldexp(x, exponent):
    """Three powers of two reach from the least number to beyond the greatest."""
    x, exponent = real(x), T.clamp(T.int64(exponent), -2200, 2200)
    third = T.truncdiv(exponent, 3)
    scaled = T.float64(x)
    for part in third, third, exponent - 2 * third:
        scaled *= T.reinterpret(part + 1023 << 52, T.float64)
    return T.cast(scaled, x.dtype)


def nextafter(x, y):
    x = real(x)
    bits = T.reinterpret(x, f"uint{x.dtype.bits}")
    moved = T.reinterpret(T.cast(bits + 1 if (y > x) == (x > 0) else bits - 1, bits.dtype), x.dtype)
    least = T.copysign(T.reinterpret(T.cast(1, bits.dtype), x.dtype), T.cast(1 if y > 0 else -1, x.dtype))
    return T.cast(y, x.dtype) if y != y or x == y else x if x != x else least if x == 0 else moved


def mulhi(a, b):
    """Beside a typed integer, a literal takes its type."""
    typed = [x for x in (a, b) if not isinstance(x, int)]
    dtype = (typed[0] * typed[-1]).dtype if typed else T.int64
    if "int" not in dtype:
        raise TypeError(f"T.mulhi takes integers, not {dtype}")
    a, b, is_signed = T.cast(a, dtype), T.cast(b, dtype), dtype.startswith("int")
    if dtype.bits < 64:
        double = T.int64 if is_signed else T.uint64
        return T.cast(double(a) * double(b) >> dtype.bits, dtype)
    (a0, a1), (b0, b1) = ((T.uint64(T.uint32(x)), T.uint64(x) >> 32) for x in (a, b))
    middle = a1 * b0 + (a0 * b0 >> 32)
    high = T.cast(a1 * b1 + (middle >> 32) + (a0 * b1 + T.uint32(middle) >> 32), dtype)
    return high - (a >> 63 & b) - (b >> 63 & a) if is_signed else high
