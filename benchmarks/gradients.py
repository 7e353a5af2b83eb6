"""The gradients that tlc derives from forward kernels. Only the backward pass is timed, through autograd."""

import functools
import runpy
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import attention_family
from attention import torch_attention
from case import Case
from measure import GpuWork, Suite
from timing import Call, Inputs
from training import functional

LESSONS = Path(__file__).resolve().parents[1] / "examples" / "lessons"
LAYERS = runpy.run_path(str(Path(__file__).with_name("kernels") / "layers.py"))
TOLERANCE = 8e-3  # Two roundings to bfloat16.


def normal(dtype: str, *shapes: Sequence[int], device: str) -> list[Any]:
    import torch

    return [torch.randn(shape, device=device, dtype=getattr(torch, dtype)) for shape in shapes]


def backward_of(forward: Call, trained: int) -> Call:
    """Takes a cotangent and the operands, of which the first `trained` get gradients.

    The forward pass runs once for each set of inputs, and its graph is kept.
    """

    @functools.cache
    def graphs() -> Any:
        from torch.utils.weak import WeakIdKeyDictionary

        return WeakIdKeyDictionary()

    def backward(cotangent: Any, *operands: Any, **defines: object) -> Any:
        import torch

        known = graphs().setdefault(cotangent, {})
        if (key := repr(defines)) not in known:
            leaves = [operand.detach().requires_grad_() for operand in operands[:trained]]
            with torch.enable_grad():
                known[key] = forward(*leaves, *operands[trained:], **defines), leaves
        return torch.autograd.grad(*known[key], cotangent, retain_graph=True)

    return backward


def compiled(plain: Call) -> Call:
    @functools.cache
    def function() -> Any:
        import torch
        from torch._functorch import config

        config.donated_buffer = False  # Such a backward pass could run only once.
        return torch.compile(plain, dynamic=False)

    return lambda *operands: function()(*operands)


def work_of(make: Callable[[], Inputs], ours: Call, plain: Call, trained: int, **amounts: Any) -> GpuWork:
    def reference(*inputs: Any) -> Any:
        return backward_of(plain, trained)(*(x.float() if x.is_floating_point() else x for x in inputs))

    peer = backward_of(compiled(plain), trained)
    return GpuWork(make, backward_of(ours, trained), peer, reference, TOLERANCE, captured=False, **amounts)


def plain_rotary(x: Any, cos: Any, sin: Any) -> Any:
    import torch

    (first, second), cos, sin = x.chunk(2, -1), cos[:, None], sin[:, None]
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


