"""`tlc.compile`, and Python functions as kernels."""

import contextlib
import functools
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import FrameType, FunctionType
from typing import Any, overload

from tlc import _native
from tlc._frontend.capture import Capture, definition_of
from tlc._frontend.defines import Defines, defines_of, watches_of, with_modules
from tlc._frontend.definitions import Definition
from tlc._frontend.sources import Source, source_of_path, source_of_text
from tlc._frontend.symbols import LANGUAGE, PACKAGE
from tlc._runtime.kernel import Kernel, Options
from tlc._runtime.program import Program
from tlc._runtime.shortcuts import Call, Shortcuts
from tlc._runtime.tensors import Input, input_of, is_tensor, view_of
from tlc._runtime.traceable import is_for_xla, is_traced, jax_call, key_for, traced_call
from tlc._runtime.warning import Warner
from tlc.reports import Error

LAUNCHES = frozenset(("Kernel", "ClusterKernel"))  # The words that open a kernel's body.

Function = Callable[..., Any]


class JitFunction(Shortcuts):
    """A kernel function that compiles when it is called, once for each choice of compile-time values."""

    def __init__(self, definition: Definition, options: Options, warn: Warner | None = None) -> None:
        super().__init__()
        self._trace_key = key_for(self)
        functools.update_wrapper(self, definition.function)
        self.definition = definition
        self.function = definition.function
        self.options = options
        self.warn = warn or Warner()
        self._signature = inspect.signature(self.function)
        self._capture: Capture | None = None
        self._kernels: dict[tuple[Source, Defines], Kernel] = {}
        self._by_options = {options: self}
        self._scalars: frozenset[str] = frozenset()  # The parameters that proved to be run-time scalars.

    def with_options(
        self,
        *,
        target: str | None = None,
        fast_math: bool | None = None,
        prefer: str | None = None,
        differentiable: bool | None = None,
    ) -> "JitFunction":
        """The same function under other options. It is remembered, with all that it has compiled."""
        options = self.options.updated(target, fast_math, prefer, differentiable)
        if options not in self._by_options:
            self._by_options[options] = self._copy_with(options)
        return self._by_options[options]

    def _copy_with(self, options: Options) -> "JitFunction":
        return JitFunction(self.definition, options, self.warn)

    @property
    def capture(self) -> Capture:
        """The function with the present values of all that it refers to."""
        if self._capture is None or not self._capture.watches.hold():
            self._capture = Capture(self.definition)
            self._restart(self._capture.watches)
        return self._capture

    def _call_anew(self, /, *arguments: object, **keywords: object) -> Any:
        """Compiles and launches. A factory takes no tensors, and instead returns a `Kernel` that does."""
        if is_traced():
            return traced_call(self._trace_key, arguments, keywords)
        given = [*arguments, *keywords.values()]
        if is_for_xla(given) and (result := jax_call(self, arguments, keywords)) is not NotImplemented:
            return result
        call, values = self.bind(arguments, keywords)
        if self.is_factory_call(call, values):
            return self.kernel(values).compile_if_possible()
        program, inputs, result = self.launch(values, call.out)
        self._learn(call, program, inputs, self.watches(values, program))
        return result

    def is_factory_call(self, call: Call, values: Mapping[str, object]) -> bool:
        has_tensors = call.out is not None or any(map(is_tensor, values.values()))
        return not has_tensors and LAUNCHES.isdisjoint(self.function.__code__.co_names)

    def launch(self, values: Mapping[str, object], out: object) -> tuple[Program, list[object], Any]:
        """Gives the program, its inputs in order, and its result."""
        program, views = self._prepare(values)
        inputs = [self.value(values, parameter.name) for parameter in program.signature.inputs]
        return program, inputs, program.launch(inputs, views, out)

    def program_for(self, values: Mapping[str, object]) -> Program:
        return self._prepare(values)[0]

    def _prepare(self, values: Mapping[str, object]) -> tuple[Program, list[Input]]:
        tensors = {name: view_of(value, f"'{name}'") for name, value in values.items() if is_tensor(value)}

        def inputs_for(program: Program) -> list[Input]:
            names = (parameter.name for parameter in program.signature.inputs)
            return [tensors.get(name) or input_of(self.value(values, name), f"'{name}'") for name in names]

        constants = {name: value for name, value in values.items() if name not in tensors}
        program = self._select(tensors, constants, inputs_for)
        names = [parameter.name for parameter in program.signature.inputs]
        if unused := tensors.keys() - names:
            raise Error(f"'{self.definition.name}' takes no tensor named '{min(unused)}'")
        return program, inputs_for(program)

    def bind(
        self, arguments: tuple[object, ...], keywords: dict[str, object]
    ) -> tuple[Call, dict[str, object]]:
        """Keywords that name no parameter are kept: they may define a size or a module's constant."""
        names = list(self._signature.parameters)
        if len(arguments) > len(names):
            raise Error(
                f"'{self.definition.name}' takes at most {len(names)} arguments, not {len(arguments)}"
            )
        values = dict(zip(names, arguments, strict=False))
        if twice := values.keys() & keywords.keys():
            raise Error(f"'{self.definition.name}' got two values for '{min(twice)}'")
        values |= keywords
        # A tuple that holds tensors stands for a parameter for each of its items.
        for name, value in list(values.items()):
            if isinstance(value, tuple | list) and any(map(is_tensor, value)) and name != "out":
                values |= {f"{name}_{index}": item for index, item in enumerate(value)}
                del values[name]
        return Call(arguments, keywords, names, None if "out" in names else values.pop("out", None)), values

    def value(self, values: Mapping[str, object], name: str) -> object:
        """The argument for one of a program's inputs: as given, an item of a tuple, or the default."""
        if name in values:
            return values[name]
        whole, _, index = name.rpartition("_")
        if whole in self._signature.parameters and index.isdigit() and name not in self._signature.parameters:
            items = values.get(whole)
            if not isinstance(items, tuple | list) or int(index) >= len(items):
                raise Error(f"'{self.definition.name}' is missing item {index} of its argument '{whole}'")
            return items[int(index)]
        parameter = self._signature.parameters.get(name)
        if parameter is None:
            raise Error(f"'{self.definition.name}' is a factory: pass tensors to the kernel that it returns")
        if parameter.default is parameter.empty:
            raise Error(f"'{self.definition.name}' is missing its argument '{name}'")
        return parameter.default

    def kernel(self, constants: Mapping[str, object]) -> Kernel:
        key = source, defines = self.capture.source, defines_of(constants)
        # Equal functions share a kernel only once it has compiled, so that errors name the caller's own line.
        if key not in self._kernels or not self._kernels[key].has_program:
            self._kernels[key] = Kernel(with_modules(source, constants), self.options, defines, self.warn)
        return self._kernels[key]

    def watches(self, values: Mapping[str, object], program: Program) -> list[_native.Watches]:
        """Watches all that the compile-time values refer to, so that a change ends the call's shortcut."""
        launched = {parameter.name for parameter in program.signature.inputs}
        return watches_of({name: value for name, value in values.items() if name not in launched})

    def _select(
        self,
        tensors: Mapping[str, _native.Tensor],
        constants: Mapping[str, object],
        inputs_for: Callable[[Program], list[Input]],
    ) -> Program:
        """Finds or compiles the program for a call.

        Only the compiler knows which numbers are run-time scalars, so a first call passes all as defines.
        Later calls leave those out, and so share one program whatever the scalars' values.
        """

        def without(names: frozenset[str]) -> dict[str, object]:
            return {name: value for name, value in constants.items() if name not in names}

        withheld = self._scalars & constants.keys()
        kernel = self.kernel(without(withheld))
        program = kernel.select(tensors, [], inputs_for)
        scalars = frozenset(p.name for p in program.signature.inputs if p.kind == "scalar")
        if not withheld <= scalars:
            return self.kernel(constants).select(tensors, [], inputs_for)
        if not scalars <= self._scalars:
            self._scalars |= scalars
            self._kernels.setdefault((self.capture.source, defines_of(without(scalars))), kernel)
        return program


