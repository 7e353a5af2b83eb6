"""The row ops of a training step, forward and backward, against torch.compile."""

import functools
from collections.abc import Callable
from typing import Any

import tlc
from case import Case
from measure import GpuWork, Suite, bfloats
from timing import Call, Inputs

HIDDEN, FEED_FORWARD, VOCABULARY = 4096, 14336, 128256
# Autograd is not captured in a graph, so each part has enough tokens to hide the host's time.
NORM_TOKENS, TOKENS, LOSS_TOKENS = 32768, 8192, 4096
EPSILON = 1e-5
TOLERANCE = 8e-3  # Two roundings to bfloat16.


def functional() -> Any:
    import torch

    return torch.nn.functional


def with_gradients(forward: Call, dy: Any, *operands: Any) -> tuple[Any, ...]:
    """The result, and the gradient of each operand that has one."""
    import torch

    leaves = [operand.detach().requires_grad_(operand.is_floating_point()) for operand in operands]
    with torch.enable_grad():
        y = forward(*leaves)
    gradients = torch.autograd.grad(y, [leaf for leaf in leaves if leaf.requires_grad], dy)
    return y.detach(), *gradients


def work_of(make: Callable[[], Inputs], ours: Call, plain: Call, moved_bytes: int) -> GpuWork:
    """The inputs are the result's gradient, and then the operands."""

    @functools.cache
    def compiled() -> Any:
        import torch

        return torch.compile(plain, dynamic=False)

    return GpuWork(
        make=make,
        ours=ours,
        peer=lambda *inputs: with_gradients(compiled(), *inputs),
        reference=lambda *inputs: with_gradients(
            plain, *(x.float() if x.is_floating_point() else x for x in inputs)
        ),
        tolerance=TOLERANCE,
        moved_bytes=moved_bytes,
        captured=False,
    )


def rms_norm() -> GpuWork:
    return work_of(
        lambda: bfloats((NORM_TOKENS, HIDDEN), (NORM_TOKENS, HIDDEN), (HIDDEN,)),
        lambda dy, x, weight: (
            tlc.ops.rms_norm(x, weight, EPSILON),
            *tlc.ops.rms_norm_backward(dy, x, weight, EPSILON),
        ),
        lambda x, weight: functional().rms_norm(x, (HIDDEN,), weight, EPSILON),
        moved_bytes=10 * NORM_TOKENS * HIDDEN,
    )


def layer_norm() -> GpuWork:
    return work_of(
        lambda: bfloats((NORM_TOKENS, HIDDEN), (NORM_TOKENS, HIDDEN), (HIDDEN,), (HIDDEN,)),
        lambda dy, x, weight, bias: (
            tlc.ops.layer_norm(x, weight, bias, EPSILON),
            *tlc.ops.layer_norm_backward(dy, x, weight, EPSILON),
        ),
        lambda x, weight, bias: functional().layer_norm(x, (HIDDEN,), weight, bias, EPSILON),
        moved_bytes=10 * NORM_TOKENS * HIDDEN,
    )


def swiglu() -> GpuWork:
    return work_of(
        lambda: bfloats(*[(TOKENS, FEED_FORWARD)] * 3),
        lambda dy, gate, up: (tlc.ops.swiglu(gate, up), *tlc.ops.swiglu_backward(dy, gate, up)),
        lambda gate, up: functional().silu(gate) * up,
        moved_bytes=16 * TOKENS * FEED_FORWARD,
    )


def cross_entropy() -> GpuWork:
    def make() -> Inputs:
        import torch

        (logits,) = bfloats((LOSS_TOKENS, VOCABULARY))
        labels = torch.randint(VOCABULARY, (LOSS_TOKENS,), device=logits.device)
        return [torch.rand(LOSS_TOKENS, device=logits.device), logits, labels]

    def ours(dloss: Any, logits: Any, labels: Any) -> tuple[Any, ...]:
        loss, lse = tlc.ops.cross_entropy(logits, labels, reduction="none")
        return loss, tlc.ops.cross_entropy_backward(dloss, logits, labels, lse, reduction="none")

    return work_of(
        make,
        ours,
        lambda logits, labels: functional().cross_entropy(logits.float(), labels, reduction="none"),
        moved_bytes=6 * LOSS_TOKENS * VOCABULARY,
    )


def rows_backward(bar: float) -> Case:
    works = {work.__name__: work() for work in (rms_norm, layer_norm, swiglu, cross_entropy)}
    description = "bf16 norms, SwiGLU and cross-entropy, forward and backward; the geometric mean"
    return Case(Suite(works), description, "torch.compile", bar)
