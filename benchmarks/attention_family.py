"""Attention's other ops: the backward pass, variants of the scores, packed sequences and pages."""

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import corpus_attention
import tlc
from attention import torch_attention
from case import Case
from corpus_attention import DIM, PACKED_LENGTHS, TOLERANCE
from measure import GpuWork, Suite, bfloats

Shape = tuple[int, int, int, int]
Change = Callable[..., Any]
LEAST_SCALE = 1e-2  # The first query sees one key, so its gradient is 0.
VARIANT_SHAPE = (4, 16, 4096, DIM)
WINDOW, SOFTCAP, DOCUMENT = 1024, 30.0, 700


def causal(batch: Any, head: Any, query: Any, key: Any) -> Any:
    return key <= query


def both_passes(
    q: Any, k: Any, v: Any, d_out: Any, saved: Any, score: Change | None, mask: Change | None
) -> tuple[Any, ...]:
    """In float32, of one sequence [heads, length, dim]: the result, and then the three gradients.

    A backward pass takes each query's mean gradient from the `saved` result. That is rounded, which matters
    where one key has nearly all the weight, so the reference starts from it too, unless it is None.
    """
    import torch

    group, at, parts = len(q) // len(k), torch.arange(q.shape[1], device=q.device), []
    for first in range(0, len(q), group):
        rows, heads = slice(first, first + group), torch.arange(first, first + group, device=q.device)
        leaves = [
            x.detach().float().requires_grad_()
            for x in (q[rows], k[first // group, None], v[first // group, None])
        ]
        place = 0, heads[:, None, None], at[:, None], at
        scores = leaves[0] @ leaves[1].mT * q.shape[-1] ** -0.5
        scores = score(scores, *place) if score else scores
        scores = scores.masked_fill(~mask(*place), -torch.inf) if mask else scores
        out, lse, seed = scores.softmax(-1) @ leaves[2], scores.logsumexp(-1), d_out[rows].float()
        rounding = (seed * (0 if saved is None else out.detach() - saved[rows])).sum(-1)
        parts.append((out.detach(), *torch.autograd.grad((out, lse), leaves, (seed, rounding))))
    return tuple(map(torch.cat, zip(*parts, strict=True)))


def of_batch(inputs: Sequence[Any], score: Change | None, mask: Change | None) -> tuple[Any, ...]:
    import torch

    items = (
        both_passes(q, k, v, d_out, saved, score, mask)
        for q, k, v, d_out, saved in zip(*inputs[:5], strict=True)
    )
    return tuple(map(torch.stack, zip(*items, strict=True)))


def differentiated(attend: Callable[..., Any]) -> Callable[..., Any]:
    def run(q: Any, k: Any, v: Any, d_out: Any, *others: Any) -> Any:
        import torch

        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        return torch.autograd.grad(attend(*leaves, *others), leaves, d_out)

    return run


def backward(shape: Shape, is_causal: bool, key_heads: int | None = None) -> GpuWork:
    batch, heads, length, dim = shape
    keys = (batch, key_heads or heads, length, dim)

    def make() -> list[Any]:
        q, k, v, d_out = bfloats(shape, keys, keys, shape)
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        out = torch_attention("CUDNN_ATTENTION", is_causal=is_causal, enable_gqa=bool(key_heads))(*leaves)
        return [q, k, v, d_out, *tlc.ops.attention(q, k, v, is_causal, return_lse=True), out, *leaves]

    def ours(q: Any, k: Any, v: Any, d_out: Any, result: Any, lse: Any, *_: Any, **defines: Any) -> Any:
        return tlc.ops.attention_backward(d_out, q, k, v, result, lse, causal=is_causal, **defines)

    def peer(*inputs: Any) -> Any:
        import torch

        return torch.autograd.grad(inputs[6], inputs[7:], inputs[3], retain_graph=True)

    def reference(*inputs: Any) -> Any:
        return of_batch(inputs, None, causal if is_causal else None)[1:]

    flops = 10 * batch * heads * length**2 * dim // (2 if is_causal else 1)
    return GpuWork(make, ours, peer, reference, TOLERANCE, flops, least_scale=LEAST_SCALE, captured=False)


def variant(options: Mapping[str, Any], score: Change | None, mask: Change) -> GpuWork:
    """`score` and `mask` say to FlexAttention what `options` say to tlc."""

    def ours(q: Any, k: Any, v: Any, d_out: Any, **defines: Any) -> Any:
        saved = tlc.ops.attention(q, k, v, return_lse=True, **options, **defines)
        return saved[0], *tlc.ops.attention_backward(d_out, q, k, v, *saved, **options, **defines)

    @functools.cache
    def flex() -> Any:
        import torch
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention

        blocks = create_block_mask(mask, None, None, VARIANT_SHAPE[2], VARIANT_SHAPE[2], "cuda")
        return functools.partial(torch.compile(flex_attention), score_mod=score, block_mask=blocks)

    def reference(*inputs: Any) -> Any:
        return of_batch([*inputs, ours(*inputs)[0]], score, mask)

    peer = differentiated(lambda *qkv: flex()(*qkv))
    return GpuWork(
        lambda: bfloats(*[VARIANT_SHAPE] * 4),
        ours,
        peer,
        reference,
        TOLERANCE,
        least_scale=LEAST_SCALE,
        captured=False,
    )


def variants() -> dict[str, GpuWork]:
    def alibi(score: Any, batch: Any, head: Any, query: Any, key: Any) -> Any:
        return score + 2.0 ** (-0.5 * (head + 1)) * (key - query)

    def in_document(batch: Any, head: Any, query: Any, key: Any) -> Any:
        return (key <= query) & (query // DOCUMENT == key // DOCUMENT)

    return {
        "window": variant({"window": (WINDOW - 1, 0)}, None, lambda b, h, i, j: (j <= i) & (i - j < WINDOW)),
        "soft cap": variant(
            {"causal": True, "softcap": SOFTCAP}, lambda s, b, h, i, j: SOFTCAP * (s / SOFTCAP).tanh(), causal
        ),
        "ALiBi": variant({"causal": True, "score": alibi}, alibi, causal),
        "documents": variant({"mask": in_document}, None, in_document),
    }


def varlen(lengths: Sequence[int], heads: int, key_heads: int) -> GpuWork:
    starts = [0, *itertools.accumulate(lengths)]

    def make() -> list[Any]:
        import torch

        tensors = bfloats(*((starts[-1], count, DIM) for count in (heads, key_heads, key_heads, heads)))
        return [*tensors, torch.tensor(starts, device="cuda").int()]

    def ours(q: Any, k: Any, v: Any, d_out: Any, bounds: Any, **defines: Any) -> Any:
        saved = tlc.ops.varlen_attention(q, k, v, bounds, bounds, True, return_lse=True, **defines)
        return saved[0], *tlc.ops.varlen_attention_backward(
            d_out, q, k, v, *saved, bounds, bounds, causal=True, **defines
        )

    def flash(q: Any, k: Any, v: Any, bounds: Any) -> Any:
        import torch

        return torch.ops.aten._flash_attention_forward(
            q, k, v, bounds, bounds, max(lengths), max(lengths), 0.0, True, False
        )[0]

    def reference(*inputs: Any) -> Any:
        import torch

        operands = *inputs[:4], ours(*inputs)[0]
        sequences = zip(*(x.transpose(0, 1).split(list(lengths), 1) for x in operands), strict=True)
        parts = (both_passes(q, k, v, d_out, saved, None, causal) for q, k, v, d_out, saved in sequences)
        return tuple(torch.cat(each, 1).transpose(0, 1) for each in zip(*parts, strict=True))

    flops = 7 * heads * DIM * sum(length**2 for length in lengths)
    return GpuWork(
        make,
        ours,
        differentiated(flash),
        reference,
        TOLERANCE,
        flops,
        least_scale=LEAST_SCALE,
        captured=False,
    )


def paged(batch: int, shortest: int, longest: int) -> GpuWork:
    """The peer has as many keys in all, contiguous and shared equally among the sequences."""
    work = corpus_attention.paged_work(batch, 32, 8, 16, shortest, longest)

    def make() -> list[Any]:
        inputs = work.make()
        return [*inputs, *bfloats(*[(batch, 8, int(inputs[4].sum()) // batch, DIM)] * 2)]

    def peer(backend: str) -> Callable[..., Any]:
        return lambda q, *others: torch_attention(backend, enable_gqa=True)(q[:, :, None], *others[4:])

    return replace(
        work,
        make=make,
        ours=lambda *inputs, **defines: tlc.ops.paged_attention(*inputs[:5], **defines),
        peer=(peer("CUDNN_ATTENTION"), peer("FLASH_ATTENTION")),
        reference=lambda *inputs: work.reference(*inputs[:5]),
        moved_bytes=lambda *inputs: inputs[5].nbytes + inputs[6].nbytes,
        checks_peer=False,
    )


def cases(shapes: Iterable[tuple[str, tuple[Shape, bool]]]) -> dict[str, Case]:
    backwards = {name: backward(*shape) for name, shape in shapes} | {
        "grouped heads": backward((4, 32, 4096, DIM), True, 8)
    }
    pages = {
        "batch 64, up to 8192 keys": paged(64, 1024, 8192),
        "batch 1, 32768 keys": paged(1, 32768, 32768),
    }
    latent = replace(
        corpus_attention.mla_work(batch=132, heads=128, page=64, longest=4096),
        ours=functools.partial(tlc.ops.mla_decode, scale=corpus_attention.MLA_SCALE),
    )
    return {
        "backward_suite": Case(
            Suite(backwards),
            "their backward passes in bf16, and one with grouped heads; the geometric mean",
            "cuDNN",
            1.00,
        ),
        "attention_variants": Case(
            Suite(variants()),
            "a window, a soft cap, ALiBi and documents, both passes; the geometric mean",
            "FlexAttention",
            1.40,
        ),
        "varlen": Case(
            varlen(PACKED_LENGTHS, 32, 8),
            f"{len(PACKED_LENGTHS)} packed sequences, causal, both passes",
            "FlashAttention-2",
            1.70,
        ),
        "paged": Case(
            Suite(pages, worst=True),
            "decoding from pages of 16; the worse of two shapes",
            "cuDNN or FlashAttention-2, unpaged",
            0.95,
        ),
        "mla": Case(latent, "MLA decoding, bf16, batch 132, 128 heads, 4096 keys", "Triton", 2.25),
    }
