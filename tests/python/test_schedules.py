"""Every legal schedule of a loop gives the result of its statements in order, for any trip count."""

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from mutants import assert_each_is_needed
from programs import check, launch, messages, source, whole

START = """
    a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
    v, p = T.alloc_shared((64, 64), T.float16), T.alloc_shared((64, 64), T.float16)
    part, total = T.alloc_fragment((64, 64), T.float32), T.alloc_fragment((64, 64), T.float32)
    weight, top = T.alloc_fragment((64, 64), T.float16), T.alloc_fragment((64,), T.float32)
    count = T.alloc_var(T.int32)
    T.clear(total)
    for k in T.Pipelined(1, n + 1, num_stages=3):
        T.copy(A[0, k * 32], a)
        T.copy(B[k * 32, 0], b)
        T.gemm(a, b, part, clear_accum=True)
"""
LOOPS = {
    "promotion": """
        for i, j in T.Parallel(64, 64):
            total[i, j] += part[i, j] * S[k, i] * S[j, k] * S[Order[k], 0]
    """,
    "two products": """
        T.reduce_max(part, top, dim=1)
        if k % 2 == 0:
            for i, j in T.Parallel(64, 64):
                part[i, j] = -part[i, j]
        for i, j in T.Parallel(64, 64):
            weight[i, j] = T.max(part[i, j] - top[i], -4) + count
        count = (count + k) % 3
        T.copy(B[k * 16, 0], v)
        T.gemm(weight, v, total)
    """,
    "through shared memory and out": """
        for i, j in T.Parallel(64, 64):
            p[i, j] = T.min(T.max(part[i, j], -2), 2)
        T.gemm(p, p, total, transpose_A=True)
        T.gemm(a, b, total)
        T.atomic_add(S[k, 0], part)
    """,
    "a store to what was loaded": """
        T.fill(weight, 1)
        T.copy(weight[0:32, :], B[k * 32, 0])
        T.copy(A[0, 192], v)
        T.gemm(weight, v, total)
        for i, j in T.Parallel(64, 64):
            total[i, j] += part[i, j]
    """,
    "a load into a fragment": """
        T.copy(B[k * 8, 0], weight)
        T.sync_threads()
        for i, j in T.Parallel(64, 64):
            total[i, j] += part[i, j] * weight[i, j]
    """,
}


def kernel(name):
    body = "\n".join("    " + line.strip("\n")[4:] for line in LOOPS[name].splitlines())
    return [START + body, "T.copy(total, Y)"]


def operands(n):
    return {
        "A": whole(64, 256, dtype=np.float16),
        "B": whole(256, 64, dtype=np.float16),
        "S": whole(80, 64),
        "Order": whole(8, dtype=np.int32, low=0, high=63),
        "Y": nans((64, 64), np.float32),
        "n": n,
    }


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", LOOPS)
def test_a_schedule_changes_no_result(run, monkeypatch, name, seed):
    """Seed 0 takes the schedule that the model prefers."""
    monkeypatch.setenv("TLC_SCHEDULE_SEED", str(seed))
    for n in 0, 1, 2, 3, 6:
        check(run, kernel(name), **operands(n))
    (loop,) = run.program.schedules
    assert f"takes about {loop.cycles} cycles a step" in messages(run)


@pytest.mark.parametrize("name", ["promotion", "two products"])
def test_the_sanitizer_misses_no_deleted_wait(name):
    """Of the two tails of an unrolled loop, one does not run."""
    arguments = operands(6)
    assert_each_is_needed(source(kernel(name), **arguments), arguments, {"wgmma_wait": 2})


def test_stages_reach_a_load_into_a_fragment(run):
    body = """
        x, total = T.alloc_fragment((1024,), T.float32), T.alloc_fragment((1024,), T.float32)
        T.clear(total)
        for step in T.Pipelined(9, num_stages=3):
            T.copy(X[step, 0], x)
            for j in T.Parallel(1024):
                total[j] += x[j]
        T.copy(total, Y)
    """
    x, y = whole(9, 1024), nans(1024, np.float32)
    launch(run, body, X=x, Y=y)
    assert_close(y, x.sum(0), 0)
    assert "in a ring of 3 slots" in messages(run) or "one iteration ahead" in messages(run)


