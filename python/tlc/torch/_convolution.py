"""`tlc.ops.conv` as a custom op, with its gradients."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.ops import Padding, PerDimension
from tlc.reports import Error
from tlc.torch._autocast import autocast_operands


def conv(
    x: Tensor,
    w: Tensor,
    stride: PerDimension = 1,
    padding: Padding = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
) -> Tensor:
    """`tlc.ops.conv` of x [N, *space, G * C] and w [G * K, *filter, C], with autograd."""
    rank = w.ndim - 2
    pairs = [
        entry if isinstance(entry, Sequence) else (entry, entry) for entry in _each("padding", padding, rank)
    ]
    if any(len(pair) != 2 for pair in pairs):
        raise Error(f"conv: an entry of padding is a number or a (left, right) pair, not {padding!r}")
    return _conv(
        x,
        w,
        _integers("stride", _each("stride", stride, rank), 1),
        _integers("padding", [side for pair in pairs for side in pair], 0),
        _integers("dilation", _each("dilation", dilation, rank), 1),
        *_integers("groups", [groups], 1),
    )


def _each(name: str, given: Any, rank: int) -> Sequence[Any]:
    if isinstance(given, Sequence) and len(given) != rank:
        raise Error(f"conv: {name} needs an entry for each of {rank} dimensions, but it is {given!r}")
    return given if isinstance(given, Sequence) else [given] * rank


def _integers(name: str, values: Sequence[Any], least: int) -> list[int]:
    """A custom op takes nothing else, and its shapes are worked out before `tlc.ops` checks them."""
    for value in values:
        if not hasattr(value, "__index__") or value < least:
            raise Error(f"conv: {name} takes integers of at least {least}, not {value!r}")
    return [operator.index(value) for value in values]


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
    places = [
        torch.sym_max((size + sum(pad) - gap * (taps - 1) - 1) // step + 1, 0)
        for size, taps, step, pad, gap in zip(
            x.shape[1:], w.shape[1:-1], stride, _pairs(sides), dilation, strict=False
        )
    ]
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
autocast_operands("conv")
