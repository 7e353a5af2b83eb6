"""Runs one program in the interpreter and on a device, and compares what they leave in its tensors."""

import os
import re
import subprocess
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from . import launcher
from .arguments import Arguments, Bytes

UNDEFINED_STATUS = 3
OVER_A_LIMIT = re.compile(
    r"error: .*(shared memory|registers).* limit|error: .*limit.*(shared memory|registers)"
    r"|error: the products leave no registers for a producer"
)
# Rules of the manual that the generator breaks once in thousands of programs.
AGAINST_A_RULE = re.compile(
    r"error: .*(is held by several groups|has no length that is known at launch|moves only whole bytes)"
)


@dataclass(frozen=True)
class Outcome:
    """`undefined` and `invalid` are the generator's mistakes; `too large` and `refused` meet limits."""

    verdict: Literal[
        "agrees", "fails", "undefined", "invalid", "too large", "refused", "needs TMA", "not smooth"
    ]
    target: str = ""
    message: str = ""


def outcome_of_error(text: str, target: str) -> Outcome:
    if OVER_A_LIMIT.search(text):
        return Outcome("too large", target, from_error(text))
    return Outcome("refused" if AGAINST_A_RULE.search(text) else "fails", target, from_error(text))


@dataclass(frozen=True)
class Bench:
    """Where programs run."""

    build: Path
    device: str = "sim"
    targets: Sequence[str] = ("sm_90a", "sm_80")
    seconds: float = 120

    def run(self, *command: object, folder: Path) -> tuple[int, str]:
        words = [str(self.build / "bin" / str(command[0])), *map(str, command[1:])]
        environment = {**os.environ, "TLC_VERIFY": "1", "TMPDIR": str(folder)}
        try:
            done = subprocess.run(
                words, cwd=folder, env=environment, capture_output=True, timeout=self.seconds
            )
        except subprocess.TimeoutExpired:
            return 1, launcher.TOO_SLOW
        text = (done.stdout + done.stderr).decode(errors="replace")
        return done.returncode, text + f"error: killed by signal {-done.returncode}" * (done.returncode < 0)

    def launch(self, source: str, arguments: Arguments, target: str) -> Bytes | str:
        request = launcher.Launch(source, arguments, self.device, target, zlib.crc32(source.encode()) % 1000)
        return launcher.launch(self.build, request, self.seconds)

    def interpret(self, source: str, arguments: Arguments) -> Bytes | Outcome:
        """The arguments' memory afterwards, or why there is none."""
        options = ["program.py", "--exact", "--in", "memory=before", "--out", "memory=after"]
        for name, value in arguments.numbers.items():
            options += ["-D", f"{name}={value}"]
        for tensor in arguments.tensors:
            numbers = ",".join(map(str, (tensor.start, *tensor.byte_strides)))
            options += ["--place", f"{tensor.name}=memory,{numbers}"]
            options += ["--counter", tensor.name] * tensor.is_counter
        with tempfile.TemporaryDirectory(prefix="tlc-fuzz-") as name:
            Path(name, "program.py").write_text(source)
            arguments.memory.tofile(Path(name, "before"))
            status, text = self.run("tlc-interpret", *options, folder=Path(name))
            if status == 0:
                return np.fromfile(Path(name, "after"), np.uint8)
        return Outcome("undefined" if status == UNDEFINED_STATUS else "invalid", message=from_error(text))

    def compare(self, source: str) -> Outcome:
        arguments = Arguments(source)
        want = self.interpret(source, arguments)
        if isinstance(want, Outcome):
            return want
        outcome = Outcome("needs TMA")
        for target in self.targets:
            got = self.launch(source, arguments, target)
            if isinstance(got, str) and launcher.refuses_target(got, target):
                continue
            if isinstance(got, str):
                outcome = outcome_of_error(got, target)
                if outcome.verdict == "fails":
                    return outcome
            elif problem := arguments.difference(got, want):
                return Outcome("fails", target, problem)
            elif outcome.verdict == "needs TMA":
                outcome = Outcome("agrees")
        return outcome

    def device_source(self, source: str, target: str) -> str:
        """The CUDA text for aligned tensors, or the error."""
        with tempfile.TemporaryDirectory(prefix="tlc-fuzz-") as name:
            Path(name, "program.py").write_text(source)
            return self.run("tlc", "compile", "program.py", "--target", target, folder=Path(name))[1]


def from_error(text: str) -> str:
    """A tool's output from its first error on, without the warnings before that."""
    return text[text.rfind("\n", 0, max(text.find("error: "), 0)) + 1 :].rstrip() or "failed without a word"
