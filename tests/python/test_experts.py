"""Grouped products, their gradients, the expert layer and block-scaled fp8, against NumPy in float64."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2

import tlc
from arrays import small_integers, wide
from harness import assert_close, normal, random
from tlc import ops

LARGEST = {"block_M": 128, "block_N": 256, "block_K": 64, "stages": 4, "paired": True}


def transposed(w):
    """The same values, with the last two dimensions exchanged in memory."""
    return np.ascontiguousarray(w.mT).mT


def rows_of(ends, count):
    return itertools.starmap(slice, itertools.pairwise(np.maximum.accumulate(np.clip([0, *ends], 0, count))))


def grouped(a, w, ends):
    result = np.zeros((len(a), w.shape[-1]))
    for rows, weights in zip(rows_of(ends, len(a)), w, strict=True):
        result[rows] = wide(a[rows]) @ wide(weights)
    return result


def weight_gradient(dy, a, ends):
    products = [wide(a[rows]).T @ wide(dy[rows]) for rows in rows_of(ends, len(a))]
    return np.reshape(products, (len(ends), a.shape[1], dy.shape[1]))


def check_products(call, ends, m, k=72, n=40, dtype=np.float16, **overrides):
    a, w, dy = (small_integers(*shape, dtype=dtype) for shape in [(m, k), (len(ends), k, n), (m, n)])
    for op, operands, want in (
        (ops.grouped_matmul, (a, w), grouped(a, w, ends)),
        (ops.grouped_matmul_backward_data, (dy, w), grouped(dy, w.mT, ends)),
        (ops.grouped_matmul_backward_weight, (dy, a), weight_gradient(dy, a, ends)),
    ):
        assert_close(call(op, *operands, ends, out_dtype="float32", **overrides), want, 0)


@pytest.mark.parametrize(
    ("ends", "rows"),
    [
        ([0, 70, 70, 71, 150], 160),
        ([-5, 90, 20, 2**31 - 1, -(2**31)], 160),
        ([1, 2, 3, 4, 5], 5),
        ([0, 0, 0, 0, 1], 1),
        ([0, 0, 0, 0, 0], 9),
    ],
    ids=["uneven", "bad", "single rows", "one row", "all empty"],
)
def test_products_and_gradients(call, ends, rows):
    check_products(call, np.int32(ends), rows)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_a_cluster_takes_several_of_the_largest_tiles(call):
    check_products(call, np.int64([130, 130, 2**40]), 200, 136, 264, bfloat16, workers=2, **LARGEST)


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_odd_sizes(call, dtype):
    check_products(call, np.int32([3, 20]), 21, 19, 13, dtype)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_more_groups_than_the_table_takes_at_once(call):
    ends = np.sort(random().integers(0, 12, 600)).astype(np.int32)
    a, w = small_integers(12, 72), small_integers(600, 72, 40)
    assert_close(call(ops.grouped_matmul, a, w, ends, out_dtype="float32"), grouped(a, w, ends), 0)


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize(("ends", "m", "k"), [([0, 0], 0, 72), ([], 8, 72), ([3, 8], 8, 0)])
def test_empty_operands(call, ends, m, k):
    check_products(call, np.int32(ends), m, k)


def test_a_nan_stays_in_its_group(call):
    ends = np.int32([10, 75, 80, 150, 157])
    a, w, dy = small_integers(160, 72), small_integers(5, 72, 40), small_integers(160, 40)
    for rows in slice(0, 10), slice(75, 80), slice(157, 160):
        a[rows] = dy[rows] = np.nan
    got = call(ops.grouped_matmul_backward_weight, dy, a, ends, out_dtype="float32")
    assert np.isfinite(got[[1, 3, 4]]).all()
    assert_close(got, weight_gradient(dy, a, ends), 0)
    assert_close(call(ops.grouped_matmul, a, w, ends, out_dtype="float32"), grouped(a, w, ends), 0)


def routed(logits, top, renormalize):
    indices = np.argsort(-wide(logits), axis=1, kind="stable")[:, :top]
    terms = np.exp(wide(logits) - wide(logits).max(1, keepdims=True))
    chosen = np.take_along_axis(terms, indices, 1)
    return indices, chosen / (chosen if renormalize else terms).sum(1, keepdims=True)


@pytest.mark.parametrize(("experts", "top", "renormalize"), [(6, 2, True), (70, 8, False), (20, 20, True)])
def test_route(call, experts, top, renormalize):
    logits = 40 * normal(1, 1) + small_integers(9, experts)  # Many are equal.
    logits[0, 1:], logits[1, 2], logits[2] = -np.inf, np.nan, np.nan
    indices, weights = call(ops.route, logits, top, renormalize)
    want_indices, want_weights = routed(logits, top, renormalize)
    assert_close(indices, want_indices, 0)
    assert_close(weights, want_weights, 1e-6)


def layer(tokens, experts, model=72, hidden=40):
    """Gate and up are halves of one tensor, and all weights are stored as a linear layer's are."""
    fused, down = normal(experts, 2 * hidden, model) / 8, normal(experts, model, hidden) / 8
    return normal(tokens, model), fused[:, :hidden].mT, fused[:, hidden:].mT, down.mT


