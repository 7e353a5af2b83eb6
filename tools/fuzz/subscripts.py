"""Elementwise loops whose subscripts, masks and stores are spelt in many ways."""

from .draft import Draft
from .forms import Form
from .nests import over_matrix
from .rows import DTYPES, block_number
from .storage import declare_tensor, uniform
from .tiles import times


def _typed(draft: Draft, index: str) -> str:
    """The same number, which is small and not negative."""
    roll = draft.random.random()
    if roll < 0.4:
        return index
    if roll < 0.8:
        return draft.bind(f"T.{draft.pick(['int64', 'int64', 'int32', 'uint32', 'int16'])}({index})")
    variable = draft.name("v")
    draft.emit(f"{variable} = T.alloc_var(T.{draft.pick(['int32', 'int64'])}, init={index})")
    return variable


def _number(draft: Draft, low: int, high: int) -> str:
    value = draft.between(low, high)
    value = draft.pick([value, value // 8 * 8])
    return draft.scalar(value) if draft.chance(0.6) else str(value)


def _moved(draft: Draft, index: str, width: int, offset: str) -> str:
    """Any subscript, which may lie outside its row."""
    limit = _number(draft, -8, width + 8)
    modulus = draft.pick([str(draft.pick([8, 24, 64])), draft.scalar(draft.pick([-16, 0, 5, 16, 40]))])
    if draft.chance(0.1):
        variable = draft.name("v")
        draft.emit(f"{variable} = T.alloc_var(T.int32, init={index})")
        with draft.block(f"if {variable} >= {limit}"):
            draft.emit(f"{variable} = {draft.pick([limit, f'{variable} - {limit}'])}")
        return variable
    choices = [
        index,
        f"{index} + {offset}",
        f"T.min({index} + {offset}, {limit})",
        f"T.max({limit}, {index})",
        f"T.clamp({index} - 8, 0, {width - 1})",
        f"({index} + {offset}) % {modulus}",
        f"({index} + {offset}) & 31",
        f"{index} ^ {draft.pick([1, 4, 16])}",
        f"{index} | {draft.pick([2, 8, 64])}",
        f"T.int8({index} * {draft.pick([1, 1, 3])})",
    ]
    return draft.bind(draft.pick(choices))


def _condition(draft: Draft, index: str, width: int, element: str) -> str:
    limit, near_end = _number(draft, -2, width + 2), draft.between(0, width)
    return draft.pick(
        [
            f"{index} {draft.pick(['<', '>=', '!='])} {limit}",
            f"{index} // 24 == {draft.between(0, 2)}",
            f"{element} > 0",
            f"{element} != 1",
            # These sums wrap within the row, some of them just after they pass their bound.
            f"T.int32({index}) + T.int32({2**31 - 1 - near_end}) < T.int32({draft.pick([0, 2**31 - 3])})",
            f"T.int64({index}) + T.int64({2**63 - 1 - near_end}) < T.int64({draft.pick([0, 2**63 - 3])})",
        ]
    )


def spelt_subscripts(draft: Draft) -> None:
    block, blocks = block_number(draft)
    rows, dtype = draft.pick([1, 2, 4, 8]), draft.pick(DTYPES)
    width = min(
        draft.pick([64, 128, 256, 8 * draft.between(2, 40), draft.between(9, 300)]), 16 * draft.threads
    )
    source, other, result = (declare_tensor(draft, (blocks * rows, width), dtype) for _ in range(3))
    offset = draft.pick([_number(draft, -8, 16), draft.bind(f"T.int64({uniform(draft, 3)}) * 8")])
    top = times(block, rows)
    with over_matrix(draft, rows, width, oddness=0.8) as serial:
        row, column = _typed(draft, f"{top} + i"), _typed(draft, "j")
        place, element = f"{result}[{row}, {column}]", f"{source}[{row}, {column}]"
        moved = [f"{tensor}[{row}, {_moved(draft, column, width, offset)}]" for tensor in (source, other)]
        if serial and draft.chance(0.3):  # The serial loop must then stay one.
            moved[0] = f"{result}[{top} + i, j - 1]" if serial == "j" else f"{result}[{top} + i // 2, j]"
        first, second = (_condition(draft, column, width, element) for _ in range(2))
        if draft.chance(0.2):
            with draft.block(f"if {_condition(draft, column, width, element)}"):
                draft.emit("continue")
        arms: dict[str, str] = draft.pick(
            [
                {"": moved[0]},
                {"": f"{moved[0]} if {first} else {moved[1]}"},
                {f"if {first}": moved[0]},
                {f"if {first}": moved[0], "else": moved[1]},
                {f"if {first}": moved[0], f"elif {second}": f"{place} * 0 + 1", "else": moved[1]},
            ]
        )
        for arm, value in arms.items():
            with draft.block(*filter(None, [arm])):
                draft.emit(f"{place} = {value}")
                if draft.chance(0.2):
                    draft.emit(f"{place} = 1 - {place}")
    draft.forms.add(Form.SPELT_SUBSCRIPTS)
