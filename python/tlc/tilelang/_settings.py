"""TileLang's options and switches, and what becomes of each."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

from tlc._runtime.targets import targets
from tlc.reports import Error

_switches = {"cache": True}


class _Keys(type):
    def __getattr__(cls, name: str) -> "PassConfigKey":
        if not name.isupper():
            raise AttributeError(name)
        return PassConfigKey(name.lower().replace("_", ".", 1))


class PassConfigKey(str, metaclass=_Keys):
    """`TL_ENABLE_FAST_MATH` is the one with an effect, so any key of any release is taken."""

    @property
    def value(self) -> str:
        return str(self)


def target_of(target: object) -> str | None:
    """tlc's name for a target of TileLang's, or None for that of the GPU at hand."""
    text = " ".join(map(str, target.values())) if isinstance(target, Mapping) else str(target or "auto")
    if found := re.search(r"\b(sm_1[02]0f|sm_\d+|gfx\w+)", text):
        names = (known.name for known in targets() if known.name.removesuffix("a") == found[0])
        return next(names, found[0])
    if re.match(r"auto|cuda|cutedsl|hip|rocm", text):
        return None
    raise Error(f"tlc has no target like {target!r}; it takes 'auto', 'cuda', 'hip', or one of tlc.targets()")


def jit_keywords(
    out_idx: object = None,
    execution_backend: object = None,
    target: object = None,
    target_host: object = None,
    verbose: object = None,
    pass_configs: Mapping[str, object] | None = None,
    compile_flags: object = None,
    debug_root_path: object = None,
) -> dict[str, object]:
    """Turns the arguments of `tilelang.compile` into keywords of `tlc.jit`."""
    given = {
        "out_idx": out_idx,
        "target": target_of(target),
        "pass_configs": pass_configs,
        "compile_flags": compile_flags,
    }
    return {name: value for name, value in given.items() if value is not None}


def enable_cache() -> None:
    _switches["cache"] = True


def disable_cache() -> None:
    """Makes the tuner search anew. Binaries stay cached, since they cannot be stale."""
    _switches["cache"] = False


def is_cache_enabled() -> bool:
    variables = "TILELANG_DISABLE_CACHE", "TILELANG_AUTO_TUNING_DISABLE_CACHE"
    return _switches["cache"] and not any(
        os.getenv(name, "").lower() in ("1", "true", "yes", "on") for name in variables
    )


def set_log_level(level: int | str) -> None:
    """Above INFO, the tuner prints no progress."""
    logging.getLogger("tilelang").setLevel(level.upper() if isinstance(level, str) else level)


def register_cuda_postproc(func: Callable[..., str] | None = None, override: bool = True) -> Any:
    """Also a decorator, with or without arguments."""
    if not callable(func):
        return register_cuda_postproc
    warnings.warn(f"'{func.__name__}' will not be called: tlc's output is not edited", stacklevel=2)
    return func


register_hip_postproc = register_cuda_postproc
