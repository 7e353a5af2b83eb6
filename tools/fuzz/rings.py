"""Kernels that are scheduled by hand. Both roles are written at once, with the same loops and branches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from .copies import emit_copy
from .draft import INDENT, Draft
from .dtypes import VECTOR_BITS, elements_filling
from .forms import Form
from .sparse import fetch_by_copy
from .statements import MOST_REPEATS, scope, statements, trip_count
from .storage import allocate, condition
from .tiles import RING_BUFFER, Index, Level, Shape, Tile, whole
from .values import assign, fill, operand, product
from .windows import source_tile

DEEPEST_NESTING = 2
BOX_BITS = 1024


@dataclass
class _Ring:
    name: str
    lag: int  # How many turns later than its own a slot is released.
    copies: list[tuple[Tile, Tile]] = field(default_factory=list)


def suits_tma(shape: Shape, dtype: str) -> bool:
    """Rows are whole vectors, and each matrix of a stack is a box, which starts on 128 bytes."""
    has_aligned_boxes = len(shape) < 3 or shape[-2] * shape[-1] % elements_filling(BOX_BITS, dtype) == 0
    return has_aligned_boxes and shape[-1] % elements_filling(VECTOR_BITS, dtype) == 0


class _Turn:
    """The rings that one stretch of a loop's body waits for, reads and releases."""

    def __init__(self, may_lag: bool) -> None:
        self.may_lag = may_lag
        self.rings: list[_Ring] = []
        self.async_products = 0

    def fetch(self, draft: Draft, shape: Shape, dtype: str, source: Callable[[], Tile]) -> Tile:
        if not suits_tma(shape, dtype):
            return fetch_by_copy(draft, shape, dtype, source)
        if not self.rings or draft.chance(0.3):
            self.rings.append(_Ring(draft.name("r"), draft.pick([0, 0, 1, 1, 2]) if self.may_lag else 0))
            draft.emit(f"T.ring_wait({self.rings[-1].name})")
        tile = whole(draft.name(RING_BUFFER), "shared", dtype, Level.SMALL, shape)
        draft.allocations.append(draft.allocation(tile.name, "shared", shape, dtype))
        with draft.producing():
            self.rings[-1].copies.append((source(), tile))
        return tile

    def operand(self, draft: Draft, shape: Shape, level: Level, spaces: Sequence[str], dtype: str) -> Tile:
        if level > Level.SMALL or draft.chance(0.15):
            return operand(draft, shape, level, spaces, dtype)
        tile = self.fetch(draft, shape, dtype, lambda: source_tile(draft, shape, dtype, level))
        if tile.name.startswith(RING_BUFFER):
            draft.defined.append(tile)
        return tile

    def produce(self, draft: Draft) -> None:
        for ring in draft.random.sample(self.rings, len(self.rings)):
            buffers = ", ".join(tile.name for _, tile in ring.copies)
            slots = ring.lag + draft.pick([1, 1, 2, 2, 3])
            draft.allocations.append(f"{ring.name} = T.alloc_ring({buffers}, slots={slots})")
            draft.forms.add(Form.SEVERAL_RINGS if draft.ring_count else Form.RING)
            draft.ring_count += 1
            with draft.producing(), draft.block(f"with T.produce({ring.name})"):
                for source, tile in ring.copies:
                    emit_copy(draft, source, tile)

    def release(self, draft: Draft) -> None:
        if self.async_products and self.rings:
            most = self.async_products * min(ring.lag for ring in self.rings)
            draft.emit(f"T.gemm_wait({draft.pick([most, most, draft.between(0, most)])})")
        for ring in self.rings:
            guard = f"if {draft.loops[-1].text} >= {ring.lag}: " if ring.lag else ""
            draft.emit(f"{guard}T.ring_release({ring.name})")
            draft.forms.update([Form.LATE_RELEASE] * bool(ring.lag))


def _agreed(draft: Draft, expression: Callable[[], str]) -> str:
    """An expression that both roles compute, each for itself."""
    with draft.producing():
        start = len(draft.lines)
        text = expression()
        bindings = draft.lines[start:]
    draft.lines += bindings
    return text


@contextmanager
def _in_both_roles(draft: Draft, header: str, counter: Index | None = None) -> Iterator[None]:
    draft.producer.append(f"{INDENT * draft.depth}{header}:")
    count = len(draft.producer)
    with scope(draft, header, counter=counter):
        yield
        draft.producer += [f"{INDENT * draft.depth}pass"] * (len(draft.producer) == count)


def _multiply(draft: Draft, turn: _Turn, total: Tile) -> None:
    is_async = draft.chance(0.6)

    def way(draft: Draft, tile: Tile) -> None:
        product(draft, tile, turn.operand, turn.fetch, is_async)

    for _ in range(draft.pick([1, 1, 1, 2])):
        assign(draft, total, way)
        turn.async_products += is_async


def _take_turn(draft: Draft, total: Tile, may_lag: bool, nesting: int) -> _Turn:
    turn = _Turn(may_lag)
    with scope(draft):
        if draft.chance(0.7):
            _multiply(draft, turn, total)
        else:
            tile = turn.operand(draft, draft.shape(), Level.SMALL, ["shared"], draft.dtype(Level.SMALL))
            draft.mark_written(tile)
            statements(draft, draft.between(0, 2))
        turn.produce(draft)
        statements(draft, draft.chance(0.2))
        if nesting < DEEPEST_NESTING and 2 * draft.repeats() <= MOST_REPEATS and draft.chance(0.15):
            _loop(draft, total, nesting + 1)
    turn.release(draft)
    return turn


def _loop(draft: Draft, total: Tile, nesting: int) -> None:
    most = draft.between(1, min(7, MOST_REPEATS // draft.repeats()))
    counter, trips = (
        Index(draft.name("t"), most, may_leave=False),
        _agreed(draft, lambda: trip_count(draft, most)),
    )
    turns = []
    with _in_both_roles(draft, f"for {counter.text} in range({trips})", counter):
        for _ in range(draft.pick([1, 1, 2])):
            if draft.chance(0.15):
                with _in_both_roles(draft, f"if {_agreed(draft, lambda: condition(draft))}"):
                    turns.append(_take_turn(draft, total, may_lag=False, nesting=nesting))
            else:
                turns.append(_take_turn(draft, total, may_lag=True, nesting=nesting))
            statements(draft, draft.chance(0.15))
    if draft.depth == 0 and draft.chance(0.3):  # No later turn needs the slots that are still held.
        return
    if any(turn.async_products for turn in turns):
        draft.emit("T.gemm_wait(0)")
    for ring in (ring for turn in turns for ring in turn.rings if ring.lag):
        draft.emit(f"for late in range(T.min({trips}, {ring.lag})): T.ring_release({ring.name})")


def ring_loops(draft: Draft) -> None:
    level = draft.pick([Level.SUMS, Level.SUMS, Level.SUMS, Level.LARGE])
    total = allocate(draft, "fragment", (draft.rows, draft.extent()), draft.dtype(Level.LARGE), level)
    assign(draft, total, fill)
    for _ in range(draft.pick([1, 1, 1, 2])):
        _loop(draft, total, nesting=1)


def roles(draft: Draft) -> list[str]:
    """The lines of both roles, in either order."""
    bodies = [("producer", draft.producer), ("consumer", draft.lines)]
    draft.random.shuffle(bodies)
    return [
        line for name, body in bodies for line in (f"with T.{name}():", *(INDENT + line for line in body))
    ]
