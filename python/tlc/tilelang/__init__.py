"""TileLang's Python API, on tlc. After `install()`, `import tilelang` gives this package."""

import logging

from tlc.arithmetic import cdiv, next_power_of_2
from tlc.tilelang import _namespaces, autotuner, language, profiler, testing
from tlc.tilelang._namespaces import install
from tlc.tilelang._settings import (
    PassConfigKey,
    disable_cache,
    enable_cache,
    is_cache_enabled,
    register_cuda_postproc,
    register_hip_postproc,
    set_log_level,
)
from tlc.tilelang._tensors import TensorSupplyType
from tlc.tilelang.autotuner import autotune
from tlc.tilelang.jit import JITKernel, compile, jit, lower, par_compile
from tlc.tilelang.profiler import Profiler

__all__ = [
    "DataType",
    "Fragment",
    "JITKernel",
    "Layout",
    "PassConfigKey",
    "Profiler",
    "TensorSupplyType",
    "autotune",
    "autotuner",
    "cdiv",
    "compile",
    "disable_cache",
    "enable_cache",
    "install",
    "is_cache_enabled",
    "jit",
    "language",
    "logger",
    "lower",
    "next_power_of_2",
    "par_compile",
    "profiler",
    "register_cuda_postproc",
    "register_hip_postproc",
    "set_log_level",
    "testing",
]
__version__ = "0.1.16"  # The release whose API this follows, which scripts compare with.

DataType, Fragment, Layout = language.dtype, language.Fragment, language.Layout
logger = logging.getLogger("tilelang")

_namespaces.create()
