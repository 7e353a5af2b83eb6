"""From a seed to the text of a program."""

from collections import Counter
from collections.abc import Iterable

from .clusters import can_reduce_across, reduce_across
from .draft import INDENT, Draft
from .forms import Form, Theme
from .overlaps import overlap
from .pipelines import pipeline
from .rings import ring_loops, roles
from .roles import role_graph
from .statements import chain_loop, product_loop, scope, statements
from .tickets import WORKERS, drawing_tickets
from .tiles import Index


def generate(seed: int, rows: int | None = None) -> str:
    return _program(Draft(seed, rows))


def count_forms(seeds: Iterable[int]) -> Counter[Form]:
    """How many of the seeds' programs use each form."""
    uses: Counter[Form] = Counter()
    for draft in map(Draft, seeds):
        _program(draft)
        uses.update(draft.forms)
    return uses


def _program(draft: Draft) -> str:
    kernels = _kernel(draft)
    if draft.chance(0.12):
        draft.start_kernel()
        kernels += _kernel(draft)
    body = [INDENT + line for line in draft.outputs + kernels]
    parameters = [INDENT + line for line in draft.parameters]
    header = ["import tlc", "import tlc.language as T", "", *draft.sizes, "", "@tlc.jit", "def generated("]
    return "\n".join([*header, *parameters, "):", *body, ""])


def _extent(draft: Draft, extent: int) -> str:
    if extent % 2 == 0 and draft.chance(0.4):  # Such blocks may run in pairs.
        return f"2 * {draft.size(extent // 2)}"
    return draft.size(extent) if draft.chance(0.2) else str(extent)


def _cluster(draft: Draft, rank: int) -> str:
    """The `cluster=` argument of `T.Kernel`, or nothing. Its sizes need not divide the grid's."""
    if not draft.is_clustered:
        return ""
    draft.forms.add(Form.CLUSTER)
    sizes = draft.pick(
        [(2, 1, 1), (2, 1, 1), (2, 2, 1), (2, 2, 1), (4, 1, 1), (3, 1, 1), (2, 4, 1), (2, 2, 2)]
    )[:rank]
    return f", cluster={draft.pick([sizes[0], *[tuple(draft.random.sample(sizes, rank))] * 3])}"


def _work(draft: Draft) -> None:
    statements(draft, draft.pick([0, 0, 1]))
    if draft.has_rings:
        ring_loops(draft)
    elif draft.chance(0.6 if draft.family == "warpgroups" else 0.15):
        pipeline(draft)
        return statements(draft, draft.chance(0.3))
    elif draft.chance(0.8 if draft.family == "warpgroups" or Theme.SPARSE in draft.themes else 0.4):
        (chain_loop if draft.family == "warpgroups" and draft.chance(0.3) else product_loop)(draft)
    else:
        statements(draft, 1)
    if draft.leans(Theme.OVERLAP):
        overlap(draft)
    return statements(draft, draft.between(0, 3))


def _kernel(draft: Draft) -> list[str]:
    # The simulator starts three blocks of a persistent kernel, so a larger grid makes them take turns.
    grid = draft.pick([(1,), (1,), (2,), (2,), (3,), (4,), (5,), (2, 2), (1, 3), (3, 2), (2, 1, 2)])
    draft.blocks = [Index(name, extent) for name, extent in zip("xyz", grid, strict=False)]
    names = ", ".join(block.text for block in draft.blocks)
    extents = ", ".join(_extent(draft, extent) for extent in grid)
    has_tickets = not draft.has_rings and draft.leans(Theme.TICKETS)
    is_persistent = not has_tickets and len(grid) == 2 and draft.chance(0.2)
    loops = [
        f"for {names} in T.Persistent(({extents}), {WORKERS}, block, group_size={draft.between(1, 2)})"
    ] * is_persistent
    if has_tickets or is_persistent:
        header = f"with T.Kernel({WORKERS}, threads={draft.threads}{_cluster(draft, 1)}) as block:"
    else:
        header = (
            f"with T.Kernel({extents}, threads={draft.threads}{_cluster(draft, len(grid))}) as ({names}):"
        )
        if len(grid) > 1 and draft.chance(0.3):
            draft.allocations.append(f"T.use_swizzle(2, order={draft.pick(['row', 'column'])!r})")

    if draft.has_roles:
        lines = role_graph(draft, loops)
        return [header, *(INDENT + line for line in draft.allocations + lines)]
    draft.producer += [f"{loop}:" for loop in loops]
    with drawing_tickets(draft) if has_tickets else scope(draft, *loops):
        _work(draft)
        while not has_tickets and not is_persistent and can_reduce_across(draft) and draft.chance(0.5):
            reduce_across(draft)
    lines = roles(draft) if draft.has_rings else draft.lines
    body = ["thread = T.get_thread_binding()", *draft.allocations, *lines]
    return [header, *(INDENT + line for line in body)]
