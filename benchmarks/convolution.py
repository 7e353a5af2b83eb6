"""The work of the convolution benchmarks: one pass of a layer, on square, channels-last images of float16."""

import math
from typing import Any, NamedTuple

import tlc
from measure import GpuWork, halves

BATCH = 128
PASSES = ("forward", "backward_data", "backward_weight")


class Layer(NamedTuple):
    side: int
    inputs: int
    outputs: int
    kernel: int = 3
    stride: int = 1
    groups: int = 1

    def __str__(self) -> str:
        groups = f" G{self.groups}" * (self.groups > 1)
        window = f"{self.kernel}x{self.kernel}/{self.stride}"
        return f"{self.side}x{self.side} {self.inputs}>{self.outputs}{groups} {window}"

    @property
    def padding(self) -> int:
        """A filter of an even size cuts the image into patches."""
        return self.kernel // 2 if self.kernel % 2 else 0

    def shapes(self, batch: int) -> list[tuple[int, ...]]:
        """Of x, w and y."""
        places = (self.side + 2 * self.padding - self.kernel) // self.stride + 1
        return [
            (batch, self.side, self.side, self.inputs),
            (self.outputs, self.kernel, self.kernel, self.inputs // self.groups),
            (batch, places, places, self.outputs),
        ]

    def call(self, name: str, x: Any, w: Any, dy: Any) -> tuple[Any, tuple[Any, ...]]:
        """A pass's op, and its arguments."""
        options = self.stride, self.padding, 1, self.groups
        return {
            "forward": (tlc.ops.conv, (x, w, *options)),
            "backward_data": (tlc.ops.conv_backward_data, (dy, w, self.side, *options)),
            "backward_weight": (tlc.ops.conv_backward_weight, (dy, x, self.kernel, *options)),
        }[name]


def by_pytorch(name: str, layer: Layer, x: Any, w: Any, dy: Any) -> Any:
    """PyTorch names the channels second, wherever they lie."""
    import torch

    torch.backends.cudnn.benchmark = x.dtype == torch.float16  # The peer tries its algorithms.
    torch.backends.cudnn.allow_tf32 = False
    x, w, dy = (tensor.permute(0, 3, 1, 2) for tensor in (x, w, dy))
    options = [layer.stride] * 2, [layer.padding] * 2, [1, 1], False, [0, 0], layer.groups
    if name == "forward":
        return torch.ops.aten.convolution(x, w, None, *options).permute(0, 2, 3, 1)
    wanted = [name == "backward_data", name == "backward_weight", False]
    gradients = torch.ops.aten.convolution_backward(dy, x, w, None, *options, wanted)
    return gradients[wanted.index(True)].permute(0, 2, 3, 1)


def one_pass(name: str, layer: Layer, batch: int) -> GpuWork:
    def ours(*tensors: Any, **defines: Any) -> Any:
        operation, arguments = layer.call(name, *tensors)
        return operation(*arguments, **defines)

    x, w, y = layer.shapes(batch)
    return GpuWork(
        make=lambda: halves(x, w, y),
        ours=ours,
        peer=lambda *tensors: by_pytorch(name, layer, *tensors),
        reference=lambda *tensors: by_pytorch(name, layer, *(tensor.float() for tensor in tensors)),
        tolerance=1e-3,
        flops=2 * math.prod(y) * math.prod(w[1:]) if w[-1] >= 64 else 0,
        moved_bytes=2 * (math.prod(x) + math.prod(y)),
        row_dimensions=3 if name == "backward_weight" or layer.inputs < 8 or layer.outputs < 8 else 1,
        compiles_in_thread=True,
    )


def all_passes(*shapes: tuple[int, int, int]) -> dict[str, GpuWork]:
    """A shape is the side of the image, its channels and their groups, for a 3x3 filter."""
    return {
        f"{size}x{size}x{channels} G{groups} {name}": one_pass(
            name, Layer(size, channels, channels, groups=groups), BATCH
        )
        for size, channels, groups in shapes
        for name in PASSES
    }
