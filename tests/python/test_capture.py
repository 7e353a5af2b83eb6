"""A kernel sees the constants and helpers that Python sees, wherever they were defined."""

import dataclasses
import enum
import functools
import linecache
import math
import os
from collections import namedtuple
from types import SimpleNamespace

import numpy as np
import pytest

import tlc
import tlc.language as T

COMPUTED = len(os.sep) + 6
TABLE = [1, 2]
ROWS = T.dynamic("rows")
DOUBLED = T.Tensor((2 * ROWS,), T.float32)


@functools.cache
def plus_computed(value):
    return value + COMPUTED


@tlc.jit
def reads_globals():
    Y = T.empty((3,), T.int32)
    with T.Kernel(1, threads=32):
        Y[0] = COMPUTED
        Y[1] = plus_computed(100)
        Y[2] = sum(TABLE)
    return Y


def value_in_kernel(value, read):
    @tlc.jit
    def constant():
        Y = T.empty((1,), T.float32)
        with T.Kernel(1, threads=32):
            Y[0] = read(value)
        return Y

    return constant()[0]


def run_cell(space, text, name):
    """As IPython does."""
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), space)


def test_a_changed_global_compiles_anew(monkeypatch):
    assert list(reads_globals()) == [7, 107, 3]
    monkeypatch.setitem(globals(), "COMPUTED", 8)
    monkeypatch.setitem(globals(), "TABLE", [1, 2])
    assert list(reads_globals()) == [8, 108, 3]
    TABLE.append(4)
    assert list(reads_globals()) == [8, 108, 7]


def test_a_keyword_replaces_a_global_for_helpers_too():
    assert list(reads_globals(COMPUTED=1)) == [1, 101, 3]


@dataclasses.dataclass
class Config:
    tile: tuple
    dtype: object = np.float16


class Mode(enum.IntEnum):
    FAST = 5


Side = enum.Enum("Side", "LEFT RIGHT")


def factorial(n):
    return 1 if n == 0 else n * factorial(n - 1)


def passes_through(function):
    @functools.wraps(function)
    def wrapper(value):
        return function(value) + 1000

    return wrapper


@pytest.mark.parametrize(
    ("value", "read", "wanted"),
    [
        (Config((4, 8)), lambda config: config.tile[1] + config.dtype.bits, 24),
        (namedtuple("Pair", "a b")(1, 2), lambda pair: pair[1], 2),
        ({"a": [1.5, -math.inf]}, lambda table: table["a"][1], -math.inf),
        (np.float16(0.5), lambda half: half * np.pi, np.float32(math.pi / 2)),
        (1, lambda one: Mode.FAST + one, 6),
        (Side.LEFT, lambda side: (side == Side.LEFT) + 2 * (side == Side.RIGHT), 1),
        (None, lambda _: Side.RIGHT.value, 2),
        ({object(): 1, object(): 2}, len, 2),
        (range(2, 9, 3), sum, 15),
        ('it\'s "quoted"\n', len, 14),
        (4, factorial, 24),
        (3, passes_through(factorial), 1006),
        (9, math.sqrt, 3),
        (7, lambda n: tlc.cdiv(n, 2) + T.ceildiv(n, 2), 8),
        ((lambda: 1, lambda: 2), lambda pair: 10 * pair[0]() + pair[1](), 12),
        ([lambda k=k: k for k in range(3)], lambda made: 10 * made[1]() + made[2](), 12),
        ([lambda t=t: t.bits for t in (T.int8, T.int64)], lambda made: made[0]() + made[1](), 72),
        (-T.infinity(T.float32), lambda lowest: lowest, -math.inf),
    ],
)
def test_values_of_each_kind(value, read, wanted):
    assert value_in_kernel(value, read) == wanted


def test_only_objects_of_the_users_classes_are_compared():
    assert value_in_kernel((Config((1,)), Config((1,))), lambda pair: pair[0] == pair[1]) == 1
    with pytest.raises(tlc.Error, match="cannot compare"):
        value_in_kernel((SimpleNamespace(a=1), SimpleNamespace(a=1)), lambda pair: pair[0] == pair[1])


def test_attributes_and_closures_are_watched():
    config, offset = SimpleNamespace(inner=SimpleNamespace(scale=2)), 1

    @tlc.jit
    def constant():
        Y = T.empty((1,), T.int32)
        with T.Kernel(1, threads=32):
            Y[0] = config.inner.scale * 10 + offset
        return Y

    results = [constant()[0]]
    config.inner.scale = 3
    results.append(constant()[0])
    offset = 2
    assert [*results, constant()[0]] == [21, 31, 32]


def test_locals_that_only_annotations_mention():
    def make(length, dtype):
        @tlc.jit
        def first(X, Y: DOUBLED, Z: T.Tensor((ROWS,), T.float32)):
            X: T.Tensor((length,), dtype)
            with T.Kernel(ROWS, threads=32) as row:
                Z[row] = X[0] + Y[2 * row]

        return first

    z = np.zeros(2, np.float32)
    make(3, T.int8)(np.full(3, 10, np.int8), np.arange(4, dtype=np.float32), z)
    assert list(z) == [10, 12]


def test_cells_of_a_notebook():
    space = {"__name__": "__main__"}
    run_cell(space, "import tlc\nimport tlc.language as T\nSTEP = int('2')\n", "<cell 1>")
    run_cell(space, "@T.macro\ndef put(Y):\n    Y[0] = STEP\n", "<cell 2>")
    body = "    Y = T.empty((1,), T.int32)\n    with T.Kernel(1):\n        put(Y)\n    return Y"
    run_cell(space, "@tlc.jit\ndef k():\n" + body, "<cell 3>")
    assert space["k"]()[0] == 2
    run_cell(space, "def put(Y):\n    Y[0] = -STEP\n", "<cell 4>")
    assert space["k"]()[0] == -2

    run_cell(space, "pass\ndef put(Y):\n    Y[0] = SPET\n", "<cell 5>")
    with pytest.raises(tlc.Error, match="'SPET' is not defined") as caught:
        space["k"]()
    (diagnostic,) = caught.value.diagnostics
    places = [(d.location.file, d.location.line, d.location.text) for d in (diagnostic, *diagnostic.notes)]
    assert places == [("<cell 5>", 3, "    Y[0] = SPET"), ("<cell 3>", 5, "        put(Y)")]
    run_cell(space, "SPET = 9", "<cell 6>")
    assert space["k"]()[0] == 9


@pytest.mark.parametrize("value", [np.zeros(3), object(), open])
def test_what_the_compiler_cannot_hold_is_refused_where_it_is_used(value):
    assert value_in_kernel([value], len) == 1
    with pytest.raises(tlc.Error) as caught:
        value_in_kernel(value, lambda thing: thing + 1)
    location = caught.value.diagnostics[0].location
    assert location.file == __file__
    assert "thing + 1" in location.text
