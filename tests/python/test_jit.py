"""Python functions as kernels: `@tlc.jit`, `@T.prim_func`, and `tlc.language` at import time."""

import runpy

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import assert_close, nans, normal

OFFSET = 1
LENGTH = T.dynamic("length")
LOWEST = -T.infinity(T.float32)


@tlc.jit
def affine(X, scale: T.float32 = 1.0, dtype=T.float32, block=32):
    N = T.const("N")
    X: T.Tensor((N,), dtype)
    Y = T.empty((N,), dtype)
    with T.Kernel(T.ceildiv(N, block), threads=block) as x:
        for i in T.Parallel(block):
            Y[x * block + i] = X[x * block + i] * scale + OFFSET
    return Y


@tlc.jit
def listing(values):
    Y = T.empty((len(values),), T.float32)
    with T.Kernel(1, threads=32):
        for position, value in enumerate(values):
            Y[position] = value
    return Y


@tlc.jit(out_idx=[1])
def shifter(size, amount=2):
    @T.prim_func
    def main(X: T.Tensor((size,), T.int32), Y: T.Tensor[(size,), T.int32]):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(size):
                Y[i] = X[i] + amount

    return main


def filler(value):
    @T.prim_func
    def main(Y: T.Tensor((LENGTH,), T.int32)):
        with T.Kernel(LENGTH, threads=32) as x:
            Y[x] = value

    return main


def doubling_filler(value):
    value *= 2

    @T.prim_func
    def main(Y: T.Tensor((4,), T.int32)):
        with T.Kernel(4, threads=32) as x:
            Y[x] = value

    return main


@T.prim_func
def floor_at_lowest(X: T.Tensor((4,), T.float32)):
    with T.Kernel(4, threads=32) as x:
        X[x] = X[x] if X[x] > 0 else LOWEST


def threads_of(*arguments, **keywords):
    with tlc.record_launches() as programs:
        affine(*arguments, **keywords)
    return programs[0].launches[0].threads


def test_direct_form(run):
    x = normal(70, dtype=np.float32)
    y = run.call(lambda x, target: affine.with_options(target=target)(x, 2.0), x)
    assert_close(y, x * 2 + 1, 0)
    assert run.program.target == run.target


def test_other_arguments_are_defines():
    x = np.arange(8, dtype=np.float32)
    assert [threads_of(x), threads_of(x, block=64), threads_of(x, 1.0, T.float32, 96)] == [32, 64, 96]
    assert_close(affine(X=x, OFFSET=5), x + 5, 0)
    assert_close(affine(x), x + 1, 0)


@pytest.mark.parametrize("dtype", [T.float16, T.half, T.dtype("half"), "float16", np.float16, np.dtype("f2")])
def test_spellings_of_a_dtype(dtype):
    x = np.arange(8, dtype=np.float16)
    assert_close(affine(x, dtype=dtype), x + 1, 0)


@pytest.mark.parametrize(
    "values", [(3,), [1.5, -np.inf, np.inf, np.nan, np.float32(0.25), np.int8(-3), True]]
)
def test_compile_time_values_arrive_unchanged(values):
    assert_close(listing(values), values, 0)


def test_each_choice_compiles_once_whatever_the_run_time_scalars(monkeypatch):
    compiled, compile_natively = [], tlc._native.compile
    monkeypatch.setattr(
        tlc._native, "compile", lambda *given: compiled.append(given) or compile_natively(*given)
    )
    fresh = tlc.jit(affine.function)
    x = np.arange(8, dtype=np.float32)
    for scale in 2.0, 3, np.float32(4):
        assert_close(fresh(x, scale), x * scale + 1, 0)
    assert_close(fresh(x), x + 1, 0)
    assert len(compiled) == 1
    fresh(x, block=64)
    fresh(x[:4])
    assert len(compiled) == 3


def test_options_are_remembered():
    assert affine.with_options(target="sm_80") is affine.with_options(target="sm_80")
    assert affine.with_options(target=None) is affine
    assert tlc.compile(affine.with_options(target="sm_80"), defines={"N": 8}).target == "sm_80"


def test_out_keyword():
    x, y = np.arange(8, dtype=np.float32), nans(8, np.float32)
    assert affine(x, out=y) is y
    assert_close(y, x + 1, 0)


