"""Groups of threads, and the barriers and copies with which their users synchronise them."""

import contextlib

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import FIRST_LINE, launch, messages, source, whole


def compiled(target, body, threads, **arguments):
    return tlc.compile(source(body, threads=threads, **arguments), target=target)


@pytest.mark.parametrize(
    "header",
    [
        "if 128 <= t < 256",
        "if t // 128 == 1",
        "if T.get_warp_group_idx(32, 4) == 1 and block == 0",
        "if T.shfl_sync(T.get_warp_idx_sync(32), 0) // 4 == 1",
        "with T.ws(1)",
        "with T.ws(1, 2)",
        "with T.ws(-1)",
        "if t >= 352",
        "if t == 37",
        "if t < 16",
        "if 67 <= t < 74",
        "if T.shuffle_elect(0)",
    ],
)
def test_a_group_works_between_statements_of_the_block(run, header):
    x, y = whole(8, 40), nans(8, "f4")
    body = f"""
    t = T.get_thread_binding()
    s, sums = T.alloc_shared((8, 40), T.float32), T.alloc_shared(8, T.float32)
    f, g = T.alloc_fragment((8, 40), T.float32), T.alloc_fragment(8, T.float32)
    T.copy(X, s)
    {header}:
        for i, j in T.Parallel(8, 40):
            f[i, j] = s[7 - i, j]
        T.reduce_sum(f, g)
        T.copy(g, sums)
    T.copy(sums, Y)
    """
    launch(run, body, threads=384, X=x, Y=y)
    assert_close(y, x.sum(1)[::-1], 0)


def test_a_groups_own_barrier_does_not_hold_back_the_block(run):
    x, y = whole(2, 256), nans((2, 256), "f4")
    body = """
    s, t = T.alloc_shared(256, T.float32), T.alloc_shared(256, T.float32)
    T.copy(X[0, :], s)
    if T.get_thread_binding() < 64:
        T.copy(s, t)
        for i in T.Parallel(256):
            Y[0, i] = t[255 - i]
    T.copy(X[1, :], s)
    for i in T.Parallel(256):
        Y[1, i] = s[255 - i]
    """
    launch(run, body, threads=128, X=x, Y=y)
    assert_close(y, x[:, ::-1], 0)


def test_each_arm_has_its_own_fragments_and_variables(run):
    x, y = whole(3, 4, 48), nans((3, 4), "f4")
    body = """
    f, g = T.alloc_fragment((4, 48), T.float32), T.alloc_fragment(4, T.float32)
    turns = T.alloc_var(T.int32)
    def work(row):
        for _ in T.serial(turns):
            T.copy(X[row, :, :], f)
            T.reduce_sum(f, g, clear=False)
        T.copy(g, Y[row, :])
    T.fill(g, 1)
    if T.get_thread_binding() < 64:
        turns = 1
        work(0)
    elif T.get_thread_binding() < 96:
        turns = 2
        work(1)
    else:
        turns = 3
        work(2)
    """
    launch(run, body, threads=224, X=x, Y=y)
    assert_close(y, 1 + x.sum(2) * [[1], [2], [3]], 0)


def test_groups_without_barriers_run_in_turn(run):
    x, y = whole(3, 200), nans((3, 200), "f4")
    body = """
    s = T.alloc_shared(200, T.float32)
    for k in T.serial(3):
        with T.ws(1):
            T.copy(X[k, :], s)
        with T.ws(0):
            T.copy(s, Y[k, :])
    """
    launch(run, body, threads=256, X=x, Y=y)
    assert_close(y, x, 0)


def test_a_group_reads_a_fragment_of_the_block(run):
    x, y = whole(16, 64), nans(16, "f4")
    body = """
    f, g = T.alloc_fragment((16, 64), T.float32), T.alloc_fragment(16, T.float32)
    T.copy(X, f)
    T.reduce_max(f, g)
    if T.get_thread_binding() < 32:
        T.copy(g, Y)
    """
    launch(run, body, X=x, Y=y)
    assert_close(y, x.max(1), 0)
    assert "`g` reaches these threads through shared memory" in messages(run)


