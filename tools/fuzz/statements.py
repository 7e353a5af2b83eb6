"""Statements of a block, and the control flow around them."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from . import groups, threads
from .copies import emit_copy
from .draft import PACKED, WARP, Draft
from .dtypes import FLOAT4, elements_filling, is_packed, stored_shape
from .forms import Form, Theme
from .overlaps import overlap, two_arguments
from .rows import column_walk, interleaved, long_rows
from .storage import allocate, condition, own_tile, part_of, uniform
from .subscripts import spelt_subscripts
from .tiles import ANYWHERE, ON_CHIP, RING_BUFFER, VIEW, Index, Level, Shape, Tile, times, whole
from .values import VARIABLES, assign, elementwise, fill, load, operand, over_elements, product

MOST_REPEATS = 24
DEEPEST_NESTING = 3
COUNTER = "  # counts"  # Marks the line without which a loop would never end.


def statement(draft: Draft) -> None:
    kinds: dict[Callable[[Draft], None], float] = {
        new_tile: 8,
        update: 6,
        update_part: 0.7,
        view: 0.3,
        save_one: 2,
        threads.exchange: 0.3,
        threads.arms: 0.2,
        threads.lone_thread: 0.15,
        threads.tree_sum: 0.15,
        threads.private_sums: 0.3,
        threads.own_rows: 0.3,
        threads.single_element: 0.3,
        threads.own_elements: 0.3,
        threads.atomic_tile: 1.5 if Theme.SLICES in draft.themes else 0.3,
        threads.histogram: 0.3,
        threads.previous_values: 0.15,
    }
    if Theme.PACKED in draft.themes:
        kinds |= {
            view: 6,
            update_packed: 5,
            threads.private_sums: 2,
            threads.own_rows: 4,
            threads.own_elements: 1,
        }
    if draft.depth < DEEPEST_NESTING:
        kinds |= {branch: 2, helper: 0.4}
        if 2 * draft.repeats() <= MOST_REPEATS:
            kinds |= {loop: 3, product_loop: 2, double_buffer: 0.5}
            kinds[relay] = 2 * draft.may_overlap_arguments
    if Theme.GROUPS in draft.themes:
        kinds |= {groups.swaps: 1, groups.lanes: 1.5 * (draft.threads % WARP == 0 and not draft.in_group)}
        if groups.can_split(draft):
            kinds |= {group: 8 * (draft.depth < DEEPEST_NESTING), groups.hand_over: 12 * (draft.depth == 0)}
    if Theme.ROWS in draft.themes:
        kinds |= {long_rows: 8, interleaved: 4, spelt_subscripts: 8, column_walk: 4}
    if Theme.OVERLAP in draft.themes:
        kinds[overlap] = 12
    if draft.loops and draft.loops[-1].may_leave:
        kinds[leave] = 0.7
    draft.favour(kinds)(draft)


@contextmanager
def scope(draft: Draft, *headers: str, counter: Index | None = None) -> Iterator[None]:
    """A block that saves what would otherwise go out of scope unread, and a few other tiles."""
    outer = draft.defined
    with draft.block(*headers, loop=counter):
        yield
        for tile in [tile for tile in draft.defined if tile not in outer and tile.space != "global"]:
            if tile in draft.unread or draft.chance(0.05 if tile.level == Level.SMALL else 0.3):
                save(draft, tile)


def statements(draft: Draft, count: int) -> None:
    for _ in range(count):
        statement(draft)


def group(draft: Draft) -> None:
    groups.branch(draft, scope, lambda: statements(draft, draft.between(1, 2)))


def new_tile(draft: Draft) -> None:
    level = draft.pick([Level.SMALL, Level.SUMS, Level.SUMS, Level.LARGE])
    space = draft.pick(["fragment"] * 5 + ["shared"] * 3 + ["global"])
    assign(draft, allocate(draft, space, draft.shape(), draft.dtype(level), level))


def update(draft: Draft) -> None:
    if not draft.defined:
        return new_tile(draft)
    return assign(draft, draft.pick(draft.unread + draft.defined))


def update_packed(draft: Draft) -> None:
    assign(draft, operand(draft, draft.shape(), Level.SMALL, ANYWHERE, draft.pick(PACKED)), elementwise)


def update_part(draft: Draft) -> None:
    tile = operand(draft, draft.shape(), Level.SUMS, ANYWHERE)
    shape = tuple(draft.pick([extent, (extent + 1) // 2, draft.between(1, extent)]) for extent in tile.shape)
    part = part_of(draft, tile, shape)
    draft.defined.append(part)
    assign(draft, part)
    draft.mark_read(part)
    draft.mark_written(tile)


def view(draft: Draft) -> None:
    """From here on, one buffer is used under two shapes, or a packed one also as its bytes."""
    tile = operand(
        draft, draft.shape(), Level.SUMS, dtype=draft.pick(PACKED) if draft.leans(Theme.PACKED) else ""
    )
    shape = draft.pick([tile.shape[::-1], (math.prod(tile.shape),)])
    has_whole_bytes = math.gcd(tile.shape[-1], shape[-1]) % elements_filling(8, tile.dtype) == 0
    if not tile.is_whole or tile.name.startswith(RING_BUFFER) or not has_whole_bytes:
        return
    name = draft.name(tile.root + VIEW)
    draft.forms.update([Form.PACKED_VIEW] * is_packed(tile.dtype))
    # Arbitrary bytes of float4 would hold fractions, and the generator keeps to whole numbers.
    if is_packed(tile.dtype) and tile.dtype != FLOAT4 and draft.chance(0.5):
        shape = stored_shape(tile.shape, tile.dtype)
        draft.emit(f"{name} = T.view({tile}, {shape}, T.uint8)")
        draft.mark_written(whole(name, tile.space, "uint8", Level.SUMS, shape))
    else:
        draft.emit(f"{name} = T.reshape({tile}, {shape})")
        draft.mark_written(whole(name, tile.space, tile.dtype, tile.level, shape))


def save_one(draft: Draft) -> None:
    save(draft, draft.pick(draft.unread) if draft.unread else operand(draft, draft.shape(), Level.SUMS))


def save(draft: Draft, tile: Tile) -> None:
    """Stores a tile in a new tensor, which the block may go on to read unless it is an output."""
    draft.mark_read(tile)
    dtype = "float16" if tile.level == Level.SUMS and draft.chance(0.4) else tile.dtype
    if is_packed(dtype) and draft.chance(0.3):
        dtype = draft.dtype(Level.SMALL)
    kind = draft.pick(["output", "output", "input"] + ["scratch"] * (draft.depth == 0 and draft.irregular()))
    saved = own_tile(draft, tile.shape, dtype, tile.level, kind)
    if tile.space == "fragment" and draft.chance(0.25):
        staged = allocate(draft, "shared", tile.shape, dtype, tile.level)
        emit_copy(draft, tile, staged)
        draft.defined.append(tile := staged)
    if draft.chance(0.15):
        indices = VARIABLES[: len(tile.shape)]
        with over_elements(draft, tile.shape):
            draft.emit(f"{saved.at(indices)} = {tile.at(indices)}")
    else:
        emit_copy(draft, tile, saved)
    if kind != "output":
        draft.mark_written(saved)
    if kind == "scratch":
        emit_copy(draft, saved, own_tile(draft, tile.shape, dtype, tile.level, "output"))


def branch(draft: Draft) -> None:
    for header in [f"if {condition(draft)}", "else"][: draft.between(1, 2)]:
        with scope(draft, header):
            statements(draft, draft.between(1, 2))


def helper(draft: Draft) -> None:
    """A function that may return before its statements, or between them."""
    name, loops = draft.name("helper"), draft.loops
    draft.loops = [replace(index, may_leave=False) for index in loops]
    with scope(draft, f"def {name}()"):
        for _ in range(draft.between(1, 2)):
            with draft.block(*["for turn in T.serial(2)"] * draft.chance(0.3)):
                draft.emit(f"if {condition(draft)}: return")
            statements(draft, 1)
    draft.loops = loops
    draft.emit(f"{name}()")
    draft.forms.add(Form.EARLY_RETURN)


def leave(draft: Draft) -> None:
    draft.emit(f"if {condition(draft)}: {draft.pick(['break', 'continue'])}")


def trip_count(draft: Draft, most: int) -> str:
    roll = draft.random.random()
    if roll < 0.5:
        return str(most)
    if roll < 0.75:
        return draft.pick([draft.scalar, draft.size])(draft.pick([most, most, draft.between(0, most)]))
    return f"{most} - {uniform(draft, draft.pick([2, most + 1]))}"


@contextmanager
def some_loop(draft: Draft, pipelined: float) -> Iterator[None]:
    most = draft.between(1, min(7, MOST_REPEATS // draft.repeats()))
    name, trips = draft.name("t"), trip_count(draft, most)
    first_lines = []
    if draft.chance(pipelined) and not draft.has_rings:  # A role has no stages.
        start = draft.pick(["0", "0", "0", "1", uniform(draft, 2) if draft.irregular() else "0"])
        stages = draft.pick([0, 1, 2, 2, 2, 3, 3, 4, 5])
        header = f"for {name} in T.Pipelined({start}, {trips}, num_stages={stages})"
    elif draft.chance(0.3):
        variable = draft.name("v")
        draft.emit(f"{variable} = T.alloc_var(T.int32)")
        header = f"while {variable} < {trips}"
        first_lines = [f"{name} = {variable} + 0", f"{variable} += 1{COUNTER}"]
    else:
        ranges = [f"T.serial({trips})", f"range(0, {trips}, 2)", f"range({trips} - 1, -1, -1)"]
        header = f"for {name} in {draft.pick([*ranges, f'T.unroll({min(most, 2)})'])}"
    with scope(draft, header, counter=Index(name, most)):
        for line in first_lines:
            draft.emit(line)
        yield


def loop(draft: Draft) -> None:
    with some_loop(draft, pipelined=0.6):
        statements(draft, draft.between(1, 3))


def double_buffer(draft: Draft) -> None:
    """A loop that uses one half of a buffer, and refills the other for its next turn."""
    shape = draft.shape()
    pair = operand(draft, (2 * shape[0], *shape[1:]), Level.SMALL, ["shared", "shared", *ANYWHERE])
    with some_loop(draft, pipelined=0.5):
        turn = draft.loops[-1].text
        this, other = (
            pair.part([times(f"{index} % 2", shape[0]), *("0" for _ in shape[1:])], shape)
            for index in (turn, f"({turn} + 1)")
        )
        assign(draft, other, load)
        draft.mark_read(other)
        draft.mark_written(this)
        statements(draft, draft.between(1, 2))


def relay(draft: Draft) -> None:
    """A pipeline that loads through one argument what an earlier turn may have stored through another."""
    shape, dtype = (draft.extent(), draft.extent()), draft.dtype(Level.SMALL)
    first, second = two_arguments(draft, (3 * shape[0], shape[1]), dtype, Level.SMALL)
    tile = allocate(draft, draft.pick(["shared", *ON_CHIP]), shape, dtype, Level.SMALL)
    with some_loop(draft, pipelined=0.9):
        turn = draft.loops[-1].text
        emit_copy(draft, first.part([times(f"{turn} % 3", shape[0]), "0"], shape), tile)
        draft.mark_written(tile)
        assign(draft, tile, elementwise)
        emit_copy(
            draft, tile, second.part([times(f"({turn} + {draft.between(0, 2)}) % 3", shape[0]), "0"], shape)
        )


def _streamed(draft: Draft, shape: Shape, level: Level, spaces: Sequence[str], dtype: str) -> Tile:
    """Mostly an operand that is loaded afresh, as those of a pipeline are."""
    if level > Level.SMALL or draft.chance(0.2):
        return operand(draft, shape, level, spaces, dtype)
    tile = allocate(draft, "shared" if draft.chance(0.8) else draft.pick(spaces), shape, dtype, level)
    assign(draft, tile, load)
    draft.mark_read(tile)
    return tile


def product_loop(draft: Draft) -> None:
    """The heart of a GEMM, with other statements thrown in."""
    level = draft.pick([Level.SUMS, Level.SUMS, Level.LARGE])
    space = draft.pick(ON_CHIP) if draft.irregular() else "fragment"
    total = allocate(draft, space, (draft.rows, draft.extent()), draft.dtype(Level.LARGE), level)
    assign(draft, total, fill)
    with some_loop(draft, pipelined=0.9):
        for _ in range(draft.pick([1, 1, 1, 2])):
            statements(draft, draft.chance(0.2))
            with scope(draft, *[f"if {condition(draft)}"] if draft.chance(0.15) else []):
                assign(draft, total, lambda draft, tile: product(draft, tile, _streamed))
                statements(draft, draft.chance(0.3))


def chain_loop(draft: Draft) -> None:
    """The heart of attention: a product, work on its result, and a second product of that."""
    total = allocate(draft, "fragment", (draft.rows, draft.extent()), "float32", Level.LARGE)
    assign(draft, total, fill)

    def chained(draft: Draft, shape: Shape, level: Level, spaces: Sequence[str], dtype: str) -> Tile:
        if level == Level.SMALL:
            return _streamed(draft, shape, level, spaces, dtype)
        score = allocate(draft, "fragment", shape, "float32", level)
        assign(draft, score, lambda draft, tile: product(draft, tile, _streamed))
        for _ in range(draft.between(1, 3)):
            draft.pick(
                [lambda: assign(draft, score, elementwise)] * 3
                + [lambda: assign(draft, total, elementwise), lambda: statement(draft)]
            )()
        weight = allocate(draft, draft.pick(["fragment"] * 4 + ["shared"]), shape, dtype, level)
        emit_copy(draft, score, weight)
        draft.mark_read(score)
        return weight

    with some_loop(draft, pipelined=1):
        assign(draft, total, lambda draft, tile: product(draft, tile, chained))
