"""`tlc.ops.grouped_matmul` as a custom op, with its gradients."""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.torch._autocast import autocast_operands


@custom_op("tlc::grouped_matmul", mutates_args=())
def grouped_matmul(a: Tensor, w: Tensor, ends: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    return ops.grouped_matmul(a, w, ends, out_dtype)


@grouped_matmul.register_fake
def _product(a: Tensor, w: Tensor, ends: Tensor, out_dtype: torch.dtype | None = None) -> Tensor:
    return a.new_empty((a.shape[0], w.shape[-1]), dtype=out_dtype)


@custom_op("tlc::grouped_matmul_backward_weight", mutates_args=())
def _backward_weight(dy: Tensor, a: Tensor, ends: Tensor) -> Tensor:
    return ops.grouped_matmul_backward_weight(dy, a, ends)


@_backward_weight.register_fake
def _weight_gradient(dy: Tensor, a: Tensor, ends: Tensor) -> Tensor:
    return a.new_empty((ends.shape[0], a.shape[-1], dy.shape[-1]))


def _keep_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:3])


def _gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    a, w, ends = ctx.saved_tensors
    dy = dy.to(a.dtype)
    da = dw = None
    if ctx.needs_input_grad[0]:
        da = grouped_matmul(dy, w.mT, ends)
    if ctx.needs_input_grad[1]:
        # Autograd keeps a gradient without copying it if it has its parameter's strides.
        dw = _backward_weight(a, dy, ends).mT if w.stride(1) == 1 else _backward_weight(dy, a, ends)
    return da, dw, None, None


grouped_matmul.register_autograd(_gradients, setup_context=_keep_operands)
autocast_operands("grouped_matmul")
