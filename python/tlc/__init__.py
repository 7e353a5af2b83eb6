"""tlc, a tile-level GPU kernel compiler."""

import importlib
import os
import sys
from types import ModuleType

from tlc import _moved, _native
from tlc._native import gpu_count, has_hiprtc, has_nvrtc
from tlc._runtime.functions import JitFunction, compile, jit
from tlc._runtime.gradients import vjp
from tlc._runtime.kernel import Kernel
from tlc._runtime.launching import launch_options, record_launches, record_traces
from tlc._runtime.packing import pack, unpack
from tlc._runtime.program import Program, load
from tlc._runtime.targets import targets
from tlc._runtime.tensors import multiprocessor_count
from tlc._runtime.trace import Trace
from tlc._runtime.warning import CompileWarning
from tlc._tuning.autotune import autotune
from tlc.arithmetic import cdiv, next_power_of_2
from tlc.reports import Diagnostic, Error

__all__ = [
    "CompileWarning",
    "Diagnostic",
    "Error",
    "JitFunction",
    "Kernel",
    "Program",
    "Trace",
    "autotune",
    "cdiv",
    "compile",
    "gpu_count",
    "has_hiprtc",
    "has_nvrtc",
    "jit",
    "launch_options",
    "load",
    "multiprocessor_count",
    "next_power_of_2",
    "pack",
    "record_launches",
    "record_traces",
    "targets",
    "unpack",
    "vjp",
]
__version__ = _native.version()

# First in line, so that a file left by an older installation is not found instead.
sys.meta_path.insert(0, _moved.Forwarder())

# NVIDIA's wheels install NVRTC under nvidia/, where the system's loader does not look.
for _folder in sys.path:
    if os.path.isdir(os.path.join(_folder, "nvidia")):
        _native.add_nvrtc_search_path(os.fsencode(_folder))


def __getattr__(name: str) -> ModuleType:
    # Kernel files import tlc, so the modules that import them wait until they are asked for.
    if (
        name in ("kernels", "language", "ops", "quantization", "tilelang", "torch")
        or f"tlc.{name}" in _moved.MOVED
    ):
        return importlib.import_module(f"tlc.{name}")
    raise AttributeError(f"module 'tlc' has no attribute {name!r}")
