"""Linear layers of real models at random token counts, beside cuBLAS."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import drawn
import tlc
from case import Case
from measure import GpuWork, Suite, bfloats

SHAPES = 30
MOST_FLOPS = 1e12
MOST_RESULTS = 2**28
BFLOAT16_ROUNDING = 2**-8

# From the sizes, how the two operands are stored; and from those, the views that are multiplied.
FORMS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "x @ w.T": (lambda m, n, k: [(m, k), (n, k)], lambda x, w: (x, w.T)),
    "dy @ w": (lambda m, n, k: [(m, k), (k, n)], lambda dy, w: (dy, w)),
    "dy.T @ x": (lambda m, n, k: [(k, m), (k, n)], lambda dy, x: (dy.T, x)),
    "batches": (lambda m, n, k: [(m // 8, 8, k), (8, n, k)], lambda x, w: (x.transpose(0, 1), w.mT)),
}


class Shape(NamedTuple):
    form: str
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}, {self.form}{', odd rows' if self.has_odd_rows else ''}"

    @property
    def has_odd_rows(self) -> bool:
        """Rows that are no multiple of 16 bytes apart, which slow cuBLAS far more than tlc."""
        return any(size % 8 for size in (self.n, *(shape[-1] for shape in FORMS[self.form][0](*self[1:]))))


def draw_shapes(draws: random.Random, least: int, most: int, forms: list[str]) -> list[Shape]:
    shapes: dict[Shape, None] = {}
    while len(shapes) < SHAPES:
        outputs, inputs = draws.choice(drawn.transformer(draws).linear_layers)
        form, tokens = draws.choice(forms), drawn.count(draws, least, most)
        sizes = {"dy @ w": (tokens, inputs, outputs), "dy.T @ x": (outputs, inputs, tokens)}
        is_too_large = 2 * tokens * outputs * inputs > MOST_FLOPS or tokens * outputs > MOST_RESULTS
        if not (is_too_large or (form == "batches" and outputs * inputs > MOST_RESULTS // 8)):
            shapes[Shape(form, *sizes.get(form, (tokens, outputs, inputs)))] = None
    return list(shapes)


def work_of(shape: Shape) -> GpuWork:
    stored, views = FORMS[shape.form]

    def peer(*inputs: Any) -> Any:
        a, b = views(*inputs)
        return a @ b

    return GpuWork(
        make=lambda: bfloats(*stored(*shape[1:])),
        ours=lambda *inputs, **defines: tlc.ops.matmul(*views(*inputs), **defines),
        peer=peer,
        reference=lambda *inputs: peer(*(tensor.float() for tensor in inputs)),
        tolerance=BFLOAT16_ROUNDING,
        flops=2 * shape.m * shape.n * shape.k,
        compiles_in_thread=True,
    )


def shapes_of(seed: int) -> dict[str, list[Shape]]:
    ranges = {
        "decode": (1, 64, ["x @ w.T"]),
        "middle": (65, 1024, ["x @ w.T"]),
        "large": (1025, 16384, list(FORMS)),
    }
    return {name: draw_shapes(drawn.generator(seed, name), *span) for name, span in ranges.items()}


def cases(seed: int) -> dict[str, Case]:
    shapes = shapes_of(seed)
    works = {shape: work_of(shape) for group in shapes.values() for shape in group}

    def median(name: str, description: str, bar: float) -> Case:
        apart = frozenset(str(shape) for shape in shapes[name] if shape.has_odd_rows)
        suite = Suite({str(shape): works[shape] for shape in shapes[name]}, median=True, apart=apart)
        return Case(suite, f"{description}; the median of {SHAPES}, seed {seed}", "cuBLAS", bar)

    everything = Suite({str(shape): work for shape, work in works.items()}, worst=True)
    return {
        "drawn_decode": median("decode", "bf16 linear layers, 1 to 64 tokens", bar=1.02),
        "drawn_middle": median("middle", "the same, 65 to 1024 tokens", bar=1.00),
        "drawn_large": median("large", "1025 to 16384 tokens, with gradients and batches", bar=1.02),
        "drawn_matmul_worst": Case(everything, "the worst of those three cases' shapes", "cuBLAS", bar=0.87),
    }
