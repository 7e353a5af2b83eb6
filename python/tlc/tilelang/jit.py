"""`tilelang.jit` and `tilelang.compile`, and the kernels that they give."""

import contextlib
import functools
import inspect
import operator
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import FrameType
from typing import Any

from tlc import _native
from tlc._frontend.symbols import DType, Symbol
from tlc._runtime import functions
from tlc._runtime.frameworks import HOST
from tlc._runtime.functions import LAUNCHES, Function, JitFunction, PrimFunc
from tlc._runtime.kernel import Kernel
from tlc._runtime.program import Program, Reporting
from tlc._runtime.tensors import input_of, is_tensor, view_of
from tlc.reports import Error
from tlc.tilelang._device import get_current_device
from tlc.tilelang._settings import jit_keywords
from tlc.tilelang._tensors import KernelParam, TensorSupplyType
from tlc.tilelang.profiler import Profiler

__all__ = ["JITImpl", "JITKernel", "compile", "jit", "par_compile"]


class JITKernel(Reporting):
    """Is called with its inputs in order. It has the reports of a `tlc.Kernel` too."""

    # Of a kernel that the tuner chose. Times are milliseconds.
    latency: float | None = None
    ref_latency: float | None = None
    config: Mapping[str, object] | None = None

    def __init__(
        self, func: PrimFunc | Kernel, out_idx: object = None, *options: Any, **keywords: Any
    ) -> None:
        self.prim_func, self._out_idx = func, out_idx
        if not isinstance(func, Kernel | PrimFunc):
            raise Error(
                f"a kernel is made of a function that is marked @T.prim_func, not of {type(func).__name__}"
            )
        self.kernel = (
            func
            if isinstance(func, Kernel)
            else functions.compile(functions.jit(func, **jit_keywords(out_idx, *options, **keywords)))
        )

    def _shown(self) -> _native.Program:
        return self.kernel._shown()

    def __call__(self, *values: object) -> Any:
        try:
            results = self._launch(values)
        except Error:  # Nothing has been launched.
            adapted = self._adapted(values)
            if all(map(operator.is_, adapted, values)):
                raise
            results = self._launch(adapted)
        return list(results) if isinstance(results, tuple) else results

    def _launch(self, values: tuple[object, ...]) -> Any:
        if any(map(is_tensor, values)) or not self.signature.outputs:
            return self.kernel(*values)
        import torch  # No tensor says where the outputs belong.

        types = self._shown().infer_outputs([input_of(value, "an argument") for value in values])
        dtypes = [KernelParam.of(output).torch_dtype() for output in self.signature.outputs]
        pairs = zip(types, dtypes, strict=True)
        made = [torch.empty(one.shape, dtype=dtype, device=get_current_device()) for one, dtype in pairs]
        return self.kernel(*values, out=made)

    def _adapted(self, values: tuple[Any, ...]) -> tuple[object, ...]:
        """None may stand for a tensor that the kernel does not touch, and bools and bytes for each other."""
        torch = sys.modules.get("torch")
        if torch is None or not self.kernel.has_program:
            return values
        pairs = list(zip(self.signature.inputs, values, strict=False))
        sizes = {
            name: extent
            for parameter, value in pairs
            if is_tensor(value)
            for name, extent in zip(parameter.shape, value.shape, strict=False)
        }
        sizes = dict.fromkeys(self.signature.sizes, 1) | sizes
        device = next((value.device for value in values if is_tensor(value)), None) or get_current_device()
        filled = list(values)
        for index, (parameter, value) in enumerate(pairs):
            if value is None and parameter.kind == "tensor" and not parameter.read and not parameter.written:
                param = KernelParam.of(parameter, sizes)
                filled[index] = torch.empty(param.shape, dtype=param.torch_dtype(), device=device)
            elif isinstance(value, torch.Tensor):
                wanted, given = DType(parameter.dtype), DType(value.dtype)
                if {wanted, given} in ({"bool", "int8"}, {"bool", "uint8"}):
                    filled[index] = (
                        value.view(wanted.as_torch()) if given == "bool" or parameter.written else value != 0
                    )
        return tuple(filled)

    @property
    def out_idx(self) -> list[int]:
        """The positions of the outputs among `params`."""
        inputs, outputs = len(self.signature.inputs), len(self.signature.outputs)
        given = [self._out_idx] if isinstance(self._out_idx, int) else self._out_idx
        if isinstance(given, list | tuple) and len(given) == outputs:
            return [index % (inputs + outputs) for index in given]
        return list(range(inputs, inputs + outputs))

    @property
    def params(self) -> list[KernelParam]:
        parameters = list(self.signature.inputs)
        for index, output in zip(sorted(self.out_idx), self.signature.outputs, strict=True):
            parameters.insert(index, output)
        return list(map(KernelParam.of, parameters))

    @property
    def torch_function(self) -> "JITKernel":
        return self

    adapter = artifact = torch_function

    def get_profiler(self, tensor_supply_type: TensorSupplyType = TensorSupplyType.Auto) -> Profiler:
        return Profiler(self, tensor_supply_type)

    def run_once(self, func: Function | None = None) -> Any:
        return self.get_profiler().run_once(func)

    def get_kernel_source(self, kernel_only: bool = True) -> str:
        return self.source

    def get_host_source(self) -> str:
        """The manifest, which takes the place of host code."""
        return self._shown().manifest()

    kernel_source, host_source = property(get_kernel_source), property(get_host_source)

    def show_source(self, which: str = "kernel") -> None:
        texts = {"kernel": [self.source], "host": [self.host_source], "both": [self.source, self.host_source]}
        print(*texts[which], sep="\n")

    def print_source_code(self, which: str = "kernel", file: str | None = None) -> None:
        return self.export_sources(file) if file else self.show_source(which)

    def export_sources(self, kernel_path: str | None = None, host_path: str | None = None) -> None:
        for path, text in (kernel_path, self.source), (host_path, self.host_source):
            if path:
                _write(path, text)

    def export_library(self, kernel_file: str) -> None:
        """Writes a saved program, which `tlc.load` opens."""
        self.save(kernel_file)

    def show_ptx(self) -> None:
        print(self.ptx)

    def export_ptx(self, path: str) -> None:
        _write(path, self.ptx)

    def show_sass(self) -> None:
        print(self._sass())

    def export_sass(self, path: str) -> None:
        _write(path, self._sass())

    def _sass(self) -> str:
        with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
            Path(file.name).write_bytes(self.binary)
            try:
                return subprocess.check_output(["nvdisasm", file.name], text=True)
            except FileNotFoundError:
                raise Error("SASS needs the CUDA toolkit's nvdisasm on PATH") from None

    @property
    def n_regs(self) -> int:
        return max(kernel.registers for kernel in self.resources.kernels)

    @property
    def n_spills(self) -> int:
        return max(kernel.spill_store_bytes for kernel in self.resources.kernels) // 4

    def update_tuner_result(
        self, latency: float, config: Mapping[str, object], ref_latency: float | None
    ) -> "JITKernel":
        self.latency, self.config, self.ref_latency = latency, config, ref_latency
        return self

    def get_tuner_result(self) -> dict[str, object]:
        if self.latency is None:
            raise Error("this kernel has not been tuned")
        return {"latency": self.latency, "config": self.config, "ref_latency": self.ref_latency}


def _write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8")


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
    """Of a tensor, or of a `T.Tensor(shape, dtype)` that stands for one."""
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
