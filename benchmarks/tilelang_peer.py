"""TileLang as a peer: it compiles the files of tests/corpus, with other imports and decorators.

Run as a script with the name of a kernel, this compiles and launches that kernel once with each compiler.
"""

import ast
import functools
import linecache
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import corpus
import corpus_attention
import corpus_by_hand as by_hand
import corpus_kinds as kinds
from case import Case
from measure import Defines, GpuWork, Measurement, Suite, WrongResultError
from timing import Call


def work_of(case: Case) -> GpuWork:
    assert isinstance(case.work, GpuWork)
    return case.work


# Every kernel of the corpus that TileLang compiles as it is written, but for the edits of one GEMM.
KERNELS = {
    "linear_attention": kinds.linear_attention(heads=128, length=4096, dim=128),
    "attention_backward": work_of(corpus_attention.backward((4, 16, 4096, 128), bar=0)),
    "split_k": kinds.shared_sums("split_k", 1024, 1024, 16384),
    "stream_k": kinds.shared_sums("stream_k", 2048, 2304, 8192),
    "large_tile_attention": kinds.large_tile_attention(heads=64, length=4096, dim=64),
    "fp8_promoted": kinds.fp8_promoted(4096),
    "fp8_indexer": kinds.fp8_indexer(tokens=4096, heads=32, keys=8192, dim=128),
    "tile_cast": kinds.tile_cast(8192),
    "decoded_weights": kinds.decoded_weights(4096, 4096, 4096),
    "mla_staged_output": kinds.mla_staged_output(batch=132, heads=128, keys=4096),
    "chunk_states": kinds.chunk_states(heads=128, length=4096, dim=128),
    "delta_scan": kinds.delta_scan((4, 16, 4096, 128)),
    "layer_norm_backward": kinds.layer_norm_backward(rows=16384, width=2048),
    "selective_scan": kinds.selective_scan(batch=8, length=2048, channels=4096, size=16),
    "chunked_scan": kinds.chunked_scan(batch=8, length=2048, heads=64, dim=64, size=128),
    "fp8_blockscaled": work_of(corpus.fp8(4096, 7168, 7168, bar=0)),
    "moe_swiglu": work_of(corpus.moe(tokens=8192, experts=64, top=8, hidden=1024, model=4096, bar=0)),
    "varlen_window": work_of(
        corpus_attention.varlen(corpus_attention.PACKED_LENGTHS, heads=32, key_heads=8, window=1024, bar=0)
    ),
    "cross_entropy": work_of(corpus.entropy(4096, 128256, bar=0)),
}


def in_tilelang_words(work: GpuWork) -> GpuWork:
    """Both compilers live in one process, so for tlc the file's imports name its copy of TileLang's API."""

    def ours(*arguments: object, load: Call = names_for_tlc, **defines: object) -> Any:
        return work.ours(*arguments, load=load, **defines)

    return replace(work, ours=ours)


def run_text(text: str, label: str, **names: Any) -> dict[str, Any]:
    linecache.cache[label] = len(text), None, text.splitlines(keepends=True), label
    exec(compile(text, label, "exec"), names)
    return names


@functools.cache
def names_for_tlc(file: str) -> dict[str, Any]:
    text = (corpus.FOLDER / f"{file}.py").read_text(encoding="utf-8")
    text = text.replace("import tilelang\n", "from tlc import tilelang\n").replace(
        "import tilelang.", "import tlc.tilelang."
    )
    return run_text(text, f"tlc:{file}.py", __name__=file)


# Those that are scheduled by hand, or work on single threads.
BY_HAND = {
    "specialized_gemm": in_tilelang_words(by_hand.gemm(4096)),
    "specialized_mla": in_tilelang_words(by_hand.mla(batch=132, heads=128, keys=4096)),
    "radix_topk": in_tilelang_words(by_hand.topk(rows=1056, length=32768, k=64)),
    "decoded_in_c": in_tilelang_words(by_hand.decoded(4096)),
}
ALL = KERNELS | BY_HAND

