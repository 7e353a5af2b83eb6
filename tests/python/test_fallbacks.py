"""Kernels for which a pass declines its faster way: each says why, and still gives the serial result."""

import numpy as np
import pytest

import tlc
from harness import assert_close, nans, random
from programs import check, compile_body, launch, messages, source, whole, whole_halves


@pytest.fixture
def target():
    return "sm_90a"


def streamed(step, before="", after=""):
    """Sums four tiles of 8 x 32, which `step` brings into `s` or `f`."""
    return f"""
    s, f = T.alloc_shared((8, 32), T.float32), T.alloc_fragment((8, 32), T.float32)
    total = T.alloc_fragment((8, 32), T.float32)
    T.clear(total)
    {before}
    for k in T.Pipelined(4, num_stages=2):
        {step}
        for i, j in T.Parallel(8, 32):
            total[i, j] += f[i, j]
        {after}
    T.copy(total, Y)
    """


LOADS = {
    "has more than 5 dimensions": streamed(
        "T.copy(T.reshape(X, (2, 1, 2, 1, 8, 32))[k // 2, 0, k % 2, 0, :, :], s); T.copy(s, f)"
    ),
    "may be written on line 10, before the tile is first used": streamed(
        "T.copy(X[k * 8, 0], s); X[k * 8, 1] = 7; T.copy(s, f)"
    ),
    "does not read `X` ahead: its place depends on what the loop computes": streamed(
        "T.copy(X[at[0] * 8, 0], f)", "at = T.alloc_local(1, T.int32); at[0] = 2", "at[0] = (at[0] + 3) % 4"
    ),
    "the loop may first write the same elements of `X`": streamed(
        "T.copy(X[k * 8, 0], s); T.copy(s, f)", after="T.reshape(X, 1024)[k * 256 + 257] = 9"
    ),
}


@pytest.mark.parametrize(("remark", "body"), LOADS.items(), ids=LOADS)
def test_loads(run, remark, body):
    check(run, body, X=whole(32, 32), Y=nans((8, 32), "f4"))
    assert remark in messages(run)


def test_a_load_from_a_view_that_the_kernel_sizes(run):
    body = streamed("T.copy(rows[k * 8, 0], s); T.copy(s, f)", "rows = T.reshape(X, (Count[0], 32))")
    x, y = whole(32, 32), nans((8, 32), "f4")
    launch(run, body, X=x, Count=np.array([32]), Y=y)
    assert_close(y, x.reshape(4, 8, 32).sum(0), 0)
    assert "the sizes of this view of `X` are computed inside the kernel" in messages(run)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_a_number_that_is_drawn_in_a_pipeline_for_no_load(run):
    body = """
    s, number = T.alloc_shared((8, 32), T.float32), T.alloc_shared(1, T.int32)
    for k in T.Pipelined(4, num_stages=2):
        T.copy(X[k * 8, 0], s)
        if T.get_thread_binding() == 0:
            number[0] = T.atomic_add(Counter[0], -8, return_prev=True)
        T.copy(s, Y[number[0], 0])
    """
    x, y = whole(32, 32), nans((32, 32), "f4")
    launch(run, body, X=x, Counter=np.array([24], "i4"), Y=y)
    assert_close(y, x.reshape(4, 8, 32)[::-1].reshape(32, 32), 0)


def test_a_load_whose_place_comes_from_c(run):
    body = streamed(
        'T.copy(X[T.call_pure_extern("int32", "reversed", k) * 8, 0], s); T.copy(s, f)',
        'T.import_source("__device__ int reversed(int k) { return 3 - k; }")',
    )
    x, y = whole(32, 32), nans((8, 32), "f4")
    launch(run, body, X=x, Y=y)
    assert_close(y, x.reshape(4, 8, 32).sum(0), 0)
    assert "its place, or whether it runs, depends on what the kernel computes" in messages(run)


def test_a_load_behind_an_atomic_that_may_wait(run):
    body = streamed(
        "T.copy(X[k * 8, 0], s); T.copy(s, f)",
        "X[32, 0] = 1",
        "for i in T.Parallel(1): T.atomic_add(Flag[0], 1, memory_order='acquire')",
    )
    check(run, body, X=whole(33, 32), Flag=np.zeros(1, "i4"), Y=nans((8, 32), "f4"))
    assert "may wait for another block's stores to `X`" in messages(run)


