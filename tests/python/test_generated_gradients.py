"""The gradients of random programs agree with finite differences, and a wrong one is found and reduced."""

import sys
from dataclasses import replace

import pytest

from harness import BUILD, ROOT

sys.path.append(str(ROOT))

from tools.fuzz.gradients.draft import Form
from tools.fuzz.gradients.generator import count_forms, generate
from tools.fuzz.gradients.reducer import reduce
from tools.fuzz.gradients.trial import DIFFERS, GradientBench

BENCH = GradientBench(BUILD, device="")
SEEDS = range(60)


@pytest.mark.parametrize("seed", SEEDS)
def test_gradient_agrees(seed):
    outcome = BENCH.compare(generate(seed))
    assert outcome.verdict == "agrees", f"python -m tools.fuzz --gradients {seed}\n{outcome.message}"


@pytest.mark.parametrize("device", ["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", range(6))
def test_compiled_gradient_agrees(seed, device):
    outcome = replace(BENCH, device=device, targets=["sm_90a"]).compare(generate(seed))
    assert outcome.verdict == "agrees", outcome.message


def test_the_seeds_use_every_form():
    assert set(count_forms(SEEDS)) == set(Form)


WRONG = """# --gradient=X1
import tlc
import tlc.language as T

M = 3
N = 4

@tlc.jit
def generated(
    X1: T.Tensor((M, N), T.float64),
):
    Y2 = T.empty((M, N), T.float64)
    with T.Kernel(1, threads=32) as b:
        f3 = T.alloc_fragment((3, 4), T.float64)
        T.copy(X1, f3)
        T.cumsum(f3, dim=1)
        for i, j in T.Parallel(3, 4):
            Y2[i, j] = T.sin(f3[i, j] + T.stop_gradient(X1[i, j]))
    return Y2
"""


def test_a_wrong_gradient_is_found_and_reduced():
    outcome = BENCH.compare(WRONG)
    assert (outcome.verdict, outcome.message.partition("\n")[0]) == ("fails", DIFFERS)
    reduced = reduce(WRONG, outcome, BENCH)
    assert "Y2[i, j] = T.stop_gradient(X1[i, j])" in reduced
    assert "f3" not in reduced
