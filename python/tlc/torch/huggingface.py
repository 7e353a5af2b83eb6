"""Hugging Face's models on tlc's kernels. Importing this module registers `attn_implementation="tlc"`."""

import inspect
import math
from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.loss.loss_utils import ForCausalLMLoss
from transformers.masking_utils import causal_mask_function, sdpa_mask
from transformers.pytorch_utils import Conv1D

from tlc import ops, quantization
from tlc.reports import Error
from tlc.torch import functional
from tlc.torch.layers import QuantizedLinear, in_fastest_order, is_eager

__all__ = ["swap"]

# A mask of this type is a causal one that only lists the keys that are no padding, in linear memory.
PADDING_TYPE = torch.uint8
SHORTEST_GROUP = 32


def _mask(
    *, q_length: int, kv_length: int, q_offset: Any = 0, kv_offset: int = 0, **others: Any
) -> Tensor | None:
    padding = others.get("attention_mask")
    do_ends_meet = isinstance(q_offset, int) and q_offset + q_length == kv_offset + kv_length
    is_plain = others.get("mask_function") is causal_mask_function and others.get(
        "allow_is_causal_skip", True
    )
    if is_plain and do_ends_meet and padding is not None and padding.shape[1] == kv_offset + kv_length:
        is_needed = torch.compiler.is_compiling() or not padding.all()
        if is_needed or 1 < q_length < kv_length:
            return padding[:, None, None, kv_offset:].to(PADDING_TYPE)
    return sdpa_mask(q_length=q_length, kv_length=kv_length, q_offset=q_offset, kv_offset=kv_offset, **others)


def _attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    position_bias: Tensor | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: object,
) -> tuple[Tensor, None]:
    if query.dtype == torch.float32 and not torch.is_autocast_enabled(query.device.type):
        raise Error(
            "tlc's attention takes 16-bit floats: load the model in bfloat16 or float16, or use autocast"
        )
    bias, causal = attention_mask, None
    if bias is None:
        is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
        causal = is_causal and query.shape[2] > 1
    elif bias.dtype == PADDING_TYPE:
        bias, causal = bias.bool(), "bottom_right"
    if bias is None:
        bias = position_bias
    elif position_bias is not None:
        bias = position_bias.where(bias, -math.inf) if bias.dtype == torch.bool else position_bias + bias
    # Only the custom op draws dropout's seed, and lays a result of several tokens out as the queries are.
    is_decoding = query.shape[2] == 1 and not dropout
    kernels = _kernels_for(query, key, value, bias, s_aux) if is_decoding else functional
    result = kernels.attention(
        query, key, value, causal or False, scaling, bias=bias, dropout=dropout, softcap=softcap, sinks=s_aux
    )
    return result.transpose(1, 2).contiguous(), None


AttentionInterface.register("tlc", _attention)
AttentionMaskInterface.register("tlc", _mask)


def _kernels_for(*tensors: Tensor | None) -> Any:
    """`tlc.ops` for a plain eager call, else the custom ops, whose dispatch would slow generating down."""
    is_plain = all(x is None or is_eager(x) for x in tensors) and not torch._C._is_any_autocast_enabled()
    return ops if is_plain else functional


def _product(x: Tensor, weight: Tensor, is_transposed: bool, bias: Tensor | None) -> Tensor:
    rows = _kernels_for(x, weight, bias).matmul(
        x.reshape(-1, x.shape[-1]), weight, False, is_transposed, bias=bias
    )
    return rows.view(*x.shape[:-1], rows.shape[-1])


# A layer takes one of these classes in place. So it keeps its hooks, and trainers and adapters still know it.


