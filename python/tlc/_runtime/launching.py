"""Settings that hold for every launch inside a `with` block, however deep in a library it is made."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import SupportsInt

from tlc import _native
from tlc._runtime.options import PLAIN, LaunchOptions, Tracing, current_options, using
from tlc._runtime.program import Program
from tlc._runtime.trace import Trace
from tlc.reports import Error

__all__ = ["PLAIN", "LaunchOptions", "current_options", "launch_options", "record_launches", "record_traces"]


@contextmanager
def launch_options(
    *,
    sanitize: bool | None = None,
    seed: int | None = None,
    poison_outputs: bool | None = None,
    compare: bool | None = None,
) -> Iterator[None]:
    """Changes the given settings for this thread or task.

    `sanitize` makes the simulator raise `tlc.Error` for races, missing fences, overruns and reads of
    unwritten memory. `seed` decides the order in which it runs threads. `poison_outputs` sets every bit of a
    new output on any device, so that a float which the kernel leaves unwritten is NaN.

    `compare` runs each launch on both a GPU and the simulator, waits for them, and raises `tlc.Error` with
    the first element in which they differ by more than rounding.
    """
    if seed is not None and not (isinstance(seed, SupportsInt) and 0 <= seed < 2**64):
        raise Error(f"the seed must be from 0 to 2**64 - 1, not {seed!r}")
    outer = current_options()
    inner = LaunchOptions(
        outer.sanitize if sanitize is None else bool(sanitize),
        outer.seed if seed is None else int(seed),
        outer.poison_outputs if poison_outputs is None else bool(poison_outputs),
        outer.observers,
        outer.compare if compare is None else bool(compare),
        outer.tracing,
    )
    with using(inner):
        yield


@contextmanager
def record_launches() -> Iterator[list[Program]]:
    """Gives a list that gains, for each call of a kernel, the program in the variant that ran."""
    programs: list[Program] = []
    outer = current_options()
    observers = *outer.observers, lambda variant: programs.append(Program(variant))
    with using(replace(outer, observers=observers)):
        yield programs


@contextmanager
def record_traces(
    *, blocks: int = _native.TRACED_BLOCKS, stamps: int = _native.TRACED_STAMPS, lines: bool = True
) -> Iterator[list[Trace]]:
    """Gives a list that gains a trace for each call of a kernel, which then waits for the GPU.

    Each warpgroup of a kernel's first `blocks` records up to so many `stamps`. Without `lines`, only the
    trips of loops are timed, which disturbs them least.
    """
    for name, count in ("blocks", blocks), ("stamps", stamps):
        if not isinstance(count, int) or not 0 < count < 2**31:
            raise Error(f"'{name}' must be an integer from 1 to 2**31 - 1, not {count!r}")
    traces: list[Trace] = []
    with using(replace(current_options(), tracing=Tracing(blocks, stamps, bool(lines), traces.append))):
        yield traces
