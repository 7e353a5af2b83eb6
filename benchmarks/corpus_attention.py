"""The attention kernels of tests/corpus."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import tlc
from attention import torch_attention
from case import Case
from corpus import kernel, triton_peer
from measure import GpuWork, bfloats

TOLERANCE = 3e-2  # The weights are rounded to bfloat16 before the second product.
DIM = 128
MLA_SCALE = 192**-0.5
PACKED_LENGTHS = (8192, 300, 5000, 1200, 77, 4096, 2500, 700, 6000, 1555, 3148)


def table_and_lengths(batch: int, width: int, shortest: int, longest: int) -> list[Any]:
    import torch

    table = torch.randperm(batch * width, device="cuda").int().view(batch, width)
    return [table, torch.randint(shortest, longest + 1, (batch,), device="cuda").int()]


def mla_work(batch: int, heads: int, page: int, longest: int) -> GpuWork:
    latent, channels, scale, width = 512, 576, MLA_SCALE, tlc.cdiv(longest, page)

    def make() -> list[Any]:
        tensors = bfloats((batch, heads, channels), (batch * width, page, channels))
        return [*tensors, *table_and_lengths(batch, width, longest - 100, longest)]

    def reference(q: Any, cache: Any, table: Any, lengths: Any) -> Any:
        import torch

        def one(q: Any, pages: Any, length: int) -> Any:
            kv = cache[pages].flatten(0, 1)[:length].float()
            return (q.float() @ kv.T * scale).softmax(-1) @ kv[:, :latent]

        return torch.stack(list(map(one, q, table, lengths.tolist())))

    return GpuWork(
        make=make,
        ours=kernel("mla_decode"),
        peer=tuple(triton_peer("mla_decode", scale=scale, block=b, stages=s) for b, s in ((64, 2), (32, 3))),
        reference=reference,
        tolerance=TOLERANCE,
        flops=lambda *inputs: 2 * heads * int(inputs[-1].sum()) * (latent + channels),
        checks_peer=True,
    )


def mla(batch: int, heads: int, page: int, longest: int, bar: float) -> Case:
    work = mla_work(batch, heads, page, longest)
    return Case(work, f"MLA decoding, bf16, batch {batch}, {heads} heads, {longest} keys", "Triton", bar)


def paged_work(batch: int, heads: int, key_heads: int, page: int, shortest: int, longest: int) -> GpuWork:
    width = tlc.cdiv(longest, page)
    cache = (batch * width, page, key_heads, DIM)

    def make() -> list[Any]:
        tensors = bfloats((batch, heads, DIM), cache, cache)
        return [*tensors, *table_and_lengths(batch, width, shortest, longest)]

    def reference(q: Any, k: Any, v: Any, table: Any, lengths: Any) -> Any:
        import torch

        def one(q: Any, pages: Any, length: int) -> Any:
            keys, values = (x[pages].flatten(0, 1)[:length].float().transpose(0, 1) for x in (k, v))
            scores = q.float().view(key_heads, -1, DIM) @ keys.mT * DIM**-0.5
            return (scores.softmax(-1) @ values).flatten(0, 1)

        return torch.stack(list(map(one, q, table, lengths.tolist())))

    return GpuWork(
        make=make,
        ours=kernel("paged_decode"),
        peer=tuple(triton_peer("paged_decode", block=block) for block in (64, 128)),
        reference=reference,
        tolerance=TOLERANCE,
        moved_bytes=lambda *inputs: 4 * int(inputs[-1].sum()) * key_heads * DIM,
        checks_peer=True,
    )


def paged(batch: int, heads: int, key_heads: int, page: int, longest: int, bar: float) -> Case:
    work = paged_work(batch, heads, key_heads, page, longest // 8, longest)
    return Case(
        work, f"decoding, bf16, batch {batch}, up to {longest} keys in pages of {page}", "Triton", bar
    )


def varlen(lengths: Sequence[int], heads: int, key_heads: int, window: int, bar: float) -> Case:
    starts = [0, *itertools.accumulate(lengths)]
    tokens = starts[-1]

    def make() -> list[Any]:
        import torch

        tensors = bfloats(*((tokens, count, DIM) for count in (heads, key_heads, key_heads)))
        return [*tensors, torch.tensor(starts, device="cuda").int()]

    @functools.cache
    def flex() -> Any:
        import torch
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention

        owner = torch.repeat_interleave(torch.tensor(lengths, device="cuda")).int()

        def seen(batch: Any, head: Any, i: Any, j: Any) -> Any:
            return (j <= i) & (i - j < window) & (owner[i] == owner[j])

        mask = create_block_mask(seen, None, None, tokens, tokens, owner.device)
        return functools.partial(torch.compile(flex_attention), block_mask=mask, enable_gqa=True)

    def peer(*inputs: Any) -> Any:
        return flex()(*(x.transpose(0, 1)[None] for x in inputs[:3]))[0].transpose(0, 1)

    def reference(q: Any, k: Any, v: Any, _: Any) -> Any:
        import torch

        out = torch.empty_like(q, dtype=torch.float32)
        for begin, end in itertools.pairwise(starts):
            rows, at = slice(begin, end), torch.arange(end - begin, device="cuda")
            hidden = (at[:, None] < at) | (at[:, None] - at >= window)
            for head in range(heads):
                keys, values = (x[rows, head * key_heads // heads].float() for x in (k, v))
                scores = q[rows, head].float() @ keys.T * DIM**-0.5
                out[rows, head] = scores.masked_fill(hidden, -torch.inf).softmax(-1) @ values
        return out

    longest = max(lengths)
    work = GpuWork(
        make=make,
        ours=lambda *inputs, **defines: kernel("varlen_window", window=window)(*inputs, longest, **defines),
        peer=peer,
        reference=reference,
        tolerance=TOLERANCE,
        flops=4 * heads * DIM * sum(min(i + 1, window) for length in lengths for i in range(length)),
        captured=False,
    )
    description = f"a window of {window}, bf16, {len(lengths)} packed sequences of {tokens} tokens in all"
    return Case(work, description, "FlexAttention", bar)


def backward(shape: tuple[int, int, int, int], bar: float) -> Case:
    batch, heads, length, dim = shape

    def scores(q: Any, k: Any) -> Any:
        import torch

        mask = torch.full((length, length), -torch.inf, device="cuda").triu(1)
        return q.float() @ k.float().mT * dim**-0.5 + mask

    def make() -> list[Any]:
        """The kernel's six arguments, then the output and the leaves of cuDNN's forward pass."""
        import torch

        q, k, v, do = bfloats(shape, shape, shape, shape)
        lse = torch.stack([scores(*pair).logsumexp(-1) for pair in zip(q, k, strict=True)])
        leaves = [x.detach().requires_grad_() for x in (q, k, v)]
        out = torch_attention("CUDNN_ATTENTION", is_causal=True)(*leaves)
        return [q, k, v, out.detach().contiguous(), do, lse, out, *leaves]

    def peer(q: Any, k: Any, v: Any, o: Any, do: Any, lse: Any, out: Any, *leaves: Any) -> Any:
        import torch

        return torch.autograd.grad(out, leaves, do, retain_graph=True)

    def reference(*inputs: Any) -> Any:
        import torch

        def one(q: Any, k: Any, v: Any, o: Any, do: Any) -> tuple[Any, ...]:
            p = scores(q, k).softmax(-1)
            ds = p * (do @ v.mT - (do * o).sum(-1, keepdim=True)) * dim**-0.5
            return ds @ k, ds.mT @ q, p.mT @ do

        gradients = map(one, *(x.float() for x in inputs[:5]))
        return tuple(map(torch.stack, zip(*gradients, strict=True)))

    work = GpuWork(
        make=make,
        ours=lambda *inputs, **defines: kernel("attention_backward")(*inputs[:6], **defines),
        peer=peer,
        reference=reference,
        tolerance=TOLERANCE,
        flops=5 * batch * heads * length**2 * dim,
        least_scale=1e-2,  # The first query sees one key, so its gradient is 0.
        captured=False,
    )
    return Case(work, f"attention backward, bf16, {'x'.join(map(str, shape))}, causal", "cuDNN", bar)
