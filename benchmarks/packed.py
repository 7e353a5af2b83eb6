"""The work of the benchmarks with packed weights. Each function gives it with its description."""

from typing import Any

import tlc
from measure import GpuWork
from tlc.quantization import Quantized

GROUP = 128
FEW_TOKENS = 64


class ForPeer(tuple[Any, ...]):
    """Operands that tlc does not read. They count as no bytes, so that tlc's own inputs overflow L2."""

    nbytes = 0


def random_bytes(*shape: int) -> Any:
    import torch

    return torch.randint(0, 256, shape, device="cuda", dtype=torch.uint8)


def fields(packed: Any, bits: int, signed: bool = False) -> Any:
    import torch

    codes = torch.stack([packed >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)], -1).flatten(1)
    half = 1 << bits - 1 if signed else 0
    return (codes.to(torch.int8) ^ half) - half


def amount(m: int, n: int, k: int, bits: int) -> dict[str, Any]:
    return {"moved_bytes": n * k * bits // 8} if m <= FEW_TOKENS else {"flops": 2 * m * n * k}


def w4a16(m: int, n: int, k: int, int4pack: bool = False, interleaved: bool = False) -> tuple[GpuWork, str]:
    def make() -> list[Any]:
        import torch

        x, codes = torch.randn(m, k, device="cuda").bfloat16(), random_bytes(n, k // 2)
        # With scales of five bits, the dense weights are exact.
        scales = (torch.randint(1, 32, (k // GROUP, n), device="cuda") / 256).bfloat16()
        dense = (fields(codes, 4) - 8) * scales.T.repeat_interleave(GROUP, 1)
        theirs = [dense]
        if int4pack:
            theirs.append(torch._convert_weight_to_int4pack(codes << 4 | codes >> 4, 8))
            theirs.append(torch.stack([scales, torch.zeros_like(scales)], -1))
        weights = Quantized("uint4", k, codes, scales)
        return [x, weights.interleave() if interleaved else weights, ForPeer(theirs)]

    def peer(x: Any, _: Quantized, theirs: ForPeer) -> Any:
        import torch

        return torch._weight_int4pack_mm(x, theirs[1], GROUP, theirs[2]) if int4pack else x @ theirs[0].T

    work = GpuWork(
        make=make,
        ours=lambda x, weights, _, **defines: tlc.ops.quantized_matmul(x, weights, **defines),
        peer=peer,
        reference=lambda x, _, theirs: x.float() @ theirs[0].float().T,
        tolerance=4e-3,
        **amount(m, n, k, 4),
    )
    return work, f"{'interleaved ' * interleaved}uint4 in groups of {GROUP}, bf16, {m}x{n}x{k}"


def block_weights(format: str, m: int, n: int, k: int) -> tuple[GpuWork, str]:
    def make() -> list[Any]:
        import torch

        x, codes = torch.randn(m, k, device="cuda").bfloat16(), random_bytes(n, k // 2)
        block, first, scale_type = {
            "mxfp4": (32, 118, torch.float8_e8m0fnu),
            "nvfp4": (16, 0x38, torch.float8_e4m3fn),
        }[format]
        scales = random_bytes(k // block, n) % 8 + first
        magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], device="cuda").bfloat16()
        dense = torch.cat([magnitudes, -magnitudes])[fields(codes, 4).int()]
        dense *= scales.view(scale_type).bfloat16().T.repeat_interleave(block, 1)
        whole = torch.full((n,), 1 / 64, device="cuda") if format == "nvfp4" else None
        weights = Quantized(format, k, codes, scales, tensor_scale=whole)
        return [x, weights, ForPeer([dense if whole is None else dense / 64])]

    work = GpuWork(
        make=make,
        ours=lambda x, weights, _, **defines: tlc.ops.quantized_matmul(x, weights, **defines),
        peer=lambda x, _, theirs: x @ theirs[0].T,
        reference=lambda x, _, theirs: x.float() @ theirs[0].float().T,
        tolerance=4e-3,
        **amount(m, n, k, 4),
    )
    return work, f"{format.upper()} weights, bf16, {m}x{n}x{k}"


def layers(tokens: tuple[int, ...]) -> dict[str, GpuWork]:
    shapes = [(576, 1536), (1024, 4096), (4096, 4096), (4096, 14336)]
    return {f"{m}x{n}x{k}": w4a16(m, n, k, interleaved=True)[0] for n, k in shapes for m in tokens}


def w2a4(m: int, n: int, k: int, int8: bool = False) -> tuple[GpuWork, str]:
    def make() -> list[Any]:
        a, w = random_bytes(m, k // 2), random_bytes(n, k // 4)
        wide = fields(a, 4, signed=True), fields(w, 2, signed=True)
        return [a, w, ForPeer(x if int8 else x.bfloat16() for x in wide)]

    def peer(a: Any, w: Any, theirs: ForPeer) -> Any:
        import torch

        return (torch._int_mm if int8 else torch.mm)(theirs[0], theirs[1].T)

    work = GpuWork(
        make=make,
        ours=lambda a, w, _, **defines: tlc.ops.int_matmul(a, w, "int4", "int2", **defines),
        peer=peer,
        reference=lambda a, w, theirs: theirs[0].float() @ theirs[1].float().T,
        tolerance=0,
        **amount(m, n, k, 2),
    )
    return work, f"int4 x int2, {m}x{n}x{k}"
