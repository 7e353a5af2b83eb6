"""The MX formats and NVFP4: quantizers, importers, files and products, against NumPy in float64."""

import dataclasses

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e8m0fnu
from numpy.testing import assert_array_equal

import tlc
from arrays import wide
from block_oracle import FORMATS, Blocks, drawn, rounded
from harness import ROOT, assert_close, normal
from packing import bits_of
from test_experts import grouped
from tlc import ops, quantization
from tlc.ops import _quantized as kernels
from tlc.quantization import Quantized

STORED = ROOT / "tests" / "python" / "stored"
RULES = [(name, False) for name in FORMATS] + [("mxfp8", True), ("mxfp6", True), ("mxfp4", True)]
ROUNDING = {np.float16: 1e-3, bfloat16: 4e-3}


def same_bytes(got, want):
    want = [part for part in want if part is not None]
    for one, other in zip([part for part in got if part is not None], want, strict=True):
        assert one.shape == other.shape
        assert_array_equal(one.view(np.uint8), np.ascontiguousarray(other).view(np.uint8))


def parts_of(weights):
    return weights.codes, weights.scales, weights.tensor_scale


def weights_of(format, codes, scales, tensor_scale):
    return Quantized(format, len(scales) * FORMATS[format][1], codes, scales, tensor_scale=tensor_scale)


def awkward(format, dtype):
    """Rows of ordinary numbers, ties, zeros, peaks at a power of two, and the type's extremes."""
    x = normal(19, 288, dtype=np.float64)
    x[1], x[2], x[3], x[4] = np.round(4 * x[1]) / 4, 0, -0.0, np.clip(x[4], -1, 1)
    x[5] = np.clip(4 * x[5], -6, 6)
    limits = finfo(np.float32 if dtype is np.float64 else dtype)
    x[6] *= float(limits.smallest_subnormal) * 3
    x[7] *= float(limits.smallest_normal) * 20
    x[8] = np.clip(x[8], -1, 1) * (100 if format == "nvfp4" else float(limits.max))
    return x.astype(dtype)


@pytest.mark.parametrize(
    ("format", "round_up", "scale", "codes"),
    [("mxfp4", False, 127, "4709"), ("mxfp4", True, 128, "2609"), ("nvfp4", False, 0x39, "4709")],
)
def test_a_block_by_hand(call, format, round_up, scale, codes):
    x = np.float32([[7, 2.5, -0.7, 0.2] + [0] * 28])
    tensor_scale = np.ones(1, np.float32) if format == "nvfp4" else None
    got = call(ops.quantize_blocks, x, format, round_up, tensor_scale)
    assert (got[0][0, :2].tobytes().hex(), got[1].view(np.uint8)[0, 0]) == (codes, scale)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
@pytest.mark.parametrize(("format", "round_up"), RULES)
def test_the_host_quantizes(format, round_up, dtype):
    x = awkward(format, dtype)
    weights, want = quantization.quantize(x, format, round_up=round_up), rounded(x, format, round_up)
    same_bytes(parts_of(weights), want.parts)
    with np.errstate(over="ignore"):
        assert_array_equal(quantization.dequantize(weights), want.values.astype(np.float32))
    assert (weights.shape, weights.group_size) == (x.shape, FORMATS[format][1])


@pytest.mark.parametrize(("format", "round_up"), RULES)
def test_the_kernels_quantize(call, format, round_up):
    x = awkward(format, np.float32 if round_up or format == "nvfp4" else bfloat16)
    want = rounded(x, format, round_up)
    same_bytes(call(kernels.quantize, x, format, round_up=round_up), want.parts)
    same_bytes(call(ops.quantize_blocks, x, format, round_up), (want.codes, want.scales, want.tensor_scale))


def test_activations_of_any_rank_and_strides(call):
    x = normal(64, 3, 5).T
    want = rounded(x, "nvfp4", tensor_scale=np.float32([0.001]))
    got = call(ops.quantize_blocks, x, "nvfp4", tensor_scale=np.float32([0.001]))
    same_bytes(got, (want.codes, want.scales, want.tensor_scale))
    assert [part.shape for part in call(ops.quantize_blocks, normal(0, 64), "mxfp6")] == [(0, 48), (0, 2)]


