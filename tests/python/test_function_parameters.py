"""A function is a compile-time value, in every way that a kernel gets one."""

import dataclasses
import enum
import functools
import inspect
import math
import subprocess

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import TLC
from tlc._frontend.defines import define_of

X = np.linspace(-2, 2, 40, dtype=np.float32)
GAIN = 3.0

TEXT = """
import tlc
import tlc.language as T

SHIFT = 1.0

def shifter(by):
    return lambda v: v + by

shifted = shifter(SHIFT)

@tlc.jit
def apply(X: T.Tensor((40,), T.float32), f=None):
    Y = T.empty((40,), T.float32)
    with T.Kernel(1):
        for i in T.Parallel(40):
            Y[i] = f[1](f[0](X[i])) if isinstance(f, tuple) else f(X[i])
    return Y
"""


@tlc.jit
def apply(X, f):
    X: T.Tensor((40,), T.float32)
    Y = T.empty((40,), T.float32)
    with T.Kernel(1):
        for i in T.Parallel(40):
            Y[i] = f[1](f[0](X[i])) if isinstance(f, tuple) else f(X[i])
    return Y


@tlc.jit(out_idx=[1])
def applier(f):
    @T.prim_func
    def main(X: T.Tensor((40,), T.float32), Y: T.Tensor((40,), T.float32)):
        with T.Kernel(1):
            for i in T.Parallel(40):
                Y[i] = f(X[i])

    return main


def affine(v, scale=2.0, shift=0.0):
    return v * scale + shift


def amplified(v):
    return affine(v, GAIN)


@T.macro
def squared(v):
    return v * v


def scaler(factor):
    return lambda v: v * factor


def check(result, expected):
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (affine, 2 * X),
        (amplified, 3 * X),
        (squared, X * X),
        (scaler(5), 5 * X),
        (lambda v: T.max(v, 0), np.maximum(X, 0)),
        (T.exp, np.exp(X)),
        (abs, np.abs(X)),
        (functools.partial(affine, shift=1.0), 2 * X + 1),
    ],
)
def test_each_kind_of_function_in_each_form(f, expected):
    check(apply(X, f), expected)
    check(applier(f)(X), expected)
    check(tlc.compile(TEXT, defines={"f": f})(X), expected)


def test_functions_in_a_tuple_and_in_two_parameters():
    @tlc.jit
    def both(X: T.Tensor((40,), T.float32), f, g):
        with T.Kernel(1):
            for i in T.Parallel(40):
                X[i] = f(X[i]) + g(X[i])

    check(apply(X, (scaler(2), T.exp)), np.exp(2 * X))
    both(x := X.copy(), scaler(2), scaler(5))
    check(x, 7 * X)


def test_equal_functions_share_a_program():
    before = len(apply._kernels)
    for _ in range(2):
        apply(X, lambda v: v - 17)
    apply(X, f=lambda v: v - 17)
    assert len(apply._kernels) == before + 1
    assert define_of(scaler(2), "f") is define_of(scaler(2), "f")
    assert len({define_of(scaler(factor), "f").text for factor in (2, 2.0, 3, 0.0, -0.0)}) == 5


@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_a_changed_value_compiles_anew(framework, monkeypatch):
    x = pytest.importorskip("torch").from_numpy(X) if framework == "torch" else X
    table, factor = [1.0], 2.0

    def closure(v):
        return v * factor + table[0]

    for _ in range(2):
        for factor in 2.0, 4.0:
            check(apply(x, closure), factor * X + table[0])
            check(apply(x, scaler(factor)), factor * X)
            check(apply(x, lambda v, by=factor: v / by), X / factor)
            monkeypatch.setitem(globals(), "GAIN", factor)
            check(apply(x, amplified), factor * X)
        table[0] += 1
        check(apply(x, closure), factor * X + table[0])


