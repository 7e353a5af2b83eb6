"""Deletes each barrier, fence and wait of the shipped kernels in turn, and runs the sanitizer on the rest.

Run it to see the figures and the survivors: `mutants.py [-v] [--target TARGET] [CASE...]`.
"""

import argparse
import copy
import os
import re
import tempfile
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
from tlc.kernels.matmul import gemm

import tlc

TARGETS = ("sm_90a", "sm_80", "sm_75")
CALLS = (
    "barrier",
    "meet_cluster",
    "cluster_wait",
    "sync_warp",
    "fence_proxy_async",
    "wgmma_fence",
    "mbarrier_wait",
    "wgmma_wait",
    "tcgen05_wait_loads",
    "tcgen05_wait_stores",
    "tcgen05_fence_before",
    "tcgen05_fence_after",
    "cp_async_wait",
    "tma_store_wait",
    "tma_store_drain",
)
# A program is loaded once for each seed, and no other test uses this one.
SEED = 4004

# The simulator's compiler reads this before the kernel. Each call then runs unless it stands on the line
# that the environment names, so one compilation serves all mutants.
SWITCHES = """
#include "tlc/device.h"
extern "C" char* getenv(const char*);
extern "C" int atoi(const char*);
namespace tlc {
inline bool is_deleted(int line) {
  const char* deleted = getenv("DELETED_LINE");
  return deleted && atoi(deleted) == line;
}
}
""" + "".join(f"#define {call} is_deleted(__LINE__) ? void() : tlc::{call}\n" for call in CALLS)


def noise(*shape, dtype=np.float16):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def matmul(m, n, k, dtype=np.float16, **options):
    a, b = noise(m, k, dtype=dtype), noise(k, n, dtype=dtype)
    return lambda target: tlc.ops.matmul(a, b, target=target, **options)


