"""A program while it is being written: its text, its random choices, and what is in scope."""

import itertools
import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from .choices import Choices, Item
from .dtypes import FLOAT4, PACKED_INTEGERS, elements_filling, is_packed
from .forms import Form, Theme
from .tiles import Index, Level, Shape, Tile

INDENT = "    "
MARK = "  #@ "  # Starts the description of an argument, so that a program's text is all that a run needs.

DTYPES = {
    Level.SMALL: ["float16", "bfloat16", "float32", "int32", "int8", "int16"],
    Level.SUMS: ["float32", "float32", "float32", "float16", "int32", "uint8", "float64"],
    Level.LARGE: ["float32", "float32", "float32", "int32", "int64"],
}
RARE_OPERANDS = ["int8", "int8", "float8_e4m3fn", "float8_e5m2", "tfloat32", "float64"]
PACKED = [*PACKED_INTEGERS, *["int4", "uint4", "int2", "uint2", "uint1", "uint3", FLOAT4] * 2]
PACKED_FORMS = {
    "global": Form.PACKED_TENSOR,
    "shared": Form.PACKED_SHARED,
    "fragment": Form.PACKED_FRAGMENT,
    "local": Form.PACKED_LOCAL,
}
HOLDER = "_holder"  # Ends the name of a tensor that only brings a size to the launch.
WARP = 32
MOST_ELEMENTS = 64  # Of a tile, for each thread.
MOST_TERMS = 128  # Of a product without matrix instructions, for each thread.

# For each family of kernels: its choices of thread counts, of a tile's rows, and of other extents.
FAMILIES = {
    "warpgroups": ([128, 128, 128, 256, 256, 384], [64, 64, 128], [16, 32, 32, 64, 64, 64, 48, 128]),
    "warps": ([32, 64, 96, 128, 128, 256], [16, 32, 48, 64], [8, 16, 16, 24, 32, 32, 40, 64]),
    "odd": ([1, 7, 32, 33, 48, 64, 100, 128, 160, 224, 512, 1024], range(1, 70), range(1, 40)),
}