def test_each_group_has_its_own_pipeline(run):
    a, b, c = whole(128, 160, dtype="f2"), whole(160, 64, dtype="f2"), nans((128, 64), "f4")
    body = """
    for group in 0, 1:
        with T.ws(group):
            a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
            c = T.alloc_fragment((64, 64), T.float32)
            T.clear(c)
            for k in T.Pipelined(5, num_stages=3):
                T.copy(A[group * 64, k * 32], a)
                T.copy(B[k * 32, 0], b)
                T.gemm(a, b, c)
            T.copy(c, C[group * 64, 0])
    """
    launch(run, body, threads=256, A=a, B=b, C=c)
    assert_close(c, a.astype("f8") @ b, 0)
    assert "by cp.async" in messages(run)


TILES = """
a, b = T.alloc_shared((2, 64, 32), T.float16), T.alloc_shared((2, 32, 64), T.float16)
c = T.alloc_fragment((64, 64), T.float32)
full, free = T.alloc_barrier([{arrivals}] * 2), T.alloc_barrier([128, 128])
t = T.get_thread_binding()
def parts(k):
    return (A[:, k * 32 : k * 32 + 32], a[k % 2, :, :]), (B[k * 32 : k * 32 + 32, :], b[k % 2, :, :])
"""
LOADS = {
    "tma": "[T.tma_copy(*part, barrier=full[k % 2]) for part in parts(k)]; T.barrier_arrive(full[k % 2])",
    "plain": "[T.copy(*part) for part in parts(k)]; T.mbarrier_arrive(full[k % 2])",
    "late": "[T.async_copy(*part) for part in parts(k)]; T.cp_async_barrier_noinc(full[k % 2])",
    "waited": "[T.async_copy(*x) for x in parts(k)]; T.ptx_wait_group(0); T.barrier_arrive(full[k % 2])",
}
WAIT_FREE = "T.barrier_wait(free[k % 2], (k // 2 + 1) % 2)"
WAIT_FULL = "T.mbarrier_wait_parity(full[k % 2], k // 2 % 2)"
PRODUCT = "T.gemm(a[k % 2, :, :], b[k % 2, :, :], c)"
RELEASE = "T.barrier_arrive(free[k % 2])"
OVERLAPPED = (
    f"{WAIT_FULL}; {PRODUCT.replace('gemm', 'wgmma_gemm')}; T.wait_wgmma(1)\n"
    "        if k > 0: T.barrier_arrive(free[(k - 1) % 2])"
)


def arms(load=f"{WAIT_FREE}; {LOADS['tma']}", step=f"{WAIT_FULL}; {PRODUCT}; {RELEASE}", loaders="t >= 128"):
    return f"""{TILES.format(arrivals=128 if loaders == "t >= 128" else 1)}
if t < 128:
    T.clear(c)
    for k in T.serial(5):
        {step}
    T.warpgroup_wait(0)
    T.copy(c, C)
if {loaders}:
    for k in T.serial(5):
        {load}
"""


def operands(depth=160):
    return {"A": whole(64, depth, dtype="f2"), "B": whole(depth, 64, dtype="f2"), "C": nans((64, 64), "f4")}


def multiply(run, body, threads=256, depth=160):
    tensors = operands(depth)
    launch(run, body, threads=threads, **tensors)
    assert_close(tensors["C"], tensors["A"].astype("f8") @ tensors["B"], 0)


@pytest.mark.parametrize("way", LOADS)
def test_one_group_loads_for_another(run, way):
    multiply(run, arms(load=f"{WAIT_FREE}; {LOADS[way]}"))


def test_one_thread_loads_while_a_product_runs(run):
    multiply(run, arms(step=OVERLAPPED, loaders="t == 128"))
    assert run.target != "sm_90a" or "wgmma_wait<1>" in run.program.source


@pytest.mark.parametrize("way", ["tma", "late"])
def test_a_copy_that_the_hardware_cannot_make_is_finished_at_once(run, way):
    multiply(run, arms(load=f"{WAIT_FREE}; {LOADS[way]}"), depth=159)
    assert "is waited for at once" in messages(run)