@pytest.mark.parametrize("target", ["sm_75"])
def test_a_load_into_a_part_of_a_fragment(run):
    body = streamed("T.copy(X[k * 8, 0], f[:4, :]); T.copy(X[k, 0], f[4:, :])")
    check(run, body, X=whole(32, 32), Y=nans((8, 32), "f4"))


def test_a_pipelined_loop_whose_length_depends_on_the_thread(run):
    body = """
    t, total = T.get_thread_binding(), T.alloc_var(T.float32)
    for k in T.Pipelined(t % 5, num_stages=2):
        total += X[k, t]
    Y[t] = total
    """
    x, y = whole(4, 128), nans(128, "f4")
    launch(run, body, X=x, Y=y)
    assert_close(y, (x * (np.arange(4)[:, None] < np.arange(128) % 5)).sum(0), 0)


@pytest.mark.parametrize("target", ["sm_80"])
@pytest.mark.parametrize("seed", ["0", "1"])
def test_a_pipelined_loop_that_only_loads(run, seed, monkeypatch):
    monkeypatch.setenv("TLC_SCHEDULE_SEED", seed)
    body = """
    s = T.alloc_shared((8, 32), T.float32)
    for k in T.Pipelined(4, num_stages=2):
        T.copy(X[2 * k, 0], s)
    T.copy(X, Y)
    """
    check(run, body, X=whole(8, 32), Y=nans((8, 32), "f4"))


def test_a_gather_s_indices_are_read_before_its_loop_with_all_that_they_need(run):
    body = """
    s, total = T.alloc_shared((8, 32), T.float32), T.alloc_fragment((8, 32), T.float32)
    T.clear(total)
    for k in T.Pipelined(4, num_stages=2):
        first = Rows[0] % 2 * 8
        for i, j in T.Parallel(8, 32):
            s[i, j] = X[Rows[first + i], k * 32 + j]
        for i, j in T.Parallel(8, 32):
            total[i, j] += s[7 - i, j]
    T.copy(total, Y)
    """
    check(run, body, X=whole(16, 128), Rows=np.arange(15, -1, -1, "i4"), Y=nans((8, 32), "f4"))
    assert "reads `Rows` once, before the loop" in messages(run)


@pytest.mark.parametrize(
    ("channels", "row", "remark"),
    [
        ("32", "k * 8 - 8", "from a corner known not to be negative"),
        ("T.dynamic('C')", "k * 8", "the number of the image's channels is bound at launch"),
    ],
)
def test_windows_that_tma_cannot_load(run, channels, row, remark):
    x, y = whole(1, 33, 32), nans((8, 32), "f4")
    text = source(streamed(f"T.copy(T.windows(X, 2)[{row}, 32], s); T.copy(s, f)"), X=x, Y=y)
    run(text.replace("(1, 33, 32)", f"(1, 33, {channels})"), x, y, sanitize=True)
    assert_close(y, x[0, 1:].reshape(4, 8, 32)[: 3 if "-" in row else 4].sum(0), 0)
    assert remark in messages(run)


def product(epilogue, before="", rows=64, grid="1, 1", threads=128):
    return f"""
    with T.Kernel({grid}, threads={threads}) as (x, y):
        a, b = T.alloc_shared(({rows}, 16), T.float16), T.alloc_shared((16, 32), T.float16)
        total = T.alloc_fragment(({rows}, 32), T.float32)
        T.clear(total)
        {before}
        for k in T.Pipelined(4, num_stages=2):
            T.copy(A[y * {rows}, k * 16], a)
            T.copy(B[k * 16, x * 32], b)
            T.gemm(a, b, total)
        for i, j in T.Parallel({rows}, 32):
            {epilogue}
    """


STORES = {
    "T.atomic_add(C[y * 64 + i, x * 32 + j], total[i, j], memory_order='release')": [
        "stores straight from registers: the atomic is ordered",
        "blocks share no loads: its blocks may wait for each other",
    ],
    "for copy in range(n): C[y * 64 + i, copy * 32 + j] = total[i, j]": ["runs outside its T.Parallel"],
    "for copy in range(n - i % 2): C[y * 64 + i, copy * 32 + j] = total[i, j]": [
        "stores straight from registers: it stands in an inner loop"
    ],
}


