"""`JITKernel`: a compiled kernel, with the methods that TileLang's has."""

import operator
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tlc import _native
from tlc._frontend.symbols import DType
from tlc._runtime import functions
from tlc._runtime.functions import Function, PrimFunc
from tlc._runtime.kernel import Kernel
from tlc._runtime.program import Reporting
from tlc._runtime.tensors import input_of, is_tensor
from tlc.reports import Error
from tlc.tilelang._device import get_current_device
from tlc.tilelang._settings import jit_keywords
from tlc.tilelang._tensors import KernelParam, TensorSupplyType
from tlc.tilelang.profiler import Profiler


class JITKernel(Reporting):
    """Is called with its inputs in order. It has the reports of a `tlc.Kernel` too."""

    # The tuner sets these on the kernel that it chose. Times are milliseconds.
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

    def _reported(self) -> _native.Program:
        return self.kernel._reported()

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

        types = self._reported().infer_outputs([input_of(value, "an argument") for value in values])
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
        return self._reported().manifest()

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
