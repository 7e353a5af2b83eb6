"""Products on tcgen05: twins in tensor memory, the issuer, the ways back to mma, and the machine code."""

import re
import shutil
import textwrap
from functools import partial

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2

import tlc
from harness import ROOT, TLC, assert_close, nans, normal, output_of
from mutants import assert_each_is_needed
from programs import check, launch, messages, source, whole, whole_halves
from test_gemm import product
from test_scaled_instructions import DEFINES, GEMM
from test_scaled_types import product as scaled_product

EXAMPLE = ROOT / "examples" / "matmul.py"
RECORDS = ROOT / "tests" / "simulator" / "kernels" / "tcgen05_records.txt"


@pytest.fixture
def target():
    return "sm_100f"


def calls(run, name):
    return run.program.source.count(f"tlc::{name}")


@pytest.mark.parametrize("transposes", [(False, False), (False, True), (True, False), (True, True)], ids=str)
@pytest.mark.parametrize("a", ["shared", "fragment"])
def test_transposes_and_spaces(run, transposes, a):
    product(run, (128, 48, 32), 256, f"{a} shared fragment", transposes=transposes)
    assert calls(run, "tcgen05_mma_tmem" if a == "fragment" else "tcgen05_mma<") == 1


@pytest.mark.parametrize(
    ("shape", "threads", "policy"),
    [
        ((128, 16, 24), 128, "Square"),
        ((256, 80, 16), 128, "Square"),
        ((256, 32, 48), 512, "Square"),
        ((256, 64, 16), 512, "FullCol"),
        ((128, 96, 32), 384, "Square"),
        ((128, 288, 16), 256, "Square"),
    ],
    ids=str,
)
def test_threads_share_rows_and_columns(run, shape, threads, policy):
    product(run, shape, threads, "fragment shared fragment", policy=policy)
    assert "runs as tcgen05" in messages(run)


@pytest.mark.parametrize("a", ["shared", "fragment"])
@pytest.mark.parametrize("types", [(bfloat16, bfloat16), (float8_e4m3fn, float8_e5m2)], ids=["bf16", "fp8"])
def test_types(run, types, a):
    product(run, (128, 32, 64), 128, f"{a} shared fragment", (*types, np.float32))
    assert "runs as tcgen05" in messages(run)


@pytest.mark.parametrize(
    ("record", "twin"),
    [("sums 4", "128x128xf32"), ("sums 8", "128x128xf32"), ("scales 4", "256x8xf8E8M0FNU")],
)
def test_twins_are_moved_from_the_registers_in_which_triton_has_them(record, twin, tmp_path):
    columns = twin.partition("x")[0]
    body = f"""
        a, b = (T.alloc_shared((rows, 256), "float8_e4m3fn") for rows in (128, {columns}))
        x, y = (T.alloc_shared((rows, 8), "float8_e8m0fnu") for rows in (128, {columns}))
        total = T.alloc_fragment((128, {columns}), "float32")
        T.gemm_scaled(a, b, total, x, y, transpose_B=True, clear_accum=True)
        T.copy(total, C[0, 0])
    """
    path = tmp_path / "kernel.py"
    path.write_text(source(body, threads=32 * int(record[-1]), C=whole(128, 256)))
    scheduled = output_of(TLC, "compile", path, "--target=sm_100f", "--emit=tile")
    layout = re.search(rf"layout<(.*)>.*<{twin}, tmem>", scheduled)[1]
    bases = [record]
    for extent, dimension, stride in re.findall(r"(\d+): (?:d(\d)\*(\d+)|replicas)", layout):
        for bit in range(int(extent).bit_length() - 1):
            step = int(stride or 0) << bit
            bases.append(f"0 {step}" if dimension == "1" else f"{step} 0")
    assert " ".join(bases) in RECORDS.read_text().splitlines()


@pytest.mark.parametrize(
    ("a", "b", "shape", "threads"),
    [
        ("mxfp8", "mxfp8_e5m2", (128, 48, 96), 128),
        ("mxfp4", "mxfp4", (256, 144, 192), 256),
        ("nvfp4", "nvfp4", (128, 256, 128), 512),
        ("mxfp6", "mxfp4", (128, 16, 32), 256),
    ],
)
def test_scales_reach_each_row_and_block(run, a, b, shape, threads):
    scaled_product(run, a, b, shape=shape, threads=threads)
    assert calls(run, "tcgen05_mma_scaled") > 0 == calls(run, "tcgen05_mma<")


