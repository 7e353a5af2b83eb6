"""The reference interpreter agrees with NumPy, and flags what the language leaves undefined."""

import re
import subprocess
import textwrap

import numpy as np
import pytest
from ml_dtypes import float8_e8m0fnu
from numpy.testing import assert_array_equal

from harness import BUILD
from packing import FLOAT4, PACKED, Packed, pack, range_of, unpack, wrapped
from programs import statements, whole

UNDEFINED_STATUS = 3


def interpret(folder, body, grid=1, options=(), **arguments):
    """Updates the arguments, which are arrays or `Packed`, and returns the exit status and the messages."""
    tensors = {
        name: value if isinstance(value, Packed) else Packed(value.dtype.name, value)
        for name, value in arguments.items()
    }
    parameters = ", ".join(f"{name}: T.Tensor({x.values.shape}, T.{x.dtype})" for name, x in tensors.items())
    body = textwrap.indent(statements(body, grid, threads=128), "    ")
    (folder / "program.py").write_text(
        f"import tlc.language as T\n@T.prim_func\ndef main({parameters}):\n{body}\n"
    )
    command = [BUILD / "bin" / "tlc-interpret", "program.py", "--exact", *options]
    stored = {name: pack(x.values, x.dtype) if x.dtype in PACKED else x.values for name, x in tensors.items()}
    for name, array in stored.items():
        array.tofile(folder / name)
        command += ["--in", f"{name}={name}", "--out", f"{name}={name}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    for name, (dtype, values) in tensors.items():
        after = np.fromfile(folder / name, stored[name].dtype).reshape(stored[name].shape)
        values[...] = unpack(after, dtype, values.shape) if dtype in PACKED else after
    return done.returncode, done.stdout + done.stderr


def test_computes_tiles(tmp_path):
    a, b = whole(10, 5, dtype=np.float16), whole(10, 7, dtype=np.float16)
    sums, peaks = whole(5, 7), whole(7)
    body = """
        a, b = T.alloc_shared((4, 5), T.float16), T.alloc_shared((4, 7), T.float16)
        c, m = T.alloc_fragment((5, 7), T.float32), T.alloc_fragment(7, T.float32)
        for k in T.Pipelined(3, num_stages=2):
            T.copy(A[k * 4, 0], a)
            T.copy(B[k * 4, 0], b)
            T.gemm(a, b, c, transpose_A=True, clear_accum=k == 0)
        T.reduce_absmax(c, m, dim=0)
        T.cumsum(c, dim=1, reverse=True)
        T.copy(c, Sums)
        T.copy(m, Peaks)
    """
    assert interpret(tmp_path, body, A=a, B=b, Sums=sums, Peaks=peaks) == (0, "")
    product = a.T.astype(np.float32) @ b
    assert_array_equal(sums, product[:, ::-1].cumsum(1)[:, ::-1])
    assert_array_equal(peaks, abs(product).max(0))


def test_runs_threads_in_lockstep(tmp_path):
    x, count = whole(128, dtype=np.int32, low=-99, high=99), np.zeros(1, np.int32)
    want = np.roll(x, -1) // -7 + np.arange(128) % 3
    body = """
        t = T.get_thread_binding()
        X[t] = X[(t + 1) % 128] // -7
        for _ in range(t % 3):
            X[t] += 1
        Count[0] += 100
        T.atomic_add(Count[0], 1)
    """
    assert interpret(tmp_path, body, X=x, Count=count) == (0, "")
    assert_array_equal(x, want)
    assert count == 228


@pytest.mark.parametrize(
    ("statement", "grid", "problem"),
    [
        ("T.copy(s, X)", 1, "s[0] is read before it is written"),
        ("s[T.int32(X[0]) + 4] = 1", 1, "s[4] is out of bounds"),
        ("X[0] = t", 1, "X[0] has a clash between two threads or iterations"),
        ("for i in T.Parallel(3): X[i] = X[i + 1]", 1, "X[1] has a clash between two threads or iterations"),
        ("X[0] = block", 2, "X[0] has a clash between two blocks"),
        ("X[1] = T.atomic_add(X[0], 1, return_prev=True)", 1, "X[0] has a clash"),
        ("for i in T.Parallel(4): X[i] = t", 1, "a value that depends on the thread"),
        ("for i in T.Parallel(4): v += i", 1, "v[] is read before it is written"),
        ("T.fill(s, 0.1); T.cumsum(s)", 1, "depends on the order of its terms"),
        ("p = T.alloc_shared(2, T.uint4); p[0] = 1; X[0] = p[1]", 1, "p[1] is read before it is written"),
        ("p = T.alloc_shared(2, T.uint4); p[1] = t", 1, "p[1] has a clash between two threads"),
        ("X[0] = X[3] * 0.1", 1, "this product is rounded"),
        (
            "a, c = T.alloc_shared((2, 2), T.tfloat32), T.alloc_fragment((2, 2), T.float32); "
            "T.fill(a, 2049); T.gemm(a, a, c, clear_accum=True)",
            1,
            "may ignore the low bits",
        ),
    ],
)
def test_flags_undefined_programs(tmp_path, statement, grid, problem):
    prelude = "t = T.get_thread_binding()\ns = T.alloc_shared(4, T.float32)\nv = T.alloc_var(T.int32)"
    status, text = interpret(tmp_path, [prelude, statement], grid, X=np.arange(4, dtype=np.float32))
    assert status == UNDEFINED_STATUS
    assert re.search(rf"program.py:8:\d+: error: undefined: .*{re.escape(problem)}", text), text


@pytest.mark.parametrize("space", ["shared", "fragment"])
@pytest.mark.parametrize("dtype", ["uint1", "int2", "uint3", "uint7"])
def test_packed_neighbours_do_not_clash(tmp_path, dtype, space):
    x = Packed.random(dtype, 3, 14)
    want = wrapped(x.values + np.arange(14) % 7, dtype)
    body = f"""
        s = T.alloc_{space}((3, 7), X.dtype)
        T.copy(X[0, block * 7], s)
        for i, j in T.Parallel(3, 7):
            s[i, j] += j
        T.copy(s, X[0, block * 7])
    """
    assert interpret(tmp_path, body, grid=2, X=x) == (0, "")
    assert_array_equal(x.values, want)


@pytest.mark.parametrize("dtype", ["uint1", "uint3", "int4"])
def test_copies_wrap_integers_and_saturate_floats(tmp_path, dtype):
    integers = np.arange(-10, 11, dtype=np.int32)
    reals = integers * np.float32(1.25)
    y, z = Packed.random(dtype, 21), Packed.random(dtype, 21)
    assert interpret(tmp_path, "T.copy(I, Y); T.copy(R, Z)", I=integers, R=reals, Y=y, Z=z) == (0, "")
    assert_array_equal(y.values, wrapped(integers, dtype))
    assert_array_equal(z.values, np.trunc(reals).clip(*range_of(dtype)))


def test_float4_rounds_to_even_and_saturates(tmp_path):
    x = np.array([0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 9, -0.3, -5.5, -np.inf], np.float32)
    y, z = Packed.random(FLOAT4, 11), np.zeros(11, np.float32)
    assert interpret(tmp_path, "T.copy(X, Y)\nfor i in T.Parallel(11): Z[i] = Y[i]", X=x, Y=y, Z=z) == (0, "")
    assert_array_equal(y.values, [0, 1, 1, 2, 2, 4, 4, 6, -0.5, -6, -6])
    assert_array_equal(z, y.values)


def test_exponents_round_alike_in_tiles_and_as_scalars(tmp_path):
    x = np.array([0, 2.0**-127, 1.5 * 2.0**-127, 1.49, 1.5, -3, np.inf, np.nan], np.float32)
    y, z = np.ones((2, 8), float8_e8m0fnu)
    assert interpret(tmp_path, "T.copy(X, Y)\nfor i in T.Parallel(8): Z[i] = X[i]", X=x, Y=y, Z=z) == (0, "")
    assert y.view(np.uint8).tolist() == z.view(np.uint8).tolist() == [0, 0, 1, 127, 128, 129, 254, 255]


def test_a_scaled_product(tmp_path):
    a, b, c = whole(8, 3, dtype=np.float16), whole(8, 5, dtype=np.float16), whole(3, 5)
    a_scales, b_scales = (2.0 ** abs(whole(*shape)) for shape in ((3, 2), (5, 4)))
    want = c + (a.T * a_scales.repeat(4, 1)) @ (b * b_scales.repeat(2, 1).T)
    body = """
        a, b, c = [T.alloc_shared(X.shape, X.dtype) for X in (A, B, C)]
        s, t = [T.alloc_shared(X.shape, T.float8_e8m0fnu) for X in (S, U)]
        T.copy(A, a), T.copy(B, b), T.copy(C, c), T.copy(S, s), T.copy(U, t)
        T.gemm_scaled(a, b, c, s, t, transpose_A=True)
        T.copy(c, C)
    """
    assert interpret(tmp_path, body, A=a, B=b, S=a_scales, U=b_scales, C=c) == (0, "")
    assert_array_equal(c, want)


def test_a_view_shows_the_bytes_of_packed_elements(tmp_path):
    x, y = Packed.random("uint3", 8), np.zeros(3, np.uint8)
    body = "s = T.alloc_shared(8, T.uint3); T.copy(X, s); T.copy(T.view(s, 3, T.uint8), Y)"
    assert interpret(tmp_path, body, X=x, Y=y) == (0, "")
    assert_array_equal(y, pack(x.values, "uint3"))


SPARSE = """
    a, b = T.alloc_shared(A.shape, A.dtype), T.alloc_shared(B.shape, B.dtype)
    e, c = T.alloc_shared(E.shape, E.dtype), T.alloc_fragment(C.shape, T.float32)
    T.copy(A, a); T.copy(B, b); T.copy(E, e)
    T.gemm_sp(a, e, b, c, clear_accum=True)
    T.copy(c, C)
"""


@pytest.mark.parametrize(("dtype", "metadata"), [(np.float16, [0x9C]), (np.float32, [0xE4, 0x4E])])
def test_sparse_product(tmp_path, dtype, metadata):
    a, b, c = np.array([[1, 2, 3, 4]], dtype), whole(8, 5, dtype=dtype), whole(1, 5)
    assert interpret(tmp_path, SPARSE, A=a, B=b, C=c, E=np.array([metadata], np.uint8)) == (0, "")
    assert_array_equal(c, np.array([[1, 0, 0, 2, 0, 3, 4, 0]]) @ b)


def test_metadata_must_ascend(tmp_path):
    a, b = whole(1, 4, dtype=np.float16), whole(8, 5, dtype=np.float16)
    status, text = interpret(tmp_path, SPARSE, A=a, B=b, C=whole(1, 5), E=np.array([[0x96]], np.uint8))
    assert status == UNDEFINED_STATUS
    assert "0b0110 is not a nibble" in text


@pytest.mark.parametrize("is_flat", [True, False])
def test_windows(tmp_path, is_flat):
    image = whole(2, 5, 6, 2, 3, low=1, high=99)
    padded = np.pad(image, [(0, 0), (1, 2), (0, 1), (0, 0), (0, 0)])[:, :, 1:]
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, :, :, :, :, ::2]
    want = windows.transpose(0, 1, 2, 3, 5, 6, 4).reshape(-1, 2, *([18] if is_flat else [6, 3]))
    y = np.zeros(want.shape, np.float32)
    body = f"T.copy(T.windows(X, (3, 2), (2, 1), (1, 2), ((1, 2), (-1, 1)), flat={is_flat}), Y)"
    assert interpret(tmp_path, body, X=image, Y=y) == (0, "")
    assert_array_equal(y, want)