@pytest.mark.parametrize("format", ["mxfp4", "nvfp4"])
def test_what_is_not_finite(call, format):
    x = normal(3, 64)
    x[1, 40], x[2, 0] = -np.inf, np.nan
    given = np.ones(1, np.float32) if format == "nvfp4" else None
    scales = call(ops.quantize_blocks, x, format, tensor_scale=given)[1]
    scales = scales.view(float8_e4m3fn if format == "nvfp4" else float8_e8m0fnu)
    assert np.argwhere(np.isnan(scales)).tolist() == [[1, 40 // FORMATS[format][1]], [2, 0]]
    for quantize in quantization.quantize, lambda *arguments: call(kernels.quantize, *arguments):
        with pytest.raises(tlc.Error, match=r"weights\[1, 40\] is -inf"):
            quantize(x, format)


def test_a_matrix_of_zeros(call):
    x = np.zeros((2, 32), np.float16)
    weights = quantization.quantize(x, "nvfp4")
    same_bytes(call(kernels.quantize, x, "nvfp4"), parts_of(weights))
    assert not quantization.dequantize(weights).any()


@pytest.mark.parametrize("format", FORMATS)
def test_files(format, tmp_path):
    weights = quantization.quantize(normal(3, 64), format)
    weights.interleave().save(tmp_path / "weights")
    loaded = quantization.load(tmp_path / "weights")
    assert loaded.dtype == format
    same_bytes(parts_of(loaded), parts_of(weights))


def recorded(maker):
    """Tensors that the maker's own package packed, and the `values` that it reads back from them."""
    with np.load(STORED / "block-checkpoints.npz") as file:
        arrays = {name.split(".")[1]: file[name] for name in file if name.startswith(maker + ".")}
    return arrays.pop("values"), arrays


@pytest.mark.parametrize(
    ("maker", "importer", "format"),
    [
        ("gpt_oss", quantization.from_gpt_oss, "mxfp4"),
        ("modelopt", quantization.from_modelopt, "nvfp4"),
        ("compressed_nvfp4", quantization.from_compressed_tensors, "nvfp4"),
        ("compressed_mxfp4", quantization.from_compressed_tensors, "mxfp4"),
        ("compressed_mxfp8", quantization.from_compressed_tensors, "mxfp8"),
    ],
)
def test_importers_agree_with_their_makers(maker, importer, format):
    values, tensors = recorded(maker)
    if floats := {"nvfp4": "weight_scale", "mxfp8": "weight"}.get(format):
        tensors[floats] = tensors[floats].view(float8_e4m3fn)
    weights = importer(**tensors)
    assert weights.dtype == format
    # Each maker rounds the product of NVFP4's scales in a place of its own.
    want = values.reshape(-1, values.shape[-1])
    np.testing.assert_allclose(quantization.dequantize(weights), want, rtol=2e-7 * (format == "nvfp4"))


@pytest.mark.parametrize(
    ("format", "round_up"), [("mxfp4", False), ("mxfp4", True), ("mxfp8", False), ("nvfp4", False)]
)
def test_the_quantizer_agrees_with_torchao(format, round_up):
    values, tensors = recorded(f"torchao_{format}{'_up' * round_up}")
    weights = quantization.quantize(values, format, round_up=round_up)
    same_bytes([weights.codes, np.ascontiguousarray(weights.scales.T)], [tensors["codes"], tensors["scales"]])


def test_a_nan_spoils_only_its_own_block_of_nvfp4(call):
    x = np.ones((2, 32), np.float32)
    x[0, 0] = np.nan
    _, scales, tensor_scale = call(ops.quantize_blocks, x, "nvfp4")
    assert tensor_scale[0] == np.float32(1 / 2688)
    assert (np.isnan(scales.view(float8_e4m3fn)) == [[True, False], [False, False]]).all()


@pytest.mark.parametrize(
    ("scale", "whole", "message"), [(0xB8, 1, "negative scale"), (0x38, 0, "positive and finite")]
)
def test_an_importer_refuses_scales_that_nvfp4_lacks(scale, whole, message):
    with pytest.raises(tlc.Error, match=message):
        quantization.from_modelopt(
            np.zeros((2, 8), np.uint8), np.full((2, 1), scale, np.uint8), np.float32([whole])
        )


def test_mxfp8_tokens_and_mxfp4_weights_use_the_scaled_instruction():
    codes, scales = ops.quantize_blocks(np.ones((128, 128), np.float32), "mxfp8")
    weights = quantization.quantize(np.ones((128, 128), np.float32), "mxfp4")
    with tlc.record_launches() as programs:
        y = ops.scaled_matmul(
            codes, scales, weights.codes.T, weights.scales, "float32", a_format="mxfp8", target="sm_120f"
        )
    assert (y == 128).all()
    assert "mma_scaled" in programs[-1].source


def test_each_expert_may_have_a_tensor_scale():
    w = drawn("nvfp4", 3, 4, 32)._replace(tensor_scale=np.float32([[1], [0.5], [4]]))
    for importer, scale in (
        (quantization.from_modelopt, w.tensor_scale),
        (quantization.from_compressed_tensors, 1 / w.tensor_scale),
    ):
        same_bytes(parts_of(importer(w.codes, w.scales, scale)), w.parts)


def linear(call, x, w, op=ops.quantized_matmul, **keywords):
    def with_parts(x, *parts, **keywords):
        return op(x, weights_of(w.format, *parts), **keywords)

    with_parts.__name__ = op.__name__
    return call(with_parts, x, *w.parts, **keywords)


@pytest.mark.parametrize("dtype", ROUNDING)
@pytest.mark.parametrize("format", FORMATS)
def test_weights_only(call, format, dtype):
    x, w, bias = normal(2, 3, 352, dtype=dtype), drawn(format, 80, 352, exponent=-4), normal(80, dtype=dtype)
    assert_close(linear(call, x, w, bias=bias), wide(x) @ w.values.T + wide(bias), ROUNDING[dtype])


@pytest.mark.parametrize(
    ("format", "m", "n", "k", "overrides"),
    [
        ("mxfp4", 1, 72, 2880, {}),
        ("nvfp4", 40, 33, 2880, {}),
        ("nvfp4", 5, 16, 16, {}),
        ("mxfp4", 150, 144, 160, {}),
        ("nvfp4", 16, 96, 400, {"block_N": 48, "threads": 96, "block_K": 256, "depth": 128, "splits": 2}),
        ("mxfp6", 150, 144, 160, {}),
        ("mxfp4", 16, 64, 192, {"depth": 32}),
    ],
)
def test_weights_only_in_other_shapes(call, format, m, n, k, overrides):
    x, w = normal(m, k, dtype=bfloat16), drawn(format, n, k)
    assert_close(linear(call, x, w, **overrides), wide(x) @ w.values.T, ROUNDING[bfloat16])


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid")
@pytest.mark.parametrize("dtype", ROUNDING)
@pytest.mark.parametrize("format", ["mxfp4", "nvfp4", "mxfp6", "mxfp6_e3m2"])
def test_every_code_under_every_scale(call, format, dtype):
    """Each weight is rounded to the tokens' type. One that overflows spoils its row, as a NaN scale does."""
    w = drawn(format, 256, 64)
    elements = np.resize(np.arange(1 << bits_of(FORMATS[format][0]), dtype=np.uint8), (256, 64)).view(
        w.elements.dtype
    )
    scales = np.arange(256, dtype=np.uint8)[:, None].repeat(w.scales.shape[1], 1).view(w.scales.dtype)
    w = Blocks(format, elements, scales, None)
    got, want = wide(linear(call, np.eye(64, dtype=dtype), w)).T, wide(w.values.astype(dtype))
    is_finite = np.isfinite(want).all(1)
    assert_array_equal(got[is_finite], want[is_finite])
    assert not np.isfinite(got[~is_finite]).all(1).any()


@pytest.mark.parametrize(
    ("format", "dtype", "n", "ends"),
    [
        ("mxfp4", bfloat16, 80, [3, 3, 30]),
        ("nvfp4", np.float16, 24, [140, 150]),
        ("mxfp8", bfloat16, 16, [1, 9]),
    ],
)
def test_grouped_weights_only(call, format, dtype, n, ends):
    x, w = normal(ends[-1] + 2, 160, dtype=dtype), drawn(format, len(ends), n, 160)
    bias = normal(len(ends), n, dtype=np.float32)
    want = grouped(np.pad(wide(x), [(0, 0), (0, 1)], constant_values=1), np.dstack([w.values, bias]).mT, ends)
    got = linear(call, x, w, ops.grouped_quantized_matmul, ends=np.int32(ends), bias=bias)
    assert_close(got, want, ROUNDING[dtype])


def scaled(call, a, w, *ends, **keywords):
    op = ops.grouped_scaled_matmul if ends else ops.scaled_matmul
    scales = {"a_tensor_scale": a.tensor_scale, "w_tensor_scale": w.tensor_scale}
    operands = a.codes, a.scales, w.codes.mT, w.scales.mT
    return call(op, *operands, *ends, out_dtype="float32", **scales | keywords)


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize(
    ("a_format", "w_format"),
    [
        ("mxfp8", "mxfp8"),
        ("mxfp4", "mxfp4"),
        ("nvfp4", "nvfp4"),
        ("mxfp8_e5m2", "mxfp4"),
        ("mxfp6", "mxfp6_e3m2"),
    ],
)
def test_scaled_products(call, a_format, w_format, native):
    a, w = drawn(a_format, 37, 288, exponent=50), drawn(w_format, 72, 288, exponent=-50)
    names = {"a_format": a_format, "w_format": w_format} if "6" in a_format else {}
    assert_close(scaled(call, a, w, native=native, **names), a.values @ w.values.T, 2e-5)


def test_a_scaled_product_with_the_k_of_gpt_oss(call):
    a, w = drawn("mxfp8", 3, 2880), drawn("mxfp4", 16, 2880)
    assert_close(scaled(call, a, w), a.values @ w.values.T, 2e-5)


@pytest.mark.parametrize("native", [False, True])
def test_grouped_scaled_products(call, native):
    a, w, ends = drawn("nvfp4", 75, 144), drawn("nvfp4", 3, 40, 144), np.int32([2, 2, 70])
    a, w = a._replace(tensor_scale=np.float32([3])), w._replace(tensor_scale=np.float32([[1], [2], [0.25]]))
    assert_close(scaled(call, a, w, ends, native=native), grouped(a.values, w.values.mT, ends), 2e-5)


def test_quantized_weights_serve_a_scaled_product(call):
    x, w = normal(5, 64), normal(24, 64)
    weights, (codes, scales, whole) = quantization.quantize(w, "nvfp4"), call(ops.quantize_blocks, x, "nvfp4")
    options = {"a_tensor_scale": whole, "w_tensor_scale": weights.tensor_scale}
    got = call(ops.scaled_matmul, codes, scales, weights.codes.T, weights.scales, **options)
    assert_close(got.view(bfloat16), rounded(x, "nvfp4").values @ rounded(w, "nvfp4").values.T, 4e-3)


def test_pytorch():
    torch = pytest.importorskip("torch")
    dense = torch.nn.Linear(64, 24).bfloat16()
    layer, x = tlc.torch.QuantizedLinear.from_linear(dense, "nvfp4"), torch.randn(3, 64).bfloat16()
    w = quantization.dequantize(layer.weights)
    assert layer.half().tensor_scale.dtype == torch.float32
    want = (x.float() @ w.T + layer.bias.float()).numpy()
    for function in layer, torch.compile(layer, backend="eager", fullgraph=True):
        assert_close(function(x.half()).numpy(), want, 2e-3)

    codes, scales = ops.quantize_blocks(x, "mxfp4")
    assert scales.dtype == torch.float8_e8m0fnu
    pairs, values = codes.view(torch.float4_e2m1fn_x2), rounded(x.float().numpy(), "mxfp4").values
    got = ops.scaled_matmul(pairs, scales, pairs.T, scales.T, torch.float32)
    assert_close(got.numpy(), values @ values.T, 1e-6)
    assert_array_equal(quantization.dequantize(quantization.from_compressed_tensors(pairs, scales)), values)


X = np.zeros((2, 64), np.float16)
BYTES = np.zeros((2, 48), np.uint8)
MX = weights_of("mxfp4", BYTES[:, :32], BYTES[:, :2], None)
ONE = np.ones(1, np.float32)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: quantization.quantize(X[:, :48], "mxfp4"), "do not divide a row of 48"),
        (lambda: quantization.quantize(X, "mxfp4", 64), "groups of 32 and no zero points"),
        (lambda: quantization.quantize(X, "nvfp4", round_up=True), "only the MX formats"),
        (lambda: quantization.quantize(X, "int4", 64, round_up=True), "only the MX formats"),
        (lambda: quantization.quantize(X, "float4_e2m1fn"), "floats come with scales, as mxfp8"),
        (lambda: kernels.quantize(X, "nvfp4", zero_point=True), "no zero points"),
        (lambda: ops.quantize_blocks(X, "fp4"), "format must be one of mxfp8"),
        (lambda: ops.quantize_blocks(X, "mxfp4", tensor_scale=ONE), "only for nvfp4"),
        (
            lambda: ops.quantized_matmul(X, dataclasses.replace(MX, scales=BYTES[:1, :2])),
            r"scales must be \(2, 2\)",
        ),
        (lambda: ops.quantized_matmul(X, dataclasses.replace(MX, tensor_scale=ONE)), "no tensor scale"),
        (lambda: ops.quantized_matmul(X, dataclasses.replace(MX, zeros=BYTES)), "have no zeros"),
        (lambda: ops.bitnet_linear(X, MX), "needs int2 or int4"),
        (
            lambda: ops.grouped_quantized_matmul(X, MX, np.int32([0, 1, 2])),
            "do not divide the weights' 2 rows",
        ),
        (
            lambda: ops.grouped_quantized_matmul(X, quantization.quantize(X, "int4", 64), np.int32([2])),
            "one of mxfp8",
        ),
        (
            lambda: ops.scaled_matmul(BYTES, BYTES[:, :2], BYTES.T, BYTES[:, :2]),
            "mxfp6 or mxfp6_e3m2; give a_format",
        ),
        (lambda: ops.scaled_matmul(BYTES, BYTES[:, :5], BYTES.T, BYTES[:, :2]), "fits none of"),
        (
            lambda: ops.scaled_matmul(BYTES, BYTES[:, :3], MX.codes.T, MX.scales),
            "a holds 96 elements of mxfp4",
        ),
        (lambda: ops.scaled_matmul(BYTES, BYTES[:1, :3], MX.codes.T, MX.scales), r"a_scales \[M, blocks\]"),
        (
            lambda: ops.scaled_matmul(MX.codes, MX.scales, MX.codes.T, MX.scales, w_tensor_scale=X),
            "one float32",
        ),
        (lambda: ops.scaled_matmul(X, np.float32(X), X, X, a_format="mxfp8"), "a_format must be left out"),
        (lambda: quantization.from_gpt_oss(BYTES, BYTES[:, :3]), r"blocks must be \(2, 3, 16\)"),
        (
            lambda: quantization.from_modelopt(BYTES, BYTES[:, :6], np.ones(2, np.float32)),
            "must be one number",
        ),
        (lambda: quantization.from_modelopt(BYTES, BYTES[0], ONE), r"must be \[..., N, K / 16\]"),
        (
            lambda: quantization.from_compressed_tensors(BYTES, BYTES[:, :6].view(float8_e4m3fn)),
            "weight_global_scale",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(tlc.Error, match=message):
        mistake()
