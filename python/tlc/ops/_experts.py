"""Declares the grouped products, the expert layer, and narrow floats with a scale for each block."""

from typing import Any

from tlc.ops._operation import operation


@operation
def grouped_matmul(
    a: Any, w: Any, ends: Any, out_dtype: object = None, target: str | None = None, **parameters: object
) -> Any:
    """Multiplies rows `ends[g - 1]` to `ends[g]` of a [M, K] by w[g], of w [groups, K, N].

    Rows past the last end give zeros. An end counts as at least 0 and those before it, and as at most M.
    """


@operation
def grouped_matmul_backward_data(
    dy: Any, w: Any, ends: Any, out_dtype: object = None, target: str | None = None, **parameters: object
) -> Any:
    """The gradient of `grouped_matmul`'s a."""


@operation
def grouped_matmul_backward_weight(
    dy: Any, a: Any, ends: Any, out_dtype: object = None, target: str | None = None, **parameters: object
) -> Any:
    """The gradient of `grouped_matmul`'s w. Each group's depends on its own rows only."""


@operation
def route(logits: Any, top: int = 2, renormalize: bool = True, target: str | None = None) -> Any:
    """The indices and weights [tokens, top] of the greatest of softmax(logits), which is [tokens, experts].

    With `renormalize`, a token's weights sum to 1.
    """


@operation
def route_backward(
    dweights: Any, logits: Any, indices: Any, renormalize: bool = True, target: str | None = None
) -> Any:
    """The gradient of `route`'s logits, from that of its weights."""


@operation
def apply_experts(
    x: Any,
    gate: Any,
    up: Any,
    down: Any,
    indices: Any,
    weights: Any,
    activation: str = "silu",
    target: str | None = None,
    **parameters: object,
) -> Any:
    """For each token, the weighted sum of (activation(x gate[e]) * (x up[e])) down[e] over its experts e.

    x is [tokens, model], gate and up are [experts, model, hidden], and down is [experts, hidden, model].
    `indices` and `weights` are [tokens, top]. An index that is no expert's, such as -1, adds nothing.
    """


@operation
def apply_experts_backward(
    dy: Any,
    x: Any,
    gate: Any,
    up: Any,
    down: Any,
    indices: Any,
    weights: Any,
    activation: str = "silu",
    target: str | None = None,
    **parameters: object,
) -> Any:
    """The gradients of x, gate, up, down and weights."""


@operation
def moe(
    x: Any,
    gate: Any,
    up: Any,
    down: Any,
    logits: Any,
    top: int = 2,
    renormalize: bool = True,
    activation: str = "silu",
    target: str | None = None,
    **parameters: object,
) -> Any:
    """A whole expert layer: `route`, and then `apply_experts`."""


@operation
def quantize_fp8(x: Any, block_rows: int = 1, out_dtype: object = None, target: str | None = None) -> Any:
    """8-bit floats, and a float32 scale for each block of 128 columns and `block_rows` rows: 1 or 128.

    x is about its codes times their scales. The codes are float8_e4m3fn by default.
    """


@operation
def quantize_blocks(
    x: Any, format: str, round_up: bool = False, tensor_scale: Any = None, target: str | None = None
) -> Any:
    """The codes and the scales of x [..., K] in a format such as "mxfp4", and then NVFP4's tensor scale.

    An MX format rounds its scales down, by OCP's rule, or with `round_up` so that no element is clipped.
    """


@operation
def scaled_matmul(
    a: Any,
    a_scales: Any,
    w: Any,
    w_scales: Any,
    out_dtype: object = None,
    target: str | None = None,
    a_format: str | None = None,
    w_format: str | None = None,
    a_tensor_scale: Any = None,
    w_tensor_scale: Any = None,
    **parameters: object,
) -> Any:
    """The product of a [M, K] and w [K, N], as `quantize_fp8` or `quantize_blocks` gives them.

    Scales of float32 are those of each 1x128 of a and each 128x128 of w. Scales of one byte are those of
    an MX format or NVFP4, which needs naming only if the types and shapes fit several.

    w is copied unless it is a transposed view of [N, K]. The result is bfloat16 by default.
    """


@operation
def grouped_scaled_matmul(
    a: Any,
    a_scales: Any,
    w: Any,
    w_scales: Any,
    ends: Any,
    out_dtype: object = None,
    target: str | None = None,
    a_format: str | None = None,
    w_format: str | None = None,
    a_tensor_scale: Any = None,
    w_tensor_scale: Any = None,
    **parameters: object,
) -> Any:
    """`scaled_matmul` with w [groups, K, N], for groups of rows as in `grouped_matmul`."""
