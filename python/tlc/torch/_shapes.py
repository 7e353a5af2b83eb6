"""What the custom ops tell a trace about their results."""

from torch import Tensor


def like(x: Tensor) -> Tensor:
    """An op's results are contiguous, whereas `torch.empty_like` would keep a view's order of dimensions."""
    return x.new_empty(x.shape)
