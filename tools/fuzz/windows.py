"""Tiles of an image's sliding windows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from .draft import Draft
from .dtypes import is_packed
from .forms import Form, Theme
from .storage import MOST_TENSOR_ELEMENTS, declare_tensor, input_tile, uniform
from .tiles import Index, Level, Shape, Tile, times

MOST_SPARE_PIXELS = {1: 40, 2: 9, 3: 4}  # Along each dimension, by their number.


@dataclass(frozen=True)
class _Axis:
    """How a window slides along one dimension of the image."""

    kernel: int
    stride: int
    dilation: int
    pad: tuple[int, int]
    size: int
    places: int


@dataclass(frozen=True)
class _Image:
    name: str
    options: str  # The arguments that describe the window.
    channels: int
    taps: int
    row_step: str


def _axis(draft: Draft, rank: int) -> _Axis:
    kernel, dilation = draft.between(1, 3), draft.pick([1, 1, 2])
    stride = draft.between(1, 9) if draft.irregular() else draft.pick([1, 1, 2, 3])
    before = draft.pick([0, 0, 1, 1, 2, -1])
    after = draft.pick([before, before, draft.between(-1, 2)])
    span = dilation * (kernel - 1) + 1
    size = max(1, span - before - after) + draft.between(0, MOST_SPARE_PIXELS[rank])
    return _Axis(
        kernel, stride, dilation, (before, after), size, (size + before + after - span) // stride + 1
    )


def _options(draft: Draft, axes: Sequence[_Axis]) -> str:
    def spelling(numbers: Sequence[object]) -> str:
        is_one_number = len(set(numbers)) == 1 and isinstance(numbers[0], int) and draft.chance(0.7)
        return str(numbers[0] if is_one_number else tuple(numbers))

    return (
        f"{tuple(axis.kernel for axis in axes)}, stride={spelling([axis.stride for axis in axes])}, "
        f"dilation={spelling([axis.dilation for axis in axes])}, "
        f"pad={spelling([axis.pad[0] if axis.pad[0] == axis.pad[1] else axis.pad for axis in axes])}"
    )


def _image(draft: Draft, shape: Shape, dtype: str, kept: Shape = ()) -> _Image:
    """An image with about as many windows as the tiles of some counter's values cover."""
    rank = draft.pick([1, 2, 2, 2, 3])
    axes = [_axis(draft, rank) for _ in range(rank)]
    channels = draft.between(1, 20) if draft.irregular() else shape[1] * draft.pick([1, 1, 2])
    counter = Index(uniform(draft, 3), 3) if draft.chance(0.15) else draft.pick(draft.blocks + draft.loops)
    one = (*(axis.size for axis in axes), *kept, channels)
    wanted = -(-shape[0] * counter.count // math.prod(axis.places for axis in axes)) - draft.between(0, 1)
    batch = max(1, min(wanted, MOST_TENSOR_ELEMENTS // math.prod(one)))
    # TMA takes no image whose channels are dynamic.
    name = declare_tensor(draft, (batch, *one), dtype, dynamic_rank=None if draft.irregular() else 1 + rank)
    return _Image(
        name, _options(draft, axes), channels, math.prod(axis.kernel for axis in axes), counter.text
    )


def _step(draft: Draft, count: int) -> str:
    """Mostly below `count`."""
    counter = draft.pick(draft.loops[-1:] * 3 + draft.blocks)
    return counter.text if counter.count <= count or draft.chance(0.2) else f"{counter.text} % {count}"


def wants_windows(draft: Draft, shape: Shape, dtype: str) -> bool:
    return len(shape) == 2 and not is_packed(dtype) and draft.leans(Theme.WINDOWS)


def source_tile(draft: Draft, shape: Shape, dtype: str, level: Level) -> Tile:
    """A tile of a tensor that this kernel does not write, or of such a tensor's windows."""
    if not wants_windows(draft, shape, dtype):
        return input_tile(draft, shape, dtype, level)
    kept, is_flat = (draft.between(1, 3),) * draft.chance(0.2), draft.chance(0.75)
    image, name = _image(draft, shape, dtype, kept), draft.name("W")
    declarations = draft.pick([draft.allocations, draft.outputs])
    declarations.append(f"{name} = T.windows({image.name}, {image.options}, flat={is_flat})")
    draft.forms.add(Form.WINDOWS)
    between = [_step(draft, count) for count in (*kept, *[image.taps] * (not is_flat))]
    pieces = -(-image.channels * (image.taps if is_flat else 1) // shape[1])
    corner = [times(image.row_step, shape[0]), *between, times(_step(draft, pieces), shape[1])]
    for axis in 0, -1:
        if draft.is_producing:  # TMA needs a corner that the compiler knows not to be negative.
            corner[axis] = f"T.max({corner[axis]}, 0)"
        corner[axis] += f" {draft.pick('+-')} {draft.between(1, 9)}" * draft.irregular()
    return Tile(name, "global", dtype, Level.SMALL, shape, tuple(corner), (0, len(corner) - 1))


def im2col(draft: Draft, tile: Tile) -> None:
    image = _image(draft, tile.shape, tile.dtype)
    column_step = _step(draft, -(-image.channels * image.taps // tile.shape[1]))
    draft.emit(f"T.im2col({image.name}, {tile}, {image.row_step}, {column_step}, {image.options})")
    draft.forms.add(Form.IM2COL)
