"""Products that run behind other work, and blocks that share loads, give the serial result."""

import numpy as np
import pytest

from harness import nans
from programs import check, messages, whole

BUFFERS = """
    q = T.alloc_shared((ROWS, 32), T.float16)
    k = T.alloc_shared((32, 32), T.float16)
    v = T.alloc_shared((32, 32), T.float16)
    score = T.alloc_fragment((ROWS, 32), T.float32)
    weight = T.alloc_fragment((ROWS, 32), T.float16)
    total = T.alloc_fragment((ROWS, 32), T.float32)
    T.copy(Q[block * ROWS, 0], q)
    T.clear(total)
    T.clear(weight)
"""
# A loop's body is a word of these letters.
STEPS = {
    "K": "T.copy(K[step * 32, 0], k)",
    "V": "T.copy(V[step * 32, 0], v)",
    "k": "T.copy(V[step * 32, 0], k)",
    "1": "T.gemm(q, k, score, clear_accum=True)",
    "2": "T.gemm(weight, v, total)",
    "3": "T.gemm(weight, k, total)",
    "w": "for i, j in T.Parallel(ROWS, 32): score[i, j] = T.max(score[i, j], step - j % 3)",
    "c": "T.copy(score, weight)",
    "t": "for i, j in T.Parallel(ROWS, 32): total[i, j] = step - total[i, j]",
    "s": "for i, j in T.Parallel(ROWS, 32): score[i, j] += T.min(T.max(total[i, j], -2), 2)",
    "f": "for i, j in T.Parallel(ROWS, 32): weight[i, j] = 1",
    "b": "if step == 2: T.clear(total)",
    "r": "if step % 2 == 0: T.gemm(weight, v, total)",
}
OVERLAPPED = ["K1wctV2", "K1twcV2", "K1wcbV2", "K1wscV2", "K1swcV2", "K1wcV2t"]
LEFT_ALONE = ["VK1wc2", "K1wck3", "K1wc3", "fK1wV2", "K1wcVr", "K1cV2"]


def attend(run, body, trips="n", stages=2, threads=128, count=5):
    rows = threads // 2
    loop = [
        f"for step in T.Pipelined({trips}, num_stages={stages}):",
        *(f"    {STEPS[letter]}" for letter in body),
    ]
    parts = [BUFFERS, "\n".join(loop), "T.copy(total, Out[block * ROWS, 0])"]
    q, k, v = (whole(size, 32, dtype=np.float16, low=-2, high=2) for size in (5 * rows, 256, 256))
    texts = [part.replace("ROWS", str(rows)) for part in parts]
    check(run, texts, 5, threads, Q=q, K=k, V=v, Out=nans(q.shape, np.float32), n=count)


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize("body", OVERLAPPED + LEFT_ALONE)
def test_second_product(run, body):
    attend(run, body)
    assert ("runs behind the next iteration" in messages(run)) == (body in OVERLAPPED)


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize("threads", [128, 384])
@pytest.mark.parametrize("trips", ["n - 5", "n - 4", "2, n", "n, 2", "block"])
def test_second_product_of_a_short_loop(run, trips, threads):
    attend(run, "K1wctV2", trips, threads=threads)
    assert "runs behind the next iteration" in messages(run)
    assert ("take turns" in messages(run)) == (threads == 384)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_second_product_needs_a_second_slot(run):
    attend(run, "K1wctV2", stages=1)
    assert "runs behind" not in messages(run)


GEMM = """
    with T.Kernel({grid}, threads=128) as (x, y):
        {order}
        a = T.alloc_shared((64, 32), T.float16)
        b = T.alloc_shared((32, {width}), T.float16)
        c = T.alloc_fragment((64, {width}), T.float32)
        T.fill(c, 1)
        for again in range(2):
            for k in T.Pipelined({trips}, num_stages={stages}):
                T.copy(A[y * 64, k * 32], a)
                T.copy(B[k * 32, x * {width}], b)
                T.gemm(a, b, c)
        T.copy(c, C[y * 64, x * {width}])
"""


