"""Pipelined loops of several products with other work between them, whose order a scheduler may change."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from .copies import emit_copy
from .draft import Draft
from .forms import Form
from .loads import Surroundings, stream
from .statements import COUNTER, scope, statement, trip_count
from .storage import allocate, condition, input_tile, uniform
from .stores import store
from .tiles import Index, Level, Shape, Tile
from .values import assign, elementwise, fill, operand, product

MOST_TURNS = 6


class _Body:
    """The body of one loop. Each step takes a matrix that a product has made."""

    def __init__(self, draft: Draft, around: Surroundings) -> None:
        self.draft, self.around = draft, around
        self.products = 0
        self.operands: list[
            Tile
        ] = []  # A later product may take one again, as attention's backward pass does.

    def lasting(self, shape: Shape, dtype: str, level: Level) -> Tile:
        """A fragment that carries on from turn to turn, and is stored after the last."""
        draft = self.draft
        with self.around.before():
            tile = allocate(draft, "fragment", shape, dtype, level)
            assign(draft, tile, fill)
        draft.defined.append(tile)
        self.around.afterwards.append(lambda: self._keep(tile))
        return tile

    def _keep(self, tile: Tile) -> None:
        self.draft.mark_written(tile)
        if len(tile.shape) == 2 and self.draft.chance(0.7):
            store(self.draft, tile)

    def operand(self, draft: Draft, shape: Shape, level: Level, spaces: Sequence[str], dtype: str) -> Tile:
        alike = [
            tile
            for tile in self.operands
            if (tile.shape, tile.dtype) == (shape, dtype) and tile.level <= level and tile.space in spaces
            if tile in draft.defined
        ]
        if alike and draft.chance(0.4):
            return draft.pick(alike)
        if level > Level.SMALL and self.products < 3:
            tile = allocate(draft, draft.pick(["fragment"] * 3 + ["shared"]), shape, dtype, level)
            emit_copy(draft, self.score(shape), tile)
        elif draft.chance(0.2):
            with self.around.before():
                tile = operand(draft, shape, Level.SMALL, spaces, dtype)
        else:
            tile = stream(draft, self.around, shape, dtype)
        draft.defined += [tile] * (tile not in draft.defined)
        self.operands.append(tile)
        return tile

    def multiply(self, tile: Tile) -> None:
        self.products += 1
        assign(self.draft, tile, lambda draft, tile: product(draft, tile, self.operand))
        self.draft.mark_read(tile)

    def score(self, shape: Shape) -> Tile:
        """A product that starts afresh in each turn, and some work on it."""
        tile = allocate(self.draft, "fragment", shape, self.draft.sum_dtype, Level.SUMS)
        self.multiply(tile)
        self.work(tile, self.draft.between(0, 2))
        return tile

    def accumulate(self, total: Tile) -> None:
        """Either as a product's own sum, or scaled, as block-scaled types need."""
        draft = self.draft
        if draft.chance(0.75):
            return self.multiply(total)
        part = self.score(total.shape)
        self._update(total, f"{total.at('ij')} + {part.at('ij')} * {self._scale(total)}")

    def work(self, tile: Tile, count: int) -> None:
        draft = self.draft
        steps: dict[Callable[[Tile], None], float] = {
            self.mix: 3,
            self.scale: 2,
            self.add_loaded: 1,
            self.bound_rows: 2,
            self.add_variable: 1,
            self.send: 2,
            self.anything: 0.5,
        }
        for _ in range(count):
            with scope(draft, *[f"if {condition(draft)}"] if draft.chance(0.2) else []):
                draft.favour(steps)(tile)
            draft.mark_read(tile)

    def _update(self, tile: Tile, value: str) -> None:
        with self.draft.block(f"for i, j in T.Parallel({tile.shape[0]}, {tile.shape[1]})"):
            self.draft.emit(f"{tile.at('ij')} = {value}")

    def _scale(self, tile: Tile) -> str:
        """-1, 0 or 1, for each row or for each group of columns."""
        draft = self.draft
        extent, index = draft.pick([(tile.shape[0], "i"), (tile.shape[1], "j"), (tile.shape[1], "j // 32")])
        draft.forms.add(Form.SCALE_LOAD)
        return f"({input_tile(draft, (extent,), 'float32', Level.SMALL).at([index])} % 3 - 1)"

    def mix(self, tile: Tile) -> None:
        assign(self.draft, tile, elementwise)

    def scale(self, tile: Tile) -> None:
        self._update(tile, f"{tile.at('ij')} * {self._scale(tile)}")

    def add_loaded(self, tile: Tile) -> None:
        draft = self.draft
        shape, indices = draft.pick([(tile.shape, "ij"), (tile.shape[:1], "i"), (tile.shape[1:], "j")])
        bias = allocate(draft, "fragment", shape, draft.pick(["float16", "float32"]), Level.SMALL)
        emit_copy(draft, input_tile(draft, shape, bias.dtype, Level.SMALL), bias)
        self._update(tile, f"{tile.at('ij')} - {bias.at(indices)}")
        draft.forms.add(Form.FRAGMENT_LOAD)

    def bound_rows(self, tile: Tile) -> None:
        """As softmax does, with a running extreme of each row."""
        draft, kind = self.draft, self.draft.pick(["max", "min"])
        peak = self.lasting(tile.shape[:1], tile.dtype, tile.level)
        draft.emit(f"T.reduce_{kind}({tile}, {peak}, dim=1, clear={draft.chance(0.3)})")
        self._update(tile, f"{tile.at('ij')} - {peak.at('i')} % 3")
        draft.forms.add(Form.RUNNING_REDUCTION)

    def add_variable(self, tile: Tile) -> None:
        draft, variable = self.draft, self.draft.name("v")
        with self.around.before():
            draft.emit(f"{variable} = T.alloc_var(T.int32)")
        step = draft.pick([uniform(draft, 3), f"T.int32({tile.at('00')})"])
        draft.emit(f"{variable} = ({variable} + {step}) % 3")
        self._update(tile, f"{tile.at('ij')} + {variable}")

    def send(self, tile: Tile) -> None:
        store(self.draft, tile)
        self.draft.forms.add(Form.STORE_IN_PIPELINE)

    def anything(self, tile: Tile) -> None:
        statement(self.draft)


