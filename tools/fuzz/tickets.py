"""Blocks that draw their tiles from a counter. A tile's work does not know which block drew it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from .draft import Draft
from .forms import Form
from .statements import COUNTER, scope
from .storage import declare_tensor
from .tiles import Index, unravel

WORKERS = 2  # The blocks of a kernel that loops over its tiles.


@contextmanager
def drawing_tickets(draft: Draft) -> Iterator[None]:
    """A loop that binds `draft.blocks` to each tile in turn."""
    grid = tuple(block.count for block in draft.blocks)
    counter, slot, ticket = (
        declare_tensor(draft, (1,), "int32", counter=True),
        draft.name("s_"),
        draft.name("v"),
    )
    count = draft.scalar(math.prod(grid)) if draft.chance(0.5) else math.prod(grid)
    draft.allocations.append(f"{slot} = T.alloc_shared((1,), T.int32)")
    draw = f"if thread == 0: {slot}[0] = T.atomic_add({counter}[0], 1, return_prev=True)"
    if draft.chance(0.5):
        header = "while True"
        first, last = [draw, f"{ticket} = {slot}[0]", f"if {ticket} >= {count}: break"], []
    else:  # Each block starts with its own tile.
        draft.emit(f"{ticket} = T.alloc_var(T.int32, init=block)")
        header = f"while {ticket} < {count}"
        first, last = [], [draw, f"{ticket} = {slot}[0] + {WORKERS}"]
    draft.blocks = [Index(draft.name("u"), extent) for extent in grid]
    names = ", ".join(block.text for block in draft.blocks)
    first.append(f"{names} = {', '.join(unravel(f'({ticket} + 0)', grid))}")
    with draft.block(header):
        for line in first:
            draft.emit(line + COUNTER)
        with scope(draft):
            yield
        for line in last:
            draft.emit(line + COUNTER)
    draft.forms.add(Form.TICKETS)
