"""Every benchmark: its work, its peer, and the ratio of peer time to tlc time that it should reach."""

from typing import Any

import attention
import attention_family
import convolution
import corpus
import corpus_attention
import drawn_attention
import drawn_convolutions
import drawn_products
import drawn_rows
import experts
import gemm_edits
import gradients
import packed
import products
import tlc
import training
from case import Case
from compile_time import BudgetWork, GrowthWork
from host import CallWork, ColdWork, LaunchWork
from measure import CompileWork, GpuWork, Suite, halves
from models import GenerateWork, GraphWork, QuantizeWork, TrainWork
from products import EXAMPLE
from tilelang_peer import BY_HAND, KERNELS, TileLangSuite

EPSILON = 1e-6


def compile_front(bar: float) -> Case:
    work = CompileWork(EXAMPLE, "matmul", {"M": 4096, "N": 4096, "K": 4096})
    return Case(work, "examples/matmul.py to CUDA text, in process", "NVRTC on that text", bar)


def compile_backward(budget_ms: int) -> Case:
    sizes = {"batch": 4, "heads": 16, "length": 4096, "dim": 128}
    work = BudgetWork(corpus.FOLDER / "attention_backward.py", sizes, 1000 * budget_ms)
    return Case(work, "attention backward to CUDA text, in process", f"{budget_ms} ms", bar=1.0)


def beside_tilelang(description: str, worst: bool, bar: float) -> Case:
    return Case(TileLangSuite(worst), description, "TileLang", bar, package="tilelang")


def softmax(rows: int, width: int, bar: float) -> Case:
    work = GpuWork(
        make=lambda: halves((rows, width)),
        ours=lambda x, **defines: tlc.ops.softmax(x, **defines),
        peer=lambda x: x.softmax(-1),
        reference=lambda x: x.float().softmax(-1),
        tolerance=1e-3,
        moved_bytes=4 * rows * width,
    )
    return Case(work, f"f16, {rows}x{width}", "torch.softmax", bar)


def rms_norm(rows: int, width: int, bar: float) -> Case:
    def peer(x: Any, weight: Any) -> Any:
        import torch

        return torch.nn.functional.rms_norm(x, (width,), weight, EPSILON)

    def reference(x: Any, weight: Any) -> Any:
        return x.float() * (x.float().square().mean(-1, keepdim=True) + EPSILON).rsqrt() * weight.float()

    work = GpuWork(
        make=lambda: halves((rows, width), (width,)),
        ours=lambda x, weight, **defines: tlc.ops.rms_norm(x, weight, EPSILON, **defines),
        peer=peer,
        reference=reference,
        tolerance=1e-3,
        moved_bytes=4 * rows * width,
    )
    return Case(work, f"f16, {rows}x{width}", "torch rms_norm", bar)


def conv(*shapes: tuple[int, int, int], bar: float) -> Case:
    sizes = " and ".join(f"{size}x{size}x{channels} G{groups}" for size, channels, groups in shapes)
    return Case(Suite(convolution.all_passes(*shapes)), f"3x3 f16, N128, {sizes}, three passes", "cuDNN", bar)


GEMM_SHAPES = [
    *((size, size, size) for size in (1024, 2048, 4096, 8192)),
    (4096, 14336, 4096),
    (4096, 4096, 14336),
    (128, 8192, 8192),
    (4000, 4008, 4040),
]
GEMMS = {"x".join(map(str, shape)): products.matmul(*shape) for shape in GEMM_SHAPES}
ATTENTION_SHAPES = {
    "attention_d128": ((4, 16, 4096, 128), False),
    "attention_d128_causal": ((4, 16, 4096, 128), True),
    "attention_d64": ((4, 32, 4096, 64), False),
    "attention_16k_causal": ((1, 16, 16384, 128), True),
}
ATTENTIONS = {name: attention.whole(*shape) for name, shape in ATTENTION_SHAPES.items()}

LARGE_W4A16 = packed.w4a16(4096, 8192, 8192)