def test_a_group_that_is_no_warpgroup_waits_for_nothing(run):
    a, c = whole(64, 64, dtype="f2"), nans((2, 64, 64), "f4")
    body = """
    a, ready = T.alloc_shared((64, 64), T.float16), T.alloc_barrier(192)
    T.copy(A, a)
    for half in 0, 1:
        if T.get_thread_binding() // 128 == half:
            c = T.alloc_fragment((64, 64), T.float32)
            T.barrier_wait(ready, 1)
            T.wgmma_gemm(a, a, c, clear_accum=True)
            T.wait_wgmma(0)
            T.copy(c, C[half, :, :])
    """
    launch(run, body, threads=192, A=a, C=c)
    assert_close(c, [a.astype("f8") @ a] * 2, 0)


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.nvrtc
def test_ptxas_adds_no_wait_for_a_sum_that_is_rescaled_by_hand(run):
    a, c = whole(64, 64, low=-1, high=1, dtype="f2"), nans((2, 64, 64), "f4")
    body = """
    a = T.alloc_shared((64, 64), T.float16)
    first, second = T.alloc_fragment((64, 64), T.float32), T.alloc_fragment((64, 64), T.float32)
    ready = T.alloc_barrier(128)
    T.copy(A, a)
    T.barrier_arrive(ready)
    T.barrier_wait(ready, 0)
    T.clear(second)
    for k in T.serial(n):
        T.wgmma_gemm(a, a, first, clear_accum=True)
        for i, j in T.Parallel(64, 64):
            second[i, j] *= 2
        T.wgmma_gemm(a, a, second)
        T.wait_wgmma(1)
        T.copy(first, C[0, :, :])
        T.wait_wgmma(0)
    T.copy(second, C[1, :, :])
    """
    launch(run, body, threads=128, A=a, C=c, n=3)
    assert_close(c, np.multiply.outer([1, 7], a.astype("f8") @ a), 0)
    assert "refresh_registers" in run.program.source
    assert run.program.resources.warnings == ()


def test_groups_in_one_loop_get_a_loop_each(run):
    body = f"""{TILES.format(arrivals=128)}
T.clear(c)
for k in T.Pipelined(5, num_stages=2):
    with T.ws(0):
        {WAIT_FULL}; {PRODUCT}; {RELEASE}
    with T.ws(1):
        {WAIT_FREE}; {LOADS["tma"]}
with T.ws(0):
    T.copy(c, C)
"""
    multiply(run, body)
    assert run.program.source.count("// threads ") == 2


@pytest.mark.parametrize("way", ["tma", "late"])
def test_the_block_loads_ahead_for_itself(run, way):
    body = f"""{TILES.format(arrivals=128)}
T.clear(c)
def load(k):
    {LOADS[way]}
load(0)
for k in T.serial(5):
    if k < 4:
        load(k + 1)
    {WAIT_FULL}; {PRODUCT}
T.copy(c, C)
"""
    multiply(run, body, threads=128)


def test_one_thread_expects_bytes_as_it_arrives(run):
    if run.target != "sm_90a":
        pytest.skip("needs mbarriers that count bytes")
    arrive = "T.mbarrier_expect_tx(full[k % 2], 0); T.mbarrier_arrive_expect_tx(full[k % 2], 0)"
    load = LOADS["tma"].replace("T.barrier_arrive(full[k % 2])", arrive)
    multiply(run, arms(load=f"{WAIT_FREE}; {load}", loaders="t == 160"))


