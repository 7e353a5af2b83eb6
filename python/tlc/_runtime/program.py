"""One compiled program: its reports, and its launch."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from tlc import _native
from tlc._runtime.frameworks import on_host
from tlc._runtime.options import current_options
from tlc._runtime.results import as_list, as_result
from tlc._runtime.tensors import Home, Input, input_of, place_of, view_of
from tlc._runtime.trace import Trace
from tlc._runtime.traceable import autograd_call, needs_autograd
from tlc.reports import Diagnostic, Error, Launch, LoopSchedule, Resources, Signature


@dataclass(frozen=True)
class Gradient:
    """Asks for a kernel's gradient, as `tlc::GradientOptions` does."""

    wrt: tuple[str, ...] = ()
    deterministic: bool = False
    part: Literal["whole", "forward", "backward"] = "whole"


class Reporting(ABC):
    """The reports that kernels and programs share. `_reported` gives the program that they describe."""

    @abstractmethod
    def _reported(self) -> _native.Program: ...

    @property
    def target(self) -> str:
        return self._reported().target()

    @property
    def signature(self) -> Signature:
        return self._reported().signature()

    @property
    def source(self) -> str:
        """The CUDA text."""
        return self._reported().source()

    @property
    def manifest(self) -> dict[str, Any]:
        """All that a launch needs: the signature, what the variant assumes, grids and arguments."""
        return dict(json.loads(self._reported().manifest()))

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """Warnings and remarks."""
        return self._reported().diagnostics()

    @property
    def launches(self) -> tuple[Launch, ...]:
        return self._reported().kernels()

    @property
    def schedules(self) -> tuple[LoopSchedule, ...]:
        """What the compiler predicts of each pipelined loop."""
        return self._reported().schedules()

    @property
    def ptx(self) -> str:
        """Needs NVRTC and no GPU, like `binary` and `resources`. For AMD's targets, those two need hipRTC."""
        return self._reported().ptx()

    @property
    def binary(self) -> bytes:
        return self._reported().binary()

    @property
    def resources(self) -> Resources:
        """Registers, spills and ptxas's warnings."""
        return self._reported().resources()

    def ir(self, stage: Literal["input", "tile", "simt"] = "tile") -> str:
        if stage not in _native.Stage.__members__:
            raise Error(f"unknown stage {stage!r}; the stages are {', '.join(_native.Stage.__members__)}")
        return self._reported().ir(_native.Stage[stage])

    def with_stamps(self) -> "Program":
        """The same program, with the source, binary and resources that `tlc.record_traces` runs."""
        return Program(self._reported().with_stamps(_native.TRACED_BLOCKS, _native.TRACED_STAMPS))

    def save(self, path: str | os.PathLike[str], *, binaries: bool = True, general: bool = True) -> None:
        """Writes the variants compiled so far, for `tlc.load` or the C++ runtime.

        `binaries` need NVRTC or hipRTC now, and spare it later. The `general` variant takes any arguments.
        """
        self._reported().save(os.fsencode(path), binaries, general)


@lru_cache(maxsize=16)
def _simulated(program: _native.Program, seed: int, sanitize: bool) -> _native.LoadedProgram:
    return program.load(_native.Device.simulator(seed, sanitize))


def _start(
    program: _native.Program | _native.LoadedProgram,
    inputs: Sequence[Input],
    outputs: Sequence[_native.Tensor],
    stream: int,
) -> None:
    if tracing := current_options().tracing:
        tracing.keep(
            Trace(program.trace(inputs, outputs, stream, tracing.blocks, tracing.stamps, tracing.lines))
        )
    else:
        program.launch(inputs, outputs, stream)


