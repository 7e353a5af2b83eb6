"""Linear layers whose weights stay packed. They are for inference."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.ops._quantized import check_bitnet_weights
from tlc.quantization import Quantized, quantize, ternarize
from tlc.reports import Error
from tlc.torch._autocast import autocast_operands


@custom_op("tlc::quantized_matmul", mutates_args=())
def _quantized_matmul(
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None,
    order: Tensor | None,
    dtype: str,
    columns: int,
    offsets: Tensor | None = None,
    group_length: int | None = None,
    bias: Tensor | None = None,
    tensor_scale: Tensor | None = None,
) -> Tensor:
    interleaved = codes.dtype == torch.int32
    weights = Quantized(
        dtype, columns, codes, scales, zeros, order, interleaved, offsets, group_length, tensor_scale
    )
    return ops.quantized_matmul(x, weights, bias=bias)


@custom_op("tlc::bitnet_linear", mutates_args=())
def _bitnet_linear(
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    bias: Tensor | None,
    dtype: str,
    columns: int,
    activation_bits: int,
) -> Tensor:
    return ops.bitnet_linear(x, Quantized(dtype, columns, codes, scales), bias, activation_bits)


for _op in _quantized_matmul, _bitnet_linear:
    _op.register_fake(lambda x, codes, *others: x.new_empty((*x.shape[:-1], codes.shape[0])))
autocast_operands("quantized_matmul", 1, [torch.float32])


def is_eager(x: Tensor) -> bool:
    """Whether nothing traces, transforms or differentiates the call.

    It can then skip PyTorch's dispatcher, which takes the host longer than all the rest.
    """
    return (
        not torch.compiler.is_compiling()
        and type(x) in (Tensor, torch.nn.Parameter)
        and not x.is_meta
        and not (x.requires_grad and torch.is_grad_enabled())
        and not torch._C._len_torch_dispatch_stack()
        and not torch._C._are_functorch_transforms_active()
        and not torch._C._is_tracing()
    )


def in_fastest_order(weights: Quantized) -> Quantized:
    """Interleaves codes of 2 or 4 bits. The other widths have only their plain order."""
    return weights.interleave() if weights.dtype[-1] in "24" else weights


class _PackedLinear(torch.nn.Module):
    """The buffer of codes is named for their format, so that a state dict of another is refused."""

    _version = 2
    tensor_scale: Any

    def __init__(self, weights: Quantized, bias: Tensor | None = None) -> None:
        super().__init__()
        self.out_features, self.in_features = weights.shape
        self.code_type = weights.dtype
        if bias is not None and tuple(bias.shape) != (self.out_features,):
            raise Error(f"the bias must be ({self.out_features},), not {tuple(bias.shape)}")
        # The shape of the scales tells the length of equal groups only.
        self.group_length = weights.group_length if weights.columns % weights.group_size else None
        self._codes = f"codes_{weights.dtype}{'_interleaved' if weights.interleaved else ''}"
        self._codes += f"_groups_of_{self.group_length}" if self.group_length else ""
        parts = {
            self._codes: weights.codes,
            "scales": weights.scales,
            "zeros": weights.zeros,
            "order": weights.order,
            "offsets": weights.offsets,
            "tensor_scale": weights.tensor_scale,
        }
        for name, part in (parts | {"bias": bias}).items():
            self.register_buffer(name, None if part is None else torch.as_tensor(part).detach())

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A layer that an earlier release pickled has no group length, offsets or tensor scale."""
        super().__setstate__({"group_length": None} | state)
        self._buffers.setdefault("offsets", None)
        self._buffers.setdefault("tensor_scale", None)

    def _apply(self, fn: Any, recurse: bool = True) -> Self:
        """NVFP4's tensor scale stays float32 when a model changes its type: float16 could not hold it."""
        scale = self.tensor_scale
        super()._apply(fn, recurse)
        if scale is not None and self.tensor_scale.dtype != scale.dtype:
            self.tensor_scale = scale.to(self.tensor_scale.device)
        return self

    def _load_from_state_dict(
        self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *others: Any
    ) -> None:
        # Version 1 has no offsets, even for the one-bit weights that now come with them.
        if metadata.get("version", 1) == 1 and self.offsets is not None and prefix + self._codes in state:
            state.setdefault(prefix + "offsets", torch.zeros_like(self.offsets))
        super()._load_from_state_dict(state, prefix, metadata, *others)

    @property
    def codes(self) -> Tensor:
        return getattr(self, self._codes)

    @property
    def weights(self) -> Quantized:
        return self._weights_among(self._tensors())

    def _weights_among(self, tensors: dict[str, Any]) -> Quantized:
        return Quantized(
            self.code_type,
            self.in_features,
            tensors[self._codes],
            tensors["scales"],
            tensors["zeros"],
            tensors["order"],
            "_interleaved" in self._codes,
            tensors["offsets"],
            self.group_length,
            tensors["tensor_scale"],
        )

    def _tensors(self) -> dict[str, Any]:
        """The buffers and parameters. Looking each up as an attribute would take a microsecond."""
        return self._buffers | self._parameters

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {self.code_type}, bias={self.bias is not None}"


class QuantizedLinear(_PackedLinear):
    """`nn.Linear` for float16 or bfloat16 inputs, with weights from `tlc.quantization`."""

    @classmethod
    def from_linear(
        cls,
        linear: torch.nn.Linear,
        dtype: str = "uint4",
        group_size: int | str = 128,
        zero_point: bool = False,
    ) -> Self:
        return cls(in_fastest_order(quantize(linear.weight, dtype, group_size, zero_point)), linear.bias)

    def forward(self, x: Tensor) -> Tensor:
        if is_eager(x):
            if x.dtype == torch.float32 and torch.is_autocast_enabled(x.device.type):
                x = x.to(torch.get_autocast_dtype(x.device.type))
            tensors = self._tensors()
            return ops.quantized_matmul(x, self._weights_among(tensors), None, tensors["bias"])
        return _quantized_matmul(
            x,
            self.codes,
            self.scales,
            self.zeros,
            self.order,
            self.code_type,
            self.in_features,
            self.offsets,
            self.group_length,
            self.bias,
            self.tensor_scale,
        )


class BitLinear(_PackedLinear):
    """BitNet's layer: ternary weights, and each token quantized to `activation_bits`."""

    def __init__(self, weights: Quantized, bias: Tensor | None = None, activation_bits: int = 8) -> None:
        check_bitnet_weights(weights)
        super().__init__(weights, bias)
        self.activation_bits = activation_bits

    @classmethod
    def from_linear(cls, linear: torch.nn.Linear, activation_bits: int = 8) -> Self:
        return cls(ternarize(linear.weight), linear.bias, activation_bits)

    def forward(self, x: Tensor) -> Tensor:
        if is_eager(x):
            tensors = self._tensors()
            return ops.bitnet_linear(x, self._weights_among(tensors), tensors["bias"], self.activation_bits)
        return _bitnet_linear(
            x, self.codes, self.scales, self.bias, self.code_type, self.in_features, self.activation_bits
        )
