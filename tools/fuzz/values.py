"""Ways to give a tile its values, and to come by the operands that they need."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from . import scaled, sparse
from .copies import emit_copy, may_stay_partly, run_time_lengths
from .draft import PACKED, Draft
from .dtypes import bits_of, is_packed
from .forms import Form, Theme
from .nests import over_matrix
from .storage import allocate, condition, input_tile, part_of, uniform
from .tiles import ANYWHERE, ON_CHIP, RING_BUFFER, Level, Shape, Tile, unravel, whole
from .windows import im2col, source_tile, wants_windows

VARIABLES = ("i", "j", "k")
DEEPEST_CHAIN = 3
MOST_SELECTED = 24  # The most elements that T.topk is asked for. Beyond 16 it sorts.


def operand(
    draft: Draft, shape: Shape, level: Level, spaces: Sequence[str] = ON_CHIP, dtype: str = ""
) -> Tile:
    """A tile that holds values of at most this level: an old one, a part of one, or a new one."""
    usable = [
        tile
        for tile in draft.defined
        if tile.level <= level and tile.space in spaces and tile.root not in draft.busy
        if len(tile.shape) == len(shape) and dtype in ("", tile.dtype)
    ]
    alike = [tile for tile in usable if tile.shape == shape]
    unread = [tile for tile in alike if tile in draft.unread]
    larger = [tile for tile in usable if all(a >= b for a, b in zip(tile.shape, shape, strict=True))]
    if unread and draft.chance(0.8):
        tile = draft.pick(unread)
    elif alike and draft.chance(0.4):
        tile = draft.pick(alike)
    elif larger and draft.irregular():
        return part_of(draft, draft.pick(larger), shape)
    else:
        if alike and draft.chance(0.4):
            tile = draft.pick(alike)
        else:
            level = level if draft.chance(0.6) else Level.SMALL
            tile = allocate(draft, draft.pick(spaces), shape, dtype or draft.dtype(level), level)
        assign(draft, tile)
    draft.mark_read(tile)
    return tile


def assign(draft: Draft, tile: Tile, way: Callable[[Draft, Tile], None] | None = None) -> None:
    """Writes all of a tile, in a way that may use what it held."""
    draft.busy.append(tile.root)
    (way or draft.favour(_ways(draft, tile)))(draft, tile)
    draft.busy.pop()
    draft.mark_written(tile)


def _ways(draft: Draft, tile: Tile) -> dict[Callable[[Draft, Tile], None], float]:
    ways: dict[Callable[[Draft, Tile], None], float] = {load: 12 if tile.level == Level.SMALL else 2}
    if len(draft.busy) > DEEPEST_CHAIN:
        return ways
    ways |= {fill: 0.3, copy: 3, elementwise: 4, by_threads: 0.5}
    if len(tile.shape) == 2:
        ways[transpose] = 0.5
    ways[regroup] = 1
    if tile.space == "global" or is_packed(tile.dtype):
        return ways
    if tile.is_whole and not tile.name.startswith(RING_BUFFER):
        ways[copy_bits] = 0.5
    ways |= {ordered: 0.3, running_extreme: 0.2}
    if len(tile.shape) < 3:
        ways[reduce] = 8 if len(tile.shape) == 1 else 0.2
    if len(tile.shape) == 1:
        ways |= {folded: 1, by_reducer: 1.5}
    if tile.level > Level.SMALL and tile.dtype not in ("uint8", "bfloat16"):
        ways[scan] = 0.7
        if len(tile.shape) == 2:
            ways[product] = 10 if tile.space == "fragment" else 1
    return ways


def load(draft: Draft, tile: Tile) -> None:
    if tile.space == "shared" and len(tile.shape) == 2 and draft.chance(0.15):
        return gather(draft, tile)
    if wants_windows(draft, tile.shape, tile.dtype) and draft.chance(0.4):
        return im2col(draft, tile)
    converts = draft.irregular() or (draft.leans(Theme.PACKED) and draft.chance(0.3))
    dtype = draft.dtype(Level.SMALL) if converts else tile.dtype
    return emit_copy(draft, source_tile(draft, tile.shape, dtype, tile.level), tile)


def gather(draft: Draft, tile: Tile) -> None:
    """Takes rows in another order, and their columns in pieces."""
    rows, columns = tile.shape
    piece = draft.pick([size for size in (1, 2, 4, 8, 16, 24, columns, columns) if columns % size == 0])
    source = input_tile(draft, (columns // piece, rows, piece), tile.dtype, tile.level)
    row = draft.pick(["i", "-1 - i", f"3 * i + {uniform(draft, 4)}"])
    if draft.chance(0.4):
        row = f"i + T.int32({operand(draft, (rows,), Level.SMALL, ANYWHERE).at(['i'])})"
    column = f"(j + {draft.pick([0, 0, 0, 4, piece, uniform(draft, 2) + ' * 8'])})"
    value = source.at(
        [f"{column} // {piece} % {columns // piece}", f"({row}) % {rows}", f"{column} % {piece}"]
    )
    bound = draft.pick([8, 3, f"{uniform(draft, 3)} * 8"])
    forms = [f"{value} if j < {bound} else 0", f"0.0 if i % 3 == 1 or j >= {bound} else {value}"]
    with over_matrix(draft, rows, columns):
        draft.emit(f"{tile.at(['i', 'j'])} = {draft.pick([value, value, *forms])}")


def copy(draft: Draft, tile: Tile) -> None:
    emit_copy(draft, operand(draft, tile.shape, tile.level, ANYWHERE), tile)


def fill(draft: Draft, tile: Tile) -> None:
    target = str(tile)
    if (
        may_stay_partly(draft, tile)
        and draft.leans(Theme.SLICES)
        and (lengths := run_time_lengths(draft, tile))
    ):
        target = tile.cut(lengths)
        draft.forms.add(Form.SLICE_STORE)
    draft.emit(f"T.clear({target})" if draft.chance(0.7) else f"T.fill({target}, {uniform(draft, 3)})")


def transpose(draft: Draft, tile: Tile) -> None:
    draft.emit(f"T.transpose({operand(draft, tile.shape[::-1], tile.level)}, {tile})")


def regroup(draft: Draft, tile: Tile) -> None:
    """Reads a fragment by some of the digits of an index: in groups, in periods, or in strides."""
    axis, radix = draft.pick([-1, -1, 0]), draft.pick([2, 2, 3, 4, 8, 32])
    shape, indices = list(tile.shape), list(VARIABLES[: len(tile.shape)])
    own, extent = indices[axis], shape[axis]
    indices[axis], shape[axis] = draft.pick(
        [
            (f"{own} // {radix}", -(-extent // radix)),
            (f"{own} % {radix}", radix),
            (f"2 * {own} + {draft.between(0, 1)}", 2 * extent),
            (f"{own} // {2 * radix} * {radix} + {own} % {radix}", -(-extent // (2 * radix)) * radix),
        ]
    )
    source = operand(draft, tuple(shape), tile.level, ["fragment"])
    with over_elements(draft, tile.shape):
        draft.emit(f"{tile.at(VARIABLES[: len(shape)])} = {source.at(indices)}")
    draft.forms.add(Form.DIGITS)


def copy_bits(draft: Draft, tile: Tile) -> None:
    """Copies between views that have another shape and integers of another width."""
    source = whole(draft.name("f_"), "fragment", tile.dtype, tile.level, tile.shape)
    draft.allocations.append(draft.allocation(source.name, source.space, source.shape, source.dtype))
    assign(draft, source)
    draft.mark_read(source)
    row = tile.shape[-1] * bits_of(tile.dtype)
    bits = draft.pick([bits for bits in (8, 16, 32, 64) if row % bits == 0])
    count = math.prod(tile.shape[:-1]) * row // bits
    last = draft.pick([last for last in (1, 2, 8, row // bits, count) if count % last == 0])
    views = (f"T.view({buffer}, {(count // last, last)}, T.int{bits})" for buffer in (source, tile))
    draft.emit(f"T.copy({', '.join(views)})")
    draft.forms.add(Form.RETYPED_VIEW)


def _below(level: Level) -> Level:
    return Level(max(level - 1, Level.SMALL))


def _operand_dtypes(draft: Draft, result: Tile) -> tuple[str, str]:
    dtype = "int8" if "int" in result.dtype else draft.wide_dtype(Level.SMALL)
    if result.level == Level.LARGE and dtype.startswith("float8"):  # Too coarse for sums.
        dtype = "float16"
    packed = [name for name in PACKED if "int" in name or "float" in result.dtype]
    a, b = (draft.pick(packed) if draft.leans(Theme.PACKED) else dtype for _ in range(2))
    # A product of two packed integer operands may run on the 4-bit instructions.
    if is_packed(a) and "int" in result.dtype and draft.chance(0.5):
        b = draft.pick(packed)
    draft.forms.update([Form.MIXED_PRODUCT] * (bits_of(a) != bits_of(b)))
    return a, b


def product(
    draft: Draft,
    tile: Tile,
    make: Callable[..., Tile] = operand,
    fetch: sparse.Fetch = sparse.fetch_by_copy,
    is_async: bool = False,
) -> None:
    """`make` gives the operands, and `fetch` a sparse product's metadata or a scaled one's scales."""
    (m, n), k = tile.shape, draft.extent()
    is_sparse = not is_async and draft.leans(Theme.SPARSE)
    if is_sparse:  # Its instructions take a K of 32 or 64.
        k = -(-k // 4) * 4 if draft.family == "odd" or draft.irregular() else draft.pick([32, 64, 64, 128])
    is_scaled = not is_sparse and not is_async and scaled.wants_scales(draft, tile)
    if is_scaled and draft.family != "odd" and not draft.irregular():
        k = draft.pick([32, 64, 128, 128])
    kept = k // 2 if is_sparse else k
    formats = scaled.formats(draft, k) if is_scaled else []
    a_dtype, b_dtype = [dtype for dtype, _ in formats] or _operand_dtypes(draft, tile)
    transposes = {"A": draft.chance(0.2), "B": draft.chance(0.5), "E": is_sparse and draft.chance(0.2)}
    a_spaces = ["shared"] if tile.level == Level.SUMS and draft.chance(0.7) else ["fragment", *ON_CHIP]
    operands = [
        make(draft, (kept, m) if transposes["A"] else (m, kept), _below(tile.level), a_spaces, a_dtype)
    ]
    if is_sparse:
        operands.append(sparse.metadata(draft, m, k, a_dtype, transposes["E"], fetch))
    b_spaces = ON_CHIP if draft.irregular() else ["shared"]
    operands.append(make(draft, (n, k) if transposes["B"] else (k, n), Level.SMALL, b_spaces, b_dtype))
    options = [
        str(scaled.scales(draft, rows, k, one, fetch)) for rows, one in zip((m, n), formats, strict=False)
    ]
    options += [f"transpose_{name}=True" for name, is_on in transposes.items() if is_on]
    if draft.chance(0.4):
        options.append(f"policy=T.GemmWarpPolicy.{draft.pick(['FullRow', 'FullCol'])}")
    if tile in draft.defined:
        options += [f"clear_accum={condition(draft)}"] * draft.chance(0.1)
    elif draft.chance(0.5):
        options.append("clear_accum=True")
    else:
        fill(draft, tile)
    word = "gemm_sp" if is_sparse else "gemm_async" if is_async else "gemm_scaled" if is_scaled else "gemm"
    draft.emit(f"T.{word}({', '.join([*map(str, operands), str(tile), *options])})")
    draft.forms.update([Form.SPARSE_PRODUCT] * is_sparse + [Form.ASYNC_PRODUCT] * is_async)
    draft.forms.update([Form.SCALED_PRODUCT] * is_scaled)


def reduce(draft: Draft, tile: Tile) -> None:
    kinds = ["max", "min", "absmax"] + ["sum", "sum", "sum", "abssum"] * (tile.level > Level.SMALL)
    kind = draft.pick(kinds + ["bitand", "bitor", "bitxor"] * ("int" in tile.dtype))
    dimension = len(tile.shape) if draft.chance(0.7) else draft.between(0, len(tile.shape))
    length = draft.pick([draft.rows, *draft.extents * 2]) if len(tile.shape) == 1 else draft.between(1, 3)
    shape = (*tile.shape[:dimension], length, *tile.shape[dimension:])
    source = operand(draft, shape, _below(tile.level) if "sum" in kind else tile.level)
    clears = tile not in draft.defined or draft.chance(0.3)
    draft.emit(f"T.reduce_{kind}({source}, {tile}, dim={dimension}, clear={clears})")


def scan(draft: Draft, tile: Tile) -> None:
    source = operand(draft, tile.shape, Level.SMALL)
    options = f"dim={draft.between(0, len(tile.shape) - 1)}, reverse={draft.chance(0.3)}"
    if draft.chance(0.5):
        emit_copy(draft, source, tile)
        draft.emit(f"T.cumsum({tile}, {options})")
    else:
        draft.emit(f"T.cumsum({source}, {tile}, {options})")


def ordered(draft: Draft, tile: Tile) -> None:
    dimension = draft.between(0, len(tile.shape) - 1)
    if tile.shape[dimension] > MOST_SELECTED or draft.chance(0.3):
        source = operand(draft, tile.shape, tile.level, dtype=tile.dtype)
        draft.emit(f"T.sort({source}, {tile}, dim={dimension}, descending={draft.chance(0.5)})")
    else:
        shape = tuple(extent + 5 * (axis == dimension) for axis, extent in enumerate(tile.shape))
        source = operand(draft, shape, tile.level, dtype=tile.dtype)
        draft.emit(f"T.topk({source}, {tile}, dim={dimension}, largest={draft.chance(0.5)})")
    draft.forms.add(Form.SELECTION)


def running_extreme(draft: Draft, tile: Tile) -> None:
    options = f"dim={draft.between(0, len(tile.shape) - 1)}, reverse={draft.chance(0.3)}"
    draft.emit(
        f"T.cum{draft.pick(['max', 'min'])}({operand(draft, tile.shape, tile.level)}, {tile}, {options})"
    )
    draft.forms.add(Form.FOLD)


def _lines(draft: Draft, tile: Tile) -> tuple[Shape, int]:
    """A matrix with a line for each element of the tile, and the dimension along which those run."""
    return ((*tile.shape, draft.extent()), 1) if draft.chance(0.7) else ((draft.extent(), *tile.shape), 0)


def folded(draft: Draft, tile: Tile) -> None:
    shape, dimension = _lines(draft, tile)
    if tile.level > Level.SMALL and tile.dtype != "bfloat16" and draft.chance(0.6):
        source = operand(draft, shape, tile.level, dtype=draft.wide_dtype(tile.level))
        places = allocate(draft, draft.pick(ON_CHIP), tile.shape, "int32", tile.level)
        draft.emit(f"T.arg{draft.pick(['max', 'min'])}({source}, {places}, dim={dimension})")
        emit_copy(draft, places, tile)
        draft.forms.add(Form.SELECTION)
    else:
        source = operand(draft, shape, tile.level)
        draft.emit(f"T.reduce({source}, {tile}, lambda a, b: b if a == 0 else a, dim={dimension})")
        draft.forms.add(Form.FOLD)


def by_reducer(draft: Draft, tile: Tile) -> None:
    shape, dimension = _lines(draft, tile)
    kind = draft.pick(["max", "min"] + ["sum"] * 3 * (tile.level > Level.SMALL))
    source, name = operand(draft, shape, Level.SMALL, ANYWHERE), draft.name("r_")
    draft.emit(f"{name} = T.alloc_reducer({tile.shape}, T.float32, op={kind!r})")
    draft.emit(f"T.reducer_init({name})")
    headers = ["for turn in T.serial(2)"] * draft.chance(0.5)
    with draft.block(*headers, f"for i, j in T.Parallel{shape}"):
        draft.emit(f"T.reducer_update({name}[{'ji'[dimension]}], {source.at(['i', 'j'])})")
    draft.emit(f"T.finalize_reducer({name}, {tile})")
    draft.forms.add(Form.REDUCER)


def element(draft: Draft, shape: Shape, level: Level) -> str:
    """A load for the iteration `VARIABLES` of a loop over `shape`."""
    axes = list(range(len(shape)))
    roll = draft.random.random()
    if roll < 0.25 and len(axes) > 1:
        axes.remove(draft.pick([*axes, axes[-1]]))
    elif roll < 0.3:
        axes.reverse()
    wanted = tuple(shape[axis] for axis in axes)
    if draft.chance(0.15):
        tile = source_tile(draft, wanted, draft.dtype(Level.SMALL), level)
    else:
        tile = operand(draft, wanted, level, ["fragment", *ANYWHERE])
    indices = [VARIABLES[axis] for axis in axes]
    for position, extent in enumerate(wanted):
        if draft.irregular():
            own, other = indices[position], VARIABLES[draft.pick(range(len(shape)))]
            forms = [f"{own} + 1", f"{own} // 2", f"{own} ^ 1", f"-1 - {own}", f"3 * {own} + {other}", "0"]
            gathered = input_tile(draft, shape, "int32", Level.SMALL).at(VARIABLES[: len(shape)])
            forms += [f"{own} + {uniform(draft, 5)}", f"{own} + T.int32({gathered})"]
            indices[position] = f"({draft.pick(forms)}) % {extent}"
    return tile.at(indices)


def expression(draft: Draft, shape: Shape, level: Level, own: str = "") -> str:
    """A value of at most this level. `own` is the element that it replaces, if it may be read."""

    def term(most: Level) -> str:
        return element(draft, shape, most)

    variables = VARIABLES[: len(shape)]
    diagonal = f"{draft.pick(variables)} + {draft.pick(draft.blocks + draft.loops).text}"
    mask = f"({diagonal}) % 5 < {draft.between(1, 4)}"
    first = own if own and draft.chance(0.7) else term(level)
    match draft.between(0, 6):
        case 0:
            return f"T.{draft.pick(['max', 'min'])}({first}, {term(level)})"
        case 1:
            return f"{first} if {mask} else {term(level)}"
        case 2:
            return f"T.if_then_else({term(Level.LARGE)} > 0, {first}, {draft.between(-2, 2)})"
        case 3 | 4 if level > Level.SMALL:
            factor = term(Level.SMALL) if draft.chance(0.5) else "2"
            if draft.chance(0.3):  # Neighbouring iterations then share their arithmetic.
                half = draft.pick(["T.float16", "T.bfloat16"])
                product = f"{half}({term(Level.SMALL)}) * {half}({factor})"
                return f"{first} {draft.pick('+-')} T.float32({product})"
            return f"{first} {draft.pick('+-')} T.float32({term(Level.SMALL)}) * {factor}"
        case 5:
            return f"(T.int32({first}) + {' + 3 * '.join(variables)}) % 5 - 2"
        case _:
            return f"(T.float32({term(Level.LARGE)}) - {first}) % 5 - 2"


@contextmanager
def over_elements(draft: Draft, shape: Shape) -> Iterator[None]:
    """Some loop nest that binds `VARIABLES` to each element's indices."""
    axes = list(range(len(shape)))

    def parallel(axes: list[int]) -> str:
        extents = ", ".join(str(shape[axis]) for axis in axes)
        return f"for {', '.join(VARIABLES[axis] for axis in axes)} in T.Parallel({extents})"

    headers = [parallel(axes)]
    if len(shape) > 1 and draft.irregular():
        draft.random.shuffle(axes)
        serial = f"for {VARIABLES[axes[0]]} in T.serial({shape[axes[0]]})"
        inner = serial.replace("serial", draft.pick(["serial", "unroll", "vectorized"]))
        nests = [[parallel(axes)], [serial, parallel(axes[1:])], [parallel(axes[1:]), inner]]
        headers = draft.pick([*nests, [f"for p in T.Parallel({math.prod(shape)})"]])
    elif draft.irregular():
        extents = ", ".join(draft.size(extent) if draft.chance(0.5) else str(extent) for extent in shape)
        headers = [f"for {', '.join(VARIABLES[: len(shape)])} in T.Parallel({extents})"]
    with draft.block(*headers):
        if headers[0].startswith("for p "):
            _bind_variables(draft, shape)
        yield


