"""The lessons check themselves, and hold on every device."""

import re
import subprocess
import sys

import numpy as np
import pytest

import tlc
from arrays import softmax
from harness import ROOT, assert_close, normal, random
from programs import messages

LESSONS = ROOT / "examples" / "lessons"


@pytest.mark.parametrize("lesson", sorted(path.name for path in LESSONS.glob("*.py")))
def test_a_lesson_checks_itself(lesson):
    assert "agrees with NumPy" in subprocess.check_output([sys.executable, LESSONS / lesson], text=True)


def test_vector_add(run):
    x, y = normal(2, 2052, dtype=np.float32)
    assert_close(run(LESSONS / "01_vector_add.py", x, y, sanitize=True), x + y, 0)


def test_softmax(run):
    x = normal(7, 333, dtype=np.float32) - 200
    assert_close(run(LESSONS / "02_softmax.py", x, sanitize=True), softmax(x.astype(np.float64)), 1e-5)


def test_gemm(run):
    a, b = normal(130, 200), normal(200, 72)
    assert_close(run(LESSONS / "03_gemm.py", a, b, sanitize=True), a.astype(np.float64) @ b, 1e-3)


def test_epilogue(run):
    x, w, bias = normal(50, 72), normal(40, 72), normal(40, dtype=np.float32)
    z = x.astype(np.float64) @ w.T + bias
    assert_close(run(LESSONS / "04_epilogue.py", x, w, bias, sanitize=True), z / (1 + np.exp(-z)), 1e-3)


def test_attention(run):
    q, k, v = normal(3, 1, 100, 64)
    scores = np.where(np.tri(100), q.astype(np.float64) @ k.transpose(0, 2, 1) / 8, -np.inf)
    assert_close(run(LESSONS / "05_attention.py", q, k, v, sanitize=True), softmax(scores) @ v, 2e-3)
    assert not re.search("passes through shared memory|is first copied", messages(run))


def test_weight_format(run):
    x, tables, codes = normal(70, 200), normal(90, 8), random().integers(0, 8, (90, 200))
    y = run(LESSONS / "07_weight_format.py", x, tlc.pack(codes, "uint3"), tables, sanitize=True)
    assert_close(y, x.astype(np.float64) @ np.take_along_axis(tables, codes, 1).T, 1e-5)
