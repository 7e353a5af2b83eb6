"""How long tlc takes from source to CUDA text, and how that grows with a kernel's length."""

import platform
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

import tlc
from measure import Defines, Measurement
from timing import Timing

DEVICE = f"{platform.machine()} CPU"
GROWTH = 10

HEADING = """
import tlc
import tlc.language as T

@tlc.jit
def long(A: T.Tensor((4096, 4096), T.float16), C: T.Tensor((4096, 4096), T.float32)):
    with T.Kernel(32, threads=128) as x:
"""
LOOP = """
        a = T.alloc_shared((64, 64), T.float16)
        total = T.alloc_fragment((64, 64), T.float32)
        T.clear(total)
        for k in T.Pipelined(64, num_stages=3):
            T.copy(A[x * 64, k * 64], a)
{}
        T.copy(total, C[x * 64, 0])
"""
PRODUCT = "            T.gemm(a, a, total)\n"
ELEMENTWISE = "            for i, j in T.Parallel(64, 64): total[i, j] = total[i, j] * 0.5 + {}\n"


def stores_to_one_place(count: int) -> str:
    return HEADING + "".join(f"        C[x, 0] = {n}\n" for n in range(count))


def stores_along_a_row(count: int) -> str:
    return HEADING + "".join(f"        C[x, {n}] = {n}\n" for n in range(count))


def elementwise_loop(count: int) -> str:
    return HEADING + LOOP.format(PRODUCT + "".join(map(ELEMENTWISE.format, range(count))))


def alternating_loop(count: int) -> str:
    return HEADING + LOOP.format("".join(PRODUCT + ELEMENTWISE.format(n) for n in range(count // 2)))


KERNELS: dict[str, tuple[Callable[[int], str], int]] = {
    "stores to one place": (stores_to_one_place, 400),
    "stores along a row": (stores_along_a_row, 400),
    "elementwise statements in a loop": (elementwise_loop, 20),
    "products and elementwise statements in a loop": (alternating_loop, 20),
}


def compiled(source: str, kernel: str, defines: Defines) -> tuple[float, tlc.Program]:
    """The microseconds that it takes under a new name, which no cache has seen."""
    name = f"{kernel}_{uuid.uuid4().hex}"
    renamed = source.replace(f"def {kernel}(", f"def {name}(")
    start = time.perf_counter()
    program = tlc.compile(renamed, kernel=name, target="sm_90a", defines=defines).program
    assert name in program.source
    return (time.perf_counter() - start) * 1e6, program


@dataclass(frozen=True)
class BudgetWork:
    """One kernel, against a fixed time."""

    needs_gpu: ClassVar[bool] = False
    rounds: ClassVar[int] = 7

    path: Path
    sizes: Defines
    budget_us: float

    def measure(self, defines: Defines) -> Measurement:
        source = self.path.read_text(encoding="utf-8")
        runs = [compiled(source, self.path.stem, {**self.sizes, **defines}) for _ in range(1 + self.rounds)]
        return Measurement(
            Timing.of([(taken, self.budget_us) for taken, _ in runs[1:]]), DEVICE, [runs[0][1]]
        )


@dataclass(frozen=True)
class GrowthWork:
    """Long kernels, against a multiple of the time for short ones. Linear growth gives 1 or more."""

    needs_gpu: ClassVar[bool] = False
    rounds: ClassVar[int] = 3

    def measure(self, defines: Defines) -> Measurement:
        parts = {}
        for label, (write, count) in KERNELS.items():
            pairs = []
            for _ in range(self.rounds):
                short, program = compiled(write(count), "long", defines)
                pairs.append((compiled(write(GROWTH * count), "long", defines)[0], GROWTH * short))
            parts[f"{GROWTH * count} {label}"] = Measurement(
                Timing.of(pairs), DEVICE, [program], "to CUDA text"
            )
        return replace(min(parts.values(), key=lambda part: part.timing.ratio), parts=parts)
