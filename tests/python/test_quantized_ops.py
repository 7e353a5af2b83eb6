"""The products with packed weights, against NumPy on the unpacked ones."""

import dataclasses
import re

import ml_dtypes
import numpy as np
import pytest
from tlc.kernels import quantized as quantized_kernels

import tlc
from harness import assert_assembles_cleanly, assert_close, normal, random
from tlc import ops, quantization
from weights import RANGES, codes_of, packed_bits

BF16 = ml_dtypes.bfloat16
ROUNDING = {np.float16: 1e-3, BF16: 8e-3, np.float32: 1e-6}


def with_weights(function, weights):
    """The harness moves only arrays to the GPU."""
    return lambda x, *others, **keywords: function(x, weights.to(x), *others, **keywords)


def random_weights(dtype, n, k, group, zero_point=False, scale_type=np.float16):
    """Gives them packed, and as float64. With scales of four bits, each is exact in bfloat16."""
    codes, groups, of_column = codes_of(dtype, n, k), tlc.cdiv(k, group), np.arange(k) // group
    scales = (random().integers(-4, 16, (groups, n)) / 64).astype(scale_type)
    zeros = codes_of(dtype, groups, n) if zero_point else np.full(scales.shape, (sum(RANGES[dtype]) + 1) // 2)
    stored_zeros = zeros.astype(np.int8) if zero_point else None
    weights = quantization.Quantized(
        dtype, k, packed_bits(codes, dtype), scales, stored_zeros, group_length=group if k % group else None
    )
    return weights, (codes - zeros[of_column].T) * scales[of_column].T.astype(np.float64)


def check_product(run, x, weights, w, **keywords):
    y = run.call(with_weights(ops.quantized_matmul, weights), x, **keywords)
    assert y.dtype == x.dtype
    assert_close(y, x.astype(np.float64) @ w.T, ROUNDING[x.dtype.type])


def test_the_worked_product(run):
    a = np.uint8([list(bytes.fromhex("E1 C3 A5 87 67 45 EF 1D"))])
    w = np.uint8([list(bytes.fromhex("E4 1B A5 F0"))])
    assert run.call(ops.int_matmul, a, w, "int4", "uint2").tolist() == [[27]]
    assert run.call(ops.int_matmul, a, w, "int4", "int2").tolist() == [[7]]


@pytest.mark.parametrize(
    ("a_dtype", "w_dtype", "m", "n", "k"),
    [
        ("int4", "int2", 1, 70, 1088),
        ("int4", "int2", 131, 33, 259),
        ("int4", "uint2", 17, 65, 101),
        ("uint4", "int4", 9, 40, 160),
        ("int8", "int2", 3, 24, 192),
        ("uint3", "uint1", 2, 9, 43),
        ("uint8", "uint1", 2, 9, 160),
        ("int4", "uint4", 40, 9, 64),
        ("int4", "int2", 70, 24, 1024),
        ("int4", "int2", 0, 8, 64),
    ],
)
def test_int_matmul_is_exact(run, a_dtype, w_dtype, m, n, k):
    a, w = codes_of(a_dtype, m, k), codes_of(w_dtype, n, k)
    a[:1], w[:1] = a.min(initial=0), w.min()
    packed = packed_bits(a, a_dtype), packed_bits(w, w_dtype)
    assert_close(run.call(ops.int_matmul, *packed, a_dtype, w_dtype, sanitize=m < 20), a @ w.T, 0)


def test_int_matmul_ignores_spare_bits_given_k(run):
    a, w = codes_of("int4", 2, 36), codes_of("int2", 5, 36)
    a[:, 35], w[:, 35] = 7, 1
    c = run.call(ops.int_matmul, packed_bits(a, "int4"), packed_bits(w, "int2"), "int4", "int2", k=35)
    assert_close(c, a[:, :35] @ w[:, :35].T, 0)


def test_a_split_of_k(run):
    a, w = codes_of("int4", 3, 1280), codes_of("int2", 20, 1280)
    packed = packed_bits(a, "int4"), packed_bits(w, "int2")
    assert_close(run.call(ops.int_matmul, *packed, "int4", "int2", splits=2, sanitize=True), a @ w.T, 0)
    check_product(run, normal(3, 640), *random_weights("uint4", 24, 640, 128), splits=4, sanitize=True)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    ("dtype", "code_type", "scale_type", "zero_point", "m", "n", "k", "group"),
    [
        (BF16, "uint4", BF16, False, 1, 80, 640, 128),
        (np.float16, "uint4", np.float16, True, 16, 48, 320, 32),
        (np.float16, "int4", np.float32, False, 5, 33, 333, 333),
        (BF16, "uint2", np.float16, True, 3, 19, 336, 48),
        (BF16, "int2", np.float32, True, 20, 16, 384, 192),
        (np.float16, "int4", np.float16, False, 4, 24, 200, 200),
        (np.float16, "int2", BF16, True, 2, 16, 21, 3),
        (np.float16, "uint4", np.float16, False, 130, 40, 256, 128),
    ],
)
def test_quantized_matmul(run, dtype, code_type, scale_type, zero_point, m, n, k, group, interleaved):
    weights, w = random_weights(code_type, n, k, group, zero_point, scale_type)
    weights = weights.interleave() if interleaved else weights
    check_product(run, normal(m, k, dtype=dtype), weights, w, sanitize=m < 20)


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize("scale_type", [np.float16, np.float32])
def test_each_weight_is_rounded_once(run, scale_type, interleaved):
    weights, _ = random_weights("uint4", 16, 32, 16, zero_point=True)
    codes, scales = tlc.unpack(weights.codes, "uint4", 32), normal(2, 16, dtype=scale_type)
    weights = dataclasses.replace(weights, scales=scales)
    w = (codes - weights.zeros.T.repeat(16, 1)) * scales.T.repeat(16, 1).astype(np.float64)
    weights = weights.interleave() if interleaved else weights
    y = run.call(with_weights(ops.quantized_matmul, weights), np.eye(32, dtype=np.float16))
    assert_close(y, w.T.astype(np.float32).astype(np.float16), 0)


