"""The ways to spell a loop over a matrix."""

from collections.abc import Iterator
from contextlib import contextmanager

from .draft import Draft


@contextmanager
def over_matrix(draft: Draft, rows: int, columns: int, oddness: float = 0.4) -> Iterator[str]:
    """A block in which `i` and `j` are the row and the column. Gives the one that runs in order, if any."""
    run = draft.pick([length for length in (1, 2, 4, 8, 16) if columns % length == 0])
    inner = draft.pick(["range", "T.serial", "T.vectorized" if columns <= 64 else "range"])
    flat = [f"for p in T.Parallel({rows * columns})"]
    divisor = draft.scalar(columns) if draft.chance(0.1) else columns
    spellings = [
        ([f"for j, i in T.Parallel({columns}, {rows})"], "", ""),
        (flat, f"i, j = p // {divisor}, p % {divisor}", ""),
        (flat, f"i, j = T.truncdiv(p, {divisor}), T.truncmod(p, {divisor})", ""),
        ([f"for i in T.Parallel({rows})", f"for j in {inner}({columns})"], "", "j"),
        ([f"for i in range({rows})", f"for j in T.Parallel({columns})"], "", "i"),
        ([f"for i, p, q in T.Parallel({rows}, {columns // run}, {run})"], f"j = p * {run} + q", ""),
        (
            [f"for i, p in T.Parallel({rows}, {columns // run})", f"for q in T.vectorized({run})"],
            f"j = p * {run} + q",
            "",
        ),
    ]
    plain = ([f"for i, j in T.Parallel({rows}, {columns})"], "", "")
    headers, binding, serial = draft.pick(spellings) if draft.chance(oddness) else plain
    with draft.block(*headers):
        if binding:
            draft.emit(binding)
        yield serial