class Draft(Choices):
    def __init__(self, seed: int, rows: int | None = None) -> None:
        """With `rows`, kernels have whole warpgroups, and their tiles that many rows."""
        super().__init__(seed)
        self._rows = rows
        self._numbers = itertools.count()
        self._biases: dict[str, int] = {}
        self.family = self.pick(["warpgroups"] * 5 + ["warps"] * 2 + ["odd"] * 3)
        self.family = "warpgroups" if rows else self.family
        self.irregularity = self.pick([0.0, 0.03, 0.1, 0.1, 0.2, 0.4])
        self.operand_dtype = self.pick(["float16"] * 8 + ["bfloat16"] * 3 + RARE_OPERANDS)
        self.themes = {theme: self.pick([0.2, 0.4, 0.8]) for theme in Theme if self.chance(0.25)}
        # Almost anything else keeps blocks from sharing loads, or a producer from drawing tickets.
        fragile = [theme for theme in (Theme.CLUSTERS, Theme.TICKETS) if theme in self.themes]
        self.is_plain = bool(fragile) and self.chance(0.35)
        if self.is_plain:
            self.family, self.irregularity, self.themes = "warpgroups", 0, {self.pick(fragile): 1}
        if Theme.PACKED in self.themes and self.chance(0.4):
            self.operand_dtype = "int8"  # For the integer matrix instructions.
        self.sum_dtype = {"int8": "int32", "float64": "float64"}.get(self.operand_dtype, "float32")
        self.has_roles = Theme.ROLES in self.themes and self.family != "odd" and self.chance(0.7)
        self.has_rings = self.has_roles or (Theme.RINGS in self.themes and self.family == "warpgroups")
        # If any arguments overlap, the compiler takes all for written, and no ring may load them.
        self.may_overlap_arguments = Theme.OVERLAP in self.themes and not self.has_rings
        self.is_producing = False
        self.in_group = False
        self.forms: set[Form] = set()
        self.sizes: list[str] = []
        self.parameters: list[str] = []
        self.outputs: list[str] = []
        self.earlier: list[Tile] = []  # Whole tensors that earlier kernels wrote.
        self.written: list[Tile] = []
        self.start_kernel()

    def start_kernel(self) -> None:
        threads, rows, others = FAMILIES[self.family]
        self.threads = self.pick(threads)
        self.rows = self._rows or (192 if self.threads == 384 else self.pick(rows))
        self.extents = [self.pick(others), self.pick(others)]
        # Large tiles are slow to simulate, and a few of them fill shared memory.
        if self.chance(0.85):
            self.extents = [min(extent, 64 if self.rows < 192 else 32) for extent in self.extents]
        self.shrink_tiles(self.threads)
        self.is_clustered = self.leans(Theme.CLUSTERS)
        self.earlier += self.written
        self.written = []
        self.allocations: list[str] = []
        self.lines: list[str] = []
        self.producer: list[str] = []  # With rings by hand, `lines` are the consumer's.
        self.ring_count = 0
        self.depth = 0
        self.blocks: list[Index] = []
        self.loops: list[Index] = []
        self.defined: list[Tile] = []  # In scope, and written in full on every path.
        self.unread: list[Tile] = []
        self.busy: list[str] = []  # Names of the buffers whose new values are being prepared.

    def shrink_tiles(self, threads: int) -> None:
        """A thread's share of a tile is unrolled, and NVRTC's time grows faster than the code."""
        while self.rows * max(self.extents) > MOST_ELEMENTS * threads or (
            threads < WARP and self.rows * math.prod(self.extents) > MOST_TERMS * threads
        ):
            if self.rows > max(self.extents):
                self.rows //= 2
            else:
                self.extents[self.extents.index(max(self.extents))] //= 2

    def irregular(self) -> bool:
        """Whether to leave the fast path here."""
        return self.chance(self.irregularity)

    def leans(self, theme: Theme) -> bool:
        """Whether to take up a theme here."""
        return self.chance(self.themes.get(theme, 0))

    def favour(self, weights: Mapping[Callable[..., Item], float]) -> Callable[..., Item]:
        """A weighted choice. Each program has its own biases, so some are dense in what is mostly rare."""
        biases = [self._biases.setdefault(choice.__name__, self.pick([1, 4, 4, 16])) for choice in weights]
        scaled = [weight * bias for weight, bias in zip(weights.values(), biases, strict=True)]
        return self.random.choices(list(weights), scaled)[0]

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def extent(self) -> int:
        return self.pick(self.extents)

    def shape(self) -> Shape:
        """Often that of a tile which waits to be read, so that statements form chains."""
        if self.unread and self.chance(0.6):
            return self.pick(self.unread).shape
        if self.chance(0.15):
            return (self.pick([self.rows, self.extent()]),)
        if self.irregular():
            return (self.between(1, 4), self.between(1, 9), self.extent())
        return (self.rows if self.chance(0.8) else self.extent(), self.extent())

    def dtype(self, level: Level) -> str:
        return (
            self.pick(PACKED) if level < Level.LARGE and self.leans(Theme.PACKED) else self.wide_dtype(level)
        )

    def wide_dtype(self, level: Level) -> str:
        """One that is not packed."""
        if self.irregular() or (self.family == "odd" and self.chance(0.5)):
            return self.pick(DTYPES[level])
        return self.operand_dtype if level == Level.SMALL else self.sum_dtype

    def repeats(self) -> int:
        """How often the current statement may run."""
        return math.prod(index.count for index in self.blocks + self.loops)

    def emit(self, line: str) -> None:
        self.lines.append(INDENT * self.depth + line)

    def bind(self, value: str) -> str:
        name = self.name("u")
        self.emit(f"{name} = {value}")
        return name

    @contextmanager
    def block(self, *headers: str, loop: Index | None = None) -> Iterator[None]:
        outer = self.depth, self.defined, self.loops
        self.defined, self.loops = list(self.defined), [*self.loops, loop] if loop else self.loops
        for header in headers:
            self.emit(f"{header}:")
            self.depth += 1
        count = len(self.lines)
        yield
        if headers and len(self.lines) == count:
            self.emit("pass")
        self.depth, self.defined, self.loops = outer
        self.unread = [tile for tile in self.unread if tile in self.defined]

    @contextmanager
    def producing(self) -> Iterator[None]:
        """Lines go to the producer, which knows no tiles and asks only what TMA can do."""
        outer = self.lines, self.defined, self.unread, self.earlier, self.irregularity, self.themes
        self.lines, self.defined, self.unread, self.earlier, self.irregularity = self.producer, [], [], [], 0
        self.themes = {Theme.WINDOWS: self.themes.get(Theme.WINDOWS, 0)}
        self.is_producing = True
        yield
        self.lines, self.defined, self.unread, self.earlier, self.irregularity, self.themes = outer
        self.is_producing = False

    def count_storage(self, space: str, shape: Shape, dtype: str) -> None:
        if is_packed(dtype):
            self.forms.add(PACKED_FORMS[space])
            self.forms.update([Form.PACKED_ODD_ROW] * (shape[-1] % elements_filling(8, dtype) != 0))

    def allocation(self, name: str, space: str, shape: Shape, dtype: str) -> str:
        self.count_storage(space, shape, dtype)
        return f"{name} = T.alloc_{space}({shape}, T.{dtype})"

    def mark_written(self, tile: Tile) -> None:
        self.defined += [tile] * (tile not in self.defined)
        self.unread += [tile] * (tile not in self.unread and tile.space != "global")

    def mark_read(self, tile: Tile) -> None:
        self.unread = [other for other in self.unread if other != tile]

    def scalar(self, value: int) -> str:
        """A number that the compiler does not know."""
        name = self.name("s")
        dtype = self.pick(["int32", "int32", "int64"])
        self.parameters.append(described(f"{name}: T.{dtype},", name=name, value=value))
        return name

    def size(self, value: int, needs_holder: bool = True) -> str:
        """A size that is bound at launch, which takes it from a dimension of some argument."""
        name = self.name("n")
        # Under the variable's own name, the interpreter's -D would replace the variable by a constant.
        line = f'{name} = T.dynamic("{name.upper()}")'
        self.sizes.append(described(line, name=name.upper(), kind="size", value=value))
        self.forms.add(Form.DYNAMIC_SIZE)
        if needs_holder:
            line = f"{name}{HOLDER}: T.Tensor(({name},), T.int8),"
            self.parameters.append(
                described(line, name=name + HOLDER, kind="input", dtype="int8", shape=[value])
            )
        return name


def described(line: str, **description: object) -> str:
    """The line with a `#@` comment, from which arguments.py makes the argument that it declares."""
    return line + MARK + json.dumps(description)
