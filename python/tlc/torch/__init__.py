"""tlc in PyTorch: custom ops, layers and packed tensors for `torch.compile` and `torch.export`."""

from tlc.torch._grouped import grouped_matmul
from tlc.torch.custom import custom_op
from tlc.torch.functional import (
    add_layer_norm,
    add_rms_norm,
    attention,
    conv,
    cross_entropy,
    layer_norm,
    linear_cross_entropy,
    matmul,
    rms_norm,
    rotary,
    softmax,
    swiglu,
    varlen_attention,
)
from tlc.torch.layers import BitLinear, QuantizedLinear
from tlc.torch.packed import PackedTensor

__all__ = [
    "BitLinear",
    "PackedTensor",
    "QuantizedLinear",
    "add_layer_norm",
    "add_rms_norm",
    "attention",
    "conv",
    "cross_entropy",
    "custom_op",
    "grouped_matmul",
    "layer_norm",
    "linear_cross_entropy",
    "matmul",
    "rms_norm",
    "rotary",
    "softmax",
    "swiglu",
    "varlen_attention",
]