def applied(x, gate, up, down, indices, weights, activation=lambda v: v / (1 + np.exp(-v))):
    result = np.zeros(x.shape)
    for expert, matrices in enumerate(zip(wide(gate), wide(up), wide(down), strict=True)):
        tokens, choices = np.nonzero(indices == expert)
        hidden = activation(wide(x[tokens]) @ matrices[0]) * (wide(x[tokens]) @ matrices[1])
        np.add.at(result, tokens, wide(weights[tokens, choices, None]) * (hidden @ matrices[2]))
    return result


def check_moe(call, tokens=37, **overrides):
    operands, logits = layer(tokens, 5), normal(tokens, 5, dtype=np.float32)
    logits[:, 3] = -100  # An expert with no tokens.
    got = call(ops.moe, *operands, logits, renormalize=False, **overrides)
    assert_close(got, applied(*operands, *routed(logits, 2, False)), 3e-3)


@pytest.mark.parametrize("tokens", [0, 1, 37])
def test_moe(call, tokens):
    check_moe(call, tokens)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_given_choices_may_repeat_or_name_no_expert_and_results_repeat(call):
    operands, weights = layer(350, 3, 16, 8), normal(350, 3)
    indices = random().choice([0, 1, 1, 2, -1, 3, 2**32], (350, 3))
    weights[(indices < 0) | (indices > 2)] = np.nan
    tiles = {"block_M": 128, "block_N": 64, "workers": 3}
    first, second = (
        call(ops.apply_experts, *operands, indices, weights, "relu", seed=seed, **tiles) for seed in (1, 2)
    )
    assert_close(first, applied(*operands, indices, weights, lambda v: np.maximum(v, 0)), 3e-3)
    assert first.tobytes() == second.tobytes()


def slope_along(loss, x, direction, step=1e-5):
    return (loss(wide(x) + step * direction) - loss(wide(x) - step * direction)) / (2 * step)


def expert_gradients(dy, x, gate, up, down, indices, weights):
    """With silu."""
    dy, x, gate, up, down, weights = map(wide, (dy, x, gate, up, down, weights))
    dx, dgate, dup, ddown, dweights = gradients = [np.zeros(a.shape) for a in (x, gate, up, down, weights)]
    for e in range(len(gate)):
        tokens, choices = np.nonzero(indices == e)
        g, u, dh = x[tokens] @ gate[e], x[tokens] @ up[e], dy[tokens] @ down[e].T
        s, w = 1 / (1 + np.exp(-g)), weights[tokens, choices, None]
        dg, du = w * dh * u * s * (1 + g * (1 - s)), w * dh * g * s
        dgate[e], dup[e], ddown[e] = x[tokens].T @ dg, x[tokens].T @ du, (w * g * s * u).T @ dy[tokens]
        dweights[tokens, choices] = (dh * g * s * u).sum(1)
        np.add.at(dx, tokens, dg @ gate[e].T + du @ up[e].T)
    return gradients


def check_expert_gradients(call, tokens=37, **keywords):
    operands, weights = layer(tokens, 4), normal(tokens, 3, dtype=np.float32)
    indices = random().choice([0, 1, 1, 3, -1], (tokens, 3))
    weights[indices < 0] = np.nan
    arguments = normal(*operands[0].shape), *operands, indices, weights
    gradients = call(ops.apply_experts_backward, *arguments, **keywords)
    for got, want in zip(gradients, expert_gradients(*arguments), strict=True):
        assert_close(got, want, 5e-3)
    return arguments, gradients


@pytest.mark.parametrize("tokens", [0, 37])
def test_gradients_of_the_layer(call, tokens):
    check_expert_gradients(call, tokens)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_gradients_of_the_layer_repeat(call):
    arguments, first = check_expert_gradients(call, 400, seed=1)
    second = call(ops.apply_experts_backward, *arguments, seed=2)
    assert [x.tobytes() for x in first] == [x.tobytes() for x in second]


