"""Makes an op of the C++ library a Python function. The extension handles the usual call by itself."""

import dataclasses
import functools
import inspect
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any, TypeVar, cast

import numpy as np

from tlc import _native
from tlc._frontend.closures import follow, lift, taking_tensors_last
from tlc._frontend.defines import Define, define_of
from tlc._frontend.symbols import DType, dtype_named_by
from tlc._runtime.frameworks import NUMPY, TORCH, framework_of
from tlc._runtime.options import PLAIN, current_options
from tlc._runtime.program import Program, start
from tlc._runtime.results import as_list
from tlc._runtime.tensors import Home, Input, view_of
from tlc._runtime.traceable import has_jax_tracer, is_for_xla
from tlc._runtime.warning import Warner
from tlc.quantization import Quantized
from tlc.reports import Error

Declaration = TypeVar("Declaration", bound=Callable[..., Any])
NUMBERS = (int, float, int | None, float | None)
FUNCTIONS = "score", "mask", "epilogue"  # These take an op's `extras` last.


def operation(declaration: Declaration) -> Declaration:
    """The declaration gives the op's name, signature and docstring. Its defaults are the library's too."""
    return cast(Declaration, Operation(declaration))


class Operation(_native.Operation):
    __wrapped__: Callable[..., Any]

    def __init__(self, declaration: Callable[..., Any]) -> None:
        parameters = inspect.signature(declaration).parameters.values()
        positional = [
            parameter for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD
        ]
        self._positional = [parameter.name for parameter in positional]
        self._numbers = [parameter.name for parameter in parameters if parameter.annotation in NUMBERS]
        super().__init__(
            declaration.__name__,
            self._positional,
            sum(parameter.default is parameter.empty for parameter in positional),
            self._numbers,
            Quantized,
            current_options,
            PLAIN,
        )
        functools.update_wrapper(self, declaration)
        self._name = declaration.__name__
        self._warn = Warner()

    def programs(self, *arguments: object, **keywords: object) -> list[Program]:
        """Compiles what the same call would launch, and launches nothing."""
        call = self._prepare((), _viewed(self._named(arguments, keywords), []))
        return [Program(program) for program in call.programs()]

    def __reduce__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"<function tlc.ops.{self._name}>"

    def _call_anew(self, arguments: tuple[object, ...], keywords: dict[str, object]) -> Any:
        """Serves a call with a function, which may close over tensors, or with JAX's arrays."""
        values = self._named(arguments, keywords)
        parts = [
            list(vars(value).values()) if isinstance(value, Quantized) else value for value in values.values()
        ]
        if is_for_xla(parts):
            from tlc._runtime.xla import call_op

            if (result := call_op(self, values)) is not NotImplemented:
                return result
        out = values.pop("out", None)
        tensors: list[object] = []
        return self._launch(self._prepare((), _viewed(values, tensors)), tensors, out)

    def _named(self, arguments: tuple[object, ...], keywords: Mapping[str, object]) -> dict[str, Any]:
        """Functions become defines, and the tensors that they close over become further extras."""
        values: dict[str, Any] = dict(zip(self._positional, arguments, strict=False))
        if len(values) < len(arguments) or values.keys() & keywords.keys():
            self.__wrapped__(*arguments, **keywords)  # It raises Python's own error.
        values |= keywords
        for name in self._numbers:
            value: Any = values.get(name)
            if has_jax_tracer([value]):
                raise Error(f"{self._name}'s '{name}' must be static, but JAX traces it")
            if framework_of(value) and value.ndim == 0:
                values[name] = value.item()
        functions = {name: lift(values[name], name) for name in FUNCTIONS if callable(values.get(name))}
        if held := [follow(values[name], path) for name, one in functions.items() for path in one.paths]:
            extras = () if values.get("extras") is None else values["extras"]
            # The plan refuses extras that are no list.
            values["extras"] = [*extras, *held] if isinstance(extras, tuple | list) else extras
        return values | dict(zip(functions, taking_tensors_last(list(functions.values())), strict=True))

    def _convert(self, value: Any, name: str, is_number: bool) -> object:
        """The extension calls this for an argument that it cannot read by itself.

        It gives a plain value, a view or a function. For a value that no op takes it gives that value's text
        as bytes, for the error message. `NotImplemented` leaves the whole call to `_call_anew`.
        """
        if isinstance(value, _native.Tensor):
            return value
        if isinstance(value, Define):
            return _function_of(value)
        if is_for_xla([value]) or (name in FUNCTIONS and callable(value)):
            return NotImplemented
        if framework := framework_of(value):
            if is_number and value.ndim == 0:
                return value.item()
            if framework is TORCH or type(value) is np.ndarray:
                _native.read_directly(type(value), framework is not TORCH)
            return view_of(value, name)
        if dtype := dtype_named_by(value):
            # NumPy makes a new object for each dtype that is not one of its own.
            if getattr(value, "isbuiltin", 1) == 1:
                _native.remember_dtype(value, dtype)
            return dtype
        if isinstance(value, DType):
            return value.name
        if isinstance(value, np.bool_):
            return bool(value)
        if hasattr(value, "__index__"):
            if -(2**63) <= (number := operator.index(value)) < 2**63:
                return number
        elif isinstance(value, Real | np.floating):
            return float(value)
        elif isinstance(value, range):
            return tuple(value)
        elif callable(value):
            return _function_of(define_of(value, name))
        return ascii(value).encode()

    def _allocator(self, like: object, dtype: str) -> Callable[[Sequence[int]], Any]:
        return (TORCH if framework_of(like) is TORCH else NUMPY).allocator(dtype, view_of(like).place)

    def _launch(self, call: _native.Call, tensors: Sequence[object], out: Any) -> Any:
        home, types = Home(tensors, call.place()), call.outputs()
        given = as_list(out)
        made = [home.empty(type.shape, type.dtype) for type in types] if out is None else []
        outputs = [view_of(value, "'out'") for value in given + made]
        if not all(output.writable for output in outputs):
            raise Error(f"{self._name} writes 'out', but that tensor is read-only or immutable")

        def start_step(program: _native.Program, inputs: list[Input], written: list[_native.Tensor]) -> None:
            for warning in program.warnings():
                self._warn(warning)
            start(program, inputs, written, home)

        call.launch(outputs, home.stream(), start_step)
        # Release 0.1 took an `out` in the shape that the kernel has for it.
        results = [
            result if tuple(result.shape) == tuple(type.shape) else result.reshape(type.shape)
            for result, type in zip(given, types, strict=False)
        ] + home.finish(made)
        return results[0] if len(results) == 1 else tuple(results)


def _viewed(values: Mapping[str, object], tensors: list[object]) -> dict[str, Any]:
    """The values with a view in the place of each tensor. The tensors themselves are added to `tensors`."""

    def viewed(value: Any, name: str) -> object:
        if framework_of(value):
            tensors.append(value)
            return view_of(value, name)
        if isinstance(value, Quantized):
            return dataclasses.replace(value, **_viewed(vars(value), tensors))
        return (
            [viewed(item, name) for item in value]
            if name == "extras" and isinstance(value, tuple | list)
            else value
        )

    return {name: viewed(value, name) for name, value in values.items()}


def _function_of(define: Define) -> _native.Function:
    function = _native.Function(define.text)
    for module, source in define.modules:
        function.add_module(module, source.text, os.fsencode(source.file_name))
    return function