def test_a_fresh_lambda_is_launched_without_python(monkeypatch):
    x = pytest.importorskip("torch").from_numpy(X)
    if not hasattr(x, "__dlpack_c_exchange_api__"):
        pytest.skip("needs PyTorch's table of functions")
    apply(x, scaler(1.5))
    apply(x, T.exp)
    monkeypatch.setattr(tlc.JitFunction, "_call_anew", None)
    check(apply(x, scaler(3 / 2)), 1.5 * X)
    check(apply(x, T.exp), np.exp(X))


def test_constant_lambdas_of_one_line_are_told_apart():
    """From Python 3.12 on, their bytecode has no columns."""
    for value, f in zip((1, 2, -3), (lambda v: 1.0, lambda v: 2.0, lambda v: -3), strict=True):
        check(apply(X, f), np.full_like(X, value))


def test_errors_name_the_line_of_each_caller():
    with pytest.raises(tlc.Error, match="expp") as first:
        apply(X, lambda v: T.expp(v) + 1)
    with pytest.raises(tlc.Error, match="expp") as second:
        apply(X, lambda v: T.expp(v) + 1)
    line = inspect.currentframe().f_lineno
    places = [error.value.diagnostics[0].location for error in (first, second)]
    assert [(place.file, place.line) for place in places] == [(__file__, line - 3), (__file__, line - 1)]


@pytest.mark.parametrize("f", [np.exp, (T.exp, np.exp), functools.partial(np.add, 1)])
def test_a_function_without_text_is_refused(f):
    with pytest.raises(tlc.Error, match=r"'f' is (exp|add), which has no text"):
        apply(X, f)


def test_dataclasses_and_enumerations():
    class Mode(enum.Enum):
        ADD = 1
        MULTIPLY = 2

    @dataclasses.dataclass
    class Step:
        by: float
        then: object

    @tlc.jit
    def stepped(X: T.Tensor((40,), T.float32), mode, step):
        with T.Kernel(1):
            for i in T.Parallel(40):
                X[i] = step.then(X[i] + step.by if mode == Mode.ADD else X[i] * step.by)

    step = Step(2.0, T.abs)
    stepped(x := X.copy(), Mode.ADD, step)
    step.by = -3.0
    stepped(x, Mode.MULTIPLY, step)
    check(x, 3 * (X + 2))


def test_tuning_with_functions():
    configs = [{"f": lambda v: v + v}, {"f": scaler(2)}, {"f": T.exp}]
    tuned = tlc.autotune(configs, progress=None)(apply)
    check(tuned(X), 2 * X)
    assert tuned.best in configs[:2]
    passed = tlc.autotune([{}], progress=None)(apply)
    check(passed(X, scaler(3)), 3 * X)
    check(passed(X, scaler(4)), 4 * X)


def run_command(folder, *defines):
    (folder / "kernel.py").write_text(TEXT)
    (folder / "helpers.py").write_text("def cube(v):\n    return v * v * v\n")
    np.save(folder / "x.npy", X)
    flags = [f"-D{define}" for define in defines]
    command = [TLC, "run", "kernel.py", "--device=sim", "--in=X=x.npy", "--out=Y=y.npy", *flags]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("defines", "expected"),
    [
        (["f=helpers.cube"], X**3),
        (["f=lambda v: helpers.cube(v) * math.pi + SHIFT + float('0')"], X**3 * math.pi + 1),
        (["f=(T.abs, lambda v: T.sqrt(v))"], np.sqrt(np.abs(X))),
        (["f=__main__.shifted", "SHIFT=5.0"], X + 5),
    ],
)
def test_functions_on_the_command_line(tmp_path, defines, expected):
    result = run_command(tmp_path, *defines)
    assert result.returncode == 0, result.stderr
    check(np.load(tmp_path / "y.npy"), expected)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        ("f=helpers.cub", "helpers.py does not define 'cub'; did you mean 'cube'?"),
        ("f=helper.cube", "MODULE.NAME for a file beside the kernel's"),
        ("f=shifted", "the file's own 'shifted' is spelt __main__.shifted"),
        ("f=lambda v: v + w", "<-D f>:1:16: error: 'w' is not defined"),
    ],
)
def test_mistakes_on_the_command_line(tmp_path, define, message):
    assert message in run_command(tmp_path, define).stderr