@pytest.mark.parametrize("epilogue", STORES, ids=["atomic", "loop", "uneven loop"])
def test_stores_of_a_product(run, epilogue):
    check(run, product(epilogue), A=whole_halves(64, 64), B=whole_halves(64, 32), C=whole(64, 64), n=2)
    assert all(remark in messages(run) for remark in STORES[epilogue])


@pytest.mark.parametrize(
    ("before", "epilogue", "remark"),
    [
        ("bias = Bias[x]; Bias[4] = 1", "C[i, j] = total[i, j] + bias", "that cannot be computed again"),
        ("T.print(x)", "C[i, j] = total[i, j]", "prints, and atomics that may synchronise blocks"),
    ],
    ids=["value", "print"],
)
def test_an_epilogue_that_cannot_run_behind_the_next_tile(target, before, epilogue, remark):
    body = product(epilogue.replace("C[i, j]", "C[y * 128 + i, x * 32 + j]"), before, 128, "3, 64", 256)
    tensors = {"A": nans((8192, 64)), "B": nans((64, 96)), "C": nans((8192, 96)), "Bias": whole(5)}
    assert any(remark in one.message for one in compile_body(target, body, 256, **tensors).diagnostics)


ROWS = {
    "would no longer be asynchronous": """
        s = T.alloc_shared(256, T.float16)
        for k in T.Pipelined(3, num_stages=2):
            T.copy(X[k, 0], s)
            T.copy(s, Y[k, 0])
    """,
    "where they start is not known before the first statement": """
        f = T.alloc_fragment(256, T.float16)
        T.copy(X[0, 0], f)
        Rows[0] = 2
        T.copy(f, Y[Rows[0], 0])
    """,
    "rotates the columns": """
        f = T.alloc_fragment(256, T.float16)
        for k in range(3):
            for j in T.Parallel(256):
                f[j] = X[k, j] * 2
            T.copy(f, Y[k, 0])
    """,
}


@pytest.mark.parametrize(("remark", "body"), ROWS.items(), ids=ROWS)
def test_rows_that_start_off_a_boundary(run, remark, body):
    check(run, body, threads=32, X=whole_halves(3, 258), Y=nans((3, 258)), Rows=np.zeros(1, "i4"))
    assert remark in messages(run)


@pytest.mark.parametrize("table", ["Starts", "shared", "own"])
def test_a_run_whose_place_is_loaded_under_its_mask(run, table):
    """Rows that the mask leaves out would read past the end of the table."""
    body = f"""
    shared, own = T.alloc_shared(3, T.int32), T.alloc_local(3, T.int32)
    T.copy(Starts, shared)
    T.copy(Starts, own)
    for i, j in T.Parallel(4, 128):
        if i < n:
            Y[i, j] = X[{table}[i] + j]
    """
    check(
        run, body, threads=32, X=whole(300), Starts=np.array([4, 130, 21], "i4"), Y=nans((4, 128), "f4"), n=3
    )
    assert ("reads `X` 16 bytes at a time" in messages(run)) == (table == "Starts")


def test_runs_are_followed_through_a_shift_and_a_cast(run):
    body = """
    for j in T.Parallel(512):
        if T.cast(j, T.int64) < Shift[1]:
            Y[j] = X[(j + 8 * Shift[0]) >> 3, j % 8]
    """
    check(run, body, threads=32, X=whole(64, 8), Shift=np.array([-1, 301]), Y=nans(512, "f4"))
    assert "writes `Y` 16 bytes at a time" in messages(run)


def test_halves_are_added_one_by_one_beside_an_atomic(run):
    body = "for j in T.Parallel(512): T.atomic_add(Y[j], X[j] * X[j])"
    check(run, body, threads=32, X=whole_halves(512), Y=whole_halves(512))
    assert "one by one: the loop has an atomic on `Y`" in messages(run)


def test_a_sum_is_not_folded_into_its_total_past_a_write_of_its_source(run):
    body = """
    f, part, total = (T.alloc_fragment(shape, T.float32) for shape in ((4, 64), 4, 4))
    T.clear(total)
    for k in range(3):
        T.copy(X[k * 4, 0], f)
        T.reduce_sum(f, part)
        T.clear(f)
        for i in T.Parallel(4):
            total[i] = total[i] * 2 + part[i]
    T.copy(total, Y)
    """
    x, y = whole(12, 64), nans(4, "f4")
    run(source(body, X=x, Y=y), x, y, sanitize=True, fast_math=True)
    assert_close(y, [4, 2, 1] @ x.sum(1).reshape(3, 4), 0)


