"""The gradients of `tlc.torch` against PyTorch's autograd: eager, compiled and under autocast."""

import functools

import pytest

import tlc
from torch_harness import device as device
from torch_harness import leaves

torch = pytest.importorskip("torch")
F = torch.nn.functional

ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
}


def results_and_gradients(function, arguments):
    results = function(*arguments)
    results = results if isinstance(results, tuple) else (results,)
    torch.manual_seed(1)
    given = [torch.randn(result.shape).to(result.dtype) for result in results]
    return *results, *torch.autograd.grad(
        results, [x for x in arguments if getattr(x, "requires_grad", False)], given
    )


def assert_agree(ours, plain, arguments, tolerance=1e-4):
    for got, want in zip(
        results_and_gradients(ours, arguments), results_and_gradients(plain, arguments), strict=True
    ):
        scale = float(want.detach().square().mean().sqrt().nan_to_num())
        torch.testing.assert_close(got.to(want.dtype), want, rtol=tolerance, atol=tolerance * scale)


def plain_matmul(
    a, b, transpose_a=False, transpose_b=False, out_dtype=None, promote=False, bias=None, activation=None
):
    product = (a.mT if transpose_a else a) @ (b.mT if transpose_b else b)
    return ACTIVATIONS[activation](product if bias is None else product + bias)


def plain_rms_norm(x, weight, eps=1e-6):
    return F.rms_norm(x, weight.shape, weight, eps)


def plain_layer_norm(x, weight, bias, eps=1e-5):
    return F.layer_norm(x, weight.shape, weight, bias, eps)


def plain_rotary(q, k, cos, sin):
    return tuple(x * cos + torch.cat([-x.chunk(2, -1)[1], x.chunk(2, -1)[0]], -1) * sin for x in (q, k))


def plain_loss(logits, labels, ignore_index=-100, reduction="mean"):
    return F.cross_entropy(
        logits.float().movedim(-1, 1), labels, ignore_index=ignore_index, reduction=reduction
    )


def plain_linear_loss(x, weight, *others):
    return plain_loss(F.linear(x, weight), *others)


def after_sum(norm):
    return lambda x, residual, *others: (norm(x + residual, *others), x + residual)


def labels():
    return torch.tensor([[0, 15, -100], [7, 7, 2]])


ROWS, VECTOR = (2, 3, 16), (16,)
CASES = {
    "matmul": (
        plain_matmul,
        lambda: [*leaves(ROWS, (16, 16)), False, True, None, False, *leaves(VECTOR), "gelu"],
    ),
    "softmax": (lambda x: x.softmax(-1), lambda: leaves(ROWS)),
    "rms_norm": (plain_rms_norm, lambda: leaves(ROWS, VECTOR)),
    "layer_norm": (plain_layer_norm, lambda: [*leaves(ROWS, VECTOR, VECTOR), 0.1]),
    "add_rms_norm": (after_sum(plain_rms_norm), lambda: [*leaves(ROWS, ROWS, VECTOR), 0.1]),
    "add_layer_norm": (after_sum(plain_layer_norm), lambda: leaves(ROWS, ROWS, VECTOR, VECTOR)),
    "swiglu": (lambda gate, up: F.silu(gate) * up, lambda: leaves(ROWS, ROWS)),
    "rotary": (plain_rotary, lambda: [*leaves((2, 2, 3, 16), (2, 1, 3, 16)), *torch.randn(2, 3, 16)]),
    "cross_entropy": (plain_loss, lambda: [*leaves(ROWS), labels(), -100, "none"]),
    "linear_cross_entropy": (plain_linear_loss, lambda: [*leaves(ROWS, (16, 16)), labels(), -100, "mean"]),
}


@pytest.mark.parametrize("name", CASES)
def test_a_function_and_its_op(device, name):
    plain, make = CASES[name]
    assert_agree(getattr(tlc.torch, name), plain, make())
    assert set(torch.library.opcheck(getattr(torch.ops.tlc, name), make()).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("a", "b", "transposes", "activation"),
    [
        ((2, 1, 8, 4), (3, 12, 8), (True, True), None),
        ((4, 8), (2, 8, 12), (False, False), "relu"),
        ((4, 8), (8, 12), (False, False), "silu"),
        ((4, 8), (8, 12), (False, False), "gelu_tanh"),
        ((0, 4, 8), (8, 12), (False, False), None),
    ],
)
def test_matmul_gradients(device, a, b, transposes, activation):
    bias = leaves((12,))[0] if activation == "relu" else None
    arguments = [*leaves(a, b), *transposes, None, False, bias, activation]
    assert_agree(tlc.torch.matmul, plain_matmul, arguments)


def test_a_frozen_layer_and_learned_angles(device):
    assert_agree(
        tlc.torch.linear_cross_entropy, plain_linear_loss, [*leaves(ROWS), torch.randn(16, 16), labels()]
    )
    q, cos = leaves((2, 1, 3, 16), (3, 16))
    with pytest.raises(tlc.Error, match="no gradient for cos and sin"):
        tlc.torch.rotary(q, q, cos, cos)[0].sum().backward()


def test_a_training_step_compiled_under_autocast(device):
    def step(matmul, add_norm, swiglu, loss):
        def run(x, gain, up, head, targets):
            with torch.autocast(device, torch.float16):
                hidden = swiglu(*matmul(x, up).chunk(2, -1))
                assert hidden.dtype == torch.float16
                normed, residual = add_norm(hidden, x, gain)
                assert residual.dtype == torch.float32
                return loss(normed, head / 4, targets)

        return run

    ours = step(tlc.torch.matmul, tlc.torch.add_rms_norm, tlc.torch.swiglu, tlc.torch.linear_cross_entropy)
    plain = step(*(CASES[name][0] for name in ("matmul", "add_rms_norm", "swiglu", "linear_cross_entropy")))
    arguments = [*leaves(ROWS, VECTOR, (16, 32), (16, 16)), labels()]
    backend = "inductor" if device == "cuda" else "aot_eager"
    for function in ours, torch.compile(ours, fullgraph=True, dynamic=True, backend=backend):
        assert_agree(function, plain, arguments, tolerance=8e-3)


def test_conv_under_autocast(device):
    x, w = leaves((1, 2, 2, 16), (16, 1, 1, 16))
    with torch.autocast(device, torch.bfloat16):
        y = tlc.torch.conv(x, w)
    torch.testing.assert_close(y, F.linear(x.bfloat16(), w.bfloat16()[:, 0, 0]))
