"""The ways for a product's result to leave: by tiles or by elements, masked or scattered, stored or added."""

from .copies import emit_copy
from .draft import Draft
from .forms import Form
from .statements import save
from .storage import declare_tensor, input_tile, own_tile
from .tiles import Level, Tile, times, whole

TABLE_SPAN = 5  # The data of a tensor go from -2 to 2.


def entry_of(table: Tile, index: str) -> str:
    """A number from 0 up to `TABLE_SPAN`. A table that an earlier kernel has left may have any dtype."""
    element = table.at([index])
    return f"({element if table.dtype in ('int32', 'int64') else f'T.int32({element})'} + 2) % {TABLE_SPAN}"


def _loaded(draft: Draft, length: int = 1, index: str = "0") -> str:
    return f"({entry_of(input_tile(draft, (length,), 'int32', Level.SMALL), index)})"


def _stored_dtype(draft: Draft, tile: Tile) -> str:
    return "float16" if tile.level < Level.LARGE and draft.chance(0.5) else tile.dtype


def _common_tensor(draft: Draft, tile: Tile) -> Tile:
    """A tensor that all blocks add to."""
    shape = (
        tile.shape[0] + draft.pick([0, 8, 29]),
        tile.shape[1] + draft.pick([0, 0, 8, -8 * (tile.shape[1] > 8)]),
    )
    dtype = "int32" if "int" in tile.dtype else "float32"
    return whole(declare_tensor(draft, shape, dtype), "global", dtype, Level.LARGE, shape)


def _mask(draft: Draft, tile: Tile) -> list[str]:
    """The header of a branch, or none."""
    rows, columns = (
        draft.pick([draft.scalar(draft.between(0, extent)), f"{extent} - 3 * {_loaded(draft)}"])
        for extent in tile.shape
    )
    masks = [f"i < {rows}", f"i < {rows} and j < {columns}", f"j < {columns}", f"i >= {rows}", "j <= i"]
    return [f"if {draft.pick(masks)}"] if draft.chance(0.8) else []


def _elements(tile: Tile) -> str:
    return f"for i, j in T.Parallel({tile.shape[0]}, {tile.shape[1]})"


def store_at_offset(draft: Draft, tile: Tile) -> None:
    """The turns of a loop may overlap, and then the last one wins."""
    (rows, columns), step = tile.shape, draft.pick([1, 8, tile.shape[0] // 4 + 1])
    shape = (rows + (TABLE_SPAN - 1) * step, columns)
    room = own_tile(draft, shape, _stored_dtype(draft, tile), tile.level, "output", is_fixed=True)
    emit_copy(draft, tile, room.part([draft.bind(times(_loaded(draft), step)), "0"], tile.shape))
    draft.forms.add(Form.LOADED_STORE)


def add_at_offset(draft: Draft, tile: Tile) -> None:
    row = draft.bind(f"{_loaded(draft)} * {draft.pick([1, 8, 16])} - {draft.pick([0, 0, 8])}")
    column = draft.pick(["0", "0", f"{_loaded(draft)} * {draft.pick([1, 4, 8])}"])
    draft.emit(f"T.atomic_add({_common_tensor(draft, tile).at([row, column])}, {tile})")
    draft.forms.add(Form.LOADED_ATOMIC)


def store_masked(draft: Draft, tile: Tile) -> None:
    value = tile.at(["i", "j"]) + draft.pick(["", "", " + 1"])
    if draft.chance(0.3):
        line = f"T.atomic_add({_common_tensor(draft, tile).at(['i', 'j'])}, {value})"
    else:
        target = own_tile(draft, tile.shape, _stored_dtype(draft, tile), tile.level, "output")
        line = f"{target.at(['i', 'j'])} = {value}"
    with draft.block(_elements(tile), *_mask(draft, tile)):
        draft.emit(line)
    draft.forms.add(Form.MASKED_STORE)


def scatter(draft: Draft, tile: Tile) -> None:
    (rows, columns), value = tile.shape, tile.at(["i", "j"])
    entry = _loaded(draft, rows, "i")
    if draft.chance(0.4):
        line = f"T.atomic_add({_common_tensor(draft, tile).at([f'i // 2 + {entry}', 'j'])}, {value})"
    else:
        room = own_tile(
            draft, (2 * rows, columns), _stored_dtype(draft, tile), tile.level, "output", is_fixed=True
        )
        line = f"{room.at([f'2 * ({rows - 1} - i) + {entry} % 2', 'j'])} = {value}"
    with draft.block(_elements(tile), *_mask(draft, tile) * draft.chance(0.5)):
        draft.emit(line)
    draft.forms.add(Form.SCATTER)


def store(draft: Draft, tile: Tile) -> None:
    """Sends a matrix to a new tensor."""
    draft.favour({save: 1, store_at_offset: 1, add_at_offset: 1, store_masked: 1, scatter: 1})(draft, tile)
    draft.mark_read(tile)
