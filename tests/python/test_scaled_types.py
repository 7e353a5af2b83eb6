"""The types of the block-scaled formats, and T.gemm_scaled, against ml_dtypes and NumPy in float64."""

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu
from numpy.testing import assert_array_equal

import tlc
from block_oracle import FORMATS
from harness import Runner, assert_close, nans, random
from packing import FLOAT4, PACKED_FLOATS, Packed, bits_of, decoded, execute, pack
from programs import whole

EXPONENTS = np.arange(256, dtype=np.uint8).view(float8_e8m0fnu)
WIDER = [np.float16, bfloat16, np.float32, np.float64]


def every_value(dtype):
    return decoded(np.arange(1 << bits_of(dtype)), dtype)


def with_neighbours(x):
    return np.concatenate([np.nextafter(x, np.zeros_like(x)), x, np.nextafter(x, np.full_like(x, np.inf))])


def same_bits(got, want):
    """All NaNs are alike."""
    got, want = got.astype(np.float64), want.astype(np.float64)
    assert_array_equal(got, want)
    assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


def widened(run, x):
    outputs = {f"Y{i}": nans(256, dtype) for i, dtype in enumerate(WIDER)}
    execute(run, "\n".join(f"T.copy(X, {name})" for name in outputs), X=x, **outputs)
    return outputs.values()


@pytest.mark.parametrize("dtype", PACKED_FLOATS)
def test_every_packed_code_widens(run, dtype):
    values = np.resize(every_value(dtype), 256)
    for got in widened(run, Packed(dtype, values)):
        same_bits(got, values)


@pytest.mark.parametrize("dtype", WIDER[:3])
@pytest.mark.parametrize("threads", [32, 128, 512])
def test_runs_of_float4_are_decoded_together(run, threads, dtype):
    """With these threads, a run is from one byte to several words."""
    x = Packed.random(FLOAT4, 1024)
    same_bits(execute(run, "T.copy(X, Y)", threads=threads, X=x, Y=nans(1024, dtype)), x.values)
    assert "tlc::unpack_float4" in run.program.source


@pytest.mark.filterwarnings("ignore:overflow")
def test_every_exponent_widens(run):
    for got in widened(run, EXPONENTS):
        same_bits(got, EXPONENTS.astype(np.float64).astype(got.dtype))


@pytest.mark.parametrize("source", WIDER)
@pytest.mark.parametrize("dtype", PACKED_FLOATS)
def test_packed_floats_round_to_even_and_saturate(run, dtype, source):
    steps = np.split(every_value(dtype).astype(np.float64), 2)[0]
    x = with_neighbours(
        np.concatenate([steps, (steps[1:] + steps[:-1]) / 2, [30, 6e4, np.inf]]).astype(source)
    )
    x = np.concatenate([x, -x])
    # Of two that are as near, the first wins: an even code.
    steps = np.concatenate([steps[0::2], steps[1::2]])
    magnitudes = np.minimum(abs(x.astype(np.float64)), steps.max())
    want = np.copysign(steps[abs(magnitudes[:, None] - steps).argmin(1)], x.astype(np.float64))
    same_bits(execute(run, "T.copy(X, Y)", X=x, Y=Packed.random(dtype, x.size)), want)
    if source is not np.float64:  # ml_dtypes rounds that twice.
        same_bits(want, x.astype(getattr(ml_dtypes, dtype)))


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
@pytest.mark.parametrize("source", WIDER)
def test_exponents_round_to_the_nearest_and_saturate(run, source):
    powers = 2.0 ** np.arange(-130, 130)
    x = with_neighbours(np.concatenate([powers, 1.5 * powers, [0, np.inf, np.nan]]).astype(source))
    x = np.concatenate([x, -x])
    got = execute(run, "T.copy(X, Y)", X=x, Y=nans(x.size, float8_e8m0fnu))
    magnitudes = np.clip(abs(x.astype(np.float64)), 2.0**-127, 2.0**127)
    falling = 2.0 ** np.arange(127, -128, -1)
    same_bits(
        got, np.where(np.isnan(magnitudes), np.nan, falling[abs(magnitudes[:, None] - falling).argmin(1)])
    )
    if source is np.float32:  # Outside this range ml_dtypes gives NaN, or misrounds a subnormal number.
        inside = (x >= 2.0**-126) & (x <= 2.0**127)
        same_bits(got[inside], x[inside].astype(float8_e8m0fnu))