def _bind_variables(draft: Draft, shape: Shape) -> None:
    draft.emit(f"{', '.join(VARIABLES[: len(shape)])} = {', '.join(unravel('p', shape))}")


def _assignment(draft: Draft, tile: Tile) -> list[str]:
    indices = list(VARIABLES[: len(tile.shape)])
    if draft.irregular():
        axis = draft.pick(range(len(indices)))
        indices[axis] = f"({draft.pick(['-1 - ', '3 + '])}{indices[axis]}) % {tile.shape[axis]}"
    target = tile.at(indices)
    is_defined = tile in draft.defined
    value = expression(draft, tile.shape, tile.level, target if is_defined else "")
    if is_packed(tile.dtype) and target in value:
        draft.forms.add(Form.PACKED_IN_PLACE)
    if is_defined and draft.chance(0.2):
        return [f"if {draft.pick(indices)} % 3 != 1: {target} = {value}"]
    if draft.chance(0.1):
        return [f"w = T.alloc_var(T.{tile.dtype})", f"w = {value}", f"{target} = w"]
    return [f"{target} = {value}"]


def elementwise(draft: Draft, tile: Tile) -> None:
    lines = _assignment(draft, tile)
    with over_elements(draft, tile.shape):
        for line in lines:
            draft.emit(line)


def by_threads(draft: Draft, tile: Tile) -> None:
    """Deals the elements out by hand."""
    lines = _assignment(draft, tile)
    count = math.prod(tile.shape)
    turns = -(-count // draft.threads)
    with draft.block(f"for turn in T.serial({turns})"):
        draft.emit(draft.pick([f"p = turn * {draft.threads} + thread", f"p = thread * {turns} + turn"]))
        with draft.block(f"if p < {count}"):
            _bind_variables(draft, tile.shape)
            for line in lines:
                draft.emit(line)
