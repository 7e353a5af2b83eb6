"""What a kernel file asks of PyTorch and TileLang about the device and dtypes, which the compiler answers."""

import functools

import ml_dtypes
import pytest

import tlc
from programs import source


def printed(expression, target):
    """What a kernel prints of the expression while it compiles."""
    imports = """
        import torch, tilelang, tvm
        from tilelang.carver.arch import driver
        from tilelang.contrib import nvcc
        from tilelang.language.fp8 import determine_fp8_type
        from tilelang.utils.sparse import get_e_factor
    """
    kernel = tlc.compile(source([imports, f"print({expression})"]), target=target)
    return next(one.message for one in kernel.program.diagnostics if one.location.line > 9)


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("sm_90a", "True (9, 0) NVIDIA H100 132 None (9, 0) True float8_e4m3fn"),
        ("sm_80", "True (8, 0) NVIDIA A100 108 None (8, 0) False float8_e4m3fn"),
        ("gfx942", "True (9, 4) AMD MI300 304 6.0 (9, 4) False float8_e4m3fnuz"),
    ],
)
def test_the_target_answers_for_the_device(name, answers):
    questions = (
        "torch.cuda.is_available(), torch.cuda.get_device_capability(0), torch.cuda.get_device_name(), "
        "torch.cuda.get_device_properties(torch.cuda.current_device()).multi_processor_count, "
        "getattr(torch.version, 'hip', 1), nvcc.parse_compute_version(nvcc.get_target_compute_version()), "
        "nvcc.have_tma(None), determine_fp8_type()"
    )
    if tlc.gpu_count():
        pytest.skip("a GPU that is present gives its own count of multiprocessors")
    assert printed(questions, name) == answers


def test_tilelangs_questions_about_the_target():
    holds = {
        "sm_90a": "target_is_cuda check_cuda_availability is_hopper have_pdl have_fp8 have_bf16",
        "sm_80": "target_is_cuda check_cuda_availability target_is_ampere have_bf16",
        "gfx942": "target_is_hip check_hip_availability target_is_cdna",
        "gfx1100": "target_is_hip check_hip_availability target_is_rdna",
    }
    names = sorted(set(" ".join(holds.values()).split()))
    for target, wanted in holds.items():
        question = f"*(name for name in {names} if getattr(nvcc, name)(nvcc.determine_target()))"
        assert printed(question, target).split() == sorted(wanted.split())
    sizes = "get_shared_memory_per_block", "get_max_dynamic_shared_memory", "target_get_warp_size"
    assert printed(f"*(getattr(driver, name)() for name in {sizes})", "sm_90a") == f"49152 {227 * 1024} 32"


def test_facts_about_dtypes():
    ask = functools.partial(printed, target="sm_90a")
    names = "float16", "bfloat16", "float32", "float64", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"
    facts = [ml_dtypes.finfo(getattr(ml_dtypes, name, name)) for name in names]
    assert ask(f"[(f.max, f.min, f.eps, f.tiny) for f in map(torch.finfo, {names})]") == str(
        [tuple(map(float, (f.max, f.min, f.eps, f.tiny))) for f in facts]
    )
    sizes = (
        "T.dtype('half').bytes, torch.long.itemsize, tvm.DataType('int8').bits, tilelang.DataType(T.double)"
    )
    assert (
        ask(f"{sizes}, torch.iinfo(torch.int8).min, tilelang.math.next_power_of_2(5)")
        == "2 8 8 float64 -128 8"
    )
    assert ask("*map(get_e_factor, (T.float16, 'int8', T.float32), (T.int16, 'int32', T.int16))") == "16 32 8"