OPERANDS = """
    a = T.alloc_shared((128, 32), "float16")
    b = T.alloc_shared((32, 32), "float16")
    total = T.alloc_fragment((128, 32), "float32")
    T.copy(A, a)
    T.copy(B, b)
    T.clear(total)
"""
HALVE = "for i, j in T.Parallel(128, 32): total[i, j] = total[i, j] / 2 + 1"
COURSES = {
    "loop": "for k in T.serial(n): T.gemm(a, b, total)",
    "branch": "if n > 1: T.gemm(a, b, total)",
    "rescaled": f"for k in T.serial(n % 4):\n    {HALVE}\n    T.gemm(a, b, total)",
    "rescaled last": f"for k in T.serial(n % 4):\n    T.gemm(a, b, total)\n    {HALVE}",
    "either": f"for k in T.serial(n % 4):\n    if k == 1:\n        {HALVE}\n    else: T.gemm(a, b, total)",
    "loop in a branch": f"if n < 9:\n    {HALVE}\n    for k in T.serial(n): T.gemm(a, b, total)",
    "zeros kept": f"for k in range(n): T.gemm(a, b, total)\nif n > 1:\n    {HALVE}\n    T.gemm(a, b, total)",
    "left early": f"for k in T.serial(n):\n    T.gemm(a, b, total)\n    if k == 2: break\n    {HALVE}",
}


@pytest.mark.parametrize("course", COURSES)
def test_sums_follow_any_control_flow(run, course):
    """19 products wrap the queue of mbarriers."""
    for n in 0, 1, 19:
        body = [OPERANDS, COURSES[course], "T.copy(total, C)"]
        check(
            run,
            body,
            threads=256,
            A=whole_halves(128, 32),
            B=whole_halves(32, 32),
            C=nans((128, 32), np.float32),
            n=n,
        )
    assert calls(run, "tcgen05_mma") > 0
    assert course != "loop" or (calls(run, "tcgen05_load"), calls(run, "tcgen05_store")) == (1, 0)


def test_a_long_queue_of_products_needs_each_wait_and_fence():
    arguments = {
        "A": whole_halves(128, 32),
        "B": whole_halves(32, 32),
        "C": nans((128, 32), np.float32),
        "n": 19,
    }
    body = [OPERANDS, HALVE, COURSES["loop"], "T.copy(total, C)"]
    kinds = "mbarrier_wait", "tcgen05_wait", "tcgen05_fence_before"
    # The first store follows no other access to its columns.
    spare = dict.fromkeys(kinds, 0) | {"tcgen05_fence_after": 1}
    assert_each_is_needed(source(body, **arguments), arguments, spare, "sm_100f")


@pytest.mark.parametrize("seed", range(1, 7))
def test_a_chain_of_products_in_any_legal_schedule(run, seed, monkeypatch):
    monkeypatch.setenv("TLC_SCHEDULE_SEED", str(seed))
    body = f"""
        scores, p = T.alloc_fragment((128, 32), "float32"), T.alloc_fragment((128, 32), "float16")
        keys, values = T.alloc_shared((32, 32), "float16"), T.alloc_shared((32, 32), "float16")
        for k in T.Pipelined(n, num_stages=2):
            T.copy(K[k * 32, 0], keys)
            T.copy(K[k * 32, 32], values)
            T.gemm(a, keys, scores, transpose_B=True, clear_accum=True)
            T.copy(scores, p)
            {HALVE}
            T.gemm(p, values, total)
        T.copy(total, C)
    """
    for n in 0, 1, 2, 5:
        tensors = {
            "A": whole_halves(128, 32),
            "B": whole_halves(32, 32),
            "K": whole_halves(160, 64),
            "C": nans((128, 32), np.float32),
        }
        check(run, [OPERANDS, body], threads=256, **tensors, n=n)
    assert calls(run, "tcgen05_mma_tmem") > 0


