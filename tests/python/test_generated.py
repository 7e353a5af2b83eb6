"""Random programs agree with the reference interpreter; the fuzzer finds and reduces those that do not."""

import itertools
import re
import sys
from dataclasses import replace

import numpy as np
import pytest

from harness import BUILD, ROOT

sys.path.append(str(ROOT))

from tools.fuzz.arguments import GUARD_BYTES, Arguments
from tools.fuzz.forms import Form
from tools.fuzz.generator import count_forms, generate
from tools.fuzz.launcher import TOO_SLOW
from tools.fuzz.reducer import reduce
from tools.fuzz.trial import OVER_A_LIMIT, Bench

BENCH = Bench(BUILD)
DEVICES = ["sim", pytest.param("gpu", marks=pytest.mark.gpu)]
SEEDS = range(45)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("seed", SEEDS)
def test_program_agrees(seed, device):
    outcome = replace(BENCH, device=device).compare(generate(seed))
    if outcome.verdict == "too large":  # One program in fifty is; the next test limits their number.
        pytest.skip(outcome.message)
    assert outcome.verdict == "agrees", f"python -m tools.fuzz {seed} --device {device}\n{outcome.message}"


def test_programs_reach_the_fast_paths():
    texts = [BENCH.device_source(generate(seed), "sm_90a") for seed in SEEDS]
    assert sum(bool(OVER_A_LIMIT.search(text)) for text in texts) <= 3
    for instruction in "tma_load", "tma_store", "mbarrier_wait", "wgmma", "mma", "cp_async", "shuffle_xor":
        assert sum(bool(re.search(rf"tlc::{instruction}\b", text)) for text in texts) >= 5, instruction


@pytest.mark.parametrize(
    ("instruction", "word"),
    [
        ("mma_sparse", "T.gemm_sp"),
        ("wgmma_sparse", "T.gemm_sp"),
        ("tma_load_pixels", "T.im2col"),
        ("unpack", "T.uint4"),
        ("pack", "T.uint4"),
        ("cp_async_arrive", "T.Pipelined"),
        ("mbarrier_arrive_in", "cluster="),
    ],
)
def test_programs_reach_the_rare_instructions(instruction, word):
    programs = (program for program in map(generate, range(300)) if word in program)
    assert any(re.search(rf"tlc::{instruction}\b", BENCH.device_source(one, "sm_90a")) for one in programs)


def test_programs_of_128_rows_agree_in_tensor_memory():
    bench = replace(BENCH, targets=["sm_100f"])
    programs = (generate(seed, rows=128) for seed in SEEDS)
    reaching = (one for one in programs if "tlc::tcgen05_mma" in bench.device_source(one, "sm_100f"))
    assert [bench.compare(one).verdict for one in itertools.islice(reaching, 8)] == ["agrees"] * 8


def test_programs_use_every_form():
    uses = count_forms(range(300))
    assert [form for form in Form if uses[form] < 3] == []


class FaultyBench(Bench):
    """Stands for a compiler that takes every fill of 7 for one of 8."""

    def launch(self, source, arguments, target):
        return super().launch(source.replace(", 7)", ", 8)"), arguments, target)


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
    bench = FaultyBench(BENCH.build)
    outcome = bench.compare(padded)
    assert outcome.message == "wrong result\nA0[0] is 8.0, not 7.0; 8 of 8 elements differ"
    assert reduce(padded, outcome, bench) == needed


PLACED = """
import tlc.language as T
n0 = T.dynamic("N0")  #@ {"name": "N0", "kind": "size", "value": 8}
@T.prim_func
def main(
    A1: T.Tensor(n0, T.int32),  #@ {"name": "A1", COMMON}
    A2: T.Tensor(8, T.int32),  #@ {"name": "A2", COMMON, "offset": 1, "strides": [2]}
):
    with T.Kernel(1):
        T.copy(A1[0:8], A2)
""".replace("COMMON", '"kind": "input", "dtype": "int32", "shape": [8], "memory": "A"')


@pytest.mark.parametrize("device", DEVICES)
def test_arguments_are_placed_as_described(device):
    arguments = Arguments(PLACED)
    assert not arguments.defines
    want = arguments.memory.copy()
    words = want[GUARD_BYTES:].view(np.int32)
    words[1:17:2] = words[:8].copy()
    np.testing.assert_array_equal(replace(BENCH, device=device).launch(PLACED, arguments, "sm_80"), want)


def test_a_store_between_elements_is_found():
    arguments = Arguments(PLACED)
    spoilt = arguments.memory.copy()
    spoilt[GUARD_BYTES + 4 * 10] = 0
    assert arguments.difference(spoilt, arguments.memory).startswith("a store outside every tensor")


def test_a_hang_ends_only_its_own_launch():
    endless = PLACED.replace("T.copy(A1[0:8], A2)", "while A1[0] < 9: A2[1] = 0")
    assert replace(BENCH, seconds=1).launch(endless, Arguments(endless), "sm_80") == TOO_SLOW
    assert BENCH.compare(PLACED).verdict == "agrees"
