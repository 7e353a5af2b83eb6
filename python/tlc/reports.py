"""What the compiler tells about programs, targets and errors, as plain data."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class SourceLocation:
    file: str  # Empty when the message is about no place in the source.
    line: int
    column: int  # From 1, in bytes; 0 when only the line is known.
    text: str


@dataclass(frozen=True)
class Note:
    message: str
    location: SourceLocation


@dataclass(frozen=True)
class Diagnostic:
    severity: Literal["error", "warning", "remark"]
    message: str
    location: SourceLocation
    notes: tuple[Note, ...]
    rendered: str = field(repr=False)

    def __str__(self) -> str:
        return self.rendered


class Error(Exception):
    """A fault in a program, its options or its arguments, or a sanitizer finding."""

    __module__ = "tlc"

    def __init__(self, message: str, diagnostics: tuple[Diagnostic, ...] | None = None) -> None:
        if diagnostics is None:
            only = Diagnostic("error", message, SourceLocation("", 0, 0, ""), (), f"error: {message}")
            message, diagnostics = only.rendered, (only,)
        super().__init__(message)
        self.diagnostics = diagnostics

    def __reduce__(self) -> tuple[type["Error"], tuple[str, tuple[Diagnostic, ...]]]:
        return type(self), (str(self), self.diagnostics)


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Literal["scalar", "tensor", "output"]
    dtype: str
    shape: tuple[str, ...]  # Each is a number, or an expression of the sizes bound at launch.
    read: bool
    written: bool


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    results: tuple[str, ...]  # The inputs and outputs that a call returns.
    sizes: tuple[str, ...]  # Those bound at launch.


@dataclass(frozen=True)
class TensorType:
    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...]  # In elements; empty unless the program declares them.


@dataclass(frozen=True)
class Target:
    name: str
    description: str
    shared_bytes_per_block: int
    families: tuple[str, ...]  # Of matrix instructions, best first.
    multiprocessors: int  # What programs see when no such GPU is at hand.
    operand_types: tuple[str, ...]  # Those that some matrix instruction takes.


@dataclass(frozen=True)
class Launch:
    """One `T.Kernel` block."""

    entry: str
    threads: int
    shared_bytes: int
    persistent: bool


@dataclass(frozen=True)
class KernelResources:
    """What each thread of one launch uses."""

    entry: str
    registers: int
    stack_bytes: int
    spill_store_bytes: int
    spill_load_bytes: int


@dataclass(frozen=True)
class Resources:
    """What ptxas says of a program."""

    kernels: tuple[KernelResources, ...]
    warnings: tuple[str, ...]  # With its notices of lost speed, such as serialised wgmma.
    log: str = field(repr=False)

    @property
    def spilled_bytes(self) -> int:
        return sum(kernel.spill_store_bytes for kernel in self.kernels)


@dataclass(frozen=True)
class ScheduledSpan:
    track: str  # A unit such as "matrix", or a warpgroup such as "warpgroup 0".
    location: SourceLocation
    begin: int  # In cycles.
    end: int


@dataclass(frozen=True)
class LoopSchedule:
    """What the compiler's model of the GPU expects of one pipelined loop."""

    location: SourceLocation
    cycles: int  # Of one iteration of the source's loop.
    steps: int  # How many of those one trip of the compiled loop runs.
    bound: str  # The unit that limits it.
    spans: tuple[ScheduledSpan, ...] = field(repr=False)  # About two iterations of the steady state.


@dataclass(frozen=True)
class Site:
    """A place in traced code. One line has several if it was unrolled, or if it also waits."""

    kind: str  # "work", "barrier", "wait for ..." or "loop", whose spans are trips.
    location: SourceLocation
    steps: int  # Of a loop: the source's iterations in one trip.
    predicted_cycles: int  # For each of those steps; 0 unless the loop was scheduled.


@dataclass(frozen=True)
class Track:
    """What the first thread of one warpgroup did."""

    kernel: str
    block: int
    role: str  # Empty in a kernel without roles.
    warpgroup: int  # Within the role.
    complete: bool  # Whether there was room for all its stamps.
    # Each is a site's index, a beginning and an end, in cycles since the block's first stamp.
    spans: tuple[tuple[int, int, int], ...] = field(repr=False)
