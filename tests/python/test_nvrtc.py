"""The oldest NVRTC that the manual promises, the choice among several, and code that a driver can load."""

import json
import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tlc
from harness import ROOT
from machines import (
    AXPY,
    OLDEST_NVRTC,
    OLDEST_WHEEL,
    command,
    machine,
    needs_oldest_nvrtc,
    needs_stand_ins,
    python,
)
from programs import source
from test_targets import CHECKS, checked_programs

pytestmark = [pytest.mark.nvrtc, needs_oldest_nvrtc, needs_stand_ins]

RUN = "run", AXPY, "-DN=8", "-Da=2", "--device=gpu"
PAIRED = {"N": 512, "K": 256, "paired": True}

ASSEMBLE = """
import json, sys, tlc

def outcome(path):
    try:
        return tlc.load(path).binary[:4].decode()
    except tlc.Error as error:
        return str(error)

print(json.dumps([outcome(path) for path in sys.argv[1:]]))
"""


def assembled_by_the_oldest(programs, folder):
    paths = [folder / f"{index}.tlc" for index in range(len(programs))]
    for program, path in zip(programs, paths, strict=True):
        program.save(path, binaries=False, general=False)
    return json.loads(python(ASSEMBLE, machine(TLC_NVRTC=OLDEST_NVRTC), *paths))


@pytest.fixture
def nvrtc_13():
    """The file of the NVRTC that is taken by default."""
    found = re.search(r"NVRTC, .*\n +13\.\d+, (.*): ", command(machine(), "doctor"))
    return found[1] if found else pytest.skip("needs NVRTC 13")


@pytest.fixture
def no_other_nvrtc_12(monkeypatch):
    for variable in "TLC_NVRTC", "CUDA_HOME", "VIRTUAL_ENV":
        monkeypatch.delenv(variable, raising=False)
    if "cannot load the code" not in command(machine(cuda=12040), "doctor"):
        pytest.skip("needs a machine with NVRTC 13 alone")


@pytest.mark.parametrize(
    ("name", "target"),
    [(name, "sm_90a") for name in CHECKS]
    + [(name, "sm_89") for name in ("matmul_fp8", "sparse", "quantized", "attention")],
)
def test_the_oldest_compiles_shipped_kernels(name, target, tmp_path):
    programs = checked_programs(name, target)
    later = {("sparse_matmul", "sm_90a"): "12.2", ("matmul", "sm_89"): "12.4"}
    for op, outcome in zip(programs, assembled_by_the_oldest([*programs.values()], tmp_path), strict=True):
        if release := later.get((op, target)):
            assert re.fullmatch(f".*cannot compile .* needs NVRTC {release}, and .* is 12.0; set .*", outcome)
        else:
            assert outcome == "\x7fELF"


def test_the_oldest_compiles_clusters(tmp_path):
    kernel = tlc.compile(ROOT / "kernels" / "matmul.py", kernel="matmul", defines=PAIRED, target="sm_90a")
    assert "tma_multicast" in kernel.source
    assert assembled_by_the_oldest([kernel], tmp_path) == ["\x7fELF"]


def test_the_oldest_compiles_reductions_across_a_cluster(tmp_path):
    path, defines = ROOT / "kernels" / "rows.py", {"width": 1000, "parts": 2}
    kernels = [
        tlc.compile(path, kernel="softmax", defines=defines | {"rows": rows}, target="sm_90a")
        for rows in (1, 4)
    ]
    assert "send_shared<16>" in kernels[1].source
    assert assembled_by_the_oldest(kernels, tmp_path) == ["\x7fELF"] * 2


@pytest.mark.usefixtures("no_other_nvrtc_12")
def test_an_older_driver_gets_nvrtc_12():
    older, newer = (machine(cuda=cuda, CUDA_HOME=OLDEST_WHEEL) for cuda in (12040, 99000))
    assert (
        f"12.0, {OLDEST_NVRTC}: the first that was found whose code the driver, for CUDA 12.4, can load"
        in (command(older, "doctor"))
    )
    assert "Stand-in" in command(older, *RUN)
    assert "can load" in command(newer, "doctor")


@pytest.mark.usefixtures("no_other_nvrtc_12")
def test_without_one_it_compiles_and_says_what_a_launch_needs():
    older = machine(cuda=12040)
    problem = r"the driver is for CUDA 12.4, and cannot load .* NVRTC 13.*pip install nvidia-cuda-nvrtc-cu12"
    assert re.search(r"missing  NVRTC.*\n *" + problem, command(older, "doctor"))
    assert re.search(problem, command(older, *RUN, status=1))
    assert ".target sm_90a" in command(older, "compile", AXPY, "--emit=ptx")


