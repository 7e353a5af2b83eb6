"""The search behind `tilelang.autotuner`: tries configurations on inputs that it makes up, or is given."""

import contextlib
import copy
import functools
import hashlib
import json
import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from tlc import _native
from tlc._runtime.frameworks import on_host
from tlc._runtime.functions import Function
from tlc._runtime.tensors import is_tensor, view_of
from tlc._tuning.search import Config, Trial, print_progress
from tlc._tuning.trials import model_of
from tlc.reports import Error
from tlc.tilelang._settings import is_cache_enabled
from tlc.tilelang._tensors import TensorSupplyType
from tlc.tilelang.jit import JITKernel, compile_all
from tlc.tilelang.profiler import do_bench

RECORD_FORMAT = "tlc.tilelang.tuning 1"

_inputs: ContextVar[list[Any] | None] = ContextVar("inputs", default=None)


@contextlib.contextmanager
def set_autotune_inputs(*tensors: Any) -> Iterator[None]:
    """Within it, the tuner uses these inputs. They may also come as one list."""
    is_listed = len(tensors) == 1 and isinstance(tensors[0], tuple | list)
    token = _inputs.set(list(tensors[0] if is_listed else tensors))
    try:
        yield
    finally:
        _inputs.reset(token)


def get_autotune_inputs() -> list[Any] | None:
    return _inputs.get()


@dataclass(frozen=True)
class ProfileArgs:
    """`warmup`, `rep` and `backend` are for the reference; tlc times its own kernels as `tlc bench` does."""

    warmup: float = 25
    rep: float = 100
    timeout: float = 30
    supply_type: TensorSupplyType = TensorSupplyType.Auto
    ref_prog: Function | None = None
    supply_prog: Function | None = None
    rtol: float = 1e-2
    atol: float = 1e-2
    max_mismatched_ratio: float = 0.01
    skip_check: bool = False
    manual_check_prog: Function | None = None
    cache_input_tensors: bool = False
    backend: str = "event"


@dataclass(frozen=True)
class AutotuneResult:
    latency: float  # In milliseconds.
    config: Config
    ref_latency: float | None
    libcode: str
    func: object
    kernel: JITKernel


class _ReferenceFailed(Exception):
    """Unlike any other failure of a trial, it is not the configuration's fault."""


def _call_reference(reference: Function, *inputs: object) -> object:
    try:
        return reference(*inputs)
    except Exception as error:
        raise _ReferenceFailed from error