@contextmanager
def _rounds(draft: Draft) -> Iterator[None]:
    """Sometimes a `while`, so that a ring carries on from one run of the pipeline to the next."""
    if draft.repeats() > 4 or draft.chance(0.75):
        yield
        return
    variable, counter = draft.name("v"), Index(draft.name("t"), 2, may_leave=False)
    draft.emit(f"{variable} = T.alloc_var(T.int32)")
    with scope(draft, f"while {variable} < {trip_count(draft, counter.count)}", counter=counter):
        draft.emit(f"{counter.text} = {variable} + 0")
        draft.emit(f"{variable} += 1{COUNTER}")
        yield
    draft.forms.add(Form.WHILE_AROUND_PIPELINE)


def pipeline(draft: Draft) -> None:
    with _rounds(draft):
        around = Surroundings(draft)
        body = _Body(draft, around)
        turn = Index(draft.name("t"), draft.between(2, MOST_TURNS), may_leave=draft.irregular())
        stages = draft.pick([1, 2, 2, 2, 3, 3, 4])
        header = f"for {turn.text} in T.Pipelined({trip_count(draft, turn.count)}, num_stages={stages})"
        with scope(draft, header, counter=turn):
            wanted, totals = draft.pick([1, 2, 2, 3]), list[Tile]()
            while body.products < wanted:
                if not totals or draft.chance(0.6):
                    level = (
                        draft.pick([Level.SUMS, Level.LARGE]) if wanted - body.products > 1 else Level.SUMS
                    )
                    totals.append(body.lasting((draft.rows, draft.extent()), draft.sum_dtype, level))
                body.work(totals[-1], draft.chance(0.3))
                with scope(draft, f"if {condition(draft)}") if draft.chance(0.1) else nullcontext():
                    body.accumulate(totals[-1])
                body.work(draft.pick(totals), draft.chance(0.3))
            around.end_turn()
        around.close()
    draft.forms.update([Form.SEVERAL_PRODUCTS] * (body.products > 1))
