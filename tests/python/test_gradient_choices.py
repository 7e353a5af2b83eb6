"""What differentiation saves, recomputes, shares and refuses, on kernels that probe each choice."""

import re
import runpy

import numpy as np
import pytest

import tlc
import tlc.language as T
from arrays import softmax
from harness import ROOT, assert_close, normal, random

WIDE = 1e-9


def doubles(*shape):
    return normal(*shape, dtype=np.float64)


def remarks(kernel, **defines):
    return "\n".join(one.message for one in tlc.compile(tlc.vjp(kernel), defines=defines).diagnostics)


def by_differences(plain, arguments, cotangent, step=1e-6):
    """NumPy's gradient of `plain` by its first argument."""
    x, gradient = arguments[0], np.zeros_like(arguments[0])
    for at in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[at] = step
        rise = plain(x + nudge, *arguments[1:]) - plain(x - nudge, *arguments[1:])
        gradient[at] = (rise * cotangent).sum() / (2 * step)
    return gradient


@tlc.jit
def pooled(S, V, Sink, scale: T.float64, style):
    """The mean of V under the softmax of each row of S, by an online softmax in one of several styles."""
    S: T.Tensor((4, 16), T.float64)
    V: T.Tensor((16,), T.float64)
    Sink: T.Tensor((4,), T.float64)
    Y = T.empty((4,), T.float64)
    with T.Kernel(1, threads=32):
        s, terms = T.alloc_fragment((4, 4), T.float64), T.alloc_fragment((4, 4), T.float64)
        peak, old, mass, total = [T.alloc_fragment((4,), T.float64) for _ in list(range(4))]

        def steady(i):
            if style == "floored":
                return T.max(peak[i], -1e20)
            if style == "guarded":
                return 0 if peak[i] == -T.infinity(T.float64) else peak[i]
            return T.stop_gradient(peak[i]) if style == "stopped" else peak[i]

        def step(k):
            T.copy(S[0, 4 * k], s)
            T.copy(peak, old)
            if style == "refilled":
                T.fill(peak, -T.infinity(T.float64))
            T.reduce_max(s, peak, dim=1, clear=False)
            for i in T.Parallel(4):
                if style == "refilled":
                    peak[i] = T.max(peak[i], old[i])
                before = T.stop_gradient(old[i]) if style == "stopped" else old[i]
                decay = T.exp((before - steady(i)) * scale)
                mass[i] *= decay
                total[i] *= decay
            for i, j in T.Parallel(4, 4):
                s[i, j] = T.exp(s[i, j] * scale - steady(i) * scale)
                terms[i, j] = s[i, j] * V[4 * k + j]
            T.reduce_sum(s, mass, dim=1, clear=False)
            T.reduce_sum(terms, total, dim=1, clear=False)

        for _ in range(2) if style == "repeated" else [0]:
            T.clear(total)
            T.fill(mass, 1 if style == "sink" else 0)
            T.fill(peak, -T.infinity(T.float64))
            if style == "sink":
                T.copy(Sink, peak)
            if style == "nested":
                for outer in range(2):
                    for k in range(2):
                        step(2 * outer + k)
            elif style == "split":
                for k in range(3):
                    step(k)
                for k in range(3, 4):
                    step(k)
            else:
                for k in range(4):
                    step(k)
            for i in T.Parallel(4):
                if style == "floored":
                    mass[i] = T.max(1 if mass[i] == 0 else mass[i], 1e-20)
                Y[i] = total[i] / (mass[i] + 0.5 if style == "leaking" else mass[i])
    return Y


@pytest.mark.parametrize(
    "style",
    ["plain", "guarded", "floored", "stopped", "refilled", "sink", "nested", "split", "repeated", "leaking"],
)
def test_a_running_maximum_needs_no_tape_unless_the_result_depends_on_it(run, style):
    def plain(s, v, sink):
        if style == "sink":
            return softmax(np.hstack([s, sink[:, None]]) * 0.7)[:, :-1] @ v
        weights = np.exp((s - s.max(1, keepdims=True)) * 0.7)
        return weights @ v / (weights.sum(1) + 0.5 * (style == "leaking"))

    s, v, sink, dy = doubles(4, 16), doubles(16), doubles(4), doubles(4)
    wrt = ["S", "Sink"] if style == "sink" else ["S", "V"]
    ds, other = run(tlc.vjp(pooled, wrt), s, v, sink, 0.7, dy, defines={"style": style}, sanitize=True)
    assert_close(ds, by_differences(plain, (s, v, sink), dy), 1e-7)
    if style == "sink":
        assert_close(other, by_differences(lambda x: plain(s, v, x), (sink,), dy), 1e-7)
    else:
        assert_close(other, by_differences(lambda x: plain(s, x, sink), (v,), dy), 1e-7)
    said = "\n".join(
        one.message for one in tlc.compile(tlc.vjp(pooled, wrt), defines={"style": style}).diagnostics
    )
    assert ("tape" in said, "cancels out" in said) == (style == "leaking", style != "leaking")


