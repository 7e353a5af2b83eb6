"""Conversions between layouts, views of fragments and scans give the serial result, the cheapest way."""

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn

from harness import assert_close, nans
from programs import check, launch, messages, whole

on_hopper = pytest.mark.parametrize("target", ["sm_90a"])
on_three_kinds = pytest.mark.parametrize("target", ["sm_90a", "sm_80", "gfx942"])


def assert_stays_in_registers(run):
    assert "passes through shared" not in messages(run)
    assert "lives in shared" not in messages(run)


def chain(run, dtype, threads=128, columns=64, transposed=False):
    """The result of one product is the A of another."""
    body = f"""
        a = T.alloc_shared((64, 32), T.float16)
        b = T.alloc_shared(B.shape, T.{dtype})
        score = T.alloc_fragment((64, 64), T.float32)
        weight = T.alloc_fragment((64, 64), T.{dtype})
        total = T.alloc_fragment(C.shape, T.float32)
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, a, score, transpose_B=True, clear_accum=True)
        for i, j in T.Parallel(64, 64):
            score[i, j] = (score[i, j] + j) % 7
        T.copy(score, weight)
        T.gemm(weight, b, total, transpose_B={transposed}, clear_accum=True)
        T.copy(total, C)
    """
    stored = {"tfloat32": np.float32, "float8_e4m3fn": float8_e4m3fn, "float16": np.float16}[dtype]
    b = whole(*((columns, 64) if transposed else (64, columns)), dtype=stored)
    check(
        run, body, threads=threads, A=whole(64, 32, dtype=np.float16), B=b, C=nans((64, columns), np.float32)
    )


@on_hopper
@pytest.mark.parametrize("dtype", ["tfloat32", "float8_e4m3fn"])
def test_an_accumulator_becomes_an_operand_by_shuffles(run, dtype):
    chain(run, dtype, transposed=True)
    assert "changes its layout within each warp" in messages(run)
    assert_stays_in_registers(run)


@on_hopper
@pytest.mark.parametrize("dtype", ["tfloat32", "float8_e4m3fn"])
def test_an_accumulator_is_an_operand_where_b_is_stored_anew(run, dtype):
    chain(run, dtype)
    assert "with K in the order in which an accumulator holds A" in messages(run)
    assert "changes its layout" not in messages(run)
    assert_stays_in_registers(run)


@pytest.mark.parametrize("target", ["sm_80"])
def test_mma_takes_a_tfloat32_operand_by_shuffles(run):
    chain(run, "tfloat32")
    assert "changes its layout within each warp" in messages(run)
    assert_stays_in_registers(run)


@on_hopper
def test_warpgroups_that_share_a_read_it_from_shared_memory(run):
    chain(run, "float16", threads=256, columns=128)
    assert "reads `weight` from shared memory" in messages(run)
    assert "passes through shared" not in messages(run)


@on_hopper
def test_a_conversion_moves_the_narrower_type(run):
    body = """
        a = T.alloc_shared((64, 64), T.float16)
        wide = T.alloc_fragment((64, 64), T.float32)
        narrow = T.alloc_fragment((64, 64), T.float16)
        total = T.alloc_fragment((64, 64), T.float32)
        T.copy(A, a)
        T.gemm(a, a, wide, clear_accum=True)
        T.copy(wide, narrow)
        T.gemm(narrow, a, total, transpose_A=True, clear_accum=True)
        T.copy(total, C)
    """
    check(run, body, prefer="mma", A=whole(64, 64, dtype=np.float16), C=nans((64, 64), np.float32))
    assert "`narrow` passes through shared memory, by stmatrix" in messages(run)


@on_hopper
def test_a_computed_operand_is_stored_once_in_the_order_of_its_product(run):
    body = """
        x = T.alloc_fragment((64, 64), T.float32)
        y = T.alloc_fragment((64, 64), T.float32)
        both = T.alloc_shared((64, 64), T.tfloat32)
        T.copy(X, x)
        for step in range(2):
            T.copy(x, both)
            T.gemm(both, both, y, clear_accum=True)
            for i, j in T.Parallel(64, 64):
                x[i, j] = y[i, j] % 5
        T.copy(x, X)
    """
    check(run, body, X=whole(64, 64))
    assert "`both` stays in registers until it is stored" in messages(run)
    assert_stays_in_registers(run)


