"""What tlc asks of a GPU's driver: when it starts it, and what it does without pools or dependent launch."""

import os
import shutil
import sys

import pytest

import tlc
from harness import BUILD, ROOT, output_of
from machines import AXPY, STAND_INS, command, machine, needs_stand_ins, python

WORK_ON_THE_HOST = """
import ctypes, os, numpy as np, tlc
from axpy import axpy

x, y = np.ones(8, np.float32), np.ones(8, np.float32)
axpy(2.0, x, y)
assert y.tolist() == [3] * 8 and tlc.ops.softmax(x[None]).tolist() == [[0.125] * 8]
kernel = tlc.compile(axpy)
print(kernel.target, tlc.multiprocessor_count(), tlc.gpu_count())
if tlc.has_nvrtc() and kernel.target.startswith("sm_"):
    assert kernel.binary
"""

FORK_AND_START = """
if os.fork() == 0:
    os._exit(ctypes.CDLL({library!r}).{start}(0))
print("child:", os.waitstatus_to_exitcode(os.wait()[1]))
"""
START_CUDA = FORK_AND_START.format(library="libcuda.so.1", start="cuInit")


@needs_stand_ins
@pytest.mark.parametrize(
    ("capability", "target"),
    [(86, "sm_86"), (90, "sm_90a"), (103, "sm_100f"), (110, "sm_103"), (121, "sm_120f"), (61, "sm_90a")],
)
def test_the_first_gpu_is_the_default_and_fork_still_works(capability, target):
    environment = machine(capability, STAND_IN_MULTIPROCESSORS=46, CUDA_CACHE_DISABLE=0, TLC_CACHE_MB=0)
    assert python(WORK_ON_THE_HOST + START_CUDA, environment) == f"{target} 46 2\nchild: 0\n"


@needs_stand_ins
def test_the_same_on_amd_whose_first_gpu_runs_no_target():
    script = WORK_ON_THE_HOST + FORK_AND_START.format(library="libamdhip64.so.6", start="hipInit")
    environment = machine(CUDA_VISIBLE_DEVICES="", TLC_HIP=STAND_INS / "libamdhip64.so.6")
    assert python(script, environment) == "sm_90a 304 2\nchild: 0\n"


@needs_stand_ins
def test_a_started_driver_is_asked_directly_and_its_forks_can_simulate():
    script = f"""
import ctypes, os, sys, tlc
assert ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
print(tlc.gpu_count(), flush=True)
if os.fork() == 0:
    exec({WORK_ON_THE_HOST!r})
    try:
        tlc._native.Device.holding((2, 0))
    except tlc.Error as error:
        print(error)
    sys.exit()
os.wait()
"""
    count, facts, error = python(script, machine(86)).splitlines()
    assert (count, facts) == ("2", "sm_86 132 2")
    assert "forked after its parent had used a GPU" in error


@needs_stand_ins
def test_gpus_that_are_hidden_later_are_not_counted():
    script = "import os, tlc\nprint(tlc.gpu_count())\nos.environ['CUDA_VISIBLE_DEVICES'] = ''\n"
    assert python(script + "print(tlc.gpu_count())", machine(TLC_HIP="absent")) == "2\n0\n"


@needs_stand_ins
def test_a_library_that_was_copied_alone_still_finds_the_gpu(tmp_path):
    for file in "bin/tlc", "lib/libtlc.so":
        (tmp_path / file).parent.mkdir()
        shutil.copy(BUILD / file, tmp_path / file)
    assert '"sm_86"' in output_of(tmp_path / "bin/tlc", "compile", AXPY, "--emit=manifest", env=machine(86))


@needs_stand_ins
def test_an_unsupported_gpu_leaves_the_simulator():
    assert "simulator" in command(machine(61), "run", AXPY, "-DN=8", "-Da=2")


