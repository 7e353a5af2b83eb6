"""The expert layer and block-scaled 8-bit floats as custom ops. The layer has its gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.arithmetic import cdiv
from tlc.torch._autocast import autocast_operands
from tlc.torch._shapes import like

SCALE_BLOCK = 128


def moe(
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
    logits: Tensor,
    top: int = 2,
    renormalize: bool = True,
    activation: str = "silu",
) -> Tensor:
    return apply_experts(x, gate, up, down, *route(logits, top, renormalize), activation)


def route(logits: Tensor, top: int = 2, renormalize: bool = True) -> tuple[Tensor, Tensor]:
    weights, indices = _route(logits, top, renormalize)
    return indices, weights


@custom_op("tlc::route", mutates_args=())
def _route(logits: Tensor, top: int, renormalize: bool) -> tuple[Tensor, Tensor]:
    """The weights come first, as from `torch.topk`."""
    return ops.route(logits, top, renormalize)[::-1]


@_route.register_fake
def _choices(logits: Tensor, top: int, renormalize: bool) -> tuple[Tensor, Tensor]:
    shape = logits.shape[0], top
    return logits.new_empty(shape, dtype=torch.float32), logits.new_empty(shape, dtype=torch.int32)


@custom_op("tlc::route_backward", mutates_args=())
def _route_backward(dweights: Tensor, logits: Tensor, indices: Tensor, renormalize: bool) -> Tensor:
    return ops.route_backward(dweights, logits, indices, renormalize)


def _keep_choices(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    logits, _, ctx.renormalize = inputs
    ctx.save_for_backward(logits, output[1])


def _route_gradients(ctx: Any, dweights: Tensor, dindices: Tensor) -> tuple[Tensor | None, ...]:
    return _route_backward(dweights, *ctx.saved_tensors, ctx.renormalize), None, None


_route_backward.register_fake(lambda dweights, logits, *others: like(logits))
_route.register_autograd(_route_gradients, setup_context=_keep_choices)


@custom_op("tlc::apply_experts", mutates_args=())
def apply_experts(
    x: Tensor,
    gate: Tensor,
    up: Tensor,
    down: Tensor,
    indices: Tensor,
    weights: Tensor,
    activation: str = "silu",
) -> Tensor:
    return ops.apply_experts(x, gate, up, down, indices, weights, activation)


@custom_op("tlc::apply_experts_backward", mutates_args=())
def _experts_backward(dy: Tensor, operands: list[Tensor], activation: str) -> list[Tensor]:
    x, gate, up, down, indices, weights = operands
    return list(ops.apply_experts_backward(dy, x, gate, up, down, indices, weights, activation))


def _keep_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *operands, ctx.activation = inputs
    ctx.save_for_backward(*operands)


def _expert_gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    *gradients, dweights = _experts_backward(dy, list(ctx.saved_tensors), ctx.activation)
    return *gradients, None, dweights, None


apply_experts.register_fake(lambda x, *others: like(x))
_experts_backward.register_fake(lambda dy, operands, _: [like(x) for x in (*operands[:4], operands[5])])
apply_experts.register_autograd(_expert_gradients, setup_context=_keep_operands)
autocast_operands("apply_experts", count=4)


@custom_op("tlc::quantize_fp8", mutates_args=())
def quantize_fp8(
    x: Tensor, block_rows: int = 1, out_dtype: torch.dtype | None = None
) -> tuple[Tensor, Tensor]:
    return ops.quantize_fp8(x, block_rows, out_dtype)


@quantize_fp8.register_fake
def _codes(x: Tensor, block_rows: int = 1, out_dtype: torch.dtype | None = None) -> tuple[Tensor, Tensor]:
    *batch, rows, columns = x.shape
    return (
        x.new_empty(x.shape, dtype=out_dtype or torch.float8_e4m3fn),
        x.new_empty((*batch, cdiv(rows, block_rows), cdiv(columns, SCALE_BLOCK)), dtype=torch.float32),
    )


@custom_op("tlc::scaled_matmul", mutates_args=())
def scaled_matmul(
    a: Tensor,
    a_scales: Tensor,
    w: Tensor,
    w_scales: Tensor,
    out_dtype: torch.dtype | None = None,
    a_format: str | None = None,
    w_format: str | None = None,
    a_tensor_scale: Tensor | None = None,
    w_tensor_scale: Tensor | None = None,
) -> Tensor:
    formats = a_format, w_format, a_tensor_scale, w_tensor_scale
    return ops.scaled_matmul(a, a_scales, w, w_scales, out_dtype, None, *formats)


@scaled_matmul.register_fake
def _product(
    a: Tensor, a_scales: Tensor, w: Tensor, w_scales: Tensor, out_dtype: torch.dtype | None = None, *_: Any
) -> Tensor:
    return a.new_empty((a.shape[0], w.shape[-1]), dtype=out_dtype or torch.bfloat16)


@custom_op("tlc::grouped_scaled_matmul", mutates_args=())
def grouped_scaled_matmul(
    a: Tensor,
    a_scales: Tensor,
    w: Tensor,
    w_scales: Tensor,
    ends: Tensor,
    out_dtype: torch.dtype | None = None,
    a_format: str | None = None,
    w_format: str | None = None,
    a_tensor_scale: Tensor | None = None,
    w_tensor_scale: Tensor | None = None,
) -> Tensor:
    formats = a_format, w_format, a_tensor_scale, w_tensor_scale
    return ops.grouped_scaled_matmul(a, a_scales, w, w_scales, ends, out_dtype, None, *formats)


grouped_scaled_matmul.register_fake(
    lambda a, a_scales, w, w_scales, ends, *others: _product(a, a_scales, w, w_scales, *others)
)
