"""The functions of an op that close over tensors, in each way that Python has."""

import functools
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

import tlc
from harness import assert_close, normal
from tlc import ops

ONES, IDENTITY = np.ones((8, 8), np.float32), np.eye(8, dtype=np.float32)
GLOBAL = np.arange(8, dtype=np.float32)


def by_cell(t):
    return lambda v, i, j: v + t[j]


def by_global(t):
    GLOBAL[:] = t
    return lambda v, i, j: v + GLOBAL[j]


def by_default(t):
    def add(v, i, j, t=t, *, zero=0):
        return v + t[j] + zero

    return add


def by_partial(t):
    return functools.partial(lambda v, i, j, t: v + t[j], t=t)


def by_helpers(t):
    steps = [by_cell(t), lambda v, i, j: v * 2, by_cell(t)]

    def chain(v, i, j):
        for step in steps:
            v = step(v, i, j)
        return (v - t[j]) / 2

    return chain


def by_attribute(t):
    config = SimpleNamespace(tables={"shift": t}, gain=1)
    return lambda v, i, j: v + config.tables["shift"][j] * config.gain


class Shift:
    def __init__(self, t):
        self.t = t

    def at(self, j):
        return self.t[j % self.t.shape[0]]

    def __call__(self, v, i, j):
        return v + self.at(j)


def by_method(t):
    return Shift(t).__call__


def with_a_scalar(t):
    three, shifted = np.array(3, np.float32), t - 3
    return lambda v, i, j: v + shifted[j] + three


WAYS = by_cell, by_global, by_default, by_partial, by_helpers, by_attribute, Shift, by_method, with_a_scalar


@pytest.mark.parametrize("make", WAYS)
def test_an_epilogue_reads_the_tensors_of_each_call(make):
    with tlc.record_launches() as programs:
        for shift in GLOBAL.copy(), np.full(8, 5, np.float32):
            assert_close(ops.matmul(ONES, IDENTITY, epilogue=make(shift)), ONES + shift, 0)
    assert programs[0].source == programs[1].source


def test_constants_beside_a_tensor_still_count():
    def scaled(t, gain):
        return lambda v, i, j: v + gain * t[j]

    for gain in 2, 3, 2:
        assert_close(ops.matmul(ONES, IDENTITY, epilogue=scaled(GLOBAL, gain)), ONES + gain * GLOBAL, 0)


def test_a_shape_alone_is_a_constant():
    def epilogue(v, i, j):
        return v + GLOBAL.shape[0]

    program = ops.matmul.programs(ONES, IDENTITY, epilogue=epilogue)[0]
    assert not [one for one in program.signature.inputs if one.name.startswith("Extras")]
    assert_close(ops.matmul(ONES, IDENTITY, epilogue=epilogue), ONES + 8, 0)


def test_no_tensor_is_kept():
    shift = np.ones(8, np.float32)
    ops.matmul(ONES, IDENTITY, epilogue=lambda v, i, j, t=shift: v - t[i])
    watch = weakref.ref(shift)
    del shift
    gc.collect()
    assert watch() is None


def test_a_score_and_a_mask_each_get_their_own_beside_the_extras():
    q, k, v = normal(3, 1, 2, 40, 32)
    slopes, documents, at = np.float32([0.1, 0.3]), np.arange(40) // 15, np.arange(40)
    bias = np.where(
        documents == documents[:, None], 0.5 * slopes[:, None, None] * (at - at[:, None]), -np.inf
    )
    weights = np.exp(np.float64(q) @ k.mT / 32**0.5 + bias)
    with tlc.launch_options(sanitize=True):
        got = ops.attention(
            q,
            k,
            v,
            score=lambda score, b, h, i, j, gain: score + gain * slopes[h] * (j - i),
            mask=lambda b, h, i, j, gain: documents[i] == documents[j],
            extras=(0.5,),
        )
    assert_close(got, weights @ v / weights.sum(-1, keepdims=True), 3e-3)
