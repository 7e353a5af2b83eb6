"""`T.stop_gradient` and `T.custom_gradient`: their values, their gradients, and what they refuse."""

import textwrap

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import assert_close, normal


@tlc.jit
def mapped(X, Y, f):
    X: T.Tensor((200,), T.float32)
    Y: T.Tensor((200,), T.float32)
    Z = T.empty((200,), T.float32)
    with T.Kernel(2) as b:
        for i in T.Parallel(100):
            Z[b * 100 + i] = f(X[b * 100 + i], Y[b * 100 + i])
    return Z


@tlc.jit
def of_tiles(X, Y, f):
    X: T.Tensor((8, 40), T.float32)
    Y: T.Tensor((8, 40), T.float32)
    Z = T.empty((8, 40), T.float32)
    with T.Kernel(2) as b:
        x, y = T.alloc_fragment((4, 40), T.float32), T.alloc_shared((4, 40), T.float32)
        T.copy(X[b * 4, 0], x)
        T.copy(Y[b * 4, 0], y)
        T.copy(f(x, y), Z[b * 4, 0])
    return Z


@T.custom_gradient(lambda cotangent, x: cotangent)
def rounded(x):
    return T.round(x)


def clipped_rule(cotangent, x, y, limit):
    return T.clamp(cotangent * y, -limit, limit), None, None


@T.custom_gradient(clipped_rule)
def clipped(x, y, limit):
    return x * y


@T.custom_gradient(lambda cotangent, x: cotangent * 2 * exponential(x))
def exponential(x):
    return T.exp(x)


def product(x, y):
    z = T.alloc_fragment(x.shape, x.dtype)
    for i, j in T.Parallel(*x.shape):
        z[i, j] = x[i, j] * y[i, j]
    return z


# Each rule is wrong on purpose, so that a gradient which ignores it shows.
swapped = T.custom_gradient(lambda cotangent, x, y: (product(cotangent, x), product(cotangent, y)))(product)


@T.custom_gradient(lambda cotangent, x, y: (None, cotangent))
def first(x, y):
    return x


@T.custom_gradient(lambda cotangent, pair: (pair[1] * cotangent, 3 * cotangent))
def added(pair):
    return pair[0] + pair[1]


def each_stopped(x, y):
    own = T.alloc_local((2,), T.float32)
    own[0], own[1] = x, y
    return T.stop_gradient(own)[0] * own[1]


def overwritten(x, y):
    kept = T.stop_gradient(x)
    T.copy(y, x)
    return product(kept, x)


# The kernel, its function, and from x, y and the cotangent: the result and both gradients.
CASES = {
    "a stopped number": (
        mapped,
        lambda x, y: T.stop_gradient(x) * y + x,
        lambda x, y, d: (x * y + x, d, d * x),
    ),
    "a stopped local": (mapped, each_stopped, lambda x, y, d: (x * y, 0 * d, d * x)),
    "a stopped tile": (of_tiles, overwritten, lambda x, y, d: (x * y, 0 * d, d * x)),
    "straight through": (
        mapped,
        lambda x, y: rounded(x) * y,
        lambda x, y, d: (x.round() * y, d * y, d * x.round()),
    ),
    "None": (
        mapped,
        lambda x, y: clipped(x, y, 0.5) + y,
        lambda x, y, d: (x * y + y, (d * y).clip(-0.5, 0.5), d),
    ),
    "a rule that calls its helper": (
        mapped,
        lambda x, y: exponential(x) + y,
        lambda x, y, d: (np.exp(x) + y, 2 * d * np.exp(x), d),
    ),
    "a tuple": (mapped, lambda x, y: added((x, y)), lambda x, y, d: (x + y, d * y, 3 * d)),
    "tiles": (of_tiles, swapped, lambda x, y, d: (x * y, d * x, d * y)),
    "a returned argument": (of_tiles, first, lambda x, y, d: (x, 0 * d, d)),
}


