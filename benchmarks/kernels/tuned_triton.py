"""A GEMM and attention in Triton, as users write them for Hopper: by TMA, with tiles tuned per shape."""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor


def describe(matrix: torch.Tensor) -> TensorDescriptor:
    """The tuner's hook sets the box."""
    return TensorDescriptor.from_tensor(matrix, [1, 1])


def box_product(given: dict[str, Any]) -> None:
    given["a"].block_shape = [given["ROWS"], given["DEPTH"]]
    given["b"].block_shape = [given["DEPTH"], given["COLUMNS"]]
    given["c"].block_shape = [given["ROWS"], given["COLUMNS"] // 2]


PRODUCT_TILES = [
    triton.Config({"ROWS": rows, "COLUMNS": columns, "DEPTH": depth}, warps, stages, pre_hook=box_product)
    for rows, columns, depth, warps, stages in [
        (128, 256, 64, 8, 3), (128, 256, 64, 8, 4), (256, 128, 64, 8, 4), (128, 128, 64, 4, 5),
        (128, 128, 128, 8, 3), (128, 64, 128, 4, 4), (64, 128, 128, 4, 4),
    ]
]  # fmt: skip


@triton.autotune(PRODUCT_TILES, key=["M", "N", "K"])
@triton.jit(do_not_specialize=["M", "N", "K"])
def persistent_product(a, b, c, M, N, K, ROWS: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr):
    down, across = tl.cdiv(M, ROWS), tl.cdiv(N, COLUMNS)
    for tile in tl.range(tl.program_id(0), down * across, tl.num_programs(0), flatten=True):
        y, x = tl.swizzle2d(tile // across, tile % across, down, across, 8)
        total = tl.zeros((ROWS, COLUMNS), tl.float32)
        for step in range(tl.cdiv(K, DEPTH)):
            total = tl.dot(a.load([y * ROWS, step * DEPTH]), b.load([step * DEPTH, x * COLUMNS]), total)
        # Storing in halves leaves room for another stage.
        left, right = total.reshape(ROWS, 2, COLUMNS // 2).permute(0, 2, 1).split()
        c.store([y * ROWS, x * COLUMNS], left.to(tl.float16))
        c.store([y * ROWS, x * COLUMNS + COLUMNS // 2], right.to(tl.float16))


def matmul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    processors = torch.cuda.get_device_properties(a.device).multi_processor_count

    def grid(tiles: dict[str, int]) -> tuple[int]:
        return (min(processors, triton.cdiv(m, tiles["ROWS"]) * triton.cdiv(n, tiles["COLUMNS"])),)

    persistent_product[grid](describe(a), describe(b), describe(c), m, n, k)
    return c


def box_attention(given: dict[str, Any]) -> None:
    for name, rows in (("q", "QUERIES"), ("k", "KEYS"), ("v", "KEYS"), ("out", "QUERIES")):
        given[name].block_shape = [given[rows], given["DIM"]]


ATTENTION_TILES = [
    triton.Config({"QUERIES": queries, "KEYS": keys}, warps, stages, pre_hook=box_attention)
    for queries, keys, warps, stages in [
        (128, 128, 8, 3), (128, 128, 8, 2), (128, 64, 8, 3), (128, 64, 4, 2), (64, 64, 4, 3), (64, 128, 4, 2),
    ]
]  # fmt: skip


@triton.jit
def attend_to(
    k, v, queries, rows, head, begin, end, total, peak, mass, factor, KEYS: tl.constexpr, MASKED: tl.constexpr
):
    for start in range(begin, end, KEYS):
        score = tl.dot(queries, k.load([head + start, 0]).T)
        if MASKED:
            score = tl.where(rows[:, None] >= start + tl.arange(0, KEYS)[None, :], score, -float("inf"))
        higher = tl.maximum(peak, tl.max(score, 1) * factor)
        weight = tl.exp2(score * factor - higher[:, None])
        decay = tl.exp2(peak - higher)
        peak, mass = higher, mass * decay + tl.sum(weight, 1)
        total = tl.dot(weight.to(tl.float16), v.load([head + start, 0]), total * decay[:, None])
    return total, peak, mass


@triton.autotune(ATTENTION_TILES, key=["length", "DIM", "CAUSAL"])
@triton.jit
def flash(
    q,
    k,
    v,
    out,
    length,
    factor,
    DIM: tl.constexpr,
    CAUSAL: tl.constexpr,
    QUERIES: tl.constexpr,
    KEYS: tl.constexpr,
):
    head, first = tl.program_id(1) * length, (tl.num_programs(0) - 1 - tl.program_id(0)) * QUERIES
    queries, rows = q.load([head + first, 0]), first + tl.arange(0, QUERIES)
    total = tl.zeros((QUERIES, DIM), tl.float32)
    peak, mass = tl.full((QUERIES,), -float("inf"), tl.float32), tl.zeros((QUERIES,), tl.float32)
    whole = first // KEYS * KEYS if CAUSAL else length
    total, peak, mass = attend_to(k, v, queries, rows, head, 0, whole, total, peak, mass, factor, KEYS, False)
    if CAUSAL:
        total, peak, mass = attend_to(
            k, v, queries, rows, head, whole, first + QUERIES, total, peak, mass, factor, KEYS, True
        )
    out.store([head + first, 0], (total / mass[:, None]).to(tl.float16))


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, causal: bool) -> torch.Tensor:
    """For lengths that are multiples of 128."""
    batch, heads, length, dim = q.shape
    out = torch.empty_like(q)
    matrices = [describe(tensor.view(-1, dim)) for tensor in (q, k, v, out)]
    flash[lambda tiles: (length // tiles["QUERIES"], batch * heads)](
        *matrices, length, math.log2(math.e) * dim**-0.5, dim, causal
    )
    return out