def test_exponents_as_literals_parameters_and_operands(run):
    source = """
import tlc.language as T
@T.prim_func
def main(X: T.Tensor((4,), T.float8_e8m0fnu), s: T.float8_e8m0fnu, Y: T.Tensor((12,), T.float32)):
    with T.Kernel(1, threads=32):
        e = T.float8_e8m0fnu
        numbers = e(3), e(-0.3), e(0), e(1e300), T.min_value(e), T.max_value(e), s, X[1] - X[2], -X[0], X[4]
        for i, number in enumerate([*numbers, T.reinterpret(X[3], T.uint8), T.reinterpret(T.uint8(130), e)]):
            Y[i] = number
"""
    y = nans(12, np.float32)
    run(source, np.array([0.5, 1, 8, 4], float8_e8m0fnu), -0.7, y)
    least, most = 2.0**-127, 2.0**127
    assert_array_equal(y, [4, 0.25, least, most, least, most, 0.5, -7, -0.5, least, 129, 8])


def test_exponents_change_layout_and_reduce(run):
    x = EXPONENTS[random().integers(100, 150, (32, 64))]
    body = """
        a, b = T.alloc_fragment((32, 64), X.dtype), T.alloc_fragment((64, 32), X.dtype)
        peaks = T.alloc_fragment((64,), T.float32)
        T.copy(X, a)
        for i, j in T.Parallel(64, 32):
            b[i, j] = a[j, i]
        T.reduce_max(b, peaks)
        T.copy(peaks, Y)
    """
    same_bits(execute(run, body, X=x, Y=nans(64, float8_e8m0fnu)), x.astype(np.float64).max(0))


@pytest.mark.parametrize("dtype", PACKED_FLOATS)
def test_the_host_packs_every_code(dtype):
    values = every_value(dtype)
    assert_array_equal(tlc.pack(values, dtype), pack(values, dtype))
    same_bits(tlc.unpack(pack(values, dtype), dtype, values.size), values)


