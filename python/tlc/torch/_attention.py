"""Attention's ops as custom ops, with their gradients."""

import json
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.ops._attention import Function, Window

# A custom op takes no functions, but their keys in this table. Those of a traced graph are kept alive.
_functions: "weakref.WeakValueDictionary[int, Function]" = weakref.WeakValueDictionary()
_traced: list[Function] = []


def attention(
    q: Tensor, k: Tensor, v: Tensor, causal: bool | str = False, scale: float | None = None, **options: Any
) -> Any:
    """`tlc.ops.attention`, with autograd. It draws a `seed` for dropout if it is given none."""
    return _attend(q, k, v, [], causal, scale, **options)


def varlen_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    q_starts: Tensor,
    k_starts: Tensor,
    causal: bool | str = False,
    scale: float | None = None,
    **options: Any,
) -> Any:
    return _attend(q, k, v, [q_starts, k_starts], causal, scale, **options)


def _attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    starts: list[Tensor],
    causal: bool | str,
    scale: float | None,
    *,
    window: Window | None = None,
    sinks: Tensor | None = None,
    bias: Tensor | None = None,
    dropout: float = 0.0,
    seed: Tensor | int | None = None,
    extras: Sequence[Tensor | float] = (),
    return_lse: bool = False,
    deterministic: bool | None = None,
    score: Function | None = None,
    mask: Function | None = None,
    **others: Any,
) -> Any:
    if torch.is_autocast_enabled(q.device.type):
        q, k, v = (x.to(torch.get_autocast_dtype(q.device.type)) for x in (q, k, v))
    if isinstance(seed, int):
        seed = torch.full((), seed, device=q.device)
    elif seed is None and dropout:
        seed = torch.randint(2**62, (), device=q.device)
    is_traced = torch.compiler.is_compiling()
    keys = {"score": _key_of(score, is_traced), "mask": _key_of(mask, is_traced)}
    numbers = [None if isinstance(extra, Tensor) else extra for extra in extras]
    options = _encoded(causal=causal, window=window, dropout=dropout, extras=numbers, **keys, **others)
    tensors = [extra.detach() for extra in extras if isinstance(extra, Tensor)]
    repeats = torch.are_deterministic_algorithms_enabled() if deterministic is None else deterministic
    result, lse = _forward(q, k, v, sinks, bias, seed, starts, tensors, scale, options, repeats)
    return (result, lse) if return_lse else result


@torch.compiler.assume_constant_result
def _key_of(function: Function | None, is_traced: bool) -> int | None:
    if function is None:
        return None
    _functions[id(function)] = function
    if is_traced:
        _traced.append(function)
    return id(function)


@torch.compiler.assume_constant_result
def _encoded(**options: Any) -> str:
    return json.dumps(options)


def _decoded(text: str, tensors: Sequence[Tensor], **operands: Any) -> dict[str, Any]:
    options: dict[str, Any] = json.loads(text)
    remaining = iter(tensors)
    options["extras"] = [next(remaining) if number is None else number for number in options["extras"]]
    functions = {name: _functions[options[name]] for name in ("score", "mask") if options[name]}
    return {name: value for name, value in (options | functions | operands).items() if value is not None}


@custom_op("tlc::attention_forward", mutates_args=())
def _forward(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    sinks: Tensor | None,
    bias: Tensor | None,
    seed: Tensor | None,
    starts: list[Tensor],
    extras: list[Tensor],
    scale: float | None,
    options: str,
    deterministic: bool,
) -> tuple[Tensor, Tensor]:
    keywords = _decoded(options, extras, sinks=sinks, bias=bias, seed=seed, scale=scale)
    op: Callable[..., Any] = ops.varlen_attention if starts else ops.attention
    result, lse = op(q, k, v, *starts, return_lse=True, **keywords)
    return result, lse


@_forward.register_fake
def _forward_results(q: Tensor, k: Tensor, v: Tensor, *others: object) -> tuple[Tensor, Tensor]:
    per_query = (q.shape[1], q.shape[0]) if q.ndim == 3 else q.shape[:-1]
    return q.new_empty((*q.shape[:-1], v.shape[-1])), q.new_empty(per_query, dtype=torch.float32)


@custom_op("tlc::attention_backward", mutates_args=())
def _backward(
    saved: list[Tensor],
    d_lse: Tensor | None,
    bias: Tensor | None,
    return_bias: bool,
    seed: Tensor | None,
    starts: list[Tensor],
    extras: list[Tensor],
    scale: float | None,
    options: str,
    deterministic: bool,
) -> list[Tensor]:
    """`saved` are the op's first arguments. The forward pass's tiles do not suit it."""
    keywords = _decoded(
        options, extras, d_lse=d_lse, bias=bias, seed=seed, scale=scale, return_bias=return_bias or None
    )
    for name in "block_Q", "block_K", "stages", "threads", "splits":
        keywords.pop(name, None)
    op = ops.varlen_attention_backward if starts else ops.attention_backward
    return list(op(*saved, *starts, deterministic=deterministic, **keywords))


@_backward.register_fake
def _backward_results(
    saved: list[Tensor], d_lse: object, bias: Tensor, return_bias: bool, *others: object
) -> list[Tensor]:
    of_bias = [bias.new_empty(bias.shape, dtype=torch.float32)] if return_bias else []
    return [x.new_empty(x.shape) for x in saved[1:4]] + of_bias


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *operands, starts, extras, ctx.scale, ctx.options, ctx.deterministic = inputs
    ctx.start_count = len(starts)
    ctx.keywords = _decoded(ctx.options, extras)  # It keeps the functions alive.
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*operands, *output, *starts, *extras)


def _gradients(ctx: Any, d_result: Tensor | None, d_lse: Tensor | None) -> tuple[Any, ...]:
    q, k, v, sinks, bias, seed, result, lse, *lists = ctx.saved_tensors
    starts, extras = lists[: ctx.start_count], lists[ctx.start_count :]
    d_result = torch.zeros_like(result) if d_result is None else d_result
    dq, dk, dv, *d_bias = _backward(
        [d_result, q, k, v, result, lse],
        d_lse,
        bias,
        ctx.needs_input_grad[4],
        seed,
        starts,
        extras,
        ctx.scale,
        ctx.options,
        ctx.deterministic,
    )
    d_sinks = None
    if ctx.needs_input_grad[3]:
        means = (d_result.float() * result).sum(-1)
        means = (means.T if starts else means) - (0 if d_lse is None else d_lse)
        d_sinks = -((sinks[:, None] - lse).exp() * means).sum(-1 if starts else (0, -1))
    return (
        dq,
        dk,
        dv,
        d_sinks,
        d_bias[0] if d_bias else None,
        None,
        [None] * len(starts),
        [None] * len(extras),
        None,
        None,
        None,
    )


_forward.register_autograd(_gradients, setup_context=_keep)

# Graphs that were exported with the first release name this op.
_library = torch.library.Library("tlc", "FRAGMENT")
_library.define("attention(Tensor q, Tensor k, Tensor v, bool causal=False, float? scale=None) -> Tensor")
_library.impl("attention", attention, "CompositeImplicitAutograd")