@on_three_kinds
@pytest.mark.parametrize(
    ("subscript", "width"),
    [
        ("j // 2", 32),
        ("j >> 2", 16),
        ("j // 32", 2),
        ("j % 16", 16),
        ("2 * j + 1", 128),
        ("j // 16 * 8 + j % 8", 32),
    ],
)
def test_digits_of_an_index_need_no_exchange(run, subscript, width):
    body = f"""
        a = T.alloc_shared((64, 64), T.float16)
        total = T.alloc_fragment((64, 64), T.float32)
        x = T.alloc_fragment(X.shape, T.float32)
        T.copy(A, a)
        T.copy(X, x)
        T.gemm(a, a, total, clear_accum=True)
        for i, j in T.Parallel(64, 64):
            total[i, j] *= x[i, {subscript}]
        T.copy(total, C)
    """
    a, c = whole(64, 64, dtype=np.float16), nans((64, 64), np.float32)
    check(run, body, threads=256, A=a, X=whole(64, width), C=c)
    assert "changes its layout" not in messages(run)
    assert_stays_in_registers(run)


@on_three_kinds
@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.float64, np.bool_])
def test_a_transpose_within_a_wave_is_shuffled(run, dtype):
    body = """
        x = T.alloc_fragment(X.shape, X.dtype)
        y = T.alloc_fragment(X.shape, X.dtype)
        T.copy(X, x)
        for b, i, j in T.Parallel(8, 4, 4):
            y[b, i, j] = x[b, i, j]
        for b, i, j in T.Parallel(8, 4, 4):
            Y[b, i, j] = x[b, i, j] if i == 1 else y[b, j, i]
    """
    check(run, body, threads=64, X=whole(8, 4, 4, dtype=dtype, low=0), Y=whole(8, 4, 4, dtype=dtype, low=0))
    assert "changes its layout within each warp" in messages(run)
    assert_stays_in_registers(run)


# `x` is 32 x 64 float32, and `top` is 32 x 4.
VIEWS = {
    "groups reduced": "T.reduce_absmax(T.reshape(x, (32, 4, 16)), top, dim=2)",
    "groups scaled": """
        v = T.reshape(x, (32, 4, 16))
        T.reduce_max(v, top, dim=2)
        for i, g, j in T.Parallel(32, 4, 16):
            v[i, g, j] -= top[i, g]
    """,
    "rows joined": """
        v = T.reshape(x, (2048,))
        for p in T.Parallel(2048):
            v[p] += p
    """,
    "a scan": "T.cumsum(T.reshape(x, (32, 4, 16)), dim=2)",
    "a fill of a slice": "T.fill(T.reshape(x, (32, 4, 16))[:, :, 0:8], 5)",
    "as integers": """
        v = T.view(x, (32, 64), T.int32)
        for i, j in T.Parallel(32, 64):
            v[i, j] &= 0x7FFFFFFF
    """,
    "as halves": """
        v = T.view(x, (32, 128), T.uint16)
        for i, j in T.Parallel(32, 64):
            v[i, 2 * j] = j
    """,
    "as pairs": """
        v = T.view(x, (32, 32), T.int64)
        for i, j in T.Parallel(32, 32):
            v[i, j] = v[i, j] >> 32 << 32
    """,
}


@on_hopper
@pytest.mark.parametrize("threads", [128, 48])
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_stays_in_registers(run, name, threads):
    before = """
        x = T.alloc_fragment((32, 64), T.float32)
        top = T.alloc_fragment((32, 4), T.float32)
        T.copy(X, x)
        T.copy(Top, top)
    """
    after = "T.copy(x, X)\nT.copy(top, Top)"
    check(run, (before, VIEWS[name], after), threads=threads, X=whole(32, 64), Top=whole(32, 4))
    assert "`x` stays in registers, with its views" in messages(run)
    if threads == 128:
        assert_stays_in_registers(run)


