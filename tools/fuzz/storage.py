"""New tiles: in tensors, in shared memory and in fragments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .draft import Draft, described
from .dtypes import VECTOR_BITS, bits_of, elements_filling, is_packed, stored_shape
from .forms import Form, Theme
from .tiles import Index, Level, Shape, Tile, plus, times, whole

MOST_TENSOR_ELEMENTS = 100_000
VECTOR = 8  # Elements in 16 bytes of a 16-bit type.
SCRATCH = "G"  # Starts the name of a tensor from `T.alloc_global`.


def declare_tensor(
    draft: Draft,
    shape: Shape,
    dtype: str,
    kind: str = "input",
    name: str = "",
    dynamic_rank: int | None = None,
    **description: object,
) -> str:
    """At most the first `dynamic_rank` sizes are dynamic. A described `memory` fixes its placement."""
    name = name or draft.name({"input": "A", "output": "O", "scratch": SCRATCH}[kind])
    draft.count_storage("global", shape, dtype)
    is_dynamic = draft.chance(0.3)
    spellings = list(map(str, shape))
    for axis, size in enumerate(shape[:dynamic_rank]):
        if is_dynamic and draft.chance(0.6):
            # The bytes of a packed row leave its length open.
            spellings[axis] = draft.size(
                size, kind != "input" or (is_packed(dtype) and axis == len(shape) - 1)
            )
    sizes = "".join(f"{spelling}, " for spelling in spellings)
    if kind == "scratch":
        draft.outputs.append(f"{name} = T.alloc_global(({sizes}), T.{dtype})")
        return name
    is_free = "memory" not in description
    declares_strides = (
        kind == "input" and is_free and not is_dynamic and not is_packed(dtype) and draft.irregular()
    )
    if kind == "output":
        lines, line = draft.outputs, f"{name} = T.empty(({sizes}), T.{dtype})"
    elif declares_strides:
        strides = _strides(draft, shape)
        lines, line = draft.parameters, f"{name}: T.StridedTensor(({sizes}), {strides}, T.{dtype}),"
    else:
        lines, line = draft.parameters, f"{name}: T.Tensor(({sizes}), T.{dtype}),"
    if is_free and draft.leans(Theme.PLACEMENT):
        description |= _placement(draft, shape, dtype, declares_strides)
    lines.append(described(line, name=name, kind=kind, dtype=dtype, shape=shape, **description))
    return name


def _placement(draft: Draft, shape: Shape, dtype: str, declares_strides: bool) -> dict[str, object]:
    """Where an argument lies, which the program does not say. In elements, or a packed type's bytes."""
    placement: dict[str, object] = {}
    if not declares_strides and draft.chance(0.4):
        placement["strides"] = _strides(draft, stored_shape(shape, dtype))
        draft.forms.add(Form.GAPS)
    if not placement or draft.chance(0.4):
        per_vector = VECTOR_BITS // max(bits_of(dtype), 8)
        placement["offset"] = draft.pick([1, per_vector // 2, draft.between(1, per_vector - 1)])
        draft.forms.add(Form.MISALIGNED)
    return placement


def _strides(draft: Draft, shape: Shape) -> Shape:
    order = list(reversed(range(len(shape))))
    if draft.chance(0.3):
        draft.random.shuffle(order)
    strides, stride = [0] * len(shape), draft.pick([1, 1, 1, 2])
    for axis in order:
        strides[axis] = stride
        stride = stride * shape[axis] + draft.pick([0, 1, 2, VECTOR, 3 * VECTOR])
    return tuple(strides)


def _arrange(draft: Draft, tile: Tile, counters: Sequence[Index], is_ragged: bool) -> tuple[Tile, Shape]:
    """Gives each combination of the counters its own place for the tile, and sizes the tensor to suit."""
    extents: list[int | None] = list(tile.shape)
    for _ in range(draft.pick([0, 0, 0, 1, 1, 2])):
        extents.insert(draft.between(0, len(extents) - (not draft.irregular())), None)
    corner, sizes = ["0"] * len(extents), [extent or 1 for extent in extents]
    for counter in counters:
        axis = draft.between(0, len(extents) - 1)
        corner[axis] = plus(times(counter.text, sizes[axis]), corner[axis])
        sizes[axis] *= counter.count
    axes = tuple(axis for axis, extent in enumerate(extents) if extent)
    vector = elements_filling(VECTOR_BITS, tile.dtype) if draft.is_producing or draft.chance(0.5) else VECTOR
    for axis in axes if is_ragged else ():
        step = vector if axis == len(extents) - 1 and draft.family != "odd" and not draft.irregular() else 1
        if draft.chance(0.3):
            sizes[axis] = max(sizes[axis] + step * draft.between(-3, 2), step)
        # A negative constant would count from the end.
        if draft.irregular():
            shift = step * draft.between(1, 3)
            corner[axis] += f" - {shift}" if corner[axis] != "0" and draft.chance(0.5) else f" + {shift}"
            corner[axis] = corner[axis].removeprefix("0 + ")
    return replace(tile, corner=tuple(corner), axes=axes, is_whole=False), tuple(sizes)


def _affordable(draft: Draft, shape: Shape, needed: list[Index], wanted: list[Index]) -> list[Index]:
    counters = list(needed)
    for counter in wanted:
        if math.prod([*shape, counter.count, *(other.count for other in counters)]) <= MOST_TENSOR_ELEMENTS:
            counters.append(counter)
    draft.random.shuffle(counters)
    return counters


def input_tile(draft: Draft, shape: Shape, dtype: str, level: Level) -> Tile:
    """A tile of a tensor that this kernel does not write."""
    earlier = [
        tensor for tensor in draft.earlier if tensor.level <= level and len(tensor.shape) >= len(shape)
    ]
    if earlier and draft.chance(0.4):
        tensor = draft.pick(earlier)
        tensor = replace(tensor, axes=tensor.axes[-len(shape) :])
        return tensor.part([times(uniform(draft, 2), extent) for extent in shape], shape)
    # The blocks of a cluster share the tiles that do not depend on them.
    blocks = [block for block in draft.blocks if not draft.is_clustered or draft.chance(0.4)]
    wanted = [counter for counter in reversed(blocks + draft.loops) if draft.chance(0.85)]
    if draft.irregular() or (draft.is_producing and draft.chance(0.2)):
        wanted.insert(0, Index(uniform(draft, 3), 3))
    counters = _affordable(draft, shape, [], wanted)
    tile, sizes = _arrange(draft, whole("", "global", dtype, Level.SMALL, shape), counters, is_ragged=True)
    return replace(tile, name=declare_tensor(draft, sizes, dtype))


def coded_tile(draft: Draft, shape: Shape, dtype: str, **allowed: Any) -> Tile:
    """A tile within a new tensor, which holds only these `nibbles` or `codes`. None of them is 0."""
    counters = _affordable(draft, shape, [], draft.loops + draft.blocks)
    tile, sizes = _arrange(draft, whole("", "global", dtype, Level.LARGE, shape), counters, is_ragged=False)
    return replace(tile, name=declare_tensor(draft, sizes, dtype, **allowed))


def own_tile(draft: Draft, shape: Shape, dtype: str, level: Level, kind: str, is_fixed: bool = False) -> Tile:
    """A tile of a new tensor, which no other block touches. A fixed one is the same in all turns of loops."""
    is_scratch = kind == "scratch"
    loops = [loop for loop in draft.loops if not (is_scratch or is_fixed) and draft.chance(0.8)]
    counters = _affordable(draft, shape, draft.blocks, loops)
    tile, sizes = _arrange(
        draft, whole("", "global", dtype, level, shape), counters, is_ragged=not is_scratch
    )
    name = declare_tensor(draft, sizes, dtype, kind)
    if kind != "output":
        draft.written.append(whole(name, "global", dtype, level, sizes))
    return replace(tile, name=name)


def allocate(draft: Draft, space: str, shape: Shape, dtype: str, level: Level) -> Tile:
    """A whole buffer, a view of one, or a part of one."""
    if space == "global":
        return own_tile(draft, shape, dtype, level, "input")
    name = draft.name(space[0] + "_")
    declare = draft.emit if draft.chance(0.15) else draft.allocations.append
    if not draft.irregular():
        declare(draft.allocation(name, space, shape, dtype))
        return whole(name, space, dtype, level, shape)
    if draft.chance(0.15) and shape[-1] % elements_filling(8, dtype) == 0:
        declare(f"{name} = T.reshape(T.alloc_{space}({math.prod(shape)}, T.{dtype}), {shape})")
        return whole(name, space, dtype, level, shape)
    if draft.chance(0.4):
        declare(draft.allocation(name, space, (2, *shape), dtype))
        corner = (uniform(draft, 2), *("0" for _ in shape))
        return Tile(name, space, dtype, level, shape, corner, tuple(range(1, len(corner))))
    outer = tuple(extent + draft.pick([0, 0, 1, VECTOR, min(extent, 32)]) for extent in shape)
    declare(draft.allocation(name, space, outer, dtype))
    return part_of(draft, whole(name, space, dtype, level, outer), shape)


def part_of(draft: Draft, tile: Tile, shape: Shape) -> Tile:
    offsets = []
    for room, extent in zip(tile.shape, shape, strict=True):
        step = draft.pick([1, VECTOR, extent, extent])
        count = (room - extent) // step + 1
        is_dynamic = count > 1 and draft.chance(0.3)
        offsets.append(
            times(uniform(draft, count), step) if is_dynamic else str(step * draft.between(0, count - 1))
        )
    return tile.part(offsets, shape)


def uniform(draft: Draft, count: int) -> str:
    """An integer from 0 up to `count` that is the same in all threads."""
    counters = [counter.text for counter in draft.blocks + draft.loops]
    tiles = [tile for tile in draft.defined if tile.space != "global" or draft.chance(0.5)]
    roll = draft.random.random()
    if roll < 0.15 and tiles:
        tile = draft.pick(tiles)
        value = f"T.int32({tile.at([str(draft.between(0, extent - 1)) for extent in tile.shape])})"
    elif roll < 0.35:
        value = f"{declare_tensor(draft, (8,), 'int32')}[{draft.pick(counters)}]"
    elif roll < 0.5:
        value = f"{draft.scalar(draft.between(0, 9))} + {draft.pick(counters)}"
    else:
        value = f"{counters[-1]} + {draft.pick([*counters, '1', '2'])}"
    return draft.bind(f"({value}) % {count}")


def condition(draft: Draft) -> str:
    if draft.loops and draft.chance(0.4):
        loop = draft.pick(draft.loops)
        return f"{loop.text} {draft.pick(['==', '!=', '<', '>='])} {draft.between(0, loop.count - 1)}"
    return f"{uniform(draft, draft.between(2, 3))} {draft.pick(['==', '!='])} 0"