def stream_k(m, n, k):
    """A plan would give each of so few tiles to blocks of its own. Here a block's share spans several."""
    a, b, steps = noise(m, k), noise(k, n), k // 64
    tiles = {"block_M": 64, "block_N": 64, "threads": 128, "stages": 3, "splits_k": True}
    return lambda target: gemm.with_options(target=target)(
        a, b, 3, share=tlc.cdiv(steps * n // 64, 3), span=steps, **tiles
    )


def sparse_matmul(m, n, k):
    values, metadata = noise(m, k // 2), np.full((m, k // 16), 0x4444, np.int16)
    return lambda target: tlc.ops.sparse_matmul(values, metadata, noise(k, n), target=target)


def over_rows(op, width, vectors, **options):
    return lambda target: op(noise(2, width), *[noise(width)] * vectors, target=target, **options)


def attention(dim, queries, key_counts, **options):
    q, keys = noise(1, 1, queries, dim), [noise(1, 1, count, dim) for count in key_counts]

    def run(target):
        """Hopper's plan would pick tiles for each count of keys."""
        tiles = {"block_Q": 128, "block_K": 128, "threads": 256} if target in ("sm_90a", "sm_100f") else {}
        return [tlc.ops.attention(q, k, k.copy(), target=target, splits=1, **tiles, **options) for k in keys]

    return run


def quantized_matmul(tokens):
    weights = tlc.ops.quantize(noise(64, 2304), "uint4")
    return lambda target: tlc.ops.quantized_matmul(noise(tokens, 2304), weights, target=target, splits=1)


STENCIL = {"splits": 1, "lanes": 32, "cell": (1, 8), "cells": (4, 2)}


def convolution(op, channels, groups, batches=(2,), **options):
    weights = noise(channels, 3, 3, channels // groups)

    def launch(image, target):
        others = (image.copy(), 3) if op is tlc.ops.conv_backward_weight else (weights,)
        return op(image, *others, padding=1, groups=groups, target=target, **options)

    return lambda target: [launch(noise(batch, 13, 16, channels), target) for batch in batches]


# Rings wrap, a persistent block runs several tiles, and a pipeline ends in its first slot, whose bytes the
# result then takes. A ring that wraps also orders one tile's end before the next one's, so attention runs
# once more with too few keys for that.
CASES = {
    "matmul": matmul(376, 376, 800, block_M=128, block_N=128, threads=256, stages=4, paired=False, splits=1),
    "matmul_large_tiles": matmul(504, 248, 864, block_M=128, block_N=256, threads=256, paired=True, splits=1),
    "matmul_split_k": stream_k(64, 256, 1280),
    "matmul_float32": matmul(128, 128, 80, np.float32),
    "sparse_matmul": sparse_matmul(128, 256, 640),
    "softmax": over_rows(tlc.ops.softmax, 4096, 0),
    "softmax_chunks": over_rows(tlc.ops.softmax, 40000, 0, chunk=16384),
    "softmax_cluster": over_rows(tlc.ops.softmax, 8192, 0),
    "rms_norm": over_rows(tlc.ops.rms_norm, 4096, 1),
    "rms_norm_chunks": over_rows(tlc.ops.rms_norm, 40000, 1, chunk=16384),
    "layer_norm": over_rows(tlc.ops.layer_norm, 4096, 2),
    "layer_norm_chunks": over_rows(tlc.ops.layer_norm, 40000, 2, chunk=16384),
    "attention": attention(64, 200, (320, 128)),
    "attention_causal": attention(128, 384, (384,), causal=True),
    "quantized_matmul_few": quantized_matmul(2),
    "quantized_matmul_many": quantized_matmul(100),
    "conv": convolution(tlc.ops.conv, 64, 1, splits=1),
    "conv_backward_weight": convolution(tlc.ops.conv_backward_weight, 64, 1, splits=1),
    "conv_depthwise": convolution(tlc.ops.conv, 128, 128, **STENCIL),
    "conv_depthwise_weight": convolution(tlc.ops.conv_backward_weight, 128, 128, (1, 2, 3), **STENCIL),
}


@dataclass
class Mutant:
    line: int  # Of the generated source.
    call: str
    text: str
    report: str | None


@contextmanager
def switchable_calls():
    with tempfile.TemporaryDirectory() as folder:
        header = Path(folder, "switches.h")
        header.write_text(SWITCHES)
        with mock.patch.dict(os.environ, CXX=f'{os.getenv("CXX") or "clang++-22"} -include "{header}"'):
            yield


def report_without(line, launch):
    with mock.patch.dict(os.environ, DELETED_LINE=str(line)):
        try:
            launch()
        except tlc.Error as error:
            return error.diagnostics[0].message
    return None


def assert_each_is_needed(text, arguments, calls, target="sm_90a"):
    """`calls` gives each kind of call that the kernel must have, and how many of them it may do without."""
    with switchable_calls(), tlc.launch_options(sanitize=True, seed=SEED):
        program = tlc.compile(text, target=target)

        def launch():
            program(*(copy.copy(argument) for argument in arguments.values()))

        with tlc.record_launches() as variants:
            launch()
        for call, spare in calls.items():
            lines = [n for n, line in enumerate(variants[0].source.splitlines(), 1) if f"tlc::{call}" in line]
            survivors = [line for line in lines if not report_without(line, launch)]
            assert len(lines) > spare >= len(survivors), (call, survivors)


def mutants_of(case, target):
    """Raises if the kernel as compiled gives a report."""
    with switchable_calls(), tlc.launch_options(sanitize=True, seed=SEED):
        with tlc.record_launches() as programs:
            CASES[case](target)
        (source,) = {program.source for program in programs}
        return [
            Mutant(line, call[1], text.strip(), report_without(line, lambda: CASES[case](target)))
            for line, text in enumerate(source.splitlines(), 1)
            if (call := re.match(rf"\s*tlc::({'|'.join(CALLS)})\b", text))
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--target", action="append", help=f"by default {', '.join(TARGETS)}")
    parser.add_argument("-v", "--verbose", action="store_true", help="print each report")
    options = parser.parse_args()
    deleted, reported = Counter(), Counter()
    for target in options.target or TARGETS:
        for case in options.cases or CASES:
            for mutant in mutants_of(case, target):
                deleted[mutant.call] += 1
                reported[mutant.call] += mutant.report is not None
                if options.verbose or not mutant.report:
                    print(f"{target} {case}:{mutant.line}: {mutant.text} {mutant.report or 'SURVIVES'}")
    for call, count in deleted.items():
        print(f"{call}: {reported[call]} of {count} reported")


if __name__ == "__main__":
    main()
