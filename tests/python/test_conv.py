"""The three passes of `tlc.ops`'s convolution, against its definition in NumPy."""

import re

import ml_dtypes
import numpy as np
import pytest
from tlc.kernels import convolution, stencil

import tlc
from convolving import Conv
from harness import Runner, assert_assembles_cleanly, assert_close, normal
from programs import whole
from tlc import ops

CASES = {
    "wide": Conv(2, 2, 64, 72, (7, 6), (3, 2), padding=((2, 0), (0, 1)), dilation=(2, 1)),
    "strided": Conv(2, 1, 32, 64, (9, 8), (3, 3), stride=(2, 3), padding=((1, 0), (2, 1))),
    "stride and dilation": Conv(1, 2, 16, 40, (12, 11), (3, 2), stride=2, dilation=(2, 3), padding=(1, 2)),
    "stride past the filter": Conv(3, 1, 8, 8, (20, 11), (2, 1), stride=(9, 3), padding=((1, 3), 0)),
    "pointwise": Conv(2, 2, 64, 32, (5, 7), (1, 1)),
    "one window": Conv(5, 2, 8, 16, (3, 3), (3, 3)),
    "odd channels": Conv(2, 3, 5, 7, (6, 5), (3, 3), padding=((0, 2), (1, 1))),
    "first layer": Conv(1, 1, 3, 64, (10, 10), (5, 5), stride=2, padding=2),
    "padding past the filter": Conv(1, 1, 32, 8, (4, 4), (2, 2), padding=((3, 0), (0, 4))),
    "1d": Conv(3, 2, 32, 24, (37,), (4,), stride=3, dilation=2, padding=((5, 1),)),
    "3d": Conv(1, 1, 32, 32, (4, 5, 6), (2, 3, 2), (1, 2, 1), (2, 1, 1), ((1, 0), (1, 1), (0, 2))),
    "bundles": Conv(2, 8, 16, 16, (6, 7), (3, 3), padding=((1, 1), (2, 0)), dilation=(1, 2)),
    "unequal bundles": Conv(1, 2, 16, 32, (9, 9), (3, 3), stride=2, padding=1),
    "groups of 8": Conv(2, 9, 8, 8, (6, 5), (3, 3), stride=(2, 1), padding=1),
    "groups of 24": Conv(1, 3, 24, 24, (7, 6), (3, 2), padding=((1, 1), (0, 1))),
    "groups of 72": Conv(1, 2, 72, 88, (5, 6), (2, 3), stride=2, padding=1),
    "patches": Conv(2, 1, 12, 24, (9, 8), (3, 2), stride=(3, 2)),
    "linear": Conv(2, 1, 72, 40, (5, 7), (1, 1)),
    "wide linear": Conv(2, 1, 264, 256, (3, 5), (1, 1)),
    "stem": Conv(2, 1, 3, 40, (19, 40), (7, 7), stride=2, padding=3),
    "stem 1d": Conv(3, 1, 2, 136, (150,), (5,), dilation=2, padding=((3, 1),)),
    "stem 3d": Conv(1, 1, 3, 16, (4, 5, 8), (2, 3, 3), stride=(2, 1, 1), padding=1),
    "narrow": Conv(2, 6, 4, 4, (6, 9), (3, 3), padding=((1, 0), (1, 2))),
    "depthwise": Conv(2, 136, 1, 1, (7, 9), (3, 3), padding=((2, 1), (0, 1)), dilation=(2, 1)),
    "depthwise, strided": Conv(2, 16, 1, 2, (9, 12), (3, 4), stride=2, padding=((1, 0), (1, 2))),
    "depthwise, gaps": Conv(1, 8, 1, 1, (9, 8), (1, 2), stride=2, dilation=2, padding=(0, 1)),
    "depthwise, far apart": Conv(2, 5, 1, 1, (30, 20), (2, 2), stride=(14, 9)),
    "depthwise 1d": Conv(2, 7, 1, 1, (100,), (5,), padding=((4, 0),)),
    "narrow 3d": Conv(1, 3, 2, 1, (4, 5, 6), (3, 2, 3), stride=(1, 2, 1), padding=1),
}
SOME = [
    "wide",
    "strided",
    "odd channels",
    "bundles",
    "groups of 8",
    "groups of 72",
    "narrow",
    "depthwise, strided",
]


def check_passes(run, case, dtype=np.float16, lay_out=lambda array: array, **options):
    """Small whole numbers, so that every sum is exact."""
    x, w, dy = (whole(*shape, dtype=dtype) for shape in case.shapes)
    y, dx, dw = case.passes(x, w, dy)
    x, w, dy = map(lay_out, (x, w, dy))
    options |= {**case.options, "sanitize": True, "out_dtype": None if dtype is np.int8 else "float32"}
    assert_close(run.call(ops.conv, x, w, **options), y, 0)
    assert_close(run.call(ops.conv_backward_data, dy, w, case.space, **options), dx, 0)
    assert_close(run.call(ops.conv_backward_weight, dy, x, case.kernel, **options), dw, 0)


