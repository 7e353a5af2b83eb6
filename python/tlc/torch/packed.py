"""A tensor of integers narrower than a byte."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_map_only

from tlc import language
from tlc._runtime.packing import pack
from tlc.ops._quantized import CODES
from tlc.reports import Error

FORMAT_VERSION = 1
aten = torch.ops.aten


class PackedTensor(Tensor):
    """Behaves as the int8 or uint8 tensor of its values, and cannot be changed in place.

    A view shares its `rows`, the bytes that `tlc.pack` gave, and has its own sizes and strides in elements.
    Any other operation unpacks first, and gives an ordinary tensor.
    """

    rows: Tensor
    element_type: str
    columns: int  # Of `rows`, in elements.

    def __new__(cls, rows: Tensor, element_type: str, columns: int, view: Tensor | None = None) -> Self:
        """`view` is a meta tensor whose sizes, strides and offset choose among the elements."""
        if element_type not in CODES:
            raise Error(f"a PackedTensor holds one of {', '.join(CODES)}, not {element_type}")
        length = (columns * language.dtype(element_type).bits + 7) // 8
        if rows.dtype != torch.uint8 or rows.shape[-1:] != (length,):
            raise Error(
                f"rows of {columns} elements of {element_type} are {length} bytes of uint8, "
                f"but the tensor is {tuple(rows.shape)} of {rows.dtype}"
            )
        view = torch.empty((*rows.shape[:-1], columns), device="meta") if view is None else view
        dtype = torch.uint8 if element_type.startswith("u") else torch.int8
        self: Self = Tensor._make_wrapper_subclass(
            cls, view.shape, view.stride(), view.storage_offset(), dtype=dtype, device=rows.device
        )
        self.rows, self.element_type, self.columns = rows, element_type, columns
        return self

    @classmethod
    def from_values(cls, values: Tensor, element_type: str) -> Self:
        """A value that the type cannot hold is an error."""
        return cls(pack(values, element_type), str(element_type), values.shape[-1])

    def unpack(self) -> Tensor:
        """The values, as an ordinary tensor."""
        return self + 0

    def packed(self) -> Tensor:
        """The bytes that a kernel takes, packed along the last dimension. A view is packed anew."""
        return self.rows if self._is_whole() else self.clone().rows

    def __repr__(self) -> str:
        return f"PackedTensor({self.element_type}, shape={tuple(self.shape)}, device={self.device})"

    def _is_whole(self) -> bool:
        return self.shape == (*self.rows.shape[:-1], self.columns) and self.is_contiguous()

    def _bits(self) -> int:
        return language.dtype(self.element_type).bits

    def _view(self) -> Tensor:
        elements = torch.empty(self.rows.shape[:-1].numel() * self.columns, dtype=self.dtype, device="meta")
        return elements.as_strided(self.shape, self.stride(), self.storage_offset())

    def _values(self) -> Tensor:
        bits = self._bits()
        starts = torch.arange(self.columns, device=self.device) * bits
        # An element lies within two bytes. It is moved to the top of one, then back with its sign.
        low = self.rows.index_select(-1, starts // 8).to(torch.int16)
        high = self.rows.index_select(-1, (starts + bits - 1) // 8).to(torch.int16)
        top = ((low | high << 8) >> (starts % 8).to(torch.int16) << (8 - bits)).to(self.dtype)
        return (top >> (8 - bits)).contiguous().as_strided(self.shape, self.stride(), self.storage_offset())

    def _compacted(self) -> "PackedTensor":
        if self._is_whole():
            return PackedTensor(self.rows.clone(), self.element_type, self.columns)
        values, places = (
            torch.atleast_1d(self._values()),
            torch.arange(8, dtype=torch.uint8, device=self.device),
        )
        bits = (values.to(torch.uint8).unsqueeze(-1) >> places[: self._bits()] & 1).flatten(-2)
        bits = torch.nn.functional.pad(bits, (0, -bits.shape[-1] % 8))
        rows = (bits.unflatten(-1, (bits.shape[-1] // 8, 8)) << places).sum(-1, dtype=torch.uint8)
        return PackedTensor(rows, self.element_type, values.shape[-1], torch.empty(self.shape, device="meta"))

    def _with(self, rows: Tensor, view: Tensor) -> "PackedTensor":
        return PackedTensor(rows, self.element_type, self.columns, view)

    def __tensor_flatten__(self) -> tuple[list[str], tuple[str, int, int]]:
        return ["rows"], (self.element_type, self.columns, self.storage_offset())

    @staticmethod
    def __tensor_unflatten__(
        inner: Mapping[str, Tensor], kind: tuple[str, int, int], shape: Sequence[int], strides: Sequence[int]
    ) -> "PackedTensor":
        element_type, columns, offset = kind
        elements = torch.empty(inner["rows"].shape[:-1].numel() * columns, device="meta")
        return PackedTensor(inner["rows"], element_type, columns, elements.as_strided(shape, strides, offset))

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        _, kind = self.__tensor_flatten__()
        return rebuild, (FORMAT_VERSION, self.rows, kind, tuple(self.shape), self.stride())

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, first = kwargs or {}, args[0] if args else None
        if isinstance(first, PackedTensor):
            if (func.is_view and func is not aten.view.dtype) or func is aten._unsafe_view.default:
                views = func(first._view(), *args[1:], **kwargs)
                results = tree_map_only(Tensor, lambda view: first._with(first.rows.detach(), view), views)
                return return_and_correct_aliasing(func, args, kwargs, results)
            if func is aten.clone.default:
                return first._compacted()
            if func is aten._to_copy.default and kwargs.get("dtype") in (None, first.dtype):
                return first._with(
                    first.rows.to(kwargs.get("device") or first.device, copy=True), first._view()
                )
            if func is aten.copy_.default and first._is_like(args[1]):  # As `load_state_dict` does.
                first.rows.copy_(args[1].packed())
                return first
        written = (
            argument
            for argument in func._schema.arguments
            if argument.alias_info and argument.alias_info.is_write
        )
        given = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False)) | kwargs
        if any(isinstance(given.get(argument.name), PackedTensor) for argument in written):
            raise Error(f"{func} would change a PackedTensor in place; unpack it first")
        args, kwargs = tree_map_only(PackedTensor, PackedTensor._values, (args, kwargs))
        return func(*args, **kwargs)

    def _is_like(self, other: object) -> bool:
        is_same_type = isinstance(other, PackedTensor) and other.element_type == self.element_type
        return is_same_type and self._is_whole() and self.shape == getattr(other, "shape", None)


def rebuild(version: int, rows: Tensor, *geometry: Any) -> PackedTensor:
    """Saved files call this by its name."""
    if version != FORMAT_VERSION:
        raise Error(
            f"the PackedTensor has version {version} of its format, and this tlc reads {FORMAT_VERSION}"
        )
    return PackedTensor.__tensor_unflatten__({"rows": rows}, *geometry)


torch.serialization.add_safe_globals([rebuild, PackedTensor])
