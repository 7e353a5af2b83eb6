"""The less usual spellings of scalars, parameters and copies, against NumPy."""

import math
import textwrap

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import launch, messages, source, whole

# `n` is an int32 from -4 to 3, `x` is n * 0.75, and `i` is n + 4.
SCALARS = {
    "~(n > 0)": lambda n: n <= 0,
    "+(n > 0) + +x": lambda n: (n > 0) + n * 0.75,
    "T.ceildiv(x, 0.5)": lambda n: math.ceil(n * 1.5),
    "T.ceildiv(5 * 2**n, 2)": lambda n: math.ceil(5 * 2**n / 2),
    "N[power + 1]": lambda n: int(2**n) - 3 if n < 3 else 0,
    "2.0 * 2 ** T.int8(i + 252)": lambda n: 2 * 2**n,
    "T.reinterpret(i + 0x4B000000, T.float32)": lambda n: 2**23 + n + 4,
    "T.reinterpret(0x3C00, T.float16)": lambda n: 1,
    "rounded": lambda n: float(np.float16(np.float32(n * 0.75) + np.float32(0.1))),
    "(i + 1, 2) == (1 + i, 2) and (i, 9) < (i + 1, 0)": lambda n: True,
}


def test_scalars(run):
    body = """
        for i in T.Parallel(8):
            n = N[i]
            x, power = n * 0.75, 2**n
            rounded: T.float16 = x + 0.1
    """
    stores = "".join(f"    Y[{row}, i] = {text}\n" for row, text in enumerate(SCALARS))
    y = nans((len(SCALARS), 8), np.float32)
    launch(run, textwrap.dedent(body) + stores, N=np.arange(-4, 4, dtype=np.int32), Y=y)
    for row, (text, meaning) in zip(y, SCALARS.items(), strict=True):
        assert row.tolist() == [meaning(n) for n in range(-4, 4)], text


def test_copies_of_variables_elements_and_other_ranks(run):
    body = """
        kept = T.alloc_var(T.float32)
        T.copy(X[1, 2], kept)
        kept += X[0, 0]
        T.copy(kept[0], Y[0, 0])
        tile = T.alloc_fragment((2, 8), T.float32)
        T.copy(X[2:4, :], tile)
        T.copy(tile, Y[1, 0:8])
        flags = T.alloc_shared(64, T.bool)
        T.fill(flags, True)
        T.copy(T.Tensor(8, T.uint8, flags.data), Y[3, :])
        T.copy(T.make_tensor(X.data, (8, 4))[2, :], Y[0, 4:8])
    """
    x, y = whole(4, 8, high=99), np.zeros((4, 8), np.float32)
    launch(run, body, X=x, Y=y)
    assert_close(y, [[x[0, 0] + x[1, 2], 0, 0, 0, *x[1, :4]], x[2], x[3], np.ones(8)], 0)
    assert "the source's shape is used, and the other gives only its corner" in messages(run, "warning")


PARAMETERS = """
import warnings
import tlc, tlc.language as T
@tlc.jit(compile_flags=["-O3"])
def kernel(X, step: "int32", *rest, **options):
    pitch, rows = T.dynamic("pitch"), T.const("rows")
    X: T.StridedTensor((rows, 4), (pitch, 1), T.int32)
    assert [0] * rows == [0, 0, 0] and not rest and not options
    Y = T.empty(4, T.int32)
    warnings.warn("on the way", DeprecationWarning)
    with T.Kernel(1):
        flat = T.Tensor(step - 3, T.int32, Y.data)
        flat[0], flat[1], flat[2], flat[3] = *X.strides, X[2, 1], step
    return Y
"""


def test_parameters_of_every_kind(run):
    x = np.arange(18, dtype=np.int32).reshape(3, 6)[:, :4]
    assert run(PARAMETERS, x, 7).tolist() == [6, 1, 13, 7]
    assert messages(run, "warning") == "on the way"
    assert "'-O3' in compile_flags only steers TileLang" in messages(run)


@pytest.mark.parametrize("p", [-1.0, 0.25, 0.5, 2.0, math.nan])
def test_the_host_chooses_between_floats(p):
    kernel = tlc.compile(source("assert (p if p > 0.25 else -p) > 0.375\nwith T.Kernel(0): pass", p=p))
    assert len(kernel.manifest["launches"]) == 1
    if (p if p > 0.25 else -p) > 0.375:
        kernel(p)
    else:
        with pytest.raises(tlc.Error, match="assertion failed"):
            kernel(p)


@pytest.mark.parametrize(
    ("head", "needer"),
    [
        ("with T.Kernel(int(p)): X[0] = 1", "the grid"),
        ("Y = T.empty(int(p))\nwith T.Kernel(1): Y[0] = 1", "the shape of 'Y'"),
    ],
)
def test_a_size_cannot_come_from_a_float(head, needer):
    with pytest.raises(tlc.Error, match=f"{needer} depends on this value") as raised:
        tlc.compile(source(head, X=whole(4), p=1.0))
    assert "int(p)" in raised.value.diagnostics[0].location.text


def test_a_print_without_numbers(run, capfd):
    launch(run, "T.print(msg='100%')\nT.print((1, 'a'), msg='pair')\nX[0] = 1", X=whole(1))
    assert capfd.readouterr().out.splitlines()[-2:] == ["100%", "pair (1, 'a')"]
