"""Tells the extension how a call was launched, so that it can launch the next one like it by itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tlc import _native
from tlc._runtime.frameworks import TORCH, framework_of
from tlc._runtime.options import PLAIN, current_options
from tlc._runtime.program import Program
from tlc._runtime.tensors import view_of
from tlc._runtime.traceable import needs_autograd


@dataclass(frozen=True)
class Plan:
    """All that python/binding/Shortcuts.cpp needs to repeat a call.

    The integers are slots: positions in `values`. Those past its end are the outputs that `allocate` makes.
    """

    program: Program
    values: list[object]  # The positional arguments, the keyword arguments, and then `defaults`.
    defaults: tuple[object, ...]
    shapes: dict[int, list[int]]  # Of the slots that hold tensors.
    inputs: list[int]
    outputs: list[int]
    results: list[int]
    allocate: Callable[[Sequence[int], str], Any]
    watches: Sequence[_native.Watches]
    declines: Callable[[list[object]], bool] | None  # True of a call's values leaves that call to Python.


@dataclass(frozen=True)
class Call:
    arguments: tuple[object, ...]
    keywords: dict[str, object]
    names: Sequence[str]  # Of the positional arguments.
    out: object


def _is_mutable(value: object) -> bool:
    if isinstance(value, tuple):
        return any(_is_mutable(item) or framework_of(item) for item in value)
    return isinstance(value, list | dict)


class Shortcuts(_native.Shortcuts):
    """A cache of launch plans, by the kind of call. `launch_options` and `record_launches` bypass it."""

    def __init__(self) -> None:
        super().__init__(current_options, PLAIN)

    def __init_subclass__(cls) -> None:
        """Dynamo cannot trace the extension, so it finds `_call_anew` as `__call__`. Real calls do not."""
        cls._show_as_call(cls, cls._call_anew)

    def _call_anew(self, /, *arguments: object, **keywords: object) -> Any:
        """Serves the calls that no shortcut does."""
        raise NotImplementedError

    def _learn(
        self,
        call: Call,
        program: Program,
        inputs: Sequence[object],
        watches: Sequence[_native.Watches] = (),
        exact: bool = False,
    ) -> None:
        """Adds a plan for calls like this one, if the extension can serve them.

        `inputs` are what the program was given. Unless `exact`, dynamic sizes may differ next time.
        """
        values = [*call.arguments, *call.keywords.values()]
        # The extension reads tensors through DLPack's C exchange API. Of the frameworks whose outputs tlc can
        # allocate, only PyTorch has it, and it cannot say that a tensor is read-only, as another's may be.
        if (
            {framework_of(value) for value in values} - {None} != {TORCH}
            or isinstance(call.out, tuple | list)
            or any(map(_is_mutable, values))
            or (program.differentiate and needs_autograd(values))
        ):
            return
        signature = program.signature
        slots = {name: slot for slot, name in enumerate([*call.names[: len(call.arguments)], *call.keywords])}
        # A gradient drops what stands for an integer's cotangent, and makes zeros in the place of None.
        if "" in slots or any(
            values[slots[one.name]] is None for one in signature.inputs if one.name in slots
        ):
            return
        given = len(values)
        for parameter, value in zip(signature.inputs, inputs, strict=True):
            if parameter.name not in slots:
                slots[parameter.name] = len(values)
                values.append(value)
        for index, parameter in enumerate(signature.outputs):
            slots[parameter.name] = len(values) + index if call.out is None else slots["out"]

        shapes = {}
        for parameter in *signature.inputs, *signature.outputs:
            if parameter.kind != "scalar" and (slot := slots[parameter.name]) < len(values):
                sizes = zip(view_of(values[slot]).shape, parameter.shape, strict=True)
                shapes[slot] = [
                    size if exact or name.isdigit() else _native.ANY_EXTENT for size, name in sizes
                ]
        first = next(value for value in values if framework_of(value))
        plan = Plan(
            program,
            values,
            tuple(values[given:]),
            shapes,
            [slots[parameter.name] for parameter in signature.inputs],
            [slots[parameter.name] for parameter in signature.outputs],
            [slots[name] for name in signature.results],
            partial(TORCH.empty, place=view_of(first).place, poison=False),
            watches,
            needs_autograd if program.differentiate else None,
        )
        self._add(plan, call.keywords)
