"""The gradient of each kind of statement and control flow, against central differences of NumPy."""

import numpy as np
import pytest

import tlc
from harness import assert_close, normal, random
from programs import messages, source, whole

ROWS, COLUMNS = np.ogrid[:4, :8]
TWICE = 'T.import_source("__device__ void twice(double* x) { *x *= 2; }")\n'


@pytest.fixture
def target():
    """Differentiation does not depend on the target."""
    return "sm_90a"


def slopes(plain, x, cotangent, step=1e-6):
    nudges = step * np.eye(x.size).reshape(x.size, *x.shape)
    rises = [((plain(x + nudge) - plain(x - nudge)) * cotangent).sum() for nudge in nudges]
    return np.reshape(rises, x.shape) / (2 * step)


def gradient_of(run, body, cotangent, wrt="X", **arguments):
    text = source(body, threads=32, **arguments)
    print(text)  # Shown when a test fails.
    gradient = tlc.vjp(tlc.compile(text, target=run.target), wrt)
    return run.call(lambda *values, target: gradient(*values), *arguments.values(), cotangent, sanitize=True)


def grown(x):
    while (x < 9).any():
        x = np.where(x < 9, x * x + 1, x)
    return x


def squared_by_rows(x, counts):
    return np.stack([row ** (2**count) for row, count in zip(x, counts, strict=True)])


