"""All about a tensor that decides which code is compiled for it: not its memory, nor its values."""

from dataclasses import dataclass

from tlc import _native
from tlc._runtime.frameworks import HOST, Place


@dataclass(frozen=True)
class Geometry:
    """Plain data, which a tracer can supply and an executor can send."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]  # In elements; none for a contiguous tensor.
    dtype: str
    misalignment: int = 0  # The address modulo 16.

    @staticmethod
    def of(tensor: _native.Tensor) -> "Geometry":
        return Geometry(tensor.shape, tensor.strides, tensor.dtype, tensor.address % 16)

    def at(self, address: int, place: Place) -> _native.Tensor:
        return _native.Tensor(address, self.shape, self.strides, self.dtype, place)

    def stand_in(self, number: int, place: Place = HOST) -> _native.Tensor:
        """A tensor without memory. Those of different numbers lie far apart, and so do not overlap."""
        return self.at((number + 1) * 2**48 + self.misalignment, place)
