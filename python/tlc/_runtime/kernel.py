"""A kernel with its options, which compiles a program for each set of compile-time sizes that it meets."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from tlc import _native
from tlc._frontend.defines import Defines
from tlc._frontend.sources import Source
from tlc._runtime.cotangents import complete, cotangent_names, wrong_count
from tlc._runtime.frameworks import HOST, Place, on_host
from tlc._runtime.program import Gradient, Program, Reporting, inputs_of
from tlc._runtime.shortcuts import Call, Shortcuts
from tlc._runtime.tensors import Input, is_tensor, place_of, view_of
from tlc._runtime.traceable import is_for_xla, is_traced, jax_call, key_for, traced_call, untraced
from tlc._runtime.warning import Warner
from tlc.reports import Error

# Dynamic sizes let one program meet any number of shapes, so the quick index of them is bounded.
REMEMBERED_SHAPES = 4096


@dataclass(frozen=True)
class Options:
    target: str | None = None
    fast_math: bool = False
    prefer: str | None = None
    multiprocessors: int = 0
    differentiable: bool = False
    gradient: Gradient | None = None

    def updated(
        self,
        target: str | None,
        fast_math: bool | None,
        prefer: str | None,
        differentiable: bool | None = None,
    ) -> "Options":
        for name, value in ("target", target), ("prefer", prefer):
            if not isinstance(value, str | None):
                raise Error(f"'{name}' must be a string, not {value!r}")
        fast_math = self.fast_math if fast_math is None else bool(fast_math)
        differentiable = self.differentiable if differentiable is None else bool(differentiable)
        if differentiable and self.gradient:
            raise Error("a gradient cannot be differentiated again")
        return Options(
            target or self.target, fast_math, prefer or self.prefer, 0, differentiable, self.gradient
        )

    def of_gradient(self, gradient: Gradient) -> "Options":
        if self.gradient:
            raise Error("a gradient cannot be differentiated again")
        return replace(self, differentiable=False, gradient=gradient)

    def for_place(self, place: Place) -> "Options":
        """Fills in the count of multiprocessors, and any missing target, from the GPU at that place."""
        if on_host(place):
            return self
        device = _native.Device.holding(place)
        return replace(
            self, target=self.target or device.default_target(), multiprocessors=device.multiprocessors()
        )


def needs_arguments(error: Error) -> bool:
    notes = (note for diagnostic in error.diagnostics for note in diagnostic.notes)
    return any(note.message == _native.NEEDS_ARGUMENTS for note in notes)


def compile_program(
    source: Source,
    options: Options,
    defines: Defines,
    named: Mapping[str, _native.Tensor],
    positional: Sequence[_native.Tensor],
    warn: Warner | None = None,
) -> Program:
    native = _native.CompileOptions()
    native.kernel = source.kernel
    native.defines = dict(defines)
    native.target = options.target or ""
    native.fast_math = options.fast_math
    native.prefer = options.prefer or ""
    native.multiprocessors = options.multiprocessors
    if gradient := options.gradient:
        native.differentiate(gradient.wrt, gradient.deterministic, _native.GradientPart[gradient.part])
    for name, module in source.modules:
        native.add_module(name, module.text, os.fsencode(module.file_name))
    file_name = os.fsencode(source.file_name)
    program = Program(_native.compile(source.text, file_name, native, named, positional, warn))
    if options.differentiable:
        types = (
            {name: _without_memory(tensor) for name, tensor in named.items()},
            list(map(_without_memory, positional)),
        )
        program.differentiate = cache(
            lambda part: compile_program(source, options.of_gradient(part), defines, *types, warn)
        )
    return program


def _without_memory(tensor: _native.Tensor) -> _native.Tensor:
    """A tensor of the same shape and dtype, which keeps no memory alive."""
    return _native.Tensor(0, tensor.shape, (), tensor.dtype, tensor.place)


class Kernel(Reporting):
    """What `tlc.compile` returns. Its reports are of the program that the latest call used."""

    def __init__(
        self, source: Source, options: Options, defines: Defines, warn: Warner | None = None
    ) -> None:
        self._source = source
        self._options = options
        self._defines = defines
        self._warn = warn or Warner()
        self._only_program: Program | None = None  # Set if no tensor is needed to compile it.
        self._shortcuts = Shortcuts()  # It also knows the latest program.
        self._trace_key = key_for(self)
        self._by_shapes: dict[Hashable, Program] = {}
        self._by_dtypes: dict[Hashable, list[Program]] = {}
        # If this is a gradient: the kernel that it differentiates.
        self._original = options.gradient and Kernel(source, replace(options, gradient=None), defines, warn)

    def gradient(self, gradient: Gradient) -> "Kernel":
        options = self._options.of_gradient(gradient)
        return Kernel(self._source, options, self._defines, self._warn).compile_if_possible()

    @property
    def program(self) -> Program:
        """The program of the latest call.

        Before any call, it binds open `T.const` sizes at launch. It is an error if no program can.
        """
        program: Program | None = self._shortcuts._latest
        if program is None:
            program = self._shortcuts._latest = self._compile(HOST, {}, [])
            # A size that is left to the launch may be a `T.const` one, which a call is to fix.
            self._only_program = None if program.signature.sizes else program
        return program

    @property
    def has_program(self) -> bool:
        return self._shortcuts._latest is not None

    def _reported(self) -> _native.Program:
        return self.program._reported()

    def __call__(self, *values: object, out: object = None) -> Any:
        """Launches on the device that holds the tensors. `out` gives the outputs, else they are new."""
        keywords = {} if out is None else {"out": out}
        if is_traced():
            return traced_call(self._trace_key, values, keywords)
        if (result := self._shortcuts._try(values, keywords)) is not NotImplemented:
            return result
        if is_for_xla(values) and (result := jax_call(self, values, keywords)) is not NotImplemented:
            return result
        passed = self.inputs_for(values)
        inputs = inputs_of(passed)
        program = self._for_positional(inputs)
        result = program.launch(passed, inputs, out)
        if len(passed) == len(values):
            names = [parameter.name for parameter in program.signature.inputs]
            self._shortcuts._learn(Call(values, keywords, names, out), program, values)
        return result

    def inputs_for(self, values: Sequence[object]) -> list[object]:
        """What a launch takes. Only a gradient's call may differ: it may leave a cotangent None."""
        if not self._original:
            return list(values)
        views = [untraced(*pair) for pair in enumerate(values)]
        program = self._original.select(
            {},
            [view_of(view) for view in views if is_tensor(view)],
            lambda program: inputs_of(views[: len(program.signature.inputs)]),
        )
        count = len(program.signature.inputs)
        arguments, cotangents = values[:count], values[count:]
        if (names := cotangent_names(program.signature, len(cotangents))) is None:
            raise wrong_count(program.signature, len(cotangents))
        return [*arguments, *complete(program, arguments, dict(zip(names, cotangents, strict=True))).values()]

    def specialize(self, *values: object) -> Program:
        """The program that these arguments need, without a launch."""
        return self._for_positional(inputs_of(self.inputs_for(values)))

    def _for_positional(self, inputs: Sequence[Input]) -> Program:
        tensors = [value for value in inputs if isinstance(value, _native.Tensor)]
        return self.select({}, tensors, lambda _: inputs)

    def select(
        self,
        named: Mapping[str, _native.Tensor],
        positional: Sequence[_native.Tensor],
        inputs_for: Callable[[Program], Sequence[Input]],
    ) -> Program:
        """Finds or compiles the program for some tensors. `inputs_for` puts a call's inputs in its order."""
        tensors = [*named.values(), *positional]
        place = place_of(tensors)
        if self._only_program and place[1] == 0:
            self._shortcuts._latest = self._only_program
            return self._only_program

        dtypes = (place, *named, *(tensor.dtype for tensor in tensors))
        shapes = (dtypes, *(tensor.shape for tensor in tensors))
        program = self._by_shapes.get(shapes)
        if program is None:
            known = self._by_dtypes.setdefault(dtypes, [])
            program = next((p for p in known if p.signature.sizes and p.accepts(inputs_for(p))), None)
            if program is None:
                program = self._compile(place, named, positional)
                known.append(program)
            if len(self._by_shapes) < REMEMBERED_SHAPES or not program.signature.sizes:
                self._by_shapes[shapes] = program
        self._shortcuts._latest = program
        return program

    def _compile(
        self, place: Place, named: Mapping[str, _native.Tensor], positional: Sequence[_native.Tensor]
    ) -> Program:
        options = self._options.for_place(place)
        return compile_program(self._source, options, self._defines, named, positional, self._warn)

    def compile_if_possible(self) -> "Kernel":
        """Raises now every error that no call could mend."""
        try:
            self._reported()
        except Error as error:
            if not needs_arguments(error):
                raise
        return self
