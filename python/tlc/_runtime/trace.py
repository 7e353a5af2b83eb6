"""What the profiler inside a kernel recorded."""

import os
from functools import cached_property
from pathlib import Path

from tlc import _native
from tlc.reports import Site, Track


class Trace:
    """When each warpgroup of the first blocks was at which line, in one call of a kernel."""

    def __init__(self, native: _native.Trace) -> None:
        self._native = native

    @cached_property
    def sites(self) -> tuple[Site, ...]:
        return self._native.sites()

    @cached_property
    def tracks(self) -> tuple[Track, ...]:
        return self._native.tracks()

    @property
    def warnings(self) -> tuple[str, ...]:
        """They tell of stamps that found no room, and of speed that the assembler lost to the stamps."""
        return self._native.warnings()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes Chrome's trace events, which Perfetto opens. A cycle is shown as a microsecond."""
        Path(path).write_text(self._native.json(), encoding="utf-8")
