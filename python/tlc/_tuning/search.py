"""Tries each configuration of a kernel, and finds the fastest among those that are right."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from tlc import _native
from tlc._runtime.frameworks import Place, on_host
from tlc._runtime.program import Program
from tlc._runtime.results import as_list
from tlc._runtime.tensors import Input, view_of
from tlc._runtime.warning import Warner
from tlc._tuning.trials import Job, Mirror, agree, compile_job, in_order, try_out, written_by
from tlc.reports import Error

Config = Mapping[str, object]
Inputs = Mapping[str, Input] | Sequence[Input]


@dataclass(frozen=True)
class Trial:
    config: Config
    microseconds: float | None = None  # 0 on the simulator, and None if it was dropped.
    problem: str = ""

    def __str__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.config.items())
        if self.microseconds is None:
            return f"{settings}: dropped: {self.problem}"
        return f"{settings}: {f'{self.microseconds:.1f} us' if self.microseconds else 'runs'}"


Progress = Callable[[str, int, int, Trial], None]


def print_progress(name: str, done: int, count: int, trial: Trial) -> None:
    print(f"tuning {name} [{done}/{count}] {trial}", file=sys.stderr, flush=True)


@dataclass
class Camp:
    """The configurations that agree on one result."""

    results: list[Any]
    members: list[int]


@dataclass
class Search:
    name: str
    configs: Sequence[Config]
    inputs: Inputs
    place: Place
    expected: object  # What a reference gave, or None.
    tolerance: float
    progress: Progress | None
    warn: Warner
    trials: list[Trial] = field(default_factory=list)
    _camps: list[Camp] = field(default_factory=list)
    _errors: list[Error] = field(default_factory=list)

    def run(self, jobs: Sequence[Job], executor: Executor | None) -> int:
        """Takes a job for each configuration, and gives the index of the best."""
        with ExitStack() as stack:
            executor = executor or stack.enter_context(ThreadPoolExecutor(len(os.sched_getaffinity(0))))
            futures = [executor.submit(compile_job, job, not on_host(self.place)) for job in jobs]
            for future in futures:
                stack.callback(future.cancel)
            for index, future in enumerate(futures):
                self.trials.append(self._try(index, future))
                self._report(index)
        if not self._camps:
            raise Error(f"no configuration of '{self.name}' works; of the first:\n{self._errors[0]}")
        return min(self._right_ones(), key=lambda index: self.trials[index].microseconds or 0)

    def _try(self, index: int, saved: Future[bytes]) -> Trial:
        try:
            program = Program(_native.deserialize(saved.result()))
            for diagnostic in program.diagnostics:
                self.warn(diagnostic)
            results, microseconds = try_out(program, in_order(program, self.inputs), self.place)
            if self.expected is not None and not agree(results, self._wanted(program), self.tolerance):
                raise Error("its result differs from the reference's")
        except Error as error:
            self._errors.append(error)
            return Trial(self.configs[index], problem=error.diagnostics[0].message)
        if camp := next((camp for camp in self._camps if agree(results, camp.results, self.tolerance)), None):
            camp.members.append(index)
        else:
            self._camps.append(Camp(results, [index]))
        return Trial(self.configs[index], microseconds)

    def _wanted(self, program: Program) -> list[Any]:
        tensors = as_list(self.expected)
        written = written_by(program)
        if len(tensors) != len(written):
            names = ", ".join(parameter.name for parameter in written)
            raise Error(f"the reference gives {len(tensors)} tensors, but the kernel writes {names}")
        views = [view_of(tensor, "the reference's result") for tensor in tensors]
        return [Mirror(view).numbers(parameter.dtype) for view, parameter in zip(views, written, strict=True)]

    def _right_ones(self) -> list[int]:
        """All that matched the reference. Without one, the largest group that agrees on a result."""
        largest, *others = sorted((camp.members for camp in self._camps), key=len, reverse=True)
        dissenters = [index for members in others for index in members]
        if self.expected is not None:
            return sorted(largest + dissenters)
        if others and len(others[0]) == len(largest):
            one, other = (dict(self.configs[members[0]]) for members in (largest, others[0]))
            raise Error(
                f"'{self.name}' gives one result with {one} and another with {other}; "
                "mend it, or let autotune's reference= say which is right"
            )
        for index in dissenters:
            self.trials[index] = Trial(self.configs[index], problem="its result differs from most others'")
            self._report(index)
        return largest

    def _report(self, index: int) -> None:
        if self.progress:
            self.progress(self.name, index + 1, len(self.configs), self.trials[index])
