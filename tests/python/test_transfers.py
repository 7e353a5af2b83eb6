"""Loads and stores take the fast path however they are spelt."""

import runpy

import numpy as np
import pytest

import tlc
from harness import ROOT, assert_close
from mutants import assert_each_is_needed
from programs import check, launch, messages, source, whole

PRODUCT = """
    a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
    total = T.alloc_fragment((64, 64), T.float32)
    T.copy(A, a)
    T.copy(B, b)
    T.gemm(a, b, total, clear_accum=True)
"""
EACH = "for i, j in T.Parallel(64, 64):\n    "


def factors():
    return {"A": whole(64, 32, dtype=np.float16), "B": whole(32, 64, dtype=np.float16)}


# Each ending, and what `explain` must say of it on Hopper.
ENDINGS = {
    EACH + "Y[n + i, j] = T.max(total[i, j], 0)": "stores by TMA",
    EACH + "if i < n: Y[i, j] = total[i, j]": "stores by TMA, unless",
    EACH + "if i < n and j <= n: Y[8 + i, j] = total[i, j] * 2": "stores by TMA, unless",
    EACH + "if n > 9: Y[i, j] = total[i, j]": "stores by TMA, unless",
    EACH + "if i % 3 != 1: Y[i, j] = total[i, j]": "goes through shared memory",
    EACH + "Y[Rows[i], j] = total[i, j]": "goes through shared memory",
    EACH + "T.atomic_add(Y[n + i, j], total[i, j])": "adds by TMA",
    EACH + "T.atomic_max(Y[i, j], total[i, j])": "stores without TMA",
    "T.atomic_add(Y[n, 0], total)": "adds by TMA",
    "for k in range(3):\n    T.atomic_add(Y[k * 8, 0], total)": "adds by TMA",
    "T.copy(total[0:64, 32:64], Y[n, 0])": "stores by TMA",
    "for k in range(2):\n    T.copy(total, Y[k * 64, 0])": "stores by TMA",
    "for k in range(3):\n    T.copy(total, Y[k * 8, 0])": "first waits for the earlier stores",
    "T.copy(total, Y[0, 0])\nT.atomic_add(Y[n, 0], total)": "first waits for the earlier stores",
}


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_product_leaves_by_its_layout(run, ending, dtype):
    rows = np.random.default_rng(0).permutation(100)[:64].astype(np.int32)
    for n in -70, -5, 0, 21, 64, 90:
        check(run, [PRODUCT, ending], **factors(), Y=whole(100, 64, dtype=dtype), Rows=rows, n=n)
    if run.target == "sm_90a":
        assert ENDINGS[ending] in messages(run)


SHARED_ENDINGS = {
    "T.atomic_add(Y[n, 0], tile)": "adds by TMA",
    "T.atomic_max(Y[n, 0], tile)": "stores without TMA",
    EACH + "if i < n: T.atomic_add(Y[8 + i, j], tile[i, j])": "adds by TMA, unless",
    EACH + "Y[n + i, j] = tile[i, j]": "stores by TMA",
    EACH + "Y[n + i, j] = tile[63 - i, j]": "writes `Y`",
}


@pytest.mark.parametrize("ending", SHARED_ENDINGS)
def test_a_shared_tile_leaves_by_tma(run, ending):
    load = "tile = T.alloc_shared((64, 64), T.float32)\nT.copy(X, tile)"
    for n in -5, 21, 90:
        check(run, [load, ending], X=whole(64, 64), Y=whole(100, 64), n=n)
    if run.target == "sm_90a":
        assert SHARED_ENDINGS[ending] in messages(run)


def test_a_missing_drain_is_reported():
    body = [PRODUCT, "for k in range(3):\n    T.copy(total, Y[k * 8, 0])"]
    arguments = factors() | {"Y": whole(100, 64)}
    assert_each_is_needed(source(body, **arguments), arguments, {"tma_store_drain": 0})


