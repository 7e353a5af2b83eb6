"""Loads of a pipelined loop with indirect or irregular addresses, which need statements around the loop."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from .copies import emit_copy
from .draft import Draft
from .forms import Form
from .nests import over_matrix
from .storage import allocate, condition, input_tile, own_tile
from .stores import TABLE_SPAN, entry_of
from .tiles import ON_CHIP, Index, Level, Shape, Tile, times
from .values import assign, elementwise, load, operand


class Surroundings:
    """Lets the body of a loop add statements before the loop, at the end of each turn, and after the loop."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._outer = draft.lines, draft.depth, draft.loops
        self.at_end_of_turn: list[Callable[[], None]] = []
        self.afterwards: list[Callable[[], None]] = []
        draft.lines = []

    @contextmanager
    def before(self) -> Iterator[None]:
        draft = self._draft
        inner = draft.lines, draft.depth, draft.loops, draft.defined, draft.unread
        draft.lines, draft.depth, draft.loops = self._outer
        draft.defined, draft.unread = [], []
        yield
        draft.lines, draft.depth, draft.loops, draft.defined, draft.unread = inner

    def end_turn(self) -> None:
        while self.at_end_of_turn:
            self.at_end_of_turn.pop()()

    def close(self) -> None:
        self._outer[0].extend(self._draft.lines)
        self._draft.lines = self._outer[0]
        for write in self.afterwards:
            write()