@pytest.mark.parametrize("columns", [64, 63])
def test_threads_gather_rows_by_cp_async(run, columns):
    x, y = whole(20, columns, dtype="f2"), nans((16, 64), "f2")
    rows = whole(16, dtype="i4", low=-2, high=21)
    body = """
    s = T.alloc_shared((16, 64), T.float16)
    i, j = T.get_thread_binding() // 8, T.get_thread_binding() % 8 * 8
    T.ptx_cp_async(T.access_ptr(s[i, j], "w", 8), T.access_ptr(X[Rows[i], j], "r", 8), 8, predicate=i != 3)
    T.ptx_commit_group()
    T.ptx_wait_group(0)
    T.copy(s, Y)
    """
    launch(run, body, X=x, Rows=rows, Y=y)
    padded = np.pad(x, ((0, 4), (0, 64 - columns)))
    assert_close(y, padded[rows] * (np.arange(16) != 3)[:, None], 0)
    assert ("tlc::cp_async<16>" in run.program.source) == (columns == 64)


def test_a_late_arrival_publishes_ordinary_stores_too(run):
    x, y = whole(128, 4), nans((128, 4), "f4")
    body = """
    s, signs = T.alloc_shared((128, 4), T.float32), T.alloc_shared(128, T.int32)
    ready, t = T.alloc_barrier(128), T.get_thread_binding()
    if t >= 128:
        signs[t - 128] = 1 - t % 2 * 2
        T.ptx_cp_async(T.address_of(s[t - 128, 0]), T.tvm_access_ptr(None, X.data, t * 4 - 512, 4, 1), 4)
        T.cp_async_barrier_noinc(ready[0])
    else:
        T.barrier_wait(ready, 0)
        for i, j in T.Parallel(128, 4):
            Y[i, j] = s[i, j] * signs[i]
    """
    launch(run, body, threads=256, X=x, Y=y)
    assert_close(y, x * np.resize([1, -1], 128)[:, None], 0)


def test_groups_take_turns_at_named_barriers(run):
    x, y = whole(3, 64, 64, dtype="f2"), nans((3, 64, 64), "f2")
    body = """
    s = T.alloc_shared((64, 64), T.float16)
    with T.ws(0):
        for k in T.serial(3):
            T.copy(X[k, :, :], s)
            T.named_barrier_arrive(1, 256)
            T.sync_threads(barrier_id=2, arrive_count=256)
    with T.ws(1):
        for k in T.serial(3):
            T.sync_threads(1, 256)
            T.tma_copy(s, Y[k, :, :])
            T.tma_store_wait(0)
            T.named_barrier_arrive(2, 256)
    """
    launch(run, body, threads=256, X=x, Y=y)
    assert_close(y, x, 0)


def test_spelt_out_steps_leave_room_for_a_producer(run):
    body = """
    a, b = T.alloc_shared((64, 32), T.float16), T.alloc_shared((32, 64), T.float16)
    c = T.alloc_fragment((64, 64), T.float32)
    T.pdl_sync()
    T.clear(c)
    for k in T.Pipelined(5, num_stages=3):
        T.copy(A[0, k * 32], a)
        T.copy(B[k * 32, 0], b)
        T.fence_proxy_async()
        T.sync_threads(3, 128)
        T.warpgroup_arrive()
        T.gemm_v1(a, b, c, wg_wait=-1)
        T.warpgroup_commit_batch()
        T.wait_wgmma(0)
        T.warpgroup_fence_operand(c, num_regs=32)
    T.pdl_trigger()
    T.copy(c, C)
    """
    multiply(run, body, threads=128)
    assert run.target != "sm_90a" or "loads by TMA from a producer" in messages(run)


def line_of(body, text):
    return FIRST_LINE + next(n for n, line in enumerate(body.strip("\n").splitlines()) if text in line)


@pytest.mark.parametrize(
    ("body", "report", "culprit"),
    [
        (arms(load=LOADS["plain"]), "data race|unwritten", "T.gemm"),
        (arms(step=f"{PRODUCT}; {RELEASE}"), "data race|unwritten", "T.gemm"),
        (arms(step=f"{WAIT_FULL}; {PRODUCT}"), "deadlock", WAIT_FREE),
        (arms().replace("(k // 2 + 1) % 2", "k // 2 % 2"), "deadlock", WAIT_FULL),
        (arms(step=OVERLAPPED.replace("k - 1", "k").replace("k > 0", "True")), "data race", "wgmma_gemm"),
    ],
    ids=["no wait for a slot", "no wait for a tile", "no release", "wrong parity", "early release"],
)
def test_the_sanitizer_names_the_line_of_a_mistake(body, report, culprit):
    tensors = operands()
    kernel = compiled("sm_90a", body, 256, **tensors)
    with tlc.launch_options(sanitize=True), pytest.raises(tlc.Error, match=report) as caught:
        kernel(*tensors.values())
    assert any(f"{mark}{line_of(body, culprit)}" in str(caught.value) for mark in (":", "line "))


