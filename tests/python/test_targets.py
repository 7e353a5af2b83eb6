"""Every shipped kernel on each family of targets: under the sanitizer, and through the vendor's compiler."""

import functools
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tlc
from arrays import small_integers, softmax, wide
from attention_oracle import Oracle
from convolving import Conv
from harness import ROOT, TLC, Runner, assert_close, normal, random
from test_experts import check_experts
from training_oracle import check_one_of_each
from weights import codes_of, packed_bits

# The other tests run sm_80 and sm_90a.
NVIDIA = ["sm_70", "sm_75", "sm_89", "sm_100f", "sm_120f"]
HIPRTC = ["gfx90a", "gfx942", "gfx1100", "gfx1200"]
AMD = [*HIPRTC, "gfx950"]  # The hipRTC of tools/setup is too old for it.
FAMILIES = {target.name: target.families for target in tlc.targets()}
WITHOUT_PRODUCTS = ("rows", "sparse_compress", "conv_narrow", "conv_depthwise")  # Checks, or functions.
WITHOUT_PRODUCTS += (
    "route",
    "route_backward",
    "moe",
    "apply_experts",
    "apply_experts_backward",
    "quantize_fp8",
    "quantize_blocks",
)  # In their last programs.
EXAMPLE = ROOT / "examples" / "matmul.py"
SIZES = {"M": 128, "N": 128, "K": 64}


def check_matmul(call, dtype, transpose_b):
    """The largest tile, with ragged edges and more steps than stages."""
    k = 336 // np.dtype(dtype).itemsize // 16 * 16
    a, b = small_integers(72, k, dtype=dtype), small_integers(k, 144, dtype=dtype)
    stored = np.ascontiguousarray(b.T) if transpose_b else b
    out_dtype = "int32" if dtype is np.int8 else "float32"
    c = call(tlc.ops.matmul, a, stored, transpose_b=transpose_b, out_dtype=out_dtype)
    assert_close(c, wide(a) @ wide(b), 0)


def check_fp8_matmul(call, target):
    check_matmul(call, ml_dtypes.float8_e4m3fnuz if target == "gfx942" else ml_dtypes.float8_e4m3fn, True)


def check_sparse(call, _):
    a, b = small_integers(72, 160, dtype=np.float16), small_integers(160, 72, dtype=np.float16)
    a *= random().permuted(np.tile([1, 1, 0, 0], (72, 40, 1)), axis=2).reshape(a.shape)
    assert_close(call(tlc.ops.sparse_matmul, *call(tlc.ops.sparse_compress, a), b), wide(a) @ wide(b), 0)


def check_attention(call, _):
    q, k, v = (normal(1, 1, 100, 128) for _ in range(3))
    scores = np.where(np.tri(100, dtype=bool), wide(q) @ wide(k).swapaxes(2, 3) / 128**0.5, -np.inf)
    assert_close(call(tlc.ops.attention, q, k, v, causal=True), softmax(scores) @ wide(v), 2e-3)


def check_attention_backward(call, _):
    q, k, v, d_result = normal(4, 1, 1, 70, 64)
    oracle, starts = Oracle(q, k, v, seen=np.tri(70, dtype=bool)), np.array([0, 70], np.int32)
    saved = oracle.result.astype(np.float16), oracle.lse.astype(np.float32)
    gradients = call(tlc.ops.attention_backward, d_result, q, k, v, *saved, causal=True)
    packed = [x.reshape(70, 1, 64) for x in (d_result, q, k, v)]
    saved = call(tlc.ops.varlen_attention, *packed[1:], starts, starts, causal=True, return_lse=True)
    gradients += call(tlc.ops.varlen_attention_backward, *packed, *saved, starts, starts, causal=True)
    for got, want in zip(gradients, oracle.gradients(d_result)[:3] * 2, strict=True):
        assert_close(got.reshape(want.shape), want, 6e-3)


def check_pages(call, _):
    q, pages = normal(1, 4, 128), normal(3, 16, 1, 128)
    table, lengths = np.array([[2, 0]], np.int32), np.array([20], np.int32)
    keys = pages[table].reshape(1, 1, 32, 128)[:, :, :20]
    want = Oracle(q[:, :, None], keys, keys).result[:, :, 0]
    assert_close(call(tlc.ops.paged_attention, q, pages, pages, table, lengths), want, 2e-3)
    assert_close(call(tlc.ops.mla_decode, q, pages, table, lengths, value_dim=64), want[..., :64], 2e-3)