def multiply(run, grid="3, 6", trips="n", stages=3, width=64, order="pass"):
    a, b = whole(6 * 64, 256, dtype=np.float16), whole(256, 4 * width, dtype=np.float16)
    text = GEMM.format(grid=grid, trips=trips, stages=stages, width=width, order=order)
    check(run, text, A=a, B=b, C=nans((len(a), 4 * width), np.float32), n=3)


@pytest.mark.parametrize("trips", ["n - 3", "n - 2", "n + 4", "2, n + 2", "n, 1"])
def test_a_product_reaches_into_the_next_iteration(run, trips):
    multiply(run, "2, 2", trips, stages=8 if run.target == "sm_90a" else 3)  # Or loads would bound it.
    remark = {"sm_90a": "runs on into the next iteration", "sm_80": "carries its last operands"}
    assert remark.get(run.target, "") in messages(run)


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize(
    ("options", "cluster"),
    [
        ({"grid": "3, 2 * n"}, 2),
        ({"grid": "2 * (n - 1), 5", "width": 128}, 2),
        ({"grid": "3, 2 * n", "width": 128, "order": "T.use_swizzle(4)"}, 2),
        ({"grid": "3, 2 * n", "order": "T.use_swizzle(2, order='column')", "stages": 1}, 2),
        ({"grid": "3, 2 * n", "trips": "n - 3"}, 2),
        ({"grid": "3, n"}, 1),
        ({"grid": "3, 2 * n", "trips": "y"}, 1),
        ({"grid": "2, 2"}, 1),
    ],
)
def test_blocks_pair_up_when_they_load_in_step(run, options, cluster):
    multiply(run, **options)
    assert run.program.manifest["launches"][0]["cluster"] == cluster


RESULT = """
    a = T.alloc_shared(({rows}, 32), T.float16)
    b = T.alloc_shared((32, {width}), T.float16)
    c = T.alloc_fragment(({rows}, {width}), T.float32)
    staged = T.alloc_shared(({rows}, {width}), T.float16)
    T.clear(c)
    for k in T.Pipelined(2, num_stages=2):
        T.copy(A[block * {rows}, k * 32], a)
        T.copy(B[k * 32, 0], b)
        T.gemm(a, b, c, policy=T.GemmWarpPolicy.FullRow)
"""
DIRECT = "T.copy(c, C[block * {rows}, 0])"
STAGED = "T.copy(c, staged)\nT.copy(staged, C[block * {rows}, 0])\n"


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize(
    ("ending", "rows", "width", "threads", "banded"),
    [
        (DIRECT, 64, 16, 128, True),
        (DIRECT, 192, 96, 384, True),
        (DIRECT, 48, 48, 96, True),
        (STAGED, 128, 192, 256, True),
        (STAGED, 64, 304, 128, True),
        (STAGED + "T.fill(c, 2)\nT.copy(c, staged)\nT.copy(staged, D[block * {rows}, 0])", 64, 64, 128, True),
        (STAGED + "T.copy(a, D[block * {rows}, 0])", 64, 64, 128, False),
        (STAGED + "D[block, 0] = staged[63 - block, 1]", 64, 64, 128, False),
        (DIRECT, 128, 64, 128, False),
    ],
)
def test_warps_store_their_own_rows_if_nothing_else_needs_them(run, ending, rows, width, threads, banded):
    a, b = whole(5 * rows - 21, 64, dtype=np.float16), whole(64, width, dtype=np.float16)
    body = [part.format(rows=rows, width=width) for part in (RESULT, ending)]
    check(run, body, 5, threads, A=a, B=b, C=nans((len(a), width - 8)), D=nans((len(a), width)))
    assert ("each warp stores its own rows" in messages(run)) == banded