def _table_entry(draft: Draft, around: Surroundings, count: int, index: str) -> str:
    """A number from 0 up to `TABLE_SPAN`, of which each turn has `count`."""
    turn = draft.loops[-1]
    shape = (-(-turn.count * count // 4) * 4,)
    with around.before():
        if draft.chance(0.4):
            table = input_tile(draft, shape, draft.pick(["int32", "int32", "int64"]), Level.SMALL)
            draft.forms.add(Form.TENSOR_TABLE)
        else:
            table, is_loaded = allocate(draft, "shared", shape, "int32", Level.SMALL), draft.chance(0.5)
            assign(draft, table, load if is_loaded else elementwise)
            draft.forms.add(Form.LOADED_TABLE if is_loaded else Form.COMPUTED_TABLE)
    return entry_of(table, f"{times(turn.text, count)} + {index}")


def _source(draft: Draft, around: Surroundings, shape: Shape, dtype: str) -> Tile:
    """A tile to load from, which is the same in all turns of the loop."""
    with around.before():
        return input_tile(draft, shape, dtype, Level.SMALL)


def plain(draft: Draft, around: Surroundings, tile: Tile) -> None:
    load(draft, tile)


def by_table(draft: Draft, around: Surroundings, tile: Tile) -> None:
    """A gather of rows, or of pages of them."""
    (rows, columns), page = tile.shape, draft.pick([1, 1, 4, 16])
    entry = _table_entry(draft, around, -(-rows // page), f"i // {page}")
    source = _source(draft, around, (rows + TABLE_SPAN * page, columns), tile.dtype)
    value = source.at([f"{entry} * {page} + {draft.pick(['i', f'i % {page}'])}", "j"])
    place, roll = tile.at(["i", "j"]), draft.random.random()
    mask = f"i < {draft.scalar(draft.between(0, rows))} + {draft.loops[-1].text}" if roll < 0.4 else ""
    with over_matrix(draft, rows, columns):
        if roll < 0.15:
            draft.emit(f"if {mask}: {place} = {value}")
            draft.emit(f"else: {place} = 0")
        else:
            draft.emit(f"{place} = {value} if {mask} else 0" if mask else f"{place} = {value}")
    draft.forms.add(Form.TABLE_GATHER)


def in_pieces(draft: Draft, around: Surroundings, tile: Tile) -> None:
    """Several copies fill the tile, from pages of one tensor or each from its own."""
    axis = draft.pick([0, 0, 1])
    count = draft.pick([count for count in (1, 2, 2, 3, 4, 4) if tile.shape[axis] % count == 0])
    shape = tuple(extent // count if own == axis else extent for own, extent in enumerate(tile.shape))

    def piece(number: str) -> Tile:
        return tile.part([times(number, shape[own]) if own == axis else "0" for own in (0, 1)], shape)

    draft.forms.update([Form.SEVERAL_COPIES] * (count > 1))
    if draft.chance(0.4):
        for number in draft.random.sample(range(count), count):
            emit_copy(draft, input_tile(draft, shape, tile.dtype, Level.SMALL), piece(str(number)))
        return
    entry = _table_entry(draft, around, count, "page")
    pages = _source(draft, around, (TABLE_SPAN * shape[0], shape[1]), tile.dtype)
    numbers = draft.pick([f"T.unroll({count})", f"range({count})", str(tuple(range(count)))])
    with draft.block(f"for page in {numbers}"):
        emit_copy(draft, pages.part([draft.bind(times(entry, shape[0])), "0"], shape), piece("page"))


def by_variable(draft: Draft, around: Surroundings, tile: Tile) -> None:
    """Its row is kept in a variable, which moves on before or after the load."""
    (rows, columns), variable = tile.shape, draft.name("v")
    with around.before():
        draft.emit(
            f"{variable} = T.alloc_var(T.{draft.pick(['int32', 'int64'])}, init={draft.pick([0, 0, 8])})"
        )
    source = _source(draft, around, (3 * rows, columns), tile.dtype)
    step = _table_entry(draft, around, 1, "0") if draft.chance(0.4) else str(draft.pick([rows, rows // 2, 1]))

    def advance() -> None:
        guard = f"if {condition(draft)}: " if draft.chance(0.3) else ""
        change = draft.pick([f"+= {step}", f"= ({variable} + {step}) % {2 * rows}"])
        draft.emit(f"{guard}{variable} {change}")

    if draft.chance(0.3):
        advance()
    else:
        around.at_end_of_turn.append(advance)
    emit_copy(draft, source.part([variable, "0"], tile.shape), tile)
    draft.forms.add(Form.VARIABLE_INDEX)


def from_written(draft: Draft, around: Surroundings, tile: Tile) -> None:
    """Each turn takes the next rows of a tensor that the block also stores to."""
    (rows, columns), turn = tile.shape, draft.loops[-1]
    with around.before():
        room = own_tile(
            draft, ((turn.count + 3) * rows, columns), tile.dtype, Level.SMALL, "input", is_fixed=True
        )

    def tile_of(index: str, shift: int = 0) -> Tile:
        return room.part([f"{times(index, rows)} + {rows + shift}", "0"], tile.shape)

    def write(index: str, shift: int = 0) -> None:
        value, target = operand(draft, tile.shape, Level.SMALL, ON_CHIP), tile_of(index, shift)
        if draft.chance(0.75):
            return emit_copy(draft, value, target)
        with draft.block(f"for i, j in T.Parallel({rows}, {columns})"):
            draft.emit(f"{target.at(['i', 'j'])} = {value.at(['i', 'j'])}")

    def write_some() -> None:
        counter = Index(draft.name("t"), draft.between(1, min(turn.count, 2)), may_leave=False)
        steps = draft.pick([f"range({counter.count})", f"T.Pipelined({counter.count}, num_stages=2)"])
        with draft.block(f"for {counter.text} in {steps}", loop=counter):
            write(counter.text)

    form = draft.pick([Form.WRITTEN_BEFORE, Form.WRITTEN_BEHIND, Form.WRITTEN_AHEAD, Form.WRITTEN_AFTER])
    if form == Form.WRITTEN_BEFORE:
        with around.before():
            write_some()
    elif form == Form.WRITTEN_AFTER:
        around.afterwards.append(write_some)
    else:
        shifts = [0, 0, -rows, -1] if form == Form.WRITTEN_BEHIND else [1, rows // 2, rows, 2 * rows]
        around.at_end_of_turn.append(partial(write, turn.text, draft.pick(shifts)))
    emit_copy(draft, tile_of(turn.text), tile)
    draft.forms.add(form)


def stream(draft: Draft, around: Surroundings, shape: Shape, dtype: str) -> Tile:
    """A shared matrix that each turn loads afresh."""
    tile = allocate(draft, "shared", shape, dtype, Level.SMALL)
    ways = {plain: 6, by_table: 1, in_pieces: 1, by_variable: 1, from_written: 0 if draft.is_plain else 2}
    way = draft.favour(ways)
    assign(draft, tile, lambda draft, tile: way(draft, around, tile))
    draft.mark_read(tile)
    return tile
