"""The ops that training needs beside products and attention. Sums are in float32, in a fixed order."""

from typing import Any

from tlc.ops._operation import operation


@operation
def add_rms_norm(
    x: Any, residual: Any, weight: Any, eps: float = 1e-6, target: str | None = None, **parameters: object
) -> Any:
    """`rms_norm` of x + residual in x's dtype, and that sum in the residual's."""


@operation
def add_layer_norm(
    x: Any,
    residual: Any,
    weight: Any,
    bias: Any,
    eps: float = 1e-5,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """`layer_norm` of x + residual in x's dtype, and that sum in the residual's."""


@operation
def softmax_backward(dy: Any, y: Any, target: str | None = None, **parameters: object) -> Any:
    """The gradient of x, where y is `softmax(x)`."""


@operation
def rms_norm_backward(
    dy: Any,
    x: Any,
    weight: Any,
    eps: float = 1e-6,
    dresidual: Any = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradients of x and the weight.

    For `add_rms_norm`, x is the sum that it gave and `dresidual` that sum's gradient, which is added to x's.
    """


@operation
def layer_norm_backward(
    dy: Any,
    x: Any,
    weight: Any,
    eps: float = 1e-5,
    dresidual: Any = None,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradients of x, the weight and the bias. `dresidual` is as for `rms_norm_backward`."""


@operation
def swiglu(gate: Any, up: Any, target: str | None = None, **parameters: object) -> Any:
    """silu(gate) * up."""


@operation
def swiglu_backward(dy: Any, gate: Any, up: Any, target: str | None = None, **parameters: object) -> Any:
    """The gradients of gate and up."""


@operation
def rotary(
    q: Any,
    k: Any,
    cos: Any,
    sin: Any,
    interleaved: bool = False,
    head_axis: int = 1,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """x * cos + rotated(x) * sin for q and for k [batch, heads, length, dim].

    cos and sin are [length, columns] or [batch, length, columns], and a head's further columns stay the same.
    A pair (a, b) rotates to (-b, a). It has one element in each half of those columns, or is two neighbours
    if they are `interleaved`. With `head_axis=2`, q and k are [batch, length, heads, dim].
    """


@operation
def rotary_backward(
    dq: Any,
    dk: Any,
    cos: Any,
    sin: Any,
    interleaved: bool = False,
    head_axis: int = 1,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradients of q and k, from those of `rotary`'s results."""


@operation
def cross_entropy(
    logits: Any,
    labels: Any,
    ignore_index: int = -100,
    reduction: str = "mean",
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The loss of logits [..., classes] and labels [...], and each token's log(sum(exp(logits))), in float32.

    `reduction` is "mean", "sum" or "none". A label that is neither a class nor `ignore_index` gives NaN.
    """


@operation
def cross_entropy_backward(
    dloss: Any,
    logits: Any,
    labels: Any,
    lse: Any,
    ignore_index: int = -100,
    reduction: str = "mean",
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradient of the logits. `lse` is the second result of `cross_entropy`."""


@operation
def linear_cross_entropy(
    x: Any,
    weight: Any,
    labels: Any,
    ignore_index: int = -100,
    reduction: str = "mean",
    target: str | None = None,
    **parameters: object,
) -> Any:
    """`cross_entropy` of x [..., K] times the transpose of weight [classes, K], in chunks of classes."""


@operation
def linear_cross_entropy_backward(
    dloss: Any,
    x: Any,
    weight: Any,
    labels: Any,
    lse: Any,
    ignore_index: int = -100,
    reduction: str = "mean",
    weight_gradient: bool = True,
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradients of x and the weight, or without `weight_gradient` only the first."""
