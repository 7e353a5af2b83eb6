"""TileLang's Python API, as `tlc.tilelang` offers it."""

import dataclasses
import os
import pickle
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from tlc.tilelang.carver.arch.driver import get_num_sms
from tlc.tilelang.carver.template import MatmulTemplate
from tlc.tilelang.layout import make_swizzled_layout

import tlc
import tlc.tilelang as tilelang
import tlc.tilelang.language as T
from harness import output_of
from tlc.tilelang.autotuner import AutoTuner, set_autotune_inputs

X = np.arange(256, dtype=np.float32)
SCRIPT = Path(__file__).parent / "scripts" / "tuned_gemm.py"


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def fresh_choices(monkeypatch):
    monkeypatch.setenv("TILELANG_DISABLE_CACHE", "1")


def scaling(size, factor=2.0, block=64, dtype=T.float32):
    @T.prim_func
    def scale(X: T.Tensor((size,), dtype), Y: T.Tensor((size,), dtype)):
        with T.Kernel(T.ceildiv(size, block), threads=32) as x:
            staged = T.alloc_shared((block,), dtype)
            T.annotate_layout({staged: make_swizzled_layout(staged)})
            T.copy(X[x * block], staged)
            for i in T.Parallel(block):
                Y[x * block + i] = staged[i] * factor

    return scale


@tilelang.jit
def add_to(X, Y, step: T.float32 = 1.0, block=64):
    N = T.const("N")
    X: T.Tensor((N,), T.float32)
    Y: T.Tensor((N,), T.float32)
    with T.Kernel(T.ceildiv(N, block), threads=32) as x:
        for i in T.Parallel(block):
            Y[x * block + i] += X[x * block + i] * step


def test_compile_and_its_reports(tmp_path, capsys):
    kernel = tilelang.compile(scaling(256), out_idx=-1, target="cuda -arch=sm_80", execution_backend="cython")
    assert (kernel(X) == 2 * X).all()
    assert (kernel.target, kernel.out_idx) == ("sm_80", [1])
    assert [(param.shape, param.dtype) for param in kernel.params] == [([256], T.float32)] * 2
    kernel.export_sources(kernel_path=str(tmp_path / "new" / "k.cu"))
    kernel.show_source()
    assert (
        (tmp_path / "new" / "k.cu").read_text() == kernel.get_kernel_source() == capsys.readouterr().out[:-1]
    )
    assert tilelang.lower(scaling(8), target={"kind": "cuda", "arch": "sm_90"}).target == "sm_90a"
    assert scaling(8).script().startswith("@T.prim_func\ndef scale(")
    with pytest.raises(tlc.Error, match="no target like 'metal'"):
        tilelang.compile(scaling(8), target="metal")


def test_python_runs_a_factory_once_for_each_set_of_arguments():
    @dataclasses.dataclass
    class Plan:
        factors: list

        def product(self):
            return float(np.prod(self.factors))

    calls = []

    @tilelang.jit(out_idx=[1], pass_configs={tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True})
    def factory(size, plan):
        calls.append(size)
        return scaling(size, plan.product() + get_num_sms() * 0, block=T.min(32, len(os.sep) * 64))

    assert (factory(256, Plan([2, 3]))(X) == 6 * X).all()
    assert factory(256, Plan([2, 3])).manifest["fast_math"]
    assert (factory(T.dynamic("n"), Plan([4]))(X[:100]) == 4 * X[:100]).all()
    assert (factory(T.dynamic("n"), Plan([4]))(X) == 4 * X).all()
    assert len(calls) == 2


def test_a_factory_that_only_the_compiler_can_evaluate():
    @tilelang.jit(out_idx=[1])
    def factory(size):
        return scaling(size, float(T.sqrt(16.0)))

    assert (factory(256)(X) == 4 * X).all()


def test_a_function_that_launches_can_also_be_compiled():
    y = np.zeros_like(X)
    add_to(X, y, 2.0)
    add_to.compile(N=256, block=32)(X, y, 3.0)
    add_to.compile(X, y)(X, y, 4.0)
    assert (y == 9 * X).all()
    described = T.Tensor((256,), T.float32)
    assert add_to.get_kernel_source(described, described) == add_to.get_kernel_source(X, y)


def test_parallel_compilation():
    factory = tilelang.jit(out_idx=[1])(scaling)
    good, bad = factory.par_compile([{"size": 256, "factor": 3.0}, (256, 1.0, 2**20)], ignore_error=True)
    assert (good(X) == 3 * X).all()
    assert bad is None
    with pytest.raises(tlc.Error, match="shared memory"):
        tilelang.par_compile([scaling(256, block=2**20)], out_idx=[1])