@tlc.jit
def iterated(X, Steps, bounded):
    X: T.Tensor((32,), T.float64)
    Steps: T.Tensor((1,), T.int32)
    Y = T.empty((32,), T.float64)
    with T.Kernel(1, threads=32):
        state = T.alloc_fragment((32,), T.float64)
        T.copy(X, state)
        for _ in range(T.min(Steps[0], 40) if bounded else Steps[0]):
            for i in T.Parallel(32):
                state[i] = T.sin(state[i]) + 0.1
        T.copy(state, Y)
    return Y


@pytest.mark.parametrize("bounded", [True, False])
def test_a_loop_of_any_length_is_reversed(run, bounded):
    x, dy = doubles(32), doubles(32)
    for steps in 0, 1, 2, 7, 8, 9, 37:
        state, want = x, dy
        for _ in range(steps):
            state, want = np.sin(state) + 0.1, want * np.cos(state)
        got = run(tlc.vjp(iterated), x, np.int32([steps]), dy, defines={"bounded": bounded}, sanitize=True)
        assert_close(got, want, WIDE)
    assert ("on a tape" if bounded else "checkpoints") in remarks(iterated, bounded=bounded)


@tlc.jit
def stored_by_all(X):
    X: T.Tensor((32,), T.float64)
    Y = T.empty((32,), T.float64)
    with T.Kernel(3, threads=32):
        for k in range(2):
            for i in T.Parallel(32):
                Y[i] = X[i] * X[i] * (k + 1)
    return Y


def test_an_element_that_is_stored_many_times_counts_once(run):
    x, dy = doubles(32), doubles(32)
    assert_close(run(tlc.vjp(stored_by_all), x, dy), 4 * x * dy, WIDE)


@tlc.jit
def by_threads(X):
    X: T.Tensor((2, 64), T.float64)
    Y = T.empty((2,), T.float64)
    with T.Kernel(2, threads=32) as row:
        thread = T.get_thread_binding()
        parts = T.alloc_shared((32,), T.float64)
        own = T.alloc_var(T.float64, init=1)
        for k in range(2):
            own *= X[row, 32 * k + thread]
        parts[thread] = own
        T.sync_threads()
        if thread == 0:
            total = T.alloc_var(T.float64)
            for k in range(32):
                total += parts[k]
            Y[row] = T.tanh(total)
    return Y


def test_code_for_single_threads(run):
    x, dy = doubles(2, 64) / 2, doubles(2)
    want = by_differences(lambda x: np.tanh((x[:, :32] * x[:, 32:]).sum(1)), (x,), dy)
    assert_close(run(tlc.vjp(by_threads), x, dy, sanitize=True), want, 1e-7)


@tlc.jit
def summed_by_threads(X, Y):
    X: T.Tensor((100,), T.float64)
    Y: T.Tensor((1,), T.float64)
    with T.Kernel(1, threads=32):
        total = T.alloc_var(T.float64)
        for i in T.Parallel(100):
            total += X[i] * X[i]
        T.atomic_add(Y[0], total)


def test_threads_may_each_keep_a_part_of_a_sum(run):
    x = doubles(100)
    assert_close(run(tlc.vjp(summed_by_threads), x, np.zeros(1), np.ones(1), sanitize=True), 2 * x, WIDE)


@tlc.jit
def packed(X, Starts):
    X: T.Tensor((12, 8), T.float64)
    Starts: T.Tensor((3,), T.int32)
    Y = T.empty((12, 8), T.float64)
    with T.Kernel(2, threads=32) as b:
        x = T.alloc_fragment((8, 8), T.float64)
        T.copy(X[Starts[b], 0], x)
        T.cumsum(x, dim=0)
        rows = Y[Starts[b] : Starts[b + 1], :]
        T.copy(x, rows[0, 0])
    return Y


def test_a_store_into_a_slice_stops_at_its_end(run):
    dy = doubles(12, 8)
    want = np.vstack([part[::-1].cumsum(0)[::-1] for part in (dy[:5], dy[5:])])
    assert_close(run(tlc.vjp(packed), doubles(12, 8), np.int32([0, 5, 12]), dy, sanitize=True), want, WIDE)