def check_route_gradient(call, renormalize=True):
    logits, dweights = normal(9, 7, dtype=np.float32), normal(9, 3, dtype=np.float32)
    indices, _ = routed(logits, 3, renormalize)

    def losses(logits):
        return (routed(logits, 3, renormalize)[1] * dweights).sum(1)

    want = np.stack([slope_along(losses, logits, direction) for direction in np.eye(7)], 1)
    assert_close(call(ops.route_backward, dweights, logits, indices, renormalize), want, 1e-4)


@pytest.mark.parametrize("renormalize", [False, True])
def test_gradient_of_routing(call, renormalize):
    check_route_gradient(call, renormalize)


def spread(scales, shape, block_rows):
    return wide(scales).repeat(block_rows, -2).repeat(128, -1)[..., : shape[-2], : shape[-1]]


def check_quantizer(call, block_rows, dtype):
    x = normal(2, 130, 200, dtype=np.float32) * np.float32(10) ** random().integers(
        -9, 9, (2, 130, 1)
    ).astype("f")
    x[0, :128, :128], x[1, 129, 150] = 0, np.nan
    codes, scales = call(ops.quantize_fp8, x, block_rows, dtype)
    padded = np.pad(np.abs(wide(x)), [(0, 0), (0, -130 % block_rows), (0, 56)])
    peaks = padded.reshape(2, -1, block_rows, 2, 128).max((2, 4))
    np.testing.assert_allclose(scales, np.maximum(peaks / float(finfo(dtype).max), 2.0**-126), rtol=1e-7)
    want = (x / spread(scales, x.shape, block_rows).astype(np.float32)).astype(dtype)
    assert_close(codes.view(dtype), want, 0)


@pytest.mark.parametrize(("block_rows", "dtype"), [(1, float8_e4m3fn), (128, float8_e5m2)])
def test_quantize_fp8(call, block_rows, dtype):
    check_quantizer(call, block_rows, dtype)


def check_scaled(call, m, ends=None, lay_out=transposed, dtype=float8_e4m3fn, **overrides):
    """Scales are powers of two, so results are exact."""
    k, n, groups = 400, 136, () if ends is None else (len(ends),)
    a, w = small_integers(m, k, dtype=dtype), small_integers(*groups, k, n, dtype=dtype)
    a_scales, w_scales = (
        2 ** small_integers(*shape, dtype=np.float32).clip(-1, 1) for shape in [(m, 4), (*groups, 4, 2)]
    )
    operands = a, lay_out(a_scales), lay_out(w), lay_out(w_scales)
    a, w = wide(a) * spread(a_scales, a.shape, 1), wide(w) * spread(w_scales, w.shape, 128)
    if ends is None:
        assert_close(call(ops.scaled_matmul, *operands, out_dtype="float32", **overrides), a @ w, 0)
    else:
        got = call(ops.grouped_scaled_matmul, *operands, np.int32(ends), out_dtype="float32", **overrides)
        assert_close(got, grouped(a, w, ends), 0)


@pytest.mark.parametrize("lay_out", [transposed, np.asarray])
@pytest.mark.parametrize("ends", [None, [3, 3, -1, 37]])
def test_scaled_products(call, ends, lay_out):
    check_scaled(call, 40, ends, lay_out)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_scaled_products_in_the_largest_tiles(call):
    check_scaled(call, 150, [7, 149], block_M=128, block_N=128, paired=True, workers=2)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_a_dense_scaled_product_with_a_thin_last_panel(call):
    check_scaled(call, 34 * 64 + 5, block_M=64, block_N=64, stages=3)


def check_experts(call, target):
    """For test_targets.py."""
    quarter = float8_e4m3fnuz if target == "gfx942" else float8_e4m3fn
    check_products(call, np.int32([0, 30, 45]), 50)
    check_moe(call)
    operands, choices = layer(37, 5), call(ops.route, normal(37, 5, dtype=np.float32), 2, False)
    assert_close(call(ops.apply_experts, *operands, *choices), applied(*operands, *choices), 3e-3)
    check_expert_gradients(call)
    check_route_gradient(call)
    check_quantizer(call, 1, quarter)
    check_scaled(call, 20, dtype=quarter)
    check_scaled(call, 20, [3, 18], dtype=quarter)


def unfilled(*shape, dtype=bfloat16):
    """Its pages are never touched, so a large one costs nothing."""
    return np.empty(shape, dtype)


