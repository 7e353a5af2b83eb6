"""Statements that depend on the thread's index, and atomics."""

import math

from .copies import run_time_lengths
from .draft import Draft
from .dtypes import is_packed
from .forms import Form, Theme
from .storage import allocate, declare_tensor, own_tile
from .tiles import ANYWHERE, Level, Tile, unravel, whole
from .values import VARIABLES, assign, element, fill, operand, over_elements


def _scattered(draft: Draft, tile: Tile, step: str = "0") -> str:
    """An element that depends on the thread."""
    return tile.at(
        unravel(f"((thread * {draft.between(1, 5)} + {step}) % {math.prod(tile.shape)})", tile.shape)
    )


def exchange(draft: Draft) -> None:
    """Some of the threads pass values round, through a buffer."""
    count = draft.pick([draft.threads, draft.between(1, draft.threads), min(32, draft.threads)])
    source = operand(draft, draft.shape(), Level.SMALL, ANYWHERE)
    tile = allocate(draft, draft.pick(["shared", "shared", *ANYWHERE]), (count,), "int32", Level.SUMS)
    own, other = tile.at(["thread"]), tile.at([f"(thread + {draft.between(1, 40)}) % {count}"])
    with draft.block(f"if thread < {count}"):
        draft.emit(f"{own} = {_scattered(draft, source)}")
        with draft.block(draft.pick(["if True", "for turn in range(2)", "if thread % 2 == 0"])):
            draft.emit(f"{own} = {draft.bind(other)} + thread % 3")
    draft.mark_written(tile)


def arms(draft: Draft) -> None:
    """Two sets of threads take different arms, each with a buffer of its own."""
    result = allocate(draft, draft.pick(ANYWHERE), (draft.threads,), "int32", Level.SUMS)
    source = operand(draft, draft.shape(), Level.SMALL, ANYWHERE)
    split = draft.pick([draft.between(0, draft.threads), min(32, draft.threads)])
    for header, first, end in (f"if thread < {split}", 0, split), ("else", split, draft.threads):
        count = max(end - first, 1)
        with draft.block(header):
            tile = allocate(draft, "shared", (count,), "int32", Level.SUMS)
            draft.emit(f"{tile.at([f'thread - {first}'])} = {_scattered(draft, source)}")
            draft.emit(
                f"{result.at(['thread'])} = {tile.at([f'(thread + {draft.between(0, 40)}) % {count}'])}"
            )
    draft.mark_written(result)


def lone_thread(draft: Draft) -> None:
    """One thread walks through a tile, for as long as the data say."""
    tile = operand(draft, draft.shape(), Level.SUMS, ANYWHERE)
    count = math.prod(tile.shape)
    here, there = (
        tile.at(unravel(f"((turn + {draft.between(0, 99)}) % {count})", tile.shape)) for _ in range(2)
    )
    with draft.block(f"if thread == {draft.pick(range(draft.threads))}", "for turn in range(9)"):
        draft.emit(f"if {there} == 2: break")
        draft.emit(f"{here} = (T.int32({there}) + turn) % 3")
    draft.mark_written(tile)


def tree_sum(draft: Draft) -> None:
    count = 1 << draft.between(0, draft.threads.bit_length() - 1)
    tile = allocate(draft, "shared", (count,), "float32", Level.SUMS)
    assign(draft, tile)
    with draft.block(f"for turn in T.serial({count.bit_length() - 1})"):
        distance = draft.bind(f"{count // 2} >> turn")
        with draft.block(f"if thread < {distance}"):
            draft.emit(f"{tile.at(['thread'])} += {tile.at([f'thread + {distance}'])}")


def private_sums(draft: Draft) -> None:
    """Each thread works in its own storage, and takes its own way through a loop."""
    source = operand(draft, draft.shape(), Level.SMALL, ANYWHERE)
    result = allocate(draft, draft.pick(ANYWHERE), (draft.threads,), "float32", Level.SUMS)
    local, total, length = draft.name("l_"), draft.name("v"), draft.pick([1, 3, 4, 8])
    draft.emit(draft.allocation(local, "local", (length,), draft.dtype(Level.SMALL)))
    draft.emit(f"{total} = T.alloc_var(T.float32)")
    with draft.block(f"for turn in T.{draft.pick(['serial', 'unroll', 'vectorized'])}({length})"):
        draft.emit(f"{local}[turn] = {_scattered(draft, source, 'turn')}")
    with draft.block(f"for turn in range({draft.pick(['3', 'thread % 4', 'thread % 3, 5'])})"):
        if draft.chance(0.4):
            draft.emit(f"if {total} > 1: {draft.pick(['break', 'continue'])}")
        draft.emit(
            f"{total} += {draft.pick([f'{local}[(turn + thread) % {length}]', _scattered(draft, source)])}"
        )
    draft.emit(f"{result.at(['thread'])} = {total} + {local}[0]")
    draft.mark_written(result)