def _pin(definition: Definition, values: Mapping[str, object], unless: tuple[str, ...] = ()) -> None:
    definition.pinned |= {
        name: values[name] for name in definition.outer_names if name in values and name not in unless
    }


class PrimFunc:
    """A function marked `@T.prim_func`. As in TileLang, it sees names as they are where it is defined."""

    def __init__(self, function: Function, definer: FrameType) -> None:
        functools.update_wrapper(self, function)
        self.definition = Definition(_definition_of(function).function, LANGUAGE.prim_func)
        plain = self.definition.function
        _pin(self.definition, {**definer.f_globals, **definer.f_locals}, unless=plain.__code__.co_freevars)
        for name, cell in zip(plain.__code__.co_freevars, plain.__closure__ or (), strict=True):
            # An enclosing variable that has no value yet is looked up when the kernel compiles.
            with contextlib.suppress(ValueError):
                _pin(self.definition, {name: cell.cell_contents})

    @functools.cached_property
    def _kernel(self) -> Kernel:
        return compile(self)

    def __call__(self, *values: object, out: object = None) -> Any:
        return self._kernel(*values, out=out)


@overload
def jit(function: Function, /) -> JitFunction: ...
@overload
def jit(**keywords: Any) -> Callable[[Function], JitFunction]: ...
def jit(function: Function | None = None, /, **keywords: Any) -> Any:
    """Marks a kernel. The compiler reads keywords such as `out_idx` from the file's text."""
    mark = marker(keywords, sys._getframe(1))
    return mark if function is None else mark(function)