@pytest.mark.parametrize("seed", range(4))
def test_a_wait_that_passes_too_early_is_named(seed):
    body, tensors = arms().replace(WAIT_FULL, WAIT_FULL.replace("k // 2 % 2", "(k // 2 + 1) % 2")), operands()
    kernel = compiled("sm_90a", body, 256, **tensors)
    with tlc.launch_options(sanitize=True, seed=seed), pytest.raises(tlc.Error) as caught:
        kernel(*tensors.values())
    assert f":{line_of(arms(), WAIT_FULL)}: note: parity 1 may be wrong" in str(caught.value)
    assert f"at line {line_of(body, 'T.tma_copy')}" in str(caught.value)


def test_a_deadlock_names_each_wait_once():
    body = """
    t, never = T.get_thread_binding(), T.alloc_barrier(1)
    if t % 16 < 8:
        T.barrier_wait(never, 0)
    """
    with pytest.raises(tlc.Error, match="deadlock") as caught:
        compiled("sm_90a", body, 128, X=whole(1))(whole(1))
    waiting, finished = (note.message for note in caught.value.diagnostics[0].notes)
    assert waiting.startswith("threads 0-7, 16-23, 32-39, 48-55, ...: waiting for phase 0")
    assert finished.endswith("finished")


AGREED = """
s, f = T.alloc_shared(128, T.float32), T.alloc_fragment(128, T.float32)
left = T.alloc_var(T.int32, Counts[T.get_thread_binding()])
T.clear(f)
{header}:
    T.copy(X, s)
    for i in T.Parallel(128):
        f[i] += s[127 - i]
    left -= 1
T.copy(f, Y)
"""


@pytest.mark.parametrize(
    ("header", "trips"),
    [("if left > 0", 1), ("for k in T.serial(T.shfl_sync(left, 0))", 3), ("while left", 3)],
)
def test_tilelangs_threads_are_taken_to_agree_on_what_they_load(run, header, trips):
    tensors = {"Counts": np.full(128, 3, "i4"), "X": whole(128), "Y": nans(128, "f4")}
    text = source(AGREED.format(header=header), **tensors).replace("tlc.language", "tilelang.language")
    run(text, *tensors.values(), sanitize=True)
    assert_close(tensors["Y"], trips * tensors["X"][::-1], 0)
    if not run.on_gpu:
        tensors["Counts"][64:] = 0
        with pytest.raises(tlc.Error, match="the threads disagree here"):
            run(text, *tensors.values())


@pytest.mark.parametrize("stop", ["256", "size"])
def test_tilelangs_barriers_stand_in_loops_from_the_threads_index(run, stop):
    x, y = whole(256), nans(256, "f4")
    body = f"""
    t, s = T.get_thread_binding(), T.alloc_shared(128, T.float32)
    for i in T.serial(t, {stop}, 128):
        s[t] = X[i]
        T.sync_threads()
        Y[i] = s[127 - t]
    """
    text = source(body, X=x, Y=y, size=256).replace("tlc.language", "tilelang.language")
    run(text, x, y, 256, sanitize=True)
    assert_close(y, x.reshape(2, 128)[:, ::-1].ravel(), 0)
    assert ("check that they agree" in messages(run)) == (stop == "size")


