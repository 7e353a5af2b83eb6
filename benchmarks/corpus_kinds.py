"""Work for the kernels of tests/corpus that no library does. Their peer is another compiler."""

from collections.abc import Callable
from typing import Any

from corpus import kernel
from measure import GpuWork, bfloats, float8s, halves
from timing import Call, Inputs

ROUNDED_ONCE, CHAINED, BFLOAT = 2e-3, 1e-2, 1e-2  # Tolerances: of float16, of several roundings, of bfloat16.
CHUNK = 64
# A scan's first row is a vector times two rounded terms, which may cancel. Other rows are far larger.
FIRST_TOKEN_SCALE = 0.25


def work(make: Callable[[], Inputs], ours: Call, reference: Call, tolerance: float, **amount: Any) -> GpuWork:
    return GpuWork(make, ours, (), reference, tolerance, **amount)


def uniform(low: float, high: float, *shape: int) -> Any:
    import torch

    return torch.rand(shape, device="cuda") * (high - low) + low


def summed_into_zeros(file: str, *shapes: tuple[int, ...]) -> Call:
    """For a kernel that adds to its last arguments. Clearing them is part of its time."""

    def call(*inputs: Any, **defines: Any) -> Any:
        import torch

        sums = [torch.zeros(shape, device="cuda") for shape in shapes]
        result = kernel(file)(*inputs, *sums, **defines)
        return (result, *sums) if torch.is_tensor(result) else tuple(sums)

    return call


def each(function: Call) -> Call:
    """Maps a function over the first dimension, so that only one matrix of scores exists at a time."""

    def reference(*inputs: Any) -> Any:
        import torch

        return torch.stack([function(*(x.float() for x in part)) for part in zip(*inputs, strict=True)])

    return reference


def linear_attention(heads: int, length: int, dim: int) -> GpuWork:
    def reference(q: Any, k: Any, v: Any) -> Any:
        """Each block rounds its share of a score, which shows in a first row whose shares cancel."""
        shares = zip(q.split(64, -1), k.split(64, -1), strict=True)
        return sum((a @ b.T).half().float().tril() @ v for a, b in shares)

    shape = heads, length, dim
    return work(
        lambda: halves(shape, shape, shape),
        summed_into_zeros("linear_attention", shape),
        each(reference),
        CHAINED,
        moved_bytes=10 * heads * length * dim,
    )


def shared_sums(file: str, m: int, n: int, k: int) -> GpuWork:
    return work(
        lambda: halves((m, k), (k, n)),
        summed_into_zeros(file, (m, n)),
        lambda a, b: a.float() @ b.float(),
        ROUNDED_ONCE,
        flops=2 * m * n * k,
    )


def large_tile_attention(heads: int, length: int, dim: int) -> GpuWork:
    shape = heads, length, dim
    return work(
        lambda: halves(shape, shape, shape),
        kernel("large_tile_attention"),
        each(lambda q, k, v: (q @ k.T * dim**-0.5).softmax(-1) @ v),
        CHAINED,
        flops=4 * heads * length**2 * dim,
    )


def mla_staged_output(batch: int, heads: int, keys: int) -> GpuWork:
    dim, rotary = 512, 64

    def one(q: Any, q_rotary: Any, latent: Any, k_rotary: Any) -> Any:
        return ((q @ latent.T + q_rotary @ k_rotary.T) * (dim + rotary) ** -0.5).softmax(-1) @ latent

    return work(
        lambda: halves(*((batch, rows, width) for rows in (heads, keys) for width in (dim, rotary))),
        kernel("mla_staged_output"),
        each(one),
        CHAINED,
        flops=2 * batch * heads * keys * (2 * dim + rotary),
    )


def fp8_promoted(size: int) -> GpuWork:
    return work(
        lambda: float8s((size, size), (size, size)),
        kernel("fp8_promoted"),
        lambda a, b: a.float() @ b.float().T,
        BFLOAT,
        flops=2 * size**3,
    )


def fp8_indexer(tokens: int, heads: int, keys: int, dim: int) -> GpuWork:
    def make() -> list[Any]:
        factors = uniform(0.5, 1.5, keys), uniform(0, 1, tokens, heads)
        return [*float8s((tokens * heads, dim), (keys, dim)), *factors]

    def reference(q: Any, k: Any, scales: Any, weights: Any) -> Any:
        q, k = q.float().view(tokens, heads, dim), k.float()
        return scales * sum(weights[:, h, None] * (q[:, h] @ k.T).relu() for h in range(heads))

    return work(make, kernel("fp8_indexer"), reference, ROUNDED_ONCE, flops=2 * tokens * heads * keys * dim)


def tile_cast(size: int) -> GpuWork:
    return work(
        lambda: [uniform(-1, 1, size, size)],
        kernel("tile_cast"),
        lambda x: x.bfloat16().float(),
        0,
        moved_bytes=6 * size**2,
    )


