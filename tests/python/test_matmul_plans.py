"""What `tlc.ops.matmul` makes of views, divisions of K and epilogues, against NumPy."""

import numpy as np
import pytest
from tlc.kernels.matmul import gemm, matmul

import tlc
import tlc.language as T
from arrays import wide
from harness import assert_close, nans, normal
from programs import whole, whole_halves

HOPPER = pytest.mark.parametrize("target", ["sm_90a"])


pytestmark = pytest.mark.usefixtures("sanitized")


def loads_by_tma(program):
    return sum(remark.message.startswith("loads by TMA") for remark in program.diagnostics)


VIEWS = {
    "transposed weights": lambda: (whole_halves(70, 128), whole_halves(80, 128).T),
    "transposed tokens": lambda: (whole_halves(99, 72).T, whole_halves(99, 80)),
    "rows with gaps": lambda: (whole_halves(70, 128)[:, :91], whole_halves(80, 128)[:, :91].T),
    "heads": lambda: (
        whole_halves(2, 40, 3, 64).swapaxes(1, 2),
        whole_halves(2, 48, 3, 64).transpose(0, 2, 3, 1),
    ),
    "a batch that repeats": lambda: (
        whole_halves(2, 1, 40, 64),
        np.broadcast_to(whole_halves(3, 64, 48), (2, 3, 64, 48)),
    ),
    "stacked tokens": lambda: (whole_halves(5, 3, 7, 64), whole_halves(48, 64).T),
    "tokens that do not stack": lambda: (whole_halves(3, 5, 7, 64).swapaxes(0, 1), whole_halves(48, 64).T),
}


@HOPPER
@pytest.mark.parametrize("name", VIEWS)
def test_a_view_is_loaded_by_tma_as_it_lies(run, name):
    a, b = VIEWS[name]()
    assert_close(run.call(tlc.ops.matmul, a, b), wide(a) @ wide(b), 0)
    (program,) = tlc.ops.matmul.programs(a, b, target="sm_90a")
    assert loads_by_tma(program) == 2


@pytest.mark.parametrize("target", ["sm_90a", "gfx1100"])
@pytest.mark.parametrize(
    "make",
    [
        lambda: (whole_halves(90, 77), whole_halves(77, 101)),
        lambda: (whole_halves(180, 154)[::2, ::-2], whole_halves(2, 101, 77).mT),
        lambda: (
            np.broadcast_to(whole_halves(5, 16), (3, 5, 16)),
            np.broadcast_to(whole_halves(16, 8), (3, 16, 8)),
        ),
    ],
)
def test_any_strides_give_the_same_product(run, make):
    a, b = make()
    assert_close(run.call(tlc.ops.matmul, a, b), wide(a) @ wide(b), 0)


def test_odd_rows_are_copied_so_that_tma_serves():
    *copies, product, back = tlc.ops.matmul.programs(
        whole_halves(90, 77), whole_halves(77, 101), target="sm_90a"
    )
    assert [program.signature.name for program in (*copies, back)] == ["copy_rows"] * 3
    assert loads_by_tma(product) == 2


@HOPPER
@pytest.mark.parametrize(
    ("rows", "columns", "threads", "swapped", "cluster"),
    [
        (8, 64, 128, True, (1, 1)),
        (40, 64, 128, True, (4, 1)),
        (88, 128, 128, True, (2, 1)),
        (144, 192, 384, True, (1, 2)),
        (96, 64, 128, True, (2, 4)),
        (128, 112, 128, False, (2, 2)),
        (192, 96, 384, False, (1, 1)),
    ],
)
@pytest.mark.parametrize("splits", [1, 3])
def test_fine_and_swapped_tiles(run, rows, columns, threads, swapped, cluster, splits):
    a, w, bias = whole_halves(203, 192), whole_halves(264, 192), whole_halves(264)
    tile = {"block_M": rows, "block_N": columns, "block_K": 64, "threads": threads}
    c = run.call(tlc.ops.matmul, a, w.T, bias=bias, swapped=swapped, cluster=cluster, splits=splits, **tile)
    assert_close(c, wide(a) @ wide(w).T + bias, 0)
    assert run.program.manifest["launches"][0]["cluster"] == cluster[0] * cluster[1]


@pytest.mark.parametrize("target", ["sm_90a", "sm_80", "gfx942"])
@pytest.mark.parametrize(
    ("workers", "wholes", "share", "span"), [(4, 0, 14, 6), (4, 4, 8, 6), (7, 7, 2, 6), (3, 6, 7, 7)]
)
def test_stream_k_sums_every_step_once(run, workers, wholes, share, span):
    """There are 9 tiles of 6 steps."""
    a, b = whole_halves(150, 180), whole_halves(180, 136)
    defines = {
        "block_M": 64,
        "block_N": 64,
        "block_K": 32,
        "threads": 128,
        "splits_k": True,
        "keeps_whole": True,
    }
    c = run(gemm, a, b, workers, wholes, share, span, defines=defines, sanitize=True)
    assert_close(c, wide(a) @ wide(b), 0)


@HOPPER
@pytest.mark.parametrize(("m", "n", "k"), [(2, 512, 2048), (21, 200, 3000), (33, 512, 3584)])
def test_a_cluster_adds_the_parts_of_a_few_small_tiles(run, m, n, k):
    a, w, bias = whole_halves(m, k), whole_halves(n, k), whole_halves(n)
    c = run.call(tlc.ops.matmul, a, w.T, bias=bias, activation="relu", out_dtype="float32")
    assert_close(c, np.maximum(wide(a) @ wide(w).T + bias, 0), 0)
    assert len(run.program.launches) == 1
    assert any(remark.message.startswith("reduces across") for remark in run.program.diagnostics)


