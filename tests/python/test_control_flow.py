"""Loops, exits and scalar operators of the language, against the same code run by Python."""

import numpy as np
import pytest

from harness import assert_close
from programs import check, launch, whole

pytestmark = pytest.mark.parametrize("target", ["sm_90a"])


def kernel(parameters, body):
    head = f"import tlc.language as T\n@T.prim_func\ndef main({parameters}):\n"
    head += "    with T.Kernel(1, threads=32):\n"
    return head + "".join(f"        {line}\n" for line in body.strip("\n").splitlines())


EXITS = """
for i in T.Parallel(40):
    total = T.alloc_var(T.int32)
    for k in range(20, 0, -3):
        if (X[i] + k) % 4 == 0:
            continue
        if X[i] > 3 * k:
            if k % 2:
                break
            total += 1000
        total += k
    n = T.alloc_var(T.int32, init=X[i])
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        if n in (5, 40):
            break
        total += 1
    if 10 < X[i] <= 15:
        continue
    Y[i] = total
"""


def test_exits_match_python(run):
    x = np.arange(40, dtype=np.int32) * 2 - 3
    y, want = np.full(40, -1, np.int32), np.full(40, -1, np.int32)
    run(kernel("X: T.Tensor(40, 'int32'), Y: T.Tensor(40, 'int32')", EXITS), x, y)

    class T:
        int32 = int
        Parallel = range

        @staticmethod
        def alloc_var(dtype, init=0):
            return dtype(init)

    exec(EXITS, {"T": T, "X": x, "Y": want})
    np.testing.assert_array_equal(y, want)


@pytest.mark.parametrize("domain", [(3, 10), (2, 3, 8), (2, 3)])
def test_persistent_order(run, domain):
    body = f"""
for block in range(5):
    position = T.alloc_var(T.int32, init=block)
    for tile in T.Persistent({domain}, 5, block, group_size=4):
        Y[tile] = position
        position += 5
"""
    y = np.full(domain, -1, np.int32)
    run(kernel(f"Y: T.Tensor({domain}, 'int32')", body), y)
    order = sorted(np.ndindex(domain), key=lambda tile: (tile[-1] // 4, tile))
    assert [y[tile] for tile in order] == list(range(y.size))


@pytest.mark.parametrize("count", [0, 5, 700])
def test_run_time_extents(run, count):
    body = "for i, j in T.Parallel(2, n):\n    Y[i, j] = j + i\nT.copy(Y[1, 0:n], Y[2, 3 : n + 3])"
    y, want = np.full((3, 800), -1, np.int32), np.full((3, 800), -1, np.int32)
    run(kernel("Y: T.Tensor((3, 800), 'int32'), n: T.int32", body), y, count)
    want[0, :count] = np.arange(count)
    want[1, :count] = want[2, 3 : count + 3] = np.arange(count) + 1
    np.testing.assert_array_equal(y, want)


def test_floats_divide_as_in_python(run):
    numbers = np.array([-7.5, -4, -0.1, 0.1, 1, 2, 6, 1e9], np.float32)
    a, b = (grid.ravel() for grid in np.meshgrid(numbers, numbers))
    y = np.full((2, 64), np.nan, np.float32)
    body = "for i in T.Parallel(64):\n    Y[0, i] = A[i] // B[i]\n    Y[1, i] = A[i] % B[i]"
    run(kernel("A: T.Tensor(64), B: T.Tensor(64), Y: T.Tensor((2, 64))", body), a, b, y)
    want = np.stack([a // b, a % b])
    np.testing.assert_array_equal(y, want)
    np.testing.assert_array_equal(np.signbit(y), np.signbit(want))


def test_shifts_and_powers_wrap(run):
    counts = np.arange(40, dtype=np.int32)
    y = np.zeros((3, 40), np.int32)
    body = "for i in T.Parallel(40):\n    Y[0, i], Y[1, i], Y[2, i] = -77 << N[i], -77 >> N[i], (-3) ** N[i]"
    run(kernel("N: T.Tensor(40, 'int32'), Y: T.Tensor((3, 40), 'int32')", body), counts, y)
    exact = [[-77 << n, -77 >> n, (-3) ** n] for n in range(40)]
    np.testing.assert_array_equal(y.T, np.array(exact, np.int64).astype(np.int32))


def test_return_leaves_a_kernel_a_helper_or_a_thread(run):
    body = """
        def mark(t, limit):
            for k in T.serial(4):
                for j in T.serial(2):
                    if k * 2 + j > limit:
                        return
                    Y[block, 1, t] += 1
            Y[block, 1, t] += 100

        def stop_if(condition):
            if condition:
                T.thread_return()

        t = T.get_thread_binding()
        x = T.alloc_shared(64, T.int32)
        if Live[block] == 0:
            return
        for k in T.Pipelined(3, num_stages=2):
            T.copy(X[k, :], x)
            if k == Live[block]:
                return
            for i in T.Parallel(64):
                Y[block, 0, i] += x[63 - i]
        mark(t, X[0, t])
        stop_if(t % 3 == 0)
        Y[block, 2, t] = 1
        if t >= 40:
            T.thread_return()
        Y[block, 2, t] = 2
    """
    x, y, t = whole(3, 64, dtype=np.int32, low=0, high=9), np.zeros((3, 3, 64), np.int32), np.arange(64)
    launch(run, body, grid=3, threads=64, X=x, Live=np.array([0, 2, 5], np.int32), Y=y)
    wanted = np.zeros_like(y)
    wanted[1, 0] = x[:2, ::-1].sum(0)
    wanted[2] = x[:, ::-1].sum(0), np.where(x[0] >= 7, 108, x[0] + 1), (t % 3 > 0) * (1 + (t < 40))
    assert_close(y, wanted, 0)


def test_names_serve_new_temporaries_and_short_ranges_unroll(run):
    body = """
        def mix(a, b):
            for _ in range(10):
                a, b = b, (a + 3 * b) % 101
            return a

        base = X[block, 0]
        if block == 0:
            base = X[block, 63]
            Y[block, 0, 0] = base
        else:
            Y[block, 0, 0] = base
        for i in T.Parallel(64):
            base = X[block, i]
            total, parts = 0, []
            for j in range(2):
                for k in range(3):
                    total = total * 2 + base * (5, 7, 9)[k]
                parts.append(total)
            Y[block, 1, i] = mix(base, i) + parts[0] * parts[1]
    """
    check(run, body, grid=2, X=whole(2, 64, dtype=np.int32, low=0, high=9), Y=np.zeros((2, 2, 64), np.int32))
