"""The products of `tlc.ops` whose weights are packed, and stay so in device memory."""

import math
from typing import Any

import numpy as np

from tlc import language
from tlc._runtime.packing import integer
from tlc._runtime.tensors import empty, multiprocessors
from tlc.arithmetic import cdiv, next_power_of_2
from tlc.kernels import integer as integer_kernels
from tlc.kernels import quantized as quantized_kernel
from tlc.ops._operands import FLOATS, HALVES, common_dtype, has_wgmma, target_info
from tlc.ops._overrides import PRODUCT, check_overrides
from tlc.quantization import Quantized
from tlc.reports import Error

CODES = ("int2", "int4", *(f"uint{bits}" for bits in range(1, 8)))
TILES = (*PRODUCT, "depth", "splits", "by_words")
FEW_TOKENS = 32
LONGEST_BY_WORDS = 2**16  # Those sums are of codes shifted to the top of a byte, and must fit in int32.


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
    check_overrides(int_matmul, parameters, *TILES, "widen")
    a_dtype, w_dtype = str(a_dtype), str(w_dtype)
    for name, tensor, dtype in ("a", a, a_dtype), ("w", w, w_dtype):
        if dtype not in (*CODES, "int8", "uint8"):
            raise Error(f"int_matmul needs integers of up to 8 bits, but {name}_dtype is {dtype}")
        common_dtype("int_matmul", ("int8" if dtype == "int8" else "uint8",), **{name: tensor})
        if tensor.ndim != 2:
            raise Error(f"int_matmul needs matrices, but {name} is {tuple(tensor.shape)}")
    a_bits, w_bits = language.dtype(a_dtype).bits, language.dtype(w_dtype).bits
    k = min(a.shape[1] * 8 // a_bits, w.shape[1] * 8 // w_bits) if k is None else integer(k, "k")
    lengths = cdiv(k * a_bits, 8), cdiv(k * w_bits, 8)
    if lengths != (a.shape[1], w.shape[1]):
        raise Error(
            f"int_matmul's packed lengths do not agree: rows of {k} elements take {lengths[0]} bytes as "
            f"{a_dtype} and {lengths[1]} as {w_dtype}, but those of a have {a.shape[1]} and those of w "
            f"{w.shape[1]}"
        )
    defines = {"K": k, "a_type": a_dtype, "w_type": w_dtype, **parameters}
    w, defines = _integer_plan(w, w_bits, a.shape[0], k, a_bits, target, defines)
    return integer_kernels.int_matmul.with_options(target=target)(a, w, **defines)


def quantized_matmul(x: Any, quantized: Quantized, target: str | None = None, **parameters: object) -> Any:
    """x [..., K] times the transpose of the weights [N, K]. Each weight is rounded to x's type."""
    check_overrides(quantized_matmul, parameters, *TILES)
    tokens, defines = _tokens("quantized_matmul", x, HALVES, quantized)
    n, k = quantized.shape
    bits = language.dtype(quantized.dtype).bits
    run = 128 // bits
    # The sum of a piece takes one scale.
    piece = max(128, run) if quantized.group_size == k else math.gcd(quantized.group_size, 128)
    words = None
    if tokens.shape[0] <= FEW_TOKENS and bits in (2, 4) and piece >= run:
        words = quantized.codes if quantized.interleaved else _as_words(quantized.codes)
    tiles = _tiles(x, tokens.shape[0], n, k, 16, target)
    streams = words is not None and has_wgmma(x, target) and tiles["block_N"] > 64
    if streams:
        tiles |= _streaming_tiles(n, max(multiprocessors(x), 1))
    defines |= {
        "zero_point": quantized.zeros is not None,
        "reordered": quantized.order is not None,
        "interleaved": quantized.interleaved,
        "by_words": words is not None,
        "Offsets": quantized.offsets,
        "has_offsets": quantized.offsets is not None,
        "group_length": quantized.group_length,
        **tiles,
        "depth": piece if words is not None else tiles["block_K"] if tokens.shape[0] > FEW_TOKENS else 64,
    }
    y = quantized_kernel.quantized_matmul.with_options(target=target, prefer="mma" if streams else None)(
        tokens,
        quantized.codes if words is None else words,
        quantized.scales,
        empty(x, (0, n), "int8") if quantized.zeros is None else quantized.zeros,
        empty(x, (0,), "int32") if quantized.order is None else quantized.order,
        1,
        **defines | parameters,
    )
    return y.reshape(*x.shape[:-1], n)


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
    check_overrides(bitnet_linear, parameters, *TILES, "widen")
    tokens, defines = _tokens("bitnet_linear", x, FLOATS, quantized)
    n, k = quantized.shape
    if activation_bits not in (4, 8):
        raise Error(f"bitnet_linear quantizes activations to 8 or 4 bits, not {activation_bits!r}")
    check_bitnet_weights(quantized)
    w_bits = language.dtype(quantized.dtype).bits
    given_bias = empty(x, (0,)) if bias is None else bias
    defines |= {
        "has_bias": bias is not None,
        "bias_type": common_dtype("bitnet_linear", FLOATS, bias=given_bias),
        "bits": int(activation_bits),
        **parameters,
    }
    w, defines = _integer_plan(quantized.codes, w_bits, tokens.shape[0], k, activation_bits, target, defines)
    kernel = integer_kernels.bitnet_linear.with_options(target=target)
    y = kernel(tokens, w, quantized.scales, given_bias, **defines)
    return y.reshape(*x.shape[:-1], n)


def check_bitnet_weights(quantized: Quantized) -> None:
    parts = quantized.zeros, quantized.order, quantized.offsets
    extras = quantized.interleaved or any(part is not None for part in parts)
    if extras or quantized.dtype not in ("int2", "int4") or quantized.group_size != quantized.columns:
        raise Error(
            "bitnet_linear needs int2 or int4 weights with one scale a row, no zero points or offsets "
            "and their plain order, as ternarize and from_bitnet give"
        )


def _tokens(
    operation: str, x: Any, allowed: tuple[str, ...], weights: Quantized
) -> tuple[Any, dict[str, object]]:
    """x as a matrix, and the types of the product."""
    dtype = common_dtype(operation, allowed, x=x)
    if not isinstance(weights, Quantized):
        raise Error(f"{operation} needs what quantize or an importer gives, not a {type(weights).__name__}")
    if x.ndim == 0 or x.shape[-1] != weights.columns:
        raise Error(
            f"{operation}'s inner sizes differ: x is {tuple(x.shape)} and the weights are {weights.shape}"
        )
    scale_type = common_dtype(operation, FLOATS, scales=weights.scales)
    if weights.scales.ndim != 2 or weights.scales.shape[0] == 0 or weights.group_size < 1:
        raise Error(
            f"{operation} needs scales [groups, N] for {weights.columns} columns, "
            f"but they are {tuple(weights.scales.shape)}"
        )
    return x.reshape(-1, weights.columns), {
        "dtype": dtype,
        "code_type": weights.dtype,
        "scale_type": scale_type,
    }


def _as_words(codes: Any) -> Any:
    """The same memory as int32, or None if its rows are not whole words."""
    try:
        words = codes.view(empty(codes, (0,), "int32").dtype)
    except (AttributeError, RuntimeError, ValueError):
        return None
    return None if isinstance(words, np.ndarray) and not words.flags.aligned else words


def _integer_plan(
    w: Any, w_bits: int, m: int, k: int, a_bits: int, target: str | None, given: dict[str, object]
) -> tuple[Any, dict[str, object]]:
    """The weights as the kernel takes them, and all its defines."""
    words = _as_words(w) if m <= FEW_TOKENS and w_bits in (1, 2, 4) and k <= LONGEST_BY_WORDS else None
    has_nibbles = max(a_bits, w_bits) <= 4 and "int4" in target_info(w, target).operand_types
    defines = {
        "by_words": words is not None,
        "widen": a_bits < 8 and not has_nibbles,
        **_tiles(w, m, w.shape[0], k, 8, target),
    }
    return w if words is None else words, defines | given


def _tiles(like: object, m: int, n: int, k: int, bits: int, target: str | None) -> dict[str, int]:
    """`bits` are those of the instruction's operands."""
    wgmma = has_wgmma(like, target)
    depth = 1024 // bits
    if m <= FEW_TOKENS:
        block_m = max(next_power_of_2(m), 16 if bits == 8 and wgmma else 8)
        # Two warpgroups on long rows keep the most bytes in flight.
        block_n, threads = (128, 256) if wgmma and n >= 128 * multiprocessors(like) else (64, 128)
        block_k = (block_n // 16 if wgmma else 2) * depth
    else:
        block_m = 256 if wgmma and m > 128 else 128
        block_n, threads = 128, 256
        block_k = 128 if wgmma else depth
    tiles = cdiv(m, block_m) * cdiv(n, block_n)
    return {
        "block_M": block_m,
        "block_N": block_n,
        "block_K": block_k,
        "depth": depth,
        "threads": threads,
        "splits": max(1, min(multiprocessors(like) // max(tiles, 1), k // 1024, 16)),
    }


def _streaming_tiles(n: int, processors: int) -> dict[str, int]:
    """Two blocks on each multiprocessor take all the weights at once; wgmma cannot cut so evenly."""
    rows = min(16 * cdiv(n, 32 * processors), 128)
    return {"block_N": rows, "threads": 2 * rows, "stages": 2}
