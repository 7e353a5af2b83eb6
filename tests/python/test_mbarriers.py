"""Groups of threads that synchronise by hand: mbarriers, named barriers and asynchronous copies."""

import numpy as np
import pytest

import tlc
from harness import assert_close, nans
from programs import FIRST_LINE, compile_body, launch, messages, whole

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
    kernel = compile_body("sm_90a", body, 256, **tensors)
    with tlc.launch_options(sanitize=True), pytest.raises(tlc.Error, match=report) as caught:
        kernel(*tensors.values())
    assert any(f"{mark}{line_of(body, culprit)}" in str(caught.value) for mark in (":", "line "))


@pytest.mark.parametrize("seed", range(4))
def test_a_wait_that_passes_too_early_is_named(seed):
    body, tensors = arms().replace(WAIT_FULL, WAIT_FULL.replace("k // 2 % 2", "(k // 2 + 1) % 2")), operands()
    kernel = compile_body("sm_90a", body, 256, **tensors)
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
        compile_body("sm_90a", body, 128, X=whole(1))(whole(1))
    waiting, finished = (note.message for note in caught.value.diagnostics[0].notes)
    assert waiting.startswith("threads 0-7, 16-23, 32-39, 48-55, ...: waiting for phase 0")
    assert finished.endswith("finished")
