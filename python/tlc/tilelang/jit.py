"""`tilelang.jit` and `tilelang.compile`, and compiling many kernels at once."""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any

from tlc import _native
from tlc._frontend.symbols import Symbol
from tlc._runtime import functions
from tlc._runtime.frameworks import HOST
from tlc._runtime.functions import LAUNCHES, Function, JitFunction, PrimFunc
from tlc._runtime.program import Program
from tlc._runtime.tensors import is_tensor, view_of
from tlc.reports import Error
from tlc.tilelang._kernel import JITKernel
from tlc.tilelang._settings import jit_keywords

__all__ = ["JITImpl", "JITKernel", "compile", "jit", "par_compile"]


def compile(func: PrimFunc, out_idx: object = None, *options: Any, **keywords: Any) -> JITKernel:
    """Also takes the other parameters of `jit_keywords`, such as `target` and `pass_configs`."""
    return JITKernel(func, out_idx, *options, **keywords)


def lower(func_or_mod: PrimFunc, target: object = "auto", *ignored: object, **others: object) -> JITKernel:
    """Its `kernel_source` and `params` are what scripts read."""
    return JITKernel(func_or_mod, target=target)


def compile_all(
    makers: Iterable[Callable[[], JITKernel]], workers: int | None = None, with_binaries: bool = True
) -> list[JITKernel | Exception]:
    """Makes kernels, and with a GPU their binaries, side by side."""

    def attempt(make: Callable[[], JITKernel]) -> JITKernel | Exception:
        try:
            kernel = make()
            if with_binaries and _native.gpu_count() and kernel.kernel.has_program:
                _ = kernel.binary
        except Exception as error:
            return error
        return kernel

    with ThreadPoolExecutor(workers or len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(attempt, makers))


def _kernels_of(results: list[JITKernel | Exception], ignore_error: bool) -> list[JITKernel | None]:
    for result in results:
        if isinstance(result, Exception) and not ignore_error:
            raise result
    return [None if isinstance(result, Exception) else result for result in results]


def par_compile(
    funcs: Iterable[PrimFunc],
    *options: Any,
    num_workers: int | None = None,
    ignore_error: bool = False,
    executor: str = "thread",
    **keywords: Any,
) -> list[JITKernel | None]:
    makers = [functools.partial(JITKernel, func, *options, **keywords) for func in funcs]
    return _kernels_of(compile_all(makers, num_workers), ignore_error)


def key_of(value: object) -> Hashable:
    """Equal for arguments that give the same kernel."""
    if isinstance(value, tuple | list):
        return type(value), *map(key_of, value)
    if isinstance(value, Mapping):
        return frozenset((name, key_of(item)) for name, item in value.items())
    if is_tensor(value):
        view = view_of(value)
        return view.dtype, view.shape, view.strides, view.place
    if isinstance(value, Symbol) or not isinstance(value, Hashable):
        return type(value).__name__, repr(value)
    return type(value), value


class JITImpl:
    """What `@jit` gives. A function with a `T.Kernel` of its own launches; a factory returns its kernel."""

    def __init__(self, func: Function, keywords: dict[str, Any], definer: FrameType) -> None:
        functools.update_wrapper(self, func)
        self.func, self.signature, self._keywords = func, inspect.signature(func), keywords
        self.out_idx = keywords.get("out_idx")
        self._mark = functions.marker(jit_keywords(**keywords), definer)
        self._names = set(getattr(getattr(func, "__code__", None), "co_names", ()))
        self._kernels: dict[Hashable, JITKernel] = {}
        if self._names & LAUNCHES:
            _ = self._function  # Its text is read now, since the file may be edited later.

    @functools.cached_property
    def _function(self) -> JitFunction:
        return self._mark(self.func)

    def launches(self, arguments: tuple[object, ...], keywords: Mapping[str, object]) -> bool:
        if isinstance(self.func, PrimFunc) or "prim_func" in self._names:
            return False
        return bool(self._names & {*LAUNCHES, "const"}) or any(
            map(is_tensor, (*arguments, *keywords.values()))
        )

    def __call__(self, /, *arguments: object, **keywords: object) -> Any:
        if self.launches(arguments, keywords):
            return self._function(*arguments, **keywords)
        if isinstance(self.func, PrimFunc) and arguments:
            return self.compile()(*arguments)
        return self.compile(*arguments, **keywords)

    def compile(self, /, *arguments: object, **keywords: object) -> JITKernel:
        """The kernel for a call. For one that launches, sizes by name may stand for its tensors."""
        if self.launches(arguments, keywords):
            return self._specialize(arguments, keywords)
        key = key_of((arguments, keywords))
        if key not in self._kernels:
            self._kernels[key] = self._produce(arguments, keywords)
        return self._kernels[key]

    def _produce(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> JITKernel:
        """Python runs the factory, as in TileLang, so it may use any package."""
        try:
            return JITKernel(self.get_tir(*arguments, **keywords), **self._keywords)
        except (Error, TypeError):
            # It may also compute with the language's own values, which only the compiler can do.
            with contextlib.suppress(Error):
                return self._specialize(arguments, keywords)
            raise

    def _specialize(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> JITKernel:
        _, values = self._function.bind(arguments, keywords)
        tensors = {name: tensor for name, value in values.items() if (tensor := _tensor_of(value, name))}
        kernel = self._function.kernel({name: values[name] for name in values if name not in tensors})

        def inputs_for(program: Program) -> list[Any]:
            return [tensors.get(parameter.name, 0) for parameter in program.signature.inputs]

        if tensors:
            kernel.select(tensors, [], inputs_for)
        return JITKernel(kernel.compile_if_possible(), self.out_idx)

    def get_tir(self, /, *arguments: object, **keywords: object) -> Any:
        """What a factory returns."""
        if self.launches(arguments, keywords):
            return self._specialize(arguments, keywords).kernel
        return self.func if isinstance(self.func, PrimFunc) else self.func(*arguments, **keywords)

    def get_kernel_source(self, /, *arguments: object, **keywords: object) -> str:
        return self.compile(*arguments, **keywords).source

    def par_compile(
        self,
        configs: Iterable[Mapping[str, object] | tuple[object, ...]],
        num_workers: int | None = None,
        ignore_error: bool = False,
        executor: str = "thread",
    ) -> list[JITKernel | None]:
        makers = [
            functools.partial(self.compile, **config)
            if isinstance(config, Mapping)
            else functools.partial(self.compile, *config)
            for config in configs
        ]
        return _kernels_of(compile_all(makers, num_workers), ignore_error)


def _tensor_of(value: object, name: str) -> _native.Tensor | None:
    """The view of a tensor, or of a `T.Tensor(shape, dtype)` that stands for one; else None."""
    if is_tensor(value):
        return view_of(value, f"'{name}'")
    if isinstance(value, Symbol) and repr(value).startswith("T.Tensor("):
        shape, dtype, *_ = *value._operands[1:], "float32"
        if isinstance(shape, tuple | list) and all(isinstance(extent, int) for extent in shape):
            return _native.Tensor(0, shape, (), str(dtype), HOST)
    return None


def jit(func: Function | None = None, **keywords: Any) -> Any:
    """Takes the keywords of `compile`."""
    jit_keywords(**keywords)
    if func is None:
        return lambda function: JITImpl(function, keywords, sys._getframe(1))
    return JITImpl(func, keywords, sys._getframe(1))
