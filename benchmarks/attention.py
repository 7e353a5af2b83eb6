"""Attention over whole sequences, and for decoding."""

from dataclasses import replace
from typing import Any

import tlc
from case import Case
from measure import GpuWork, halves
from timing import Call

TOLERANCE = 4e-3  # The weights are rounded to float16 before the second product.


def torch_attention(backend: str, **options: bool) -> Call:
    def attend(q: Any, k: Any, v: Any) -> Any:
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        with sdpa_kernel(getattr(SDPBackend, backend)):
            return torch.nn.functional.scaled_dot_product_attention(q, k, v, **options)

    return attend


def reference(q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    """One head of keys at a time, with all the queries that share it."""
    import torch

    mask = torch.full((q.shape[2], k.shape[2]), -torch.inf, device=q.device).triu(1) if causal else 0
    grouped = q.unflatten(1, (k.shape[1], -1)).float() * q.shape[3] ** -0.5
    heads = zip(grouped.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), strict=True)
    return torch.stack([(q @ k.float().T + mask).softmax(-1) @ v.float() for q, k, v in heads]).view(q.shape)


def whole(shape: tuple[int, int, int, int], causal: bool) -> GpuWork:
    batch, heads, length, dim = shape
    return GpuWork(
        make=lambda: halves(shape, shape, shape),
        ours=lambda q, k, v, **defines: tlc.ops.attention(q, k, v, causal=causal, **defines),
        peer=torch_attention("CUDNN_ATTENTION", is_causal=causal),
        reference=lambda q, k, v: reference(q, k, v, causal),
        tolerance=TOLERANCE,
        flops=4 * batch * heads * length**2 * dim // (2 if causal else 1),
    )


def beside_triton(shape: tuple[int, int, int, int], causal: bool) -> GpuWork:
    def peer(q: Any, k: Any, v: Any) -> Any:
        from kernels import tuned_triton

        return tuned_triton.attention(q, k, v, causal)

    return replace(whole(shape, causal), peer=peer, checks_peer=True)


def label(shape: tuple[int, int, int, int], causal: bool) -> str:
    return f"f16, {'x'.join(map(str, shape))}{', causal' * causal}"


def decode(batch: int, heads: int, key_heads: int, keys: int, dim: int, bar: float) -> Case:
    cache = (batch, key_heads, keys, dim)
    work = GpuWork(
        make=lambda: halves((batch, heads, 1, dim), cache, cache),
        ours=lambda q, k, v, **defines: tlc.ops.attention(q, k, v, **defines),
        peer=tuple(torch_attention(name, enable_gqa=True) for name in ("CUDNN_ATTENTION", "FLASH_ATTENTION")),
        reference=reference,
        tolerance=TOLERANCE,
        moved_bytes=4 * batch * key_heads * keys * dim,
    )
    description = f"1 query, batch {batch}, {heads} query and {key_heads} key heads, {keys} keys, d{dim}"
    return Case(work, description, "cuDNN or FlashAttention-2", bar)
