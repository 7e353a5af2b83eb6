"""Groups of threads, the mbarriers and copies with which they pass tiles on, and exchanges between lanes."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from .copies import emit_copy
from .draft import WARP, Draft
from .forms import Form
from .storage import allocate, input_tile, own_tile
from .tiles import RING_BUFFER, Index, Level, Tile, whole
from .values import assign, fill, operand

WARPGROUP = 128
Scope = Callable[..., AbstractContextManager[None]]


def can_split(draft: Draft) -> bool:
    """Whether these are the block's own threads, and enough of them for two groups."""
    return draft.threads % WARP == 0 and draft.threads > WARP and not (draft.has_rings or draft.in_group)


def _border(draft: Draft) -> int:
    step = WARPGROUP if draft.threads > WARPGROUP and draft.chance(0.8) else WARP
    return draft.pick(range(step, draft.threads, step))


def _header(draft: Draft, first: int, end: int) -> str:
    if first % WARPGROUP == 0 and end % WARPGROUP == 0 and draft.chance(0.5):
        return f"with T.ws({', '.join(map(str, range(first // WARPGROUP, end // WARPGROUP)))})"
    return draft.pick(
        [f"if {first} <= thread < {end}", f"if T.get_warp_idx(32) >= {first // WARP} and thread < {end}"]
    )


@contextmanager
def _group(draft: Draft, first: int, end: int, known: list[Tile]) -> Iterator[None]:
    """Inside, statements are written for a block of the group's size that knows only these tiles."""
    outer, start = (draft.threads, draft.defined, draft.unread, draft.loops), len(draft.lines)
    draft.threads, draft.defined, draft.unread, draft.in_group = end - first, known, [], True
    draft.loops = [Index(loop.text, loop.count, may_leave=False) for loop in draft.loops]
    yield
    (draft.threads, draft.defined, draft.unread, draft.loops), draft.in_group = outer, False
    for number in range(start + 1, len(draft.lines)):
        draft.lines[number] = re.sub(r"\bthread\b", f"(thread - {first})", draft.lines[number])
    draft.forms.add(Form.GROUP)


