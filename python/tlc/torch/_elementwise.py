"""SwiGLU and rotary embedding as custom ops, with their gradients."""

from typing import Any

from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.reports import Error
from tlc.torch._shapes import like


@custom_op("tlc::swiglu", mutates_args=())
def swiglu(gate: Tensor, up: Tensor) -> Tensor:
    return ops.swiglu(gate, up)


@custom_op("tlc::swiglu_backward", mutates_args=())
def _swiglu_backward(dy: Tensor, gate: Tensor, up: Tensor) -> tuple[Tensor, Tensor]:
    return ops.swiglu_backward(dy, gate, up)


def _keep_operands(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


swiglu.register_fake(lambda gate, up: like(gate))
_swiglu_backward.register_fake(lambda dy, gate, up: (like(gate), like(up)))
swiglu.register_autograd(
    lambda ctx, dy: _swiglu_backward(dy, *ctx.saved_tensors), setup_context=_keep_operands
)


@custom_op("tlc::rotary", mutates_args=())
def rotary(
    q: Tensor, k: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False, head_axis: int = 1
) -> tuple[Tensor, Tensor]:
    return ops.rotary(q, k, cos, sin, interleaved, head_axis)


@custom_op("tlc::rotary_backward", mutates_args=())
def _rotary_backward(
    dq: Tensor, dk: Tensor, cos: Tensor, sin: Tensor, interleaved: bool, head_axis: int
) -> tuple[Tensor, Tensor]:
    return ops.rotary_backward(dq, dk, cos, sin, interleaved, head_axis)


def _keep_angles(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[2:4])
    ctx.options = inputs[4:]


def _rotary_gradients(ctx: Any, dq: Tensor, dk: Tensor) -> tuple[Tensor | None, ...]:
    if any(ctx.needs_input_grad[2:4]):
        raise Error("rotary has no gradient for cos and sin; detach them")
    return *_rotary_backward(dq, dk, *ctx.saved_tensors, *ctx.options), None, None, None, None


for _op in rotary, _rotary_backward:
    _op.register_fake(lambda q, k, *others: (like(q), like(k)))
rotary.register_autograd(_rotary_gradients, setup_context=_keep_angles)
