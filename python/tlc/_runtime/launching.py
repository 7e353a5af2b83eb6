"""Settings that hold for every launch inside a `with` block, however deep in a library it is made."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from tlc.reports import Error

if TYPE_CHECKING:
    from tlc._runtime.program import Program


@dataclass(frozen=True)
class LaunchOptions:
    sanitize: bool = False
    seed: int = 0
    poison_outputs: bool = False
    records: tuple[list["Program"], ...] = ()
    compare: bool = False


PLAIN = LaunchOptions()
_options = ContextVar("tlc.launch_options", default=PLAIN)
current_options = _options.get


@contextmanager
def _using(options: LaunchOptions) -> Iterator[None]:
    token = _options.set(options)
    try:
        yield
    finally:
        _options.reset(token)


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
    if seed is not None and not 0 <= seed < 2**64:
        raise Error(f"the seed must be from 0 to 2**64 - 1, not {seed}")
    outer = current_options()
    inner = LaunchOptions(
        outer.sanitize if sanitize is None else bool(sanitize),
        outer.seed if seed is None else int(seed),
        outer.poison_outputs if poison_outputs is None else bool(poison_outputs),
        outer.records,
        outer.compare if compare is None else bool(compare),
    )
    with _using(inner):
        yield


@contextmanager
def record_launches() -> Iterator[list["Program"]]:
    """Gives a list that gains, for each call of a kernel, the program in the variant that ran."""
    programs: list[Program] = []
    outer = current_options()
    with _using(replace(outer, records=(*outer.records, programs))):
        yield programs