class Linear(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return _product(x, self.weight, True, self.bias)


class TransposedLinear(Conv1D):
    def forward(self, x: Tensor) -> Tensor:
        return _product(x, self.weight, False, self.bias)


class LayerNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return _kernels_for(x, self.weight, self.bias).layer_norm(x, self.weight, self.bias, self.eps)


class RMSNorm(nn.Module):
    eps: float
    offset: int  # Some models store the weight less 1.

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.float() + self.offset if self.offset else self.weight
        return _kernels_for(x, weight).rms_norm(x, weight, self.eps)


LINEAR_CLASSES = {
    nn.Linear: Linear,
    Linear: Linear,
    Conv1D: TransposedLinear,
    TransposedLinear: TransposedLinear,
}


def _swap_if_norm(layer: nn.Module) -> None:
    """Each model has a class of its own for its RMS norm, so a probe tells what that computes."""
    weight, eps = (
        getattr(layer, "weight", None),
        getattr(layer, "variance_epsilon", getattr(layer, "eps", None)),
    )
    if weight is None or weight.ndim != 1 or eps is None or isinstance(layer, RMSNorm):
        return
    if type(layer) is nn.LayerNorm and layer.bias is not None:
        layer.__class__ = LayerNorm
    if not type(layer).__name__.endswith("RMSNorm") or len(list(layer.parameters())) != 1:
        return
    if list(inspect.signature(layer.forward).parameters)[1:]:  # It takes a gate too.
        return
    x = torch.linspace(1, 2, len(weight), device="cpu")[None]
    got = torch.func.functional_call(layer, {"weight": x[0]}, x)
    for offset in 0, 1:
        if torch.allclose(got, nn.functional.rms_norm(x, weight.shape, x[0] + offset, eps), 1e-4):
            layer.__class__, layer.eps, layer.offset = RMSNorm, eps, offset


def _causal_loss(
    logits: Tensor,
    labels: Tensor,
    vocab_size: int,
    num_items_in_batch: Tensor | int | None = None,
    ignore_index: int = -100,
    shift_labels: Tensor | None = None,
    **_: object,
) -> Tensor:
    if shift_labels is None:
        shift_labels = nn.functional.pad(labels[..., 1:], (0, 1), value=ignore_index)
    reduction = "mean" if num_items_in_batch is None else "sum"
    loss = functional.cross_entropy(
        logits.view(-1, vocab_size), shift_labels.flatten().to(logits.device), ignore_index, reduction
    )
    return loss if num_items_in_batch is None else loss / num_items_in_batch


def _imported(
    name: str, checkpoint: Mapping[str, Tensor], config: Mapping[str, Any]
) -> quantization.Quantized:
    parts = checkpoint[f"{name}.qweight"], checkpoint[f"{name}.qzeros"], checkpoint[f"{name}.scales"]
    method, layout = config.get("quant_method"), config.get("checkpoint_format", config.get("version"))
    if method == "awq" and str(layout or "gemm").lower() == "gemm":
        return quantization.from_awq(*parts)
    if method == "gptq" and layout in (None, "gptq", "gptq_v2"):
        version = 2 if layout == "gptq_v2" else 1
        return quantization.from_gptq(
            *parts, checkpoint.get(f"{name}.g_idx"), config["bits"], version, config.get("group_size")
        )
    raise Error(f"swap takes GPTQ, or AWQ's GEMM, but quant_method is {method!r} and the format {layout!r}")


def _quantized(layer: nn.Module, dtype: str, group_size: int, zero_point: bool) -> quantization.Quantized:
    weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
    if dtype in quantization.BLOCK_FORMATS:
        return quantization.quantize(weight, dtype, group_size)  # They have no zero points.
    size = math.gcd(group_size, weight.shape[1])
    return quantization.quantize(
        weight, dtype, size if size >= min(group_size, SHORTEST_GROUP) else "channel", zero_point
    )


def swap(
    model: Any,
    quantize: str | None = None,
    group_size: int = 128,
    zero_point: bool = True,
    *,
    checkpoint: Mapping[str, Tensor] | None = None,
    config: Mapping[str, Any] | None = None,
    keep: Collection[str] = ("lm_head",),
    linear: bool = True,
) -> Any:
    """Moves a model's attention, norms, linear layers and loss to tlc, in place, and returns it.

    `quantize` names a type of codes for the linear layers, but for those in `keep`. Or `checkpoint` holds
    all the tensors of a model that GPTQ or AWQ quantized, and `config` its `quantization_config`.
    Without `linear`, the linear layers that are not quantized stay PyTorch's.
    """
    if (checkpoint is None) != (config is None) or (checkpoint is not None and quantize):
        raise Error("swap takes either 'quantize', or both 'checkpoint' and 'config'")
    replacements: dict[str, nn.Module] = {}
    for name, layer in model.named_modules():
        if type(layer) not in LINEAR_CLASSES:
            continue
        bias = layer.bias
        if checkpoint is not None and config is not None and f"{name}.qweight" in checkpoint:
            weights, bias = _imported(name, checkpoint, config), checkpoint.get(f"{name}.bias")
        elif quantize and name not in keep:
            weights = _quantized(layer, quantize, group_size, zero_point)
        else:
            continue
        replacements[name] = QuantizedLinear(in_fastest_order(weights), bias).to(layer.weight.device)
    if checkpoint is not None:
        _load_the_rest(model, checkpoint, replacements)

    for name, layer in replacements.items():
        model.set_submodule(name, layer.train(model.training))
    for layer in model.modules():
        if linear and type(layer) in LINEAR_CLASSES:
            layer.__class__ = LINEAR_CLASSES[type(layer)]
        _swap_if_norm(layer)
    model.set_attn_implementation("tlc")
    if model.can_generate() and model.loss_function is ForCausalLMLoss:
        model.loss_function = _causal_loss
    return model


def _load_the_rest(model: nn.Module, checkpoint: Mapping[str, Tensor], packed: Collection[str]) -> None:
    """Loads the tensors that are not quantized. A tied weight need be stored under only one of its names."""
    named = dict(model.named_parameters(remove_duplicate=False))
    loaded = {id(named[name]) for name in named.keys() & checkpoint.keys()}
    for name, parameter in named.items():
        if id(parameter) not in loaded and name.rpartition(".")[0] not in packed:
            raise Error(f"the checkpoint has no tensor '{name}'")
    model.load_state_dict(checkpoint, strict=False)
