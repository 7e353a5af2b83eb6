"""Random programs agree with the reference interpreter, and the interpreter agrees with NumPy."""

import re
import sys
from dataclasses import replace

import numpy as np
import pytest

from harness import BUILD, ROOT
from programs import source, whole

sys.path.append(str(ROOT))

from tools.fuzz.generator import generate
from tools.fuzz.reducer import reduce
from tools.fuzz.trial import UNDEFINED_STATUS, Bench

BENCH = Bench(BUILD / "bin")
SEEDS = range(45)
TOO_LARGE_FOR_AMPERE = {13}


@pytest.mark.parametrize("device", ["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", SEEDS)
def test_program_agrees(seed, device):
    outcome = replace(BENCH, device=device).compare(generate(seed))
    expected = "too large" if seed in TOO_LARGE_FOR_AMPERE else "agrees"
    assert outcome.verdict == expected, f"python -m tools.fuzz {seed} --device {device}\n{outcome.message}"


def test_programs_reach_the_fast_paths():
    texts = [BENCH.device_source(generate(seed), "sm_90a") for seed in SEEDS]
    for instruction in "tma_load", "tma_store", "mbarrier_wait", "wgmma", "mma", "cp_async", "shuffle_xor":
        assert sum(bool(re.search(rf"tlc::{instruction}\b", text)) for text in texts) >= 5, instruction


class FaultyBench(Bench):
    """Stands for a compiler that takes every fill of 7 for one of 8."""

    def run(self, *command, folder):
        if command[0] == "tlc":
            program = folder / "program.py"
            program.write_text(program.read_text().replace(", 7)", ", 8)"))
        return super().run(*command, folder=folder)


def test_a_wrong_result_is_found_and_reduced():
    needed = """
import tlc.language as T
@T.prim_func
def main(
    A0: T.Tensor(8, T.float32),  #@ {"name": "A0", "kind": "input", "dtype": "float32", "shape": [8]}
):
    with T.Kernel(1):
        f_1 = T.alloc_fragment(8, T.float32)
        T.fill(f_1, 7)
        T.copy(f_1, A0)
"""
    padded = needed.replace(
        "T.fill(f_1, 7)",
        """s_2 = T.alloc_shared(8, T.float32)
        T.copy(A0, s_2)
        for t3 in range(2):
            T.clear(s_2)
            T.fill(f_1, 7)""",
    )
    bench = FaultyBench(BENCH.binaries)
    outcome = bench.compare(padded)
    assert outcome.message == "wrong result\nA0[0] is 8.0, not 7.0; 8 of 8 elements differ"
    assert reduce(padded, outcome, bench) == needed


def interpret(folder, body, grid=1, **arrays):
    """Updates the arrays in place, and returns the exit status and the messages."""
    (folder / "program.py").write_text(source(body, grid, threads=32, **arrays))
    options = []
    for name, array in arrays.items():
        array.tofile(folder / name)
        options += ["--in", f"{name}={name}", "--out", f"{name}={name}"]
    result = BENCH.run("tlc-interpret", "program.py", "--exact", *options, folder=folder)
    for name, array in arrays.items():
        array.flat = np.fromfile(folder / name, array.dtype)
    return result


def test_interpreter_computes_tiles(tmp_path):
    a, b = whole(10, 5, dtype=np.float16), whole(10, 7, dtype=np.float16)
    sums, peaks = whole(5, 7), whole(7)
    body = """
        a, b = T.alloc_shared((4, 5), T.float16), T.alloc_shared((4, 7), T.float16)
        c, m = T.alloc_fragment((5, 7), T.float32), T.alloc_fragment(7, T.float32)
        for k in T.Pipelined(3, num_stages=2):
            T.copy(A[k * 4, 0], a)
            T.copy(B[k * 4, 0], b)
            T.gemm(a, b, c, transpose_A=True, clear_accum=k == 0)
        T.reduce_absmax(c, m, dim=0)
        T.cumsum(c, dim=1, reverse=True)
        T.copy(c, Sums)
        T.copy(m, Peaks)
    """
    assert interpret(tmp_path, body, A=a, B=b, Sums=sums, Peaks=peaks) == (0, "")
    product = a.T.astype(np.float32) @ b
    np.testing.assert_array_equal(sums, product[:, ::-1].cumsum(1)[:, ::-1])
    np.testing.assert_array_equal(peaks, abs(product).max(0))


def test_interpreter_runs_threads_in_lockstep(tmp_path):
    x, count = whole(32, dtype=np.int32, low=-99, high=99), np.zeros(1, np.int32)
    want = np.roll(x, -1) // -7 + np.arange(32) % 3
    body = """
        t = T.get_thread_binding()
        X[t] = X[(t + 1) % 32] // -7
        for _ in range(t % 3):
            X[t] += 1
        Count[0] += 100
        T.atomic_add(Count[0], 1)
    """
    assert interpret(tmp_path, body, X=x, Count=count) == (0, "")
    np.testing.assert_array_equal(x, want)
    assert count == 132


@pytest.mark.parametrize(
    ("statement", "grid", "problem"),
    [
        ("T.copy(s, X)", 1, "s[0] is read before it is written"),
        ("s[T.int32(X[0]) + 4] = 1", 1, "s[4] is out of bounds"),
        ("X[0] = t", 1, "X[0] has a clash between two threads or iterations"),
        ("for i in T.Parallel(3): X[i] = X[i + 1]", 1, "X[1] has a clash between two threads or iterations"),
        ("X[0] = block", 2, "X[0] has a clash between two blocks"),
        ("X[1] = T.atomic_add(X[0], 1, return_prev=True)", 1, "X[0] has a clash"),
        ("for i in T.Parallel(4): X[i] = t", 1, "a value that depends on the thread"),
        ("for i in T.Parallel(4): v += i", 1, "v[] is read before it is written"),
        ("T.fill(s, 0.1); T.cumsum(s)", 1, "depends on the order of its terms"),
        ("X[0] = X[3] * 0.1", 1, "this product is rounded"),
    ],
)
def test_interpreter_flags_undefined_programs(tmp_path, statement, grid, problem):
    prelude = "t = T.get_thread_binding()\ns = T.alloc_shared(4, T.float32)\nv = T.alloc_var(T.int32)"
    status, text = interpret(tmp_path, [prelude, statement], grid, X=np.arange(4, dtype=np.float32))
    assert status == UNDEFINED_STATUS
    assert re.search(rf"program.py:8:\d+: error: undefined: .*{re.escape(problem)}", text), text
