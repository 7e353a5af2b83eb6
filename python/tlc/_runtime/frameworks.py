"""How each array framework hands out tensors, makes new ones, and names its current stream."""

import sys
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from tlc._native import Device, Tensor, carrier_of

Place = tuple[int, int]  # DLPack's device type and index.
HOST: Place = (1, 0)
CUDA, ROCM = 2, 10  # DLPack's device types.
ALL_BITS = 0xFF
IMMUTABLE_CLASSES = ("jax", "Array"), ("tensorflow", "Tensor")


def on_host(place: Place) -> bool:
    return place[0] in (1, 3, 11)  # Ordinary memory, or pinned by CUDA or ROCm.


def is_small_float(dtype: str) -> bool:
    """Whether it is one of the types that NumPy lacks and the other frameworks have."""
    return dtype.startswith(("bfloat16", "float8_"))


def stored_as(dtype: str) -> str:
    """The dtype of the tensors that hold such elements, in a framework that has the small floats."""
    return dtype if is_small_float(dtype) else carrier_of(dtype)


def is_immutable(array: object) -> bool:
    """These frameworks never change an array, but their DLPack capsules lack the flag that would say so."""
    classes = (getattr(sys.modules.get(module), name, ()) for module, name in IMMUTABLE_CLASSES)
    return isinstance(array, tuple(classes))


class Framework:
    """Any DLPack producer. Its stream is unknown, so a GPU launch uses the default one and is waited for."""

    def view(self, array: Any) -> Tensor:
        return Tensor(array, immutable=is_immutable(array))

    def empty(self, shape: Sequence[int], dtype: str, place: Place, poison: bool) -> Any:
        return Device.holding(place).allocate(shape, stored_as(dtype), poison)

    def stream(self, place: Place) -> int:
        return 0

    def finish(self, outputs: list[Any], like: Any, place: Place) -> list[Any]:
        """Waits for a launch, and converts the outputs that `empty` made to the framework of `like`."""
        Device.holding(place).synchronize(0)
        if hasattr(like, "__array_namespace__"):
            return [like.__array_namespace__().from_dlpack(output) for output in outputs]
        return outputs


class KnownFramework(Framework):
    """One that allocates its own outputs and orders its own work."""

    def view(self, array: Any) -> Tensor:
        return Tensor(array)

    def finish(self, outputs: list[Any], like: Any, place: Place) -> list[Any]:
        return outputs


class NumPy(KnownFramework):
    def dtype(self, name: str) -> Any:
        return carrier_of(name)

    def allocator(self, dtype: str, place: Place) -> Callable[[Sequence[int]], Any]:
        """A function from a shape to a new array. The extension calls it without running any Python."""
        return partial(np.empty, dtype=self.dtype(dtype))

    def empty(self, shape: Sequence[int], dtype: str, place: Place, poison: bool) -> Any:
        array = self.allocator(dtype, place)(shape)
        if poison:
            array.reshape(-1).view(np.uint8).fill(ALL_BITS)
        return array


class MlDtypes(NumPy):
    """NumPy arrays of bfloat16 and the 8-bit floats, which NumPy itself cannot export."""

    def view(self, array: Any) -> Tensor:
        name = array.dtype.name
        if not is_small_float(name):
            raise BufferError(f"its {name} elements are not packed as the language's are")
        return Tensor(array.view(carrier_of(name)), name)

    def dtype(self, name: str) -> Any:
        return getattr(sys.modules["ml_dtypes"], name) if is_small_float(name) else carrier_of(name)


class Torch(KnownFramework):
    def view(self, array: Any) -> Tensor:
        if array.is_neg():
            raise BufferError("it is a lazily negated view; call resolve_neg() on it")
        # `__dlpack__` may make streams wait for each other, and insists on the current device.
        return Tensor(sys.modules["torch"].to_dlpack(array))

    @staticmethod
    @cache
    def allocator(dtype: str, place: Place) -> Callable[[Sequence[int]], Any]:
        """As `NumPy.allocator`. `new_empty` is quicker than `torch.empty` with keywords."""
        torch = sys.modules["torch"]
        # PyTorch for ROCm calls its GPUs "cuda" too.
        device = "cpu" if on_host(place) else torch.device("cuda", place[1])
        with torch.inference_mode(False):
            return torch.empty(0, dtype=getattr(torch, stored_as(dtype)), device=device).new_empty  # type: ignore[no-any-return]

    def empty(self, shape: Sequence[int], dtype: str, place: Place, poison: bool) -> Any:
        tensor = self.allocator(dtype, place)(shape)
        if poison and tensor.numel():
            tensor.view(-1).view(sys.modules["torch"].uint8).fill_(ALL_BITS)
        return tensor

    def stream(self, place: Place) -> int:
        return 0 if on_host(place) else int(sys.modules["torch"].cuda.current_stream(place[1]).cuda_stream)


class CuPy(KnownFramework):
    def view(self, array: Any) -> Tensor:
        return Tensor(array.__dlpack__(stream=-1))  # -1 asks for no synchronisation.

    def empty(self, shape: Sequence[int], dtype: str, place: Place, poison: bool) -> Any:
        cupy = sys.modules["cupy"]
        with cupy.cuda.Device(place[1]):
            array = cupy.empty(shape, stored_as(dtype))
            if poison:
                array.reshape(-1).view(np.uint8).fill(ALL_BITS)
        return array

    def stream(self, place: Place) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(place[1]).ptr)


NUMPY, ML_DTYPES, TORCH, CUPY, OTHER = NumPy(), MlDtypes(), Torch(), CuPy(), Framework()


def framework_of(value: object) -> Framework | None:
    """None for what is no tensor. A framework that nobody has imported stays unimported."""
    if isinstance(value, np.ndarray):
        return ML_DTYPES if value.dtype.type.__module__ == "ml_dtypes" else NUMPY
    if not hasattr(type(value), "__dlpack__"):
        return None
    if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
        return TORCH
    if "cupy" in sys.modules and isinstance(value, sys.modules["cupy"].ndarray):
        return CUPY
    return OTHER
