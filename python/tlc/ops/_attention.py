"""The declarations of attention's ops. docs/attention.md says what their common options mean."""

from collections.abc import Callable, Sequence
from typing import Any

from tlc.ops._operation import operation

Function = Callable[..., Any]
Window = tuple[int | None, int | None]


@operation
def attention(
    q: Any,
    k: Any,
    v: Any,
    causal: bool | str = False,
    scale: float | None = None,
    target: str | None = None,
    *,
    window: Window | None = None,
    softcap: float | None = None,
    sinks: Any = None,
    bias: Any = None,
    dropout: float = 0.0,
    seed: Any = None,
    score: Function | None = None,
    mask: Function | None = None,
    extras: Sequence[Any] = (),
    return_lse: bool = False,
    **parameters: object,
) -> Any:
    """softmax(scale * q k^T) v over [batch, heads, length, dim]. With `causal`, query i sees keys 0 to i.

    k and v may have fewer heads: neighbouring heads of q then share one. `scale` defaults to 1 / sqrt(dim).
    """


@operation
def attention_backward(
    d_result: Any,
    q: Any,
    k: Any,
    v: Any,
    result: Any,
    lse: Any,
    *,
    d_lse: Any = None,
    deterministic: bool = False,
    return_bias: bool = False,
    **options: object,
) -> Any:
    """The gradients of q, k and v, and with `return_bias` of the bias.

    `options` are the forward pass's, but for `sinks`.
    """


@operation
def varlen_attention(
    q: Any,
    k: Any,
    v: Any,
    q_starts: Any,
    k_starts: Any,
    causal: bool | str = False,
    scale: float | None = None,
    **options: object,
) -> Any:
    """`attention` over packed sequences, [tokens, heads, dim].

    Sequence n lies from `starts[n]` up to `starts[n + 1]`.
    """


@operation
def varlen_attention_backward(
    d_result: Any,
    q: Any,
    k: Any,
    v: Any,
    result: Any,
    lse: Any,
    q_starts: Any,
    k_starts: Any,
    *,
    d_lse: Any = None,
    deterministic: bool = False,
    **options: object,
) -> Any:
    """The gradients of q, k and v."""


@operation
def paged_attention(
    q: Any,
    k_pages: Any,
    v_pages: Any,
    table: Any,
    lengths: Any,
    causal: bool | str = True,
    scale: float | None = None,
    *,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    **options: object,
) -> Any:
    """Of each sequence's last queries, [batch, heads, dim] or [batch, queries, heads, dim].

    Key j of sequence n is `k_pages[table[n, j // page], j % page]`, for j below `lengths[n]`.
    """


@operation
def mla_decode(
    q: Any,
    cache: Any,
    table: Any,
    lengths: Any,
    scale: float | None = None,
    value_dim: int = 512,
    *,
    k_scale: float = 1.0,
    **options: object,
) -> Any:
    """`paged_attention` over a cache [pages, page, dim] that all heads share.

    Its first `value_dim` channels are the values too.
    """
