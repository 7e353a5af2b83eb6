"""Cross-entropy as custom ops, with its gradients. Those need each token's lse, so the ops give that too."""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.torch._autocast import autocast_operands
from tlc.torch._shapes import like


def cross_entropy(
    logits: Tensor, labels: Tensor, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """The float32 loss of logits [..., classes] and labels [...]."""
    return _cross_entropy(logits, labels, ignore_index, reduction)[0]


def linear_cross_entropy(
    x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """`cross_entropy(x @ weight.T, labels)`, which stores only a chunk of the logits at a time."""
    return _linear_cross_entropy(x, weight, labels, ignore_index, reduction)[0]


@custom_op("tlc::cross_entropy", mutates_args=())
def _cross_entropy(
    logits: Tensor, labels: Tensor, ignore_index: int, reduction: str
) -> tuple[Tensor, Tensor]:
    return ops.cross_entropy(logits, labels, ignore_index, reduction)


@custom_op("tlc::linear_cross_entropy", mutates_args=())
def _linear_cross_entropy(
    x: Tensor, weight: Tensor, labels: Tensor, ignore_index: int, reduction: str
) -> tuple[Tensor, Tensor]:
    return ops.linear_cross_entropy(x, weight, labels, ignore_index, reduction)


@custom_op("tlc::cross_entropy_backward", mutates_args=())
def _backward(
    dloss: Tensor, logits: Tensor, labels: Tensor, lse: Tensor, ignore_index: int, reduction: str
) -> Tensor:
    return ops.cross_entropy_backward(dloss, logits, labels, lse, ignore_index, reduction)


@custom_op("tlc::linear_cross_entropy_backward", mutates_args=())
def _linear_backward(
    dloss: Tensor,
    x: Tensor,
    weight: Tensor,
    labels: Tensor,
    lse: Tensor,
    ignore_index: int,
    reduction: str,
    weight_gradient: bool,
) -> list[Tensor]:
    gradients = ops.linear_cross_entropy_backward(
        dloss, x, weight, labels, lse, ignore_index, reduction, weight_gradient
    )
    return list(gradients) if weight_gradient else [gradients]


def _results(*inputs: Any) -> tuple[Tensor, Tensor]:
    *_, labels, _, reduction = inputs
    loss = labels.new_empty(labels.shape if reduction == "none" else (), dtype=torch.float32)
    return loss, labels.new_empty(labels.shape, dtype=torch.float32)


@_linear_backward.register_fake
def _linear_results(dloss: Tensor, x: Tensor, weight: Tensor, *others: object) -> list[Tensor]:
    return [like(x), like(weight)] if others[-1] else [like(x)]


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*inputs[:-2], output[1])
    ctx.options = inputs[-2:]


def _gradients(ctx: Any, dloss: Tensor, dlse: Tensor) -> tuple[Tensor | None, ...]:
    return _backward(dloss, *ctx.saved_tensors, *ctx.options), None, None, None


def _linear_gradients(ctx: Any, dloss: Tensor, dlse: Tensor) -> tuple[Tensor | None, ...]:
    dx, *dweight = _linear_backward(dloss, *ctx.saved_tensors, *ctx.options, ctx.needs_input_grad[1])
    return dx, dweight[0] if dweight else None, None, None, None


_backward.register_fake(lambda dloss, logits, *others: like(logits))
for _op, _formula in (_cross_entropy, _gradients), (_linear_cross_entropy, _linear_gradients):
    _op.register_fake(_results)
    _op.register_autograd(_formula, setup_context=_keep)
autocast_operands("linear_cross_entropy")
