"""Makes a kernel a custom op. Its schema and the shapes of its outputs follow from its signature."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from tlc import language
from tlc._runtime.frameworks import CUDA, HOST, ROCM, stored_as
from tlc._runtime.functions import compile
from tlc._runtime.geometry import Geometry
from tlc._runtime.kernel import Kernel
from tlc._runtime.program import Program
from tlc._runtime.results import as_result
from tlc.arithmetic import cdiv
from tlc.reports import Error, Parameter, Signature

OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "floor_divide": lambda a, b: a // b if b != 0 else 0,
    "ceil_divide": lambda a, b: cdiv(a, b) if b != 0 else 0,
    "modulo": lambda a, b: a % b if b != 0 else 0,
    "min": torch.sym_min,
    "max": torch.sym_max,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "less": lambda a, b: int(bool(a < b)),
    "equal": lambda a, b: int(bool(a == b)),
    "select": lambda condition, a, b: a if condition != 0 else b,
}


def custom_op(name: str, kernel: Any, example: Sequence[object] | None = None, **defines: object) -> Any:
    """Registers a kernel as an op, such as "mine::scale", which takes its tensors and scalars in order.

    The op returns the kernel's outputs. `example` holds arguments for a kernel that cannot compile without.
    """
    if isinstance(kernel, Kernel) and defines:
        raise Error(f"the kernel is compiled already, so it takes no '{min(defines)}'")
    compiled = kernel if isinstance(kernel, Kernel) else compile(kernel, defines=defines)
    signature = (compiled if example is None else compiled.specialize(*example)).signature
    return define_op(name, signature, compiled, compiled.specialize)


def define_op(
    name: str, signature: Signature, call: Callable[..., Any], specialize: Callable[..., Program]
) -> Any:
    """`call` and `specialize` are like those of a `Kernel`."""

    def launch(*values: Any) -> Any:
        outputs = _empty_outputs(specialize, values) if _hides_outputs(signature) else None
        results = call(*values, out=outputs or None)
        return results if outputs is None else as_result(outputs)

    op = torch.library.custom_op(
        name,
        launch,
        mutates_args=[parameter.name for parameter in signature.inputs if parameter.written],
        schema=_schema(signature),
    )
    op.register_fake(lambda *values: as_result(_empty_outputs(specialize, values)))
    return op


def _hides_outputs(signature: Signature) -> bool:
    """Whether a call returns anything but its outputs in order. An op may not return an input."""
    return signature.results != tuple(output.name for output in signature.outputs)


def _schema(signature: Signature) -> str:
    def type_of(index: int, parameter: Parameter) -> str:
        if parameter.kind != "scalar":
            return f"Tensor(a{index}!)" if parameter.written else "Tensor"
        return "bool" if parameter.dtype == "bool" else "SymInt" if "int" in parameter.dtype else "float"

    inputs = ", ".join(f"{type_of(*pair)} {pair[1].name}" for pair in enumerate(signature.inputs))
    outputs = ", ".join(["Tensor"] * len(signature.outputs))
    return f"({inputs}) -> {outputs if len(signature.outputs) == 1 else f'({outputs})'}"


def _hint(number: Any) -> Any:
    """The value in the traced call. Unlike `int`, this does not tie the trace to it."""
    return number.node.hint if isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool) else number


def stand_in(index: int, value: Any) -> Any:
    """For a traced tensor, one that has its present sizes and no memory. For a number, its present value."""
    if not isinstance(value, torch.Tensor):
        return _hint(value)
    shape, strides = tuple(map(_hint, value.shape)), tuple(map(_hint, value.stride()))
    place = (ROCM if torch.version.hip else CUDA, value.device.index) if value.is_cuda else HOST
    return Geometry(shape, strides, str(value.dtype).removeprefix("torch.")).stand_in(index, place)


def _empty_outputs(specialize: Callable[..., Program], values: Sequence[Any]) -> list[Any]:
    """Dynamic sizes stay symbolic. A size that the program was compiled for becomes a guard."""
    stand_ins = [stand_in(index, value) for index, value in enumerate(values)]
    program = specialize(*stand_ins)
    program.native.infer_outputs(stand_ins)  # It refuses what a launch would.
    parameters = program.manifest["signature"]["parameters"]
    passed = [
        index for index, parameter in enumerate(parameters) if parameter["kind"] in ("scalar", "tensor")
    ]
    given = dict(zip(passed, values, strict=True))

    sizes: dict[int, Any] = {}
    # Packed tensors come last, since the bytes of a row leave its exact length open.
    for index, value in sorted(given.items(), key=lambda pair: _bits(parameters[pair[0]]) < 8):
        if parameters[index]["kind"] == "tensor":
            _bind_sizes(parameters[index], value, sizes)

    def evaluate(expression: Mapping[str, Any]) -> Any:
        kind, value = expression["kind"], expression["value"]
        if kind == "stride":
            return given[value].stride(expression["dimension"])
        if kind in OPERATORS:
            return OPERATORS[kind](*map(evaluate, expression["operands"]))
        return value if kind == "constant" else sizes[value] if kind == "size" else given[value]

    device = next((value.device for value in values if isinstance(value, torch.Tensor)), None)
    outputs = []
    for parameter in parameters:
        if parameter["kind"] == "output":
            shape = [evaluate(size) for size in parameter["shape"]]
            if (bits := _bits(parameter)) < 8:
                shape[-1] = (shape[-1] * bits + 7) // 8
            outputs.append(
                torch.empty(shape, dtype=getattr(torch, stored_as(parameter["dtype"])), device=device)
            )
    return outputs


def _bits(parameter: Mapping[str, Any]) -> int:
    return language.dtype(parameter["dtype"]).bits


def _bind_sizes(parameter: Mapping[str, Any], tensor: Any, sizes: dict[int, Any]) -> None:
    extents = list(tensor.shape)
    if (bits := _bits(parameter)) < 8:
        extents[-1] = extents[-1] * 8 // bits
    declared = [
        *zip(parameter["shape"], extents, strict=True),
        *zip(parameter["strides"], tensor.stride(), strict=False),
    ]
    for expression, extent in declared:
        if expression["kind"] == "size":
            sizes.setdefault(expression["value"], extent)
        elif expression["kind"] == "constant":
            torch._check(extent == _hint(extent))