@on_hopper
@pytest.mark.parametrize(("dtype", "bits"), [("uint4", 4), ("int4", 4), ("int2", 2), ("uint1", 1)])
def test_packed_elements_are_read_and_written_through_a_view(run, dtype, bits):
    columns = 16 * 32 // bits
    body = f"""
        words = T.alloc_fragment((8, 16), T.uint32)
        codes = T.view(words, (8, {columns}), T.{dtype})
        T.copy(X, words)
        for i, j in T.Parallel(8, {columns}):
            Y[i, j] = codes[i, j]
            codes[i, j] = ~codes[i, j]
        T.copy(words, X)
    """
    x, y = whole(8, 16, dtype=np.uint32, low=0, high=2**32 - 1), nans((8, columns), np.int32)
    before = x.copy()
    launch(run, body, X=x, Y=y)
    fields = (before[..., None].astype(np.int64) >> np.arange(0, 32, bits)).reshape(y.shape) % 2**bits
    assert_close(y, fields if dtype[0] == "u" else fields - (fields >> (bits - 1) << bits), 0)
    assert_close(x, ~before, 0)
    assert "lives in shared" not in messages(run)


@on_three_kinds
def test_a_product_accumulates_in_a_view(run):
    body = """
        a = T.alloc_shared((64, 64), T.float16)
        by_head = T.alloc_fragment((64, 2, 32), T.float32)
        sums = T.alloc_fragment((64, 2), T.float32)
        T.copy(A, a)
        T.gemm(a, a, T.reshape(by_head, (64, 64)), clear_accum=True)
        T.reduce_sum(by_head, sums, dim=2)
        T.copy(sums, Sums)
    """
    check(run, body, A=whole(64, 64, dtype=np.float16), Sums=nans((64, 2), np.float32))
    assert "copied into an accumulator" not in messages(run)
    assert_stays_in_registers(run)


@on_hopper
def test_a_viewed_fragment_leaves_shared_memory_to_other_buffers(run):
    body = """
        kept = T.alloc_shared((128, 256), T.float32)
        x = T.alloc_fragment((128, 256), T.float32)
        top = T.alloc_fragment((128, 8), T.float32)
        T.copy(X, kept)
        T.copy(kept, x)
        T.reduce_absmax(T.reshape(x, (128, 8, 32)), top, dim=2)
        T.copy(top, Y)
        for i, j in T.Parallel(128, 256):
            X[i, j] = kept[127 - i, j]
    """
    check(run, body, threads=256, X=whole(128, 256, low=-999, high=999), Y=nans((128, 8), np.float32))
    assert_stays_in_registers(run)


@on_three_kinds
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("shape", "dim", "needs_memory"),
    [((64,), 0, False), ((32, 50), 1, False), ((20, 128), 0, False), ((5000,), 0, True), ((70, 6), 0, True)],
)
def test_a_scan_needs_memory_only_between_waves(run, shape, dim, needs_memory, reverse):
    body = f"""
        x = T.alloc_shared(X.shape, T.float32)
        T.copy(X, x)
        T.cumsum(x, dim={dim}, reverse={reverse})
        T.copy(x, X)
    """
    check(run, body, X=whole(*shape))
    assert ("then through shared memory" in messages(run)) == needs_memory


@on_three_kinds
@pytest.mark.parametrize("stages", [0, 2])
def test_loads_move_ahead_of_stores_and_branches(run, stages):
    body = f"""
        x = T.alloc_fragment((64, 32), T.float32)
        y = T.alloc_shared((64, 32), T.float32)
        g = T.alloc_shared((64,), T.float32)
        partly = T.alloc_shared((32,), T.float32)
        T.copy(X, x)
        T.copy(G[0, 0:8], partly[0:8])
        for step in T.Pipelined(3, num_stages={stages}):
            T.copy(G[step, :], g)
            for i, j in T.Parallel(64, 32):
                y[i, j] = x[i, j] + g[i] - g[63] + (g[j] if j < i else 0) + (partly[j] if j < 8 else 0)
            T.copy(y, x)
        T.copy(x, X)
    """
    check(run, body, X=whole(64, 32), G=whole(3, 64))
    assert "g_ahead" in run.program.source
    assert "partly_ahead" not in run.program.source


@on_hopper
@pytest.mark.nvrtc
def test_ptxas_does_not_serialise_products_of_a_renamed_accumulator(run):
    body = """
        x = T.alloc_fragment((64, 64), T.float32)
        left = T.alloc_fragment((64, 64), T.tfloat32)
        right = T.alloc_shared((64, 64), T.tfloat32)
        T.copy(X, x)
        T.copy(X, right)
        for step in T.unroll(2):
            T.copy(x, left)
            T.gemm(left, right, x)
        T.copy(x, X)
    """
    check(run, body, X=whole(64, 64, low=-1, high=1))
    assert run.program.resources.warnings == ()
