"""Gathers and windows: their results, and how they are loaded."""

import re

import numpy as np
import pytest

import tlc
from convolving import Conv
from harness import assert_close, nans
from programs import check, launch, messages, source, whole

GATHER = """
        for i, j in T.Parallel(64, 32):
            a[i, j] = {}"""
PRODUCT = """
    a = T.alloc_shared((64, 32), T.float16)
    b = T.alloc_shared((32, 32), T.float16)
    total = T.alloc_fragment((64, 32), T.float32)
    rows = T.alloc_shared((64,), T.int32)
    T.copy(Rows, rows)
    T.clear(total)
    for k in T.Pipelined(5, num_stages=3):
{}
        T.copy(B[k * 32, 0], b)
        T.gemm(a, b, total)
    T.copy(total, C)
"""


def check_gather(run, gather):
    a, b = whole(70, 160, dtype=np.float16), whole(160, 32, dtype=np.float16)
    rows = whole(64, dtype=np.int32, low=0, high=69)
    check(run, PRODUCT.format(gather), A=a, B=b, Rows=rows, C=nans((64, 32), np.float32))


def check_product(run, element):
    check_gather(run, GATHER.format(element))


@pytest.mark.parametrize(
    ("element", "size"),
    [
        ("A[Rows[i], k * 32 + j]", 16),
        ("A[rows[i], k * 32 + j]", 16),
        ("A[Rows[(i + k) % 64], k * 32 + j] if i < 50 else 0", 16),
        ("0.0 if k * 32 + j >= 148 else A[i, k * 32 + j]", 8),
        ("A[i + (k * 32 + j) // 40, (k * 32 + j) % 40]", 16),
        ("A[i + (k * 32 + j) // 6 % 3, (k * 32 + j) % 6]", 4),
    ],
)
def test_a_gather_is_pipelined(run, element, size):
    check_product(run, element)
    if run.target in ("sm_90a", "sm_80"):
        assert f"cp_async<{size}>" in run.program.source
        assert "is not pipelined" not in messages(run)


