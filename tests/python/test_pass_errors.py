"""The text and place of what the passes refuse or warn of, and the near misses that they must accept."""

import re

import numpy as np
import pytest

import tlc
from programs import check, messages, source, whole

BEFORE = """
    t = T.get_thread_binding()
    s = T.alloc_shared((16, 32), T.float32)
    f = T.alloc_fragment((16, 32), T.float32)
    r = T.alloc_fragment(16, T.float32)
    T.copy(X, s)
    T.copy(X, f)
"""
X = np.zeros((16, 32), np.float32)
OUTSIDE = "index {} is out of bounds for dimension {} of `{}`, which runs from 0 to {}".format
CLASH = (
    "iterations ({}) and ({}) of T.Parallel clash: {} the same element of `{}`; "
    "use a reduction, an atomic or T.serial"
).format
TOGETHER = "all of the block's threads must reach this statement together"
BARRIER = (
    "this statement needs a barrier, but the threads do not all reach it equally often; "
    "give the loop the same bounds in every thread, and test the thread inside it"
)

# `@` stands where the caret must, and `$` where that of a note must.
ERRORS = {
    "for i, j in T.Parallel(16, 32): X[i, j] = @s[i, j + 1]": OUTSIDE(32, 1, "s", 31),
    "for i, j in T.Parallel(16, 32): X[i, j] = @f[i - 1, j]": OUTSIDE(-1, 0, "f", 15),
    "for k in range(0, 20, 4): @s[k, 0] = 1": OUTSIDE(16, 0, "s", 15),
    "@s[0, t] = 1": OUTSIDE(63, 1, "s", 31),
    "for k in range(3): @T.clear(s[k * 8 : k * 8 + 8, :])": OUTSIDE(23, 0, "s", 15),
    "mine = T.alloc_local(4, T.int32)\nfor k in range(5): @mine[k] = k": OUTSIDE(4, 0, "mine", 3),
    "for i, j in T.Parallel(16, 32): @r[i] = f[i, j]": CLASH("0, 0", "0, 1", "both write", "r"),
    "for i, j in T.Parallel(16, 32): @r[i] += f[i, j]": CLASH(
        "0, 0", "0, 1", "one reads and one writes", "r"
    ),
    "for j in T.Parallel(31): @s[0, j + 1] = s[0, j]": CLASH(0, 1, "one reads and one writes", "s"),
    "for j in T.Parallel(32): @X[0, j // 2] = j": CLASH(0, 1, "both write", "X"),
    "$if t < 40:\n    @T.copy(s, f)": TOGETHER,
    "$for k in range(t):\n    @T.reduce_sum(f, r)": TOGETHER,
    "$if t % 2 == 0:\n    @for i in T.Parallel(16): r[i] = 0": TOGETHER,
    "v = T.alloc_var(T.int32)\nv = t\n@T.gemm(s, s, f[:, 0:16], False, True, clear_accum=v == 0)": (
        "the operands of this statement must be the same for all threads"
    ),
    "$for k in range(t):\n    s[0, t % 32] = @s[0, (t + 1) % 32]": BARRIER,
    "$for k in range(t):\n    @T.sync_threads()": BARRIER,
    "$for k in range(t):\n    @X[0, t] = 1\n    X[0, t + 1] = 2": BARRIER,
    "big = @T.alloc_fragment((1024, 512), T.float32)\nT.clear(big)\nT.copy(big, X[0, 0])": (
        "`big` takes 8192 registers a thread, and the limit is 2048; use a smaller tile or more threads"
    ),
    "big = @T.alloc_local(8192, T.float32)\nT.clear(big)\nX[0, t] = big[t]": (
        "`big` takes 8192 registers a thread, and the limit is 2048; use a smaller tile or more threads"
    ),
}


def place_of(mark, text):
    """The line and column of a mark, in the text without its marks."""
    lines = text.replace("$" if mark == "@" else "!", "").split("\n")
    return [(number, line.index(mark) + 1) for number, line in enumerate(lines, 1) if mark in line[1:]]


