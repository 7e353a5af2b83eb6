"""Softmax and the norms as custom ops, with their gradients."""

from typing import Any

from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.torch._shapes import like


@custom_op("tlc::softmax", mutates_args=())
def softmax(x: Tensor) -> Tensor:
    return ops.softmax(x)


@custom_op("tlc::rms_norm", mutates_args=())
def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return ops.rms_norm(x, weight, eps)


@custom_op("tlc::layer_norm", mutates_args=())
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return ops.layer_norm(x, weight, bias, eps)


@custom_op("tlc::add_rms_norm", mutates_args=())
def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6) -> tuple[Tensor, Tensor]:
    return ops.add_rms_norm(x, residual, weight, eps)


@custom_op("tlc::add_layer_norm", mutates_args=())
def add_layer_norm(
    x: Tensor, residual: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5
) -> tuple[Tensor, Tensor]:
    return ops.add_layer_norm(x, residual, weight, bias, eps)


@custom_op("tlc::softmax_backward", mutates_args=())
def _softmax_backward(dy: Tensor, y: Tensor) -> Tensor:
    return ops.softmax_backward(dy, y)


@custom_op("tlc::norm_backward", mutates_args=())
def _norm_backward(
    dy: Tensor, x: Tensor, weight: Tensor, eps: float, dresidual: Tensor | None, centers: bool
) -> list[Tensor]:
    return list(
        (ops.layer_norm_backward if centers else ops.rms_norm_backward)(dy, x, weight, eps, dresidual)
    )


for _op in softmax, rms_norm, layer_norm:
    _op.register_fake(lambda x, *others: like(x))
for _op in add_rms_norm, add_layer_norm:
    _op.register_fake(lambda x, residual, *others: (like(x), like(residual)))
_softmax_backward.register_fake(lambda dy, y: like(y))


@_norm_backward.register_fake
def _norm_results(
    dy: Tensor, x: Tensor, weight: Tensor, eps: float, dresidual: Tensor | None, centers: bool
) -> list[Tensor]:
    return [like(x), like(weight), like(weight)] if centers else [like(x), like(weight)]


def _keep_softmax(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(output)


def _keep_norm(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, *bias, ctx.eps = inputs
    ctx.centers = len(bias) > 0
    ctx.save_for_backward(x, weight)


def _norm_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    return *_norm_backward(dy, *ctx.saved_tensors, ctx.eps, None, ctx.centers), None


def _keep_sum(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    """The gradients are those of the plain norm of the sum."""
    _keep_norm(ctx, (output[1], *inputs[2:]), output[0])


def _sum_gradients(ctx: Any, dy: Tensor, dresidual: Tensor) -> tuple[Tensor | None, ...]:
    dsum, *dvectors = _norm_backward(dy, *ctx.saved_tensors, ctx.eps, dresidual, ctx.centers)
    return dsum, dsum, *dvectors, None


softmax.register_autograd(
    lambda ctx, dy: _softmax_backward(dy, *ctx.saved_tensors), setup_context=_keep_softmax
)
for _op in rms_norm, layer_norm:
    _op.register_autograd(_norm_gradients, setup_context=_keep_norm)
for _op in add_rms_norm, add_layer_norm:
    _op.register_autograd(_sum_gradients, setup_context=_keep_sum)
