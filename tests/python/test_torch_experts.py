"""The expert layer and block-scaled fp8 as custom ops, against PyTorch in float32."""

import pytest

import tlc
from torch_harness import device as device

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("device")


def operands(dtype=torch.float16):
    shapes = (37, 40), (5, 40, 24), (5, 40, 24), (5, 24, 40), (37, 5)
    return [
        (torch.randn(shape) / (4 if len(shape) == 3 else 1)).to(dtype).requires_grad_() for shape in shapes
    ]


def layer(x, gate, up, down, logits, activation):
    weights, indices = logits.softmax(-1).topk(2)
    each = (getattr(torch.nn.functional, activation)(x @ gate) * (x @ up)) @ down
    return (each[indices, torch.arange(len(x))[:, None]] * (weights / weights.sum(1, True))[..., None]).sum(1)


def assert_near(got, want):
    assert (got.float() - want).norm() < 2e-3 * want.float().norm()


@pytest.mark.parametrize(("activation", "is_compiled"), [("silu", True), ("gelu", False), ("relu", False)])
def test_a_layer_trains(activation, is_compiled):
    moe = torch.compile(tlc.torch.moe, fullgraph=True, backend="aot_eager") if is_compiled else tlc.torch.moe
    inputs = operands()
    got, want = moe(*inputs, activation=activation), layer(*(x.float() for x in inputs), activation)
    dy = torch.randn_like(got)
    ours, theirs = torch.autograd.grad(got, inputs, dy), torch.autograd.grad(want, inputs, dy.float())
    for pair in zip((got, *ours), (want, *theirs), strict=True):
        assert_near(*pair)


def test_autocast(device):
    inputs = operands(torch.float32)
    with torch.autocast(device, torch.float16):
        got = tlc.torch.moe(*inputs)
    assert got.dtype == torch.float16
    assert_near(got, layer(*inputs, "silu"))


def test_opcheck():
    *tensors, logits = operands()
    indices, weights = tlc.torch.route(logits.detach())
    a, w = tlc.torch.quantize_fp8(torch.randn(9, 200)), tlc.torch.quantize_fp8(torch.randn(2, 24, 200), 128)
    for op, arguments in [
        (torch.ops.tlc.route, (logits, 2, True)),
        (tlc.torch.apply_experts, (*tensors, indices, weights.requires_grad_())),
        (tlc.torch.quantize_fp8, (torch.randn(9, 200),)),
        (tlc.torch.scaled_matmul, (*a, w[0][0].T, w[1][0].T)),
        (tlc.torch.grouped_scaled_matmul, (*a, w[0].mT, w[1].mT, torch.tensor([4, 9]))),
    ]:
        # PyTorch's other checks do arithmetic on the operands, which it cannot with 8-bit floats.
        checks = {"test_utils": "test_faketensor"} if arguments[0].element_size() == 1 else {}
        assert set(torch.library.opcheck(op, arguments, **checks).values()) == {"SUCCESS"}


@pytest.mark.parametrize("format", ["mxfp6", "nvfp4"])
def test_formats_and_tensor_scales_pass_through_a_graph(format):
    a, w = torch.randint(-1, 2, (16, 128)) * 3.0, torch.randint(-1, 2, (24, 128)) * 1.5  # Exact in both.
    (a_codes, a_scales, *a_more), (w_codes, w_scales, *w_more) = (
        tlc.ops.quantize_blocks(x, format) for x in (a, w)
    )
    keywords = {"out_dtype": torch.float32, "a_format": format, "w_format": format}
    keywords |= dict(zip(["a_tensor_scale", "w_tensor_scale"], a_more + w_more, strict=False))

    def products():
        ends = torch.full((1,), 16, device=a.device)
        return (
            tlc.torch.scaled_matmul(a_codes, a_scales, w_codes.T, w_scales.T, **keywords),
            tlc.torch.grouped_scaled_matmul(
                a_codes, a_scales, w_codes.T[None], w_scales.T[None], ends, **keywords
            ),
        )

    for got in torch.compile(products, fullgraph=True, backend="aot_eager")():
        torch.testing.assert_close(got, a @ w.T)