def test_a_smooth_sum_of_kinks_has_its_slope_at_zero(run):
    def softplus(X, Y):
        for i in T.Parallel(32):
            Y[i] = T.max(X[i], 0) + T.log1p(T.exp(-abs(X[i])))

    zeros = np.zeros(32, np.float32)
    assert (run(tlc.vjp(applied), zeros, zeros + 1, defines={"f": softplus}) == 0.5).all()


@tlc.jit
def normalized(X, W):
    M = T.dynamic("M")
    X: T.Tensor((M, 256), T.float32)
    W: T.Tensor((256,), T.float32)
    Y = T.empty((M, 256), T.float32)
    with T.Kernel(T.ceildiv(M, 4)) as block:
        squares, total = T.alloc_fragment((4, 256), T.float32), T.alloc_fragment((4,), T.float32)
        for i, j in T.Parallel(4, 256):
            squares[i, j] = X[4 * block + i, j] ** 2
        T.reduce_sum(squares, total, dim=1)
        for i, j in T.Parallel(4, 256):
            Y[4 * block + i, j] = X[4 * block + i, j] * T.rsqrt(total[i]) * W[j]
    return Y


@pytest.mark.parametrize("rows", [0, 5, 2201])
def test_rows_past_the_edge_leave_no_nan_in_a_shared_gradient(run, rows):
    x, w, dy = (normal(*shape, dtype=np.float32) for shape in [(rows, 256), (256,), (rows, 256)])
    dx, dw = run(tlc.vjp(normalized), x, w, dy)
    length = np.linalg.norm(x.astype(np.float64), axis=1, keepdims=True)
    unit = x / length
    assert_close(dw, (unit * dy).sum(0), 1e-5)
    assert_close(dx, (dy * w - unit * (dy * w * unit).sum(1, keepdims=True)) / length, 1e-5)


@tlc.jit
def product(A, B):
    M, N, K = T.dynamic("M"), T.dynamic("N"), T.dynamic("K")
    A: T.Tensor((M, K), T.float16)
    B: T.Tensor((K, N), T.float16)
    C = T.empty((M, N), T.float16)
    with T.Kernel(T.ceildiv(N, 64), T.ceildiv(M, 64)) as (x, y):
        a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
        total = T.alloc_fragment((64, 64), T.float32)
        T.clear(total)
        for k in T.Pipelined(T.ceildiv(K, 32), num_stages=2):
            T.copy(A[y * 64, k * 32], a)
            T.copy(B[k * 32, x * 64], b)
            T.gemm(a, b, total)
        T.copy(total, C[y * 64, x * 64])
    return C


def test_each_tile_of_a_product_s_gradients_has_one_owner(run):
    a, b, dc = normal(100, 296), normal(296, 136), normal(100, 136)
    da, db = run(tlc.vjp(product), a, b, dc, sanitize=True)
    assert_close(da, dc.astype(np.float64) @ b.T, 1e-3)
    assert_close(db, a.T @ dc.astype(np.float64), 1e-3)
    program = tlc.compile(tlc.vjp(product), target="sm_90a")
    assert "atomic" not in program.ir("input")
    assert "256 columns wide" in remarks(product)


@tlc.jit
def embedded(Table, Tokens):
    Table: T.Tensor((4, 32), T.float32)
    Tokens: T.Tensor((96,), T.int32)
    Y = T.empty((96, 32), T.float32)
    with T.Kernel(12) as block:
        for i, j in T.Parallel(8, 32):
            Y[8 * block + i, j] = Table[Tokens[8 * block + i], j]
    return Y


def test_a_deterministic_sum_does_not_depend_on_its_order(run):
    table, tokens = normal(4, 32, dtype=np.float32), random().integers(4, size=96, dtype=np.int32)
    dy = (doubles(96, 32) * 10 ** random().uniform(-3, 3, (96, 1))).astype(np.float32)
    dy[0, 0] = np.inf
    gradient, order = tlc.vjp(embedded, deterministic=True), random().permutation(96)
    got = run(gradient, table, tokens, dy, sanitize=True)
    np.testing.assert_array_equal(got, run(gradient, table, tokens[order], dy[order]))
    want = np.zeros((4, 32))
    np.add.at(want, tokens, dy)
    assert (np.isfinite(got) == np.isfinite(want)).all()
    np.testing.assert_allclose(got[:, 1:], want[:, 1:], rtol=1e-6)


@tlc.jit
def applied(X, f):
    X: T.Tensor((32,), T.float32)
    Y = T.empty((32,), T.float32)
    with T.Kernel(1, threads=32):
        f(X, Y)
    return Y


