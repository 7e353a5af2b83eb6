"""Attention with the heads of real models at random lengths, on views of [batch, tokens, heads, dim]."""

import random
from typing import Any, NamedTuple

import attention
import drawn
import tlc
from case import Case
from measure import GpuWork, Suite, bfloats
from timing import Call

SHAPES = 30
MOST_FLOPS = 1e12
MOST_TOKENS = 32768
MOST_CACHED = 2**28  # Elements of the keys.
TOLERANCE = 8 * attention.TOLERANCE  # bfloat16 has three bits fewer.
TEXT_TOKENS = 77
IMAGE_TOKENS = (197, 257, 577, 729, 1024, 4096)


class Shape(NamedTuple):
    batch: int
    heads: int
    key_heads: int
    queries: int
    keys: int
    dim: int
    causal: bool

    def __str__(self) -> str:
        heads = f"{self.heads}/{self.key_heads} heads of {self.dim}"
        return f"batch {self.batch}, {heads}, {self.queries}x{self.keys}" + ", causal" * self.causal

    @property
    def flops(self) -> int:
        return 4 * self.batch * self.heads * self.queries * self.keys * self.dim // (2 if self.causal else 1)


def draw_shape(draws: random.Random) -> Shape:
    model, batch = drawn.transformer(draws), drawn.count(draws, 1, 64)
    queries = keys = drawn.count(draws, TEXT_TOKENS, 8192) if model.vocabulary else draws.choice(IMAGE_TOKENS)
    if draws.random() < 1 / 3:  # Decoding, or an image that attends to a text.
        queries, keys = (1, keys) if model.vocabulary else (queries, TEXT_TOKENS)
    causal = bool(model.vocabulary) and queries > 1
    return Shape(batch, model.heads, model.key_heads, queries, keys, model.head, causal)


def shapes_of(seed: int) -> list[Shape]:
    draws = drawn.generator(seed, "attention")
    shapes: dict[Shape, None] = {}
    while len(shapes) < SHAPES:
        shape = draw_shape(draws)
        cached = shape.batch * shape.keys * shape.key_heads * shape.dim
        if shape.flops <= MOST_FLOPS and shape.batch * shape.queries <= MOST_TOKENS and cached <= MOST_CACHED:
            shapes[shape] = None
    return list(shapes)


def on_views(call: Call) -> Call:
    return lambda *stored, **defines: call(*(tensor.transpose(1, 2) for tensor in stored), **defines)


def peer_of(shape: Shape, backend: str) -> Call:
    """cuDNN refuses some shapes, which FlashAttention-2 then takes."""
    options = {"is_causal": shape.causal, "enable_gqa": shape.heads != shape.key_heads}

    def attend(*views: Any) -> Any:
        try:
            return attention.torch_attention(backend, **options)(*views)
        except RuntimeError:
            return attention.torch_attention("FLASH_ATTENTION", **options)(*views)

    return on_views(attend)


def work_of(shape: Shape) -> GpuWork:
    cache = (shape.batch, shape.keys, shape.key_heads, shape.dim)
    return GpuWork(
        make=lambda: bfloats((shape.batch, shape.queries, shape.heads, shape.dim), cache, cache),
        ours=on_views(lambda *views, **defines: tlc.ops.attention(*views, causal=shape.causal, **defines)),
        peer=(peer_of(shape, "CUDNN_ATTENTION"), peer_of(shape, "FLASH_ATTENTION")),
        reference=on_views(lambda q, k, v: attention.reference(q, k, v, shape.causal)),
        tolerance=TOLERANCE,
        flops=shape.flops,
        compiles_in_thread=True,
    )


def cases(seed: int) -> dict[str, Case]:
    works, peer = {str(shape): work_of(shape) for shape in shapes_of(seed)}, "cuDNN or FlashAttention-2"
    description = f"bf16, 77 to 8192 tokens, decoding too; the median of {SHAPES}, seed {seed}"
    return {
        "drawn_attention": Case(Suite(works, median=True), description, peer, bar=1.03),
        "drawn_attention_worst": Case(Suite(works, worst=True), "the worst of them", peer, bar=0.85),
    }