def diagnose(statements, severity, target="sm_90a", **options):
    """The message of the only diagnostic of this severity, which must stand at the marks."""
    text = source((BEFORE, statements), threads=64, X=X)
    try:
        diagnostics = tlc.compile(re.sub(r"(?<=.)[@$]", "", text), target=target, **options).diagnostics
    except tlc.Error as error:
        diagnostics = error.diagnostics
    (found,) = (one for one in diagnostics if one.severity == severity)
    assert [(found.location.line, found.location.column)] == place_of("@", text), found.rendered
    notes = [note.location for note in found.notes if note.message.startswith("this depends on the thread")]
    assert [(note.line, note.column) for note in notes] == place_of("$", text)
    return found.message


@pytest.mark.parametrize("statements", ERRORS)
def test_errors(statements):
    assert diagnose(statements, "error") == ERRORS[statements]


def test_the_limit_on_shared_memory():
    statements = "big = @T.alloc_shared((256, 256), T.float32)\nT.clear(big)\nT.copy(big, X[0, 0])"
    assert diagnose(statements, "error", "sm_80") == (
        "the kernel needs 262144 bytes of shared memory, and the limit on sm_80 is 166912; "
        "`big` takes 262144, so use smaller tiles"
    )


def test_a_preferred_family_that_cannot_run_a_product():
    message = diagnose("@T.gemm(s, s, f[:, 0:16], transpose_B=True)", "error", prefer="wgmma")
    assert (
        message == "sm_90a has no wgmma instruction for a 16 x 16 product "
        "of float32 and float32 into float32 on 64 threads"
    )


def test_a_view_of_a_strided_argument():
    text = source("flat = T.reshape(X, 512)\nflat[0] = 1", X=X)
    with pytest.raises(tlc.Error, match=":5:16: error: a view of `X` needs it to be contiguous"):
        tlc.compile(text, target="sm_80")(np.zeros((16, 40), np.float32)[:, :32])


def test_a_scalar_atomic_is_warned_of():
    assert diagnose("@T.atomic_add(X[0, 0], 1)", "warning") == (
        "this atomic runs once for each of the block's 64 threads; "
        "to run it once, put it under a test of the thread's index"
    )


def test_a_negative_index_is_warned_of():
    statements = "for i in T.Parallel(4): r[i] = @X[0, T.min(i, 2) - 4]"
    assert "this index is always negative" in diagnose(statements, "warning")


NEAR_MISSES = {
    "an overrun behind a guard": "for j in T.Parallel(32):\n    if j < n: X[0, j] = s[0, j + 1]",
    "an overrun after a break": "for k in range(40):\n    if k == 32: break\n    X[0, k] = s[1, k]",
    "an overrun in a loop that never runs": "for k in range(0): X[0, 0] = s[0, k + 32]",
    "a step that stops short": "for k in range(1, 34, 10): X[0, k] = s[1, k]",
    "terms that cancel": "for j in T.Parallel(32): X[0, j] = s[1, 2 * j - j]",
    "one writer by a guard": "for i, j in T.Parallel(16, 32):\n    if j == 0: X[i, 0] = s[i, 5]",
    "halves that do not meet": "for j in T.Parallel(16): X[0, j] = X[0, j + 16]",
    "stores that are dropped": "for j in T.Parallel(32): X[16, 0] = j",
    "one value from many iterations": "for i, j in T.Parallel(16, 32): X[i, 0] = s[i, 1]",
    "a flag that any iteration may raise": "for i, j in T.Parallel(16, 32):\n    if s[i, j] > 0: X[0, 0] = 9",
    "tiles that are never live together": """
        for k in (0, 1, 2):
            big = T.alloc_shared((192, 128), T.float32)
            T.fill(big, k)
            X[k, 0] = big[191, 127]
    """,
}


@pytest.mark.parametrize("name", NEAR_MISSES)
@pytest.mark.parametrize("target", ["sm_80"])
def test_near_misses(run, name):
    before = "s = T.alloc_shared((16, 32), T.float32)\nT.copy(X, s)"
    check(run, (before, NEAR_MISSES[name]), X=whole(16, 32), n=31)
    assert not messages(run, "warning")
