"""Work for the kernels of tests/corpus that are written in TileLang's words, thread by thread."""

import functools
from collections.abc import Callable
from typing import Any

import corpus_kinds as kinds
from measure import GpuWork, halves
from timing import Call


def factory(file: str, *sizes: int) -> Call:
    """`load` reads the file at the first call, and its compiler then makes the kernel."""

    @functools.cache
    def build(load: Callable[[str], dict[str, Any]], **defines: object) -> Any:
        return load(file)[file](*sizes, **defines)

    return lambda *arguments, load, **defines: build(load, **defines)(*arguments)


def gemm(size: int) -> GpuWork:
    return kinds.work(
        lambda: halves((size, size), (size, size)),
        factory("specialized_gemm", size, size, size),
        lambda a, b: a.float() @ b.float().T,
        kinds.ROUNDED_ONCE,
        flops=2 * size**3,
    )


def mla(batch: int, heads: int, keys: int) -> GpuWork:
    alike = kinds.mla_staged_output(batch, heads, keys)
    ours = factory("specialized_mla", batch, heads, keys)
    return kinds.work(alike.make, ours, alike.reference, alike.tolerance, flops=alike.flops)


def topk(rows: int, length: int, k: int) -> GpuWork:
    """The places come in any order, so a row is checked by the sum of their values."""
    places = factory("radix_topk", rows, length, k)
    return kinds.work(
        lambda: [kinds.uniform(-1, 1, rows, length)],
        lambda x, **options: x.gather(1, places(x, **options).long()).sum(1, keepdim=True),
        lambda x: x.topk(k).values.sum(1, keepdim=True),
        tolerance=1e-6,
        moved_bytes=4 * rows * length,
    )


def decoded(size: int) -> GpuWork:
    def make() -> list[Any]:
        import torch

        codes = torch.randint(256, (size, size // 2), device="cuda", dtype=torch.uint8)
        return [*halves((size, size)), codes.view(torch.uint32)]

    def reference(a: Any, words: Any) -> Any:
        import torch

        shifts = torch.tensor([0, 16, 4, 20, 8, 24, 12, 28], device="cuda")
        return a.float() @ ((words.view(torch.int32)[:, :, None] >> shifts & 15).flatten(1) - 8.0).T

    ours = factory("decoded_in_c", size, size, size)
    return kinds.work(make, ours, reference, kinds.ROUNDED_ONCE, flops=2 * size**3)