def operands(kernel):
    return normal(3, *((200,) if kernel is mapped else (8, 40)), dtype=np.float32)


@pytest.mark.parametrize("name", CASES)
def test_without_a_gradient_the_words_change_nothing(run, name):
    kernel, f, plain = CASES[name]
    x, y, d = operands(kernel)
    assert_close(run(kernel, x, y, defines={"f": f}, sanitize=True), plain(x, y, d)[0], 1e-6)
    assert "custom_gradient" not in run.program.ir("input")


@pytest.mark.filterwarnings("ignore:no output changes smoothly")
@pytest.mark.parametrize("name", CASES)
def test_gradients_follow_the_words(run, name):
    kernel, f, plain = CASES[name]
    x, y, d = operands(kernel)
    got = run(tlc.vjp(kernel, ("X", "Y")), x, y, d, defines={"f": f}, sanitize=True)
    for gradient, want in zip(got, plain(x, y, d)[1:], strict=True):
        assert_close(gradient, want, 1e-6)


def test_a_gradient_that_is_stopped_everywhere_draws_a_warning():
    with pytest.warns(tlc.CompileWarning, match="no output changes smoothly with `X`"):
        tlc.vjp(mapped)(*operands(mapped), f=lambda x, y: T.stop_gradient(x) * y)


def source(helper, rule="lambda d, x: d", use="T.copy(helper(x), Y)"):
    return f"""import tlc
import tlc.language as T
@tlc.jit
def main(X: T.Tensor((4, 8))):
    Y = T.empty((4, 8), T.float32)
    with T.Kernel(1):
        x = T.alloc_fragment((4, 8), T.float32)
        T.copy(X, x)
        corner = X[0, 0] * 2
        @T.custom_gradient({rule})
        def helper(x):
{textwrap.indent(helper, " " * 12)}
        {use}
    return Y
"""


def test_a_rule_is_evaluated_only_for_a_gradient():
    text, x = source("return x", rule="lambda d, x: 1 // 0"), normal(4, 8, dtype=np.float32)
    assert_close(tlc.compile(text)(x), x, 0)
    with pytest.raises(tlc.Error, match=r":10:\d+: error: .*zero"):
        tlc.vjp(text)


NUMBER = "Y[0, 0] = helper(x[0, 0])"


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        (source("T.clear(x)\nreturn x"), 12, "cannot write 'x', which is not its own"),
        (source("Y[1, 1] = x\nreturn x", use=NUMBER), 12, "cannot write 'Y', which is not its own"),
        (
            source("return x * X[1, 1]", use=NUMBER),
            12,
            "does not cover 'X'; pass it as a positional argument",
        ),
        (source("return x * corner", use=NUMBER), 12, "does not cover a number from outside"),
        (source("return x, x"), 13, "must return one float or one tile of floats, not a tuple"),
        (source("return T.int32(x)", use=NUMBER), 13, "must return one float or one tile of floats"),
        (source("return x", "lambda d, x: (d, d)"), 13, "for each of 1 arguments, but it gives 2"),
        (source("return x", "lambda d, x: d[0, 0]"), 13, r"buffer of the shape \(4, 8\), but the rule gives"),
        (source("return x", "lambda d, x: d[:2, :]"), 13, r"but the rule gives .* of the shape \(2, 8\)"),
        (source("return x", "lambda d, x: X"), 13, "but the rule gives the tensor 'X'"),
        (
            source("return x", "lambda d, y: x", NUMBER),
            13,
            "the gradient of a number must be a number or None",
        ),
        (source("return x", "lambda d, x: T.copy(d, x)"), 10, "a gradient rule cannot write 'x'"),
        (source("return x", "3"), 10, "takes a function and decorates another"),
        (source("return x", use="T.stop_gradient((x, x))"), 13, "takes a number or a tile, not a tuple"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_located(text, line, message):
    with pytest.raises(tlc.Error, match=message) as caught:
        tlc.vjp(text)
    assert caught.value.diagnostics[0].location.line == line