def test_float32_products_are_tilelangs():
    @tilelang.jit
    def square(A: T.Tensor((64, 64), T.float32)):
        with T.Kernel(1):
            a, total = T.alloc_shared((64, 64), T.float32), T.alloc_fragment((64, 64), T.float32)
            T.copy(A, a)
            T.gemm(a, a, total, clear_accum=True)
            T.copy(total, A)

    assert any("tfloat32" in remark.message for remark in square.compile().diagnostics)


def test_dtypes_are_strings():
    assert isinstance(T.float16, str | T.dtype)
    assert T.dtype(np.float16) is T.half is tilelang.DataType("float16") is pickle.loads(pickle.dumps(T.half))
    assert (f"{T.bfloat16}", T.bfloat16.bits, T.int4.bytes, T.dtype(int), T.double) == (
        "bfloat16",
        16,
        1,
        "int32",
        "float64",
    )
    assert T.GemmWarpPolicy.Square == T.GemmWarpPolicy.Square != T.GemmWarpPolicy.FullRow


def test_dtypes_of_torch(torch):
    assert getattr(torch, T.float16) is T.float16.as_torch() is torch.float16
    assert T.dtype(torch.float8_e4m3fn) is T.float8_e4m3 is T.determine_fp8_type()


def test_what_is_absent_says_so_when_it_is_used():
    with pytest.raises(
        tlc.Error, match=r"no tilelang\.carver\.template\.MatmulTemplate; list the configurations"
    ):
        MatmulTemplate(M=1)
    with pytest.warns(UserWarning, match="'edit' will not be called"):

        @tilelang.register_cuda_postproc
        def edit(code, target): ...


@pytest.mark.parametrize("supply", tilelang.TensorSupplyType)
def test_the_profiler_checks_and_times(torch, supply):
    profiler = tilelang.compile(scaling(256), out_idx=[1]).get_profiler(supply)
    profiler.assert_allclose(lambda x: 2 * x)
    profiler.assert_consistent(repeat=2)
    with pytest.raises(AssertionError, match=r"256 of 256 elements differ, and 2 may; at \(0,\)"):
        profiler.assert_allclose(lambda x: 2 * x + 1)
    assert profiler.do_bench(warmup=1, rep=1) > 0
    low, high = profiler.do_bench(torch.neg, n_repeat=3, quantiles=[0.2, 0.8])
    assert 0 < low <= high


def test_the_profiler_needs_sizes_that_are_bound_at_launch(torch):
    profiler = tilelang.compile(scaling(2 * T.dynamic("n") + 1), out_idx=[1]).get_profiler()
    assert profiler._get_inputs(dynamic_symbolic_constraints={"n": 5})[0].shape == (11,)
    with pytest.raises(tlc.Error, match="dynamic_symbolic_constraints"):
        profiler.do_bench()


def test_none_for_an_unused_tensor_and_outputs_without_inputs(torch):
    @T.prim_func
    def count(Unused: T.Tensor((3, 4), T.float16), Y: T.Tensor((8,), T.int32), Z: T.Tensor((1,), T.bfloat16)):
        with T.Kernel(1):
            Z[0] = 5
            for i in T.Parallel(8):
                Y[i] = i

    @T.prim_func
    def five(Z: T.Tensor((1,), T.bfloat16)):
        with T.Kernel(1):
            Z[0] = 5

    y, z = tilelang.compile(count, out_idx=[1, 2])(None)
    assert (y.tolist(), z.item(), tilelang.compile(five, out_idx=0)().dtype) == (
        [*range(8)],
        5,
        torch.bfloat16,
    )


def test_bools_and_bytes_stand_for_each_other(torch):
    flags = torch.tensor([True, False, True])
    assert tilelang.compile(scaling(3, 2, dtype=T.int8), out_idx=1)(flags).tolist() == [2, 0, 2]
    assert tilelang.compile(scaling(3, 1, dtype=T.bool), out_idx=1)(7 * flags.byte()).equal(flags)
    with pytest.raises(tlc.Error, match="float32"):
        tilelang.compile(scaling(3), out_idx=1)(flags)