def test_placed_tensors_share_memory(tmp_path):
    memory = np.arange(16, dtype=np.int32)
    want = memory.copy()
    want[3:11:2] = memory[1:5]
    options = ["--place", "X=M,4,4", "--place", "Y=M,12,8"]
    unused = whole(4, dtype=np.int32)
    assert interpret(tmp_path, "T.copy(X, Y)", options=options, M=memory, X=unused, Y=unused) == (0, "")
    assert_array_equal(memory, want)


@pytest.mark.parametrize(
    ("placement", "problem"),
    [
        ("X=X,4,4", "spans the bytes from 4 to 20, but its memory has 16"),
        ("X=X,0", "needs 1 strides, not 0"),
        ("X=X,a", "'a' is not a number"),
    ],
)
def test_a_placement_is_checked(tmp_path, placement, problem):
    status, text = interpret(tmp_path, "T.clear(X)", options=["--place", placement], X=whole(4))
    assert status == 1
    assert problem in text


def two_roles(consumer, slots=2):
    return f"""
        a, c = T.alloc_shared((8, 8), T.float32), T.alloc_fragment((8, 8), T.float32)
        ring = T.alloc_ring(a, slots={slots})
        with T.producer():
            for k in range(3):
                with T.produce(ring):
                    T.copy(X[k, 0, 0], a)
        with T.consumer():
            T.clear(c)
            for k in range({consumer}
            T.copy(c, Y)
    """


