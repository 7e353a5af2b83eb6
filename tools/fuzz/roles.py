"""Kernels of several roles of unequal size. Rings lead from earlier roles to later ones.

In each turn a role waits for its rings, fills its own and releases, so by induction none waits for ever.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field

from .copies import emit_copy
from .draft import INDENT, Draft
from .forms import Form
from .rings import suits_tma
from .statements import scope, statements, trip_count
from .storage import allocate, input_tile
from .stores import store
from .tiles import RING_BUFFER, Index, Level, Tile, whole
from .values import assign, fill, gather, load, operand

THREADS = [32, 64, 96, 128, 128, 128, 128, 256, 256]
MOST_THREADS = 640  # More would leave a thread too few registers.
PRODUCER_THREADS = 128


@dataclass
class _Ring:
    name: str
    tiles: list[Tile]
    lag: int  # How many turns later than its own a slot may be released.
    guard: list[str]  # The header of a branch, if the ring skips some turns.


@dataclass
class _Role:
    threads: int
    header: str
    fills: list[_Ring] = field(default_factory=list)
    reads: list[_Ring] = field(default_factory=list)


def _ring(draft: Draft, turn: Index) -> _Ring:
    tiles = []
    for _ in range(draft.pick([1, 1, 2])):
        shape, dtype = (draft.rows, draft.extent()), draft.dtype(Level.SMALL)
        tiles.append(whole(draft.name(RING_BUFFER), "shared", dtype, Level.SMALL, shape))
        draft.allocations.append(draft.allocation(tiles[-1].name, "shared", shape, dtype))
    guard = [f"if {turn.text} % 3 != {draft.between(0, 2)}"] * draft.chance(0.15)
    ring = _Ring(draft.name("r"), tiles, draft.chance(0.25) and not guard, guard)
    buffers = ", ".join(map(str, tiles))
    draft.allocations.append(f"{ring.name} = T.alloc_ring({buffers}, slots={ring.lag + draft.between(1, 3)})")
    return ring


def _graph(draft: Draft, turn: Index) -> list[_Role]:
    sizes = [draft.pick(THREADS) for _ in range(draft.pick([2, 3, 3, 4]))]
    while sum(sizes) > MOST_THREADS:
        sizes.pop()
    roles = [_Role(size, f"T.role({f'threads={size}' * (size != draft.threads)})") for size in sizes]
    for position, role in enumerate(roles[1:], 1):
        for _ in range(draft.pick([1, 1, 2])):
            filler = draft.pick([roles[position - 1], *roles[:position]])
            others = [ring for ring in filler.fills if ring not in role.reads]
            if others and draft.chance(0.7):
                role.reads.append(draft.pick(others))
                draft.forms.add(Form.SEVERAL_READERS)
            else:
                filler.fills.append(_ring(draft, turn))
                role.reads.append(filler.fills[-1])
    tiles = [tile for ring in roles[0].fills for tile in ring.tiles]
    if draft.threads % 128 == 0 and all(suits_tma(t.shape, t.dtype) for t in tiles) and draft.chance(0.4):
        roles[0].threads, roles[0].header = PRODUCER_THREADS, "T.producer()"
    draft.forms.update([Form.UNEQUAL_ROLES] * (len({role.threads for role in roles}) > 1))
    draft.forms.update([Form.CHAIN_OF_ROLES] * any(role.fills and role.reads for role in roles))
    return roles


def _fill(draft: Draft, tile: Tile, received: Sequence[Tile]) -> None:
    alike = [other for other in received if other.shape == tile.shape]
    if alike and draft.chance(0.6):
        source = draft.pick(alike)
        with draft.block(f"for i, j in T.Parallel({tile.shape[0]}, {tile.shape[1]})"):
            row = draft.pick(["i", f"{tile.shape[0] - 1} - i"])
            draft.emit(f"{tile.at('ij')} = (T.int32({source.at([row, 'j'])}) + j) % 5 - 2")
        draft.forms.add(Form.COMPUTED_RING)
        return
    way = draft.pick([load, load, gather, None])
    assign(draft, tile, way)
    draft.mark_read(tile)
    draft.forms.update([Form.GATHERED_RING] * (way is gather) + [Form.COMPUTED_RING] * (way is None))


def _use(draft: Draft, tile: Tile, total: Tile) -> Tile | None:
    """Reads a slot, which other roles may be reading too. Returns what it has made of it."""
    roll = draft.random.random()
    if roll < 0.5 and tile.dtype == draft.operand_dtype:
        b = operand(draft, (tile.shape[1], total.shape[1]), Level.SMALL, ["shared"], tile.dtype)
        draft.emit(f"T.gemm({tile}, {b}, {total})")
        draft.mark_written(total)
        return total
    if roll < 0.75 and tile.dtype in ("float16", "float32", "int32"):
        store(draft, tile)
        return None
    own = allocate(draft, draft.pick(["fragment", "fragment", "shared"]), tile.shape, tile.dtype, tile.level)
    emit_copy(draft, tile, own)
    draft.mark_written(own)
    return own


def _take_turns(draft: Draft, role: _Role, turn: Index, trips: str) -> None:
    total = allocate(draft, "fragment", (draft.rows, draft.extent()), draft.sum_dtype, Level.SUMS)
    if role.reads:
        assign(draft, total, fill)
        draft.mark_read(total)
    late = [ring for ring in role.reads if ring.lag and draft.chance(0.7)]
    with scope(draft, f"for {turn.text} in range({trips})", counter=turn):
        received, held = list[Tile](), list[_Ring]()
        for ring in role.reads:
            with scope(draft, *ring.guard) if ring.guard else nullcontext():
                draft.emit(f"T.ring_wait({ring.name})")
                made = [result for tile in ring.tiles if (result := _use(draft, tile, total))]
                if ring in late or (not ring.guard and draft.chance(0.5)):
                    held.append(ring)
                    received += ring.tiles
                else:
                    draft.emit(f"T.ring_release({ring.name})")
            received += [] if ring.guard else made
        for ring in role.fills:
            with scope(draft, *ring.guard, f"with T.produce({ring.name})"):
                for tile in ring.tiles:
                    _fill(draft, tile, received)
                    draft.defined = [other for other in draft.defined if other != tile]
        statements(draft, draft.chance(0.2))
        for ring in held:
            draft.emit(f"{f'if {turn.text} > 0: ' * (ring in late)}T.ring_release({ring.name})")
    for ring in late:
        draft.emit(f"if {trips} > 0: T.ring_release({ring.name})")
    if role.reads:
        draft.mark_written(total)


def _produce(draft: Draft, role: _Role, turn: Index, trips: str) -> None:
    draft.producer = draft.lines
    with draft.producing(), draft.block(f"for {turn.text} in range({trips})", loop=turn):
        for ring in role.fills:
            sources = [input_tile(draft, tile.shape, tile.dtype, tile.level) for tile in ring.tiles]
            with draft.block(*ring.guard, f"with T.produce({ring.name})"):
                for source, tile in zip(sources, ring.tiles, strict=True):
                    emit_copy(draft, source, tile)


def role_graph(draft: Draft, loops: Sequence[str]) -> list[str]:
    """The lines of all roles, in any order. Each stands in the same `loops` over tiles."""
    draft.shrink_tiles(threads=64)
    turn = Index(draft.name("t"), draft.between(1, 5), may_leave=False)
    trips = trip_count(draft, turn.count)
    bindings, sections = draft.lines, []
    for role in _graph(draft, turn):
        draft.lines, draft.threads = ["thread = T.get_thread_binding()"], role.threads
        with scope(draft, *loops):
            for line in bindings:
                draft.emit(line)
            (_produce if role.header == "T.producer()" else _take_turns)(draft, role, turn, trips)
        sections.append([f"with {role.header}:", *(INDENT + line for line in draft.lines)])
    draft.random.shuffle(sections)
    return [line for section in sections for line in section]
