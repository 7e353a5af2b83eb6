"""TileLang's further modules, which only group names, and the import of all of them as `tilelang`."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import NoReturn

from tlc import arithmetic
from tlc._frontend.symbols import SPELLING, DType, Module, spell_as
from tlc.reports import Error
from tlc.tilelang import _device, _settings, _tensors, autotuner, language, profiler
from tlc.tilelang.jit import JITKernel, lower

PACKAGE = "tlc.tilelang"
TVM = "tvm"  # TileLang brings it along, so scripts import it by itself too.


def _from(module: ModuleType, names: str) -> dict[str, object]:
    return {name: getattr(module, name) for name in names.split()}


def _unchanged(function: object) -> object:
    return function


def _ignored(*arguments: object, **keywords: object) -> None:
    pass


def _nothing(*arguments: object, **keywords: object) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext()


CACHE = _from(_settings, "enable_cache disable_cache is_cache_enabled")
CALLBACKS: dict[str, object] = {
    f"register_{kind}_postproc{suffix}": _settings.register_cuda_postproc
    for kind in ("cuda", "hip", "c")
    for suffix in ("", "_callback")
}
DRIVER = _from(
    _device,
    "get_num_sms get_cuda_device_properties get_device_name get_shared_memory_per_block "
    "get_max_dynamic_shared_size_bytes get_registers_per_block",
)
FP8 = _from(_device, "determine_fp8_type determine_torch_fp8_type")
SUPPLY = _from(
    _tensors, "TensorSupplyType get_tensor_supply torch_assert_close is_float8_dtype map_torch_type"
)
TARGETS = _from(_device, "determine_target target_is_cuda target_is_ampere target_is_hopper target_is_cdna")
TUNER = _from(autotuner, " ".join([*autotuner.__all__, "ProfileArgs"]))

# What runs in Python.
MEMBERS: dict[str, dict[str, object]] = {
    "autotuner.capture": TUNER,
    "autotuner.param": TUNER,
    "autotuner.tuner": TUNER,
    "backend.target": TARGETS,
    "cache": CACHE | {"clear_cache": _ignored},
    "carver.arch.driver": DRIVER,
    "carver.arch.driver.cuda_driver": DRIVER,
    "contrib.nvcc": _from(
        _device,
        "get_target_compute_version parse_compute_version get_target_arch have_fp16 have_bf16 "
        "have_fp8 have_tma",
    )
    | {"is_hopper": _device.target_is_hopper, "have_pdl": _device.have_tma},
    "cuda.intrinsics.sparse_layout": _from(_device, "get_e_factor"),
    "cuda.target": TARGETS | {"target_has_bulk_copy": _device.have_tma},
    "engine": CALLBACKS | {"KernelParam": _tensors.KernelParam, "lower": lower},
    "engine.callback": CALLBACKS,
    "engine.param": {"KernelParam": _tensors.KernelParam},
    "env": CACHE | {"CUDA_HOME": os.getenv("CUDA_HOME", "")},
    "jit.kernel": {"JITKernel": JITKernel},
    "language.fp8": FP8,
    "math": _from(arithmetic, "cdiv next_power_of_2"),
    "profiler.bench": _from(profiler, "do_bench"),
    "rocm.target": TARGETS,
    "tools.cuda.iket": {"session": _nothing, "trace_files": lambda **_: []}
    | dict.fromkeys(("enable", "disable", "reset", "set_output_dir", "enable_runtime_payloads"), _ignored),
    "transform": {
        "PassConfigKey": _settings.PassConfigKey,
        "simplify_prim_func": _unchanged,
        "PassContext": _nothing,
    },
    "transform.pass_config": {"PassConfigKey": _settings.PassConfigKey},
    "transform.simplify": {"simplify_prim_func": _unchanged},
    "tvm": {"DataType": DType},
    "tvm.transform": {"PassContext": _nothing},
    "utils": SUPPLY | FP8,
    "utils.device": _from(_device, "get_current_device device_synchronize get_max_dynamic_shared_memory"),
    "utils.target": TARGETS,
    "utils.tensor": SUPPLY,
}
# Other names for the language.
LANGUAGES = ("cuda.language", "dtypes", "language.dtypes", "language.eager", "rocm.language")
# Any other name in these is left to the compiler, which says so if a kernel reaches one that it lacks.
FOR_KERNELS = (
    *("cuda.debug", "cuda.intrinsics", "cuda.intrinsics.layout", "cuda.intrinsics.layout.mma_layout"),
    *(
        "cuda.intrinsics.layout.utils",
        "cuda.intrinsics.macro.mma_macro_generator",
        "cuda.intrinsics.sparse_layout",
    ),
    *("cuda.intrinsics.macro.mma_sp_macro_generator", "cuda.intrinsics.macro.wgmma_macro_generator"),
    *(
        "intrinsics",
        "intrinsics.mma_macro_generator",
        "layout",
        "layout.swizzle",
        "tileop.base",
        "tools.cuda.iket",
    ),
    *(
        "rocm.intrinsics",
        "tvm",
        "tvm.ir",
        "tvm.runtime",
        "tvm.script",
        "tvm.target",
        "tvm.tir",
        "tvm.tirx",
        "utils.language",
    ),
)
# Any other name in these can be imported, since scripts do that for options that are off, but not used.
CARVER = "list the configurations, and let @autotune try them"
ABSENT = {
    **dict.fromkeys(
        ("carver", "carver.arch", "carver.roller", "carver.roller.rasterization", "carver.template"), CARVER
    ),
    "tools": "`tlc explain` shows a kernel's layouts and predicted times",
}


def _absent(path: str, advice: str, name: str) -> type:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise Error(f"tlc has no tilelang.{path}.{name}; {advice}")

    return type(name, (), {"__init__": refuse})


def _public_name(path: str) -> str:
    return path if path.partition(".")[0] == TVM else f"tilelang.{path}"


def _offer_all(module: ModuleType, find: Callable[[str], object]) -> None:
    def attribute(name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        return find(name)

    vars(module)["__getattr__"] = attribute


def _place(path: str, module: ModuleType) -> None:
    parent, _, name = path.rpartition(".")
    sys.modules[f"{PACKAGE}.{path}"] = vars(_module(parent))[name] = module


def _module(path: str) -> ModuleType:
    """It is made, with its parents, if no file holds it."""
    if not path:
        return sys.modules[PACKAGE]
    if f"{PACKAGE}.{path}" not in sys.modules:
        _place(path, ModuleType(f"{PACKAGE}.{path}"))
    module = sys.modules[f"{PACKAGE}.{path}"]
    vars(module).setdefault(SPELLING, Module(_public_name(path)))
    return module


def create() -> None:
    spell_as(_module(""), Module("tilelang"))
    for path in "language", "autotuner", "profiler", "testing":
        _module(path)
    for path, members in MEMBERS.items():
        vars(module := _module(path)).update(members)
        for name, member in members.items():
            if getattr(member, "__module__", "").startswith(PACKAGE) and SPELLING not in vars(member):
                spell_as(member, getattr(vars(module)[SPELLING], name))
    for path in LANGUAGES:
        _place(path, language)
    for path in FOR_KERNELS:
        _offer_all(_module(path), functools.partial(getattr, vars(_module(path))[SPELLING]))
    for path, advice in ABSENT.items():
        _offer_all(_module(path), functools.partial(_absent, path, advice))


def install() -> None:
    """Makes `import tilelang` give this package, and `import tvm` the few names that kernels use."""
    if sys.modules.get("tilelang", sys.modules[PACKAGE]) is not sys.modules[PACKAGE]:
        raise Error("TileLang itself has been imported; call tlc.tilelang.install() before that")
    for name, module in list(sys.modules.items()):
        path = name.removeprefix(f"{PACKAGE}.")
        if name == PACKAGE or (path != name and not path.startswith("_")):
            sys.modules[name.removeprefix("tlc.")] = module
            if path.partition(".")[0] == TVM:
                sys.modules.setdefault(path, module)
