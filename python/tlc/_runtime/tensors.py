"""Looks at and makes tensors of any framework."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tlc._native import Device, Tensor
from tlc._runtime.frameworks import HOST, ML_DTYPES, NUMPY, Framework, Place, framework_of
from tlc._runtime.options import current_options
from tlc._runtime.targets import target_named
from tlc.reports import Error

Input = Tensor | bool | int | float


def is_tensor(value: object) -> bool:
    return isinstance(value, Tensor) or framework_of(value) is not None


def view_of(value: object, label: str = "the argument") -> Tensor:
    if isinstance(value, Tensor):
        return value
    framework = framework_of(value)
    if framework is None:
        raise Error(f"{label} is of type {type(value).__name__}, not a tensor that supports DLPack")
    try:
        return framework.view(value)
    except (BufferError, RuntimeError) as error:
        raise Error(f"{label} cannot be passed to a kernel: {error}") from None


def input_of(value: object, label: str) -> Input:
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, bool | int | float) else view_of(value, label)


def multiprocessors(tensor: object) -> int:
    """How many the tensor's GPU has; 0 on the host. Only programs written for release 0.1 call this."""
    return Device.holding(view_of(tensor).place).multiprocessors()


def multiprocessor_count() -> int:
    """What a kernel gets from the same call under the default target."""
    device = Device.automatic()
    return device.multiprocessors() or target_named(device.default_target()).multiprocessors


def empty(like: object, shape: Sequence[int], dtype: str | None = None) -> Any:
    """An uninitialised, contiguous tensor of `like`'s framework and device, and by default of its type.

    Only programs written for release 0.1 call this.
    """
    view = view_of(like)
    home = Home([like], view.place)
    return home.finish([home.empty(shape, dtype or view.dtype)])[0]


class Home:
    """The framework and device of a call's tensors, where its outputs go too. NumPy, if there are none."""

    def __init__(self, values: Sequence[object], place: Place) -> None:
        owners = [(framework, value) for value in values if (framework := framework_of(value))]
        self.framework: Framework
        self.framework, self.like = owners[0] if owners else (NUMPY, None)
        if self.framework is NUMPY and any(framework is ML_DTYPES for framework, _ in owners):
            self.framework = ML_DTYPES
        self.place = place

    def empty(self, shape: Sequence[int], dtype: str) -> Any:
        options = current_options()
        # Memory that is used again may hold the right result, which would hide a store that the GPU left out.
        return self.framework.empty(shape, dtype, self.place, options.poison_outputs or options.compare)

    def stream(self) -> int:
        return self.framework.stream(self.place)

    def finish(self, outputs: list[Any]) -> list[Any]:
        return self.framework.finish(outputs, self.like, self.place)


def place_of(inputs: Iterable[Input]) -> Place:
    """The device of the first tensor; a launch checks that the others agree."""
    return next((value.place for value in inputs if isinstance(value, Tensor)), HOST)