CASES = {
    "gemm_plain_4096": products.plain_gemm(4096, bar=0.90),
    "gemm_plain_8192": products.plain_gemm(8192, bar=0.93),
    "gemm_suite": Case(Suite(GEMMS), "f16, the geometric mean of eight shapes", "cuBLAS", bar=1.00),
    "gemm_suite_worst": Case(Suite(GEMMS, worst=True), "the worst of them", "cuBLAS", bar=0.90),
    "gemm_gelu": products.gemm_gelu(4096, 14336, 4096, bar=1.00),
    "gemm_e4m3": products.gemm_e4m3(8192, promote=False, bar=0.92),
    "gemm_e4m3_promoted": products.gemm_e4m3(8192, promote=True, bar=0.92),
    "gemm_int8": products.gemm_int8(4096, bar=1.20),
    "gemm_f32": products.gemm_f32(2048, bar=0.85),
    "gemm_sparse": products.gemm_sparse(8192, bar=0.90),
    "gemm_mma_path": products.gemm_mma_path(4096, bar=0.50),
    "w4a16_1": Case(*packed.w4a16(1, 28672, 8192, int4pack=True), "torch int4pack", bar=1.30),
    "w4a16_16": Case(*packed.w4a16(16, 28672, 8192), "cuBLAS bf16", bar=2.70),
    "w4a16_64": Case(
        Suite({f"{m} tokens": packed.w4a16(m, 28672, 8192)[0] for m in (48, 64)}, worst=True),
        "uint4 in groups of 128, bf16, 48 and 64 tokens x28672x8192; the worse",
        "cuBLAS bf16",
        bar=1.90,
    ),
    "w4a16_256": Case(*packed.w4a16(256, 28672, 8192), "cuBLAS bf16", bar=1.00),
    "w4a16_4096": Case(*LARGE_W4A16, "cuBLAS bf16", bar=0.75),
    "w4a16_large": Case(*LARGE_W4A16, "cuBLAS bf16", bar=0.95),
    "mxfp4_16": Case(*packed.block_weights("mxfp4", 16, 28672, 8192), "cuBLAS bf16", bar=2.80),
    "nvfp4_16": Case(*packed.block_weights("nvfp4", 16, 28672, 8192), "cuBLAS bf16", bar=2.50),
    "w4a16_layers": Case(
        Suite(packed.layers(tokens=(1, 40, 200, 1000))),
        "interleaved, 1 to 1000 tokens on four layers of 576x1536 to 4096x14336; the geometric mean",
        "cuBLAS bf16",
        bar=1.00,
    ),
    "w2a4_1": Case(*packed.w2a4(1, 28672, 8192), "cuBLAS bf16", bar=5.5),
    "w2a4_16": Case(*packed.w2a4(16, 28672, 8192), "cuBLAS bf16", bar=5.0),
    "w2a4_4096": Case(*packed.w2a4(4096, 4096, 4096, int8=True), "cuBLASLt int8", bar=1.10),
    "quantize_model": Case(
        QuantizeWork(budget_us=10e6),
        "8 billion weights, bf16 to interleaved uint4",
        "10 s",
        bar=1.00,
    ),
    "model_eager": Case(
        GenerateWork(layers=8),
        "a token of generate, batch 1, from 8 layers of Llama 3 8B's shape with 4-bit weights",
        "the same model in bf16",
        bar=1.00,
        package="transformers",
    ),
    "model_graphs": Case(
        GraphWork(),
        "a token of Llama 3 8B's shape in 4 bits, after `swap`, with a static cache and a CUDA graph",
        "the same model in bf16, likewise",
        bar=1.80,
        package="transformers",
    ),
    "model_training": Case(
        TrainWork(layers=8, batch=2, length=4096),
        "a compiled training step of 8 such layers on 2x4096 tokens, with tlc's attention, norms and loss",
        "torch.compile",
        bar=1.02,
        package="transformers",
    ),
    "conv_wide": conv((28, 256, 1), (28, 512, 4), bar=0.80),
    "conv_narrow": conv((56, 128, 32), (14, 512, 32), bar=1.00),
    "conv_depthwise": conv((28, 256, 256), bar=0.80),
    "compile_front": compile_front(bar=5.0),
    "compile_backward": compile_backward(budget_ms=50),
    "compile_growth": Case(
        GrowthWork(), "the worst of four long kernels, to CUDA text", "ten kernels a tenth as long", bar=0.67
    ),
    "compile_cold": Case(ColdWork(EXAMPLE), "the plain GEMM's first call, with no cache", "Triton", bar=0.75),
    "launch": Case(LaunchWork(), "host time of one Python call with three tensors", "Triton", bar=2.0),
    "call_matmul": Case(CallWork("matmul"), "host time of one eager call", "torch.matmul", bar=1.00),
    "call_attention": Case(CallWork("attention"), "likewise", "scaled_dot_product_attention", bar=1.00),
    "call_softmax": Case(CallWork("softmax"), "likewise", "torch.softmax", bar=0.90),
    "softmax": softmax(16384, 8192, bar=2.3),
    "rms_norm": rms_norm(16384, 8192, bar=1.25),
    "rows_backward": training.rows_backward(bar=1.05),
    **gradients.CASES,
    **{
        name: Case(work, attention.label(*ATTENTION_SHAPES[name]), "cuDNN", bar=0.80)
        for name, work in ATTENTIONS.items()
    },
    "attention_suite": Case(Suite(ATTENTIONS), "the geometric mean of those four", "cuDNN", bar=0.97),
    "attention_decode": attention.decode(16, 32, 8, 8192, 128, bar=1.00),
    **attention_family.cases(ATTENTION_SHAPES.items()),
    "gemm_edits": Case(
        Suite(gemm_edits.edits(4096), worst=True),
        "the worst of 14 edits to examples/matmul.py, f16, 4096x4096x4096",
        "the plain kernel",
        bar=0.95,
    ),
    "grouped": experts.grouped(rows=65536, groups=64, k=4096, n=2048, bar=1.05),
    "moe": experts.moe(tokens=8192, experts=64, top=8, hidden=1024, model=4096, bar=1.25),
    "fp8_scaled": experts.fp8_scaled(tokens=4096, bar=1.00),
    "corpus_mla": corpus_attention.mla(batch=132, heads=128, page=64, longest=4096, bar=1.75),
    "corpus_moe": corpus.moe(tokens=8192, experts=64, top=8, hidden=1024, model=4096, bar=0.97),
    "corpus_paged": corpus_attention.paged(batch=64, heads=32, key_heads=8, page=16, longest=8192, bar=0.99),
    "corpus_varlen": corpus_attention.varlen(
        corpus_attention.PACKED_LENGTHS, heads=32, key_heads=8, window=1024, bar=1.52
    ),
    "corpus_delta": corpus.delta((4, 16, 4096, 128), bar=1.00),
    "corpus_dropout": corpus.dropout(16384 * 4096, bar=0.95),
    "corpus_backward": corpus_attention.backward((4, 16, 4096, 128), bar=0.95),
    "corpus_fp8": corpus.fp8(4096, 7168, 7168, bar=0.90),
    "corpus_entropy": corpus.entropy(4096, 128256, bar=1.15),
    "corpus_entropy_odd": corpus.entropy(8192, 50257, bar=1.00),
    "corpus_cast": corpus.cast(8192, 8192, bar=0.95),
    "odd_rows": corpus.odd_rows(8192, 8191, bar=0.95),
    "tilelang_suite": beside_tilelang(
        f"{len(KERNELS)} kernels of tests/corpus, the same source; the geometric mean", worst=False, bar=1.25
    ),
    "tilelang_worst": beside_tilelang("the worst of them", worst=True, bar=0.95),
    "tilelang_by_hand": Case(
        TileLangSuite(worst=True, names=tuple(BY_HAND)),
        f"the worst of {len(BY_HAND)} kernels that are scheduled by hand",
        "TileLang",
        bar=0.95,
        package="tilelang",
    ),
    "triton_gemm_suite": Case(
        Suite({name: products.beside_triton(work) for name, work in GEMMS.items()}),
        "as gemm_suite",
        "Triton",
        bar=1.00,
    ),
    "triton_attention_suite": Case(
        Suite({name: attention.beside_triton(*shape) for name, shape in ATTENTION_SHAPES.items()}),
        "as attention_suite",
        "Triton",
        bar=1.00,
    ),
}


def drawn_cases(seed: int) -> dict[str, Case]:
    return (
        drawn_products.cases(seed)
        | drawn_attention.cases(seed)
        | drawn_convolutions.cases(seed)
        | drawn_rows.cases(seed)
    )
