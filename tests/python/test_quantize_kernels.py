"""The kernels that quantize and interleave give the bytes and the errors of the host's code."""

import dataclasses
import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

import tlc
from harness import normal, random
from tlc import quantization
from tlc.ops import _quantized as kernels
from weights import RANGES, codes_of, packed_bits

FLOATS = [np.float16, bfloat16, np.float32, np.float64]
GROUPS = [12, "channel", "tensor", 4, 1]
# Every type of codes with and without a zero point, over the floats and groups in turn; then all the means.
CASES = [
    (code_type, zero_point, GROUPS[index % 5], FLOATS[(index + index // 4) % 4])
    for index, (code_type, zero_point) in enumerate(itertools.product([*RANGES, "int8"], [False, True]))
] + [("uint1", zero_point, group, np.float32) for zero_point in (False, True) for group in GROUPS[:3]]


def awkward_weights(dtype, with_extremes):
    """Rows of ordinary weights, ties, zeros, one sign, and subnormal scales; and the type's largest."""
    w = normal(9, 60, dtype=np.float64)
    w[1], w[2], w[3], w[4] = np.round(2 * w[1]) / 2, 0, -0.0, abs(w[4])
    limits = finfo(np.float32 if dtype is np.float64 else dtype)
    w[5] *= float(limits.smallest_subnormal) * 3
    w[6] *= float(limits.smallest_normal) * 2
    if with_extremes:
        w[7] = np.clip(w[7], -1, 1) * float(limits.max)
    return w.astype(dtype)


def assert_same_bytes(parts, weights):
    wanted = [
        part for part in (weights.codes, weights.scales, weights.zeros, weights.offsets) if part is not None
    ]
    for got, want in zip(parts, wanted, strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes())


def message_of(call):
    with pytest.raises(tlc.Error) as caught:
        call()
    return str(caught.value)


@pytest.mark.parametrize(("code_type", "zero_point", "group", "dtype"), CASES)
def test_quantize(run, code_type, zero_point, group, dtype):
    w = awkward_weights(dtype, with_extremes=code_type != "uint1" and group != "tensor")
    parts = run.call(kernels.quantize, w, code_type, group, zero_point, sanitize=True)
    assert_same_bytes(parts, quantization.quantize(w, code_type, group, zero_point))


def test_quantize_takes_any_strides(run):
    w = normal(48, 300).T[::2]
    assert_same_bytes(run.call(kernels.quantize, w, "int4", 16), quantization.quantize(w, "int4", 16))


@pytest.mark.parametrize(("dtype", "size"), [*((dtype, 1) for dtype in FLOATS), (np.float32, 1e-5)])
def test_ternarize(run, dtype, size):
    w = (normal(140, 45, dtype=np.float64) * size).astype(dtype)
    assert_same_bytes(run.call(kernels.ternarize, w, sanitize=True), quantization.ternarize(w))


def interleaved(weights):
    return lambda like, target: kernels.interleave(weights.to(like), target)


@pytest.mark.parametrize(("dtype", "columns"), [("uint4", 96), ("int4", 37), ("uint2", 128), ("int2", 71)])
def test_interleave(run, dtype, columns):
    # The bits that pad a row are not zeros here.
    codes = packed_bits(codes_of(dtype, 40, columns + -columns % (8 // int(dtype[-1]))), dtype)
    order = random().permutation(columns).astype(np.int32)
    weights = quantization.Quantized(dtype, columns, codes, normal(1, 40), order=order)
    words = run.call(interleaved(weights), codes, sanitize=True)
    np.testing.assert_array_equal(words, weights.interleave().codes)


def spoiled(dtype, *values):
    w = np.ones((200, 8), dtype)
    for row, value in zip((170, 199), values, strict=False):
        w[row, 3] = value
    return w


@pytest.mark.parametrize(
    ("w", "dtype", "group", "message"),
    [
        (spoiled(np.float16, np.nan, np.inf), "uint4", 4, r"weights[170, 3] is nan"),
        (spoiled(np.float16, -np.inf), "uint4", 4, r"weights[170, 3] is -inf"),
        (spoiled(np.float64, 1, 1e300), "uint4", "tensor", r"weights[199, 3] is 1e+300"),
        (spoiled(np.float16, 65504, 65504), "uint1", 1, "row 170 of weights needs a scale beyond float16"),
        (spoiled(np.float16, 65504, np.nan), "uint1", 1, r"weights[199, 3] is nan"),
        (spoiled(np.float16), "uint4", 3, "does not divide"),
        (spoiled(np.float16), "uint8", 4, "not uint8"),
        (spoiled(np.int32), "uint4", 4, "not int32"),
        (spoiled(np.float16)[0], "uint4", 4, "must be a matrix"),
        (spoiled(np.float16)[:0], "uint4", 4, "not empty"),
    ],
)
def test_quantize_has_the_hosts_errors(run, w, dtype, group, message):
    error = message_of(lambda: run.call(kernels.quantize, w, dtype, group))
    assert message in error
    assert error == message_of(lambda: quantization.quantize(w, dtype, group))


def test_ternarize_has_the_hosts_error(run):
    w = spoiled(np.float32, np.inf)
    assert message_of(lambda: run.call(kernels.ternarize, w)) == message_of(lambda: quantization.ternarize(w))


@pytest.mark.parametrize(
    "changes",
    [
        {"order": np.int32([0, 1, 2, 3, 2, 5, 1, 7])},
        {"order": np.int32([0, 1, -1, 3, 4, 5, 8, 7])},
        {"order": np.int32([0, 1])},
        {"dtype": "uint3", "columns": 10},
        {"columns": 9},
        {"zeros": np.zeros((1, 3), np.int8)},
    ],
)
def test_interleave_has_the_hosts_errors(changes):
    weights = dataclasses.replace(quantization.quantize(normal(2, 8), "uint4", 8), **changes)
    assert message_of(lambda: kernels.interleave(weights)) == message_of(weights.interleave)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "zero_point"), [("uint4", True), ("int2", False), ("uint1", False)])
def test_a_gpus_tensors_take_the_kernels(dtype, zero_point):
    import torch

    w = torch.nn.Parameter(torch.randn(300, 512, device="cuda").bfloat16())

    def everything(w):
        weights = quantization.quantize(w, dtype, 64, zero_point)
        return weights, weights if dtype == "uint1" else weights.interleave(), quantization.ternarize(w)

    with tlc.record_launches() as programs:
        results = everything(w)
    assert len(programs) == (2 if dtype == "uint1" else 3)
    for ours, hosts in zip(results, everything(w.cpu()), strict=True):
        for name, want in vars(hosts).items():
            got = getattr(ours, name)
            assert got.is_cuda and got.cpu().equal(want) if torch.is_tensor(want) else got == want