def large_calls(tokens):
    ends, w = unfilled(16, dtype=np.int32), unfilled(16, 2048, 1024)
    x, y = unfilled(tokens, 2048), unfilled(tokens, 1024)
    codes, scales = unfilled(tokens, 2048, dtype=float8_e4m3fn), unfilled(tokens, 16, dtype=np.float32)
    w_codes, w_scales = (
        unfilled(16, 1024, 2048, dtype=float8_e4m3fn).mT,
        unfilled(16, 16, 8, dtype=np.float32),
    )
    return [
        (ops.grouped_matmul, x, w, ends),
        (ops.grouped_matmul_backward_weight, y, x, ends),
        (ops.moe, x, w, w, w.mT, unfilled(tokens, 16)),
        (ops.scaled_matmul, codes, scales, w_codes[0], w_scales[0]),
        (ops.grouped_scaled_matmul, codes, scales, w_codes, w_scales, ends),
    ]


def large_programs(tokens):
    return [
        program
        for op, *operands in large_calls(tokens)
        for program in op.programs(*operands, target="sm_90a")
    ]


def test_a_new_token_count_needs_no_new_program():
    sources = [{program.source for program in large_programs(tokens)} for tokens in (32768, 32769, 33002)]
    assert sources[0] == sources[1] == sources[2]


def test_large_products_are_loaded_and_stored_by_tma():
    remarks = [
        "\n".join(remark.message for remark in program.diagnostics) for program in large_programs(32768)
    ]
    products = [text for text in remarks if "runs as wgmma" in text]
    assert len(products) == 6
    for text in products:
        assert "loads by TMA" in text
        assert "stores by TMA" in text
        assert "runs on into the next iteration" in text or "runs one iteration late" in text


A, W, ENDS = np.ones((4, 8), np.float16), np.ones((2, 8, 6), np.float16), np.int32([1, 4])
CODES, SCALES = np.ones((8, 8), float8_e4m3fn), np.ones((8, 1), np.float32)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (ops.grouped_matmul, (A, W.mT, ENDS), r"needs a \[M, K\] and w \[groups, K, N\], but a is \(4, 8\)"),
        (ops.grouped_matmul, (A, W, ENDS[:1]), "an end for each of 2 groups"),
        (ops.grouped_matmul, (A, W, wide(ENDS)), "ends is float64"),
        (ops.grouped_matmul_backward_data, (A, W, ENDS), r"needs dy \[M, N\]"),
        (ops.grouped_matmul_backward_weight, (A, A[:3], ENDS), r"dy is \(4, 8\) and a is \(3, 8\)"),
        (ops.route, (A, 9), "top must be from 1 to its 8 experts, not 9"),
        (ops.route, (np.ones((1, 5000), np.float16),), "takes 1 to 4096 experts"),
        (ops.moe, (A, W, W, W, A[:, :2]), r"down is \(2, 8, 6\)"),
        (ops.moe, (A, W, W, W.mT, A), "logits for 4 tokens and 2 experts"),
        (ops.moe, (A, W, W, W.mT, A[:, :2], 1, True, "swish"), "unknown activation 'swish'"),
        (ops.apply_experts, (A, W, W, W.mT, ENDS[None], A), r"indices is \(1, 2\)"),
        (ops.quantize_fp8, (A, 64), "block_rows must be 1 or 128"),
        (ops.quantize_fp8, (A, 1, "int8"), "out_dtype must be an 8-bit float"),
        (ops.scaled_matmul, (CODES, SCALES, CODES, SCALES), r"w_scales must be float32 of shape \(1, 1\)"),
    ],
)
def test_bad_arguments_are_named(op, arguments, message):
    with pytest.raises(tlc.Error, match=message):
        op(*arguments)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("lay_out", [transposed, np.asarray])
def test_pytorch_has_both_gradients(device, lay_out):
    torch = pytest.importorskip("torch")
    from tlc.torch import grouped_matmul

    a, w, dy, ends = (
        small_integers(20, 16),
        lay_out(small_integers(3, 16, 8)),
        small_integers(20, 8),
        np.int32([7, 7, 18]),
    )
    operands = [torch.from_numpy(x).to(device).requires_grad_(x is not ends) for x in (a, w, ends)]
    y = grouped_matmul(*operands)
    gradients = torch.autograd.grad(y, operands[:2], torch.from_numpy(dy).to(device))
    wants = grouped(a, w, ends), grouped(dy, w.mT, ends), weight_gradient(dy, a, ends)
    for got, want in zip((y, *gradients), wants, strict=True):
        assert_close(got.detach().cpu().numpy(), want, 0)
    assert gradients[1].stride() == operands[1].stride()
    torch.library.opcheck(grouped_matmul, tuple(operands))
    with torch.autocast(device, torch.float16):
        assert grouped_matmul(operands[0].float(), *operands[1:]).equal(y)
