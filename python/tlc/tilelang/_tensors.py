"""Makes PyTorch's tensors for a kernel's parameters, and compares results."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tlc._frontend.symbols import DType
from tlc.arithmetic import cdiv
from tlc.reports import Error, Parameter
from tlc.tilelang._device import get_current_device


class TensorSupplyType(enum.Enum):
    Integer = 1
    Uniform = 2
    Normal = 3
    Randn = 4
    Zero = 5
    One = 6
    Auto = 7


@dataclass
class KernelParam:
    dtype: DType
    shape: list[int | str]  # A string is an expression of the sizes that are bound at launch.
    name: str = ""

    @staticmethod
    def of(parameter: Parameter, sizes: Mapping[str, int] | None = None) -> "KernelParam":
        def extent(text: str) -> int | str:
            try:  # The compiler wrote the text, as Python's arithmetic on the sizes.
                return int(
                    eval(text, {"__builtins__": {"min": min, "max": max, "ceildiv": cdiv}}, dict(sizes or {}))
                )
            except NameError:
                return text

        return KernelParam(DType(parameter.dtype), list(map(extent, parameter.shape)), parameter.name)

    def is_scalar(self) -> bool:
        return not self.shape

    def is_unsigned(self) -> bool:
        return self.dtype.startswith("uint")

    def is_float8(self) -> bool:
        return self.dtype.startswith("float8")

    def is_float4(self) -> bool:
        return self.dtype.startswith("float4")

    def is_boolean(self) -> bool:
        return self.dtype == "bool"

    def torch_dtype(self) -> Any:
        return self.dtype.as_torch()

    def tilelang_dtype(self) -> DType:
        return self.dtype


def map_torch_type(name: object) -> Any:
    return DType(name).as_torch()


def is_float8_dtype(dtype: object) -> bool:
    return "float8" in str(dtype)


def get_tensor_supply(
    supply_type: TensorSupplyType = TensorSupplyType.Integer,
) -> Callable[[KernelParam], Any]:
    """Gives a function that makes a tensor. Integers are always small, so that they can index."""

    def supply(param: KernelParam) -> Any:
        import torch

        shape = [extent for extent in param.shape if isinstance(extent, int)]
        if len(shape) < len(param.shape):
            raise Error(
                f"the shape of '{param.name}' is {param.shape}, which is bound at launch; give "
                "input_tensors= or dynamic_symbolic_constraints=, or to the tuner, supply_prog="
            )
        device, dtype = get_current_device(), param.torch_dtype()
        if param.dtype.bits < 8:
            shape[-1] = cdiv(shape[-1] * param.dtype.bits, 8)
            return torch.randint(256, shape, device=device, dtype=torch.uint8)
        values = torch.empty(shape, device=device)
        if supply_type in (TensorSupplyType.Zero, TensorSupplyType.One):
            values.fill_(supply_type == TensorSupplyType.One)
        elif param.is_boolean() or param.is_unsigned():
            values.random_(0, 2 if param.is_boolean() else 3)
        elif supply_type == TensorSupplyType.Integer or not dtype.is_floating_point:
            values.random_(-2, 3)
        elif supply_type in (TensorSupplyType.Normal, TensorSupplyType.Randn):
            values.normal_()
        else:
            values.uniform_(-1, 1)
        return values.to(dtype)

    return supply


def torch_assert_close(
    tensor_a: Any,
    tensor_b: Any,
    rtol: float = 1e-2,
    atol: float = 1e-3,
    max_mismatched_ratio: float = 1e-3,
    verbose: bool = False,
    equal_nan: bool = True,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    base_name: str = "LHS",
    ref_name: str = "RHS",
) -> bool:
    """Asserts that at most that share of the elements differ by more than `atol + rtol * |b|`."""
    import torch

    checks = {"shape": True, "device": check_device, "dtype": check_dtype, "layout": check_layout}
    pairs = {name: (getattr(tensor_a, name), getattr(tensor_b, name)) for name in checks if checks[name]}
    if check_stride:
        pairs["strides"] = tensor_a.stride(), tensor_b.stride()
    for name, (one, other) in pairs.items():
        if one != other:
            raise AssertionError(f"{base_name} has the {name} {one}, but {ref_name} has {other}")

    a, b = (tensor.float() if is_float8_dtype(tensor.dtype) else tensor for tensor in (tensor_a, tensor_b))
    common = torch.promote_types(a.dtype, b.dtype)
    a, b = a.to(common), b.to(a.device, common)
    differs = ~torch.isclose(a, b, rtol=rtol, atol=atol, equal_nan=equal_nan)
    count, allowed = int(differs.sum()), int(a.numel() * max_mismatched_ratio)
    summary = f"{count} of {a.numel()} elements differ, and {allowed} may"
    if verbose:
        print(summary)
    if count > allowed:
        position = differs.flatten().byte().argmax()
        first = tuple(int(index) for index in torch.unravel_index(position, a.shape))
        raise AssertionError(
            f"{summary}; at {first}, {base_name} has {a[first].item()} and {ref_name} {b[first].item()}"
        )
    return True