@pytest.mark.parametrize("name", CASES)
def test_all_passes(run, name):
    check_passes(run, CASES[name])


@pytest.mark.parametrize("target", ["gfx1100", "gfx942"])
@pytest.mark.parametrize("name", CASES)
def test_all_passes_on_amd(target, name):
    check_passes(Runner(target, on_gpu=False), CASES[name])


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.int8])
@pytest.mark.parametrize("name", ["strided", "bundles", "narrow"])
def test_types(run, name, dtype):
    check_passes(run, CASES[name], dtype)


def channels_first(array):
    return np.moveaxis(np.moveaxis(array, -1, 1).copy(), 1, -1)


@pytest.mark.parametrize("name", ["strided", "bundles", "stem", "depthwise, strided"])
def test_channels_first(run, name):
    check_passes(run, CASES[name], lay_out=channels_first)


def test_channels_first_with_gaps_between_its_rows(run):
    check_passes(
        run,
        CASES["strided"],
        lay_out=lambda array: channels_first(np.tile(array, (2, 1)))[:, :, : array.shape[2]],
    )


def test_channels_first_operands_are_transposed_for_the_usual_kernel():
    case = CASES["wide"]
    x, w, _ = (normal(*shape) for shape in case.shapes)
    usual, permuted = (
        ops.conv.programs(*operands, **case.options, target="sm_90a")
        for operands in ((x, w), map(channels_first, (x, w)))
    )
    assert [program.signature.name for program in permuted[:2]] == ["transpose"] * 2
    assert [program.source for program in permuted[2:]] == [program.source for program in usual]


@pytest.mark.parametrize(
    "name", ["strided", "pointwise", "stride and dilation", "groups of 72", "stem", "narrow"]
)
def test_blocks_share_the_sums_of_every_pass(run, name):
    check_passes(run, CASES[name], splits=3)


@pytest.mark.parametrize("name", ["strided", "groups of 72", "stem", "depthwise, strided"])
def test_another_size_runs_the_same_programs(run, name):
    """With the same tiles, that is. test_plans.py counts how often the plan takes others."""
    case, sources = CASES[name], []
    tiles = {"cell": (2, 2), "cells": (4, 4), "lanes": 4} if case.c == 1 else {"block_M": 64, "block_N": 64}
    for batch, more in (2, 0), (1, 12):
        space = tuple(size + more * (4 if name == "stem" else 1) for size in case.space)
        resized = Conv(**vars(case) | {"batch": batch, "space": space})
        with tlc.record_launches() as programs:
            check_passes(run, resized, splits=2, **{} if name == "stem" else tiles)
        sources.append([program.source for program in programs if program.signature.name != "total"])
    assert sources[0] == sources[1]


@pytest.mark.parametrize("target", ["sm_90a"])
def test_a_few_blocks_take_all_the_phases_of_a_large_gradient(run):
    case = Conv(5, 1, 16, 16, (60, 62), (3, 3), stride=2, padding=1)
    x, w, dy = (whole(*shape, dtype=np.float16) for shape in case.shapes)
    dx = run.call(ops.conv_backward_data, dy, w, case.space, block_M=64, sanitize=True, **case.options)
    assert_close(dx, case.passes(x, w, dy)[1], 0)
    assert run.program.manifest["launches"][0]["blocks"]["kind"] == "constant"


def test_tiles_that_suit_no_bundle_leave_the_groups_apart(run):
    case = CASES["groups of 24"]
    x, w, dy = (whole(*shape, dtype=np.float16) for shape in case.shapes)
    dw = run.call(ops.conv_backward_weight, dy, x, case.kernel, block_N=48, **case.options)
    assert_close(dw, case.passes(x, w, dy)[2], 0)


