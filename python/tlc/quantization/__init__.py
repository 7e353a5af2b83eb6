"""Matrices of weights that are held as narrow numbers and scales: making, importing and storing them.

Kernels quantize and interleave the tensors of a GPU. The rest is done on the host, and results go to the
framework and device of the input.
"""

import importlib
import os
import warnings
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from tlc import _native
from tlc._runtime.packing import bit_order, detached, from_host, integer, is_on_gpu, to_host
from tlc.arithmetic import next_power_of_2
from tlc.quantization._torchao import fields_of
from tlc.reports import Error

BLOCK_FORMATS = ("mxfp8", "mxfp8_e5m2", "mxfp6", "mxfp6_e3m2", "mxfp4", "nvfp4")


@dataclass(frozen=True, eq=False)
class Quantized:
    """A matrix [N, K], whose rows are cut into groups.

    `w[n, order[k]] = (codes[n, k] - zeros[group, n]) * scales[group, n] + offsets[group, n]`

    `dtype` may also be one of `BLOCK_FORMATS`. Then the codes and the scales are uint8, the bytes of that
    format's floats, and `w[n, k] = codes[n, k] * scales[group, n] * tensor_scale[n]`.
    """

    dtype: str  # Of the codes.
    columns: int
    codes: Any  # uint8 [N, ceil(K * bits / 8)], as `tlc.pack` gives; int8 of int8; int32 once interleaved.
    scales: Any  # [groups, N]
    zeros: Any = None  # int8 [groups, N]. Without them zero is the middle code: 8 for uint4, 0 for int4.
    order: Any = None  # int32 [K]
    interleaved: bool = False
    offsets: Any = None  # Of the shape and type of `scales`.
    group_length: int | None = None  # Needed only if the last group is shorter than the others.
    tensor_scale: Any = None  # float32 [N], of NVFP4. Each row has a copy, so that matrices can be stacked.

    @property
    def shape(self) -> tuple[int, int]:
        return self.codes.shape[0], self.columns

    @property
    def group_size(self) -> int:
        """The number of columns in every group but the last."""
        if self.group_length is not None:
            return min(self.group_length, self.columns)
        return self.columns // int(self.scales.shape[0])

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self._parts())

    def to(self, like: Any) -> "Quantized":
        """A copy in the framework and on the device of the tensor `like`."""
        return _placed(self._on_host(), like)

    def interleave(self) -> "Quantized":
        """The same weights, in the order that `quantized_matmul` decodes fastest."""
        if self.dtype in BLOCK_FORMATS:
            return self
        if not self.interleaved and all(map(is_on_gpu, self._parts())):
            return replace(self, codes=_kernels().interleave(self), interleaved=True)
        return _placed(_native.interleave(self._on_host()), self.codes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As safetensors, with a format version and a checksum."""
        _native.save_quantized(self._on_host(), path)

    def _parts(self) -> list[Any]:
        parts = self.codes, self.scales, self.zeros, self.order, self.offsets, self.tensor_scale
        return [part for part in parts if part is not None]

    def _on_host(self) -> _native.Quantized:
        return _native.Quantized(
            str(self.dtype),
            integer(self.columns, "columns"),
            to_host(self.codes, "codes"),
            to_host(self.scales, "scales"),
            _optional(self.zeros, "zeros"),
            _optional(self.order, "order"),
            bool(self.interleaved),
            _optional(self.offsets, "offsets"),
            None if self.group_length is None else integer(self.group_length, "group_length"),
            _optional(self.tensor_scale, "tensor_scale"),
        )


def _kernels() -> ModuleType:
    """The ops that quantize on a GPU. They are imported late, since their module imports this one."""
    return importlib.import_module("tlc.ops._quantized")


def _optional(part: Any, label: str) -> _native.Array | None:
    return None if part is None else to_host(part, label)


def _placed(weights: _native.Quantized, like: Any) -> Quantized:
    names = "codes", "scales", "zeros", "order", "offsets", "tensor_scale"
    parts = {name: getattr(weights, name) for name in names}
    return Quantized(
        weights.dtype,
        weights.columns,
        interleaved=weights.interleaved,
        group_length=weights.group_length,
        **{name: from_host(part, like) for name, part in parts.items() if part is not None},
    )


def quantize(
    w: Any, dtype: str, group_size: int | str = 128, zero_point: bool = False, round_up: bool = False
) -> Quantized:
    """Rounds w [N, K] to the nearest codes. `group_size` divides K, or is "channel" or "tensor".

    Codes are symmetric about zero, or with `zero_point` reach from a group's least value to its greatest.
    With one bit, a weight becomes the mean magnitude of its group, with its own sign; or with `zero_point`,
    the nearer of two means: of the weights below the group's mean, and of those above.

    Each of `BLOCK_FORMATS` has its own size of groups. An MX format rounds its scales down, by OCP's rule, or
    with `round_up` so that no weight is clipped.
    """
    if group_size in ("channel", "tensor"):
        size = _native.PER_CHANNEL if group_size == "channel" else _native.PER_TENSOR
    elif isinstance(group_size, str) or (size := integer(group_size, "the group size")) <= 0:
        raise Error(f"the group size is a positive number, 'channel' or 'tensor', not {group_size!r}")
    if is_on_gpu(w):
        parts = _kernels().quantize(
            detached(w),
            str(dtype),
            size if size > 0 else group_size,
            bool(zero_point),
            round_up=bool(round_up),
        )
        if dtype in BLOCK_FORMATS:
            return Quantized(
                dtype, w.shape[1], parts[0], parts[1], tensor_scale=parts[2] if parts[2:] else None
            )
        zeros, offsets = parts[2] if zero_point else None, parts[-1] if str(dtype) == "uint1" else None
        return Quantized(str(dtype), w.shape[1], parts[0], parts[1], zeros, offsets=offsets)
    return _placed(_native.quantize(to_host(w, "w"), str(dtype), size, bool(zero_point), bool(round_up)), w)


def ternarize(w: Any) -> Quantized:
    """BitNet's weights: -1, 0 or 1 as int2, times the mean magnitude of w, or 1e-5 if that is more."""
    if is_on_gpu(w):
        codes, scales = _kernels().ternarize(detached(w))
        return Quantized("int2", w.shape[1], codes, scales)
    return _placed(_native.ternarize(to_host(w, "w")), w)


def dequantize(weights: Quantized) -> Any:
    """float32 [N, K]."""
    return from_host(_native.dequantize(weights._on_host()), weights.codes)


def load(path: str | os.PathLike[str], like: Any = None) -> Quantized:
    """What `save` wrote, in the framework and on the device of the tensor `like`; by default NumPy's."""
    return _placed(_native.load_quantized(path), like)


def from_gptq(
    qweight: Any,
    qzeros: Any,
    scales: Any,
    g_idx: Any = None,
    bits: int = 4,
    version: int = 1,
    group_size: int | None = None,
) -> Quantized:
    """Act-order layers need `g_idx`. `version` is 2 for the checkpoint format "gptq_v2".

    A short last group needs `g_idx` or the configuration's `group_size`, in which -1 means a whole row.
    """
    imported = _native.import_gptq(
        *_layer(qweight, qzeros, scales),
        _optional(g_idx, "g_idx"),
        integer(bits, "bits"),
        integer(version, "version"),
        None if group_size is None else integer(group_size, "group_size"),
    )
    weights = _placed(imported, qweight)
    size = weights.group_size
    if g_idx is None and group_size is None and size not in (weights.columns, next_power_of_2(size)):
        warnings.warn(
            f"from_gptq cut {weights.columns} columns into equal groups of {size}, which is no power of two; "
            "if the last group is short these weights are wrong, so give group_size or g_idx",
            stacklevel=2,
        )
    return weights


def from_awq(qweight: Any, qzeros: Any, scales: Any) -> Quantized:
    """A 4-bit layer in AWQ's GEMM format."""
    return _placed(_native.import_awq(*_layer(qweight, qzeros, scales)), qweight)


def _layer(qweight: Any, qzeros: Any, scales: Any) -> tuple[_native.Array, _native.Array, _native.Array]:
    return to_host(qweight, "qweight"), to_host(qzeros, "qzeros"), to_host(scales, "scales")


def from_bitnet(weight: Any, weight_scale: Any, linear_class: str) -> Quantized:
    """A Hugging Face layer. Its configuration gives `linear_class`: "bitlinear" or "autobitlinear"."""
    arrays = to_host(weight, "weight"), to_host(weight_scale, "weight_scale")
    return _placed(_native.import_bitnet(*arrays, str(linear_class)), weight)


def from_gpt_oss(blocks: Any, scales: Any) -> Quantized:
    """MXFP4 `*_blocks` [..., N, K / 32, 16] and their `*_scales`. Experts' rows follow each other."""
    return _placed(_native.import_gpt_oss(to_host(blocks, "blocks"), to_host(scales, "scales")), blocks)


def from_modelopt(weight: Any, weight_scale: Any, weight_scale_2: Any) -> Quantized:
    """An NVFP4 layer of NVIDIA's Model Optimizer, or a stack of them."""
    arrays = to_host(weight, "weight"), to_host(weight_scale, "weight_scale")
    return _placed(_native.import_modelopt(*arrays, to_host(weight_scale_2, "weight_scale_2")), weight)


def from_compressed_tensors(weight: Any, weight_scale: Any, weight_global_scale: Any = None) -> Quantized:
    """The `weight_packed` of NVFP4, which has a global scale, or of MXFP4; or the `weight` of MXFP8."""
    arrays = to_host(weight, "weight"), to_host(weight_scale, "weight_scale")
    global_scale = _optional(weight_global_scale, "weight_global_scale")
    return _placed(_native.import_compressed_tensors(*arrays, global_scale), weight)


def from_torchao(
    packed: Any, scales: Any = None, zero_points: Any = None, order: str | None = None
) -> Quantized:
    """A weight that torchao quantized, whose class tells the order of its bits; or bare bytes of uint4 codes.

    With bytes, `scales` and `zero_points` each are one number, N, or [N, groups], and `order` says whether
    the first code is in the "low" nibble or the "high" one.
    """
    if scales is None and zero_points is None and order is None:
        weights = Quantized(**fields_of(packed))._on_host()
        _native.validate_quantized(weights)
        return _placed(weights, packed.qdata)
    if hasattr(packed, "qdata") or scales is None or zero_points is None:
        raise Error("from_torchao takes a tensor of torchao's alone, or bytes with scales and zero_points")
    arrays = to_host(packed, "packed"), to_host(scales, "scales"), to_host(zero_points, "zero_points")
    weights = _native.import_torchao(*arrays, bit_order("high" if order is None else order))
    if order is None:
        warnings.warn(
            "from_torchao took the first code from the high nibble, which is right only for the UInt4Tensor "
            "that torchao has removed; pass torchao's tensor itself, or give order='high' or order='low'",
            stacklevel=2,
        )
    return _placed(weights, packed)