LATE_RELEASE = """3):
                T.ring_wait(ring)
                T.gemm_async(a, a, c)
                T.gemm_wait(1)
                if k > 0: T.ring_release(ring)"""


def test_ring_with_late_releases(tmp_path):
    x, y = whole(3, 8, 8), whole(8, 8)
    assert interpret(tmp_path, two_roles(LATE_RELEASE), X=x, Y=y) == (0, "")
    assert_array_equal(y, (x @ x).sum(0))


@pytest.mark.parametrize(
    ("consumer", "slots", "problem"),
    [
        (LATE_RELEASE, 1, "a wait never ends"),
        (LATE_RELEASE.replace("wait(1)", "wait(2)"), 2, "released before T.gemm_wait has finished"),
        (LATE_RELEASE.replace("3)", "4)"), 2, "takes more turns"),
        (LATE_RELEASE.replace("3)", "2)"), 2, "takes fewer turns"),
        ("3): T.ring_wait(ring); T.ring_release(ring); T.ring_release(ring)", 2, "holds no slot"),
        ("3): T.ring_wait(ring); T.ring_release(ring); T.copy(a, c)", 2, "is read before it is written"),
    ],
    ids=range(6),
)
def test_wrong_schedules_are_undefined(tmp_path, consumer, slots, problem):
    status, text = interpret(tmp_path, two_roles(consumer, slots), X=whole(3, 8, 8), Y=whole(8, 8))
    assert status == UNDEFINED_STATUS
    assert problem in text