def test_an_out_in_the_shape_of_the_kernels_result(run):
    case = CASES["stem"]
    x, w, dy = (whole(*shape, dtype=np.float16) for shape in case.shapes)
    out = np.zeros((dy.size // case.k, 1, case.k), np.float16)
    assert_close(run.call(ops.conv, x, w, out=out, **case.options), case.passes(x, w, dy)[0], 0)


def test_the_kernels_take_a_space_at_compile_time(run):
    """As they did in release 0.1, along with a constant number of splits."""
    wide, narrow = (
        Conv(2, 1, 16, 16, (6, 5), (3, 3), 2, padding=1),
        Conv(2, 8, 1, 1, (6, 5), (3, 3), 2, padding=1),
    )
    for case in wide, narrow:
        x, w, dy = (whole(*shape, dtype=np.float16) for shape in case.shapes)
        y, dx, dw = case.passes(x, w, dy)
        options = {"space": case.space, "stride": (2, 2), "G": case.groups, "C": case.c, "K": case.k}
        if case is wide:
            x, dy, options["block_K"] = x[..., None, :], dy[..., None, :], 16
            calls = [
                (convolution.forward, (x, w), {}),
                (convolution.backward_data, (dy, w.reshape(1, 16, 9, 16)), {}),
                (convolution.backward_weight, (dy, x), {"splits": 2}),
            ]
        else:
            w, options = (
                w.reshape(8, 9, 1),
                options | {"lanes": 2, "cell": (2, 2), "cells": (4, 4), "splits": 2},
            )
            calls = [
                (stencil.convolve, (x, w), {}),
                (stencil.convolve, (dy, w), {"backward": True}),
                (stencil.correlate, (dy, x), {}),
            ]
        for (kernel, operands, more), want in zip(calls, (y, dx, dw), strict=True):
            got = run.call(
                lambda *tensors, target, kernel=kernel, **defines: kernel.with_options(target=target)(
                    *tensors, **defines
                ),
                *operands,
                **options,
                **more,
            )
            assert_close(got.reshape(want.shape), want, 0)


@pytest.mark.parametrize("name", ["wide", "narrow"])
def test_group_first(run, name):
    case = CASES[name]

    def group_first(array):
        if array.shape == case.shapes[1]:
            return array
        split = array.reshape(*array.shape[:-1], case.groups, -1)
        return np.moveaxis(np.moveaxis(split, -2, 0).copy(), 0, -2)

    check_passes(run, case, lay_out=group_first)


@pytest.mark.parametrize("deterministic", [True, False])
@pytest.mark.parametrize("name", ["wide", "bundles"])
def test_blocks_share_the_sum_over_pixels(run, name, deterministic):
    case = CASES[name]
    x, w, dy = (whole(*shape, dtype=np.float16) for shape in case.shapes)
    options = {**case.options, "deterministic": deterministic, "splits": 3, "block_K": 16, "sanitize": True}
    with tlc.record_launches() as programs:
        dw = run.call(ops.conv_backward_weight, dy, x, case.kernel, **options)
    assert dw.dtype == np.float16
    assert_close(dw, case.passes(x, w, dy)[2], 0)
    assert (
        any(add in programs[0].source for add in ("atomic_global", "add_global", "tma_add")) != deterministic
    )


@pytest.mark.parametrize("name", SOME)
def test_nan_stays_in_its_group(run, name):
    case = CASES[name]
    case = Conv(**vars(case) | {"groups": max(case.groups, 2)})
    x, w, dy = (normal(*shape) for shape in case.shapes)
    x[..., case.c :], w[case.k :], dy[..., case.k :] = np.nan, np.nan, np.nan
    y, dx, dw = case.passes(x, w, dy)
    assert_close(run.call(ops.conv, x, w, **case.options)[..., : case.k], y[..., : case.k], 1e-3)
    got = run.call(ops.conv_backward_data, dy, w, case.space, **case.options)
    assert_close(got[..., : case.c], dx[..., : case.c], 1e-3)
    got = run.call(ops.conv_backward_weight, dy, x, case.kernel, **case.options)
    assert_close(got[: case.k], dw[: case.k], 1e-3)


@pytest.mark.parametrize("name", [*SOME, "stem"])
def test_an_infinite_input_reaches_only_the_sums_that_it_is_in(run, name):
    case = CASES[name]
    x, w, dy = (whole(*shape, dtype=np.float16) for shape in case.shapes)
    x[0, -1, -1, 0], x[0, 0, 0, -1] = np.inf, np.nan
    with np.errstate(invalid="ignore"):
        y, _, dw = case.passes(x, w, dy)
    options = {**case.options, "out_dtype": "float32"}
    assert_close(run.call(ops.conv, x, w, **options), y, 0)
    assert_close(run.call(ops.conv_backward_weight, dy, x, case.kernel, **options), dw, 0)


@pytest.mark.parametrize("name", ["wide", "narrow"])
def test_an_empty_batch(run, name):
    case = Conv(**vars(CASES[name]) | {"batch": 0})
    x, w, dy = (normal(*shape) for shape in case.shapes)
    assert run.call(ops.conv, x, w, **case.options).shape == dy.shape
    assert run.call(ops.conv_backward_data, dy, w, case.space, **case.options).shape == x.shape
    assert_close(run.call(ops.conv_backward_weight, dy, x, case.kernel, **case.options), 0 * w, 0)


@pytest.mark.nvrtc
@pytest.mark.parametrize("channels", [128, 56, 16, 8, 4, 1])
def test_the_fast_paths_are_taken(target, channels):
    case = Conv(1, 896 // channels, channels, channels, (7, 7), (3, 3), padding=1)
    x, w, dy = (normal(*shape) for shape in case.shapes)
    calls = (
        (ops.conv, x, w),
        (ops.conv_backward_data, dy, w, (7, 7)),
        (ops.conv_backward_weight, dy, x, (3, 3)),
    )
    for operation, *arguments in calls:
        program = operation.programs(*arguments, **case.options, target=target)[0]
        remarks = " ".join(diagnostic.message for diagnostic in program.diagnostics)
        assert not re.search("not pipelined|does not run on", remarks)
        assert_assembles_cleanly(program)
        if target != "sm_120f":  # Its smaller tiles leave some images to cp.async.
            assert "loads without" not in remarks
            has_tma = target in ("sm_90a", "sm_100f")
            assert ("tma_load_pixels" in program.source) == (has_tma and channels >= 8)


@pytest.mark.parametrize("name", ["pointwise", "linear", "wide linear"])
def test_a_pointwise_filter_is_a_plain_product(name):
    case = CASES[name]
    program, *_ = ops.conv.programs(
        *(normal(*shape) for shape in case.shapes[:2]), **case.options, target="sm_90a"
    )
    assert "tma_load(" in program.source
    assert "tma_load_pixels" not in program.source


X, W, DY = (np.zeros(shape, np.float16) for shape in Conv(2, 2, 4, 3, (5, 5), (3, 3)).shapes)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.conv(X, W, groups=3), "the 8 channels of x cannot be shared equally between 3 groups"),
        (lambda: ops.conv(X, W[:5], groups=2), "the 5 filters of w cannot be shared"),
        (lambda: ops.conv(X, W), r"x has 8 channels in each of 1 groups, but w is \(6, 3, 3, 4\)"),
        (
            lambda: ops.conv(X[:, :2], W, groups=2),
            r"the output is empty: a filter of \(3, 3\).* input of \(2, 5\)",
        ),
        (lambda: ops.conv(X, W, groups=2, dilation=3), "the output is empty"),
        (lambda: ops.conv(X[0], W, groups=2), r"x must be \[batch, height, width, channels\]"),
        (lambda: ops.conv(X, W[0, 0], groups=2), r"w must be .* \(3, 4\)"),
        (lambda: ops.conv(X, W.astype(np.float32), groups=2), "x is float16, w is float32"),
        (lambda: ops.conv(X, W, groups=0), "groups takes integers of at least 1, not 0"),
        (lambda: ops.conv(X, W, groups=2, out_dtype="int4"), "out_dtype must be a dtype of at least 8 bits"),
        (lambda: ops.conv(X, W, groups=2, stride=(1, 1, 1)), "stride needs an entry for each of 2"),
        (lambda: ops.conv(X, W, groups=2, stride=1.5), "stride takes integers of at least 1, not 1.5"),
        (lambda: ops.conv(X, W, groups=2, padding=-1), "padding takes integers of at least 0"),
        (lambda: ops.conv(X, W, groups=2, padding="same"), "padding needs an entry"),
        (lambda: ops.conv(X, W, groups=2, padding=((1, 2, 3), 0)), r"a \(left, right\) pair"),
        (lambda: ops.conv(X, W, groups=2, target="sm_1"), "unknown target 'sm_1'"),
        (lambda: ops.conv(X, W, groups=2, pad=0), "no keyword 'pad'"),
        (lambda: ops.conv(X, W, groups=2, cells=(0, 4)), "cells must be"),
        (lambda: ops.conv(X, W, groups=2, cells=(4,)), "cells must be an integer for each of 2"),
        (lambda: ops.conv(X, W, groups=2, dilation=2**40), "dilation is too large"),
        (lambda: ops.conv(X, W, groups=2, stride=3, bundle=3), "bundle must divide its 2 groups"),
        (lambda: ops.conv_backward_weight(DY, X, 3, groups=2, splits=0), "splits must be"),
        (lambda: ops.conv_backward_data(DY, W, 7, 2, groups=2, cell=(1, 3)), "multiple of the stride"),
        (lambda: ops.conv_backward_data(DY, W, (6, 5), groups=2), r"output of \(4, 3\), but dy has \(3, 3\)"),
        (lambda: ops.conv_backward_data(DY, W[:4], 5, groups=2), "dy has 6 channels, but w has 4 filters"),
        (lambda: ops.conv_backward_weight(DY[:1], X, 3, groups=2), "dy has a batch of 1, but x has 2"),
        (lambda: ops.conv_backward_weight(DY, X, (2, 3), groups=2), r"but dy has \(3, 3\)"),
        (lambda: ops.conv_backward_weight(DY, X, (), groups=2), "1 to 3 dimensions"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tlc.Error, match=message):
        call()