# Each body sets Y from X, which are 4 x 8.
STATEMENTS = {
    "a while loop in each iteration": (
        """
        for i, j in T.Parallel(4, 8):
            v = T.alloc_var(T.float64, init=X[i, j])
            while v < 9:
                v = v * v + 1
            Y[i, j] = v
        """,
        grown,
    ),
    "a while loop whose test writes": (
        """
        v, left = T.alloc_fragment((4, 8), T.float64), T.alloc_var(T.int32, init=3)
        def goes_on():
            for i, j in T.Parallel(4, 8):
                v[i, j] = T.sin(v[i, j])
            return left > 0
        T.copy(X, v)
        while goes_on():
            left -= 1
            for i, j in T.Parallel(4, 8):
                v[i, j] *= X[i, j]
        T.copy(v, Y)
        """,
        lambda x: np.sin(x * np.sin(x * np.sin(x * np.sin(x)))),
    ),
    "trips that are a remainder, a product and a choice": (
        """
        with T.Kernel(4, threads=32) as row:
            v = T.alloc_fragment(8, T.float64)
            T.copy(X[row, :], v)
            for k in range(T.min(row * row, 1 + row % 2) + (1 if row == 2 else 0)):
                for j in T.Parallel(8):
                    v[j] *= v[j]
            T.copy(v, Y[row, :])
        """,
        lambda x: squared_by_rows(x, (0, 1, 2, 2)),
    ),
    "a number that a branch chooses": (
        """
        scale = X[0, 1] * X[0, 2] if X[0, 0] > X[1, 0] else T.sin(X[0, 3])
        other = T.cos(X[2, 2]) if X[0, 0] > X[1, 0] else X[3, 3] * X[3, 4]
        for i, j in T.Parallel(4, 8):
            Y[i, j] = X[i, j] * scale + other
        """,
        lambda x: (
            x * x[0, 1] * x[0, 2] + np.cos(x[2, 2])
            if x[0, 0] > x[1, 0]
            else x * np.sin(x[0, 3]) + x[3, 3] * x[3, 4]
        ),
    ),
    "a local array of the block": (
        """
        pair = T.alloc_local(2, T.float64)
        T.copy(X[1, 2:4], pair)
        for i, j in T.Parallel(4, 8):
            Y[i, j] = X[i, j] * pair[j % 2]
        """,
        lambda x: x * np.tile(x[1, 2:4], 4),
    ),
    "a local array that an iteration copies, and indexes by what it loads": (
        """
        for i in T.Parallel(4):
            row = T.alloc_local(8, T.float64)
            T.copy(X[i, :], row)
            row[0 if X[i, 7] > 0 else 1] = X[i, 2] * X[i, 3]
            for j in range(8):
                Y[i, j] = row[j] * row[0]
        """,
        lambda x: (row := np.where((x[:, 7:] <= 0) == COLUMNS, x[:, 2:3] * x[:, 3:4], x)) * row[:, :1],
    ),
    "arms that store to different buffers": (
        """
        low = T.alloc_fragment((4, 8), T.float64)
        T.clear(low)
        for i, j in T.Parallel(4, 8):
            if X[i, j] > 0:
                low[i, j] = X[i, j] * X[i, j]
            else:
                Y[i, j] = T.sin(X[i, j])
        for i, j in T.Parallel(4, 8):
            T.atomic_add(Y[i, j], low[i, j])
        """,
        lambda x: np.where(x > 0, x * x, np.sin(x)),
    ),
    "a thread's own row, with a factor from C": (
        TWICE
        + """
t = T.get_thread_binding()
row, factor = T.alloc_local(8, T.float64), T.alloc_local(1, T.float64)
T.copy(X[t, :], row)
factor[0] = t
T.call_extern("handle", "twice", T.access_ptr(factor[0], "rw"))
for j in range(8):
    Y[t, j] = row[j] * row[7 - j] * factor[0]
        """,
        lambda x: x * x[:, ::-1] * 2 * ROWS,
    ),
    "a view that is made on the host, and a check": (
        """
        flat = T.reshape(X, 32)
        with T.Kernel(1, threads=32):
            assert flat[0] < 100
            for i, j in T.Parallel(4, 8):
                Y[i, j] = flat[4 * j + i] * X[i, j]
        """,
        lambda x: x.reshape(8, 4).T * x,
    ),
    "a tensor that a later kernel changes": (
        """
        S = T.alloc_global((4, 8), T.float64)
        for source, destination in (X, S), (S, Y), (Y, S):
            with T.Kernel(4, threads=32) as i:
                for j in T.Parallel(8):
                    destination[i, j] = T.sin(source[i, j])
        with T.Kernel(4, threads=32) as i:
            for j in T.Parallel(8):
                Y[i, j] = S[i, j] * S[i, 7 - j]
        """,
        lambda x: (s := np.sin(np.sin(np.sin(x)))) * s[:, ::-1],
    ),
    "a tensor that is copied within itself": (
        """
        S = T.alloc_global((4, 8), T.float64)
        with T.Kernel(1, threads=32):
            T.copy(X, S)
            T.copy(S[0:3, :], S[1:4, :])
            for i, j in T.Parallel(4, 8):
                Y[i, j] = S[i, j] * X[i, j]
        """,
        lambda x: x[[0, 0, 1, 2]] * x,
    ),
    "shared rows at places that the loop moves": (
        """
        s, f = T.alloc_shared((4, 8), T.float64), T.alloc_fragment(8, T.float64)
        T.copy(X, s)
        for k in range(4):
            T.copy(s[3 - k, :], f)
            for j in T.Parallel(8):
                Y[k, j] = f[j] * s[k, j]
        """,
        lambda x: x[::-1] * x,
    ),
    "parts that overlap, and leave a gap": (
        """
        s = T.alloc_shared((4, 8), T.float64)
        for k in range(2):
            T.copy(X[0:2, :], s[0:2, :])
            T.copy(X[2:4, :], s[1:3, :])
            for i, j in T.Parallel(2, 8):
                Y[2 * k + i, j] = s[k + i, j] * s[i, j]
        """,
        lambda x: x[[0, 2, 2, 3]] * x[[0, 2, 0, 2]],
    ),
    "a cluster's sum and maximum": (
        """
        with T.Kernel(4, threads=32, cluster=4) as i:
            total, peak = T.alloc_fragment(8, T.float64), T.alloc_shared(8, T.float64)
            T.copy(X[i, :], total)
            T.copy(X[i, :], peak)
            T.cluster_reduce(total)
            T.cluster_reduce(peak, "max")
            for j in T.Parallel(8):
                Y[i, j] = total[j] * peak[j] * X[i, j]
        """,
        lambda x: x.sum(0) * x.max(0) * x,
    ),
    "a maximum that only some steps raise": (
        """
        peak, old, mass, part = [T.alloc_fragment(4, T.float64) for _ in list(range(4))]
        s = T.alloc_fragment((4, 2), T.float64)
        T.fill(peak, -T.infinity(T.float64))
        T.clear(mass)
        for k in range(4):
            if k != 2:
                T.copy(X[0, 2 * k], s)
                T.copy(peak, old)
                T.reduce_max(s, peak, clear=False)
                for i, j in T.Parallel(4, 2):
                    s[i, j] = T.exp(s[i, j] - peak[i])
                T.reduce_sum(s, part)
                for i in T.Parallel(4):
                    mass[i] = mass[i] * T.exp(old[i] - peak[i]) + part[i]
        for i, j in T.Parallel(4, 8):
            Y[i, j] = T.exp(X[i, j] - peak[i]) / mass[i]
        """,
        lambda x: np.exp(x) / np.exp(x[:, [0, 1, 2, 3, 6, 7]]).sum(1, keepdims=True),
    ),
    "a maximum that each step takes afresh": (
        """
        peak, old, mass, part = [T.alloc_fragment(4, T.float64) for _ in list(range(4))]
        s = T.alloc_fragment((4, 2), T.float64)
        T.clear(peak)
        T.clear(mass)
        for k in range(4):
            T.copy(X[0, 2 * k], s)
            T.copy(peak, old)
            if k == 2:
                T.clear(peak)
            else:
                T.reduce_max(s, peak)
            for i, j in T.Parallel(4, 2):
                s[i, j] = T.exp(s[i, j] - peak[i])
            T.reduce_sum(s, part)
            for i in T.Parallel(4):
                mass[i] = mass[i] * T.exp(old[i] - peak[i]) + part[i]
        for i, j in T.Parallel(4, 8):
            Y[i, j] = T.exp(X[i, j] - peak[i]) / mass[i]
        """,
        lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    ),
    "a rule for a number that reads a tile": (
        """
        s = T.alloc_shared(8, T.float64)
        for j in T.Parallel(8):
            s[j] = j
        @T.custom_gradient(lambda cotangent, x, s, j: (cotangent * s[j], None, None))
        def scaled(x, s, j):
            return x * s[j]
        for i, j in T.Parallel(4, 8):
            Y[i, j] = scaled(X[i, j], s, j)
        """,
        lambda x: x * COLUMNS,
    ),
    "a number that a branch chooses from shared memory": (
        """
        s = T.alloc_shared((4, 8), T.float64)
        T.copy(X, s)
        for k in range(4):
            scale = s[k - 1, 1] * s[k, 2] if k > 0 else T.sin(s[k, 3])
            for j in T.Parallel(8):
                Y[k, j] = s[k, j] * scale
        """,
        lambda x: x * np.r_[np.sin(x[0, 3]), x[:3, 1] * x[1:, 2]][:, None],
    ),
    "trips that the host cannot bound": (
        """
        with T.Kernel(4, threads=32) as row:
            v = T.alloc_fragment(8, T.float64)
            T.copy(X[row, :], v)
            for trips in (row - 1) * (row - 2) // 2, 2 // (row + 1), T.int64(T.abs(X[row, 0]) > 9) // 2:
                for k in range(trips):
                    for j in T.Parallel(8):
                        v[j] = T.sin(v[j])
            T.copy(v, Y[row, :])
        """,
        lambda x: np.stack([np.sin(np.sin(np.sin(x[0]))), np.sin(x[1]), x[2], np.sin(x[3])]),
    ),
    "a while loop that reads one row again and again": (
        """
        row = T.alloc_var(T.int32)
        while row < 4:
            for j in T.Parallel(8):
                T.atomic_add(Y[0, j], X[0, j] * X[0, j] * row)
            row += 1
        """,
        lambda x: (ROWS == 0) * 6 * x * x,
    ),
    "reads at uneven distances": (
        """
        with T.Kernel(4, threads=32) as i:
            for j in T.Parallel(2):
                Y[i, j] = X[i, 4 * j] * X[i, 4 * j + 1] * X[i, 4 * j + 3]
        """,
        lambda x: np.pad(x[:, 0::4] * x[:, 1::4] * x[:, 3::4], ((0, 0), (0, 6))),
    ),
    "an element of another block's row": (
        """
        with T.Kernel(4, threads=32) as i:
            other = X[3 - i, 0]
            for j in T.Parallel(8):
                Y[i, j] = X[i, j] * other
        """,
        lambda x: x * x[::-1, :1],
    ),
    "an index that is made of a value, and a load after a store": (
        """
        s = T.alloc_shared((4, 8), T.float64)
        T.copy(X, s)
        for i in T.Parallel(4):
            s[i, T.int32(T.abs(X[i, 7]))] = X[i, 2] * X[i, 3]
            Y[i, 0] = s[i, 0] * s[i, 1]
        """,
        lambda x: (COLUMNS == 0) * x[:, 2:3] * x[:, 3:4] * np.where(abs(x[:, 7:]) < 1, x[:, 1:2], x[:, :1]),
    ),
    "a tile that is transposed between arguments": (
        "T.transpose(X[:, :4], Y[:, :4])",
        lambda x: np.pad(x[:, :4].T, ((0, 0), (0, 4))),
    ),
    "constants are summed into a total": (
        """
        ones, total = T.alloc_fragment((8, 3), T.float64), T.alloc_fragment(8, T.float64)
        T.fill(ones, 1)
        T.copy(X[0, :], total)
        T.reduce_sum(ones, total, clear=False)
        for i, j in T.Parallel(4, 8):
            Y[i, j] = total[j] * X[i, j]
        """,
        lambda x: (x[0] + 3) * x,
    ),
    "an earlier kernel that is scheduled by hand, and passes no gradient": (
        """
        S = T.alloc_global(32, T.float64)
        with T.Kernel(1, threads=32):
            t = T.get_thread_binding()
            S[t] = T.shfl_xor(t, 1)
        with T.Kernel(1, threads=32):
            for i, j in T.Parallel(4, 8):
                Y[i, j] = X[i, j] * S[j]
        """,
        lambda x: x * (COLUMNS ^ 1),
    ),
    "a maximum that a step resets to one from before the loop": (
        """
        peak, first, old, mass, part = [T.alloc_fragment(4, T.float64) for _ in list(range(5))]
        s = T.alloc_fragment((4, 2), T.float64)
        T.copy(X[0, 0], s)
        T.reduce_max(s, first)
        T.copy(first, peak)
        T.clear(mass)
        for k in range(4):
            T.copy(X[0, 2 * k], s)
            T.copy(peak, old)
            T.reduce_max(s, peak, clear=False)
            if k == 2:
                T.copy(first, peak)
            for i, j in T.Parallel(4, 2):
                s[i, j] = T.exp(s[i, j] - peak[i])
            T.reduce_sum(s, part)
            for i in T.Parallel(4):
                mass[i] = mass[i] * T.exp(old[i] - peak[i]) + part[i]
        for i, j in T.Parallel(4, 8):
            Y[i, j] = T.exp(X[i, j] - peak[i]) / mass[i]
        """,
        lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    ),
    "a sum that starts at 1, under two running maxima": (
        """
        peak, other, mass = [T.alloc_fragment(4, T.float64) for _ in list(range(3))]
        T.clear(peak)
        T.clear(other)
        T.fill(mass, 1)
        for k in range(4):
            for i in T.Parallel(4):
                a, b = T.max(peak[i], X[i, k]), T.max(other[i], X[i, 4 + k])
                decay = T.exp(peak[i] - a) * T.exp(other[i] - b)
                mass[i] = mass[i] * decay + T.exp(X[i, k] - a) * T.exp(X[i, 4 + k] - b)
                peak[i], other[i] = a, b
        for i, j in T.Parallel(4, 8):
            Y[i, j] = T.exp(X[i, j] - peak[i] - other[i]) / mass[i]
        """,
        lambda x: np.exp(x) / (1 + np.exp(x[:, :4] + x[:, 4:]).sum(1, keepdims=True)),
    ),
    "a view whose rows differ in length from block to block": (
        """
        with T.Kernel(3, threads=32) as b:
            rows = T.reshape(X, (4 << b, 8 >> b))
            for j in T.Parallel(2):
                Y[b, j] = T.sin(rows[b, j])
        """,
        lambda x: np.pad(np.sin(x[0, [[0, 1], [4, 5], [4, 5]]]), ((0, 1), (0, 6))),
    ),
    "a view whose rows differ in length from iteration to iteration": (
        """
        for i, j in T.Parallel(3, 2):
            Y[i, j] = T.sin(T.reshape(X, (4 << i, 8 >> i))[1, j])
        """,
        lambda x: np.pad(np.sin(x.ravel()[[[8, 9], [4, 5], [2, 3]]]), ((0, 1), (0, 6))),
    ),
    "each thread and each iteration copies a row": (
        """
        s = T.alloc_shared((4, 8), T.float64)
        t = T.alloc_var(T.int32)
        t = T.get_thread_binding()
        if t < 4:
            T.copy(X[3 - t, :], s[t, :])
        for i in T.Parallel(4):
            T.copy(s[i, :], Y[i, :])
        """,
        lambda x: x[::-1],
    ),
    "a variable is the destination of a copy": (
        """
        scale = T.alloc_local((), T.float64)
        T.copy(X[1, 2], scale)
        for i, j in T.Parallel(4, 8):
            Y[i, j] = X[i, j] * scale[()]
        """,
        lambda x: x * x[1, 2],
    ),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements(run, name):
    body, plain = STATEMENTS[name]
    x, cotangent = random().uniform(-1.5, 1.5, (2, 4, 8))
    assert_close(
        gradient_of(run, body, cotangent, X=x, Y=np.zeros_like(x)), slopes(plain, x, cotangent), 1e-6
    )


def test_a_scale_that_is_loaded_still_lets_a_maximum_cancel(run):
    body = """
    s, peak, mass = (T.alloc_fragment(shape, T.float64) for shape in ((4, 8), 4, 4))
    T.copy(X, s)
    T.reduce_max(s, peak)
    for i, j in T.Parallel(4, 8):
        s[i, j] = T.exp((s[i, j] - peak[i]) * Scale[0])
    T.reduce_sum(s, mass)
    for i, j in T.Parallel(4, 8):
        Y[i, j] = s[i, j] / mass[i]
    """
    x, cotangent = normal(2, 4, 8, dtype=np.float64)
    got = gradient_of(run, body, cotangent, X=x, Scale=np.array([0.5]), Y=np.zeros_like(x))
    assert_close(
        got, slopes(lambda x: np.exp(x / 2) / np.exp(x / 2).sum(1, keepdims=True), x, cotangent), 1e-6
    )
    assert "this maximum cancels out" in messages(run)


@pytest.mark.parametrize(
    ("steps", "is_seen"),
    [
        ("T.ceildiv((y + 1) * 16, 32)", lambda y, k: k <= y // 2),
        ("T.max(2 - y, 0), 3", lambda y, k: k >= 2 - y),
        ("y % 2, 3", lambda y, k: k >= y % 2),
        ("x + 1", None),
    ],
    ids=["rising", "falling", "alternating", "by the other index"],
)
def test_a_tile_s_owner_takes_just_the_blocks_whose_loops_reach_it(run, steps, is_seen):
    body = f"""
    with T.Kernel(2, 4, threads=32) as (x, y):
        a, b = T.alloc_shared((16, 32), T.float16), T.alloc_shared((32, 16), T.float16)
        total = T.alloc_fragment((16, 16), T.float32)
        T.clear(total)
        for k in T.serial({steps}):
            T.copy(A[y * 16, k * 32], a)
            T.copy(X[k * 32, x * 16], b)
            T.gemm(a, b, total)
        T.copy(total, Y[y * 16, x * 16])
    """
    a, b, cotangent = whole(64, 96, dtype="f2"), whole(96, 32, dtype="f2"), whole(64, 32)
    y, k, x = np.ogrid[:64, :96, :32]
    seen = is_seen(y // 16, k // 32) if is_seen else k // 32 <= x // 16
    got = gradient_of(run, body, cotangent, A=a, X=b, Y=np.zeros_like(cotangent))
    assert_close(got, (a[:, :, None] * cotangent[:, None, :] * seen).sum(0), 0)
    assert "gets a kernel of its own" in messages(run)


@pytest.mark.parametrize(("dtype", "factor"), [("float16", 1), ("float32", 2)])
def test_the_operands_of_a_product_may_be_parts_of_one_tile(run, dtype, factor):
    body = f"""
    both, total = T.alloc_shared((16, 32), T.{dtype}), T.alloc_fragment((16, 16), T.float32)
    T.copy(X[1, :, :], both)
    if {factor} > 1:
        for i, j in T.Parallel(16, 32):
            both[i, j] *= {factor}
    T.gemm(both[:, :16], both[:, 16:], total, clear_accum=True)
    T.copy(total, Y)
    """
    x, cotangent = whole(2, 16, 32, dtype=dtype), whole(16, 16)
    want = factor**2 * np.hstack([cotangent @ x[1, :, 16:].T, x[1, :, :16].T @ cotangent])
    assert_close(gradient_of(run, body, cotangent, X=x, Y=np.zeros_like(cotangent)), [0 * want, want], 0)


def test_a_sparse_product(run):
    body = """
    a, b = T.alloc_shared((16, 16), T.float16), T.alloc_shared((32, 16), T.float16)
    places, total = T.alloc_shared((16, 4), T.uint8), T.alloc_fragment((16, 16), T.float32)
    T.copy(X, a)
    T.copy(B, b)
    T.fill(places, 0x9C)
    T.gemm_sp(a, places, b, total, clear_accum=True)
    T.copy(total, Y)
    """
    x, b, cotangent = whole(16, 16, dtype="f2"), whole(32, 16, dtype="f2"), whole(16, 16)
    kept = np.tile([1, 0, 0, 1, 0, 1, 1, 0], 4) == 1
    got = gradient_of(run, body, cotangent, X=x, B=b, Y=np.zeros_like(cotangent))
    assert_close(got, (cotangent @ b.T)[:, kept], 0)


def test_a_scaled_product(run):
    body = """
    a, b = T.alloc_shared((16, 32), T.float16), T.alloc_shared((32, 16), T.float16)
    scales, total = T.alloc_shared((16, 2), T.float16), T.alloc_fragment((16, 16), T.float32)
    T.copy(X, a)
    T.copy(B, b)
    T.copy(S, scales)
    T.gemm_scaled(a, b, total, scales, clear_accum=True)
    T.copy(total, Y)
    """
    x, b, s = whole(16, 32, dtype="f2"), whole(32, 16, dtype="f2"), whole(16, 2, dtype="f2")
    cotangent = whole(16, 16)
    by_x, by_s = gradient_of(run, body, cotangent, wrt=("X", "S"), X=x, B=b, S=s, Y=np.zeros_like(cotangent))
    assert_close(by_x, cotangent @ b.T * s.repeat(16, 1), 0)
    assert_close(by_s, (cotangent @ b.T * x).reshape(16, 2, 16).sum(2), 0)


REFUSED = {
    "if T.get_thread_binding() < 32: T.copy(X, Y)": "a tile statement that depends on the thread's index",
    "t = T.get_thread_binding()\nfor i in T.Parallel(8): Y[0, i] = X[t % 4, i]": "the thread's index",
    "for i in T.Parallel(8): Y[0, i] = X[0, i] * T.get_thread_binding()": "the thread's index",
    """
    bits = T.alloc_shared(8, T.int32)
    for i in T.Parallel(8): bits[i] = T.reinterpret(X[0, i], T.int32)
    for i in T.Parallel(8): Y[0, i] = T.view(bits, 8, T.float32)[i]
    """: "this reads the bits of `bits` as a float",
    """
    s = T.alloc_shared((4, 8), T.float32)
    T.copy(X, s)
    T.copy(T.view(s, (4, 16), T.float16)[:, :8], Y)
    """: "this reaches `s` through a view of another type",
    """
    s = T.alloc_shared((4, 8), T.float32)
    T.copy(X, s)
    corner = T.custom_gradient(lambda cotangent, tile: tile)(lambda tile: tile[0, 0])
    for i in T.Parallel(8): Y[0, i] = corner(s)
    """: "a helper with a rule that takes a tile must return a tile",
    """
    for i in T.Parallel(4):
        own = T.alloc_local(8, T.float32)
        T.copy(X[i, :], own)
        Y[i, 0] = T.call_extern("float32", "f", T.access_ptr(own[0], "r"))
    """: "a local buffer within T.Parallel has a gradient only where it is indexed",
    """
    with T.Kernel(4, threads=32, cluster=2) as b:
        for j in T.Parallel(8):
            Y[b, j] = X[b, j]
        for j in T.Parallel(8):
            X[b, j] = T.sin(Y[b, j // 2])
    """: "a kernel with clusters that reads what it writes has no deterministic gradient",
    """
    product = T.alloc_var(T.float32, init=1)
    for i in T.Parallel(8): product *= X[0, i]
    T.atomic_add(Y[0, 0], product)
    """: "each thread has its own `product`",
    "pass": "main has no floating-point output",
    "T.clear(Y)": "main reads no floating-point tensor",
}


@pytest.mark.filterwarnings("ignore::tlc.CompileWarning")
@pytest.mark.parametrize(("body", "message"), REFUSED.items(), ids=REFUSED.values())
def test_what_has_no_gradient(body, message):
    text = source(body, threads=64, X=whole(4, 8), Y=whole(4, 8))
    with pytest.raises(tlc.Error, match=rf":\d+:\d+: error: .*{message}"):
        tlc.vjp(tlc.compile(text, target="sm_90a"), deterministic=True).source()