class Search:
    """Compiles, checks and times each configuration. It remembers the choice in the cache on disk."""

    def __init__(self, name: str, profile: ProfileArgs, passed: Mapping[str, object] | None = None) -> None:
        """`passed` are the arguments of a call that brings its own tensors."""
        self._name, self._profile, self._passed = name, profile, passed
        self._supplied: tuple[object, list[Any]] = None, []  # The latest inputs, and what they are for.

    def run(self, configs: Sequence[Config], make: Callable[[Config], JITKernel]) -> AutotuneResult:
        if not configs or not all(isinstance(config, Mapping) for config in configs):
            raise Error(f"the tuner's configs are a list of one or more dicts, not {configs!r}")
        # The binaries wait until it is known that no earlier choice serves.
        kernels = compile_all([functools.partial(make, config) for config in configs], with_binaries=False)
        key = self._key(kernels)
        record = _native.recall(key) if is_cache_enabled() else None
        timed, errors = self._try_all(configs, kernels, [int(record)]) if record else ({}, [])
        if not timed:
            compile_all(
                [functools.partial(_itself, kernel) for kernel in kernels if isinstance(kernel, JITKernel)]
            )
            timed, errors = self._try_all(configs, kernels, range(len(configs)))
        if not timed:
            first = errors[0]
            raise Error(f"no configuration of '{self._name}' works; of the first:\n{first}") from first
        best = min(timed, key=timed.__getitem__)
        _native.remember(key, f"tuning of {self._name}: {dict(configs[best])}", str(best).encode())
        kernel, profile = copy.copy(kernels[best]), self._profile
        assert isinstance(kernel, JITKernel)
        reference = profile.ref_prog and functools.partial(profile.ref_prog, *self._inputs_for(kernel))
        ref_latency = (
            do_bench(reference, profile.warmup, profile.rep, backend=profile.backend) if reference else None
        )
        kernel.update_tuner_result(timed[best], configs[best], ref_latency)
        return AutotuneResult(
            timed[best], configs[best], ref_latency, kernel.source, kernel.prim_func, kernel
        )

    def _key(self, kernels: Sequence[JITKernel | Exception]) -> str:
        sources = [
            kernel.source + kernel.host_source if isinstance(kernel, JITKernel) else "" for kernel in kernels
        ]
        given = get_autotune_inputs() or list((self._passed or {}).values())
        shapes = [view_of(value).shape for value in given if is_tensor(value)]
        digest = hashlib.blake2b("\0".join(sources).encode()).hexdigest()
        return json.dumps([RECORD_FORMAT, model_of(_native.Device.automatic()), digest, shapes])

    def _try_all(
        self, configs: Sequence[Config], kernels: Sequence[JITKernel | Exception], indices: Collection[int]
    ) -> tuple[dict[int, float], list[Exception]]:
        timed, errors = {}, []
        for done, index in enumerate(indices, 1):
            try:
                if isinstance(kernel := kernels[index], Exception):
                    raise kernel
                timed[index] = self._try(kernel)
                trial = Trial(configs[index], timed[index] * 1e3)
            except _ReferenceFailed as failure:
                cause = failure.__cause__
                raise Error(f"the ref_prog of '{self._name}' fails with {cause!r}") from cause
            except Exception as error:
                errors.append(error)
                problem = error.diagnostics[0].message if isinstance(error, Error) else str(error)
                trial = Trial(configs[index], problem=problem or type(error).__name__)
            if logging.getLogger("tilelang").level <= logging.INFO:
                print_progress(self._name, done, len(indices), trial)
            if timed and not _native.gpu_count():  # The simulator's times would say nothing.
                break
        return timed, errors

    def _try(self, kernel: JITKernel) -> float:
        """Checks it, and gives its milliseconds."""
        profile, inputs, profiler = self._profile, self._inputs_for(kernel), kernel.get_profiler()
        if profile.ref_prog and not profile.skip_check:
            reference = functools.partial(_call_reference, profile.ref_prog)
            if profile.manual_check_prog:
                profiler.manual_assert_close(reference, inputs, profile.manual_check_prog)
            else:
                profiler.assert_allclose(
                    reference, inputs, profile.atol, profile.rtol, profile.max_mismatched_ratio
                )
        places = [view_of(value).place for value in inputs if is_tensor(value)]
        if places and not on_host(places[0]) and all(value is not None for value in inputs):
            return kernel.kernel.specialize(*inputs).measure(*inputs) / 1e3
        return float(profiler.do_bench(warmup=profile.warmup, rep=profile.rep, input_tensors=inputs))

    def _inputs_for(self, kernel: JITKernel) -> list[Any]:
        """The inputs for a trial. Those that the kernel writes are copies, so all trials start alike."""
        parameters, profiler = kernel.signature.inputs, kernel.get_profiler(self._profile.supply_type)
        if (inputs := get_autotune_inputs()) is None:
            if self._passed and not self._profile.supply_prog:
                inputs = [self._passed[parameter.name] for parameter in parameters]
            else:
                if self._supplied[0] != (wanted := profiler._get_params()):
                    supply = self._profile.supply_prog
                    self._supplied = wanted, list(supply(wanted)) if supply else profiler._get_inputs()
                inputs = self._supplied[1]
        if len(inputs) != len(parameters):
            names = ", ".join(parameter.name for parameter in parameters)
            raise Error(f"the tuner got {len(inputs)} inputs, but '{self._name}' takes {names}")
        return [
            _copy_of(value) if one.written else value for one, value in zip(parameters, inputs, strict=True)
        ]


def _itself(kernel: JITKernel) -> JITKernel:
    return kernel


def _copy_of(tensor: Any) -> Any:
    return tensor.detach().clone() if hasattr(tensor, "clone") else tensor.copy()
