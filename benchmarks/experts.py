"""Grouped products, a whole expert layer, and block-scaled fp8."""

import functools
from typing import Any

import tlc
from case import Case
from corpus import TOLERANCE
from measure import GpuWork, Suite, bfloats
from timing import Call

BLOCK = 128
# N and K of five of DeepSeek-V3's projections.
DEEPSEEK_SHAPES = (24576, 1536), (32768, 512), (7168, 16384), (4096, 7168), (7168, 2048)


def grouped(rows: int, groups: int, k: int, n: int, bar: float) -> Case:
    def make() -> list[Any]:
        import torch

        a, w, dy = bfloats((rows, k), (groups, k, n), (rows, n))
        shares = (torch.rand(groups, device="cuda") + 0.25).cumsum(0)
        # The peer's weight gradient needs groups of whole 16-byte units.
        return [a, w, dy, (shares / shares[-1] * rows / 8).round().int() * 8]

    def ours(a: Any, w: Any, dy: Any, ends: Any, **defines: Any) -> Any:
        return (
            tlc.ops.grouped_matmul(a, w, ends, **defines),
            tlc.ops.grouped_matmul_backward_data(dy, w, ends, **defines),
            tlc.ops.grouped_matmul_backward_weight(dy, a, ends, **defines),
        )

    def peer(a: Any, w: Any, dy: Any, ends: Any) -> Any:
        import torch

        return tuple(torch._grouped_mm(*operands, ends) for operands in ((a, w), (dy, w.mT), (a.T, dy)))

    def reference(a: Any, w: Any, dy: Any, ends: Any) -> Any:
        import torch

        cuts = ends[:-1].tolist()
        parts = list(zip(a.float().tensor_split(cuts), w.float(), dy.float().tensor_split(cuts), strict=True))
        return (
            torch.cat([x @ weights for x, weights, _ in parts]),
            torch.cat([d @ weights.T for _, weights, d in parts]),
            torch.stack([x.T @ d for x, _, d in parts]),
        )

    work = GpuWork(make, ours, peer, reference, TOLERANCE, flops=6 * rows * k * n, captured=False)
    description = f"bf16, {rows} rows in {groups} uneven groups of {k}x{n}, forward and both gradients"
    return Case(work, description, "torch._grouped_mm", bar)


def moe(tokens: int, experts: int, top: int, hidden: int, model: int, bar: float) -> Case:
    def make() -> list[Any]:
        import torch

        x, fused, down = bfloats((tokens, model), (experts, 2 * hidden, model), (experts, model, hidden))
        logits = torch.randn(tokens, experts, device="cuda")
        return [x, (fused * model**-0.5).mT, (down * hidden**-0.5).mT, logits]

    def ours(x: Any, fused: Any, down: Any, logits: Any, **defines: Any) -> Any:
        return tlc.ops.moe(x, *fused.chunk(2, -1), down, logits, top, **defines)

    def layer(multiply: Call, x: Any, fused: Any, down: Any, logits: Any) -> Any:
        import torch

        best, indices = logits.topk(top)
        ordered, order = indices.flatten().sort()
        ends = torch.searchsorted(ordered, torch.arange(experts, device=x.device), right=True).int()
        gate, up = multiply(x[order // top], fused, ends).chunk(2, -1)
        rows = multiply(torch.nn.functional.silu(gate) * up, down, ends)
        places = torch.empty_like(order).scatter(0, order, torch.arange(len(order), device=x.device))
        return (rows[places.view(tokens, top)] * best.softmax(-1)[..., None]).sum(1).to(x.dtype)

    @functools.cache
    def compiled() -> Any:
        import torch

        return torch.compile(functools.partial(layer, torch._grouped_mm))

    def one_by_one(a: Any, w: Any, ends: Any) -> Any:
        import torch

        return torch.cat([x @ y for x, y in zip(a.tensor_split(ends[:-1].tolist()), w, strict=True)])

    work = GpuWork(
        make=make,
        ours=ours,
        peer=lambda *inputs: compiled()(*inputs),
        reference=lambda *inputs: layer(one_by_one, *(tensor.float() for tensor in inputs)),
        tolerance=2 * TOLERANCE,  # The hidden values and each expert's result are rounded too.
        flops=6 * tokens * top * hidden * model,
        captured=False,
    )
    description = f"a whole layer, bf16, {tokens} tokens to {top} of {experts} experts of {hidden}x{model}"
    return Case(work, description, "torch.compile with _grouped_mm", bar)


def scaled(m: int, n: int, k: int) -> GpuWork:
    def make() -> list[Any]:
        a, w = bfloats((m, k), (n, k))
        (a, a_scales), (w, w_scales) = tlc.ops.quantize_fp8(a), tlc.ops.quantize_fp8(w, BLOCK)
        return [a, a_scales.T.contiguous().T, w.T, w_scales.T]  # As the peer needs them.

    def peer(a: Any, a_scales: Any, w: Any, w_scales: Any) -> Any:
        import torch

        return torch._scaled_mm(a, w, a_scales, w_scales, out_dtype=torch.bfloat16)

    def reference(a: Any, a_scales: Any, w: Any, w_scales: Any) -> Any:
        w_scales = w_scales.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)
        return (a.float() * a_scales.repeat_interleave(BLOCK, 1)) @ (w.float() * w_scales)

    return GpuWork(make, tlc.ops.scaled_matmul, peer, reference, TOLERANCE, flops=2 * m * n * k)


def fp8_scaled(tokens: int, bar: float) -> Case:
    suite = Suite({f"{tokens}x{n}x{k}": scaled(tokens, n, k) for n, k in DEEPSEEK_SHAPES})
    description = "e4m3 with 1x128 and 128x128 scales, the geometric mean of five of DeepSeek-V3's shapes"
    return Case(suite, description, "torch._scaled_mm", bar)
