"""The settings that every launch reads. `launching.py` has the blocks that change them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tlc import _native
from tlc._runtime.trace import Trace


@dataclass(frozen=True)
class Tracing:
    blocks: int
    stamps: int
    lines: bool
    keep: Callable[[Trace], None]


@dataclass(frozen=True)
class LaunchOptions:
    sanitize: bool = False
    seed: int = 0
    poison_outputs: bool = False
    observers: tuple[Callable[[_native.Program], None], ...] = ()  # Each is told the variant that ran.
    compare: bool = False
    tracing: Tracing | None = None


PLAIN = LaunchOptions()
_options = ContextVar("tlc.launch_options", default=PLAIN)
current_options = _options.get


@contextmanager
def using(options: LaunchOptions) -> Iterator[None]:
    token = _options.set(options)
    try:
        yield
    finally:
        _options.reset(token)
