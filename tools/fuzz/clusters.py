"""Reductions across a cluster. They stand only where all of its blocks take the same course."""

from .copies import emit_copy
from .draft import Draft
from .forms import Form
from .statements import scope, statements
from .storage import allocate
from .tiles import ON_CHIP, Index, Level
from .values import operand

WIDEST_WAVE = 64


def can_reduce_across(draft: Draft) -> bool:
    return (
        draft.is_clustered and draft.threads % WIDEST_WAVE == 0 and not draft.has_rings and not draft.is_plain
    )


def reduce_across(draft: Draft) -> None:
    """The tile is small, since each block holds those of all."""
    draft.forms.add(Form.CLUSTER_REDUCTION)
    name, most = draft.name("t"), draft.between(1, 5)
    trips = draft.scalar(most) if draft.chance(0.5) else str(most)
    loop = draft.pick([f"range({trips})", f"T.Pipelined({trips}, num_stages=2)", "", ""])
    with scope(
        draft, *[f"for {name} in {loop}"] * bool(loop), counter=Index(name, most, False) if loop else None
    ):
        shape = tuple(min(extent, draft.pick([1, 5, 16])) for extent in draft.shape())
        part = operand(draft, shape, Level.SMALL)
        tile = allocate(draft, draft.pick(ON_CHIP), shape, draft.wide_dtype(Level.SUMS), Level.SUMS)
        emit_copy(draft, part, tile)
        draft.mark_read(part)
        draft.emit(f"T.cluster_reduce({tile}, {draft.pick(['sum', 'sum', 'max', 'min'])!r})")
        draft.mark_written(tile)
        statements(draft, draft.between(0, 1))