def operand(name, rows, k, is_k_major, exponent):
    """The argument, its scales around 2**exponent, and its values."""
    dtype, block = FORMATS.get(name, (name, None))
    values = Packed.random(dtype if dtype in PACKED_FLOATS else "float6_e3m2fn", rows, k).values
    if dtype == "float16":  # With more bits than bfloat16 has.
        values = random().standard_normal((rows, k)).astype(dtype)
    stored = np.ascontiguousarray(values if is_k_major else values.T)
    argument = Packed(dtype, stored) if dtype in PACKED_FLOATS else stored.astype(dtype)
    if block is None:
        return argument, None, values.astype(np.float64)
    if name == "nvfp4":
        scales = random().integers(0, 0x7F, (rows, k // block), np.uint8).view(float8_e4m3fn)
    else:
        scales = EXPONENTS[127 + exponent + random().integers(-2, 3, (rows, k // block))]
    return argument, scales, values * scales.astype(np.float64).repeat(block, 1)


def product(run, a_name, b_name, shape=(64, 32, 128), transposes=(False, True), space="shared", threads=128):
    """The scales are far beyond the range of float16."""
    m, n, k = shape
    a, a_scales, a_values = operand(a_name, m, k, not transposes[0], 40)
    b, b_scales, b_values = operand(b_name, n, k, transposes[1], -40)
    scales = {name: x for name, x in (("SA", a_scales), ("SB", b_scales)) if x is not None}
    body = ["sa, sb = None, None"]
    for name in ["A", "B", *scales]:
        kind = space if name in scales else "shared"
        body += [
            f"{name.lower()} = T.alloc_{kind}({name}.shape, {name}.dtype)",
            f"T.copy({name}, {name.lower()})",
        ]
    body += [
        "c = T.alloc_fragment(C.shape, C.dtype)",
        f"T.gemm_scaled(a, b, c, sa, sb, *{transposes}, clear_accum=True)",
        f"T.gemm_scaled(a, b, c, sa, sb, *{transposes})",
        "T.copy(c, C)",
    ]
    got = execute(run, "\n".join(body), threads=threads, A=a, B=b, **scales, C=nans((m, n), np.float32))
    assert_close(got, 2 * a_values @ b_values.T, 2e-5)


MIXTURES = [("mxfp8", "mxfp4"), ("mxfp6", "mxfp8_e5m2"), ("nvfp4", "mxfp4")]
WEIGHTS_ONLY = [("bfloat16", "mxfp4"), ("mxfp4", "float16"), ("nvfp4", "float16"), ("mxfp8", "bfloat16")]


@pytest.mark.parametrize(("a", "b"), [(name, name) for name in FORMATS] + MIXTURES + WEIGHTS_ONLY)
def test_scaled_products(run, a, b):
    product(run, a, b)


@pytest.mark.parametrize(
    "options",
    [
        {"transposes": (True, False)},
        {"space": "fragment"},
        {"shape": (128, 128, 64), "threads": 256},
        {"shape": (19, 7, 96), "threads": 48},
    ],
    ids=["transposed", "fragment", "large", "odd"],
)
@pytest.mark.parametrize("name", ["mxfp8", "nvfp4"])
def test_scaled_products_in_any_arrangement(run, name, options):
    product(run, name, name, **options)


@pytest.mark.parametrize("name", ["mxfp4", "nvfp4"])
@pytest.mark.parametrize("target", ["sm_75", "gfx942", "gfx1100"])
def test_scaled_products_on_other_targets(target, name):
    product(Runner(target, on_gpu=False), name, name)


def with_scaled_rows(run, a, b, scales):
    body = """
        a, b, s = [T.alloc_shared(X.shape, X.dtype) for X in (A, B, S)]
        c = T.alloc_fragment(C.shape, C.dtype)
        T.copy(A, a), T.copy(B, b), T.copy(S, s)
        T.gemm_scaled(a, b, c, s, clear_accum=True)
        T.copy(c, C)
    """
    return execute(run, body, A=a, B=b, S=scales, C=nans((64, 16), np.float32))


def test_scales_may_be_any_floats_and_elements_integers(run):
    a, b = whole(64, 64, dtype=np.int8), whole(64, 16, dtype=np.float16)
    scales = random().random((64, 2), np.float32)
    got = with_scaled_rows(run, a, b, scales)
    assert_close(got, (a * scales.astype(np.float64).repeat(32, 1)) @ b, 1e-5)


def test_a_nan_scale_spoils_only_its_row(run):
    a, scales = Packed.random(FLOAT4, 64, 64), np.ones((64, 2), float8_e8m0fnu)
    b = whole(64, 16, dtype=bfloat16)
    scales[5, 1] = np.nan
    got = with_scaled_rows(run, a, b, scales)
    assert_close(got, (a.values * scales.astype(np.float64).repeat(32, 1)) @ b.astype(np.float64), 0)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("T.gemm_scaled(a, a, c, s[:32, :])", r"must have 64 rows.*shape \(32, 3\)"),
        ("T.gemm_scaled(a, a, c, None, s)", r"'scale_b'.*the 64 elements along K"),
        ("T.gemm_scaled(a, a, c, T.view(s, dtype=T.uint8))", "must be floats"),
        ("T.gemm_scaled(a, a, T.view(c, dtype=T.int32), s[:, :2])", "sums floats"),
        ("T.reduce_max(c[:, :3], s[:, 0])", "holds the scale type float8_e8m0fnu"),
        ("T.atomic_add(s[0, 0], 1)", "float8_e8m0fnu"),
        ("T.reinterpret(T.float6_e2m3fn(1), T.float6_e3m2fn)", "take a T.view"),
    ],
)
def test_mistakes_are_named(statement, message):
    body = f"""
        a, c = T.alloc_shared((64, 64), T.float4_e2m1fn), T.alloc_shared((64, 64), T.float32)
        s = T.alloc_shared((64, 3), T.float8_e8m0fnu)
        {statement}
    """
    with pytest.raises(tlc.Error, match=message):
        execute(Runner("sm_90a", on_gpu=False), body, X=nans(1))