SPELLINGS = {
    "both arms": """
        for i, j in T.Parallel(64, 32):
            if Rows[i] < 50:
                a[i, j] = A[Rows[i], k * 32 + j]
            else:
                a[i, j] = 0""",
    "flat": """
        for p in T.Parallel(64 * 32):
            a[p // 32, p % 32] = A[Rows[p // 32], k * 32 + p % 32]""",
    "runs": """
        for i, p in T.Parallel(64, 4):
            for q in T.vectorized(8):
                a[i, p * 8 + q] = A[Rows[i], k * 32 + p * 8 + q]""",
    "columns first": """
        for j, i in T.Parallel(32, 64):
            a[i, j] = A[Rows[i], k * 32 + j]""",
    "a row for each thread": """
        for i in T.Parallel(64):
            for j in range(32):
                a[i, j] = A[Rows[i], k * 32 + j]""",
    "a copy for each thread": """
        for i in T.Parallel(64):
            T.copy(A[Rows[i], k * 32 : k * 32 + 32], a[i, :])""",
    "a copy for each row": """
        for i in range(64):
            T.copy(A[Rows[i], k * 32 : k * 32 + 32], a[i, :])""",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_gather_is_pipelined_however_it_is_spelt(run, name):
    check_gather(run, SPELLINGS[name])
    if run.target in ("sm_90a", "sm_80"):
        assert "cp_async<16>" in run.program.source
        assert "is not pipelined" not in messages(run)


def test_a_mask_that_cuts_runs_is_applied_after_the_load(run):
    check_product(run, "A[i, k * 32 + j] if j < 7 else 0")
    assert "`A` 2 bytes at a time" not in messages(run)
    assert re.search("one iteration ahead|loads by (TMA|cp.async)", messages(run))


@pytest.mark.parametrize("element", ["A[i, k * 32 + 31 - j]", "A[j, k + i]"])
def test_single_elements_come_through_registers(run, element):
    check_product(run, element)
    assert "one iteration ahead" in messages(run)


@pytest.mark.parametrize("element", ["A[i, k * 32 + j] * 2", "A[i, k * 32 + j] if i < 50 else 1"])
def test_a_load_inside_other_work_runs_ahead_too(run, element):
    check_product(run, element)
    assert re.search("loads by (TMA|cp.async)|a gather is one assignment", messages(run))


def test_places_that_the_loop_changes_are_not_read_early(run):
    body = PRODUCT.format(GATHER.format("A[rows[i], k * 32 + j]"))
    body = body.replace(
        "T.gemm(a, b, total)",
        "T.gemm(a, b, total)\n        for i in T.Parallel(64): rows[i] = (rows[i] + 7) % 70",
    )
    a, b = whole(70, 160, dtype=np.float16), whole(160, 32, dtype=np.float16)
    check(run, body, A=a, B=b, Rows=whole(64, dtype=np.int32, low=0, high=69), C=nans((64, 32), np.float32))
    assert "its place depends on what the loop computes" in messages(run)


def test_places_may_come_from_an_outer_pipeline(run):
    body = """
        rows = T.alloc_shared((32,), T.int32)
        tile = T.alloc_shared((32, 16), T.float32)
        for outer in T.Pipelined(4, num_stages=2):
            T.copy(Rows[outer * 32], rows)
            for k in T.Pipelined(3, num_stages=2):
                for i, j in T.Parallel(32, 16):
                    tile[i, j] = X[rows[i], k * 16 + j]
                T.copy(tile, Y[outer * 32, k * 16])
    """
    rows = whole(128, dtype=np.int32, low=0, high=49)
    check(run, body, X=whole(50, 48), Rows=rows, Y=nans((128, 48), np.float32))


def test_a_threads_own_copies_are_vectors(run):
    body = """
        own, thread = T.alloc_local((8,), T.float32), T.get_thread_binding()
        T.copy(X[thread, :], own)
        for j in T.vectorized(8):
            Y[thread, j] = own[j] + 1
        for j in T.unroll(7):
            Y[thread, j + 1] += Y[thread, j]
    """
    x, y = whole(128, 8, dtype=np.float16), nans((128, 8), np.float32)
    launch(run, body, X=x, Y=y)
    assert_close(y, np.cumsum(x + 1, 1), 0)
    assert "reads `X` 16 bytes at a time" in messages(run)
    assert "writes `Y` 16 bytes at a time" in messages(run)


@pytest.mark.parametrize(
    ("place", "needs_barrier"),
    [
        ("thread // 32, thread % 32 * 4 + j", False),
        ("thread // 64 + 2 * j, thread % 64 * 2 + 1", False),
        ("thread // 32, thread % 32 * 2 + j", True),
        ("thread // 32 + j, thread % 32 * 4", True),
    ],
)
def test_threads_with_places_of_their_own_need_no_barrier(run, place, needs_barrier):
    body = f"""
        thread = T.get_thread_binding()
        for j in T.unroll(4):
            Y[{place}] += j + 1
    """
    y, want, thread = np.zeros((8, 128), np.int32), np.zeros((8, 128), np.int32), np.arange(128)
    launch(run, body, Y=y)
    for j in range(4):
        want[eval(place, {"thread": thread, "j": j})] += j + 1
    assert_close(y, want, 0)
    assert ("barrier" in run.program.source) == needs_barrier


def matrix_of(case, x):
    """The windows, by a convolution with the identity."""
    count = np.prod(case.kernel) * case.c
    identity = Conv(**vars(case) | {"k": count})
    dy = np.zeros(identity.shapes[2])
    return identity.passes(x, np.eye(count).reshape(identity.shapes[1]), dy)[0].reshape(-1, count)


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "dilation", "pad", "way"),
    [
        (32, 3, 1, 1, 1, "TMA"),
        (64, 2, 3, 2, 0, "TMA"),
        (24, 3, 2, 1, 2, "cp.async"),
        (32, 2, 9, 1, 4, "cp.async"),
        (3, 3, 1, 2, 1, "registers"),
    ],
)
def test_im2col(run, channels, kernel, stride, dilation, pad, way):
    case = Conv(2, 1, channels, 1, (9, 7), (kernel, kernel), stride, dilation, pad)
    x = whole(*case.shapes[0], dtype=np.float16, low=1, high=99)
    matrix = matrix_of(case, x)
    # One tile more each way, which must be zeros.
    rows, columns = (tlc.cdiv(size, tile) + 1 for size, tile in zip(matrix.shape, (48, 32), strict=True))
    body = f"""
        tile = T.alloc_shared((48, 32), T.float16)
        for k in T.Pipelined({columns}, num_stages=2):
            T.im2col(X, tile, block, k, {kernel}, {stride}, {dilation}, {pad})
            T.copy(tile, Y[block * 48, k * 32])
    """
    y = nans((rows * 48, columns * 32))
    launch(run, body, grid=rows, X=x, Y=y)
    assert_close(y, np.pad(matrix, [(0, a - b) for a, b in zip(y.shape, matrix.shape, strict=True)]), 0)
    if run.target == "sm_90a":
        assert {"TMA": "loads by TMA", "cp.async": "loads by cp.async", "registers": "through registers"}[
            way
        ] in messages(run)


@pytest.mark.parametrize("shape", [(2, 6, 5, 8), (1, 2, 7, 16), (3, 1, 4, 8)])
def test_windows_of_an_image_of_any_size(run, shape):
    text = """
import tlc
import tlc.language as T
@tlc.jit
def maxima(X):
    X: T.Tensor(T.dynamic("N, H, W, C"), T.float32)
    Windows = T.windows(X, (2, 3), stride=(1, 2), pad=(0, (1, 0)), flat=False)
    Y = T.empty((Windows.shape[0], X.shape[3]), T.float32)
    with T.Kernel(T.ceildiv(Y.shape[0], 8)) as block:
        for i, c in T.Parallel(8, 16):
            Y[block * 8 + i, c] = max(Windows[block * 8 + i, tap, c] for tap in list(range(6)))
    return Y
"""
    x = whole(*shape, low=1, high=99)
    case = Conv(shape[0], 1, shape[3], 1, shape[1:3], (2, 3), (1, 2), 1, (0, (1, 0)))
    want = matrix_of(case, x).reshape(-1, 6, shape[3]).max(1, initial=0)
    assert_close(run(text, x, sanitize=True), want, 0)