@needs_stand_ins
@pytest.mark.nvrtc
def test_a_gpu_without_pools_runs_a_program_with_scratch():
    words = ROOT / "kernels" / "matmul.py", "--kernel=matmul", "-DN=64", "-DK=1024", "-Dsplits=2"
    assert "Stand-in (GPU 0)" in command(
        machine(STAND_IN_POOLS=0), "run", *words, "-DM=8", "-Dbatch=1", "--device=gpu"
    )


@needs_stand_ins
@pytest.mark.parametrize(
    ("target", "driver"),
    [
        pytest.param("sm_90a", "cuda", marks=pytest.mark.nvrtc),
        pytest.param("gfx942", "amdhip64", marks=pytest.mark.hiprtc),
    ],
)
def test_so_does_an_exported_launcher(tmp_path, target, driver):
    words = ROOT / "kernels" / "matmul.py", "--kernel=matmul", "-DN=64", "-DK=1024", "-Dsplits=2"
    command(machine(), "export", *words, f"--target={target}", "-Dblock_N=64", "-Dblock_K=32", "-o", tmp_path)
    (tmp_path / "calls.cpp").write_text("""
#include "matmul.h"
#include "tests/runtime/StandInDriver.h"
#include <cstdio>
int main() {
  int gpu = 0;
  auto& log = tlc::test::driverLog();
  log.contexts.push_back(&gpu);
  log.device = 1; // Of AMD's two, the one that runs a target.
  matmul_module module;
  auto tensor = [](long number) { return (void*)(number << 40); };
  if (matmul_load(&module) || matmul_launch(&module, tensor(1), tensor(2), tensor(3), 1, 8, nullptr))
    return 1;
  std::printf("%zu %d %zu", log.launches.size(), log.synchronizations, log.allocations.size());
}""")
    output_of("cc", "-c", "matmul.c", cwd=tmp_path)
    includes = "-I", ROOT, "-I", ROOT / "include"
    output_of(
        "c++", "-std=c++20", *includes, "calls.cpp", "matmul.o", "-L", STAND_INS, f"-l{driver}", cwd=tmp_path
    )
    assert output_of(tmp_path / "a.out", env=machine(STAND_IN_POOLS=0)) == "2 1 0"


@pytest.mark.gpu
def test_a_real_driver_starts_in_a_child_after_work_on_the_host():
    import torch

    facts, child = python(WORK_ON_THE_HOST + START_CUDA, os.environ | {"TLC_CACHE_MB": "0"}).splitlines()
    target = tlc._native.Device.holding((2, 0)).default_target()
    multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count
    assert (facts, child) == (f"{target} {multiprocessors} {torch.cuda.device_count()}", "child: 0")


SPLIT_PRODUCTS_IN_A_GRAPH = """
import torch, tlc
from tlc.kernels.matmul import matmul

a, b = (torch.randint(-2, 3, shape, device="cuda").half() for shape in ((1, 50, 1024), (1, 1024, 64)))
kernel = tlc.compile(matmul, defines={"N": 64, "K": 1024, "splits": 2})
assert len(kernel.launches) == 2 and torch.equal(kernel(a, b), a @ b)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    first, second = kernel(a, b), kernel(-a, b)
for _ in range(3):
    a.copy_(torch.randint_like(a, -2, 3))
    graph.replay()
    assert torch.equal(kernel(2 * a, b), 2 * a @ b)
    assert torch.equal(first, a @ b) and torch.equal(second, -a @ b)
print("launch_dependents" in kernel.ptx)
"""


@pytest.mark.gpu
@pytest.mark.parametrize("setting", ["0", "1"])
def test_a_graph_replays_scratch_with_and_without_dependent_launch(setting):
    overlaps = setting == "1" and tlc._native.Device.automatic().runs("sm_90a")
    environment = os.environ | {"TLC_DEPENDENT_LAUNCH": setting}
    assert output_of(sys.executable, "-c", SPLIT_PRODUCTS_IN_A_GRAPH, env=environment).endswith(
        f"{overlaps}\n"
    )
