"""tlc in PyTorch: custom ops, layers and packed tensors for `torch.compile` and `torch.export`."""

from tlc.torch._attention import mla_decode, paged_attention
from tlc.torch._experts import apply_experts, grouped_scaled_matmul, moe, quantize_fp8, route, scaled_matmul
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
    "apply_experts",
    "attention",
    "conv",
    "cross_entropy",
    "custom_op",
    "grouped_matmul",
    "grouped_scaled_matmul",
    "layer_norm",
    "linear_cross_entropy",
    "matmul",
    "mla_decode",
    "moe",
    "paged_attention",
    "quantize_fp8",
    "rms_norm",
    "rotary",
    "route",
    "scaled_matmul",
    "softmax",
    "swiglu",
    "varlen_attention",
]