@pytest.mark.parametrize(
    "configs",
    [
        lambda: [{"block": 8}],
        lambda size: [{"block": size // 2}],
        lambda args, kwargs: [{"block": args[0] // 2}],
    ],
)
def test_configurations_from_a_function(torch, configs):
    assert tilelang.autotune(configs=configs)(tilelang.jit(out_idx=[1])(scaling))(16).config == {"block": 8}


def test_the_tuner_drops_what_fails_or_is_wrong(torch, capsys):
    configs = [{"block": 2**20, "factor": 2.0}, {"block": 32, "factor": 3.0}, {"block": 128, "factor": 2.0}]
    tuned = tilelang.autotune(configs=configs, ref_prog=lambda x: 2 * x, rep=1)(
        tilelang.jit(out_idx=[1])(scaling)
    )
    kernel = tuned(256)
    assert kernel.config == configs[2]
    assert min(kernel.latency, kernel.ref_latency) > 0
    assert capsys.readouterr().err.count("dropped") == 2
    assert tuned(256) is kernel
    assert tuned(256, block=16).latency is None
    with pytest.raises(tlc.Error, match="no configuration of 'scaling' works"):
        tilelang.autotune(configs=configs[:2], ref_prog=lambda x: 2 * x)(tilelang.jit(out_idx=[1])(scaling))(
            256
        )


def test_a_choice_is_remembered(torch, capsys, monkeypatch):
    tuner = AutoTuner.from_kernel(lambda block: scaling(77, block=block), [{"block": 2**20}, {"block": 32}])
    tuner.set_compile_args(out_idx=[1]).run()
    assert "dropped" in capsys.readouterr().err
    monkeypatch.delenv("TILELANG_DISABLE_CACHE")
    assert tuner.run().config == {"block": 32}
    assert "dropped" not in capsys.readouterr().err


def test_a_reference_that_fails_is_not_blamed_on_the_kernel(torch, capsys):
    tuned = tilelang.autotune(configs=[{"block": 32}, {"block": 64}], ref_prog=lambda x: x.missing)(
        tilelang.jit(out_idx=[1])(scaling)
    )
    with pytest.raises(tlc.Error, match="the ref_prog of 'scaling' fails.*AttributeError"):
        tuned(256)
    assert "dropped" not in capsys.readouterr().err


def test_the_tuner_takes_inputs_and_checks_from_the_caller(torch):
    seen = []
    tuner = AutoTuner.from_kernel(lambda block: scaling(T.dynamic("n"), block=block), [{"block": 32}])
    tuner.set_compile_args(out_idx=[1]).set_profile_args(
        ref_prog=lambda x: x,
        supply_prog=lambda params: [torch.ones(5, dtype=params[0].torch_dtype())],
        manual_check_prog=lambda ours, theirs: seen.append((ours[0].tolist(), theirs[0].tolist())),
    )
    tuner.run()
    with set_autotune_inputs(torch.ones(1)):
        tuner.run()
    assert seen == [([2] * 5, [1] * 5), ([2], [1])]


def test_tuning_leaves_the_callers_tensors_alone(torch):
    x, y = torch.ones(100), torch.zeros(100)
    tilelang.autotune(configs=lambda x, y: [{"block": len(x)}, {"block": 32}])(add_to)(x, y)
    assert (y == 1).all()


def test_a_script_sees_the_package_as_tilelang(tmp_path):
    (tmp_path / "neighbour.py").write_text("import tilelang.language as T\nWIDE = T.float32\n")
    script = """
        import sys
        import tilelang.testing
        import tilelang.cuda.language as T
        import tvm
        from neighbour import WIDE
        from tilelang import tvm as same
        from tilelang.autotuner import *
        from tilelang.contrib import nvcc
        from tilelang.cuda.intrinsics import make_mma_swizzle_layout
        from tilelang.cuda.intrinsics.macro.mma_macro_generator import TensorCoreIntrinEmitter
        from tilelang.carver.roller.rasterization import NoRasterization
        from tilelang.language.tir import op
        from tvm.tirx import const
        from tilelang.engine.param import KernelParam
        from tilelang.jit import JITKernel
        from tilelang.utils.tensor import torch_assert_close
        from tvm import DataType, tirx

        tilelang.disable_cache()

        @tilelang.testing.requires_cuda_compute_version_ge(9, 0)
        @tilelang.jit
        def bits(dtype):
            Y = T.empty((1,), T.int32)
            with T.Kernel(1):
                one = tirx.const(1, "int32") * const(1, "int32")
                Y[0] = DataType(dtype).bits + one * tilelang.cdiv(3, 2) + tilelang.math.next_power_of_2(3)
            return Y

        major, _ = nvcc.parse_compute_version(nvcc.get_target_compute_version())
        print(__name__, sys.argv[1:], tvm is same, callable(autotune), major >= 7, bits(WIDE)[0])
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    printed = output_of(sys.executable, "-m", "tlc.tilelang", tmp_path / "script.py", "--n", "3")
    assert printed == "__main__ ['--n', '3'] True True True 38\n"
    assert "usage" in output_of(sys.executable, "-m", "tlc.tilelang", status=2)


@pytest.mark.parametrize("size", [128, pytest.param(1024, marks=pytest.mark.gpu)])
def test_a_tuned_and_profiled_script(torch, size):
    printed = output_of(sys.executable, "-m", "tlc.tilelang", SCRIPT, f"--size={size}")
    assert "decorator: {'tile_m'" in printed
    assert "tuner: {'tile_m'" in printed


def test_a_question_about_an_unknown_target_names_the_known_ones():
    with pytest.raises(tlc.Error, match="unknown target 'sm_61'; choose one of .*sm_80"):
        tilelang.utils.target.determine_target("cuda -arch=sm_61")
