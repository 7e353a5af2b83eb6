"""The ops whose weights are packed, and stay so in device memory."""

from typing import Any

from tlc.ops._operation import operation
from tlc.quantization import Quantized
from tlc.reports import Error

CODES = ("int2", "int4", *(f"uint{bits}" for bits in range(1, 8)))


@operation
def int_matmul(
    a: Any,
    w: Any,
    a_dtype: str,
    w_dtype: str,
    k: int | None = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The exact product of packed a [M, K] and the transpose of packed w [N, K], as int32 [M, N].

    K is as much as both rows hold, which is right if their spare bits are 0. Otherwise give it as `k`.
    """


@operation
def quantized_matmul(
    x: Any, quantized: Quantized, target: str | None = None, bias: Any = None, **parameters: object
) -> Any:
    """x [..., K] times the weights' transpose [K, N], plus any bias. Each weight is rounded to x's type."""


@operation
def grouped_quantized_matmul(
    x: Any, quantized: Quantized, ends: Any, bias: Any = None, target: str | None = None, **parameters: object
) -> Any:
    """`quantized_matmul` for groups of the rows of x [M, K], as in `grouped_matmul`.

    The weights are block-scaled, and [groups * N, K]: one group after another. `bias` is [groups, N].
    """


@operation
def bitnet_linear(
    x: Any,
    quantized: Quantized,
    bias: Any = None,
    activation_bits: int = 8,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """Quantizes each token of x [..., K], multiplies exactly by the weights' transpose, scales, adds bias.

    8 bits are those of BitNet b1.58, and 4 those of a4.8.
    """


# The functions of `tlc.quantization` call these three for tensors on a GPU.


@operation
def quantize(
    w: Any,
    dtype: str,
    group_size: int | str = 128,
    zero_point: bool = False,
    target: str | None = None,
    round_up: bool = False,
) -> Any:
    """The codes and the scales, then any zero points and offsets, or NVFP4's tensor scale."""


@operation
def ternarize(w: Any, target: str | None = None) -> Any:
    """The codes and the scales."""


@operation
def interleave(quantized: Quantized, target: str | None = None) -> Any:
    """The new codes."""


def check_bitnet_weights(quantized: Quantized) -> None:
    """Lets a layer refuse, when it is built, what `bitnet_linear` would refuse at its first call."""
    parts = quantized.zeros, quantized.order, quantized.offsets
    extras = quantized.interleaved or any(part is not None for part in parts)
    if extras or quantized.dtype not in ("int2", "int4") or quantized.group_size != quantized.columns:
        raise Error(
            "bitnet_linear needs int2 or int4 weights with one scale a row, no zero points or offsets "
            "and their plain order, as ternarize and from_bitnet give"
        )
