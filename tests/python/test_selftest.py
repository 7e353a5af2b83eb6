"""`tlc selftest`, on the simulator and on a stand-in for a GPU that computes nothing."""

import os
import re

import pytest

from harness import TLC, output_of
from machines import command, machine, needs_stand_ins


def selftest(*words, status=0):
    return output_of(TLC, "selftest", "--device=sim", "--jobs=1", *words, status=status)


def verdicts(report):
    return dict(line[::-1] for line in re.findall(r"^(\S.*?) +\d+\.\d s  (\S+)$", report, re.MULTILINE))


def test_all_of_it_passes_and_is_reported(tmp_path):
    progress = selftest("--target=sm_120f", "-o", tmp_path / "report.txt")
    report = (tmp_path / "report.txt").read_text(encoding="utf-8")
    found = verdicts(report)
    assert set(found.values()) == {"passed"}
    assert {"mma.m16n8k16.float32.float16", "mma.m16n8k64.float32.nvfp4", "ops.attention"} <= set(found)
    assert report.startswith(output_of(TLC, "doctor") + "\ntesting sm_120f on the simulator\n")
    assert report.endswith(f"{len(found)} of {len(found)} tests passed\n")
    assert verdicts(progress) == found


@pytest.mark.parametrize(
    ("target", "family"), [("sm_100f", "tcgen05"), ("gfx950", "mfma"), ("gfx1100", "wmma")]
)
def test_each_untried_instruction_passes_its_probe(target, family):
    assert set(verdicts(selftest("--target", target, "--only", family, "-o", "-")).values()) == {"passed"}


@needs_stand_ins
@pytest.mark.nvrtc
@pytest.mark.parametrize("name", ["mma.m16n8k64.float32.mxfp4", "ops.swiglu"])
def test_a_mismatch_fails(name, tmp_path):
    path = tmp_path / "report.txt"
    assert "0 of 1 tests passed" in command(machine(120), "selftest", "--only", name, "-o", path, status=1)
    report = path.read_text(encoding="utf-8")
    assert "testing sm_120f on Stand-in (GPU 0)" in report
    assert re.search(rf"FAILED .* {name}\n .* elements differ, and \(0, \d+\) is .* instead of", report)


@pytest.mark.parametrize(
    ("script", "verdict"), [("exec sleep 10", "TIMED OUT"), ("kill -9 $PPID", "CRASHED")]
)
def test_a_test_that_hangs_or_crashes_leaves_the_rest(script, verdict, tmp_path):
    """The simulator's compiler stands in for the kernel."""
    compiler = tmp_path / "compiler"
    compiler.write_text(f"#!/bin/sh\n{script}\n")
    compiler.chmod(0o755)
    environment = os.environ | {"CXX": str(compiler), "TLC_CACHE_DIR": str(tmp_path)}
    words = "selftest", "--device=sim", "--only=ops.conv", "--time-limit=5", "--jobs=2", "-o", "-"
    assert verdicts(command(environment, *words, status=1)) == {
        "ops.conv": verdict,
        "ops.conv.depthwise": verdict,
    }


@pytest.mark.parametrize(
    ("word", "status", "message"),
    [
        ("--only=nothing", 2, "no test of sm_90a has 'nothing' in its name"),
        ("--jobs=0", 2, "must be above 0"),
        ("--time-limit=0", 2, "must be above 0"),
        ("--target=sm_9", 1, "unknown target 'sm_9'"),
    ],
)
def test_wrong_options(word, status, message):
    assert message in output_of(TLC, "selftest", "--device=sim", word, status=status)


@pytest.mark.gpu
def test_the_gpu_passes():
    assert "FAILED" not in output_of(TLC, "selftest", "--device=gpu", "-o", "-")
