"""Block-scaled products by the instructions of Blackwell and gfx950: against NumPy, and as they assemble."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn, float8_e8m0fnu

import tlc
from harness import Runner, assert_close, nans
from machines import command, machine, needs_stand_ins
from packing import FLOAT4, Packed, execute
from test_scaled_types import operand, product
from test_targets import assembly_by_clang, assert_in_registers

NATIVE = [
    ("sm_100f", "mxfp8"),
    ("sm_100f", "mxfp4"),
    ("sm_100f", "nvfp4"),
    ("sm_120f", "mxfp8"),
    ("sm_120f", "mxfp4"),
    ("sm_120f", "nvfp4"),
    ("gfx950", "mxfp8"),
    ("gfx950", "mxfp4"),
]

GEMM = """
import tlc
import tlc.language as T

@tlc.jit
def gemm(A, B, SA, SB, dtype=T.float4_e2m1fn, scale=T.float8_e8m0fnu, block=32, M=136, N=144, K=512):
    A: T.Tensor((M, K), dtype)
    B: T.Tensor((N, K), dtype)
    SA: T.Tensor((M, K // block), scale)
    SB: T.Tensor((N, K // block), scale)
    C = T.empty((M, N), T.float32)
    with T.Kernel(T.ceildiv(N, 128), T.ceildiv(M, 128), threads=256) as (x, y):
        a, b = (T.alloc_shared((128, 128), dtype) for _ in "ab")
        sa, sb = (T.alloc_shared((128, 128 // block), scale) for _ in "ab")
        c = T.alloc_fragment((128, 128), T.float32)
        T.clear(c)
        for k in T.Pipelined(K // 128, num_stages=2):
            T.copy(A[y * 128, k * 128], a)
            T.copy(B[x * 128, k * 128], b)
            T.copy(SA[y * 128, k * 128 // block], sa)
            T.copy(SB[x * 128, k * 128 // block], sb)
            T.gemm_scaled(a, b, c, sa, sb, transpose_B=True)
        T.copy(c, C[y * 128, x * 128])
    return C
"""
DEFINES = {
    "mxfp8": {"dtype": "float8_e4m3fn"},
    "mxfp4": {},
    "nvfp4": {"scale": "float8_e4m3fn", "block": 16},
}


def formats_run(run):
    """Those of the instructions that the latest program takes."""
    return set(re.findall(r"runs as \S+\.(\w+),", " ".join(each.message for each in run.program.diagnostics)))


@pytest.mark.parametrize(("target", "name"), NATIVE)
def test_a_pipelined_product_with_ragged_edges(target, name):
    run = Runner(target, on_gpu=False)
    a, a_scales, a_values = operand(name, 136, 512, True, 40)
    b, b_scales, b_values = operand(name, 144, 512, True, -40)
    a, b = (tlc.pack(x.values, FLOAT4) if isinstance(x, Packed) else x for x in (a, b))
    got = run(GEMM, a, b, a_scales, b_scales, defines=DEFINES[name], sanitize=True)
    assert_close(got, a_values @ b_values.T, 2e-5)
    assert formats_run(run) == {name}


@pytest.mark.parametrize(
    "options",
    [{"transposes": (True, False)}, {"space": "fragment"}, {"shape": (19, 7, 256), "threads": 192}],
    ids=["transposed", "fragment", "odd"],
)
@pytest.mark.parametrize(
    ("target", "name"), [("sm_120f", "mxfp8"), ("sm_120f", "nvfp4"), ("gfx950", "mxfp4")]
)
def test_any_arrangement(target, name, options):
    run = Runner(target, on_gpu=False)
    product(run, name, name, **options)
    assert formats_run(run) == {name}


@pytest.mark.parametrize(
    ("a", "b"), [("mxfp8_e5m2", "mxfp4"), ("mxfp6", "mxfp6_e3m2"), ("float8_e4m3fn", "mxfp8_e5m2")]
)
@pytest.mark.parametrize("target", ["sm_120f", "gfx950"])
def test_mixtures_widen_to_8_bits_and_missing_scales_are_ones(target, a, b):
    run = Runner(target, on_gpu=False)
    product(run, a, b)
    assert formats_run(run) == {"mxfp8"}


def with_scales(run, values, scales):
    body = """
        a, c = T.alloc_shared(A.shape, A.dtype), T.alloc_fragment(C.shape, C.dtype)
        s = T.alloc_shared(S.shape, S.dtype)
        T.copy(A, a), T.copy(S, s)
        T.gemm_scaled(a, a, c, s, transpose_B=True, clear_accum=True)
        T.copy(c, C)
    """
    return execute(run, body, A=values, S=scales, C=nans((32, 32), np.float32))


@pytest.mark.parametrize("target", ["sm_120f", "gfx950"])
def test_longer_blocks_repeat_their_scales_and_a_nan_spoils_one_row(target):
    run, a = Runner(target, on_gpu=False), Packed.random(FLOAT4, 32, 256)
    scales = (2.0 ** (np.arange(64).reshape(32, 2) % 5)).astype(float8_e8m0fnu)
    scales[5, 1] = np.nan
    assert_close(
        with_scales(run, a, scales), a.values * scales.astype(np.float64).repeat(128, 1) @ a.values.T, 0
    )
    assert formats_run(run) == {"mxfp4"}


def test_the_simulator_shows_that_a_negative_nvfp4_scale_is_undefined():
    scales = np.ones((32, 4), float8_e4m3fn)
    scales[3, 2] = -1
    got = with_scales(Runner("sm_120f", on_gpu=False), Packed.random(FLOAT4, 32, 64), scales)
    assert np.isnan(got).all(1).tolist() == np.isnan(got).any(1).tolist() == [row == 3 for row in range(32)]


@pytest.mark.nvrtc
@pytest.mark.skipif(not shutil.which("nvdisasm"), reason="needs nvdisasm")
@pytest.mark.parametrize(
    ("name", "opcode"),
    [
        ("mxfp8", r"QMMA\.SF\.16832\.F32\.E4M3\.E4M3\.E8"),
        ("mxfp4", r"OMMA\.SF\.16864\.F32\.E2M1\.E2M1\.E8"),
        ("nvfp4", r"OMMA\.SF\.16864\.F32\.E2M1\.E2M1\.UE4M3\.4X"),
    ],
)
def test_nvidias_opcodes(name, opcode, tmp_path):
    program = tlc.compile(GEMM, target="sm_120f", defines=DEFINES[name])
    assert_in_registers(program)
    (tmp_path / "kernel.cubin").write_bytes(program.binary)
    listing = subprocess.check_output(["nvdisasm", "-c", tmp_path / "kernel.cubin"], text=True)
    assert re.search(opcode, listing)
    assert "UTMALDG" in listing
    assert "USETMAXREG" in listing
    assert "__cuda_syscall" not in listing


@pytest.mark.parametrize(("name", "formats"), [("mxfp8", ""), ("mxfp4", " cbsz:4 blgp:4")])
def test_amds_opcodes(name, formats, tmp_path):
    """Triton's kernels have the same modifiers."""
    listing = assembly_by_clang(
        tlc.compile(GEMM, target="gfx950", defines=DEFINES[name]).source, "gfx950", tmp_path
    )
    found = re.findall(r"v_mfma.*", listing)
    assert found
    assert all(
        re.fullmatch(rf"v_mfma_scale_f32_16x16x128_f8f6f4 .*, v\d+, v\d+ op_sel_hi:\[0,0,0\]{formats}", line)
        for line in found
    )
    assert "ScratchSize: 0" in listing


@needs_stand_ins
@pytest.mark.nvrtc
def test_a_gpu_that_computes_nothing_fails_the_self_check_once(tmp_path):
    (tmp_path / "gemm.py").write_text(GEMM)
    environment = machine(120, TLC_CACHE_DIR=tmp_path / "cache")
    for _ in range(2):
        output = command(environment, "run", tmp_path / "gemm.py", "--device=gpu")
        assert "warning: Stand-in (GPU 0) does without mma.m16n8k64.float32.mxfp4" in output
    assert command(environment, "cache").count("self-check of mma.m16n8k64.float32.mxfp4") == 1