@pytest.mark.usefixtures("no_other_nvrtc_12")
def test_folders_are_searched_in_the_documented_order(tmp_path):
    toolkit, environment, on_path = tmp_path / "toolkit", tmp_path / "environment", tmp_path / "on_path"
    (environment / "lib" / "python3.11").mkdir(parents=True)
    for wheel in toolkit, environment / "lib" / "python3.11" / "site-packages", on_path:
        wheel.symlink_to(OLDEST_WHEEL.resolve())

    def loaded(**variables):
        script = f"import sys; sys.path.append({str(on_path)!r}); import tlc; tlc.has_nvrtc()"
        trace = python(script, machine(cuda=12040, LD_DEBUG="libs", **variables))
        return re.search(f"calling init: {re.escape(str(tmp_path))}/(\\w+)/.*libnvrtc.so.12", trace)[1]

    assert loaded(CUDA_HOME=toolkit, VIRTUAL_ENV=environment) == "toolkit"
    assert loaded(VIRTUAL_ENV=environment) == "environment"
    assert loaded() == "on_path"


def test_two_releases_share_no_entry_of_the_cache(nvrtc_13, tmp_path):
    for library, release in (OLDEST_NVRTC, "12.0"), (nvrtc_13, "13."):
        ptx = command(machine(TLC_NVRTC=library, TLC_CACHE_DIR=tmp_path), "compile", AXPY, "--emit=ptx")
        assert f"release {release}" in ptx


@pytest.mark.parametrize("capability", [100, 103, 110, 121, 130])
def test_a_gpu_that_is_newer_than_nvrtc_runs(capability):
    assert "Stand-in" in command(machine(capability, TLC_NVRTC=OLDEST_NVRTC), *RUN)


@pytest.mark.parametrize("capability", [100, 103, 120, 121])
def test_family_targets_need_nvrtc_and_a_driver_of_12_9(capability, nvrtc_13):
    def default(nvrtc, cuda=99000):
        manifest = command(machine(capability, cuda, TLC_NVRTC=nvrtc), "compile", AXPY, "--emit=manifest")
        return json.loads(manifest)["target"]

    family = f"sm_{capability // 10}0f"
    assert default(nvrtc_13) == family
    assert default(OLDEST_NVRTC) == default(nvrtc_13, cuda=12080) == f"sm_{capability}"
    assert "Stand-in" in command(machine(capability, TLC_NVRTC=nvrtc_13), *RUN)
    error = command(machine(capability, TLC_NVRTC=OLDEST_NVRTC), *RUN, f"--target={family}", status=1)
    assert f"NVRTC 12.0 cannot compile for {family}, which needs NVRTC 12.9" in error
    assert f"cannot run code for {family}" in command(machine(110), *RUN, f"--target={family}", status=1)


LAUNCH = """
import sys, tlc
from tlc._native import Tensor

x, y = (Tensor(address, (8,), (), "float32", (2, 0)) for address in (1 << 40, 1 << 41))
try:
    tlc.load(sys.argv[1]).native.launch([2.0, x, y], [], 0)
except tlc.Error as error:
    print(error)
"""


def saved(folder, target, nvrtc):
    path = folder / f"{target}.tlc"
    command(machine(TLC_NVRTC=nvrtc), "compile", AXPY, f"--target={target}", "--emit=program", "-o", path)
    return path


def test_what_is_saved_for_such_a_gpu_runs_without_nvrtc(tmp_path):
    path = saved(tmp_path, "sm_121", OLDEST_NVRTC)
    assert python(LAUNCH, machine(121, TLC_NVRTC="absent"), path) == ""
    (warning,) = tlc.load(path).resources.warnings
    assert "NVRTC 12.0 is older than sm_121" in warning


def test_a_saved_program_is_compiled_again_for_an_older_driver(nvrtc_13, tmp_path):
    path = saved(tmp_path, "sm_80", nvrtc_13)
    for capability in 80, 90:
        assert python(LAUNCH, machine(capability, 12040, TLC_NVRTC=OLDEST_NVRTC), path) == ""
    error = python(LAUNCH, machine(80, 12040, TLC_NVRTC="absent"), path)
    assert "cannot load NVRTC" in error
    assert "saved with the code of NVRTC 13" in error


def test_the_oldest_does_without_vector_atomics(tmp_path):
    body = "for j in T.Parallel(1024):\n    T.atomic_add(Y[j], 1)"
    texts = [source(body, Y=np.zeros(1024, dtype)) for dtype in (np.float32, np.float16, bfloat16)]
    programs = [tlc.compile(text, target="sm_90a") for text in texts]
    assert all("red.global.add" in program.ptx and ".v4." in program.ptx for program in programs)
    assert assembled_by_the_oldest(programs, tmp_path) == ["\x7fELF"] * 3