# Each loop leaves the sum of four tiles of X in `total`; the tiles' numbers follow it.
LOADS = {
    """
    at = T.alloc_var(T.int32, init=1)
    for k in T.Pipelined(4, num_stages=2):
        T.copy(X[at * 64, 0], tile)
        at = at * 2 % 7
        add()
    """: (1, 2, 4, 1),
    """
    at = T.alloc_var(T.int32)
    while at < Pages[0]:
        for k in T.Pipelined(2, num_stages=2):
            T.copy(X[(at + k) * 64, 0], tile)
            add()
        at += 2
    """: (0, 1, 2, 3),
    """
    for k in T.Pipelined(4, num_stages=3):
        for part in range(4):
            T.copy(X[Pages[k] * 64 + part * 16, 0], tile[part * 16 : part * 16 + 16, :])
        add()
    """: (3, 0, 5, 2),
}


@pytest.mark.parametrize("loop", LOADS)
def test_the_producer_repeats_what_leads_to_a_load(run, loop):
    start = """
        tile, total = T.alloc_shared((64, 64), T.float16), T.alloc_fragment((64, 64), T.float32)
        T.clear(total)
        def add():
            for i, j in T.Parallel(64, 64):
                total[i, j] += tile[i, j]
    """
    x, y = whole(6 * 64, 64, dtype=np.float16), np.zeros((64, 64), np.float32)
    launch(run, [start, loop, "T.copy(total, Y)"], X=x, Y=y, Pages=np.int32([3, 0, 5, 2]))
    assert_close(y, x.reshape(6, 64, 64)[list(LOADS[loop])].sum(0), 0)
    assert ("loads by TMA" in messages(run)) == (run.target == "sm_90a")


@pytest.mark.parametrize(
    "name",
    [
        "element_stores",
        "sliced_stores",
        "persistent",
        "while_loop",
        "running_index",
        "several_copies",
        "written_tensor",
        "tile_counter",
    ],
)
def test_an_edit_of_the_example_keeps_tma(name):
    kernel = runpy.run_path(str(ROOT / "tests/corpus/gemm_edits.py"))[name]
    program = tlc.compile(kernel, target="sm_90a", defines={"M": 4096, "N": 4096, "K": 4096})
    assert "tlc::tma_store" in program.source
    assert "cp_async" not in program.source


def test_fragments_that_are_never_live_together_share_the_budget():
    part = """
        total = T.alloc_fragment((128, 256), T.float32)
        T.clear(total)
        for k in T.Pipelined(4, num_stages=2):
            T.copy(A[0, k * 64], a)
            T.copy(B[k * 64, 0], b)
            T.gemm(a, b, total)
        T.copy(total, Y[{}, 0])
    """
    tiles = "a, b = T.alloc_shared((128, 64), T.float16), T.alloc_shared((64, 256), T.float16)"
    half = np.zeros((256, 256), np.float16)
    text = source([tiles, part.format(0), part.format(128)], threads=256, A=half, B=half, Y=half)
    remarks = "\n".join(one.message for one in tlc.compile(text, target="sm_90a").diagnostics)
    assert "loads by TMA" in remarks
    assert "spills" not in remarks


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    "store",
    [
        "Y[i, j] = total[i, j]",
        "Y[j, i] = total[i, j]",
        "Y[i, 2 * j] = total[i, j]",
        "Y[i, j] = T.cast(total[i, j], T.float16) * A[i, j]",
    ],
)
def test_narrowing_single_results_serialises_no_product(store):
    body = f"""
        a, b = T.alloc_shared((128, 64), T.float16), T.alloc_shared((64, 64), T.float16)
        total = T.alloc_fragment((128, 64), T.float32)
        T.clear(total)
        for k in T.Pipelined(64, num_stages=4):
            T.copy(A[0, 64 * k], a)
            T.copy(A[64 * k, 0], b)
            T.gemm(a, b, total)
        for i, j in T.Parallel(128, 64):
            {store}
    """
    a, y = np.zeros((4096, 4096), np.float16), np.zeros((256, 250), np.float16)
    program = tlc.compile(source(body, grid=999, threads=256, A=a, Y=y), target="sm_90a").program
    assert program.resources.warnings == ()