@HOPPER
@pytest.mark.parametrize(("rows", "columns", "swapped"), [(64, 96, False), (160, 64, True)])
@pytest.mark.parametrize("cluster", [(1, 1), (4, 2), (2, 4)], ids=str)
def test_rows_across_k_come_in_half_cache_lines(run, rows, columns, swapped, cluster):
    dy, x = whole_halves(200, 328), whole_halves(200, 264)
    tile = {"block_M": rows, "block_N": columns, "block_K": 64, "threads": 128}
    c = run.call(tlc.ops.matmul, dy.T, x, swapped=swapped, cluster=cluster, **tile)
    assert_close(c, wide(dy).T @ wide(x), 0)
    assert loads_by_tma(run.program) == 2


def test_only_a_long_round_that_is_bound_by_its_loads_starts_late():
    def starts_early(m, n, k):
        (program,) = tlc.ops.matmul.programs(nans((m, k), "f2"), nans((n, k), "f2").T, target="sm_90a")
        return program.manifest["launches"][0]["starts_early"]

    assert not starts_early(330, 1536, 8960)
    assert starts_early(330, 1536, 512)


@HOPPER
@pytest.mark.parametrize(("k", "launches"), [(2048, 1), (65536, 2)])
def test_a_split_sum_repeats_whatever_the_order_of_blocks(run, k, launches):
    a, w = normal(3, k), normal(64, k)
    assert len(tlc.ops.matmul.programs(a, w.T, target="sm_90a")[0].launches) == launches
    results = [run.call(tlc.ops.matmul, a, w.T, out_dtype="float32")]
    with tlc.launch_options(seed=5):
        results.append(run.call(tlc.ops.matmul, a, w.T, out_dtype="float32"))
    assert_close(results[0], wide(a) @ wide(w).T, 1e-4)
    assert np.array_equal(*results)


@pytest.mark.parametrize("splits", [1, 2])
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_an_epilogue_sees_its_place_and_its_extras(run, splits):
    def epilogue(value, row, column, residual, scales, gain, cut):
        return (value * scales[row] + residual[row, column]) * gain if column < cut else T.float32(row)

    a, b, bias = whole_halves(2, 70, 64), whole_halves(64, 72), whole_halves(72)
    extras = whole_halves(72, 70).T, whole(70, dtype=np.float32), 0.5, 60
    c = run.call(
        tlc.ops.matmul, a, b, bias=bias, activation="relu", epilogue=epilogue, extras=extras, splits=splits
    )
    kept = (np.maximum(wide(a) @ wide(b) + bias, 0) * extras[1][:, None] + extras[0]) / 2
    assert_close(c, np.where(np.arange(72) < 60, kept, np.arange(70)[:, None]), 0)


def test_an_epilogue_may_add_to_its_own_result():
    a, b, c = whole_halves(203, 64), whole_halves(64, 72), whole_halves(203, 72)
    expected = wide(a) @ wide(b) + c
    assert tlc.ops.matmul(a, b, epilogue=lambda v, i, j, old: v + old[i, j], extras=(c,), out=c) is c
    assert_close(c, expected, 0)


def test_an_error_in_an_epilogue_is_at_its_line():
    with pytest.raises(tlc.Error, match=r"test_matmul_plans.py:\d+.*\n.*T.nothing"):
        tlc.ops.matmul(*whole_halves(2, 8, 8), epilogue=lambda value, row, column: T.nothing(value))


def test_out_may_be_a_view():
    a, b, room = whole_halves(2, 24, 32), whole_halves(2, 32, 40), nans((24, 2, 64))
    tlc.ops.matmul(a, b, out=room.swapaxes(0, 1)[:, :, :40])
    assert_close(room[:, :, :40].swapaxes(0, 1), wide(a) @ wide(b), 0)
    assert np.isnan(room[:, :, 40:]).all()


@pytest.mark.parametrize(
    ("batches", "options"),
    [
        ((3, 3), {"splits": 2, "paired": True}),
        ((3, 1), {"shared_b": True}),
        ((2, 3), {"broadcast": [(2, 1), (1, 3), (2, 3)]}),
    ],
)
def test_the_kernel_with_one_dimension_of_batch(batches, options):
    a, b = whole_halves(batches[0], 70, 128), whole_halves(batches[1], 128, 40)
    expected = wide(a)[:, None] @ wide(b) if "broadcast" in options else wide(a) @ wide(b)
    assert_close(
        matmul(a, b, block_M=64, block_N=64, threads=128, **options), expected.reshape(-1, 70, 40), 0
    )


@pytest.mark.parametrize("transpose_a", [False, True])
@pytest.mark.parametrize("transpose_b", [False, True])
@pytest.mark.parametrize("target", ["sm_90a", "gfx1100"])
def test_a_large_float32_tile_loads_vectors(run, transpose_a, transpose_b):
    a, b = normal(2, 136, 136, dtype=np.float32)
    c = run.call(tlc.ops.matmul, a, b, transpose_a, transpose_b, block_M=128, block_N=128, splits=1)
    assert_close(c, wide(a.T if transpose_a else a) @ wide(b.T if transpose_b else b), 2e-6)
    assert run.program.source.count("tlc::load_shared_vector<4>") >= 2


def test_blocks_share_the_larger_tile_where_rows_straddle_cache_lines():
    a, b = np.empty((4000, 4040), np.float16), np.empty((4040, 4008), np.float16)
    (program,) = tlc.ops.matmul.programs(a, b, target="sm_90a")
    assert any("tma_multicast" in line and "B_map" in line for line in program.source.splitlines())