def test_sums_serve_as_the_next_products_a(run):
    body = """
        b = T.alloc_shared((32, 32), T.tfloat32)
        a, first = T.alloc_shared((128, 32), T.tfloat32), T.alloc_fragment((128, 32), T.tfloat32)
        second = T.alloc_fragment((128, 32), "float32")
        T.copy(A, a)
        T.copy(B, b)
        T.gemm(a, b, first, clear_accum=True)
        T.gemm(first, b, second, clear_accum=True)
        T.copy(second, C)
    """
    a, b, c = whole(128, 32), whole(32, 32), nans((128, 32), np.float32)
    launch(run, body, A=a, B=b, C=c)
    assert_close(c, a @ b @ b, 0)
    assert calls(run, "tcgen05_mma_tmem") == 1


@pytest.mark.parametrize(("block_M", "block_N", "slots"), [(128, 256, "2 slots"), (256, 160, "1 slot")])
def test_an_issuer_runs_the_readmes_gemm(run, block_M, block_N, slots):
    """Three blocks take several tiles each, so both rings wrap."""
    a, b = whole_halves(4 * block_M - 8, 328), whole_halves(328, 2 * block_N - 8)
    c = run(EXAMPLE, a, b, defines={"block_M": block_M, "block_N": block_N, "stages": 3}, sanitize=True)
    assert_close(c, a.astype(np.float32) @ b, 0)
    assert f"is started by an issuer, which hands the sums over in a ring of {slots}" in messages(run)


def test_products_free_the_slots_of_a_whole_cluster(run):
    a, b = whole_halves(512, 160), whole_halves(160, 64)
    c = nans((512, 64), np.float32)
    launch(run, pipelined().replace("threads=128", "threads=128, cluster=(2, 1)"), A=a, B=b, C=c, n=5)
    assert_close(c, a.astype(np.float32) @ b, 0)
    assert calls(run, "tcgen05_commit_in") == 1


def pipelined(start="T.clear(total)", step=""):
    return f"""
        with T.Kernel(2, 4, threads=128) as (x, y):
            a = T.alloc_shared((128, 32), "float16")
            b = T.alloc_shared((32, 32), "float16")
            total = T.alloc_fragment((128, 32), "float32")
            {start}
            for k in T.Pipelined(n, num_stages=2):
                T.copy(A[y * 128, k * 32], a)
                T.copy(B[k * 32, x * 32], b)
                T.gemm(a, b, total)
                {step}
            T.copy(total, C[y * 128, x * 32])
    """


@pytest.mark.parametrize(
    ("parts", "remark"),
    [
        ({}, "is started by an issuer"),
        ({"start": "T.fill(total, 1)"}, "`total` does not start as zeros"),
        ({"step": HALVE}, "`total` is not summed by one loop"),
        ({"step": "C2[y, x] = a[0, 0]"}, "`a` is also read on line"),
    ],
    ids=str,
)
def test_an_issuer_takes_only_loops_of_products(run, parts, remark):
    for n in 0, 5:
        tensors = {
            "A": whole_halves(512, 160),
            "B": whole_halves(160, 64),
            "C": nans((512, 64), np.float32),
            "C2": whole_halves(4, 2),
        }
        check(run, pipelined(**parts), **tensors, n=n)
    assert remark in messages(run)


ISSUED = {
    "nested loops, with an operand for the inner one": """
        for j in T.Pipelined(2, num_stages=2):
            T.copy(A[y * 128, j * 32], a)
            for k in T.Pipelined(n, num_stages=2):
                T.copy(B[k * 32, x * 32], b)
                T.gemm(a, b, total)
    """,
    "two sums in turn": """
        other = T.alloc_fragment((128, 32), "float32")
        for k in T.Pipelined(n, num_stages=2):
            T.copy(A[y * 128, k * 32], a)
            T.copy(B[k * 32, x * 32], b)
            T.gemm(a, b, total)
        for k in T.Pipelined(2, num_stages=2):
            T.copy(A[y * 128, k * 64], a)
            T.copy(B[k * 32, 0], b)
            T.gemm(a, b, other, clear_accum=k == 0)
        for i, j in T.Parallel(128, 32):
            total[i, j] -= other[i, j]
    """,
    "a gather, and steps that are left out": """
        for k in T.Pipelined(n, num_stages=3):
            for i, j in T.Parallel(128, 32):
                a[i, j] = A[(y * 128 + i * 7) % 512, k * 32 + j]
            T.copy(B[k * 32, x * 32], b)
            if B[k, y] > 0:
                T.gemm(a, b, total)
    """,
}


