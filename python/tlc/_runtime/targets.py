"""The table of targets."""

from functools import cache

from tlc import _native
from tlc.reports import Target


@cache  # Each call of an op asks several times, and converting the table costs more than a launch.
def targets() -> tuple[Target, ...]:
    """All that tlc compiles for."""
    return _native.targets()
