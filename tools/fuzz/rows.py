"""Long rows of any length, and accesses that interleave: what vectors are made of."""

from .draft import Draft
from .forms import Form
from .storage import declare_tensor, uniform
from .tiles import plus, times

DTYPES = ["float16", "float16", "bfloat16", "float32", "float32", "int8", "int32", "float64"]


def block_number(draft: Draft) -> tuple[str, int]:
    """Each block's own number, and how many there are."""
    number, count = "0", 1
    for block in draft.blocks:
        number, count = plus(times(number, block.count), block.text), count * block.count
    return draft.bind(number), count


def _mask(draft: Draft, column: str, length: int) -> list[str]:
    """The header of a branch, or none."""
    bound = draft.scalar(draft.between(-2, length + 2))
    masks = [
        f"{column} < {bound}",
        f"{column} >= {bound}",
        f"{column} <= {bound} or {column} > {bound} + {draft.between(1, 9)}",
        f"{column} != {bound}",
    ]
    return [f"if {draft.pick(masks)}"] if draft.chance(0.4) else []


def _store(draft: Draft, dtype: str, place: str, value: str) -> None:
    if dtype in ("float16", "bfloat16", "float32") and not draft.loops and draft.chance(0.3):
        draft.forms.add(Form.ROW_ATOMIC)
        draft.emit(f"T.atomic_add({place}, {value})")
    else:
        draft.emit(f"{place} = {value}")


def long_rows(draft: Draft) -> None:
    """Rows go from one tensor to another of the same shape, straight or through a tile."""
    block, blocks = block_number(draft)
    rows, dtype = draft.pick([1, 1, 2, 3]), draft.pick(DTYPES)
    length = min(draft.pick([128, 256, 512, draft.between(130, 600)]), 64 * draft.threads)
    width = max(length + draft.pick([0, 0, draft.between(-9, 9)]), 1)
    source = declare_tensor(draft, (blocks * rows, width), draft.pick([dtype, draft.pick(DTYPES)]))
    result = declare_tensor(draft, (blocks * rows, width), dtype)
    first, start = times(block, rows), draft.pick(["0", "0", f"{uniform(draft, 9)} - 3"])
    at = f"[{first} + i, {start} + j]"
    value = f"T.int32({source}{at})"
    if draft.chance(0.6):
        tile = draft.name("r")
        declare = draft.pick([draft.emit, draft.allocations.append])
        declare(
            draft.allocation(tile, draft.pick(["fragment", "fragment", "shared"]), (rows, length), "int32")
        )
        draft.emit(f"T.copy({source}[{first}, {start}], {tile})")
        value = f"{tile}[i, {draft.pick(['j'] * 5 + [f'{length - 1} - j'])}]"
    with draft.block(f"for i, j in T.Parallel({rows}, {length})", *_mask(draft, "j", length)):
        _store(draft, dtype, f"{result}{at}", f"{value} + j % 3")
    draft.forms.add(Form.LONG_ROWS)


def interleaved(draft: Draft) -> None:
    """Each iteration takes a few neighbours."""
    block, blocks = block_number(draft)
    count, dtype = draft.pick([2, 2, 3, 4, 4, 8]), draft.pick(DTYPES)
    length = min(draft.threads, 128) * draft.pick([1, 2, 4])
    shape = (blocks, count * length + draft.pick([0, 0, 16, -3]) * (length > 1))
    source, result = (declare_tensor(draft, shape, dtype) for _ in range(2))
    order = tuple(draft.random.sample(range(count), count))
    steps = draft.pick([str(order), f"range({count})", f"T.unroll({count})", f"T.vectorized({count})"])
    column = f"{count} * j + n"
    mask = _mask(draft, draft.pick([column, f"{count} * j"]), count * length)
    with draft.block(f"for j in T.Parallel({length})", f"for n in {steps}", *mask):
        other = draft.pick([column, f"{count} * j + {count - 1} - n"])
        _store(draft, dtype, f"{result}[{block}, {column}]", f"T.int32({source}[{block}, {other}]) + n")
    draft.forms.add(Form.INTERLEAVED)


def column_walk(draft: Draft) -> None:
    """Each iteration goes down a column, with a variable or an element as its state."""
    block, blocks = block_number(draft)
    rows, dtype = draft.pick([1, 3, 4]), draft.pick(["float16", "float32", "int32"])
    length = min(draft.threads, 128) * draft.pick([2, 4, 8, 8]) + draft.pick([0, 0, 8, -3]) * (
        draft.threads > 2
    )
    source, result = (declare_tensor(draft, (blocks * rows, length), dtype) for _ in range(2))
    first, scale, total = times(block, rows), draft.name("w"), draft.name("v")
    trips = draft.pick([str(rows), draft.scalar(draft.between(0, rows)), f"j % {rows + 1}", str(rows)])
    declaration, is_outside = f"{total} = T.alloc_var(T.int32)", draft.chance(0.3)
    if is_outside:
        draft.emit(declaration)
    with draft.block(f"for j in T.Parallel({length})", *_mask(draft, "j", length)):
        draft.emit(f"{total} = j % 2" if is_outside else declaration)
        draft.emit(f"{scale} = T.int32({draft.pick([source, source, result])}[{first}, j])")
        for _ in range(draft.pick([1, 1, 2])):
            inner = ["for turn in range(2)"] * draft.chance(0.2)
            with draft.block(f"for k in {draft.pick(['range', 'T.serial'])}({trips})", *inner):
                draft.emit(f"{total} = ({total} + {scale} * T.int32({source}[{first} + k, j])) % 5 - 2")
                if draft.chance(0.5):
                    draft.emit(f"{result}[{first} + {draft.pick(['k', '0'])}, j] = {total}")
        draft.emit(f"{result}[{first}, j] = {draft.pick([total, f'{total} * {scale} % 3'])}")
    draft.forms.add(Form.COLUMN_WALK)
