"""Attention's ops as custom ops, with their gradients."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from tlc import ops
from tlc.ops._attention import Function, Window
from tlc.torch._options import packed, unpacked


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
    options, tensors = packed(score, mask, extras, causal=causal, window=window, dropout=dropout, **others)
    is_deterministic = (
        torch.are_deterministic_algorithms_enabled() if deterministic is None else deterministic
    )
    result, lse = _forward(q, k, v, sinks, bias, seed, starts, tensors, scale, options, is_deterministic)
    return (result, lse) if return_lse else result


def paged_attention(
    q: Tensor,
    k_pages: Tensor,
    v_pages: Tensor,
    table: Tensor,
    lengths: Tensor,
    causal: bool | str = True,
    scale: float | None = None,
    **options: Any,
) -> Any:
    """`tlc.ops.paged_attention`. It has no gradient."""
    return _decode(q, [k_pages, v_pages, table, lengths], v_pages.shape[-1], scale, causal=causal, **options)


def mla_decode(
    q: Tensor,
    cache: Tensor,
    table: Tensor,
    lengths: Tensor,
    scale: float | None = None,
    value_dim: int = 512,
    **options: Any,
) -> Any:
    return _decode(q, [cache, table, lengths], value_dim, scale, **options)


def _decode(
    q: Tensor,
    operands: list[Tensor],
    value_dim: int,
    scale: float | None,
    *,
    sinks: Tensor | None = None,
    extras: Sequence[Tensor | float] = (),
    return_lse: bool = False,
    score: Function | None = None,
    mask: Function | None = None,
    **others: Any,
) -> Any:
    if torch.is_autocast_enabled(q.device.type):
        q = q.to(torch.get_autocast_dtype(q.device.type))
    options, tensors = packed(score, mask, extras, **others)
    result, lse = _over_pages(q, operands, sinks, tensors, value_dim, scale, options)
    return (result, lse) if return_lse else result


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
    keywords = unpacked(options, extras, sinks=sinks, bias=bias, seed=seed, scale=scale)
    op: Callable[..., Any] = ops.varlen_attention if starts else ops.attention
    out = _forward_results(q, k, v) if _has_tokens_first(q) and k.ndim == v.ndim == 4 else None
    result, lse = op(q, k, v, *starts, return_lse=True, out=out, **keywords)
    return result, lse


def _has_tokens_first(x: Tensor) -> bool:
    """Whether it is a view of [batch, length, heads, dim], as a projection's result is."""
    return x.ndim == 4 and x.shape[1] > 1 and x.shape[2] > 1 and x.stride(1) < x.stride(2)


def _empty_in_layout_of(x: Tensor, dim: int) -> Tensor:
    """A tensor whose tokens and heads are ordered in memory as x's, so the next projection needs no copy."""
    if _has_tokens_first(x):
        return x.new_empty((x.shape[0], x.shape[2], x.shape[1], dim)).transpose(1, 2)
    return x.new_empty((*x.shape[:-1], dim))


def _forward_results(q: Tensor, k: Tensor, v: Tensor, *others: object) -> tuple[Tensor, Tensor]:
    per_query = (q.shape[1], q.shape[0]) if q.ndim == 3 else q.shape[:-1]
    return _empty_in_layout_of(q, v.shape[-1]), q.new_empty(per_query, dtype=torch.float32)


@custom_op("tlc::paged_attention", mutates_args=())
def _over_pages(
    q: Tensor,
    operands: list[Tensor],
    sinks: Tensor | None,
    extras: list[Tensor],
    value_dim: int,
    scale: float | None,
    options: str,
) -> tuple[Tensor, Tensor]:
    """The operands are the keys' pages, the values' unless they are the same, the table and the lengths."""
    keywords = unpacked(options, extras, sinks=sinks, scale=scale, return_lse=True)
    if len(operands) == 3:
        return ops.mla_decode(q, *operands, **keywords | {"value_dim": value_dim})
    return ops.paged_attention(q, *operands, **keywords)


@_over_pages.register_fake
def _paged_results(
    q: Tensor, operands: object, sinks: object, extras: object, value_dim: int, *others: object
) -> tuple[Tensor, Tensor]:
    return q.new_empty((*q.shape[:-1], value_dim)), q.new_empty(q.shape[:-1], dtype=torch.float32)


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
    """`saved` are the backward op's first arguments: d_result, q, k, v, result and lse."""
    keywords = unpacked(
        options, extras, d_lse=d_lse, bias=bias, seed=seed, scale=scale, return_bias=return_bias or None
    )
    # Tiles that the caller chose for the forward pass do not suit this one.
    for name in "block_Q", "block_K", "stages", "threads", "splits":
        keywords.pop(name, None)
    op = ops.varlen_attention_backward if starts else ops.attention_backward
    out = (
        _backward_results(saved, d_lse, bias, return_bias)
        if any(map(_has_tokens_first, saved[1:4]))
        else None
    )
    return list(op(*saved, *starts, deterministic=deterministic, out=out, **keywords))


def _backward_results(
    saved: list[Tensor], d_lse: object, bias: Any, return_bias: bool, *others: object
) -> list[Tensor]:
    of_bias = [bias.new_empty(bias.shape, dtype=torch.float32)] if return_bias else []
    return [_empty_in_layout_of(x, x.shape[-1]) for x in saved[1:4]] + of_bias


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *operands, starts, extras, ctx.scale, ctx.options, ctx.deterministic = inputs
    ctx.start_count = len(starts)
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


_forward.register_fake(_forward_results)
_backward.register_fake(_backward_results)
_forward.register_autograd(_gradients, setup_context=_keep)

# Graphs that were exported with the first release name this op.
_library = torch.library.Library("tlc", "FRAGMENT")
_library.define("attention(Tensor q, Tensor k, Tensor v, bool causal=False, float? scale=None) -> Tensor")
_library.impl("attention", attention, "CompositeImplicitAutograd")