def start(
    program: _native.Program, inputs: Sequence[Input], outputs: Sequence[_native.Tensor], home: Home
) -> None:
    """Launches under the current options."""
    options = current_options()
    if options.compare:
        if options.tracing:
            raise Error("a launch cannot be both compared and traced")
        program.compare(inputs, outputs, home.stream(), options.seed, options.sanitize)
    elif on_host(home.place) and (options.seed or options.sanitize):
        _start(_simulated(program, options.seed, options.sanitize), inputs, outputs, 0)
    else:
        _start(program, inputs, outputs, home.stream())
    for observe in options.observers:
        observe(program.variant_for(inputs, outputs))


class Program(Reporting):
    """A kernel, compiled for one choice of its compile-time sizes."""

    # Set for a differentiable kernel. It compiles a part of the gradient, for the same sizes.
    differentiate: "Callable[[Gradient], Program] | None" = None

    def __init__(self, native: _native.Program) -> None:
        self.native = native

    def _reported(self) -> _native.Program:
        return self.native

    @cached_property
    def signature(self) -> Signature:
        return self.native.signature()

    def accepts(self, inputs: Sequence[Input]) -> bool:
        try:
            self.native.infer_outputs(inputs)
        except Error:
            return False
        return True

    def __call__(self, *values: object, out: object = None) -> Any:
        return self.launch(values, inputs_of(values), out)

    def launch(self, values: Sequence[object], inputs: Sequence[Input], out: object) -> Any:
        """`inputs` are the views of `values`."""
        if self.differentiate and needs_autograd(values):
            return autograd_call(self, values, out)
        given = self.given_outputs(out)
        outputs = [view_of(value, "'out'") for value in given]
        home = Home([*values, *given], place_of([*inputs, *outputs]))
        made = self._allocate_outputs(inputs, home) if out is None else []
        outputs += [view_of(value) for value in made]
        self._check_writable(inputs, outputs)

        start(self.native, inputs, outputs, home)
        return self.results([*values, *given, *home.finish(made)])

    def measure(self, *values: object) -> float:
        """The median microseconds of a launch on the GPU, with nothing in L2. It launches many times."""
        inputs = inputs_of(values)
        home = Home(values, place_of(inputs))
        outputs = [view_of(value) for value in self._allocate_outputs(inputs, home)]
        self._check_writable(inputs, outputs)
        return self.native.load(_native.Device.holding(home.place)).measure(inputs, outputs, home.stream())

    def given_outputs(self, out: object) -> list[Any]:
        if out is None:
            return []
        given = as_list(out)
        names = [output.name for output in self.signature.outputs]
        if len(given) != len(names):
            wanted = ", ".join(names) or "none"
            raise Error(
                f"'out' holds {len(given)} tensors, but the outputs of '{self.signature.name}' are: {wanted}"
            )
        return given

    def _allocate_outputs(self, inputs: Sequence[Input], home: Home) -> list[Any]:
        return [home.empty(type.shape, type.dtype) for type in self.native.infer_outputs(inputs)]

    def _check_writable(self, inputs: Sequence[Input], outputs: Sequence[_native.Tensor]) -> None:
        pairs = [
            *zip(self.signature.inputs, inputs, strict=False),
            *zip(self.signature.outputs, outputs, strict=True),
        ]
        for parameter, value in pairs:
            if parameter.written and isinstance(value, _native.Tensor) and not value.writable:
                raise Error(
                    f"'{self.signature.name}' writes '{parameter.name}', but that tensor is read-only or "
                    "immutable; pass one that may change, or let the kernel make it with T.empty"
                )

    def results(self, values: Sequence[object]) -> Any:
        """Picks what a call returns from `values`, which are its inputs and then its outputs."""
        signature = self.signature
        names = [parameter.name for parameter in signature.inputs + signature.outputs]
        return as_result([values[names.index(name)] for name in signature.results])


def load(path: str | os.PathLike[str]) -> Program:
    """Opens what `save` or `tlc compile --emit program` wrote."""
    return Program(_native.load_program(os.fsencode(path)))


def inputs_of(values: Sequence[object]) -> list[Input]:
    return [input_of(value, f"argument {position}") for position, value in enumerate(values, 1)]
