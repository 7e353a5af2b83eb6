"""The table of targets."""

from functools import cache

from tlc import _native
from tlc.reports import Error, Target


@cache  # Each call of an op asks several times, and converting the table costs more than a launch.
def targets() -> tuple[Target, ...]:
    """All that tlc compiles for."""
    return _native.targets()


def target_named(name: str) -> Target:
    known = {target.name: target for target in targets()}
    if name not in known:
        raise Error(f"unknown target '{name}'; choose one of {', '.join(known)}")
    return known[name]
