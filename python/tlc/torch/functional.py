"""The functions of `tlc.ops` as custom ops. Convolution has a gradient; the others are for inference."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.ops._conv_geometry import Checker, Padding, PerDimension, filter_checker


def _like_first(x: Tensor, *others: object) -> Tensor:
    return x.new_empty(x.shape)


@custom_op("tlc::softmax", mutates_args=())
def softmax(x: Tensor) -> Tensor:
    return ops.softmax(x)


@custom_op("tlc::rms_norm", mutates_args=())
def rms_norm(x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
    return ops.rms_norm(x, weight, eps)


@custom_op("tlc::layer_norm", mutates_args=())
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    return ops.layer_norm(x, weight, bias, eps)


@custom_op("tlc::attention", mutates_args=())
def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = False, scale: float | None = None) -> Tensor:
    return ops.attention(q, k, v, causal, scale)


for _op in softmax, rms_norm, layer_norm, attention:
    _op.register_fake(_like_first)


@custom_op("tlc::matmul", mutates_args=())
def matmul(
    a: Tensor,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    return ops.matmul(a, b, transpose_a, transpose_b, out_dtype)


@matmul.register_fake
def _matmul_result(
    a: Tensor,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    leading = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    dtype = out_dtype or getattr(torch, ops.product_type(str(a.dtype).removeprefix("torch.")))
    return a.new_empty(
        (*leading, a.shape[-1 if transpose_a else -2], b.shape[-2 if transpose_b else -1]), dtype=dtype
    )


def conv(
    x: Tensor,
    w: Tensor,
    stride: PerDimension = 1,
    padding: Padding = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
) -> Tensor:
    """`tlc.ops.conv` of x [N, *space, G * C] and w [G * K, *filter, C], with autograd."""
    check = filter_checker("conv", w, groups)
    sides = [side for pair in check.padding(padding) for side in pair]
    steps = list(check.sizes("stride", stride)), list(check.sizes("dilation", dilation))
    return _conv(x, w, steps[0], sides, steps[1], check.groups)


def _pairs(sides: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(sides[::2], sides[1::2], strict=False))


@custom_op("tlc::conv", mutates_args=())
def _conv(
    x: Tensor, w: Tensor, stride: list[int], sides: list[int], dilation: list[int], groups: int
) -> Tensor:
    return ops.conv(x, w, stride, _pairs(sides), dilation, groups)


@_conv.register_fake
def _conv_result(
    x: Tensor, w: Tensor, stride: list[int], sides: list[int], dilation: list[int], groups: int
) -> Tensor:
    check = Checker("conv", w.ndim - 2, groups)
    space, kernel = tuple(map(int, x.shape[1 : w.ndim - 1])), tuple(map(int, w.shape[1:-1]))
    places = check.geometry(
        space, kernel, w.shape[-1], w.shape[0] // groups, stride, _pairs(sides), dilation
    ).places
    return x.new_empty(
        (x.shape[0], *places, w.shape[0]), dtype=torch.int32 if x.dtype == torch.int8 else x.dtype
    )


@custom_op("tlc::conv_backward_data", mutates_args=())
def _conv_backward_data(
    dy: Tensor,
    w: Tensor,
    space: list[int],
    stride: list[int],
    sides: list[int],
    dilation: list[int],
    groups: int,
) -> Tensor:
    return ops.conv_backward_data(dy, w, space, stride, _pairs(sides), dilation, groups)


@custom_op("tlc::conv_backward_weight", mutates_args=())
def _conv_backward_weight(
    dy: Tensor,
    x: Tensor,
    kernel: list[int],
    stride: list[int],
    sides: list[int],
    dilation: list[int],
    groups: int,
) -> Tensor:
    return ops.conv_backward_weight(dy, x, kernel, stride, _pairs(sides), dilation, groups)


@_conv_backward_data.register_fake
def _data_gradient(dy: Tensor, w: Tensor, space: list[int], *options: Any) -> Tensor:
    return dy.new_empty((dy.shape[0], *space, w.shape[-1] * options[-1]))


@_conv_backward_weight.register_fake
def _weight_gradient(dy: Tensor, x: Tensor, kernel: list[int], *options: Any) -> Tensor:
    return dy.new_empty((dy.shape[-1], *kernel, x.shape[len(kernel) + 1 :].numel() // options[-1]))


def _keep_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.options = inputs[2:]


def _conv_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    x, w = ctx.saved_tensors
    dx = dw = None
    if ctx.needs_input_grad[0]:
        dx = _conv_backward_data(dy, w, x.shape[1 : w.ndim - 1], *ctx.options).reshape(x.shape)
    if ctx.needs_input_grad[1]:
        dw = _conv_backward_weight(dy, x, w.shape[1:-1], *ctx.options)
    return dx, dw, None, None, None, None


_conv.register_autograd(_conv_gradients, setup_context=_keep_operands)