def through_bits(X, Y):
    for i in T.Parallel(32):
        Y[i] = T.reinterpret(T.reinterpret(X[i], T.int32) ^ 1, T.float32)


def greatest(X, Y):
    for i in T.Parallel(32):
        T.atomic_max(Y[0], X[i])


def carried_by_a_thread(X, Y):
    total = T.alloc_var(T.float32)
    for i in T.Parallel(32):
        total += X[i]
        Y[i] = total


def waiting(X, Y):
    for i in T.Parallel(32):
        T.atomic_add(Y[i], X[i], memory_order="release")


def rereading(X, Y):
    T.copy(X, Y)
    while X[0] < 0:
        for i in T.Parallel(32):
            Y[i] = T.sin(Y[i])


@pytest.mark.filterwarnings("ignore::tlc.CompileWarning")
@pytest.mark.parametrize(
    ("f", "advice"),
    [
        (through_bits, "bits have no gradient"),
        (greatest, "only T.atomic_add has a gradient"),
        (carried_by_a_thread, "use a fragment and a reduction"),
        (waiting, "split it into several kernels"),
        (rereading, "write the results to another tensor"),
    ],
)
def test_what_has_no_gradient_is_refused_at_its_line(f, advice):
    with pytest.raises(tlc.Error, match=rf"test_gradient_choices.py:\d+:\d+: error: .*{advice}"):
        tlc.compile(tlc.vjp(applied), defines={"f": f}).source()


def quantized(X, Y):
    for i in T.Parallel(32):
        Y[i] = T.float32(T.int32(X[i]))


def test_a_gradient_of_zero_is_not_silent(run):
    x = normal(32, dtype=np.float32)
    with pytest.warns(tlc.CompileWarning) as caught:
        assert not run(tlc.vjp(applied), x, x, defines={"f": quantized}).any()
    said = "\n".join(str(one.message) for one in caught)
    assert "no gradient passes through this whole number" in said
    assert "its gradient is zero" in said


@tlc.jit
def flattened(X, W):
    X: T.Tensor((32, 80), T.float16)
    W: T.Tensor((5, 16, 16), T.float16)
    Y = T.empty((32, 16), T.float16)
    with T.Kernel(1):
        x, w = T.alloc_shared((32, 16), T.float16), T.alloc_shared((16, 16), T.float16)
        total = T.alloc_fragment((32, 16), T.float32)
        T.clear(total)
        for k in T.Pipelined(5, num_stages=2):
            T.copy(X[0, k * 16], x)
            T.copy(T.reshape(W, (80, 16))[k * 16, 0], w)
            T.gemm(x, w, total)
        T.copy(total, Y)
    return Y


def test_an_operand_may_be_a_view(run):
    x, dy = normal(32, 80), normal(32, 16)
    dw = run(tlc.vjp(flattened, "W"), x, normal(5, 16, 16), dy, sanitize=True)
    assert_close(dw.reshape(80, 16), x.T @ dy.astype(np.float64), 1e-3)


@tlc.jit
def appended(X, Cache, Length):
    X: T.Tensor((32,), T.float64)
    Cache: T.Tensor((5, 32), T.float64)
    Length: T.Tensor((1,), T.int32)
    Y = T.empty((32,), T.float64)
    with T.Kernel(1, threads=32):
        total = T.alloc_fragment((32,), T.float64)
        T.copy(X, Cache[Length[0] - 1, :])
        T.clear(total)
        for k in range(Length[0]):
            for i in T.Parallel(32):
                total[i] += T.sin(Cache[k, i])
        T.copy(total, Y)
    return Y


def test_a_tensor_is_read_again_after_its_last_write(run):
    x, cache, dy, dcache = doubles(32), doubles(5, 32), doubles(32), doubles(5, 32)
    dx, got = run(tlc.vjp(appended), x, cache, np.int32([3]), dy, dcache, sanitize=True)
    assert_close(dx, dy * np.cos(x) + dcache[2], WIDE)
    assert_close(got, np.vstack([dy * np.cos(cache[:2]) + dcache[:2], 0 * x, dcache[3:]]), WIDE)


def test_a_large_tile_s_gradients_take_short_steps(target):
    gradient = tlc.vjp(runpy.run_path(str(ROOT / "examples" / "matmul.py"))["matmul"])
    text = tlc.compile(gradient, target=target, defines={"M": 4096, "N": 4096, "K": 4096}).ir("input")
    operands = re.findall(r"tile.gemm .*<(\d+)x(\d+)xf16, shared>, .*<(\d+)x(\d+)xf16, shared>", text)
    assert len(operands) == 2
    assert all("64" in shapes[:2] and "64" in shapes[2:] and "256" in shapes for shapes in operands)
