"""One row of the report."""

from dataclasses import dataclass

from host import ColdWork, LaunchWork
from measure import CompileWork, GpuWork, Suite


@dataclass(frozen=True)
class Case:
    work: GpuWork | Suite | CompileWork | LaunchWork | ColdWork
    description: str
    peer: str
    bar: float
