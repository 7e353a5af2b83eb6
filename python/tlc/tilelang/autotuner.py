"""`tilelang.autotuner`: the decorator `@autotune` and the class `AutoTuner`."""

import copy
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from tlc._runtime.functions import Function
from tlc._runtime.tensors import is_tensor
from tlc._tuning.search import Config
from tlc.tilelang._search import AutotuneResult, ProfileArgs, Search, get_autotune_inputs, set_autotune_inputs
from tlc.tilelang._settings import jit_keywords
from tlc.tilelang.jit import JITImpl, JITKernel, key_of

__all__ = ["AutoTuner", "AutotuneResult", "autotune", "get_autotune_inputs", "set_autotune_inputs"]

Configs = Sequence[Config] | Callable[..., Sequence[Config]]


def _listed(configs: Configs, arguments: tuple[object, ...], keywords: dict[str, object]) -> list[Config]:
    """A function gets the call's arguments: as they are, as `(args, kwargs)` if it names them so, or none."""
    if not callable(configs):
        return list(configs)
    parameters = inspect.signature(configs).parameters
    if list(map(str, parameters.values())) == ["args", "kwargs"]:
        return list(configs(arguments, keywords))
    return list(configs(*arguments, **keywords) if parameters else configs())


class AutoTuner:
    """`fn` takes a configuration as keywords, and returns a `@T.prim_func` or a kernel."""

    def __init__(self, fn: Function, configs: Configs) -> None:
        self.fn, self.configs = fn, configs
        self.compile_args: dict[str, Any] = {}
        self.profile_args = ProfileArgs()

    @classmethod
    def from_kernel(cls, kernel: Function, configs: Configs) -> "AutoTuner":
        return cls(kernel, configs)

    def set_compile_args(self, out_idx: object = None, target: object = None, **keywords: Any) -> "AutoTuner":
        """Takes the keywords of `compile`."""
        self.compile_args = {"out_idx": out_idx, "target": target, **keywords}
        jit_keywords(**self.compile_args)
        return self

    def set_profile_args(self, *arguments: Any, **keywords: Any) -> "AutoTuner":
        self.profile_args = ProfileArgs(*arguments, **keywords)
        return self

    def run(
        self, warmup: float = 25, rep: float = 100, timeout: float = 180, **scheduling: object
    ) -> AutotuneResult:
        """The keywords that schedule TileLang's own search change nothing."""

        def make(config: Config) -> JITKernel:
            made = self.fn.compile(**config) if isinstance(self.fn, JITImpl) else self.fn(**config)
            return made if isinstance(made, JITKernel) else JITKernel(made, **self.compile_args)

        profile = dataclasses.replace(self.profile_args, warmup=warmup, rep=rep)
        return Search(getattr(self.fn, "__name__", "kernel"), profile).run(
            _listed(self.configs, (), {}), make
        )

    __call__ = run


class AutoTuneImpl:
    """What `@autotune` gives. It is called like the function, without the parameters that it tunes."""

    def __init__(
        self, jit_impl: JITImpl, configs: Configs, profile: ProfileArgs, ignored: Collection[str]
    ) -> None:
        functools.update_wrapper(self, jit_impl.func)
        self.jit_impl, self.configs, self._profile, self._ignored = jit_impl, configs, profile, ignored
        self._results: dict[Hashable, AutotuneResult | None] = {}

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        if not self.jit_impl.launches(arguments, keywords):
            return self.compile(*arguments, **keywords)
        result = self._tune(arguments, keywords)
        return self.jit_impl(*arguments, **keywords, **(result.config if result else {}))

    def compile(self, /, *arguments: object, **keywords: object) -> JITKernel:
        result = self._tune(arguments, keywords)
        config = result.config if result else {}
        if result and not self._ignored:
            return result.kernel
        kernel = self.jit_impl.compile(*arguments, **keywords, **config)
        return (
            copy.copy(kernel).update_tuner_result(result.latency, config, result.ref_latency)
            if result
            else kernel
        )

    def _tune(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> AutotuneResult | None:
        """None for a call that sets tuned parameters itself, and leaves none without a value."""
        parameters = self.jit_impl.signature.parameters
        given = dict(zip(parameters, arguments, strict=False)) | keywords
        key = key_of({name: value for name, value in given.items() if name not in self._ignored})
        if key in self._results:
            return self._results[key]
        configs = _listed(self.configs, arguments, keywords)
        tuned = {name for config in configs for name in config}
        defaults = {
            name: one.default
            for name, one in parameters.items()
            if one.default is not inspect.Parameter.empty
        }
        if tuned & given.keys() and tuned <= given.keys() | defaults.keys():
            return self._results.setdefault(key, None)
        rest = [{name: value for name, value in config.items() if name not in given} for config in configs]
        passed = defaults | given if any(map(is_tensor, given.values())) else None
        search = Search(self.jit_impl.func.__name__, self._profile, passed)
        result = self._results[key] = search.run(
            list({key_of(config): config for config in rest}.values()),
            lambda config: self.jit_impl.compile(*arguments, **keywords, **config),
        )
        return result


def autotune(
    func: Function | None = None,
    *,
    configs: Configs,
    do_not_specialize: Collection[str] | None = None,
    early_stop: bool = False,
    early_stop_factor: float = 2.0,
    **keywords: Any,
) -> Any:
    """`configs` may be a function of the call's arguments. The other keywords are those of `ProfileArgs`."""
    profile = ProfileArgs(**keywords)

    def mark(function: Function) -> AutoTuneImpl:
        marked = function if isinstance(function, JITImpl) else JITImpl(function, {}, sys._getframe(1))
        return AutoTuneImpl(marked, configs, profile, do_not_specialize or ())

    return mark if func is None else mark(func)