def own_rows(draft: Draft) -> None:
    """Each thread takes a row into its own storage, and passes it on."""
    shape = min(draft.threads, draft.rows), draft.pick([2, 4, 8, 12, 16])
    source = operand(draft, shape, Level.SMALL, ANYWHERE)
    result = allocate(draft, draft.pick(["shared", "global"]), shape, draft.dtype(Level.SMALL), Level.SMALL)
    local = draft.name("l_")
    draft.emit(draft.allocation(local, "local", shape[1:], draft.dtype(Level.SMALL)))
    with draft.block(f"if thread < {shape[0]}"):
        with draft.block(f"for j in T.vectorized({shape[1]})"):
            draft.emit(f"{local}[j] = {source.at([f'{shape[0] - 1} - thread', 'j'])}")
        with draft.block(f"for j in T.unroll({shape[1]})"):
            draft.emit(f"{result.at(['thread', 'j'])} = {local}[j]")
        if draft.chance(0.3):  # Each iteration needs the one before.
            with draft.block(f"for j in T.unroll({shape[1] - 1})"):
                here, there = result.at(["thread", "j"]), result.at(["thread", "j + 1"])
                draft.emit(f"{there} = T.max({there}, {here})")
    draft.mark_written(result)


def own_elements(draft: Draft) -> None:
    """Each thread updates its own element at its own pace. Packed ones share bytes with their neighbours'."""
    tile = operand(draft, (draft.threads,), Level.SMALL, ["shared", "global"])
    own = tile.at(["thread"])
    with draft.block(f"for turn in range({draft.pick(['2', 'thread % 3'])})"):
        draft.emit(f"{own} = (T.int32({own}) + thread + turn) % 3")
    draft.forms.update([Form.PACKED_IN_PLACE] * is_packed(tile.dtype))
    draft.mark_written(tile)


def single_element(draft: Draft) -> None:
    """One thread, or the block as one, updates an element."""
    tile = operand(draft, draft.shape(), Level.LARGE, ANYWHERE)
    target, source = (tile.at([str(draft.pick(range(extent))) for extent in tile.shape]) for _ in range(2))
    guard = draft.pick(["", f"if thread == {draft.pick(range(draft.threads))}: "])
    draft.emit(f"{guard}{target} = (T.int32({target}) + T.int32({source}) + 1) % 3")
    draft.mark_written(tile)


def _atomic_dtype(draft: Draft) -> str:
    return draft.pick(["float32", "float32", "int32", "int32", "int64", "float16", "float64"])


def _atomic(draft: Draft) -> str:
    return f"T.atomic_{draft.pick(['add', 'add', 'add', 'max', 'min'])}"


def atomic_tile(draft: Draft) -> None:
    """All blocks update one tensor."""
    source = operand(draft, draft.shape(), Level.SMALL)
    dtype = _atomic_dtype(draft)
    name = declare_tensor(draft, tuple(max(1, n - draft.irregular()) for n in source.shape), dtype)
    tile = whole(name, "global", dtype, Level.LARGE, source.shape)
    target = tile.at(["0"] * len(tile.shape))
    if Theme.SLICES in draft.themes and (lengths := run_time_lengths(draft, tile, may_exceed=True)):
        target = tile.cut(lengths)
        draft.forms.add(Form.SLICE_STORE)
    draft.emit(f"{_atomic(draft)}({target}, {source})")


def histogram(draft: Draft) -> None:
    shape, bins = draft.shape(), draft.between(1, 40)
    dtype = draft.pick(["float32", "int32"])
    tile = allocate(draft, draft.pick(["shared", "global"]), (bins,), dtype, Level.LARGE)
    assign(draft, tile, fill)
    if draft.chance(0.25):
        draft.emit(f"{_atomic(draft)}({tile.at([f'thread % {bins}'])}, thread % 3)")
        return
    key, value = element(draft, shape, Level.SUMS), element(draft, shape, Level.SMALL)
    with over_elements(draft, shape):
        draft.emit(f"{_atomic(draft)}({tile.at([f'(T.int32({key}) + i) % {bins}'])}, {value})")


def previous_values(draft: Draft) -> None:
    """An atomic whose result is used twice, and which must still run once."""
    shape = draft.shape()
    counters = own_tile(draft, shape, _atomic_dtype(draft), Level.SUMS, "input")
    result = allocate(draft, draft.pick(ANYWHERE), shape, "float32", Level.SUMS)
    value, indices = element(draft, shape, Level.SMALL), VARIABLES[: len(shape)]
    with over_elements(draft, shape):
        previous = draft.bind(f"{_atomic(draft)}({counters.at(indices)}, {value}, return_prev=True)")
        draft.emit(f"{result.at(indices)} = {previous} + T.abs({previous})")
    draft.mark_written(result)