def marker(keywords: Mapping[str, Any], definer: FrameType) -> Callable[[Function], JitFunction]:
    """The decorator that `jit(**keywords)` gives, when it is written in the frame `definer`."""
    options = Options().updated(*map(keywords.get, ("target", "fast_math", "prefer", "differentiable")))
    # No closure holds a local that only the kernel's annotations mention.
    around = dict(definer.f_locals) if definer.f_code.co_flags & inspect.CO_OPTIMIZED else {}

    def mark(function: Function) -> JitFunction:
        inner = _definition_of(function)
        definition = Definition(inner.function, PACKAGE.jit(**keywords))
        definition.pinned |= inner.pinned
        if inner.function.__code__ in definer.f_code.co_consts and around:
            _pin(definition, around, unless=inner.function.__code__.co_freevars)
        return JitFunction(definition, options)

    return mark


def _definition_of(function: object) -> Definition:
    definition = definition_of(function)
    if definition is None or definition.function.__name__ == "<lambda>":
        given = "a lambda" if isinstance(function, FunctionType) else type(function).__name__
        raise Error(f"a kernel is given as source text, a path or a function, not as {given}")
    return definition


def compile(
    source: str | os.PathLike[str] | Function,
    *,
    target: str | None = None,
    defines: Mapping[str, object] | None = None,
    kernel: str | None = None,
    fast_math: bool | None = None,
    prefer: str | None = None,
    differentiable: bool | None = None,
) -> Kernel:
    """Compiles source text, a file or a function. A string of one line is a path.

    A kernel whose `T.const` sizes are not all in `defines` is specialised when it is called.
    """
    if not isinstance(kernel, str | None):
        raise Error(f"'kernel' must be a string, not {kernel!r}")
    defines = defines or {}
    if not isinstance(defines, Mapping) or not all(isinstance(name, str) for name in defines):
        raise Error(f"'defines' must be a dict from names to values, not {defines!r}")
    options = Options()
    match source:
        case str() if "\n" in source:
            found = source_of_text(source)
        case str() | os.PathLike():
            found = source_of_path(source)
        case JitFunction():
            found, options = source.capture.source, source.options
        case _:
            found = Capture(_definition_of(source)).source
    found = with_modules(replace(found, kernel=kernel or found.kernel), defines)
    return Kernel(
        found, options.updated(target, fast_math, prefer, differentiable), defines_of(defines)
    ).compile_if_possible()