def decoded_weights(m: int, n: int, k: int) -> GpuWork:
    group = 128

    def make() -> list[Any]:
        return [*halves((m, k)), uniform(0, 255.9, n, k // 2).byte(), uniform(0.5, 1.5, n, k // group).half()]

    def reference(x: Any, codes: Any, scales: Any) -> Any:
        import torch

        nibbles = torch.stack((codes & 15, codes >> 4), -1).flatten(1)
        return x.float() @ ((nibbles.half() - 8) * scales.repeat_interleave(group, 1)).float().T

    return work(make, kernel("decoded_weights"), reference, ROUNDED_ONCE, flops=2 * m * n * k)


def running_decays(*shape: int) -> Any:
    """The sums of the logarithms of tokens' decays, which start again with each chunk."""
    return uniform(-0.05, 0, *shape).unflatten(-1, (-1, CHUNK)).cumsum(-1).flatten(-2)


def chunk_states(heads: int, length: int, dim: int) -> GpuWork:
    shape = heads, length, dim

    def reference(*inputs: Any) -> Any:
        import torch

        states = [torch.zeros(heads, dim, dim, device="cuda")]
        for k, v, g in zip(*(x.float().split(CHUNK, 1) for x in inputs), strict=True):
            last = g[:, -1:, None]
            states.append(states[-1] * last.exp() + k.mT @ (v * (last - g[..., None]).exp()))
        return torch.stack(states[:-1], 1), states[-1]

    return work(
        lambda: [*halves(shape, shape), running_decays(heads, length)],
        kernel("chunk_states"),
        reference,
        CHAINED,
        moved_bytes=2 * heads * length * dim * (2 + dim // CHUNK),
    )


def delta_scan(shape: tuple[int, int, int, int]) -> GpuWork:
    batch, heads, length, dim = shape

    def make() -> list[Any]:
        q, k, w, u = bfloats(shape, shape, shape, shape)
        return [q * dim**-0.5, k * dim**-0.5, w * 0.25 * dim**-0.5, u, running_decays(*shape[:3])]

    def reference(*inputs: Any) -> Any:
        import torch

        state, rows = torch.zeros(batch, heads, dim, dim, device="cuda"), []
        for q, k, w, u, decays in zip(*(x.float().split(CHUNK, 2) for x in inputs), strict=True):
            g, fresh = decays[..., None], u - w @ state
            rows.append(q @ state * g.exp() + (q @ k.mT * (g - g.mT).exp()).tril() @ fresh)
            state = state * g[:, :, -1:].exp() + k.mT @ (fresh * (g[:, :, -1:] - g).exp())
        return torch.cat(rows, 2)

    ours = kernel("gated_delta", "delta_scan")
    return work(make, ours, reference, 5 * BFLOAT, moved_bytes=10 * batch * heads * length * dim)


def layer_norm_backward(rows: int, width: int) -> GpuWork:
    def make() -> list[Any]:
        x, dy, weight = bfloats((rows, width), (rows, width), (width,))
        return [x, dy, weight, x.float().mean(1), x.float().var(1, correction=0).rsqrt()]

    def reference(x: Any, dy: Any, weight: Any, mean: Any, rstd: Any) -> Any:
        import torch

        leaves = [leaf.float().requires_grad_() for leaf in (x, weight, torch.zeros_like(weight))]
        y = torch.nn.functional.layer_norm(leaves[0], (width,), *leaves[1:], eps=0)
        return torch.autograd.grad(y, leaves, dy.float())

    ours = summed_into_zeros("layer_norm_backward", (width,), (width,))
    return work(make, ours, reference, BFLOAT, moved_bytes=6 * rows * width)


def mamba(x: Any, dt: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """A token at a time. `x` and `dt` are [batch, length, channels], and `a` is [channels, size or 1]."""
    import torch

    state, rows = 0, []
    tokens = [tensor.float()[..., None].unbind(1) for tensor in (x, dt, b, c)]
    for value, pace, into, out_of in zip(*tokens, strict=True):
        state = (pace * a).exp() * state + pace * value * into.mT
        rows.append((state @ out_of)[..., 0])
    return torch.stack(rows, 1) + d * x.float()


def selective_scan(batch: int, length: int, channels: int, size: int) -> GpuWork:
    def make() -> list[Any]:
        x, b, c = halves((batch, length, channels), (batch, length, size), (batch, length, size))
        dt = uniform(0, 0.2, batch, length, channels).half()
        return [x, dt, uniform(-2, 0, channels, size), b, c, uniform(0, 1, channels)]

    ours = kernel("mamba_scan", "selective_scan")
    return work(make, ours, mamba, ROUNDED_ONCE, moved_bytes=6 * batch * length * channels)


def chunked_scan(batch: int, length: int, heads: int, dim: int, size: int) -> GpuWork:
    def make() -> list[Any]:
        x, b, c = halves((batch, length, heads, dim), (batch, length, size), (batch, length, size))
        return [
            x,
            uniform(0, 0.1, batch, heads, length),
            uniform(-1, -0.2, heads),
            b,
            c,
            uniform(0, 1, heads),
        ]

    def reference(x: Any, dt: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
        dt, a, d = (per_head.repeat_interleave(dim, -1) for per_head in (dt.mT, a, d))
        return mamba(x.flatten(2), dt, a[:, None], b, c, d).view(x.shape)

    ours = kernel("mamba_scan", "chunked_scan")
    return work(
        make,
        ours,
        reference,
        CHAINED,
        least_scale=FIRST_TOKEN_SCALE,
        moved_bytes=4 * batch * length * heads * dim,
    )
