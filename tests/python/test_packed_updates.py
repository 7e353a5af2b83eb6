"""Threads read their own packed elements while others store to neighbours in the same byte."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tlc
from packing import Packed, execute, pack, unpack, wrapped

KINDS = ["uint1", "uint3", "int4"]


@pytest.mark.parametrize("space", ["global", "shared"])
@pytest.mark.parametrize("dtype", KINDS)
def test_iterations_update_their_own_elements(run, dtype, space):
    x = Packed.random(dtype, 8, 15)
    body = f"""
        s = {"X" if space == "global" else "T.alloc_shared((8, 15), X.dtype)"}
        T.copy(X, s)
        for i, j in T.Parallel(8, 15):
            s[i, j] = s[i, j] + 1
        T.copy(s, X)
    """
    assert_array_equal(execute(run, body, X=x), wrapped(x.values + 1, dtype))


@pytest.mark.parametrize("dtype", KINDS)
def test_threads_update_their_own_elements_at_their_own_pace(run, dtype):
    x = Packed.random(dtype, 128)
    body = """
        s = T.alloc_shared(128, X.dtype)
        t = T.get_thread_binding()
        T.copy(X, s)
        for _ in range(t % 3):
            s[t] += 1
        T.copy(s, X)
    """
    assert_array_equal(execute(run, body, X=x), wrapped(x.values + np.arange(128) % 3, dtype))


INCREMENT = """
import tlc.language as T
@T.prim_func
def main(X: T.Tensor((100,), T.uint3), Y: T.Tensor((100,), T.uint3)):
    with T.Kernel(1):
        for i in T.Parallel(100):
            Y[i] = X[i] + 1
"""


@pytest.mark.parametrize(
    "target",
    [pytest.param("sm_90a", marks=pytest.mark.nvrtc), pytest.param("gfx942", marks=pytest.mark.hiprtc)],
)
def test_an_atomic_load_of_a_constant_tensor_assembles(run):
    rows = pack(Packed.random("uint3", 100).values, "uint3")
    run(INCREMENT, rows, rows)
    assert "atomic::load" in run.program.source
    assert run.program.binary


def test_one_tensor_as_both_arguments(run):
    x = Packed.random("uint3", 100)
    rows = pack(x.values, "uint3")
    run(INCREMENT, rows, rows, sanitize=True)
    assert_array_equal(unpack(rows, "uint3", (100,)), wrapped(x.values + 1, "uint3"))


def test_loads_that_nothing_contends_stay_plain():
    """The sanitizer finds a missing barrier only before a plain load."""
    assert "atomic::load" not in tlc.compile(INCREMENT, target="sm_80").source


@pytest.mark.parametrize(
    "target",
    [pytest.param("sm_80", marks=pytest.mark.nvrtc), pytest.param("gfx942", marks=pytest.mark.hiprtc)],
)
def test_atomic_loads_assemble(target):
    rows = np.zeros(38, np.uint8)
    with tlc.record_launches() as programs:
        tlc.compile(INCREMENT, target=target)(rows, rows)
    assert "atomic::load" in programs[0].source
    assert programs[0].binary


@pytest.mark.parametrize("target", ["sm_90a"])
def test_a_packed_buffer_beside_an_idle_producer(run):
    """The compiler clears a buffer whose elements are stored singly, but not in the producer's threads."""
    x = Packed.random("uint3", 256)
    body = """
        s = T.alloc_shared(256, X.dtype)
        with T.producer():
            pass
        with T.consumer():
            for i in T.Parallel(256):
                s[i] = X[255 - i]
            T.copy(s, Y)
    """
    assert_array_equal(execute(run, body, X=x, Y=Packed.random("uint3", 256)), x.values[::-1])


@pytest.mark.parametrize("target", ["sm_90a"])
def test_the_consumer_updates_a_packed_slot(run):
    x = Packed.random("uint4", 2, 4, 32)
    body = """
        slot, kept = T.alloc_shared((4, 32), X.dtype), T.alloc_shared((4, 32), X.dtype)
        ring = T.alloc_ring(slot, slots=2)
        with T.producer():
            for k in range(2):
                with T.produce(ring):
                    T.copy(X[k, 0, 0], slot)
        with T.consumer():
            for k in range(2):
                T.ring_wait(ring)
                for i, j in T.Parallel(4, 32):
                    slot[i, j] += 1
                    kept[i, j] = slot[i, j] + k
                T.ring_release(ring)
                T.copy(kept, Y[k, 0, 0])
    """
    got = execute(run, body, X=x, Y=Packed.random("uint4", 2, 4, 32))
    assert_array_equal(got, wrapped(x.values + 1 + np.arange(2)[:, None, None], "uint4"))


def test_a_packed_buffer_that_only_some_threads_allocate(run):
    x = Packed.random("uint3", 8)
    body = """
        t = T.get_thread_binding()
        if t >= 120:
            s = T.alloc_shared(8, X.dtype)
            s[t - 120] = X[t - 120]
            Y[t - 120] = s[127 - t]
    """
    assert_array_equal(execute(run, body, X=x, Y=Packed.random("uint3", 8)), x.values[::-1])
