"""What a producer runs ahead: gathers, tables, tickets, and loads of what the kernel itself writes."""

import numpy as np
import pytest

from harness import assert_close, nans, random
from mutants import assert_each_is_needed
from programs import check, launch, messages, source, whole

START = """
    a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
    total = T.alloc_fragment((64, 64), T.float32)
    T.clear(total)
"""
STEP = "T.copy(B[k * 32, 0], b); T.gemm(a, b, total)"
LOOP = f"for k in T.Pipelined(5, num_stages=3): T.copy(A[{{}}, k * 32], a); {STEP}"
GATHER = f"""
    for k in T.Pipelined(5, num_stages=3):
        {{}}
        for i, j in T.Parallel(64, 32):
            a[i, j] = A[{{}}, k * 32 + j]
        {{}}
        {STEP}
"""
TABLE = "rows = T.alloc_shared((64,), T.int32)"
BY_TMA, BY_WARPGROUP = "loads by TMA from a producer", "loads by cp.async from a producer"
LENT = "the producer waits here for what the consumers have written"

# Each kernel, what `explain` must say of it on Hopper, and whether the producer needs a loan.
KERNELS = {
    "gather": ([GATHER.format("", "Rows[i]", "")], BY_WARPGROUP, False),
    "gather by a loaded table": (
        [TABLE, "T.copy(Rows[0:64], rows)", GATHER.format("", "rows[i]", "")],
        BY_WARPGROUP,
        False,
    ),
    "gather by a table of each step": (
        [TABLE, GATHER.format("T.copy(Rows[k * 8 : k * 8 + 64], rows)", "rows[i]", "")],
        BY_WARPGROUP,
        False,
    ),
    "gather by a computed table": (
        [
            TABLE,
            "for i in T.Parallel(64): rows[i] = Rows[i] // 2",
            GATHER.format("", "rows[i]", ""),
            "for i in T.Parallel(64): rows[i] = 7",
            "T.copy(rows, Rows[64:128])",
        ],
        BY_WARPGROUP,
        True,
    ),
    "gather by a variable": (
        ["first = T.alloc_var(T.int32)", GATHER.format("", "first + i", "first += 3")],
        BY_WARPGROUP,
        False,
    ),
    "corner from a computed table": (
        [TABLE, "for i in T.Parallel(64): rows[i] = Rows[63 - i] // 2", LOOP.format("rows[k]")],
        BY_TMA,
        True,
    ),
    "corner that is overwritten afterwards": ([LOOP.format("Rows[k]"), "T.clear(Rows)"], BY_TMA, True),
    "source written before": (["T.fill(A[8:40, :], 2)", LOOP.format("0")], BY_TMA, True),
    "source written elsewhere": (["T.fill(A[0:8, :], 2)", LOOP.format("8")], BY_TMA, False),
    "source written afterwards": ([LOOP.format("0"), "T.fill(A, 2)"], BY_TMA, False),
    "source written behind the loads": (
        [LOOP.format("0") + "; T.fill(A[0:64, k * 32 : k * 32 + 32], 1)"],
        BY_TMA,
        False,
    ),
    "source written ahead of the loads": (
        [LOOP.format("0") + "; T.fill(A[0:64, k * 32 + 32 : k * 32 + 64], 1)"],
        "the loop may first write the same elements of `A` on line",
        False,
    ),
    "source stored by TMA in each round": (
        [
            f"""
            for turn in range(3):
                {LOOP.format("0")}
                for i, j in T.Parallel(64, 64):
                    A[i, turn * 32 + j] = T.min(T.max(total[i, j], -2), 2)
            """
        ],
        BY_TMA,
        True,
    ),
}


def operands():
    return {
        "A": whole(128, 192, dtype=np.float16),
        "B": whole(160, 64, dtype=np.float16),
        "Rows": whole(128, dtype=np.int32, low=0, high=63),
        "Y": nans((64, 64), np.float32),
    }


