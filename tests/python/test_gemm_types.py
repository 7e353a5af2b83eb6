"""T.gemm in every operand type of every family of matrix instructions, and the types that exist for it."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz

import tlc
from harness import assert_close, nans, normal
from programs import launch, messages, whole

QUARTERS = [float8_e4m3fn, float8_e5m2, float8_e4m3fnuz, float8_e5m2fnuz]

# Written from the vendors' manuals, not from the compiler's table.
NATIVE = {
    ("sm_70", "mma"): "float16",
    ("sm_75", "mma"): "float16 int8 uint8",
    ("sm_89", "mma"): "float16 bfloat16 tfloat32 float64 int8 uint8 float8_e4m3fn float8_e5m2",
    ("sm_90a", "wgmma"): "float16 bfloat16 tfloat32 int8 uint8 float8_e4m3fn float8_e5m2",
    ("gfx1100", "wmma"): "float16 bfloat16 int8 uint8",
    ("gfx1200", "wmma"): "float16 bfloat16 int8 uint8 float8_e4m3fn float8_e5m2",
    ("gfx90a", "mfma"): "float16 bfloat16 float32 int8",
    ("gfx942", "mfma"): "float16 bfloat16 float32 int8 float8_e4m3fnuz float8_e5m2fnuz",
}
ROWS = [(*key, dtype) for key, dtypes in NATIVE.items() for dtype in dtypes.split()]
# One type for each width of operand, since the width decides the layouts.
WIDTHS = [row for row in ROWS if row[2] in ("float16", "int8", "tfloat32", "float32", "float64")]


def operand(shape, dtype):
    """Bytes take their whole range; floats are small and whole, so that every sum is exact."""
    if dtype in ("int8", "uint8"):
        return whole(*shape, dtype=dtype, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max)
    return whole(*shape, dtype=dtype.replace("tfloat", "float"))


def product(
    run, a_type, b_type=None, shape=(64, 32, 64), spaces="shared shared", transposes=(False, True), **options
):
    m, n, k = shape
    b_type = b_type or a_type
    a, b = operand((m, k), a_type), operand((k, n), b_type)
    c = whole(m, n, dtype="int32" if "int" in a_type else "float64" if a_type == "float64" else "float32")
    want = c + a.astype(np.float64) @ b.astype(np.float64)
    a, b = (np.ascontiguousarray(x.T if flip else x) for x, flip in zip((a, b), transposes, strict=True))
    a_space, b_space = spaces.split()
    body = f"""
        a = T.alloc_{a_space}(A.shape, T.{a_type})
        b = T.alloc_{b_space}(B.shape, T.{b_type})
        c = T.alloc_fragment(C.shape, C.dtype)
        T.copy(A, a)
        T.copy(B, b)
        T.copy(C, c)
        T.gemm(a, b, c, {transposes[0]}, {transposes[1]})
        T.copy(c, C)
    """
    launch(run, body, A=a, B=b, C=c, **options)
    assert_close(c, want, 0)


@pytest.mark.parametrize(("target", "family", "dtype"), ROWS)
def test_each_type_reaches_its_instruction(run, family, dtype):
    product(run, dtype)
    assert f"runs as {family}." in messages(run)
    assert "widen" not in messages(run)


@pytest.mark.parametrize(("target", "family", "dtype"), WIDTHS)
@pytest.mark.parametrize(
    ("spaces", "transposes"),
    [
        ("shared shared", (False, False)),
        ("shared shared", (True, True)),
        ("fragment shared", (False, True)),
        ("fragment fragment", (True, False)),
    ],
    ids=str,
)
def test_transposes_and_spaces(run, family, dtype, spaces, transposes):
    product(run, dtype, spaces=spaces, transposes=transposes)
    assert "runs as fma" not in messages(run)


@pytest.mark.parametrize(("target", "family", "dtype"), WIDTHS)
def test_odd_tiles(run, family, dtype):
    product(run, dtype, shape=(37, 21, 43), transposes=(True, False), threads=192)
    assert "runs as fma" not in messages(run)


@pytest.mark.parametrize("target", ["sm_89", "sm_90a", "gfx1200", "gfx942"])
@pytest.mark.parametrize(
    "types",
    [("int8", "uint8"), ("float8_e5m2", "float8_e4m3fn"), ("float8_e4m3fnuz", "float8_e5m2fnuz")],
    ids=str,
)
def test_mixed_operands(run, types):
    product(run, *types)


@pytest.mark.parametrize(
    ("target", "dtype"),
    [
        ("sm_70", "int8"),
        ("sm_75", "bfloat16"),
        ("sm_80", "float8_e4m3fn"),
        ("gfx1100", "tfloat32"),
        ("gfx90a", "float8_e5m2"),
    ],
)
def test_other_types_are_widened_or_run_as_fma(run, dtype):
    product(run, dtype)
    assert "widen" in messages(run) or "runs as fma" in messages(run)


@pytest.mark.parametrize(
    ("target", "family"), [("sm_90a", "mma"), ("sm_90a", "fma"), ("gfx1100", "fma"), ("gfx942", "mfma")]
)
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_a_family_can_be_forced(run, family, dtype):
    product(run, dtype, prefer=family)
    assert f"runs as {family}" in messages(run)


@pytest.mark.parametrize(
    ("target", "family", "dtype"),
    [("sm_80", "wgmma", "float16"), ("sm_90a", "wgmma", "float64"), ("gfx942", "wmma", "int8")],
)
def test_a_family_that_cannot_serve_says_why(run, family, dtype):
    with pytest.raises(tlc.Error, match=f"{run.target}.*{family}|{family}.*{run.target}"):
        product(run, dtype, prefer=family)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-6), ("tfloat32", 4e-3)])
def test_only_tfloat32_products_lose_bits(run, dtype, tolerance):
    a, b, c, kept = (
        normal(64, 32, dtype="f4"),
        normal(32, 32, dtype="f4"),
        nans((64, 32), "f4"),
        nans((64, 32), "f4"),
    )
    body = f"""
        a, b = T.alloc_shared(A.shape, T.{dtype}), T.alloc_shared(B.shape, T.{dtype})
        c = T.alloc_fragment(C.shape, T.float32)
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, transpose_B=True, clear_accum=True)
        T.copy(c, C)
        T.copy(a, Kept)
    """
    launch(run, body, A=a, B=b, C=c, Kept=kept)
    assert_close(c, a.astype(np.float64) @ b.T, tolerance)
    assert_close(kept, a, 0)
    assert ("runs as fma" in messages(run)) == (dtype == "float32" and not run.target.startswith("gfx9"))


def saturated(values, dtype):
    largest = float(finfo(dtype).max)
    return np.clip(np.asarray(values, np.float64), -largest, largest).astype(dtype)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80", "gfx942"])
@pytest.mark.parametrize("dtype", QUARTERS)
def test_conversions_saturate_alike_when_folded_and_when_run(run, dtype):
    reals = np.array([0.3, -1e-9, 17, 250, 465, -6e4, 1e9, np.inf, -np.inf, np.nan], np.float32)
    integers = np.array([0, -19, 250, 465, -70000, 2**31 - 1], np.int32)
    literals = [f"float('{real}')" for real in reals] + [str(integer) for integer in integers]
    typed = [f"T.float32({x})" for x in literals[: len(reals)]] + [f"T.int32({x})" for x in integers]
    stores = [f"Y[{row}, {i}] = {x}" for row, xs in enumerate([literals, typed]) for i, x in enumerate(xs)]
    body = f"""
        for i in T.Parallel({len(reals)}):
            Y[2, i] = Reals[i]
        for i in T.Parallel({len(integers)}):
            Y[2, {len(reals)} + i] = Integers[i]
    """
    y = np.ones((3, len(literals)), dtype)
    launch(run, [*stores, body], Reals=reals, Integers=integers, Y=y)
    assert_close(y, [saturated([*reals, *integers], dtype)] * 3, 0)


@pytest.mark.parametrize("dtype", QUARTERS)
def test_arithmetic_saturates(run, dtype):
    largest = float(finfo(dtype).max)
    x, y = np.array([largest, -1.5], dtype), nans(4, np.float32)
    body = f"""
        constant = T.cast({largest}, X.dtype)
        Y[0], Y[1], Y[2], Y[3] = constant + constant, X[0] + X[0], X[0] * X[1], X[1] * X[1]
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, saturated([2 * largest, 2 * largest, -1.5 * largest, 2.25], dtype), 0)


def test_bfloat16_sums_of_eight_bit_floats(run):
    a, b = (
        whole(64, 32, dtype=float8_e4m3fn, low=-2, high=2),
        whole(16, 32, dtype=float8_e4m3fn, low=-2, high=2),
    )
    c = nans((64, 16), bfloat16)
    body = """
        a, b = T.alloc_shared(A.shape, A.dtype), T.alloc_shared(B.shape, B.dtype)
        c = T.alloc_fragment(C.shape, C.dtype)
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, transpose_B=True, clear_accum=True)
        T.copy(c, C)
    """
    launch(run, body, A=a, B=b, C=c)
    assert_close(c, a.astype(np.float64) @ b.astype(np.float64).T, 0)