def test_factory_returns_a_remembered_kernel():
    x = np.arange(40, dtype=np.int32)
    assert shifter(40) is shifter(size=40)
    assert_close(shifter(40)(x), x + 2, 0)
    assert_close(shifter(40, amount=-1)(x), x - 1, 0)


def test_plain_factory_and_what_it_returns():
    y = nans(5, np.int32)
    tlc.compile(filler, defines={"value": 3})(y)
    assert list(y) == [3] * 5
    tlc.compile(filler(4))(y)
    assert list(y) == [4] * 5


def test_factory_that_changed_its_argument():
    y = nans(4, np.int32)
    doubling_filler(3)(y)
    assert list(y) == [6] * 4


def test_prim_func_is_callable():
    x = np.array([1, -1, 2, 0], np.float32)
    floor_at_lowest(x)
    assert list(x) == [1, -np.inf, 2, -np.inf]


def offsetter(is_offset, reads_offset):
    if is_offset:
        OFFSET = 5  # It hides the global, also while it has no value.

    @T.prim_func
    def main(Y: T.Tensor((4,), T.int32)):
        with T.Kernel(4, threads=32) as x:
            Y[x] = doubled(x) + (OFFSET if reads_offset else 0)

    def doubled(x):
        return 2 * x

    return main


def test_a_prim_func_may_name_enclosing_variables_that_have_no_value_yet():
    y = np.zeros(4, np.int32)
    for is_offset, wanted in (False, [0, 2, 4, 6]), (True, [5, 7, 9, 11]):
        offsetter(is_offset, reads_offset=is_offset)(y)
        assert y.tolist() == wanted
    with pytest.raises(tlc.Error, match="'OFFSET' is not defined"):
        offsetter(False, reads_offset=True)(y)


def test_text_is_read_when_the_function_is_defined(tmp_path):
    path = tmp_path / "edited.py"
    text = (
        "import tlc\nimport tlc.language as T\n@tlc.jit\ndef constant():\n    Y = T.empty((1,), T.int32)\n"
        "    with T.Kernel(1, threads=32):\n        Y[0] = {}\n    return Y\n"
    )
    functions = []
    for value in 1, 22:
        path.write_text(text.format(value), encoding="utf-8-sig", newline="\r\n")
        functions.append(runpy.run_path(str(path))["constant"])
    assert [function()[0] for function in functions] == [1, 22]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: affine(x, 1.0, T.float32, 32, 0), "at most 4 arguments, not 5"),
        (lambda x: affine(x, X=x), "two values for 'X'"),
        (lambda x: affine(x, blcok=32), "blcok"),
        (lambda x: affine(x, block=x), "block"),
        (lambda x: affine(x, Z=x), "'Z'"),
        (lambda x: affine(N=8), "missing its argument 'X'"),
        (lambda x: affine(x.reshape(2, 4)), "'X'"),
        (lambda x: shifter(8, out=x), "'shifter' is a factory"),
        (lambda x: affine.function(x), "Python cannot run the tile language"),
        (lambda x: tlc.jit(lambda: x), "not as a lambda"),
        (lambda x: exec("@tlc.jit\ndef lost(): pass", {"tlc": tlc}), "the text of 'lost'"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(tlc.Error, match=message):
        call(np.zeros(8, np.float32))


def test_language_in_ordinary_python():
    assert (T.bfloat16.bits, T.float8_e4m3fn.bits, T.uint4.bits, T.int.bits) == (16, 8, 4, 32)
    assert T.half == T.float16 == "float16"
    assert len(T.const("M, N, K")) == 3
    assert T.ceildiv(7, 2) == 4


@tlc.jit
def count_multiprocessors():
    Y = T.empty((1,), T.int32)
    with T.Kernel(1, threads=32):
        Y[0] = tlc.multiprocessor_count()
    return Y


def test_multiprocessor_count_is_what_a_kernel_sees():
    assert count_multiprocessors()[0] == tlc.multiprocessor_count() > 0


def test_integer_helpers():
    assert [tlc.cdiv(*pair) for pair in [(7, 2), (8, 2), (-7, 2), (7, -2), (0, 3)]] == [4, 4, -3, -3, 0]
    assert [tlc.next_power_of_2(n) for n in (0, 1, 2, 3, 1024, 1025)] == [1, 1, 2, 4, 1024, 2048]
