"""`tlc.ops.matmul` as a custom op, with its gradients."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.torch._autocast import autocast_operands

# Each takes the gradient of the activation's result, and its argument.
ACTIVATION_GRADIENTS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "relu": lambda dy, x: torch.ops.aten.threshold_backward(dy, x, 0),
    "silu": torch.ops.aten.silu_backward,
    "gelu": torch.ops.aten.gelu_backward,
    "gelu_tanh": functools.partial(torch.ops.aten.gelu_backward, approximate="tanh"),
}


@custom_op("tlc::matmul", mutates_args=())
def matmul(
    a: Tensor,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: torch.dtype | None = None,
    promote: bool = False,
    bias: Tensor | None = None,
    activation: str | None = None,
) -> Tensor:
    return ops.matmul(a, b, transpose_a, transpose_b, out_dtype, None, promote, bias, activation)


def _product_type(x: Tensor) -> torch.dtype:
    return getattr(torch, ops.product_type(str(x.dtype).removeprefix("torch.")))


@matmul.register_fake
def _result(
    a: Tensor,
    b: Tensor,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: torch.dtype | None = None,
    *others: object,
) -> Tensor:
    leading = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, columns = a.shape[-1 if transpose_a else -2], b.shape[-2 if transpose_b else -1]
    return a.new_empty((*leading, rows, columns), dtype=out_dtype or _product_type(a))


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, ctx.transpose_a, ctx.transpose_b, _, _, bias, ctx.activation = inputs
    # relu's result shows where its argument was positive. Any other's argument is computed again.
    ctx.save_for_backward(a, b, bias, output if ctx.activation == "relu" else None)


def _summed_product(left: Tensor, right: Tensor, like: Tensor) -> Tensor:
    """left @ right, summed over the dimensions of the batch along which `like` was repeated.

    Those join the product's inner dimension, so their terms are summed before any rounding, and never stored.
    """
    rank = max(left.ndim, right.ndim)
    batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    own = (1,) * (rank - like.ndim) + like.shape[:-2]
    summed = [d for d in range(rank - 2) if own[d] != batch[d]]
    kept = [d for d in range(rank - 2) if d not in summed]

    def stacked(x: Tensor) -> Tensor:
        by_depth = x.expand(*batch, -1, -1).permute(*kept, *summed, -2, -1)
        return by_depth.flatten(len(kept), -2)

    return matmul(stacked(left.mT), stacked(right), transpose_a=True).view(like.shape)


def _gradients(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
    a, b, bias, output = ctx.saved_tensors
    dtype = _product_type(a)  # The gradients of 8-bit floats are taken in bfloat16.
    a, b, dy = a.to(dtype), b.to(dtype), dy.to(dtype)
    left, right = a.mT if ctx.transpose_a else a, b.mT if ctx.transpose_b else b
    if ctx.activation:
        argument = matmul(left, right, bias=bias) if output is None else output.to(dtype)
        dy = ACTIVATION_GRADIENTS[ctx.activation](dy, argument)
    da = db = dbias = None
    if ctx.needs_input_grad[0]:
        da = _summed_product(right, dy.mT, a) if ctx.transpose_a else _summed_product(dy, right.mT, a)
    if ctx.needs_input_grad[1]:
        db = _summed_product(dy.mT, left, b) if ctx.transpose_b else _summed_product(left.mT, dy, b)
    if bias is not None and ctx.needs_input_grad[6]:
        dbias = dy.flatten(0, -2).sum(0, dtype=torch.promote_types(dtype, bias.dtype))
    return da, db, None, None, None, None, dbias, None


matmul.register_autograd(_gradients, setup_context=_keep)
autocast_operands("matmul")
