"""Kernels of tests/corpus, which are written as users write them. Attention is in corpus_attention.py."""

import functools
import itertools
import runpy
from pathlib import Path
from typing import Any

from case import Case
from measure import GpuWork, Suite, bfloats
from timing import Call

FOLDER = Path(__file__).resolve().parents[1] / "tests" / "corpus"
TOLERANCE = 1e-2  # For results in bfloat16.


@functools.cache
def names_in(file: str) -> dict[str, Any]:
    return runpy.run_path(str(FOLDER / f"{file}.py"))


def kernel(file: str, name: str = "", **fixed: object) -> Call:
    """Calls a kernel, which by default has its file's name. `load` reads the file, at the first call."""

    def call(*arguments: object, load: Call = names_in, **defines: object) -> Any:
        return load(file)[name or file](*arguments, **(fixed | defines))

    return call


def triton_peer(name: str, **options: object) -> Call:
    def peer(*arguments: Any) -> Any:
        from kernels import corpus_triton

        return getattr(corpus_triton, name)(*arguments, **options)

    return peer


def moe(tokens: int, experts: int, top: int, hidden: int, model: int, bar: float) -> Case:
    def make() -> list[Any]:
        import torch

        x, w = bfloats((tokens, model), (experts, 2, hidden, model))
        chosen = torch.rand(tokens, experts, device="cuda").topk(top).indices.flatten()
        ends = chosen.bincount(minlength=experts).cumsum(0).int()
        height = names_in("moe_swiglu")["BLOCK_M"]
        tiles = [
            (expert, first, min(first + height, end))
            for expert, (begin, end) in enumerate(itertools.pairwise([0, *ends.tolist()]))
            for first in range(begin, end, height)
        ]
        rows = (chosen.argsort(stable=True) // top).int()
        return [x, w * model**-0.5, rows, torch.tensor(tiles, device="cuda").int(), ends]

    def swiglu(y: Any) -> Any:
        import torch

        return torch.nn.functional.silu(y[:, :hidden]) * y[:, hidden:]

    @functools.cache
    def compiled() -> tuple[Call, Call]:
        import torch

        return torch.compile(lambda x, rows: x[rows]), torch.compile(swiglu)

    def grouped(x: Any, w: Any, rows: Any, tiles: Any, ends: Any) -> Any:
        import torch

        gather, activate = compiled()
        return activate(torch._grouped_mm(gather(x, rows), w.flatten(1, 2).mT, ends))

    def reference(x: Any, w: Any, rows: Any, tiles: Any, ends: Any) -> Any:
        import torch

        groups = zip(rows.tensor_split(ends.tolist()[:-1]), w.flatten(1, 2), strict=True)
        return torch.cat([swiglu(x[group].float() @ weights.float().T) for group, weights in groups])

    work = GpuWork(
        make=make,
        ours=lambda *inputs, **defines: kernel("moe_swiglu")(*inputs[:4], **defines),
        peer=(lambda *inputs: triton_peer("moe_swiglu")(*inputs[:4]), grouped),
        reference=reference,
        tolerance=TOLERANCE,
        flops=4 * tokens * top * hidden * model,
        checks_peer=True,
        captured=False,
    )
    description = f"gathered SwiGLU, bf16, {tokens} tokens to {top} of {experts} experts of {hidden}x{model}"
    return Case(work, description, "Triton or _grouped_mm", bar)


def delta(shape: tuple[int, int, int, int], bar: float) -> Case:
    batch, heads, length, dim = shape

    def make() -> list[Any]:
        import torch

        q, k, v = bfloats(shape, shape, shape)
        q, k = (torch.nn.functional.normalize(x.float(), dim=-1).bfloat16() for x in (q, k))
        g, beta = (torch.rand(shape[:3], device="cuda") for _ in range(2))
        return [q, k, v, -0.05 * g, beta]

    def ours(q: Any, k: Any, v: Any, g: Any, beta: Any, **defines: Any) -> Any:
        prepared = kernel("gated_delta", "delta_prepare", doubling="tfloat32")(k, v, g, beta)
        return kernel("gated_delta", "delta_scan")(q, k, *prepared, **defines)

    def peer(q: Any, k: Any, v: Any, g: Any, beta: Any) -> Any:
        return triton_peer("delta_scan")(q, k, *triton_peer("delta_prepare")(k, v, g, beta))

    def reference(q: Any, k: Any, v: Any, g: Any, beta: Any) -> Any:
        import torch

        state, rows = torch.zeros(batch, heads, dim, dim, device="cuda"), []
        tokens = [x.float()[:, :, :, None].unbind(2) for x in (q, k, v, g.exp()[..., None], beta[..., None])]
        for query, key, value, decay, rate in zip(*tokens, strict=True):
            state *= decay
            state += key.mT * (rate * (value - key @ state))
            rows.append(query @ state)
        return torch.cat(rows, 2)

    work = GpuWork(
        make=make,
        ours=ours,
        peer=peer,
        reference=reference,
        tolerance=5e-2,  # A result has passed through bfloat16 six times.
        moved_bytes=8 * batch * heads * length * dim,
        checks_peer=True,
    )
    return Case(work, f"the gated delta rule, bf16, {'x'.join(map(str, shape))}", "Triton", bar)


def dropout(size: int, bar: float) -> Case:
    p, seed = 0.125, 0x1234_5678_9ABC

    def reference(x: Any) -> Any:
        import torch

        low = 2**32 - 1
        c0 = torch.arange(size // 4, device="cuda")
        c1 = c2 = c3 = torch.zeros_like(c0)
        for turn in range(10):
            k0, k1 = (seed + turn * 0x9E3779B9) & low, ((seed >> 32) + turn * 0xBB67AE85) & low
            p0, p1 = c0 * 0xD2511F53, c2 * 0xCD9E8D57
            c0, c1, c2, c3 = (p1 >> 32 & low) ^ c1 ^ k0, p1 & low, (p0 >> 32 & low) ^ c3 ^ k1, p0 & low
        return x.float() / (1 - p) * (torch.stack((c0, c1, c2, c3), 1).flatten() >= int(p * 2**32))

    work = GpuWork(
        make=lambda: bfloats((size,)),
        ours=lambda x, **defines: kernel("dropout")(x, p, seed, **defines),
        peer=triton_peer("dropout", p=p, seed=seed),
        reference=reference,
        tolerance=TOLERANCE,
        moved_bytes=4 * size,
        checks_peer=True,
    )
    return Case(work, f"dropout by Philox, bf16, {size} elements", "Triton", bar)


def fp8(m: int, n: int, k: int, bar: float) -> Case:
    group = 128

    def make() -> list[Any]:
        import torch

        matrices = [x.to(torch.float8_e4m3fn) for x in bfloats((m, k), (n, k))]
        shapes = (k // group, m), (n // group, k // group)
        return [*matrices, *(torch.rand(shape, device="cuda") + 0.5 for shape in shapes)]

    def peer(a: Any, b: Any, scale_a: Any, scale_b: Any) -> Any:
        import torch

        return torch._scaled_mm(a, b.T, scale_a.T, scale_b.T, out_dtype=torch.bfloat16)

    def reference(a: Any, b: Any, scale_a: Any, scale_b: Any) -> Any:
        scale_b = scale_b.repeat_interleave(group, 0).repeat_interleave(group, 1)
        return (a.float() * scale_a.T.repeat_interleave(group, 1)) @ (b.float() * scale_b).T

    work = GpuWork(make, kernel("fp8_blockscaled"), peer, reference, TOLERANCE, flops=2 * m * n * k)
    return Case(work, f"e4m3 with 1x128 and 128x128 scales, {m}x{n}x{k}", "torch._scaled_mm", bar)


def entropy(rows: int, vocabulary: int, bar: float) -> Case:
    def make() -> list[Any]:
        import torch

        labels = torch.randint(vocabulary, (rows,), device="cuda")
        labels[1] = -100
        return [3 * bfloats((rows, vocabulary))[0], labels]

    def reference(logits: Any, labels: Any) -> Any:
        import torch

        x = logits.float().requires_grad_()
        loss = torch.nn.functional.cross_entropy(x, labels, reduction="none")
        return loss.detach(), torch.autograd.grad(loss.sum(), x)[0]

    work = GpuWork(
        make=make,
        ours=kernel("cross_entropy", stages=3),
        peer=triton_peer("cross_entropy"),
        reference=reference,
        tolerance=TOLERANCE,
        moved_bytes=4 * rows * vocabulary,
        checks_peer=True,
    )
    return Case(work, f"cross-entropy and its gradient, bf16, {rows}x{vocabulary}", "Triton", bar)


def cast(m: int, n: int, bar: float) -> Case:
    def work(**defines: Any) -> GpuWork:
        return GpuWork(
            make=lambda: [bfloats((m, n))[0].float() / 3],
            ours=kernel("tile_cast", **defines),
            peer=lambda x: x.bfloat16(),
            reference=lambda x: x,
            tolerance=TOLERANCE,
            moved_bytes=6 * m * n,
        )

    ways = {
        "straight": work(),
        "fragment": work(through="fragment"),
        "shared": work(through="shared"),
        "large tile": work(block_M=256, block_N=256),
    }
    return Case(Suite(ways, worst=True), f"the worst of 4 casts, f32 to bf16, {m}x{n}", "torch", bar)


def odd_rows(m: int, n: int, bar: float) -> Case:
    work = GpuWork(
        make=lambda: bfloats((m, n), (m, n)),
        ours=kernel("gated_rows"),
        peer=lambda x, gate: x * gate,
        reference=lambda x, gate: x.float() * gate.float(),
        tolerance=TOLERANCE,
        moved_bytes=6 * m * n,
    )
    return Case(work, f"an elementwise product by tiles, bf16, {m}x{n}", "torch", bar)
