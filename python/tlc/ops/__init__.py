"""The shipped kernels, for tensors of any framework. Each picks its own tiles; keywords override them."""

import math
from typing import Any

import numpy as np

from tlc import language
from tlc._frontend.defines import dtype_named_by
from tlc._runtime.tensors import multiprocessors
from tlc.arithmetic import cdiv, next_power_of_2
from tlc.kernels import matmul as matmul_kernel
from tlc.kernels import rows as row_kernels
from tlc.kernels import sparse as sparse_kernels
from tlc.ops._attention import attention
from tlc.ops._conv import conv, conv_backward_data, conv_backward_weight
from tlc.ops._matmul_tiles import Product, best_parameters
from tlc.ops._operands import FLOATS, HALVES, best_family, common_dtype, has_wgmma, is_roomy
from tlc.ops._overrides import PRODUCT, Operation, check_overrides, flag, real
from tlc.ops._quantized import bitnet_linear, int_matmul, quantized_matmul
from tlc.quantization import quantize
from tlc.reports import Error

__all__ = [
    "attention",
    "bitnet_linear",
    "conv",
    "conv_backward_data",
    "conv_backward_weight",
    "int_matmul",
    "layer_norm",
    "matmul",
    "quantize",
    "quantized_matmul",
    "rms_norm",
    "softmax",
    "sparse_compress",
    "sparse_matmul",
]

QUARTERS = ("float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
BYTES = ("int8", "uint8")
SPARSE = (*HALVES, *QUARTERS, *BYTES)
DENSE = (*SPARSE, "float32", "float64")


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
    **parameters: object,
) -> Any:
    """The product of two matrices or batches of them, which broadcast as in NumPy.

    By default 8-bit integers give int32, and 8-bit floats bfloat16. Hopper sums the latter with fewer bits
    than float32 has; `promote` adds each tile's sum into a true float32 total, at some cost in speed.

    A `bias` is added to each row, and then the `activation` is applied: relu, silu, gelu or gelu_tanh.
    """
    check_overrides(matmul, parameters, *PRODUCT, "splits", "paired", "out_type")
    transpose_a = flag("matmul", "transpose_a", transpose_a)
    transpose_b = flag("matmul", "transpose_b", transpose_b)
    promote = flag("matmul", "promote", promote)
    dtype = common_dtype("matmul", DENSE, a=a, b=b)
    shapes = f"a is {tuple(a.shape)} and b is {tuple(b.shape)}"
    if min(a.ndim, b.ndim) < 2:
        raise Error(f"matmul needs matrices, but {shapes}")
    m, k = reversed(a.shape[-2:]) if transpose_a else a.shape[-2:]
    inner, n = reversed(b.shape[-2:]) if transpose_b else b.shape[-2:]
    if k != inner:
        raise Error(f"matmul's inner sizes {k} and {inner} differ: {shapes}")
    batches = [tuple(x.shape[:-2]) for x in (a, b)]
    try:
        leading = batches[0] if batches[0] == batches[1] else np.broadcast_shapes(*batches)
    except ValueError:
        raise Error(f"matmul's batches differ: {shapes}") from None

    batch = math.prod(leading)
    machine = max(multiprocessors(a), 1), has_wgmma(a, target), is_roomy(a, target)
    out_type = out_dtype or product_type(dtype)
    defines = {
        "transpose_a": transpose_a,
        "transpose_b": transpose_b,
        **_repetition(batches, leading),
        "dtype": dtype,
        "out_type": out_type,
        "promote": promote,
        **_epilogue(dtype, bias, activation),
        **best_parameters(Product(batch, m, n, k, language.dtype(dtype).bits, promote, *machine)),
    }
    # Approximate functions err by no more than a 16-bit result's rounding.
    approximate = bool(activation) and (dtype_named_by(out_type) or out_type) in HALVES
    kernel = matmul_kernel.matmul.with_options(target=target, fast_math=approximate)
    a, b = (x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:]) for x in (a, b))
    operands = (a, b) if batch else (a[:0], b[:0])
    return kernel(*operands, **defines | parameters).reshape(*leading, m, n)


def _repetition(batches: list[tuple[int, ...]], leading: tuple[int, ...]) -> dict[str, object]:
    """Unless an operand repeats along only some dimensions, one program serves any batch."""
    batch = math.prod(leading)
    counts = [math.prod(sizes) if batch else 0 for sizes in batches]
    if set(counts) <= {1, batch}:
        return {"shared_a": counts[0] != batch, "shared_b": counts[1] != batch}
    return {"broadcast": [(1,) * (len(leading) - len(sizes)) + sizes for sizes in (*batches, leading)]}