def test_tma_loads_the_windows_of_images_of_every_size_with_one_program(run):
    text = """
import tlc
import tlc.language as T
@tlc.jit
def unfolded(X):
    X: T.Tensor((*T.dynamic("N, H, W"), 32), T.float16)
    Windows = T.windows(X, (4, 2), stride=(1, 2), pad=(1, (0, 1)))
    Y = T.empty((Windows.shape[0] + 1, 256), T.float16)
    with T.Kernel(T.ceildiv(Y.shape[0], 48)) as block:
        tile = T.alloc_shared((48, 32), T.float16)
        for k in T.Pipelined(8, num_stages=2):
            T.copy(Windows[block * 48, k * 32], tile)
            T.copy(tile, Y[block * 48, k * 32])
    return Y
"""
    sources = set()
    for batch, *space in (2, 9, 7), (1, 16, 16), (5, 2, 1), (3, 1, 4):  # No window fits in the last.
        case = Conv(batch, 1, 32, 1, tuple(space), (4, 2), (1, 2), 1, (1, (0, 1)))
        x = whole(*case.shapes[0], dtype=np.float16, low=1, high=99)
        assert_close(run(text, x, sanitize=True), np.pad(matrix_of(case, x), [(0, 1), (0, 0)]), 0)
        sources.add(run.program.source)
    assert len(sources) == 1
    assert ("tma_load_pixels" in run.program.source) == (run.target == "sm_90a")


def test_a_patch_of_an_image_is_one_box(run):
    body = """
        patch = T.alloc_shared((3, 5, 8), T.float16)
        for k in T.Pipelined(2, num_stages=2):
            T.copy(X[k * 3 - 1, 0, 8], patch)
            T.copy(patch, Y[k * 3, 0, 0])
    """
    x, y = whole(4, 3, 16, dtype=np.float16, low=1, high=99), nans((6, 5, 8))
    launch(run, body, X=x, Y=y)
    assert_close(y, np.pad(x[..., 8:], [(1, 1), (0, 2), (0, 0)]), 0)
    assert run.program.source.count("tma_load(") == (run.target == "sm_90a")


@pytest.mark.parametrize("divisor", [0, 1, 2, 3, 7, 641, 65537, 2**30 + 1, 2**31 - 1])
def test_division_by_a_size_is_a_multiplication(run, divisor):
    text = """
import tlc
import tlc.language as T
@tlc.jit
def divide(X, Empty):
    X: T.Tensor((128,), T.int32)
    d = T.dynamic("d")
    Empty: T.Tensor((d, 0), T.int8)
    Y = T.empty((2, 128), T.int64)
    with T.Kernel(1):
        for i in T.Parallel(128):
            n = i * 0 + T.max(X[i], 0)
            Y[0, i], Y[1, i] = n // d, n % d
    return Y
"""
    multiples = np.linspace(0, (2**31 - 1) // max(divisor, 1), 42).astype(np.int64) * divisor
    x = np.clip([*multiples, *(multiples - 1), *(multiples + 1), 2**31 - 1, 2**31 - 2], 0, 2**31 - 1)
    y = run(text, x.astype(np.int32), np.zeros((divisor, 0), np.int8))
    assert_close(y, np.divmod(x, divisor) if divisor else np.zeros_like(y), 0)
    assert "tlc::quotient" in run.program.source
    assert "div(" not in run.program.source


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("T.windows(X, 3)[0, 0] = 1", "the windows of `X` can only be read"),
        ("T.windows(tile, 1)", "must be a whole tensor"),
        ("T.windows(X, 9)", "a window of 9 does not fit in dimension 1 of the tensor 'X', which has 6"),
        ("T.windows(X, (3, 3, 3))", "needs a batch, a dimension for each of the kernel's, and channels"),
        ("T.windows(X, 3, stride=0)", "'stride' of T.windows must be from 1"),
        ("T.windows(X, 3, dilation=(1, 2, 3))", "needs 2 entries"),
        ("T.windows(X, 3, pad=((1, 2, 3), 0))", "a number or a pair"),
        ("T.windows(X, block)", "'kernel' of T.windows"),
        ("T.reshape(T.windows(X, 1), (288,))", "windows overlap"),
        ("T.im2col(X, tile, 0, 0, (3,))", "an entry of the kernel for each dimension"),
    ],
)
def test_bad_windows_are_refused(statement, message):
    text = source(f"tile = T.alloc_shared((8, 8), T.float32)\n{statement}", X=whole(1, 6, 6, 8))
    with pytest.raises(tlc.Error, match=f"(?s):6:.*{message}"):
        _ = tlc.compile(text, target="sm_80").source
