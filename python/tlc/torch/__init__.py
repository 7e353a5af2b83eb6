"""tlc in PyTorch: custom ops, layers and packed tensors for `torch.compile` and `torch.export`."""

from tlc.torch._grouped import grouped_matmul
from tlc.torch.custom import custom_op
from tlc.torch.functional import attention, conv, layer_norm, matmul, rms_norm, softmax, varlen_attention
from tlc.torch.layers import BitLinear, QuantizedLinear
from tlc.torch.packed import PackedTensor

__all__ = [
    "BitLinear",
    "PackedTensor",
    "QuantizedLinear",
    "attention",
    "conv",
    "custom_op",
    "grouped_matmul",
    "layer_norm",
    "matmul",
    "rms_norm",
    "softmax",
    "varlen_attention",
]