def test_a_fragment_with_a_view_that_is_too_large_for_registers(run):
    body = """
    f = T.alloc_fragment((96, 96), T.float32)
    T.copy(X, f)
    T.copy(T.reshape(f, (48, 192)), Y)
    """
    check(run, body, threads=32, X=whole(96, 96), Y=nans((48, 192), "f4"))
    assert "`f` lives in shared memory: it has a view, and would take 288 registers" in messages(run)


def test_a_fragment_whose_bytes_a_product_reads_as_nibbles(run):
    body = """
    codes, b = T.alloc_fragment((16, 32), T.uint8), T.alloc_shared((64, 16), T.int8)
    total = T.alloc_fragment((16, 16), T.int32)
    T.copy(A, codes)
    T.copy(B, b)
    T.gemm(T.view(codes, (16, 64), T.uint4), b, total, clear_accum=True)
    T.copy(total, C)
    """
    a, b, c = random().integers(0, 256, (16, 32), "u1"), whole(64, 16, dtype="i1"), nans((16, 16), "i4")
    launch(run, body, threads=32, A=a, B=b, C=c)
    assert_close(c, np.dstack([a % 16, a // 16]).reshape(16, 64).astype(int) @ b, 0)
    assert "a product reads its bytes as packed elements" in messages(run)


def test_a_chain_of_variables_that_is_too_long_to_bound(run):
    """Each takes the next one's value, so what is known of them moves on by one in each round."""
    names = [f"v{number}" for number in range(30)]
    body = "\n".join(
        [
            *(f"{name} = T.alloc_var(T.int32)" for name in names),
            "for k in range(30):",
            *(f"    {name} = {other}" for name, other in zip(names, [*names[1:], "9"], strict=True)),
            "Y[0] = X[v0] + X[v0 + 1]",
        ]
    )
    check(run, body, X=whole(10, low=1), Y=nans(1, "f4"))


def test_a_branch_that_gives_a_value_is_split_around_its_barrier(run):
    body = """
    t, s = T.get_thread_binding(), T.alloc_shared(128, T.float32)
    def exchanged():
        s[t] = X[t]
        return s[126 - t]
    Y[t] = exchanged() if t % 2 == 0 else -1
    """
    x, y = whole(128), nans(128, "f4")
    launch(run, body, X=x, Y=y)
    assert_close(y, np.where(np.arange(128) % 2, -1, x[126 - np.arange(128)]), 0)
    assert "this branch is split" in messages(run)


def test_a_packed_copy_of_half_a_byte_cannot_run_in_the_background(target):
    body = "s = T.alloc_shared((4, 3), T.uint4)\nT.async_copy(T.view(X, (4, 32), T.uint4)[0, 1], s)"
    with pytest.raises(tlc.Error, match="this copy cannot run in the background: it moves only whole bytes"):
        compile_body(target, body, 32, X=np.zeros((4, 16), "u1")).source()


ISSUED = """
    with T.Kernel(1, 3, threads={threads}) as (x, y):
        a, b = T.alloc_shared((128, 16), T.float16), T.alloc_shared((16, {columns}), T.float16)
        total, steps = T.alloc_fragment((128, {columns}), T.float32), T.alloc_{space}(1, T.int32)
        T.clear(total)
        steps[0] = 3
        for k in T.Pipelined(3, num_stages=3):
            T.copy(A[y * 128, k * 16], a)
            T.copy(B[k * 16, 0], b)
            T.gemm(a, b, total, clear_accum=k == steps[0] - 2)
            {step}
        T.copy(total, C[y * 128, 0])
"""
ISSUERS = {
    "is started by an issuer": {},
    "that only the consumer can run": {"space": "shared"},
    "is scheduled with other work": {"step": "for i in T.Parallel(16): C[y * 128 + i, 16 + k] = B[k, i]"},
    "an issuer would leave it": {"threads": 512, "columns": 384},
    "an issuer needs at most 768 threads": {"threads": 896, "columns": 112},
}


@pytest.mark.parametrize("target", ["sm_100f"])
@pytest.mark.parametrize("remark", ISSUERS)
def test_what_keeps_products_from_an_issuer(run, remark):
    parts = {"threads": 128, "columns": 16, "space": "local", "step": ""} | ISSUERS[remark]
    columns = parts["columns"]
    tensors = {"A": whole_halves(384, 48), "B": whole_halves(48, columns), "C": whole(384, columns + 4)}
    check(run, ISSUED.format(**parts), **tensors)
    assert remark in messages(run)


@pytest.mark.parametrize("target", ["sm_100f"])
def test_sums_that_no_later_statement_needs_are_not_moved(run):
    body = """
    a, b = T.alloc_shared((128, 16), T.float16), T.alloc_shared((16, 16), T.float16)
    total = T.alloc_fragment((128, 16), T.float32)
    T.copy(A, a)
    T.copy(B, b)
    for k in range(n):
        T.gemm(a, b, total, clear_accum=True)
    for k in range(n):
        T.fill(total, k)
        T.copy(total, C[k, :, :])
    T.clear(total)
    T.gemm(a, b, total)
    T.copy(total, C[2, :, :])
    """
    check(run, body, A=whole_halves(128, 16), B=whole_halves(16, 16), C=nans((3, 128, 16), "f4"), n=2)
    assert run.program.source.count("tlc::tcgen05_load") == 1


@pytest.mark.parametrize(
    ("dtype", "place"), [("int32", "stays in registers"), ("uint32", "lives in shared memory")]
)
def test_a_reducer_that_needs_atomics_may_have_a_view(run, dtype, place):
    body = f"""
    bins = T.alloc_reducer(8, T.int32, op="min", replication="all")
    T.fill(bins, 99)
    for i in T.Parallel(256):
        bins[X[i] % 8] = T.min(bins[X[i] % 8], X[i])
    T.finalize_reducer(bins)
    T.copy(T.view(bins, (2, 4), T.{dtype}), Y)
    """
    x, y = whole(256, dtype="i4", low=0, high=90), nans((2, 4), "i4")
    launch(run, body, X=x, Y=y)
    assert_close(y.ravel(), [x[x % 8 == rest].min() for rest in range(8)], 0)
    assert f"`bins` {place}" in messages(run)


def test_a_reducer_that_needs_atomics_may_be_a_product_s_accumulator(run):
    body = """
    bins, a = T.alloc_reducer(256, T.float32, replication="all"), T.alloc_shared((16, 16), T.float16)
    T.clear(bins)
    for i in T.Parallel(256):
        bins[Keys[i]] += i
    T.finalize_reducer(bins)
    T.copy(A, a)
    T.gemm(a, a, T.reshape(bins, (16, 16)))
    T.copy(bins, Y)
    """
    keys, a, y = random().integers(0, 256, 256), whole_halves(16, 16), nans(256, "f4")
    launch(run, body, threads=32, Keys=keys, A=a, Y=y)
    assert_close(y, np.bincount(keys, np.arange(256), 256) + (a @ a).ravel(), 0)


def test_a_fragment_of_two_bit_codes_is_read_as_nibbles(run):
    body = """
    codes = T.alloc_fragment(128, T.uint2)
    T.copy(X, codes)
    T.copy(T.view(codes, 64, T.int4), Y)
    """
    x, y = whole(128, dtype="i4", low=0), nans(64, "i4")
    launch(run, body, threads=32, X=x, Y=y)
    assert_close(y, (x[::2] + 4 * x[1::2] + 8) % 16 - 8, 0)
    assert "`codes` stays in registers" in messages(run)


def test_a_fragment_that_is_declared_where_threads_have_parted(run):
    body = """
    t = T.get_thread_binding()
    if t % 2 == 0:
        f = T.alloc_fragment(64, T.float32)
        f[t // 2] = X[t]
        Y[t // 2] = f[63 - t // 2]
    """
    x, y = whole(128), nans(64, "f4")
    launch(run, body, X=x, Y=y)
    assert_close(y, x[126::-2], 0)


def test_a_loop_has_at_most_sixteen_stages():
    program = tlc.compile(
        "import tlc.language as T\n"
        "@T.prim_func\ndef main(X: T.Tensor(4096), Y: T.Tensor(4096)):\n  with T.Kernel(1):\n"
        "    x = T.alloc_shared(64, T.float32)\n"
        "    for k in T.Pipelined(64, num_stages=20):\n"
        "      T.copy(X[64 * k], x)\n"
        "      for i in T.Parallel(64): Y[64 * k + i] = 2 * x[i]\n",
        target="sm_90a",
    )
    assert "uses 16 of its 20 stages: no loop has more" in [remark.message for remark in program.diagnostics]