@pytest.mark.parametrize("loops", ISSUED)
def test_an_issuer_repeats_the_control_flow_of_its_products(run, loops):
    start = textwrap.dedent(pipelined()).partition("    for k in")[0]
    rest = textwrap.dedent(ISSUED[loops]) + "T.copy(total, C[y * 128, x * 32])"
    for n in 0, 5:
        tensors = {"A": whole_halves(512, 160), "B": whole_halves(160, 64), "C": nans((512, 64), np.float32)}
        check(run, start + textwrap.indent(rest, "    "), **tensors, n=n)
    assert "is started by an issuer" in messages(run)


def test_a_trace_follows_the_issuer(run):
    a, b = whole_halves(512, 128), whole_halves(128, 512)
    with tlc.record_traces() as traces:
        assert_close(run(EXAMPLE, a, b, sanitize=True), a.astype(np.float32) @ b, 0)
    assert {track.role for track in traces[0].tracks if track.spans} == {"consumer", "producer", "issuer"}


@pytest.mark.parametrize(
    ("options", "remark"),
    [
        ({"shape": (64, 32, 32)}, "does without tcgen05, which takes"),
        (
            {"shape": (128, 32, 32), "types": (np.int8, np.int8, np.int32)},
            "does without tcgen05, which takes",
        ),
        ({"shape": (128, 544, 16), "threads": 512}, "would take 544 columns, and there are 512"),
        ({"shape": (128, 32, 32), "prefer": "mma"}, "runs as mma"),
    ],
    ids=["rows", "integers", "columns", "preferred"],
)
def test_the_ways_back_to_mma(run, options, remark):
    product(run, **options)
    assert remark in messages(run)
    assert calls(run, "tcgen05") == 0 < calls(run, "mma")


def test_no_more_blocks_fit_than_have_columns(run):
    product(run, (128, 256, 16), 256)
    assert "tcgen05_alloc<256>" in run.program.source
    report = tlc.compile(EXAMPLE, target="sm_100f", defines={"M": 128, "N": 256, "K": 64, "stages": 1})
    for program in run.program, report:
        columns = int(re.search(r"tcgen05_alloc<(\d+)>", program.source)[1])
        assert 228 * 1024 // (program.launches[0].shared_bytes + 1024) <= 512 // columns


def shipped(op, *shapes, dtype=np.float16, **options):
    with tlc.record_launches() as programs:
        op(*(normal(*shape, dtype=dtype) for shape in shapes), target="sm_100f", **options)
    return programs[0]


PROGRAMS = {
    "matmul": lambda: shipped(tlc.ops.matmul, (256, 256), (256, 256), splits=1),
    "fp8": lambda: shipped(tlc.ops.matmul, (256, 256), (256, 256), dtype=float8_e4m3fn, transpose_b=True),
    "attention": lambda: shipped(tlc.ops.attention, *[(1, 1, 256, 128)] * 3, causal=True),
    "tfloat32": lambda: tlc.compile(
        EXAMPLE.read_text().replace("T.float16", "T.tfloat32"),
        target="sm_100f",
        defines={"M": 256, "N": 256, "K": 256, "block_N": 128, "block_K": 32},
    ),
    **{name: partial(tlc.compile, GEMM, target="sm_100f", defines=DEFINES[name]) for name in DEFINES},
}


@pytest.mark.nvrtc
@pytest.mark.skipif(not shutil.which("nvdisasm"), reason="needs nvdisasm")
@pytest.mark.parametrize(
    ("name", "instructions"),
    [
        ("matmul", "UTCHMMA LDTM UTCBAR"),
        ("fp8", "UTCQMMA LDTM"),
        ("attention", "UTCHMMA LDTM STTM"),
        ("tfloat32", "UTCHMMA"),
        ("mxfp8", "UTCQMMA STTM"),
        ("mxfp4", "UTCOMMA"),
        ("nvfp4", "UTCOMMA.4X"),
    ],
)
def test_the_machine_code(name, instructions, tmp_path):
    program = PROGRAMS[name]()
    (tmp_path / "code").write_bytes(program.binary)
    code = output_of("nvdisasm", "-c", tmp_path / "code")
    assert all(instruction in code for instruction in instructions.split())
    assert not re.search(r"__cuda_syscall|\bHMMA|\bSTL\b", code)
