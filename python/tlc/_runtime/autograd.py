"""Records a launch of a differentiable kernel in PyTorch's autograd."""

import weakref
from collections.abc import Sequence
from typing import Any

import torch

from tlc._runtime.cotangents import is_float
from tlc._runtime.derivatives import Launcher, Parts, wanted_gradients
from tlc._runtime.program import Program
from tlc._runtime.shortcuts import Call, Shortcuts
from tlc._runtime.traceable import has_tangent
from tlc.reports import Error

_shortcuts: "weakref.WeakKeyDictionary[Program, Shortcuts]" = weakref.WeakKeyDictionary()


def launch_now(program: Program, inputs: Sequence[Any]) -> Any:
    """The `Launcher` for eager mode. Calls after the first take the extension's shortcut."""
    values, shortcuts = tuple(inputs), _shortcuts.get(program) or _shortcuts.setdefault(program, Shortcuts())
    if (result := shortcuts._try(values, {})) is NotImplemented:
        result = program(*values)
        # A shortcut holds its program strongly. It gets a copy, so that the weak key above can still die.
        names = [parameter.name for parameter in program.signature.inputs]
        shortcuts._learn(Call(values, {}, names, None), Program(program.native), values)
    return result


def record(program: Program, inputs: Sequence[Any], out: object, launch: Launcher = launch_now) -> Any:
    """Like a launch of `program`, where some of the inputs require gradients."""
    signature = program.signature
    if has_tangent(inputs):
        raise Error(f"'{signature.name}' has no forward-mode derivative, so it takes no dual tensor")
    if out is not None:
        raise Error(f"'{signature.name}' cannot take 'out' while an argument requires a gradient")
    if len(inputs) != len(signature.inputs):
        raise Error(f"'{signature.name}' takes {len(signature.inputs)} arguments, not {len(inputs)}")
    wrt = wanted_gradients(program, (getattr(value, "requires_grad", False) for value in inputs))
    if not wrt:
        with torch.no_grad():
            return launch(program, inputs)
    for parameter, value in zip(signature.inputs, inputs, strict=True):
        if parameter.written and parameter.name in wrt and value.is_leaf:
            raise Error(
                f"'{signature.name}' writes '{parameter.name}', which is a leaf that requires a gradient; "
                "pass a clone"
            )
    parts = Parts(program, wrt, torch.are_deterministic_algorithms_enabled())
    # Autograd lets a function write a view only if that is its first input and its only output.
    # So the kernel writes a clone, which is copied back afterwards.
    views = {
        parameter.name: value
        for parameter, value in zip(signature.inputs, inputs, strict=True)
        if parameter.written and value._base is not None
    }
    passed = [
        value.clone() if parameter.name in views else value
        for parameter, value in zip(signature.inputs, inputs, strict=True)
    ]
    outputs = KernelFunction.apply(parts, launch, *passed)
    values = {one.name: value for one, value in zip(parts.outputs, outputs, strict=True)}
    return parts.results(values | {name: view.copy_(values[name]) for name, view in views.items()})


class KernelFunction(torch.autograd.Function):
    """The node in the autograd graph. Its results are the tensors of `parts.outputs`."""

    @staticmethod
    def forward(context: Any, parts: Parts, launch: Launcher, *inputs: Any) -> tuple[Any, ...]:
        values = parts.run_forward(launch, inputs)
        context.mark_dirty(*(values[one.name] for one in parts.signature.inputs if one.written))
        context.mark_non_differentiable(*(values[one.name] for one in parts.outputs if not is_float(one)))

        tensors = [one for one in parts.kept if isinstance(values[one.name], torch.Tensor)]
        context.parts, context.launch = parts, launch
        context.numbers = {one.name: values[one.name] for one in parts.kept if one not in tensors}
        # A tensor that only lends the backward part its shape may be changed or freed meanwhile.
        context.unread = {
            one.name: (value.shape, value.stride(), value.dtype, value.device)
            for one in tensors
            if one.kind != "scalar" and not one.read
            for value in [values[one.name]]
        }
        context.saved_names = [one.name for one in tensors if one.name not in context.unread]
        context.save_for_backward(*(values[name] for name in context.saved_names))
        return tuple(values[output.name] for output in parts.outputs)

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> tuple[Any, ...]:
        parts: Parts = context.parts
        if torch.is_grad_enabled():
            raise Error(
                f"the gradient of '{parts.signature.name}' cannot be differentiated again, "
                "so it takes no create_graph=True"
            )
        kept = context.numbers | dict(zip(context.saved_names, context.saved_tensors, strict=True))
        for name, (shape, strides, dtype, device) in context.unread.items():
            kept[name] = torch.empty_strided(shape, strides, dtype=dtype, device=device)
        # A copy costs less than the variant for other strides, such as those of a sum's expanded cotangent.
        dense = {
            output.name: cotangent.resolve_neg().contiguous()
            for output, cotangent in zip(parts.outputs, cotangents, strict=True)
            if is_float(output)
        }
        gradients = parts.run_backward(context.launch, kept, dense)
        return None, None, *(gradients.get(parameter.name) for parameter in parts.signature.inputs)
