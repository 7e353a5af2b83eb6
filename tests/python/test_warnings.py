"""The compiler's warnings reach Python's `warnings`: once, and at the user's line."""

import inspect
import subprocess
import sys
import warnings

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import ROOT
from tlc._frontend.sources import source_of_text
from tlc._runtime.kernel import Options, compile_program

SOURCE = """import tlc
import tlc.language as T

@tlc.jit
def count(Total, threads=32):
    N = T.const("N")
    Total: T.Tensor((N,), T.int32)
    with T.Kernel(1, threads=threads):
        T.atomic_add(Total[0], 1)
"""
MESSAGE = "this atomic runs once for each of the block's 32 threads"


@pytest.fixture(autouse=True)
def seen():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught


def bump(Total):
    T.atomic_add(Total[0], 1)


def count(Total, unused=0):
    N = T.const("N")
    Total: T.Tensor((N,), T.int32)
    with T.Kernel(1, threads=32):
        bump(Total)


def factory(size):
    @T.prim_func
    def main(Total: T.Tensor((size,), T.int32)):
        with T.Kernel(1, threads=32):
            bump(Total)

    return main


WAYS = {
    "jit": lambda: tlc.jit(count),
    "compile": lambda: tlc.compile(tlc.jit(count)),
    "factory": lambda: tlc.jit(factory)(4),
    "prim_func": lambda: factory(4),
    "autotune": lambda: tlc.autotune([{"unused": 1}, {"unused": 2}], progress=None)(count),
}


def zeros(size=4):
    return np.zeros(size, np.int32)


@pytest.mark.parametrize("way", WAYS)
def test_each_way_to_compile_warns_once_at_the_users_line(way, seen):
    kernel = WAYS[way]()
    for total in zeros(), zeros(), zeros(8)[::2]:
        kernel(total)
        assert total[0] == 32
    (warning,) = seen
    line = inspect.getsourcelines(bump)[1] + 1
    assert (warning.category, warning.filename, warning.lineno) == (tlc.CompileWarning, __file__, line)
    assert str(warning.message).startswith(MESSAGE)
    assert "note: called from here" in str(warning.message)
    assert warning.message.diagnostic.location.text.strip() == "T.atomic_add(Total[0], 1)"


@pytest.mark.parametrize("way", WAYS)
def test_a_warning_that_is_an_error_stops_every_call(way):
    warnings.filterwarnings("error", category=tlc.CompileWarning, module=__name__)
    total = zeros()
    for _ in range(2):
        with pytest.raises(tlc.CompileWarning, match=MESSAGE):
            WAYS[way]()(total)
    assert not total.any()


def test_other_sizes_and_options_repeat_nothing_and_a_raised_warning_is_not_spent(seen):
    kernel = tlc.jit(count)
    with warnings.catch_warnings(action="error"), pytest.raises(tlc.CompileWarning):
        kernel(zeros())
    kernel(zeros())
    kernel(zeros(5), unused=1)
    kernel.with_options(target="sm_80")(zeros())
    assert len(seen) == 1


def test_a_later_variant_passes_on_its_warnings_before_it_runs():
    passed, total = [], zeros(8)
    program = compile_program(
        source_of_text(SOURCE), Options(), (("N", "4"),), {}, [], lambda _: passed.append(total[0])
    )
    program(total[::2])
    program(total[::2])
    assert (passed, total[0]) == ([0, 0], 64)


def test_a_new_process_warns_although_the_cache_has_its_tuning_record(tmp_path, monkeypatch):
    monkeypatch.setenv("TLC_CACHE_DIR", str(tmp_path / "cache"))
    script = tmp_path / "script.py"
    call = "import numpy\ntlc.autotune([{'threads': 32}])(count)(numpy.zeros(4, numpy.int32))\n"
    script.write_text(SOURCE + call)
    cold, warm, strict = (
        subprocess.run([sys.executable, *flags, script], capture_output=True, text=True)
        for flags in ([], [], ["-W", "error"])
    )
    assert ["tuning count" in done.stderr for done in (cold, warm)] == [True, False]
    for done in cold, warm:
        assert (done.returncode, done.stderr.count(f"{script}:9: CompileWarning: {MESSAGE}")) == (0, 1)
    assert (strict.returncode, f"tlc.CompileWarning: {MESSAGE}" in strict.stderr) == (1, True)


def test_text_warns_when_it_is_compiled_and_remarks_stay_quiet(seen):
    tlc.compile(SOURCE, defines={"N": 4})
    assert [(warning.filename, warning.lineno) for warning in seen] == [("<source>", 9)]
    kernel = tlc.compile(ROOT / "examples" / "matmul.py", defines={"M": 128, "N": 256, "K": 64})
    assert kernel.diagnostics
    assert len(seen) == 1
