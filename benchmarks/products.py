"""Dense and sparse matrix products."""

import functools
import runpy
from dataclasses import replace
from pathlib import Path
from typing import Any

import tlc
from case import Case
from measure import GpuWork, halves

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "matmul.py"


@functools.cache
def plain_matmul() -> Any:
    return runpy.run_path(str(EXAMPLE))["matmul"]


def plain_gemm(size: int, bar: float) -> Case:
    work = GpuWork(
        make=lambda: halves((size, size), (size, size)),
        ours=lambda a, b, **defines: plain_matmul()(a, b, **defines),
        peer=lambda a, b: a @ b,
        reference=lambda a, b: a.float() @ b.float(),
        tolerance=1e-3,
        flops=2 * size**3,
    )
    return Case(work, f"examples/matmul.py, f16, {size}x{size}x{size}", "cuBLAS", bar)


def matmul(m: int, n: int, k: int) -> GpuWork:
    return GpuWork(
        make=lambda: halves((m, k), (k, n)),
        ours=lambda a, b, **defines: tlc.ops.matmul(a, b, **defines),
        peer=lambda a, b: a @ b,
        reference=lambda a, b: a.float() @ b.float(),
        tolerance=1e-3,
        flops=2 * m * n * k,
    )


def beside_triton(work: GpuWork) -> GpuWork:
    def peer(a: Any, b: Any) -> Any:
        from kernels import tuned_triton

        return tuned_triton.matmul(a, b)

    return replace(work, peer=peer, checks_peer=True)


def gemm_gelu(m: int, n: int, k: int, bar: float) -> Case:
    """All use the tanh form of GELU, which is the one that cuBLASLt has."""

    def make() -> list[Any]:
        a, b, bias = halves((m, k), (k, n), (n,))
        return [a, b * k**-0.5, bias]  # The sums then lie where GELU bends.

    def unfused(a: Any, b: Any, bias: Any) -> Any:
        import torch

        return torch.nn.functional.gelu(torch.addmm(bias, a, b), approximate="tanh")

    def epilogue(a: Any, b: Any, bias: Any) -> Any:
        import torch

        return torch._addmm_activation(bias, a, b, use_gelu=True)

    @functools.cache
    def compiled() -> Any:
        import torch

        return torch.compile(unfused, mode="max-autotune-no-cudagraphs")

    work = GpuWork(
        make=make,
        ours=lambda a, b, bias, **defines: tlc.ops.matmul(a, b, bias=bias, activation="gelu_tanh", **defines),
        peer=(epilogue, lambda *inputs: compiled()(*inputs)),
        reference=lambda *inputs: unfused(*(tensor.float() for tensor in inputs)),
        tolerance=1e-3,
        flops=2 * m * n * k,
    )
    return Case(work, f"bias and GELU fused, f16, {m}x{n}x{k}", "cuBLASLt or torch.compile", bar)


def transposed_product(a: Any, b: Any) -> Any:
    return a.float() @ b.float().T


def gemm_e4m3(size: int, promote: bool, bar: float) -> Case:
    """cuBLASLt accumulates in the same way: in the tensor cores alone, or promoting their sums to float32."""

    def make() -> list[Any]:
        import torch

        matrices = [x.to(torch.float8_e4m3fn) for x in halves((size, size), (size, size))]
        return [*matrices, torch.ones((), device="cuda")]

    def peer(a: Any, b: Any, one: Any) -> Any:
        import torch

        return torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=not promote)

    work = GpuWork(
        make=make,
        ours=lambda a, b, _, **defines: tlc.ops.matmul(a, b, transpose_b=True, promote=promote, **defines),
        peer=peer,
        reference=lambda a, b, _: transposed_product(a, b),
        tolerance=5e-3 if promote else 2e-2,  # Each of K / 32 steps truncates the sum to about 14 bits.
        flops=2 * size**3,
    )
    mode = "promoted sums" if promote else "fast accumulation"
    return Case(work, f"e4m3 to bf16, {size}x{size}x{size}, {mode}", "cuBLASLt", bar)


def gemm_int8(size: int, bar: float) -> Case:
    def make() -> list[Any]:
        import torch

        return [torch.randint(-8, 8, (size, size), device="cuda", dtype=torch.int8) for _ in "ab"]

    def peer(a: Any, b: Any) -> Any:
        import torch

        return torch._int_mm(a, b.T)

    work = GpuWork(
        make=make,
        ours=lambda a, b, **defines: tlc.ops.matmul(a, b, transpose_b=True, **defines),
        peer=peer,
        reference=transposed_product,
        tolerance=0,
        flops=2 * size**3,
    )
    return Case(work, f"int8 to int32, {size}x{size}x{size}", "cuBLASLt", bar)


def gemm_f32(size: int, bar: float) -> Case:
    """PyTorch keeps cuBLAS off the tensor cores for float32 unless it is told otherwise."""
    work = GpuWork(
        make=lambda: [x.float() / 3 for x in halves((size, size), (size, size))],
        ours=lambda a, b, **defines: tlc.ops.matmul(a, b, **defines),
        peer=lambda a, b: a @ b,
        reference=lambda a, b: (a.double() @ b.double()).float(),
        tolerance=1e-5,
        flops=2 * size**3,
    )
    return Case(work, f"exact float32, {size}x{size}x{size}", "cuBLAS", bar)


def gemm_sparse(size: int, bar: float) -> Case:
    def make() -> list[Any]:
        import torch

        a, b = halves((size, size), (size, size))
        groups = a.view(-1, 4)
        groups.scatter_(1, groups.abs().topk(2, largest=False).indices, 0)
        return [*tlc.ops.sparse_compress(a), b, torch._cslt_compress(a), a]

    def ours(values: Any, metadata: Any, b: Any, *_: Any, **defines: Any) -> Any:
        return tlc.ops.sparse_matmul(values, metadata, b, transpose_b=True, **defines)

    def peer(values: Any, metadata: Any, b: Any, compressed: Any, a: Any) -> Any:
        import torch

        return torch._cslt_sparse_mm(compressed, b.T)

    work = GpuWork(
        make=make,
        ours=ours,
        peer=peer,
        reference=lambda values, metadata, b, compressed, a: transposed_product(a, b),
        tolerance=1e-3,
        flops=2 * size**3,
    )
    return Case(work, f"2:4 f16, {size}x{size}x{size}, counted as dense", "cuSPARSELt", bar)


def gemm_mma_path(size: int, bar: float) -> Case:
    work = GpuWork(
        make=lambda: halves((size, size), (size, size)),
        ours=lambda a, b, **defines: tlc.ops.matmul(a, b, transpose_b=True, target="sm_80", **defines),
        peer=lambda a, b: a @ b.T,
        reference=transposed_product,
        tolerance=1e-3,
        flops=2 * size**3,
    )
    return Case(work, f"target sm_80 through PTX, f16, {size}x{size}x{size}", "cuBLAS", bar)
