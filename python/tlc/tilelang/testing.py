"""`tilelang.testing`: pytest's marks, seeds, and tables of timings."""

import contextlib
import importlib.util
import inspect
import operator
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tlc import _native
from tlc.tilelang import _device, _settings
from tlc.tilelang._tensors import torch_assert_close as torch_assert_close

Function = Callable[..., Any]

_timings: list[tuple[str, float]] = []


def main() -> None:
    """Runs the calling file under pytest, and exits with its status."""
    import pytest

    sys.exit(pytest.main([sys._getframe(1).f_code.co_filename, *sys.argv[1:]]))


def set_random_seed(seed: int = 42) -> None:
    import torch

    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


@contextlib.contextmanager
def without_kernel_cache() -> Iterator[None]:
    was_enabled = _settings.is_cache_enabled()
    _settings.disable_cache()
    try:
        yield
    finally:
        if was_enabled:
            _settings.enable_cache()


def _requiring(need: str, is_met: Callable[[], bool]) -> Function:
    """A decorator, with or without a call. Only pytest skips; a script that calls the function runs it."""

    def mark(function: Function | None = None, **options: object) -> Any:
        if function is None:
            return mark
        if "pytest" not in sys.modules:
            return function
        return sys.modules["pytest"].mark.skipif(not is_met(), reason=f"needs {need}")(function)

    return mark


def _has(kind: str) -> bool:
    return _native.gpu_count() > 0 and kind in _device.determine_target()


requires_cuda = _requiring("an NVIDIA GPU", partial(_has, "cuda"))
requires_rocm = _requiring("an AMD GPU", partial(_has, "hip"))
requires_cdna = _requiring("a CDNA GPU", partial(_has, "gfx9"))
requires_gfx950 = _requiring("a gfx950", partial(_has, "gfx950"))
requires_cuda_or_cdna = _requiring("an NVIDIA or CDNA GPU", lambda: _has("cuda") or _has("gfx9"))
requires_llvm = requires_metal = requires_ascend = requires_cutedsl = _requiring(
    "a back end of TileLang's", bool
)


def requires_package(*packages: str) -> Function:
    return _requiring(", ".join(packages), lambda: all(map(importlib.util.find_spec, packages)))


def requires_cuda_compute_version(major_version: int, minor_version: int = 0, mode: str = "ge") -> Function:
    def is_met() -> bool:
        version = _device.parse_compute_version(_device.get_target_compute_version())
        return _has("cuda") and getattr(operator, mode)(version, (major_version, minor_version))

    return _requiring(f"a capability that is {mode} {major_version}.{minor_version}", is_met)


requires_cuda_compute_version_ge = partial(requires_cuda_compute_version, mode="ge")
requires_cuda_compute_version_gt = partial(requires_cuda_compute_version, mode="gt")
requires_cuda_compute_version_eq = partial(requires_cuda_compute_version, mode="eq")
requires_cuda_compute_version_lt = partial(requires_cuda_compute_version, mode="lt")
requires_cuda_compute_version_le = partial(requires_cuda_compute_version, mode="le")


def process_func(func: Callable[..., float], name: str | None = None, /, **keywords: object) -> None:
    """Calls a function that returns milliseconds, and notes them for `regression`."""
    _timings.append((name or func.__module__, float(func(**keywords))))


def regression(prefixes: Sequence[str] = ("regression_",), verbose: bool = True) -> None:
    """Calls the caller's functions whose names start so, and prints what they noted."""
    _timings.clear()
    for name, value in list(sys._getframe(1).f_globals.items()):
        if name.startswith(tuple(prefixes)) and inspect.isfunction(value):
            value()
    print("| Name | ms |", "|---|---:|", *(f"| {name} | {time:.5g} |" for name, time in _timings), sep="\n")