def row_works(
    tokens: int, hidden: int, feed_forward: int, vocabulary: int, device: str = "cuda"
) -> dict[str, GpuWork]:
    """Autograd is not captured in a graph, so each has enough rows to hide the host's time."""
    bfloats = functools.partial(normal, "bfloat16", device=device)
    rows, wide, heads = (tokens, hidden), (tokens // 4, feed_forward), (2 * tokens, hidden // 128, 128)
    losses = tokens // 8

    def labelled() -> Inputs:
        import torch

        labels = torch.randint(vocabulary, (losses,), device=device)
        return [torch.rand(losses, device=device), *bfloats((losses, vocabulary)), labels]

    return {
        "rms_norm": work_of(
            lambda: bfloats(rows, rows, (hidden,)),
            LAYERS["rms_norm"],
            lambda x, weight: functional().rms_norm(x, (hidden,), weight, LAYERS["EPSILON"]),
            trained=2,
            moved_bytes=6 * tokens * hidden,
        ),
        "layer_norm": work_of(
            lambda: bfloats(rows, rows, (hidden,), (hidden,)),
            LAYERS["layer_norm"],
            lambda x, weight, bias: functional().layer_norm(x, (hidden,), weight, bias, LAYERS["EPSILON"]),
            trained=3,
            moved_bytes=6 * tokens * hidden,
        ),
        "softmax": work_of(
            lambda: bfloats(rows, rows),
            LAYERS["softmax"],
            lambda x: x.softmax(-1),
            trained=1,
            moved_bytes=6 * tokens * hidden,
        ),
        "swiglu": work_of(
            lambda: bfloats(wide, wide, wide),
            LAYERS["swiglu"],
            lambda gate, up: functional().silu(gate) * up,
            trained=2,
            moved_bytes=10 * wide[0] * feed_forward,
        ),
        "rotary": work_of(
            lambda: [*bfloats(heads, heads), *normal("float32", *[(2 * tokens, 64)] * 2, device=device)],
            LAYERS["rotary"],
            plain_rotary,
            trained=1,
            moved_bytes=8 * tokens * hidden,
        ),
        "cross_entropy": work_of(
            labelled,
            LAYERS["cross_entropy"],
            lambda logits, labels: functional().cross_entropy(logits.float(), labels, reduction="none"),
            trained=1,
            moved_bytes=4 * losses * vocabulary,
        ),
    }


@functools.cache
def lesson(file: str, kernel: str) -> Any:
    return runpy.run_path(str(LESSONS / file))[kernel].with_options(differentiable=True)


def gemm_work(size: int, device: str = "cuda") -> GpuWork:
    def make() -> Inputs:
        dy, x, w = normal("float16", *[(size, size)] * 3, device=device)
        return [dy, x, w * size**-0.5, *normal("float32", (size,), device=device)]

    return work_of(
        make,
        lambda *operands, **defines: lesson("04_epilogue.py", "linear")(*operands, **defines),
        lambda x, w, bias: functional().silu(x @ w.T + bias).to(x.dtype),
        trained=3,
        flops=4 * size**3,
    )


def attention_work(heads: int, length: int, dim: int, device: str = "cuda") -> GpuWork:
    def ours(*operands: Any, **defines: object) -> Any:
        return lesson("05_attention.py", "attention")(*operands, **{"block_Q": 128, **defines})

    def flash(*operands: Any) -> Any:
        return torch_attention("FLASH_ATTENTION", is_causal=True)(*(x[None] for x in operands))[0]

    def of_head(dy: Any, *operands: Any) -> Any:
        """The weights and their product's cotangent are rounded, which shows where one key dominates."""
        import torch

        q, k, v = (x.detach().float().requires_grad_() for x in operands)
        is_unseen = torch.ones(length, length, dtype=torch.bool, device=q.device).triu(1)
        scores = (q @ k.T * dim**-0.5).masked_fill(is_unseen, -torch.inf)
        weights = (scores - scores.detach().amax(-1, keepdim=True)).exp()
        total = (weights + (weights.half() - weights).detach()) @ v
        total.register_hook(lambda cotangent: cotangent.half().float())
        return torch.autograd.grad(total / weights.sum(-1, keepdim=True), (q, k, v), dy.float())

    def reference(*inputs: Any) -> Any:
        import torch

        return tuple(map(torch.stack, zip(*map(of_head, *inputs), strict=True)))

    work = work_of(lambda: normal("float16", *[(heads, length, dim)] * 4, device=device), ours, flash, 3)
    return replace(
        work,
        peer=backward_of(flash, 3),
        reference=reference,
        flops=5 * heads * length**2 * dim,
        least_scale=attention_family.LEAST_SCALE,
    )


CASES = {
    "gradient_rows": Case(
        Suite(row_works(tokens=32768, hidden=4096, feed_forward=14336, vocabulary=128256)),
        "derived gradients of bf16 norms, softmax, SwiGLU, rotary and cross-entropy; the geometric mean",
        "torch.compile",
        bar=0.95,
    ),
    "gradient_gemm": Case(
        gemm_work(4096), "derived gradients of lesson 4, 4096x4096x4096", "torch.compile", bar=0.85
    ),
    "gradient_attention": Case(
        attention_work(64, 4096, 128),
        "derived gradients of lesson 5, causal, 64x4096x128, with tiles of 128 queries",
        "FlashAttention-2",
        bar=0.70,
    ),
}