def _epilogue(dtype: str, bias: Any, activation: str | None) -> dict[str, object]:
    if activation not in (None, *matmul_kernel.ACTIVATIONS):
        raise Error(
            f"unknown activation {activation!r}; choose one of {', '.join(matmul_kernel.ACTIVATIONS)}"
        )
    if dtype in BYTES and activation not in (None, "relu"):
        raise Error(f"a product of integers takes no activation but relu, not {activation!r}")
    if bias is None:
        return {"activation": activation}
    allowed = ("int32",) if dtype in BYTES else ("float64",) if dtype == "float64" else FLOATS
    return {"activation": activation, "Bias": bias, "bias_type": common_dtype("matmul", allowed, bias=bias)}


def product_type(dtype: str) -> str:
    return "int32" if dtype in BYTES else "bfloat16" if dtype in QUARTERS else dtype


def sparse_compress(a: Any, target: str | None = None) -> tuple[Any, Any]:
    """The values and metadata of a matrix that has at most two nonzeros in each four along a row.

    It waits for the kernel, in order to refuse any other matrix.
    """
    dtype = common_dtype("sparse_compress", SPARSE, a=a)
    if a.ndim != 2:
        raise Error(f"sparse_compress needs a matrix, but a is {tuple(a.shape)}")
    values, metadata, crowded = sparse_kernels.sparse_compress.with_options(target=target)(a, dtype=dtype)
    if (index := int(crowded[0])) < math.prod(a.shape):
        row, column = divmod(index, a.shape[1])
        raise Error(
            f"a is not 2:4 sparse: at row {row}, column {column}, a group of four has more than two nonzeros"
        )
    return values, metadata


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
    check_overrides(sparse_matmul, parameters, *PRODUCT, "out_type")
    transpose_b = flag("sparse_matmul", "transpose_b", transpose_b)
    dtype = common_dtype("sparse_matmul", SPARSE, values=values, b=b)
    shapes = f"values is {tuple(values.shape)} and b is {tuple(b.shape)}"
    if not values.ndim == b.ndim == 2:
        raise Error(f"sparse_matmul needs matrices, but {shapes}")
    k = b.shape[1 if transpose_b else 0]
    if values.shape[1] != 2 * cdiv(k, 4):
        raise Error(
            f"sparse_matmul needs {2 * cdiv(k, 4)} values a row for an inner size of {k}, but {shapes}"
        )

    family = best_family(values, target)
    wgmma = family == "wgmma"
    defines = {
        "transpose_b": transpose_b,
        "dtype": dtype,
        "out_type": out_dtype or product_type(dtype),
        "block_M": 256 if wgmma and values.shape[0] > 128 else 64 if family == "wmma" else 128,
        "block_K": (256 if wgmma else 128) * 8 // language.dtype(dtype).bits,
    }
    if defines["block_M"] == 256:
        defines["stages"] = 2  # A third would cost the kernel its persistence, which is worth more.
    kernel = sparse_kernels.sparse_matmul.with_options(target=target)
    return kernel(values, metadata, b, **defines | parameters)


def softmax(x: Any, target: str | None = None, **parameters: object) -> Any:
    """Over the last dimension."""
    return _over_rows(row_kernels.softmax, softmax, x, (), target, {}, parameters)


def rms_norm(x: Any, weight: Any, eps: float = 1e-6, target: str | None = None, **parameters: object) -> Any:
    """x / sqrt(mean(x^2) + eps) * weight, over the last dimension."""
    eps = real("rms_norm", "eps", eps)
    types = {"weight_type": common_dtype("rms_norm", FLOATS, weight=weight)}
    return _over_rows(row_kernels.rms_norm, rms_norm, x, (weight, eps), target, types, parameters)


def layer_norm(
    x: Any, weight: Any, bias: Any, eps: float = 1e-5, target: str | None = None, **parameters: object
) -> Any:
    """(x - mean(x)) / sqrt(variance(x) + eps) * weight + bias, over the last dimension."""
    eps = real("layer_norm", "eps", eps)
    types = {"weight_type": common_dtype("layer_norm", FLOATS, weight=weight, bias=bias)}
    return _over_rows(row_kernels.layer_norm, layer_norm, x, (weight, bias, eps), target, types, parameters)


def _over_rows(
    kernel: Any,
    operation: Operation,
    x: Any,
    others: tuple[Any, ...],
    target: str | None,
    types: dict[str, str],
    parameters: dict[str, object],
) -> Any:
    check_overrides(operation, parameters, "rows", "chunk", "threads")
    name = operation.__name__
    dtype = common_dtype(name, FLOATS, x=x)
    if x.ndim == 0 or x.shape[-1] == 0:
        raise Error(f"{name} needs rows of at least one element, but x is {tuple(x.shape)}")
    # About 32 elements a thread keep enough loads in flight, and leave registers for several blocks.
    width = next_power_of_2(x.shape[-1])
    threads = min(max(width // 32, 128), 1024)
    defines = {
        **types,
        "dtype": dtype,
        "threads": threads,
        "chunk": 32 * threads,
        "rows": max(16 * threads // width, 1),
    }
    rows = x.reshape(-1, x.shape[-1])
    return kernel.with_options(target=target, fast_math=True)(rows, *others, **defines | parameters).reshape(
        x.shape
    )