SPELLINGS = {
    r"^import tlc\b": "import tilelang",
    r"^@tlc\.jit\(fast_math=True\)": "@tilelang.jit(pass_configs={'tl.enable_fast_math': True})",
    r"^@tlc\.jit$": "@tilelang.jit",
    r"(?<=\n\n)\ndef ": "@T.macro\ndef ",  # In the place of a blank line, so that errors name the right one.
}
# By default TileLang cuts these files' products along both dimensions, and then finds no layout for a result
# that is the next one's operand. tlc gives each warp whole rows there unasked.
NEED_WHOLE_ROWS = ("attention_backward", "varlen_window")
MOST_SECONDS = 180


class Language:
    """`tilelang.language`, with another default for the policy of `gemm`."""

    def __init__(self, language: Any) -> None:
        vars(self).update(vars(language))
        self.gemm = functools.partial(language.gemm, policy=language.GemmWarpPolicy.FullRow)


@functools.cache
def names_in(file: str) -> dict[str, Any]:
    import tilelang

    # TileLang first traces a kernel with symbolic sizes, only for its signature, and those lack `dim**-0.5`.
    tilelang.tvm.tirx.PrimExpr.__pow__ = lambda base, exponent: base

    text = (corpus.FOLDER / f"{file}.py").read_text(encoding="utf-8")
    for ours, theirs in () if file in BY_HAND else SPELLINGS.items():
        text = re.sub(ours, theirs, text, flags=re.MULTILINE)
    if file in NEED_WHOLE_ROWS:
        text = text.replace("import tilelang.language as T", "T = Language(tilelang.language)")
    return run_text(text, f"tilelang:{file}.py", __name__=file, Language=Language)


def beside_tilelang(work: GpuWork, defines: Defines) -> GpuWork:
    peer = functools.partial(work.ours, load=names_in, **defines)
    return replace(work, peer=peer, checks_peer=True, times_wrong_peer=True)


def rehearse(name: str, defines: Defines) -> Exception | None:
    """Fills both compilers' caches. A crash, a hang or a fault on the GPU ends only that process."""
    command = [sys.executable, __file__, name, repr(defines)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        subprocess.run(command, env=environment, capture_output=True, check=True, timeout=MOST_SECONDS)
    except subprocess.SubprocessError as error:
        report = (getattr(error, "stderr", None) or b"").decode(errors="replace")
        return WrongResultError(f"{error}\n{report[-1500:]}")
    return None


@functools.cache
def prepare(
    names: tuple[str, ...], *items: tuple[str, object]
) -> tuple[dict[str, GpuWork], dict[str, Exception]]:
    """The kernels that ran with these defines, and the errors of the others."""
    defines = dict(items)
    os.environ["TILELANG_PRINT_ON_COMPILATION"] = "0"
    os.environ.setdefault("TILELANG_CACHE_DIR", os.path.join(os.environ["TLC_CACHE_DIR"], "tilelang"))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        errors = dict(zip(names, pool.map(lambda name: rehearse(name, defines), names), strict=True))
    ready = {name: beside_tilelang(ALL[name], defines) for name in names if not errors[name]}
    return ready, {name: error for name, error in errors.items() if error}


@dataclass(frozen=True)
class TileLangSuite:
    """TileLang takes seconds for each kernel, so all are compiled in parallel before any is timed."""

    needs_gpu: ClassVar[bool] = True

    worst: bool = False
    names: tuple[str, ...] = tuple(KERNELS)

    def measure(self, defines: Defines) -> Measurement:
        ready, errors = prepare(self.names, *defines.items())
        return Suite(ready, self.worst).measure(defines, errors)


def main(name: str, defines: Defines) -> None:
    import torch

    work = ALL[name]
    inputs = work.make()
    for compiler, load in (
        ("tlc", names_for_tlc if name in BY_HAND else corpus.names_in),
        ("TileLang", names_in),
    ):
        try:
            work.ours(*inputs, load=load, **defines)
            torch.cuda.synchronize()
        except Exception as error:
            sys.exit(f"{compiler} fails: {type(error).__name__}: {str(error)[:1000]}")


if __name__ == "__main__":
    main(sys.argv[1], ast.literal_eval(sys.argv[2]))
