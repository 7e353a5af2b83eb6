"""The shape of a convolution, checked and in the form that its kernels take."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tlc.kernels.places import output_space
from tlc.reports import Error

Sizes = tuple[int, ...]
PerDimension = int | Sequence[int]
Padding = int | Sequence[int | Sequence[int]]


@dataclass(frozen=True)
class Geometry:
    """`C` and `K` are the input and output channels of one of the `G` groups."""

    space: Sizes
    kernel: Sizes
    stride: Sizes
    dilation: Sizes
    pad: tuple[tuple[int, int], ...]
    G: int
    C: int
    K: int

    @property
    def places(self) -> Sizes:
        """The output's space."""
        untyped: Any = output_space  # The kernels use the same function.
        return tuple(untyped(self.space, self.kernel, self.stride, self.dilation, self.pad))

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)


class Checker:
    """Its errors name the operation, and the arguments as the caller knows them."""

    def __init__(self, operation: str, rank: int, groups: int) -> None:
        self.operation, self.rank = operation, rank
        self.groups = self._number("groups", groups, 1)

    def error(self, problem: str) -> Error:
        return Error(f"{self.operation}: {problem}")

    def sizes(self, name: str, given: PerDimension) -> Sizes:
        return tuple(self._number(name, size, 1) for size in self._each(name, given))

    def padding(self, given: Padding) -> tuple[tuple[int, int], ...]:
        return tuple(self._sides(entry) for entry in self._each("padding", given))

    def image(self, name: str, tensor: Any) -> tuple[Sizes, int]:
        """Its space, and the channels of a group."""
        shape = tuple(tensor.shape)
        if len(shape) == self.rank + 3 and shape[-2] == self.groups:
            return shape[1:-2], shape[-1]
        if len(shape) != self.rank + 2:
            space = ", ".join(("depth", "height", "width")[-self.rank :])
            raise self.error(
                f"{name} must be [batch, {space}, channels] or "
                f"[batch, {space}, {self.groups} groups, channels], but it is {shape}"
            )
        return shape[1:-1], self.per_group(f"channels of {name}", shape[-1])

    def per_group(self, what: str, count: int) -> int:
        if count % self.groups or count == 0:
            raise self.error(f"the {count} {what} cannot be shared equally between {self.groups} groups")
        return count // self.groups

    def geometry(
        self,
        space: Sizes,
        kernel: Sizes,
        c: int,
        k: int,
        stride: PerDimension,
        padding: Padding,
        dilation: PerDimension,
    ) -> Geometry:
        pad = self.padding(padding)
        steps = self.sizes("stride", stride), self.sizes("dilation", dilation)
        geometry = Geometry(space, kernel, *steps, pad, self.groups, c, k)
        if 0 in (*space, *kernel, c, k) or min(geometry.places) <= 0:
            raise self.error(
                f"the output is empty: a filter of {kernel} and {c} channels, "
                f"with dilation {geometry.dilation}, does not fit in an input of {space} with padding {pad}"
            )
        return geometry

    def _each(self, name: str, given: Any) -> Sequence[Any]:
        if not isinstance(given, Sequence):
            return [given] * self.rank
        if len(given) != self.rank:
            raise self.error(f"{name} needs an entry for each of {self.rank} dimensions, but it is {given!r}")
        return given

    def _sides(self, entry: Any) -> tuple[int, int]:
        sides = entry if isinstance(entry, Sequence) else (entry, entry)
        if len(sides) != 2:
            raise self.error(f"an entry of padding is a number or a (left, right) pair, not {entry!r}")
        return self._number("padding", sides[0], 0), self._number("padding", sides[1], 0)

    def _number(self, name: str, value: Any, least: int) -> int:
        if not hasattr(value, "__index__") or value < least:
            raise self.error(f"{name} takes integers of at least {least}, not {value!r}")
        return operator.index(value)


def filter_checker(operation: str, w: Any, groups: int) -> Checker:
    if not 3 <= w.ndim <= 5:
        raise Error(
            f"{operation}: w must be [filters, 1 to 3 dimensions, channels], but it is {tuple(w.shape)}"
        )
    return Checker(operation, w.ndim - 2, groups)
