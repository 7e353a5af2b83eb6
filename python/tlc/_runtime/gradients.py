"""`tlc.vjp`: a kernel's gradient, as a kernel that takes the original's arguments and then cotangents."""

import inspect
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tlc._runtime.cotangents import (
    SUFFIX,
    complete,
    cotangent_names,
    may_be_cotangent,
    wrong_count,
)
from tlc._runtime.functions import Function, JitFunction, compile
from tlc._runtime.kernel import Kernel, Options
from tlc._runtime.program import Gradient, Program
from tlc._runtime.shortcuts import Call
from tlc._runtime.traceable import untraced
from tlc._tuning.autotune import TunedFunction
from tlc.reports import Error


class GradientFunction(JitFunction):
    """The gradient of a `@tlc.jit` function. `tuned` holds values for the parameters that a tuner sets."""

    def __init__(self, original: JitFunction, options: Options, tuned: Mapping[str, object]) -> None:
        super().__init__(original.definition, options, original.warn)
        self._original, self._tuned = original, tuned

    def _copy_with(self, options: Options) -> JitFunction:
        original = self._original.with_options(
            target=options.target, fast_math=options.fast_math, prefer=options.prefer
        )
        return GradientFunction(original, options, self._tuned)

    def bind(
        self, arguments: tuple[object, ...], keywords: dict[str, object]
    ) -> tuple[Call, dict[str, object]]:
        """Divides a call's values into the original's arguments and the cotangents.

        Only the original's program says how many cotangents there are, so it is compiled first.
        """
        parameters = self._signature.parameters
        if not any(map(_holds_tensor, (*arguments, *keywords.values()))):
            return super().bind(arguments, keywords)
        named = {
            name: value
            for name, value in keywords.items()
            if name.endswith(SUFFIX) and name not in parameters
        }
        others = {name: value for name, value in keywords.items() if name not in named}
        # Optional tensors allow several divisions. One that puts a float tensor in the place of an integer
        # output's cotangent is the last resort, since that tensor is more likely an optional argument.
        divisions, errors = [], []
        for count in self._argument_counts(arguments, others):
            try:
                divisions.append(self._bind_divided(arguments, count, others, named))
            except Error as error:
                errors.append(error)
                continue
            call, values, drops_floats = divisions[-1]
            if not drops_floats:
                return replace(call, keywords=keywords), values
        if not divisions:
            raise errors[0]
        return replace(divisions[0][0], keywords=keywords), divisions[0][1]

    def _bind_divided(
        self, arguments: tuple[object, ...], count: int, keywords: dict[str, object], named: dict[str, object]
    ) -> tuple[Call, dict[str, object], bool]:
        """Binds the first `count` arguments as the original's, and the rest as cotangents.

        The last result says whether a float tensor was dropped, as the cotangent of an integer output.
        """
        call, values = super().bind(arguments[:count], keywords)
        types = {name: untraced(index, values[name]) for index, name in enumerate(values)}
        program = self._original.program_for({**self._tuned, **types})
        given = len(arguments) - count + len(named)
        if (names := cotangent_names(program.signature, given)) is None:
            raise wrong_count(program.signature, given)
        if unknown := named.keys() - names:
            raise Error(
                f"'{self.definition.name}' has no output for '{min(unknown)}'; "
                f"its cotangents are {', '.join(filter(None, names))}"
            )
        places = [name for name in names if name not in named]
        pairs = list(zip(places, arguments[count:], strict=True))
        inputs = [self.value(values, parameter.name) for parameter in program.signature.inputs]
        values |= complete(program, inputs, dict(pairs) | named)
        drops_floats = any(not name and "float" in str(getattr(value, "dtype", "")) for name, value in pairs)
        return Call(arguments, keywords, [*call.names[:count], *places], call.out), values, drops_floats

    def _argument_counts(self, arguments: Sequence[object], keywords: Mapping[str, object]) -> list[int]:
        """How many of the positional values may be the original's. Optional tensors leave several ways."""
        counts: list[int] = []
        for count, parameter in enumerate(self._signature.parameters.values()):
            if count == len(arguments) or parameter.name in keywords:
                return [*counts, count]
            is_required = parameter.default is inspect.Parameter.empty and parameter.name not in self._tuned
            if not is_required and all(map(may_be_cotangent, arguments[count:])):
                counts.append(count)
                if parameter.default not in (None, ()):
                    return counts
        return [*counts, len(self._signature.parameters)]


def _holds_tensor(value: object) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_tensor, value))
    return value is not None and may_be_cotangent(value)


def vjp(
    kernel: str | os.PathLike[str] | Function,
    wrt: str | Iterable[str] | None = None,
    deterministic: bool = False,
) -> Any:
    """The kernel's gradient, which is called with its arguments and then a cotangent for each output.

    It returns the gradients of the tensors that `wrt` names, in that order; by default of every
    floating-point tensor that the kernel takes and reads. A `deterministic` one gives the same bits on every
    run.
    """
    gradient = Gradient(_names_in(wrt), bool(deterministic))
    if isinstance(kernel, TunedFunction):
        function = GradientFunction(
            kernel.function, kernel.function.options.of_gradient(gradient), kernel.settings.configs[0]
        )
        return TunedFunction(function, replace(kernel.settings, reference=None, key=None))
    if isinstance(kernel, JitFunction):
        return GradientFunction(kernel, kernel.options.of_gradient(gradient), {})
    if isinstance(kernel, Program):
        raise Error("a Program holds no source to differentiate; pass the function or the Kernel")
    inner = getattr(kernel, "kernel", kernel)  # TileLang's kernels hold one.
    return (inner if isinstance(inner, Kernel) else compile(kernel)).gradient(gradient)


def _names_in(wrt: str | Iterable[str] | None) -> tuple[str, ...]:
    if wrt is None:
        return ()
    names = tuple(wrt) if isinstance(wrt, Iterable) and not isinstance(wrt, str) else (wrt,)
    if not names or not all(isinstance(name, str) for name in names):
        raise Error(f"'wrt' is a tensor's name, or a tuple of one or more names, not {wrt!r}")
    if twice := [name for name in names if names.count(name) > 1]:
        raise Error(f"'wrt' names '{twice[0]}' twice")
    return names
