"""A differentiable program while it is written: its sizes, its tensors, and what is in scope."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal

from ..choices import Choices
from ..draft import INDENT
from ..tiles import Shape


class Form(StrEnum):
    """What `--forms` counts."""

    FUNCTION = "a scalar function"
    CAST = "a cast"
    CHOICE = "a conditional expression"
    BRANCH = "a branch around statements"
    MASK = "a masked store"
    COPY = "a copy"
    SLICE = "a slice"
    VIEW = "a view"
    BROADCAST = "a broadcast"
    GATHER = "a gather"
    ATOMIC = "an atomic sum"
    REDUCTION = "a reduction"
    SCAN = "a scan"
    SELECTION = "a sort or a selection"
    PRODUCT = "a product"
    PRODUCT_A = "a product with A transposed"
    PRODUCT_B = "a product with B transposed"
    PRODUCT_AB = "a product with both transposed"
    OVERWRITTEN_TENSOR = "a tensor that is overwritten"
    VARIABLE = "a variable"
    SERIAL_IN_PARALLEL = "a serial loop inside T.Parallel"
    RUN_TIME_LENGTH = "a loop of run-time length"
    LOADED_LENGTH = "a loop of loaded length"
    WHILE = "a while loop"
    EXIT = "a break or a continue"
    NESTED_LOOPS = "nested loops"
    ONLINE_SOFTMAX = "an online softmax"
    RULE = "a helper with a rule"
    KERNELS = "several kernels"
    RAGGED = "a ragged edge"
    DYNAMIC_SIZE = "a size that is bound at launch"


@dataclass(frozen=True)
class Buffer:
    name: str
    shape: Shape
    is_shared: bool


@dataclass
class Tensor:
    """In one kernel, blocks may all read it, all add to it, or each do anything to its own rows."""

    name: str
    rank: int
    use: Literal["read", "add", "own"] = "read"


@dataclass
class Scope:
    buffers: list[Buffer] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)  # The variables of the loops around.
    # In a loop whose length the host cannot bound, a gradient cannot keep a tensor's earlier values.
    is_unbounded: bool = False


class Draft(Choices):
    """Tensors are M x N, and block `b` has the `rows` rows from `b * rows`. Tiles are `columns` wide."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.forms: set[Form] = set()
        self.rows, self.columns = self.pick([2, 3, 4, 4, 8]), self.pick([2, 4, 4, 5, 8])
        self.blocks, self.tiles = self.between(1, 3), self.between(1, 3)
        self.height = self.blocks * self.rows - self.pick([0, self.between(0, self.rows - 1)])
        self.width = self.tiles * self.columns - self.pick([0, self.between(0, self.columns - 1)])
        if self.height % self.rows or self.width % self.columns:
            self.forms.add(Form.RAGGED)
        self.is_narrowed = self.chance(0.12)
        self.parameters: list[str] = []
        self.declarations: list[str] = []  # Of outputs and scratch.
        self.results: list[str] = []
        self.tensors: list[Tensor] = []
        self.lines: list[str] = []
        self.scope = Scope()
        self.depth = 0
        self._count = 0

    def name(self, letter: str) -> str:
        self._count += 1
        return f"{letter}{self._count}"

    def number(self) -> str:
        return str(self.pick([0.25, 0.5, 0.75, 1.25, -0.5, -0.75]))

    def emit(self, *lines: str) -> None:
        self.lines += [INDENT * self.depth + line for line in lines]

    @contextmanager
    def block(self, header: str, step: str = "", is_unbounded: bool = False) -> Iterator[None]:
        self.emit(f"{header}:")
        outer = self.scope
        self.scope = Scope([*outer.buffers], [*outer.variables], [*outer.steps, *filter(None, [step])])
        self.scope.is_unbounded = is_unbounded or outer.is_unbounded
        self.depth += 1
        yield
        self.depth -= 1
        self.scope = outer

    def tensor(self, rank: int, *uses: str, besides: str = "") -> Tensor:
        """A tensor that this kernel may use in one of these ways. A new one gets the first of them."""
        fitting = [
            one for one in self.tensors if one.rank == rank and one.use in uses and one.name != besides
        ]
        if fitting and (len(fitting) > 1 or self.chance(0.7)):
            return self.pick(fitting)
        made = Tensor(self.name({"read": "X", "add": "A", "own": "U"}[uses[0]]), rank)
        made.use = "add" if uses[0] == "add" else "own" if uses[0] == "own" else "read"
        self.parameters.append(f"{made.name}: T.Tensor({'(M, N)' if rank == 2 else '(M,)'}, T.float64)")
        self.tensors.append(made)
        return made

    def readable(self) -> tuple[str, ...]:
        """The uses of the tensors that may be read here, in the block's own rows."""
        return ("read",) if self.scope.is_unbounded else ("read", "own")

    def integers(self, name: str) -> str:
        """Declares `Places`, which holds row numbers, some out of bounds, or `Counts`, which holds 0 to 3."""
        if (parameter := f"{name}: T.Tensor((M,), T.int32)") not in self.parameters:
            self.parameters.append(parameter)
        return name

    def column(self) -> str:
        """Where some tile of columns starts. It may lie past the end."""
        steps = self.scope.steps
        step = self.pick(steps) if steps and self.chance(0.85) else self.between(0, self.tiles - 1)
        return f"{step} * {self.columns}" if isinstance(step, str) else str(step * self.columns)

    def shape(self) -> Shape:
        """A shape for a tile: more often than not, that of a buffer in scope."""
        if self.scope.buffers and self.chance(0.6):
            return self.pick(self.scope.buffers).shape
        rows, columns = self.rows, self.columns
        return self.pick([*[(rows, columns)] * 5, (rows,), (columns,), (columns, rows), (rows, rows)])

    def allocate(self, shape: Shape, is_shared: bool | None = None) -> Buffer:
        """The caller fills it, and then adds it to the scope."""
        is_shared = self.chance(0.3) if is_shared is None else is_shared
        made = Buffer(self.name("s" if is_shared else "f"), shape, is_shared)
        dtype = "NARROW" if self.is_narrowed and self.chance(0.3) else "T.float64"
        self.emit(f"{made.name} = T.alloc_{'shared' if is_shared else 'fragment'}({shape}, {dtype})")
        return made

    def buffer(self, shape: Shape, *besides: Buffer) -> Buffer:
        """A buffer that holds values: one in scope, or a new one that is loaded now."""
        fitting = [one for one in self.scope.buffers if one.shape == shape and one not in besides]
        if fitting and self.chance(0.85):
            return self.pick(fitting[-3:])
        made = self.allocate(shape)
        self.emit(f"T.copy({self.corner(shape)}, {made.name})")
        self.scope.buffers.append(made)
        return made

    def corner(self, shape: Shape) -> str:
        """The first element of a tile that this block may load."""
        self.forms.add(Form.COPY)
        rank = 2 if len(shape) == 2 or self.chance(0.5) else 1
        is_own = len(shape) == rank and shape[0] == self.rows
        tensor = self.tensor(rank, *self.readable()[: 1 + is_own])
        row = "row" if tensor.use == "own" else self.pick(["row", "row", "0", "row - 1", self.column()])
        return f"{tensor.name}[{row}, {self.column()}]" if rank == 2 else f"{tensor.name}[{row}]"