def check_rows(call, _):
    x, weight, bias = normal(3, 2000), normal(2000), normal(2000)
    centred = wide(x) - wide(x).mean(-1, keepdims=True)
    assert_close(call(tlc.ops.softmax, x), softmax(wide(x)), 2e-3)
    rms = np.sqrt(np.mean(wide(x) ** 2, -1, keepdims=True))
    assert_close(call(tlc.ops.rms_norm, x, weight), x / rms * weight, 2e-3)
    want = centred / centred.std(-1, keepdims=True) * weight + bias
    assert_close(call(tlc.ops.layer_norm, x, weight, bias), want, 2e-3)


def check_int_matmul(call, _):
    a, w = codes_of("int4", 72, 384), codes_of("int2", 24, 384)
    c = call(tlc.ops.int_matmul, packed_bits(a, "int4"), packed_bits(w, "int2"), "int4", "int2")
    assert_close(c, a @ w.T, 0)


def check_quantized(call, _):
    """Each token's largest value is 127 and each scale is 1, so quantizing loses nothing."""
    x, w = small_integers(3, 768, dtype=np.float16), codes_of("int2", 24, 768)
    x[:, 0] = 127
    weights = tlc.quantization.Quantized(
        "int2", 768, packed_bits(w, "int2"), np.ones((1, 24), np.float16), None
    )
    for op in tlc.ops.quantized_matmul, tlc.ops.bitnet_linear:
        assert_close(call(op, x, weights), wide(x) @ w.T, 0)


def check_block_formats(call, _):
    """MXFP4 holds these integers, and so does the type of the results."""
    x, w = small_integers(3, 128, dtype=np.float16), small_integers(48, 128, dtype=np.float16)
    weights, want = tlc.quantization.quantize(w, "mxfp4"), wide(x) @ wide(w).T
    codes, scales = call(tlc.ops.quantize_blocks, x, "mxfp4")
    assert_close(
        call(tlc.ops.scaled_matmul, codes, scales, weights.codes.T, weights.scales, "float32"), want, 0
    )
    assert_close(call(tlc.ops.grouped_quantized_matmul, x, weights, np.int32([3, 3])), want[:, :24], 0)