@pytest.mark.parametrize(("value", "is_race"), [("t // 8", False), ("t", True)])
def test_threads_that_store_one_value_may_read_it_back(value, is_race):
    body = f"""
    s, t = T.alloc_shared(8, T.int32), T.get_thread_binding()
    T.clear(s)
    if t % 2 == 0:
        for turn in T.serial(t % 3 + 1):
            s[t // 8] = {value}
            Y[t] = s[t // 8]
    """
    y = np.zeros(64, "i4")
    kernel = tlc.compile("import tilelang\n" + source(body, threads=64, Y=y), target="sm_90a")
    expectation = pytest.raises(tlc.Error, match="data race") if is_race else contextlib.nullcontext()
    with tlc.launch_options(sanitize=True), expectation:
        kernel(y)
    assert is_race or (y[::2] == np.arange(0, 64, 2) // 8).all()


def test_the_sanitizer_reports_a_race_between_the_arms_of_a_branch():
    body = """
    s = T.alloc_shared(64, T.float32)
    T.clear(s)
    if T.get_thread_binding() < 64:
        T.copy(X, s)
    else:
        T.copy(s, Y)
    """
    tensors = {"X": whole(64, low=1), "Y": nans(64, "f4")}
    with tlc.launch_options(sanitize=True), pytest.raises(tlc.Error, match="data race"):
        compiled("sm_80", body, 128, **tensors)(*tensors.values())


@pytest.mark.parametrize(
    ("target", "body", "error"),
    [
        ("gfx942", "T.barrier_arrive(T.alloc_barrier(256))", "gfx942 has no mbarriers"),
        ("sm_80", "T.mbarrier_expect_tx(T.alloc_barrier(1), 16)", "sm_80 has no mbarriers that count bytes"),
        ("gfx942", "T.named_barrier_arrive(1, 256)", "gfx942 has no barriers for a part of a block"),
        ("gfx942", "with T.ws(0): T.fill(s, 1); X[0] = s[T.get_thread_binding() ^ 65]", "a barrier among"),
        ("sm_80", "if T.get_thread_binding() < 40: T.clear(s)", "must reach this statement together"),
        ("sm_80", "with T.ws(2): pass", "has no warpgroup 2"),
        ("sm_80", "T.sync_threads(16, 128)", "must be from 0 to 15"),
        ("sm_80", "T.sync_threads(1, 100)", "multiple of 32"),
        ("sm_80", "T.inc_max_nreg(100)", "multiple of 8"),
        ("sm_80", "T.alloc_barrier([1, 0])", "1 to 1048575 arrivals"),
        ("sm_80", "T.barrier_wait(T.alloc_barrier([1, 1]), 0)", "must be one mbarrier"),
        ("sm_80", "T.barrier_arrive(T.alloc_barrier([1, 1])[2])", "none at index 2"),
        ("sm_80", "T.barrier_arrive(s)", "must come from T.alloc_barrier"),
        ("sm_80", "X[0] = T.alloc_barrier(1)[0]", "no value to read or write"),
        ("sm_80", "T.tma_copy(X, s)", "needs the 'barrier'"),
        ("sm_80", "T.async_copy(s, X)", "loads from a tensor into shared memory"),
        ("sm_80", "for i in T.Parallel(4): T.sync_warp()", "cannot stand in T.Parallel"),
        ("sm_80", "with T.ws(0): T.clear(f)\nwith T.ws(1): T.copy(f, X)", "other threads hold `f`"),
    ],
)
def test_what_has_no_meaning_is_refused_at_its_line(target, body, error):
    body = f"s, f = T.alloc_shared(128, T.float32), T.alloc_fragment(128, T.float32)\n{body}"
    with pytest.raises(tlc.Error, match=rf":\d+:\d+: error: .*{error}"):
        _ = compiled(target, body, 256, X=whole(128)).program


def test_a_group_is_warned_if_it_starts_from_a_fragment_that_another_filled():
    body = """
    f = T.alloc_fragment(128, T.float32)
    if T.get_thread_binding() < 128:
        T.copy(X, f)
    else:
        for i in T.Parallel(128):
            f[i] += 1
        T.copy(f, Y)
    """
    with pytest.warns(tlc.CompileWarning, match="this group reads its own `f` before it writes it"):
        compiled("sm_90a", body, 256, X=whole(128), Y=nans(128, "f4"))