def branch(draft: Draft, scope: Scope, body: Callable[[], None]) -> None:
    """One group works on the block's tiles, and perhaps another, beside it, on tiles of its own."""
    if draft.chance(0.15):
        first = draft.between(0, draft.threads - 1)
        end = draft.between(first + 1, first // WARP * WARP + WARP)
        with _group(draft, first, end, list(draft.defined)), scope(draft, f"if {first} <= thread < {end}"):
            body()
        return
    border = _border(draft)
    first, end = draft.pick([(0, border), (border, draft.threads)])
    others = (end, draft.threads) if first == 0 else (0, first)
    header = _header(draft, first, end)
    with _group(draft, first, end, list(draft.defined)), scope(draft, header):
        body()
    if header.startswith("if") and draft.chance(0.6):
        with _group(draft, *others, []), scope(draft, "else"):
            body()


def _send(draft: Draft, source: Tile, slot: Tile, barrier: str) -> None:
    way = draft.pick(["tma", "tma", "late", "waited", "plain"])
    if way == "tma":
        draft.emit(f"T.tma_copy({source}, {slot}, barrier={barrier})")
    elif way == "plain":
        emit_copy(draft, source, slot)
    else:
        draft.emit(f"T.async_copy({source}, {slot})")
    if way == "waited":
        draft.emit("T.ptx_wait_group(0)")
    draft.emit(f"T.{'cp_async_barrier_noinc' if way == 'late' else 'barrier_arrive'}({barrier})")
    draft.forms.update([Form.COPY_BY_HAND] * (way != "plain"))


def _receive(draft: Draft, slot: Tile, total: Tile) -> None:
    if draft.chance(0.3):
        emit_copy(draft, slot, own_tile(draft, slot.shape, slot.dtype, slot.level, "input"))
        return
    b = operand(draft, (slot.shape[1], total.shape[1]), Level.SMALL, ["shared"], slot.dtype)
    draft.emit(
        draft.pick(["T.gemm({})", "T.wgmma_gemm({}); T.wait_wgmma(0)"]).format(f"{slot}, {b}, {total}")
    )


def hand_over(draft: Draft) -> None:
    """One group loads tiles into slots, and another takes them. Each has a loop, or both stand in one."""
    border, slots = _border(draft), draft.between(1, 3)
    sender, receiver = draft.random.sample([(0, border), (border, draft.threads)], 2)
    turn = Index(draft.name("t"), draft.between(1, 5), may_leave=False)
    name, full, free = draft.name(RING_BUFFER), draft.name("full"), draft.name("free")
    shape, dtype, place = (draft.rows, draft.extent()), draft.operand_dtype, f"{turn.text} % {slots}"
    slot = Tile(name, "shared", dtype, Level.SMALL, shape, (place, "0", "0"), (1, 2))
    total = whole(draft.name("f_"), "fragment", draft.sum_dtype, Level.SUMS, (draft.rows, draft.extent()))
    draft.allocations += [
        draft.allocation(name, "shared", (slots, *shape), dtype),
        draft.allocation(total.name, total.space, total.shape, total.dtype),
        f"{full} = T.alloc_barrier([{sender[1] - sender[0]}] * {slots})",
        f"{free} = T.alloc_barrier([{receiver[1] - receiver[0]}] * {slots})",
    ]

    def send() -> None:
        source = input_tile(draft, shape, dtype, Level.SMALL)
        draft.emit(f"T.barrier_wait({free}[{place}], ({turn.text} // {slots} + 1) % 2)")
        _send(draft, source, slot, f"{full}[{place}]")

    def receive() -> None:
        draft.emit(f"T.barrier_wait({full}[{place}], {turn.text} // {slots} % 2)")
        _receive(draft, slot, total)
        draft.emit(f"T.barrier_arrive({free}[{place}])")

    draft.emit(f"T.clear({total})")
    loop, is_inside = [f"for {turn.text} in range({turn.count})"], draft.chance(0.5)
    with draft.block(*loop * (not is_inside), loop=turn):
        for (first, end), step in draft.random.sample([(sender, send), (receiver, receive)], 2):
            with _group(draft, first, end, []), draft.block(_header(draft, first, end), *loop * is_inside):
                step()
    with _group(draft, *receiver, []), draft.block(_header(draft, *receiver)):
        emit_copy(draft, total, own_tile(draft, total.shape, total.dtype, total.level, "input"))
    draft.forms.add(Form.MBARRIER)


def lanes(draft: Draft) -> None:
    """The lanes of each warp exchange their elements."""
    tile = operand(draft, (draft.threads,), Level.SMALL, ["shared", "global"])
    result = allocate(draft, draft.pick(["shared", "global"]), tile.shape, "int32", Level.LARGE)
    own, width = f"T.int32({tile.at(['thread'])})", draft.pick([2, 8, 16, 32])
    kind, lane = draft.pick(["sync", "xor", "up", "down"]), draft.pick([draft.between(0, 31), "thread % 5"])
    value = draft.pick([f"T.shfl_{kind}({own}, {lane}, width={width})", f"T.syncthreads_count({own} > 0)"])
    draft.emit(f"{result.at(['thread'])} = {value}")
    draft.forms.add(Form.LANES)
    draft.mark_written(result)


def swaps(draft: Draft) -> None:
    """Each thread changes its own element by one of the rarer atomics, and keeps what was there."""
    tile = allocate(draft, draft.pick(["shared", "global"]), (draft.threads,), "int32", Level.SUMS)
    assign(draft, tile, fill)
    own = tile.at(["thread"])
    update = draft.pick(
        [
            f"T.atomic_cas({own}, thread % 3, 5)",
            f"T.atomic_exchange({own}, thread % 3)",
            f"T.atomic_{draft.pick(['and', 'or', 'xor'])}({own}, thread % 3, return_prev=True)",
        ]
    )
    previous = draft.bind(update)
    draft.emit(f"T.atomic_store({own}, {previous} + T.atomic_load({own}))")
    draft.forms.add(Form.SWAP)
    draft.mark_written(tile)
