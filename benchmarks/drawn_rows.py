"""Softmax and the norms at drawn shapes, against the better of PyTorch's eager and compiled forms."""

import functools
from typing import Any, NamedTuple

import drawn
import tlc
from case import Case
from measure import GpuWork, Suite, bfloats
from timing import Call

SHAPES = 20
FEWEST_ROWS, MOST_ROWS, MOST_ELEMENTS = 4, 262144, 2**28
LONGEST_SCORES = 8192
EPSILON = 1e-5
TOLERANCE = 8e-3  # Two roundings to bfloat16.
VECTORS = {"softmax": 0, "rms_norm": 1, "layer_norm": 2}


class Shape(NamedTuple):
    operation: str
    rows: int
    width: int

    def __str__(self) -> str:
        return f"{self.operation} {self.rows}x{self.width}"


def shapes_of(seed: int) -> list[Shape]:
    """In turn: logits, a norm of tokens or of heads, attention's scores, and the other norm."""
    draws = drawn.generator(seed, "rows")
    shapes: list[Shape] = []
    while len(shapes) < SHAPES:
        model, scores = drawn.transformer(draws), drawn.count(draws, 128, LONGEST_SCORES)
        operation, width = [
            ("softmax", model.vocabulary),
            ("rms_norm", draws.choice([model.hidden, model.hidden, model.head])),
            ("softmax", scores),
            ("layer_norm", draws.choice([model.hidden, model.hidden, model.feed_forward])),
        ][len(shapes) % 4]
        if width >= 128:
            shape = Shape(
                operation, drawn.count(draws, FEWEST_ROWS, min(MOST_ROWS, MOST_ELEMENTS // width)), width
            )
            shapes += [shape] * (shape not in shapes)
    return shapes


def eager(operation: str, x: Any, *vectors: Any) -> Any:
    import torch

    if operation == "softmax":
        return x.softmax(-1)
    return getattr(torch.nn.functional, operation)(x, x.shape[-1:], *vectors, EPSILON)


def compiled(operation: str) -> Call:
    """It is specialised to the one shape that it meets."""

    @functools.cache
    def function() -> Any:
        import torch

        torch._dynamo.config.recompile_limit = 4 * SHAPES
        return torch.compile(lambda *inputs: eager(operation, *inputs), dynamic=False)

    return lambda *inputs: function()(*inputs)


def work_of(shape: Shape) -> GpuWork:
    operation, rows, width = shape
    options = {"eps": EPSILON} if VECTORS[operation] else {}
    return GpuWork(
        make=lambda: bfloats((rows, width), *[(width,)] * VECTORS[operation]),
        ours=lambda *inputs, **defines: getattr(tlc.ops, operation)(*inputs, **options, **defines),
        peer=(functools.partial(eager, operation), compiled(operation)),
        reference=lambda *inputs: eager(operation, *(tensor.float() for tensor in inputs)),
        tolerance=TOLERANCE,
        moved_bytes=4 * rows * width,
        compiles_in_thread=True,
    )


def cases(seed: int) -> dict[str, Case]:
    works = {str(shape): work_of(shape) for shape in shapes_of(seed)}
    description = f"bf16 softmax and norms, 4 to 262144 rows; the worst of {SHAPES}, seed {seed}"
    return {
        "drawn_rows_worst": Case(Suite(works, worst=True), description, "eager or torch.compile", bar=0.90)
    }
