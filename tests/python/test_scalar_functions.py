"""The scalar functions of TileLang and TVM, against NumPy and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

import tlc
from harness import assert_close, nans, normal, random
from programs import launch, source, whole


def rows_of(run, expressions, dtype, setup="", **columns):
    """Evaluates each expression along the columns, which it knows by their names in lower case."""
    count = len(next(iter(columns.values())))
    body = f"{setup}\nfor i in T.Parallel({count}):\n"
    body += "".join(f"    {name.lower()} = {name}[i]\n" for name in columns)
    body += "".join(f"    Out[{row}, i] = {text}\n" for row, text in enumerate(expressions))
    out = nans((len(expressions), count), dtype)
    launch(run, body, Out=out, **columns)
    return zip(expressions, out, strict=True)


def test_functions_of_floats(run):
    x = np.r_[normal(56, dtype=np.float32) * 3, 0.5, -0.5, 2.5, -2.5, 0, np.inf, -np.inf, np.nan].astype(
        np.float32
    )
    y, u = normal(64, dtype=np.float32), random().uniform(-0.9, 0.9, 64).astype(np.float32)
    with np.errstate(all="ignore"):
        wanted = {
            **{f"T.{name}(u)": getattr(np, name)(u) for name in ("tan", "sinh", "cosh", "expm1", "log1p")},
            **{f"T.a{name}(u)": getattr(np, f"arc{name}")(u) for name in ("sin", "cos", "tan", "sinh")},
            "T.atanh(u)": np.arctanh(u),
            **{f"T.__{name}(u)": getattr(np, name)(u) for name in ("exp", "sin", "cos", "tan")},
            **{f"T.__{name}(u + 2)": getattr(np, name)(u + 2) for name in ("log", "log2", "log10")},
            **{f"T.{name}(x)": getattr(np, name)(x) for name in ("isinf", "isfinite", "trunc", "fabs")},
            **{f"T.{name}(x, y)": getattr(np, name)(x, y) for name in ("hypot", "fmod", "copysign")},
            "T.acosh(u + 2)": np.arccosh(u + 2),
            "T.log10(u + 2)": np.log10(u + 2),
            "T.exp10(u) + T.__exp10(u)": 2 * 10**u,
            "T.fast_rcp(u + 2)": 1 / (u + 2),
            "T.atan2(u, y)": np.arctan2(u, y),
            "T.hypot(u * 1e30, y * 1e30)": np.hypot(u * 1e30, y * 1e30),
            "T.ldexp(u, i * 4 - 130)": np.ldexp(u, np.arange(64) * 4 - 130),
            "T.nearbyint(x)": np.rint(x),
            "T.round(x, 'ties-away-from-zero')": np.trunc(x + np.copysign(0.5, x)),
            "T.fma(u, y, 1)": u.astype(float) * y + 1,
            "T.fmul(u, y)": u * y,
            "T.clamp_symmetric(x, 2)": np.clip(x, -2, 2),
            "T.pow_of_int(u, 3)": u**3,
            "T.Div(T.__ldg(U[i]), 4)": u / 4,
            "T.ieee_frsqrt(u + 2)": (u + 2) ** -0.5,
            "T.cast(u, T.float16, round='rn')": u.astype(np.float16),
            "T.FloatImm('float16', 0.1)": np.full(64, np.float16(0.1)),
        }
    for text, row in rows_of(run, wanted, np.float32, X=x, Y=y, U=u):
        np.testing.assert_allclose(row, wanted[text], rtol=2e-5, atol=2e-6 * ("__" in text), err_msg=text)


def test_functions_of_integers_and_truths(run):
    a = np.r_[0, 1, -1, -(2**31), random().integers(-(2**31), 2**31, 28)].astype(np.int32)
    b, w = whole(32, dtype=np.int32, low=1, high=9), random().integers(-(2**63), 2**63, 32)
    meanings = {
        "T.popcount(a)": lambda a, b, w: (a % 2**32).bit_count(),
        "T.popcount(w)": lambda a, b, w: (w % 2**64).bit_count(),
        "T.clz(a)": lambda a, b, w: 32 - (a % 2**32).bit_length(),
        "T.clz(T.uint64(b))": lambda a, b, w: 64 - b.bit_length(),
        "T.__ffs(a)": lambda a, b, w: (a & -a).bit_length(),
        "T.mulhi(a, a + b)": lambda a, b, w: a * (a + b) >> 32,
        "T.mulhi(T.uint32(a), 0xD2511F53)": lambda a, b, w: a % 2**32 * 0xD2511F53 >> 32,
        "T.mulhi(w, ~w)": lambda a, b, w: w * ~w >> 64,
        "T.mulhi(T.uint64(w), 2**62 + 5)": lambda a, b, w: w % 2**64 * (2**62 + 5) >> 64,
        "T.bitwise_or(T.bitwise_and(a, 12), b)": lambda a, b, w: a & 12 | b,
        "T.bitwise_xor(a, T.bitwise_not(b))": lambda a, b, w: a ^ ~b,
        "T.Select(a < 0, b, -b)": lambda a, b, w: b if a < 0 else -b,
        "T.And(a > 0, b > 3)": lambda a, b, w: a > 0 and b > 3,
        "T.Or(a > 0, T.Not(b > 3))": lambda a, b, w: a > 0 or b <= 3,
        "tir.all(a > 0, b > 3, w > 0)": lambda a, b, w: min(a, b - 3, w) > 0,
        "tir.any(a > 0, w > 0)": lambda a, b, w: max(a, w) > 0,
        "T.int64(T.Div(a, b)) * 16 + T.Mod(a, b)": lambda a, b, w: int(a / b) * 16 + int(math.fmod(a, b)),
        "T.FloorDiv(a, b) + T.FloorMod(a, b)": lambda a, b, w: a // b + a % b,
        "T.Add(T.Mul(b, 3), T.Sub(b, 7))": lambda a, b, w: b * 4 - 7,
        "T.Min(b, 4) - tirx.Max(b, 6)": lambda a, b, w: min(b, 4) - max(b, 6),
        "T.EQ(b, 3) + T.NE(b, 4) + T.LT(b, 5)": lambda a, b, w: (b == 3) + (b != 4) + (b < 5),
        "T.LE(b, 6) + T.GT(b, 7) + T.GE(b, 8)": lambda a, b, w: (b <= 6) + (b > 7) + (b >= 8),
        "T.cdiv(b, 4) + T.align_up(b, 4)": lambda a, b, w: -(-b // 4) * 5,
        "tir.const(255, 'uint8') + tir.Cast('int8', b) + T.IntImm('int32', 7)": lambda a, b, w: b + 6,
        "tir.reinterpret('uint32', a)": lambda a, b, w: a % 2**32,
        "T.index_to_coordinates(b, (2, 2, 3))[1]": lambda a, b, w: b // 3 % 2,
        "T.likely(b > 2) + T.BufferLoad(B, [i])": lambda a, b, w: (b > 2) + b,
        "T.max_value(T.int16) + T.min_value('int32')": lambda a, b, w: 32767 - 2**31,
        "T.max_value(T.uint8)": lambda a, b, w: 255,
        "T.max_value(T.float16)": lambda a, b, w: 65504,
        "T.min_value(T.float8_e4m3fn)": lambda a, b, w: -448,
    }
    setup = "from tilelang import tvm\nfrom tvm import tir\ntirx = tvm.tirx"
    for text, row in rows_of(run, meanings, np.int64, setup, A=a, B=b, W=w):
        assert row.tolist() == list(map(meanings[text], a.tolist(), b.tolist(), w.tolist())), text


def directed(exact, mode):
    """The float32 that a fraction rounds to."""
    with np.errstate(over="ignore"):
        nearest = np.float32(exact)
    excess = (-1 if nearest > 0 else 1) if np.isinf(nearest) else exact - Fraction(float(nearest))
    direction = {"rn": 0, "ru": 1, "rd": -1, "rz": -np.sign(exact)}[mode]
    return np.nextafter(nearest, np.float32(direction * np.inf)) if excess * direction > 0 else nearest


def test_ieee_arithmetic_rounds_once_in_each_mode(run):
    x, y, z = (normal(48, dtype=np.float32) for _ in range(3))
    x[:4], y[:4] = (1, 3e38, 1e-30, 2), (1e-30, 3e38, -1e-30, 4)
    exact = {
        "T.ieee_add(x, y, {})": lambda x, y, z: x + y,
        "T.ieee_sub(x, y, rounding_mode={})": lambda x, y, z: x - y,
        "T.ieee_mul(x, y, {})": lambda x, y, z: x * y,
        "T.ieee_fdiv(x, y, {})": lambda x, y, z: x / y,
        "T.ieee_fmaf(x, y, z, {})": lambda x, y, z: x * y + z,
        "T.ieee_frcp(z, {})": lambda x, y, z: 1 / z,
        "T.ieee_fsqrt(abs(z), {})": lambda x, y, z: Fraction(math.isqrt(int(abs(z) * 4**90)), 2**90),
    }
    operands = [[Fraction(float(number)) for number in column] for column in (x, y, z)]
    wanted = {
        text.format(repr(mode)): [directed(value, mode) for value in map(meaning, *operands)]
        for text, meaning in exact.items()
        for mode in ("rn", "rz", "ru", "rd")
    }
    wanted["T.ieee_add(T.ieee_mul(z, z), -(z * z))"] = np.zeros(48)
    wanted["T.nextafter(x - x * (i % 2), z)"] = np.nextafter(x - x * (np.arange(48, dtype=np.float32) % 2), z)
    for text, row in rows_of(run, wanted, np.float32, X=x, Y=y, Z=z):
        np.testing.assert_array_equal(row, wanted[text], text)


@pytest.mark.nvrtc
def test_ieee_arithmetic_is_neither_fused_nor_approximate():
    body = """
        i = T.get_thread_binding()
        X[i] = T.ieee_fdiv(T.ieee_add(T.ieee_mul(X[i], X[0]), X[1]), X[2]) + T.popcount(i)
    """
    ptx = tlc.compile(source(body, X=nans(128, np.float32)), target="sm_90a", fast_math=True).program.ptx
    assert all(instruction in ptx for instruction in ("mul.rn.f32", "add.rn.f32", "div.rn.f32", "popc"))


def test_the_nth_set_bit(run):
    masks, bases = random().integers(0, 2**32, 64, np.uint32), random().integers(0, 32, 64, np.int32)
    offsets = random().integers(-9, 9, 64, np.int32)

    def nth(mask, base, offset):
        places = range(base, 32) if offset > 0 else range(base, -1, -1) if offset < 0 else [base]
        return [*(place for place in places if mask >> place & 1), *[-1] * 9][max(abs(offset), 1) - 1]

    ((_, got),) = rows_of(run, ["T.__fns(m, b, o)"], "i4", M=masks, B=bases, O=offsets)
    assert_close(got, [*map(nth, masks.tolist(), bases.tolist(), offsets.tolist())], 0)


def test_rounding_to_tfloat32(run):
    x = np.r_[normal(60, dtype=np.float32), 1 + 2.0**-11, 1 + 3 * 2.0**-11, np.nan, np.inf].astype("f4")
    ((_, got),) = rows_of(run, ["T.cast(x, T.tfloat32, round='rn', sat=False)"], "f4", X=x)
    mantissa, exponent = np.frexp(x)
    assert_close(got, np.ldexp(np.rint(mantissa * 2048) / 2048, exponent), 0)
