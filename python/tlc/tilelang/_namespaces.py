"""TileLang's further modules, which only group names, and the import of all of them as `tilelang`."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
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

# The members that run in Python, by their module's path under `tilelang`.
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
# Any other name in these and their submodules is left to the compiler, which refuses those that it lacks.
FOR_KERNELS = (
    "cuda.debug",
    "cuda.intrinsics",
    "intrinsics",
    "language",
    "layout",
    "rocm.intrinsics",
    "tileop",
    "tools.cuda",
    "tvm",
    "utils.language",
)
# Any other name in these can be imported, since scripts do that for options that are off, but not used.
ABSENT = {
    "carver": "list the configurations, and let @autotune try them",
    "tools": "`tlc explain` shows a kernel's layouts and predicted times",
}


def _absent(path: str, advice: str, name: str) -> type:
    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise Error(f"tlc has no tilelang.{path}.{name}; {advice}")

    return type(name, (), {"__init__": refuse})


def _public_name(path: str) -> str:
    return path if path.partition(".")[0] == TVM else f"tilelang.{path}"


def _finder_for(path: str) -> Callable[[str], object] | None:
    """The function that gives a module's names which `MEMBERS` does not list; None if it has no others."""
    if any(f"{path}.".startswith(f"{root}.") for root in FOR_KERNELS):
        return functools.partial(getattr, Module(_public_name(path)))
    advice = ABSENT.get(path.partition(".")[0])
    return functools.partial(_absent, path, advice) if advice else None


def _place(path: str, module: ModuleType) -> None:
    parent, _, name = path.rpartition(".")
    sys.modules[f"{PACKAGE}.{path}"] = vars(_module(parent))[name] = module


def _module(path: str) -> ModuleType:
    """The submodule at a dotted path. It is made, with its parents, if no file holds it."""
    if not path:
        return sys.modules[PACKAGE]
    if f"{PACKAGE}.{path}" not in sys.modules:
        _place(path, ModuleType(f"{PACKAGE}.{path}"))
    module = sys.modules[f"{PACKAGE}.{path}"]
    vars(module).setdefault(SPELLING, Module(_public_name(path)))
    if find := _finder_for(path):

        def attribute(name: str) -> object:
            if name.startswith("_"):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return find(name)

        vars(module).setdefault("__getattr__", attribute)
        vars(module).setdefault("__path__", [])
    return module


class _Submodules(MetaPathFinder, Loader):
    """Makes any submodule of the open-ended ones, under each name that its parent goes by."""

    def _path_of(self, name: str) -> str:
        return name.removeprefix("tlc.").removeprefix("tilelang.")

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        parent = getattr(sys.modules.get(name.rpartition(".")[0]), "__name__", "")
        is_ours = path == [] and parent.startswith(f"{PACKAGE}.") and _finder_for(self._path_of(name))
        return ModuleSpec(name, self) if is_ours else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = _module(self._path_of(module.__name__))


def create() -> None:
    spell_as(_module(""), Module("tilelang"))
    for path in "autotuner", "profiler", "testing", *FOR_KERNELS, *ABSENT:
        _module(path)
    for path, members in MEMBERS.items():
        vars(module := _module(path)).update(members)
        for name, member in members.items():
            if getattr(member, "__module__", "").startswith(PACKAGE) and SPELLING not in vars(member):
                spell_as(member, getattr(vars(module)[SPELLING], name))
    for path in LANGUAGES:
        _place(path, language)
    vars(_module("env"))["env"] = _module("env")
    sys.meta_path.append(_Submodules())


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
