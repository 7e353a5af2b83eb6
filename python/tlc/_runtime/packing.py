"""Converts between numbers and packed bytes. The work is on the host; results go where the input was."""

import operator
import sys
from typing import Any

import numpy as np

from tlc import _native
from tlc._runtime.frameworks import CUDA, CUPY, ML_DTYPES, NUMPY, OTHER, ROCM, TORCH, framework_of
from tlc._runtime.tensors import view_of
from tlc.reports import Error


def pack(values: Any, dtype: str, order: str = "low") -> Any:
    """Packs the last dimension into uint8. With `order="high"` the first element is in the top bits."""
    return from_host(_native.pack(to_host(values, "values"), str(dtype), bit_order(order)), values)


def unpack(packed: Any, dtype: str, count: int, order: str = "low") -> Any:
    """The `count` elements of each row: as int8, uint8 or float32, whichever is of `dtype`'s kind."""
    values = _native.unpack(to_host(packed, "packed"), str(dtype), integer(count, "count"), bit_order(order))
    return from_host(values, packed)


def bit_order(order: str) -> _native.BitOrder:
    if order not in ("low", "high"):
        raise Error(f"order is 'low' or 'high', not {order!r}")
    return _native.BitOrder[order]


def integer(value: Any, label: str) -> int:
    if not hasattr(value, "__index__") or operator.index(value).bit_length() > 31:
        raise Error(f"{label} must be an integer of up to 32 bits, not {value!r}")
    return operator.index(value)


def is_on_gpu(value: Any) -> bool:
    """Whether it is a tensor on a GPU, and a kernel's results would be tensors of the same framework."""
    framework = framework_of(value)
    if framework is TORCH:
        return bool(value.is_cuda)
    has_results = framework is CUPY or (framework is OTHER and hasattr(value, "__array_namespace__"))
    return has_results and value.__dlpack_device__()[0] in (CUDA, ROCM)


def detached(value: Any) -> Any:
    return value.detach().resolve_neg() if framework_of(value) is TORCH else value


def to_host(value: Any, label: str) -> _native.Array:
    """A copy of a tensor of any framework and device, or of numbers in nested lists."""
    framework = framework_of(value)
    if framework is TORCH:
        value = value.detach().cpu()
    elif framework is CUPY:
        value = value.get()
    elif framework is not NUMPY and framework is not ML_DTYPES:
        value = np.asarray(value)
    return _native.Array(view_of(value, label))


def from_host(array: _native.Array, like: Any) -> Any:
    """A tensor of `like`'s framework and device; NumPy's if it is no tensor."""
    framework = framework_of(like)
    if framework is TORCH:
        torch = sys.modules["torch"]
        carried = torch.from_numpy(array.bytes.view(NUMPY.dtype(array.dtype)).reshape(array.shape))
        return carried.view(getattr(torch, array.dtype)).to(like.device)
    if array.dtype == "bfloat16" and "ml_dtypes" not in sys.modules:
        raise Error("NumPy has no bfloat16: import ml_dtypes, or ask for another framework's tensors")
    result = array.bytes.view(ML_DTYPES.dtype(array.dtype)).reshape(array.shape)
    if framework is CUPY:
        with like.device:
            return sys.modules["cupy"].asarray(result)
    if hasattr(like, "__array_namespace__"):
        return like.__array_namespace__().asarray(result, device=like.device)
    return result
