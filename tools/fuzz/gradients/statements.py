"""Random statements of a differentiable program. Every buffer in scope holds finite values throughout."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..statements import COUNTER
from ..tiles import Shape
from .draft import Buffer, Draft, Form
from .values import Place, condition, element, leaf, value

DEEPEST = 3


@contextmanager
def parallel(draft: Draft, shape: Shape) -> Iterator[tuple[tuple[tuple[str, int], ...], str]]:
    """Gives the indices with their extents, and their text."""
    names = "ij"[: len(shape)]
    with draft.block(f"for {', '.join(names)} in T.Parallel({', '.join(map(str, shape))})"):
        yield tuple(zip(names, shape, strict=True)), ", ".join(names)


@contextmanager
def destination(draft: Draft, shape: Shape, *besides: Buffer) -> Iterator[tuple[Buffer, bool]]:
    """A buffer to write, and whether it holds values already."""
    if draft.chance(0.6):
        yield draft.buffer(shape, *besides), True
    else:
        made = draft.allocate(shape)
        yield made, False
        draft.scope.buffers.append(made)


def _assign(draft: Draft, target: str, place: Place) -> None:
    """In a parallel loop. A target that holds no value yet has no `own`."""
    if place.own and draft.chance(0.2):
        draft.forms.add(Form.MASK)
        with draft.block(f"if {condition(draft, place)}"):
            _assign(draft, target, place)
        if draft.chance(0.3):
            with draft.block("else"):
                _assign(draft, target, place)
    elif draft.chance(0.15):
        _serial_work(draft, target, place)
    elif place.own and draft.chance(0.4):
        draft.emit(
            draft.pick(["{} += {}", "{} -= {}", "{} *= T.cos({})"]).format(target, value(draft, place))
        )
    else:
        draft.emit(f"{target} = {value(draft, place)}")


def _serial_work(draft: Draft, target: str, place: Place) -> None:
    draft.forms |= {Form.SERIAL_IN_PARALLEL, Form.VARIABLE}
    name, step = draft.name("var"), draft.name("k")
    draft.emit(f"{name} = T.alloc_var(T.float64, init={leaf(draft, place)})")
    counts = f"{draft.integers('Counts')}[i]" if draft.chance(0.2) else None
    with draft.block(
        f"for {step} in range({counts or draft.pick(['2', '3', 'i', 'b + 1'])})", step, bool(counts)
    ):
        draft.scope.variables.append(name)
        _update(draft, name, place)
    draft.emit(f"{target} = {name}")


def _update(draft: Draft, name: str, place: Place) -> None:
    pattern = draft.pick(["{0} += {1}", "{0} *= T.cos({1})", "{0} = T.sin({0} + {1})"])
    draft.emit(pattern.format(name, value(draft, place, 1)))


def elementwise(draft: Draft) -> None:
    shape = draft.shape()
    with destination(draft, shape) as (buffer, is_old), parallel(draft, shape) as (indices, at):
        target = f"{buffer.name}[{at}]"
        _assign(draft, target, Place(indices, buffer.name, target * is_old))
        if draft.chance(0.2):
            _assign(draft, target, Place(indices, buffer.name, target))


def _window(draft: Draft, shape: Shape, extents: Shape) -> str:
    starts = [draft.between(0, whole - part) for whole, part in zip(shape, extents, strict=True)]
    return ", ".join(f"{start}:{start + part}" for start, part in zip(starts, extents, strict=True))


def copy(draft: Draft) -> None:
    draft.forms.add(Form.COPY)
    source = draft.buffer(shape := draft.shape())
    kind = draft.pick(["whole", "load", "slice", "slice", "transpose", "fill", "view"])
    if kind == "load":
        draft.emit(f"T.copy({draft.corner(shape)}, {source.name})")
    elif kind == "slice":
        draft.forms.add(Form.SLICE)
        extents = tuple(draft.between(max(1, extent // 2), extent) for extent in shape)
        parts = [f"{one.name}[{_window(draft, shape, extents)}]" for one in (source, draft.buffer(shape))]
        draft.emit(f"T.copy({parts[0]}, {parts[1]})")
    elif kind == "fill":
        part = _window(draft, shape, tuple(draft.between(1, extent) for extent in shape))
        number = draft.pick([draft.number(), leaf(draft, Place())])
        draft.emit(f"T.fill({draft.pick([source.name, f'{source.name}[{part}]'])}, {number})")
    else:
        with destination(draft, shape if kind == "whole" else shape[::-1], source) as (buffer, _):
            if kind == "transpose" and len(shape) == 2:
                draft.emit(f"T.transpose({source.name}, {buffer.name})")
            elif kind == "view":
                draft.forms.add(Form.VIEW)
                draft.emit(f"T.copy(T.reshape({source.name}, {buffer.shape}), {buffer.name})")
            else:
                draft.emit(f"T.copy({source.name}, {buffer.name})")


def _matrix(draft: Draft) -> Buffer:
    shape = draft.shape()
    return draft.buffer(shape if len(shape) == 2 else (draft.rows, draft.columns))


def reduction(draft: Draft) -> None:
    draft.forms.add(Form.REDUCTION)
    source, dim = _matrix(draft), draft.pick([0, 1, 1])
    with destination(draft, (source.shape[1 - dim],)) as (result, is_old):
        options = f"dim={dim}" + ", clear=False" * (is_old and draft.chance(0.5))
        if draft.chance(0.08):
            draft.emit(f"T.reduce({source.name}, {result.name}, lambda p, q: p + q, {options})")
        else:
            kind = draft.pick(["sum", "sum", "sum", "max", "max", "min", "abssum", "absmax"])
            draft.emit(f"T.reduce_{kind}({source.name}, {result.name}, {options})")


def scan(draft: Draft) -> None:
    source = draft.buffer(draft.shape())
    dim = draft.between(0, len(source.shape) - 1)
    with destination(draft, source.shape) as (result, _):
        if draft.chance(0.1):
            draft.forms.add(Form.SELECTION)
            draft.emit(f"T.sort({source.name}, {result.name}, dim={dim})")
            return
        draft.forms.add(Form.SCAN)
        kind = draft.pick(["sum"] * 5 + ["max", "min", "prod"])
        if kind == "prod":
            with parallel(draft, source.shape) as (_, at):
                draft.emit(f"{source.name}[{at}] = T.sin({source.name}[{at}])")
        draft.emit(f"T.cum{kind}({source.name}, {result.name}, dim={dim}, reverse={draft.chance(0.4)})")


def product(draft: Draft) -> None:
    rows, depth = (draft.pick([draft.rows, draft.columns]) for _ in range(2))
    columns = draft.pick([draft.columns, draft.columns, draft.rows])
    flips = draft.chance(0.4), draft.chance(0.5)
    draft.forms.add([Form.PRODUCT, Form.PRODUCT_A, Form.PRODUCT_B, Form.PRODUCT_AB][flips[0] + 2 * flips[1]])
    a = draft.buffer((depth, rows) if flips[0] else (rows, depth))
    b = draft.buffer((columns, depth) if flips[1] else (depth, columns))
    with destination(draft, (rows, columns), a, b) as (c, is_old):
        clears = draft.pick(["False", "False", "True", condition(draft, Place())]) if is_old else "True"
        options = [f"transpose_{name}=True" for name, flip in zip("AB", flips, strict=True) if flip]
        options += [f"clear_accum={clears}"] * (clears != "False")
        draft.emit(f"T.gemm({', '.join([a.name, b.name, c.name, *options])})")
    if draft.scope.steps and draft.chance(0.5):  # Products of products would grow without bound.
        with parallel(draft, c.shape) as (_, at):
            draft.emit(f"{c.name}[{at}] = T.tanh({c.name}[{at}] * 0.25)")


def atomic_sum(draft: Draft) -> None:
    draft.forms.add(Form.ATOMIC)
    source = _matrix(draft)
    kind = draft.pick(["tile", "scatter", "shared"])
    if kind == "tile":
        corner = f"{draft.pick(['0', 'row', 'b'])}, {draft.column()}"
        draft.emit(f"T.atomic_add({draft.tensor(2, 'add').name}[{corner}], {source.name})")
        return
    if kind == "shared":
        sums = draft.allocate((source.shape[1],), is_shared=True)
        draft.emit(f"T.copy({draft.corner(sums.shape)}, {sums.name})")
    with parallel(draft, source.shape) as (indices, _):
        place = Place(indices)
        if kind == "shared":
            target = element(draft, place, sums)
        else:
            tensor = draft.tensor(draft.pick([1, 2]), "add")
            target = f"{tensor.name}[{draft.integers('Places')}[row + i]{', j' * (tensor.rank == 2)}]"
        draft.emit(f"T.atomic_add({target}, {value(draft, place, 1)} * 0.5)")
    if kind == "shared":
        draft.scope.buffers.append(sums)


def overwrite(draft: Draft) -> None:
    draft.forms.add(Form.OVERWRITTEN_TENSOR)
    tensor, column, shape = draft.tensor(2, "own"), draft.column(), (draft.rows, draft.columns)
    if draft.chance(0.5):
        draft.emit(f"T.copy({draft.buffer(shape).name}, {tensor.name}[row, {column}])")
        return
    with parallel(draft, shape) as (indices, _):
        target = f"{tensor.name}[row + i, {column} + j]"
        _assign(draft, target, Place(indices, tensor.name, target * (not draft.scope.is_unbounded)))


def variable(draft: Draft) -> None:
    draft.forms.add(Form.VARIABLE)
    if draft.scope.variables and draft.chance(0.7):
        _update(draft, draft.pick(draft.scope.variables), Place())
        return
    name = draft.name("var")
    draft.emit(f"{name} = T.alloc_var(T.float64, init={value(draft, Place(), 1)})")
    draft.scope.variables.append(name)


def ruled_tile(draft: Draft) -> None:
    draft.forms.add(Form.RULE)
    source, name = _matrix(draft), draft.name("f")
    draft.emit(f"{name} = scaled({source.name}, {leaf(draft, Place())})")
    draft.scope.buffers.append(Buffer(name, source.shape, False))


def branch(draft: Draft) -> None:
    draft.forms.add(Form.BRANCH)
    state = draft.buffer(draft.shape())
    for header in [f"if {condition(draft, Place())}", "else"][: draft.between(1, 2)]:
        with draft.block(header):
            statements(draft, draft.between(0, 1))
            mix_into(draft, state)


def mix_into(draft: Draft, state: Buffer) -> None:
    """Lets the newest buffer outlast its scope."""
    with parallel(draft, state.shape) as (indices, at):
        place, own = Place(indices, state.name), f"{state.name}[{at}]"
        newest = draft.scope.buffers[-1]
        term = leaf(draft, place) if newest == state else element(draft, place, newest)
        patterns = ["{0} += {1}", "{0} = {0} * 0.5 + {1}", "{0} = T.sin({0} + {1})", "{0} *= T.cos({1})"]
        draft.emit(draft.pick(patterns).format(own, term))


def _length(draft: Draft) -> str:
    kind = draft.pick(["known", "tiles", "tiles", "block", "loaded"])
    if kind == "loaded":
        draft.forms.add(Form.LOADED_LENGTH)
        return f"{draft.integers('Counts')}[{draft.pick(['b', *draft.scope.steps])}]"
    if kind == "block":
        draft.forms.add(Form.RUN_TIME_LENGTH)
        return draft.pick(["b + 1", "b", *draft.scope.steps])
    return str(draft.between(2, 3)) if kind == "known" else f"T.ceildiv(N, {draft.columns})"


@contextmanager
def _loop(draft: Draft) -> Iterator[None]:
    if draft.scope.steps:
        draft.forms.add(Form.NESTED_LOOPS)
    step, length = draft.name("k"), _length(draft)
    if draft.chance(0.25):
        draft.forms.add(Form.WHILE)
        counter = draft.name("n")
        draft.emit(f"{counter} = T.alloc_var(T.int32)")
        also = f" and {leaf(draft, Place())} < 0.863" * draft.chance(0.3)
        with draft.block(f"while {counter} < {length}{also}", step, is_unbounded=True):
            draft.emit(f"{counter} += 1{COUNTER}", f"{step} = {counter} - 1")
            yield
        return
    forms = (
        ["range({})"] * 3
        + ["T.Pipelined({}, num_stages=2)"] * 2
        + ["range({} - 1, -1, -1)", "range(1, {} + 2, 2)"]
    )
    with draft.block(f"for {step} in {draft.pick(forms).format(length)}", step, "Counts" in length):
        yield


def loop(draft: Draft) -> None:
    state = draft.buffer(draft.shape())
    with _loop(draft):
        statements(draft, draft.between(1, 2))
        if draft.chance(0.12):
            draft.forms.add(Form.EXIT)
            with draft.block(f"if {condition(draft, Place())}"):
                draft.emit(draft.pick(["break", "continue"]))
        mix_into(draft, state)


def online_softmax(draft: Draft) -> None:
    """As attention has it, with the variations that users write."""
    draft.forms.add(Form.ONLINE_SOFTMAX)
    rows, columns = shape = draft.rows, draft.columns
    queries, step = draft.buffer(shape).name, draft.name("k")
    total, peak, old, mass, score, keys = (
        draft.allocate(one, False) for one in (shape, (rows,), (rows,), (rows,), shape, (columns, columns))
    )
    t, p, o, m, s, k = (one.name for one in (total, peak, old, mass, score, keys))
    exp, factor = draft.pick(["T.exp", "T.exp2"]), draft.pick(["", " * 0.5"])
    draft.emit(
        f"T.clear({t})", f"T.clear({m})", f"T.fill({p}, {draft.pick(['-T.infinity(T.float64)', '-4'])})"
    )
    length = draft.pick([f"T.ceildiv(N, {columns})", "b + 1", f"{draft.integers('Counts')}[b] + 1"])
    with draft.block(f"for {step} in T.Pipelined({length}, num_stages={draft.pick([0, 2])})", step):
        draft.emit(f"T.copy({draft.tensor(2, 'read').name}[{step} * {columns}, 0], {k})")
        draft.emit(f"T.gemm({queries}, {k}, {s}, transpose_B=True, clear_accum=True)")
        if draft.chance(0.6):
            with parallel(draft, shape):
                is_seen = f"{step} * {columns} + j <= row + i"
                draft.emit(f"{s}[i, j] = {s}[i, j] * 0.5 if {is_seen} else -T.infinity(T.float64)")
        draft.emit(f"T.copy({p}, {o})", f"T.reduce_max({s}, {p}, dim=1, clear=False)")
        with parallel(draft, (rows,)):
            draft.emit(f"{o}[i] = {exp}(({o}[i] - {p}[i]){factor})", f"{m}[i] *= {o}[i]")
        with parallel(draft, shape):
            draft.emit(f"{s}[i, j] = {exp}({s}[i, j]{factor} - {p}[i]{factor})", f"{t}[i, j] *= {o}[i]")
        draft.emit(f"T.reduce_sum({s}, {m}, dim=1, clear=False)")
        if draft.chance(0.7):
            draft.emit(f"T.copy({draft.tensor(2, 'read').name}[{step} * {columns}, 0], {k})")
        draft.emit(f"T.gemm({s}, {k}, {t})")
    # Unless the sums are divided, or the peak is added back, the peak has a gradient of its own.
    ending = draft.pick(["divided", "divided", "level", "bare"])
    if ending != "bare":
        with parallel(draft, shape):
            draft.emit(f"{t}[i, j] /= {m}[i] + {draft.pick(['0', '0', '0', '1'])}".removesuffix(" + 0"))
    if ending == "level":
        with parallel(draft, (rows,)):
            draft.emit(f"{m}[i] = {p}[i]{factor} + {exp.replace('exp', 'log')}({m}[i])")
    draft.scope.buffers += {"divided": [total], "level": [mass, total], "bare": [peak, mass, total]}[ending]


Statement = Callable[[Draft], None]
FLAT: dict[Statement, int] = {
    elementwise: 22, copy: 12, reduction: 10, scan: 6, product: 12, atomic_sum: 6, overwrite: 6, variable: 7,
    ruled_tile: 2,
}  # fmt: skip
NESTING: dict[Statement, int] = {loop: 22, branch: 7, online_softmax: 4}


def statements(draft: Draft, count: int) -> None:
    for _ in range(count):
        weights = FLAT | (NESTING if draft.depth < DEEPEST else {})
        draft.random.choices(list(weights), list(weights.values()))[0](draft)
