"""T.gemm in its transposes, policies, operand spaces, slices, shapes and types."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

import tlc
from harness import ROOT, assert_close, nans, normal
from programs import check, launch, messages, whole, whole_halves


def product(
    run,
    shape,
    threads=128,
    spaces="shared shared fragment",
    types=(np.float16, np.float16, np.float32),
    transposes=(False, False),
    policy="Square",
    prefer=None,
):
    m, n, k = shape
    a_space, b_space, c_space = spaces.split()
    body = f"""
        a = T.alloc_{a_space}(A.shape, A.dtype)
        b = T.alloc_{b_space}(B.shape, B.dtype)
        c = T.alloc_{c_space}(C.shape, C.dtype)
        T.copy(A, a)
        T.copy(B, b)
        T.copy(C, c)
        T.gemm(a, b, c, {transposes[0]}, {transposes[1]}, T.GemmWarpPolicy.{policy})
        T.copy(c, C)
    """
    a = whole(*((k, m) if transposes[0] else (m, k)), dtype=types[0])
    b = whole(*((n, k) if transposes[1] else (k, n)), dtype=types[1])
    check(run, body, threads=threads, prefer=prefer, A=a, B=b, C=whole(m, n, dtype=types[2]))


@pytest.mark.parametrize("transposes", [(False, False), (False, True), (True, False), (True, True)], ids=str)
@pytest.mark.parametrize("operands", ["shared shared", "fragment shared", "shared fragment"])
def test_transposes_and_spaces(run, transposes, operands):
    product(run, (64, 48, 32), spaces=f"{operands} fragment", transposes=transposes)
    assert "runs as fma" not in messages(run)


@pytest.mark.parametrize("spaces", ["fragment fragment fragment", "shared shared shared"])
def test_unusual_spaces(run, spaces):
    product(run, (64, 32, 32), spaces=spaces)


@pytest.mark.parametrize("policy", ["Square", "FullRow", "FullCol"])
@pytest.mark.parametrize(("shape", "threads"), [((128, 64, 16), 256), ((16, 104, 16), 384)], ids=str)
def test_policies(run, policy, shape, threads):
    product(run, shape, threads, policy=policy)


@pytest.mark.parametrize(
    ("shape", "threads"),
    [
        ((1, 1, 1), 32),
        ((1, 64, 64), 128),
        ((64, 1, 64), 128),
        ((64, 64, 8), 128),
        ((17, 23, 19), 64),
        ((48, 40, 24), 96),
        ((100, 72, 40), 128),
        ((192, 24, 96), 384),
        ((64, 264, 16), 128),
        ((32, 32, 32), 48),
        ((64, 32, 32), 160),
        ((16, 16, 16), 1),
        ((64, 64, 16), 1024),
    ],
    ids=str,
)
def test_odd_tiles_and_thread_counts(run, shape, threads):
    product(run, shape, threads)


@pytest.mark.parametrize(
    "types",
    [
        (bfloat16, bfloat16, np.float32),
        (np.float16, np.float16, np.float16),
        (bfloat16, bfloat16, bfloat16),
        (np.float16, bfloat16, np.float32),
        (np.float32, np.float16, np.float32),
        (np.float64, np.float64, np.float64),
        (np.int8, np.int8, np.int32),
    ],
    ids=lambda types: "-".join(np.dtype(one).name for one in types),
)
def test_types(run, types):
    product(run, (64, 24, 16), types=types, transposes=(False, True))


@pytest.mark.parametrize("prefer", ["fma", "mma"])
def test_a_preferred_family_gives_the_same_product(run, prefer):
    product(run, (64, 40, 32), spaces="fragment shared fragment", transposes=(True, True), prefer=prefer)
    assert f"runs as {prefer}" in messages(run)


def test_float32_products_keep_every_bit(run):
    body = """
        a = T.alloc_shared((64, 32), T.float32)
        b = T.alloc_shared((32, 32), T.float32)
        c = T.alloc_fragment((64, 32), T.float32)
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, c, clear_accum=True)
        T.copy(c, C)
    """
    a, b = normal(64, 32, dtype=np.float32), np.eye(32, dtype=np.float32)[::-1].copy()
    check(run, body, A=a, B=b, C=nans((64, 32), np.float32))
    assert "runs as fma, which is slow" in messages(run)


STATEMENTS = {
    "halves of k": """
        for k in range(2):
            T.gemm(a[:, k * 32 : k * 32 + 32], b[k * 32 : k * 32 + 32, :], c)
    """,
    "steps of 16, transposed": """
        for k in T.unroll(4):
            T.gemm(a[k * 16 : k * 16 + 16, :], b[:, k * 16 : k * 16 + 16], c, True, True)
    """,
    "an odd corner": "T.gemm(a[:, 3:35], b[5:37, :], c)",
    "a corner on 8": "T.gemm(a[:, 8:40], b[24:56, :], c)",
    "a run-time corner": "T.gemm(a[:, n : n + 16], b[n * 8 : n * 8 + 16, :], c)",
    "a short k inside a longer tile": "T.gemm(a[:, 16:24], b[16:24, :], c)",
    "columns of the accumulator": "T.gemm(a, b[:, 16:48], c[:, 32:64])",
    "rows of the accumulator": "T.gemm(a[8:40, :], b, c[16:48, :], clear_accum=True)",
    "one tile as both operands": "T.gemm(a, a, c, transpose_B=True)",
    "a tile read both ways": """
        T.gemm(a, b, c)
        T.gemm(b, a, c, transpose_A=True, transpose_B=True)
    """,
    "two policies on one accumulator": """
        T.gemm(a, b, c, policy=T.GemmWarpPolicy.FullRow)
        T.gemm(b, a, c, policy=T.GemmWarpPolicy.FullCol)
    """,
    "a run-time clear": """
        for k in range(n):
            T.gemm(a, b, c, clear_accum=k == 1)
    """,
    "a clear in a loop that never runs": """
        for k in range(n - 3):
            T.gemm(a, b, c, clear_accum=True)
    """,
    "under a branch": """
        for k in range(4):
            if k == n:
                T.gemm(a, b, c)
            else:
                for i, j in T.Parallel(64, 64):
                    c[i, j] += k
    """,
    "an operand changed between products": """
        for k in range(n):
            T.gemm(a, b, c)
            for i, j in T.Parallel(64, 64):
                a[i, j] = b[j, i] + k
    """,
    "a stack of tiles": """
        stack = T.alloc_shared((2, 64, 64), T.float16)
        T.copy(A, stack[1, :, :])
        T.copy(B, stack[0, :, :])
        for k in range(2):
            T.gemm(stack[k, :, :], stack[1 - k, :, :], c)
    """,
    "a view as operand": "T.gemm(T.reshape(a, (128, 32))[64:128, :], b[0:32, :], c)",
    "chained as A": """
        T.copy(c, p)
        T.gemm(p, b, c, clear_accum=True)
        T.copy(c, p)
        T.gemm(p, a, c)
    """,
    "chained as transposed A": """
        T.gemm(a, b, c)
        T.copy(c, p)
        T.gemm(p, b, c, transpose_A=True)
    """,
    "chained as B": """
        T.gemm(a, b, c)
        T.copy(c, p)
        T.gemm(a, p, c, clear_accum=True)
    """,
    "chained through shared memory": """
        T.gemm(a, b, c)
        T.copy(c, a)
        T.gemm(b, a, c, clear_accum=True)
    """,
    "one fragment as both operands": """
        T.copy(a, p)
        T.gemm(p, p, c)
    """,
    "an accumulator that is the next operand": """
        T.gemm(a, b, p, clear_accum=True)
        T.gemm(p, b, c)
    """,
    "an accumulator that is its own operand": """
        T.copy(a, p)
        T.gemm(p, b, p)
        T.copy(p, c)
    """,
    "slices of a fragment operand": """
        T.copy(a, p)
        for k in range(2):
            T.gemm(p[:, k * 32 : k * 32 + 32], b[k * 32 : k * 32 + 32, :], c)
    """,
    "a register operand refilled in a loop": """
        for k in range(n):
            for i, j in T.Parallel(64, 64):
                p[i, j] = a[i, j] + k
            T.gemm(p, b, c)
    """,
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_products_among_other_statements(run, name):
    before = """
        a = T.alloc_shared((64, 64), T.float16)
        b = T.alloc_shared((64, 64), T.float16)
        p = T.alloc_fragment((64, 64), T.float16)
        c = T.alloc_fragment((64, 64), T.float32)
        T.copy(A, a)
        T.copy(B, b)
        T.copy(C, c)
    """
    body = before, STATEMENTS[name], "T.copy(c, C)"
    check(run, body, A=whole_halves(64, 64), B=whole_halves(64, 64), C=whole(64, 64), n=3)


@pytest.mark.parametrize(("threads", "policy"), [(128, "FullRow"), (256, "Square"), (96, "FullCol")])
def test_attention(run, threads, policy):
    body = f"""
        q = T.alloc_shared((64, 32), T.float16)
        k = T.alloc_shared((48, 32), T.float16)
        v = T.alloc_shared((48, 32), T.float16)
        score = T.alloc_fragment((64, 48), T.float32)
        weight = T.alloc_fragment((64, 48), T.float16)
        total = T.alloc_fragment((64, 32), T.float32)
        peak, last, mass, part = [T.alloc_fragment(64, T.float32) for _ in range(4)]
        T.copy(Q[block * 64, 0], q)
        T.clear(total)
        T.clear(mass)
        T.fill(peak, -T.infinity(T.float32))
        for step in T.Pipelined(T.ceildiv(block * 64 + 64, 48), num_stages=2):
            T.copy(K[step * 48, 0], k)
            for i, j in T.Parallel(64, 48):
                score[i, j] = T.if_then_else(block * 64 + i >= step * 48 + j, 0, -T.infinity(T.float32))
            T.gemm(q, k, score, transpose_B=True, policy=T.GemmWarpPolicy.{policy})
            T.copy(peak, last)
            T.reduce_max(score, peak, dim=1, clear=False)
            for i, j in T.Parallel(64, 48):
                score[i, j] = T.exp(score[i, j] - peak[i])
            T.reduce_sum(score, part, dim=1)
            for i in T.Parallel(64):
                last[i] = T.exp(last[i] - peak[i])
                mass[i] = mass[i] * last[i] + part[i]
            T.copy(score, weight)
            for i, j in T.Parallel(64, 32):
                total[i, j] *= last[i]
            T.copy(V[step * 48, 0], v)
            T.gemm(weight, v, total, policy=T.GemmWarpPolicy.{policy})
        for i, j in T.Parallel(64, 32):
            total[i, j] /= mass[i]
        T.copy(total, q)
        T.copy(q, Out[block * 64, 0])
    """
    q, k, v = (normal(100, 32) for _ in range(3))
    check(run, body, 2, threads, tolerance=2e-3, Q=q, K=k, V=v, Out=nans((100, 32)))


def test_an_operand_converted_in_registers_on_its_way(run):
    body = """
        codes = T.alloc_shared((64, 16), T.uint8)
        packed = T.alloc_fragment((64, 16), T.uint8)
        weights = T.alloc_fragment((64, 32), T.float16)
        x = T.alloc_shared((24, 32), T.float16)
        c = T.alloc_fragment((64, 24), T.float32)
        T.clear(c)
        for k in T.Pipelined(3, num_stages=2):
            T.copy(W[0, k * 16], codes)
            T.copy(X[0, k * 32], x)
            T.copy(codes, packed)
            for i, j in T.Parallel(64, 32):
                weights[i, j] = ((packed[i, j // 2] >> (j % 2 * 4)) & 15) * Scale[i, k]
            T.gemm(weights, x, c, transpose_B=True)
        for i, j in T.Parallel(64, 24):
            C[j, i] = c[i, j]
    """
    w = whole(64, 48, dtype=np.uint8, low=0, high=255)
    check(run, body, W=w, Scale=whole_halves(64, 3), X=whole_halves(24, 96), C=nans((24, 64), np.float32))


def test_one_element_is_read_under_two_conditions(run):
    """A thread holds two rows, and may read `x` for the second alone. See TLC_UNSET in templates/cuda."""
    body = """
        a, b = T.alloc_shared(A.shape, T.float16), T.alloc_shared(B.shape, T.float16)
        x = T.alloc_shared(X.shape, T.float32)
        y, product = T.alloc_fragment(X.shape, T.float32), T.alloc_fragment(X.shape, T.float32)
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, product, clear_accum=True)
        T.copy(X, x)
        for i, j in T.Parallel(192, 32):
            y[i, j] = x[0, j] if (i + T.int64(block)) % 5 < 1 else product[i, j]
        T.copy(y, Y[block * 192, 0])
    """
    a, b, x = whole_halves(192, 32), whole_halves(32, 32), whole(192, 32)
    y = nans((576, 32), np.float32)
    launch(run, body, grid=3, threads=384, A=a, B=b, X=x, Y=y)
    block, row, _ = np.ogrid[:3, :192, :1]
    assert_close(y.reshape(3, 192, 32), np.where((row + block) % 5 < 1, x[0], a @ b), 0)


@pytest.mark.nvrtc
@pytest.mark.parametrize(("rows", "threads"), [(64, 128), (192, 384), (256, 512)])
def test_the_widest_instruction_fits_the_registers_of_the_launch(rows, threads):
    """ptxas refuses an instruction whose accumulator does not, whatever a producer hands over later."""
    sizes = {"M": 768, "N": 256, "K": 256, "block_M": rows, "block_K": 32, "threads": threads}
    assert tlc.compile(ROOT / "examples" / "matmul.py", target="sm_90a", defines=sizes).binary


@pytest.mark.parametrize(
    ("before", "inside", "is_invariant"),
    [
        ("T.copy(A, a)", "pass", True),
        ("pass", "T.copy(A, a)", True),
        ("pass", "T.copy(B[k * 64, 0], a)", False),
    ],
)
def test_an_operand_in_registers_survives_other_products(run, before, inside, is_invariant):
    """ptxas loses it unless the loop writes it."""
    body = f"""
        a, b = T.alloc_fragment((64, 32), T.float16), T.alloc_shared((64, 32), T.float16)
        scores, total = T.alloc_fragment((64, 64), T.float32), T.alloc_fragment((64, 32), T.float32)
        weights = T.alloc_fragment((64, 64), T.float16)
        T.clear(total)
        {before}
        for k in range(n):
            {inside}
            T.copy(B[k * 64, 0], b)
            T.gemm(a, b, scores, transpose_B=True, clear_accum=True)
            T.copy(scores, weights)
            T.gemm(weights, b, total)
        T.copy(total, Y)
    """
    a, b = whole(64, 32, dtype=np.float16), whole(192, 32, dtype=np.float16)
    check(run, body, A=a, B=b, Y=nans((64, 32), np.float32), n=3)
    assert run.program.source.count("refresh_registers") == (is_invariant and run.target == "sm_90a")