@pytest.mark.parametrize(
    ("code_type", "interleaved", "m", "k", "group"),
    [
        ("uint4", False, 2, 960, 128),
        ("uint4", True, 40, 320, 128),
        ("uint3", False, 3, 96, 64),
        ("int8", False, 3, 200, 48),
    ],
)
def test_a_short_last_group_with_offsets(run, code_type, interleaved, m, k, group):
    weights, w = random_weights(code_type, 24, k, group, zero_point=True)
    offsets = (random().integers(-8, 8, weights.scales.shape) / 8).astype(np.float16)
    weights = dataclasses.replace(weights.interleave() if interleaved else weights, offsets=offsets)
    check_product(run, normal(m, k), weights, w + offsets[np.arange(k) // group].T, sanitize=True)


@pytest.mark.parametrize(("interleaved", "m"), [(False, 5), (True, 5), (False, 40)])
def test_tokens_that_are_not_finite(run, interleaved, m):
    weights, w = random_weights("int4", 24, 128, 64, zero_point=True, scale_type=BF16)
    order = random().permutation(128).astype(np.int32)
    weights = dataclasses.replace(weights.interleave() if interleaved else weights, order=order)
    x = normal(m, 128, dtype=BF16)
    x[0, 3], x[1, 77], x[2, 127], x[3, 9] = np.nan, np.inf, -np.inf, 2.0**100
    y = run.call(with_weights(ops.quantized_matmul, weights), x)
    with np.errstate(invalid="ignore"):
        expected = x.astype(np.float64) @ w[:, np.argsort(order)].T
    if m <= 32:  # Such a sum is of biased codes, less the bias times the tokens' sum.
        assert not np.isfinite(y[:3].astype(np.float32)).any()
        y, expected = y[3:], expected[3:]
    for got, wanted in zip(y, expected, strict=True):
        assert_close(got, wanted, ROUNDING[BF16])


def test_padding_decodes_to_no_infinity(run):
    codes, scales = np.full((8, 40), 9), np.full((1, 8), 16384, np.float16)
    weights = quantization.Quantized("uint4", 40, packed_bits(codes, "uint4"), scales)
    check_product(run, normal(40, 40) / 64, weights, np.full((8, 40), 16384.0))


@pytest.mark.parametrize("bits", [8, 4])
def test_bitnet_linear_gives_nan_for_a_token_that_is_not_finite(run, bits):
    x = np.ones((4, 20), np.float16)
    x[0, 3], x[1, 19], x[2] = np.nan, -np.inf, np.nan
    y = run.call(with_weights(ops.bitnet_linear, quantization.ternarize(np.ones((2, 20)))), x, None, bits)
    assert np.isnan(y[:3]).all()
    assert_close(y[3], [20 if bits == 8 else 20 * 3 / 7**0.5] * 2, ROUNDING[np.float16])


@pytest.mark.parametrize(
    ("m", "n", "k", "interleaved"),
    [
        (1, 70, 2048, True),
        (40, 24, 4096, False),
        (90, 136, 256, True),
        (150, 72, 1152, False),
        (300, 8, 128, True),
    ],
)
def test_each_class_of_tokens_with_a_bias(run, m, n, k, interleaved):
    weights, w = random_weights("uint4", n, k, 64, zero_point=True, scale_type=BF16)
    x, bias = normal(m, k, dtype=BF16), normal(n, dtype=np.float32)
    layer = with_weights(ops.quantized_matmul, weights.interleave() if interleaved else weights)
    y = run.call(layer, x, bias=bias, sanitize=m < 50)
    assert_close(y, x.astype(np.float64) @ w.T + bias, ROUNDING[BF16])
    assert run.call(layer, x, bias=bias, seed=1).tobytes() == y.tobytes()


@pytest.mark.parametrize(
    "sharing",
    [
        {"splits": 3},
        {"splits": 3, "clustered": True},
        {"paired": True, "shifted": True},
        {"splits": 2, "shifted": True},
        # Of six tiles, or four pairs, the first are whole, and the workers share the five steps of the rest.
        {"streamed": True, "workers": 2, "whole": 4, "share": 6, "span": 5},
        {"streamed": True, "workers": 3, "whole": 3, "share": 2, "span": 5, "paired": True},
    ],
)
@pytest.mark.parametrize("gathered", [False, True])
def test_blocks_share_a_sum_in_each_way(run, sharing, gathered):
    weights, w = random_weights("int4", 136, 320, 32, zero_point=True)
    x, codes = normal(20, 320), weights.codes.view(np.int32) if gathered else weights.codes

    def launch(*arguments, target):
        kernel = quantized_kernels.quantized_matmul.with_options(target=target)
        return kernel(*arguments, zero_point=True, code_type="int4", gathered=gathered, block_K=64, **sharing)

    y = run.call(launch, x, codes, weights.scales, weights.zeros, np.zeros(0, np.int32), 1, sanitize=True)
    assert_close(y, x.astype(np.float64) @ w.T, ROUNDING[np.float16])


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize("interleaved", [False, True])
def test_very_many_weights_are_cut_by_warps(run, interleaved):
    weights, w = random_weights("uint4", 16900, 128, 128)
    check_product(run, normal(2, 128), weights.interleave() if interleaved else weights, w)
    assert any("runs as mma" in one.message for one in run.program.diagnostics) or not interleaved


@pytest.mark.parametrize("target", ["sm_90a"])
def test_very_many_tokens_take_an_interleaved_copy(run):
    weights, w = random_weights("int4", 2820, 16, 8, zero_point=True)
    check_product(run, normal(3080, 16), weights, w)
    assert len(ops.quantized_matmul.programs(normal(3080, 16), weights, run.target)) == 2


def test_tokens_with_a_mean_lose_no_digits(run):
    check_product(run, normal(2, 2048) + np.float16(3), *random_weights("uint4", 16, 2048, 128))


def test_strided_and_misaligned_codes(run):
    a, w = codes_of("int4", 2, 64), codes_of("int2", 5, 64)
    padded = np.pad(packed_bits(w, "int2"), ((0, 0), (1, 3)))
    assert_close(
        run.call(ops.int_matmul, packed_bits(a, "int4"), padded[:, 1:-3], "int4", "int2"), a @ w.T, 0
    )


@pytest.mark.parametrize("dtype", ["uint3", "uint4"])
def test_act_order_with_batches(run, dtype):
    weights, w = random_weights(dtype, 24, 96, 32, zero_point=True)
    order = random().permutation(96).astype(np.int32)
    reordered = dataclasses.replace(weights, order=order)
    check_product(run, normal(2, 3, 96), reordered, w[:, np.argsort(order)], sanitize=True)


def test_quantize_then_multiply(run):
    def linear(x, w, target):
        return ops.quantized_matmul(x, ops.quantize(w, "uint4", 32), target=target)

    x, w = normal(32, 128), normal(64, 128)
    exact = x.astype(np.float64) @ w.T
    # Steps of about 0.3 standard deviations leave an error of about 0.3 / sqrt(12).
    assert np.linalg.norm(run.call(linear, x, w) - exact) < 0.12 * np.linalg.norm(exact)


@pytest.mark.parametrize(
    ("bits", "dtype", "m", "k", "has_bias"),
    [
        (8, BF16, 2, 200, True),
        (4, np.float32, 5, 131, False),
        (8, np.float16, 70, 128, False),
        (4, BF16, 1, 8300, True),
    ],
)
def test_bitnet_linear(run, bits, dtype, m, k, has_bias):
    x, w, bias = normal(m, k, dtype=dtype), normal(24, k, dtype=np.float32), normal(24, dtype=dtype)
    x[1:2] = 0
    wide = x.astype(np.float32)
    if bits == 8:
        factor = np.float32(127) / np.maximum(abs(wide).max(1, keepdims=True), np.float32(1e-5))
        tokens = np.round(wide * factor).astype(np.float64) / factor
    else:
        mean = abs(wide.astype(np.float64)).mean(1, keepdims=True)
        tokens = np.clip(np.round(wide * 7**0.5 / (mean + 1e-5)), -8, 7) * mean / 7**0.5
    scale = abs(w.astype(np.float64)).mean()
    expected = tokens @ np.clip(np.round(w / scale), -1, 1).T * scale + (bias if has_bias else 0)

    layer = with_weights(ops.bitnet_linear, quantization.ternarize(w))
    y = run.call(layer, x, bias if has_bias else None, bits, sanitize=m * k < 1000)
    assert_close(y, expected, ROUNDING[dtype])


@pytest.mark.nvrtc
@pytest.mark.parametrize("tokens", [1, 200])
def test_the_fast_paths_are_taken(target, tokens):
    weights = quantization.quantize(normal(16, 256), "uint4", 128, zero_point=True)
    with tlc.record_launches() as programs:
        for layout in weights, weights.interleave():
            ops.quantized_matmul(normal(tokens, 256), layout, target=target)
        ops.int_matmul(
            np.zeros((tokens, 128), np.uint8), np.zeros((16, 64), np.uint8), "int4", "int2", target=target
        )
    for program in programs:
        remarks = "\n".join(diagnostic.message for diagnostic in program.diagnostics)
        # A few tokens are put in the weights' order beforehand, element by element.
        assert not re.search("passes through shared|not pipelined|(?<!`A`) one packed element", remarks)
        assert "loads without" not in remarks
        assert "two at a time" in remarks or program is programs[-1]
        assert_assembles_cleanly(program)


@pytest.mark.gpu
@pytest.mark.parametrize("tokens", [1, 16, 300])
def test_agrees_with_pytorchs_int4pack(tokens):
    import torch

    torch.manual_seed(0)
    x, w = (torch.randn(rows, 2048, device="cuda").bfloat16() for rows in (tokens, 1024))
    weights = ops.quantize(w, "uint4", 128, zero_point=True)
    high_first = tlc.pack(tlc.unpack(weights.codes, "uint4", 2048), "uint4", order="high")
    scales_and_offsets = torch.stack([weights.scales, (8 - weights.zeros) * weights.scales], -1)
    theirs = torch._weight_int4pack_mm(
        x, torch._convert_weight_to_int4pack(high_first, 8), 128, scales_and_offsets
    )
    for layout in weights, weights.interleave():
        ours = ops.quantized_matmul(x, layout)
        # PyTorch rounds each weight and offset to bfloat16, which adds noise of about 2e-3 of the RMS.
        assert_close(ours.float().cpu().numpy(), theirs.float().cpu().numpy(), 1.2e-2)


BYTES = np.zeros((2, 16), np.uint8)
X = np.ones((2, 32), np.float16)
WEIGHTS = quantization.Quantized("uint4", 32, BYTES, np.ones((1, 2), np.float16))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.int_matmul(BYTES, BYTES, "int4", "int2"), "16 bytes as int4 and 8 as int2, .* w 16"),
        (lambda: ops.int_matmul(BYTES, BYTES, "int4", "int4", k=8), "rows of 8 elements"),
        (lambda: ops.int_matmul(BYTES, BYTES, "int4", "float16"), "w_dtype is float16"),
        (lambda: ops.int_matmul(X, BYTES, "int4", "int4"), "a is float16"),
        (lambda: ops.int_matmul(BYTES[0], BYTES, "int4", "int4"), r"a is \(16,\)"),
        (lambda: ops.quantized_matmul(X[:, 1:], WEIGHTS), r"x is \(2, 31\) and the weights are \(2, 32\)"),
        (lambda: ops.quantized_matmul(X.astype(np.float32), WEIGHTS), "x is float32"),
        (
            lambda: ops.quantized_matmul(X, X),
            "quantized must be what quantize or an importer gives, not a tensor",
        ),
        (
            lambda: ops.quantized_matmul(X, dataclasses.replace(WEIGHTS, codes=BYTES[:, 1:])),
            r"quantized.codes must be .* \(2, 16\), but .* \(2, 15\)",
        ),
        (
            lambda: ops.quantized_matmul(X, dataclasses.replace(WEIGHTS, scales=X.T[:3])),
            "32 columns into 3 groups",
        ),
        (lambda: ops.quantized_matmul(X, dataclasses.replace(WEIGHTS, group_length=16)), "16 does not cut"),
        (lambda: ops.quantized_matmul(X, dataclasses.replace(WEIGHTS, scales=X[:0])), r"they are \(0, 32\)"),
        (
            lambda: ops.quantized_matmul(X, dataclasses.replace(WEIGHTS, zeros=BYTES)),
            "quantized.zeros must be int8",
        ),
        (
            lambda: ops.quantized_matmul(X, dataclasses.replace(WEIGHTS, order=X[0])),
            "quantized.order must be int32",
        ),
        (
            lambda: ops.quantized_matmul(X, dataclasses.replace(WEIGHTS, dtype="float16")),
            "quantized.dtype must be",
        ),
        (
            lambda: ops.quantized_matmul(X, dataclasses.replace(WEIGHTS, columns=2.5)),
            "quantized.columns must be",
        ),
        (lambda: ops.quantized_matmul(X, WEIGHTS, bias=X[0]), r"bias must be .* of shape \(2,\)"),
        (lambda: ops.quantized_matmul(X, WEIGHTS, splits=0), "splits must be an integer of at least 1"),
        (lambda: ops.quantized_matmul(X, WEIGHTS, code_type="int4"), "no keyword 'code_type'"),
        (lambda: ops.bitnet_linear(X, WEIGHTS, has_bias=False), "no keyword 'has_bias'"),
        (lambda: ops.int_matmul(BYTES, BYTES, "int4", "int4", depth=-32), "depth must be"),
        (lambda: ops.int_matmul(BYTES, BYTES[:, :8], "int4", "int2", block_K=32, depth=32), "whole runs"),
        (lambda: ops.bitnet_linear(X, WEIGHTS), "needs int2 or int4"),
        (lambda: ops.bitnet_linear(X, WEIGHTS, activation_bits=2), "not 2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(tlc.Error, match=message):
        call()