@pytest.mark.parametrize("name", KERNELS)
def test_loads_run_ahead_of_what_they_may(run, name):
    statements, remark, is_lent = KERNELS[name]
    check(run, [START, *statements, "T.copy(total, Y)"], **operands())
    if run.target == "sm_90a":
        assert remark in messages(run)
        assert (LENT in messages(run)) == is_lent


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("gather", {"mbarrier_wait": 0, "fence_proxy_async": 0}),
        ("gather by a computed table", {"mbarrier_wait": 1}),
        ("source written before", {"tma_store_drain": 0}),
        ("source stored by TMA in each round", {"tma_store_drain": 0}),
    ],
)
def test_the_sanitizer_misses_no_deleted_hand_off(name, calls):
    arguments = operands()
    assert_each_is_needed(
        source([START, *KERNELS[name][0], "T.copy(total, Y)"], **arguments), arguments, calls
    )


TICKETS = f"""
    ticket = T.alloc_shared((1,), T.int32)
    a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
    total = T.alloc_fragment((64, 64), T.float32)
    while True:
        if T.get_thread_binding() == 0:
            ticket[0] = T.atomic_add(Counter[0], 1, return_prev=True)
        tile = ticket[0]
        if tile >= 7:
            break
        {{}}
        {LOOP.format("tile * 64")}
        T.copy(total, Y[tile * 64, 0])
"""


@pytest.mark.parametrize(
    ("start", "remark"), [("T.clear(total)", "is drawn ahead"), ("T.copy(Y[tile * 64, 0], total)", LENT)]
)
def test_tiles_are_drawn_from_a_counter(run, start, remark):
    """Only a kernel that reads none of its own results cannot tell when its ticket was drawn."""
    a, b = whole(7 * 64, 160, dtype=np.float16), whole(160, 64, dtype=np.float16)
    y, counter = np.zeros((7 * 64, 64), np.float32), np.zeros(1, np.int32)
    launch(run, TICKETS.format(start), grid=2, A=a, B=b, Y=y, Counter=counter)
    assert_close(y, a.astype(np.float32) @ b, 0)
    assert counter[0] == 9
    if run.target == "sm_90a":
        assert remark in messages(run)
        assert BY_TMA in messages(run)


CLUSTERED = """
    with T.Kernel(columns, rows, threads=128, cluster={}) as (x, y):
        T.use_swizzle(2)
        a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
        total = T.alloc_fragment((64, 64), T.float32)
        T.clear(total)
        for k in T.Pipelined({}, num_stages=2):
            T.copy(A[y * 64, k * 32], a)
            T.copy(B[k * 32, x * 64], b)
            T.gemm(a, b, total)
        T.atomic_add(Y[y * 64, x * 64], total)
        if T.get_thread_binding() == 0:
            T.atomic_add(Count[0], 1)
"""


@pytest.mark.parametrize(
    ("cluster", "steps", "blocks"),
    [(2, "3", 2), ((1, 2), "3", 2), ((2, 2), "3", 4), ((4, 2), "3", 8), ((2, 2), "1 + y", 2), (3, "3", 1)],
)
def test_a_cluster_pads_the_grid_and_shares_loads(run, cluster, steps, blocks):
    columns, rows = 3, 3
    a, b = whole(rows * 64, 96, dtype=np.float16), whole(96, columns * 64, dtype=np.float16)
    y, count = random().integers(-9, 9, (256, 256)).astype(np.float32), np.zeros(1, np.int32)
    seen = np.arange(96) // 32 < (3 if steps == "3" else 1 + np.arange(rows * 64)[:, None] // 64)
    want = y + np.pad((a * seen).astype(np.float32) @ b, (0, 64))
    launch(run, CLUSTERED.format(cluster, steps), A=a, B=b, Y=y, Count=count, columns=columns, rows=rows)
    assert_close(y, want, 0)
    assert count[0] == columns * rows
    if run.target == "sm_90a":
        assert (f", {blocks})(" in run.program.source.split("CLUSTER_KERNEL")[-1][:60]) or blocks == 1
        assert ("is shared by a cluster" in messages(run)) == (blocks > 1)
    else:
        assert "blocks share no loads" in messages(run)