@pytest.mark.parametrize(
    ("steps", "remark"), [(2, "uses 2 of its 3 stages"), (2000, "is not persistent: it gains")]
)
def test_what_gets_shared_memory_depends_on_time(steps, remark):
    """A third stage fits only if the stores lie over the ring, and so the kernel cannot be persistent."""
    body = f"""
        a, b = T.alloc_shared((128, 96), T.float16), T.alloc_shared((96, 256), T.float16)
        total = T.alloc_fragment((128, 256), T.float32)
        T.clear(total)
        for k in T.Pipelined({steps}, num_stages=3):
            T.copy(A[0, 0], a)
            T.copy(B[0, 0], b)
            T.gemm(a, b, total)
        T.copy(total, Y)
    """
    tile = whole(256, 256, dtype=np.float16)
    program = tlc.compile(source(body, grid=999, threads=256, A=tile, B=tile, Y=tile), target="sm_90a")
    assert any(remark in one.message for one in program.diagnostics)


EPILOGUES = {
    "plain": "T.copy(total, Y[block * 128, 0])",
    "a fragment from before, and a loaded place": """
        for i, j in T.Parallel(128, 64):
            total[i, j] = T.max(total[i, j] + bias[j], -9) * S[0, j // 2] - T.abs(total[i, j])
        T.reduce_max(total, top, dim=1)
        for i, j in T.Parallel(128, 64):
            Y[place * 128 + i, j] = total[i, j] - top[i]
    """,
    "a tensor that the tile has read": "T.copy(total, S[block * 128, 0])",
}


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize(("steps", "tiles"), [(4, 1), (5, 2), (14, 7)])
@pytest.mark.parametrize("name", EPILOGUES)
def test_an_epilogue_runs_behind_the_next_tile(run, name, steps, tiles):
    body = f"""
        a, b = T.alloc_shared((128, 16), T.float16), T.alloc_shared((16, 64), T.float16)
        total = T.alloc_fragment((128, 64), T.float32)
        bias, top = T.alloc_fragment((64,), T.float32), T.alloc_fragment((128,), T.float32)
        place = Order[block]
        T.copy(S[block * 128, 0:64], bias)
        T.clear(total)
        for k in T.Pipelined({steps}, num_stages=8):
            T.copy(A[block * 128, k * 16], a)
            T.copy(B[k * 16, 0], b)
            T.gemm(a, b, total)
    """
    a, b = whole(tiles * 128, 256, dtype=np.float16), whole(256, 64, dtype=np.float16)
    order, y = np.arange(tiles, dtype=np.int32)[::-1].copy(), nans((tiles * 128, 64), np.float32)
    check(run, [body, EPILOGUES[name]], "n", 256, A=a, B=b, S=whole(*y.shape), Order=order, Y=y, n=tiles)
    refused = name == "a tensor that the tile has read"
    assert ("may use `S` too" if refused else "hides the last tile's epilogue") in messages(run)


def test_a_scale_is_read_ahead_once_for_its_group(run):
    body = """
        total = T.alloc_fragment((8, 2048), T.float32)
        T.clear(total)
        for k in T.Pipelined(3, num_stages=2):
            for i, j in T.Parallel(8, 2048):
                total[i, j] += S[i, (k * 2048 + j) // 1024] * (S[0, j // 512] if total[i, j] > 0 else 2)
        T.copy(total, Y)
    """
    check(run, body, S=whole(8, 7), Y=nans((8, 2048), np.float32))
    assert "does not read" not in messages(run)
    assert "S_next[128]" not in run.program.source


def test_a_load_runs_ahead_by_a_table_that_the_producer_brings(run):
    body = """
        a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
        table, total = T.alloc_shared((8,), T.int32), T.alloc_fragment((64, 64), T.float32)
        T.copy(Order, table)
        T.clear(total)
        for k in T.Pipelined(n, num_stages=3):
            T.copy(A[0, k * 32], a)
            T.copy(B[k * 32, 0], b)
            T.gemm(a, b, total)
            column = table[k]
            for i, j in T.Parallel(64, 64):
                total[i, j] += S[i, column]
        T.copy(total, Y)
    """
    check(run, body, **operands(5))
    assert "reads `S` one iteration ahead" in messages(run)
