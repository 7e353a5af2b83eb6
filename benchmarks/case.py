"""One row of the report."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

from measure import Defines, Measurement


class Work(Protocol):
    needs_gpu: ClassVar[bool]

    def measure(self, defines: Defines) -> Measurement: ...


@dataclass(frozen=True)
class Case:
    work: Work
    description: str
    peer: str
    bar: float  # The ratio of the peer's time to tlc's that the case should reach.
    package: str | None = None  # A Python package that only this case needs.
