#!/usr/bin/env python3
"""Checks the GPU memory of both passes: the fused loss's against PyTorch's, and how attention's grows.

It asks the driver, since tlc's scratch memory is not PyTorch's. So nothing else may use the GPU meanwhile.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch

import tlc.torch
from models import HEADS, KEY_HEADS, VOCABULARY, WIDTH

TOKENS = 8192
LENGTHS = 8192, 32768, 131072
MOST_OF_PYTORCHS, MOST_GROWTH = 0.25, 1.05


def leaves(*shapes: tuple[int, ...]) -> list[Any]:
    return [torch.randn(shape, device="cuda", dtype=torch.bfloat16, requires_grad=True) for shape in shapes]


def scratch_and_code() -> int:
    """All that is in use but for PyTorch's tensors and its cache."""
    free, total = torch.cuda.mem_get_info()
    return int(total - free - torch.cuda.memory_reserved())


def peak_gigabytes(forward: Callable[..., Any], inputs: list[Any], idle: int) -> float:
    """The peak beyond the inputs. tlc's pool shrinks only at a wait, so what it kept before counts too."""
    torch.cuda.synchronize()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    result = forward(*inputs)
    torch.autograd.grad(result, inputs, result.detach())
    return float(scratch_and_code() - idle + torch.cuda.max_memory_allocated() - before) / 1e9


def attention(q: Any, k: Any, v: Any) -> Any:
    return tlc.torch.attention(q, k, v, causal=True)


def heads(length: int) -> list[Any]:
    return leaves(*[(1, count, length, WIDTH // HEADS) for count in (HEADS, KEY_HEADS, KEY_HEADS)])


def main() -> int:
    labels = torch.randint(VOCABULARY, (TOKENS,), device="cuda")
    layer = leaves((TOKENS, WIDTH), (VOCABULARY, WIDTH))

    def plain(x: Any, weight: Any) -> Any:
        return torch.nn.functional.cross_entropy(x @ weight.T, labels)

    peak_gigabytes(plain, layer, 0)  # It loads cuBLAS.
    idle = scratch_and_code()
    theirs = peak_gigabytes(plain, layer, idle)
    ours = peak_gigabytes(lambda x, weight: tlc.torch.linear_cross_entropy(x, weight, labels), layer, idle)
    peaks = [peak_gigabytes(attention, heads(length), idle) for length in LENGTHS]
    growth = (peaks[-1] / LENGTHS[-1]) / (peaks[-2] / LENGTHS[-2])

    figures = ", ".join(f"{peak:.2f} GB at {length}" for peak, length in zip(peaks, LENGTHS, strict=True))
    checks = {
        f"the loss: {ours:.2f} GB, {ours / theirs:.3f} of PyTorch's {theirs:.2f}": ours
        < MOST_OF_PYTORCHS * theirs,
        f"attention: {figures} tokens": growth < MOST_GROWTH,
    }
    for text, passed in checks.items():
        print("ok    " if passed else "FAILED", text)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