def three_roles(last="T.copy(b, Y[k, 0, 0])", middle="T.copy(a, Z[k, 0, 0])", turns=3):
    """They are written against the flow of the data. Two of them read the first ring."""
    return f"""
        a, b = T.alloc_shared((8, 8), T.float32), T.alloc_shared((8, 8), T.float32)
        first, second = T.alloc_ring(a, slots=2), T.alloc_ring(b, slots=1)
        with T.role(threads=32):
            for k in range({turns}):
                T.ring_wait(first)
                T.ring_wait(second)
                {last}
                T.ring_release(second)
                if k > 0: T.ring_release(first)
        with T.role(threads=64):
            for k in range(3):
                T.ring_wait(first)
                {middle}
                thread = T.get_thread_binding()
                with T.produce(second):
                    b[thread // 8, thread % 8] = a[0, 0] + thread
                T.ring_release(first)
        with T.role():
            for k in range(3):
                with T.produce(first):
                    T.copy(X[2 - k, 0, 0], a)
    """


def test_roles_run_in_the_order_of_their_rings(tmp_path):
    x, y, z = (whole(3, 8, 8) for _ in range(3))
    assert interpret(tmp_path, three_roles(), X=x, Y=y, Z=z) == (0, "")
    assert_array_equal(y, x[::-1, :1, :1] + np.arange(64).reshape(8, 8))
    assert_array_equal(z, x[::-1])


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (three_roles(last="T.copy(Z[k, :, :], Y[k, :, :])"), "clash between two blocks or roles"),
        (three_roles(turns=2), "takes fewer turns"),
        (three_roles().replace("if k > 0", "if k > 1"), "a wait never ends"),
    ],
    ids=range(3),
)
def test_wrong_graphs_of_roles_are_undefined(tmp_path, body, problem):
    status, text = interpret(tmp_path, body, X=whole(3, 8, 8), Y=whole(3, 8, 8), Z=whole(3, 8, 8))
    assert status == UNDEFINED_STATUS
    assert problem in text


def test_blocks_draw_tickets_only_from_a_declared_counter(tmp_path):
    body = "if T.get_thread_binding() == 0: Y[T.atomic_add(Next[0], 1, return_prev=True)] = 7"
    counter, y = np.zeros(1, np.int32), np.zeros(4, np.int32)
    assert interpret(tmp_path, body, grid=3, Next=counter, Y=y)[0] == UNDEFINED_STATUS
    assert interpret(tmp_path, body, grid=3, options=["--counter", "Next"], Next=counter, Y=y) == (0, "")
    assert (counter.tolist(), y.tolist()) == ([3], [7, 7, 7, 0])
