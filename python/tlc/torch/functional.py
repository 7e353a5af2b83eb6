"""The functions of `tlc.ops` as custom ops. Convolution has a gradient; the others are for inference."""

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.torch._attention import attention as attention
from tlc.torch._attention import varlen_attention as varlen_attention
from tlc.torch._convolution import conv as conv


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


for _op in softmax, rms_norm, layer_norm:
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