def check_conv(call, channels):
    case = Conv(1, 64 // channels, channels, channels, (5, 6), (3, 3), padding=1)
    x, w, dy = (small_integers(*shape, dtype=np.float16) for shape in case.shapes)
    calls = (
        (tlc.ops.conv, x, w),
        (tlc.ops.conv_backward_data, dy, w, case.space),
        (tlc.ops.conv_backward_weight, dy, x, 3),
    )
    for arguments, want in zip(calls, case.passes(x, w, dy), strict=True):
        assert_close(call(*arguments, **case.options), want, 0)


CHECKS = {
    "matmul_float16": lambda call, _: check_matmul(call, np.float16, False),
    "matmul_int8": lambda call, _: check_matmul(call, np.int8, True),
    "matmul_fp8": check_fp8_matmul,
    "sparse": check_sparse,
    "int_matmul": check_int_matmul,
    "quantized": check_quantized,
    "block_formats": check_block_formats,
    "experts": check_experts,
    "attention": check_attention,
    "attention_backward": check_attention_backward,
    "pages": check_pages,
    "rows": check_rows,
    "conv": lambda call, _: check_conv(call, 64),
    "conv_bundles": lambda call, _: check_conv(call, 16),
    "conv_narrow": lambda call, _: check_conv(call, 4),
    "conv_depthwise": lambda call, _: check_conv(call, 1),
}

# Its many programs use no instruction that the others do not, so one target of each wave size checks them.
TRAINING = {"training": lambda call, _: check_one_of_each(call)}


@functools.cache
def checked_programs(name, target):
    """By the function of tlc.ops that ran each."""
    runner, programs = Runner(target, on_gpu=False), {}

    def call(function, *arguments, **keywords):
        result = runner.call(function, *arguments, sanitize=True, **keywords)
        programs[function.__name__] = runner.program
        return result

    (CHECKS | TRAINING)[name](call, target)
    return programs


def disassembly(binary, folder):
    (folder / "kernel.o").write_bytes(binary)
    return subprocess.check_output(["llvm-objdump-22", "-d", folder / "kernel.o"], text=True)


def assert_in_registers(program):
    assert program.resources.warnings == ()
    assert program.resources.kernels
    for kernel in program.resources.kernels:
        assert kernel.registers > 0
        assert (kernel.spill_store_bytes, kernel.stack_bytes) == (0, 0), kernel


@pytest.mark.parametrize("target", NVIDIA + AMD)
@pytest.mark.parametrize("name", CHECKS)
def test_shipped_kernels_pass_the_sanitizer(name, target):
    assert checked_programs(name, target)


@pytest.mark.parametrize("target", ["gfx942", "gfx1200"])
def test_training_kernels_pass_the_sanitizer(target):
    assert checked_programs("training", target)


def test_no_shipped_kernel_is_left_out():
    checked = {op for name in CHECKS | TRAINING for op in checked_programs(name, "gfx1200")}
    assert set(tlc.ops.__all__) - checked == {"quantize"}  # It runs on the host.


@pytest.mark.nvrtc
@pytest.mark.parametrize("target", [*NVIDIA, "sm_90a"])
@pytest.mark.parametrize("name", CHECKS)
def test_nvrtc_compiles_shipped_kernels_without_spills(name, target):
    for op, program in checked_programs(name, target).items():
        try:
            ptx = program.ptx
        except tlc.Error as error:
            if "sm_70, which needs NVRTC 12" not in str(error):
                raise
            pytest.skip("needs NVRTC 12")
        assert_in_registers(program)
        assert b"__cuda_syscall" not in program.binary
        if (name, op) == ("block_formats", "scaled_matmul") and target in ("sm_70", "sm_75"):
            continue  # Their tensor cores take no bfloat16.
        # Volta has no integer tensor cores.
        if {name, op}.isdisjoint(WITHOUT_PRODUCTS) and not (
            target == "sm_70" and ("int" in name or op == "bitnet_linear")
        ):
            assert "mma." in ptx


@pytest.mark.hiprtc
@pytest.mark.parametrize("target", HIPRTC)
@pytest.mark.parametrize("name", CHECKS)
def test_hiprtc_compiles_shipped_kernels_without_spills(name, target, tmp_path):
    for op, program in checked_programs(name, target).items():
        assert_in_registers(program)
        if {name, op}.isdisjoint(WITHOUT_PRODUCTS):
            assert f"v_{FAMILIES[target][0]}_" in disassembly(program.binary, tmp_path)


def assembly_by_clang(source, target, folder):
    folder = Path(tempfile.mkdtemp(dir=folder))
    (folder / "tlc").mkdir()
    for part in ("common", "gpu", "hip"):
        for header in (ROOT / "templates" / part).glob("*.h"):
            (folder / "tlc" / header.name).symlink_to(header)
    options = "-x hip -std=c++20 -O3 -fno-strict-aliasing --cuda-device-only -nogpuinc -nogpulib -S -o - -"
    command = ["clang++-22", f"--offload-arch={target}", "-Werror", "-I", folder, *options.split()]
    return subprocess.check_output(command, input=source, text=True)


@pytest.mark.parametrize("target", AMD)
def test_clang_alone_compiles_for_amd(target, tmp_path):
    source = tlc.compile(EXAMPLE, target=target, defines=SIZES).source
    depth = 32 if target == "gfx950" else 16
    assert f"v_{FAMILIES[target][0]}_f32_16x16x{depth}" in assembly_by_clang(source, target, tmp_path)


@pytest.mark.parametrize("name", CHECKS)
def test_clang_compiles_shipped_kernels_for_gfx950_without_spills(name, tmp_path):
    for op, program in checked_programs(name, "gfx950").items():
        listing = assembly_by_clang(program.source, "gfx950", tmp_path)
        assert set(re.findall(r"; ScratchSize: (\d+)", listing)) == {"0"}, op
        if {name, op}.isdisjoint(WITHOUT_PRODUCTS):
            assert "v_mfma_" in listing


def instructions_of(target):
    """From `tlc targets`, without the scaled ones."""
    for line in subprocess.check_output([TLC, "targets"], text=True).split("\n\n")[1].splitlines():
        name, shape, operands, accumulator, targets = (cell.strip() for cell in line.strip("|").split("|"))
        ranges = [re.findall(r"gfx\w+", part) for part in targets.split(", ") if "gfx" in part]
        places = {each: place for place, each in enumerate(FAMILIES)}
        if "scale" not in name and any(places[r[0]] <= places[target] <= places[r[-1]] for r in ranges):
            yield shape.split(" x "), operands.split(", "), accumulator


@pytest.mark.parametrize("target", AMD)
def test_each_amd_instruction_has_its_own_opcode(target, tmp_path):
    """How LLVM's disassembler spells the operands' types, and on RDNA their signs."""
    types = {
        "float16": ("f16", "f16"),
        "bfloat16": ("bf16", "bf16"),
        "float32": ("f32", "f32"),
        "int32": ("i32", "i32"),
        "int8": ("i8", "iu?8"),
        "uint8": ("u8", "iu8"),
        "int4": ("u8", "iu4"),
        "uint4": ("u8", "iu4"),
        "float8_e4m3fn": ("e4m3", "fp8"),
        "float8_e5m2": ("e5m2", "bf8"),
        "float8_e4m3fnuz": ("e4m3fnuz", "fp8"),
        "float8_e5m2fnuz": ("e5m2fnuz", "bf8"),
    }
    source, patterns = '#include "tlc/device.h"\nusing namespace tlc::types;\n', []
    for shape, operands, d in instructions_of(target):
        for a, b in ((a, b) for a in operands for b in operands):
            signs = [str(int(name.startswith("int"))) for name in (a, b)]
            call = (
                f"mma_nibbles<{', '.join([*shape, *signs])}>" if "int4" in a else f"mma<{', '.join(shape)}>"
            )
            source += (
                f"TLC_KERNEL(k{len(patterns)}, 64, 1)({types[d][0]}* d, {types[a][0]}* a, {types[b][0]}* b)"
                f"{{ tlc::{call}(0, d, a, b); }}\n"
            )
            suffix = f"{types[a][1]}_{types[b][1]}" if "float8" in a else types[a][1]
            if shape[2] == "128":  # One opcode, whose modifiers give the formats.
                suffix = r"f8f6f4 .*\]" + " cbsz:1" * ("e5m2" in a) + " blgp:1" * ("e5m2" in b) + "$"
            if types[a][1].startswith("iu") and len(operands) > 1 and "1" in signs:
                suffix += rf" .*neg_lo:\[{signs[0]},{signs[1]},0\]"
            patterns.append(f"_{types[d][1]}_{'x'.join(shape)}_?{suffix}")
    found = re.findall(r"v_[wm][mf]ma_.*", assembly_by_clang(source, target, tmp_path))
    assert found
    for line, pattern in zip(found, patterns, strict=True):
        assert re.search(pattern, line), (pattern, line)


@pytest.mark.hiprtc
@pytest.mark.parametrize("target", [name for name in FAMILIES if name.startswith("gfx")])
def test_hiprtc_compiles_for_every_amd_target_or_says_what_it_needs(target):
    try:
        outcome = tlc.compile(EXAMPLE, target=target, defines=SIZES).binary
    except tlc.Error as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "cannot compile for gfx950, which needs ROCm 7.0" in outcome
    else:
        assert target.encode() in outcome


def test_the_docs_hold_the_table_of_targets():
    page = (ROOT / "docs" / "targets.md").read_text(encoding="utf-8")
    table = subprocess.check_output([TLC, "targets"], text=True)
    assert f"<!-- tlc targets -->\n\n{table}\n<!-- end -->" in page, "paste the output of `tlc targets`"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("target", ["sm_90a", "sm_100f", "sm_120f", "gfx950"])
def test_the_simulator_works_with_gcc(target, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "g++")
    monkeypatch.setenv("TLC_CACHE_DIR", str(tmp_path))
    ones = np.ones((128, 128), np.float16)
    gemm = tlc.compile(ROOT / "examples" / "lessons" / "03_gemm.py", target=target)
    assert (gemm(ones, ones) == 128).all()
