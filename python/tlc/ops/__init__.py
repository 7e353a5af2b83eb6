"""The shipped kernels, for tensors of any framework. Each picks its own tiles; keywords override them.

These are declarations. The plans are in the C++ library, under ops/.
"""

from collections.abc import Callable, Sequence
from typing import Any

from tlc.ops._attention import (
    attention,
    attention_backward,
    mla_decode,
    paged_attention,
    varlen_attention,
    varlen_attention_backward,
)
from tlc.ops._experts import (
    apply_experts,
    apply_experts_backward,
    grouped_matmul,
    grouped_matmul_backward_data,
    grouped_matmul_backward_weight,
    grouped_scaled_matmul,
    moe,
    quantize_blocks,
    quantize_fp8,
    route,
    route_backward,
    scaled_matmul,
)
from tlc.ops._operation import operation
from tlc.ops._quantized import bitnet_linear, grouped_quantized_matmul, int_matmul, quantized_matmul
from tlc.ops._training import (
    add_layer_norm,
    add_rms_norm,
    cross_entropy,
    cross_entropy_backward,
    layer_norm_backward,
    linear_cross_entropy,
    linear_cross_entropy_backward,
    rms_norm_backward,
    rotary,
    rotary_backward,
    softmax_backward,
    swiglu,
    swiglu_backward,
)
from tlc.quantization import quantize

__all__ = [
    "add_layer_norm",
    "add_rms_norm",
    "apply_experts",
    "apply_experts_backward",
    "attention",
    "attention_backward",
    "bitnet_linear",
    "conv",
    "conv_backward_data",
    "conv_backward_weight",
    "cross_entropy",
    "cross_entropy_backward",
    "grouped_matmul",
    "grouped_matmul_backward_data",
    "grouped_matmul_backward_weight",
    "grouped_quantized_matmul",
    "grouped_scaled_matmul",
    "int_matmul",
    "layer_norm",
    "layer_norm_backward",
    "linear_cross_entropy",
    "linear_cross_entropy_backward",
    "matmul",
    "mla_decode",
    "moe",
    "paged_attention",
    "quantize",
    "quantize_blocks",
    "quantize_fp8",
    "quantized_matmul",
    "rms_norm",
    "rms_norm_backward",
    "rotary",
    "rotary_backward",
    "route",
    "route_backward",
    "scaled_matmul",
    "softmax",
    "softmax_backward",
    "sparse_compress",
    "sparse_matmul",
    "swiglu",
    "swiglu_backward",
    "varlen_attention",
    "varlen_attention_backward",
]

PerDimension = int | Sequence[int]
Padding = int | Sequence[int | Sequence[int]]

QUARTERS = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
BYTES = ("int8", "uint8")
SPARSE = ("float16", "bfloat16", *QUARTERS, *BYTES)
DENSE = (*SPARSE, "float32", "float64")


def product_type(dtype: str) -> str:
    return "int32" if dtype in BYTES else "bfloat16" if dtype in QUARTERS else dtype


@operation
def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    out_dtype: object = None,
    target: str | None = None,
    promote: bool = False,
    bias: Any = None,
    activation: str | None = None,
    epilogue: Callable[..., Any] | None = None,
    extras: Sequence[Any] = (),
    **parameters: object,
) -> Any:
    """The product of two matrices or batches of them, which broadcast as in NumPy.

    By default 8-bit integers give int32, and 8-bit floats bfloat16. Hopper sums the latter with fewer bits
    than float32 has; `promote` adds each tile's sum into a true float32 total, at some cost in speed.

    A `bias` is added to each row, and then the `activation` is applied: relu, silu, gelu or gelu_tanh. Last
    comes `epilogue(value, row, column, *extras)`, a function in the tile language of tensors and numbers.
    """


@operation
def sparse_compress(a: Any, target: str | None = None) -> Any:
    """The values and metadata of a matrix that has at most two nonzeros in each four along a row.

    It waits for the kernel, in order to refuse any other matrix.
    """


@operation
def sparse_matmul(
    values: Any,
    metadata: Any,
    b: Any,
    transpose_b: bool = False,
    out_dtype: object = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The product of the matrix that `sparse_compress` was given, and b."""


@operation
def softmax(x: Any, target: str | None = None, **parameters: object) -> Any:
    """Over the last dimension."""


@operation
def rms_norm(x: Any, weight: Any, eps: float = 1e-6, target: str | None = None, **parameters: object) -> Any:
    """x / sqrt(mean(x^2) + eps) * weight, over the last dimension."""


@operation
def layer_norm(
    x: Any, weight: Any, bias: Any, eps: float = 1e-5, target: str | None = None, **parameters: object
) -> Any:
    """(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias, over the last dimension."""


@operation
def conv(
    x: Any,
    w: Any,
    stride: PerDimension = 1,
    padding: Padding = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
    out_dtype: object = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """x [N, *space, G * C] and w [G * K, *filter, C] give [N, *places, G * K], in 1 to 3 dimensions.

    `padding` is a number, or for each dimension a number or a (left, right) pair. An image that comes as
    [N, *space, G, channels] may have its groups anywhere in memory.
    """


@operation
def conv_backward_data(
    dy: Any,
    w: Any,
    input_shape: PerDimension,
    stride: PerDimension = 1,
    padding: Padding = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
    out_dtype: object = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradient of `conv`'s x, whose spatial sizes are `input_shape`."""


@operation
def conv_backward_weight(
    dy: Any,
    x: Any,
    filter_shape: PerDimension,
    stride: PerDimension = 1,
    padding: Padding = 0,
    dilation: PerDimension = 1,
    groups: int = 1,
    deterministic: bool = True,
    out_dtype: object = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradient of `conv`'s w, whose spatial sizes are `filter_shape`.

    Several blocks share each sum. Unless it is `deterministic`, they may add their parts by atomics, in any
    order, which takes less scratch.
    """
