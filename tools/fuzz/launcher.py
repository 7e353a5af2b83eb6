"""Launches programs in a process of their own, so that a crash or a hang is one more failure."""

import os
import subprocess
import sys
import tempfile
import threading
import weakref
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path

from .arguments import Arguments, Bytes

TOO_SLOW = "error: no end within the time limit"


@dataclass(frozen=True)
class Launch:
    source: str
    arguments: Arguments
    device: str
    target: str
    seed: int  # Of the simulator's order of threads. An odd one also draws each loop's schedule.


class _Worker:
    """Serves launch after launch: starting Python and CUDA takes longer than most programs do."""

    def __init__(self, build: Path) -> None:
        folder = tempfile.TemporaryDirectory(prefix="tlc-fuzz-")
        paths = os.pathsep.join([str(build / "python"), str(Path(__file__).parents[2]), *sys.path])
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.worker", str(theirs.fileno())],
                env={**os.environ, "TLC_VERIFY": "1", "TMPDIR": folder.name, "PYTHONPATH": paths},
                pass_fds=[theirs.fileno()],
            )
        self.stop = weakref.finalize(self, _stop, self.process, folder)

    def launch(self, request: Launch, seconds: float) -> Bytes | str:
        try:
            self.connection.send(request)
            reply: Bytes | str = self.connection.recv() if self.connection.poll(seconds) else TOO_SLOW
        except (EOFError, ConnectionError):
            status = self.process.wait()
            return f"error: killed by signal {-status}" if status < 0 else f"error: exit status {status}"
        return reply


def _stop(process: "subprocess.Popen[bytes]", folder: "tempfile.TemporaryDirectory[str]") -> None:
    process.kill()
    process.wait()
    folder.cleanup()


_own = threading.local()


def launch(build: Path, request: Launch, seconds: float) -> Bytes | str:
    """The arguments' memory afterwards, or an error. Each thread has its own worker for each build."""
    workers: dict[Path, _Worker] = vars(_own).setdefault("workers", {})
    if build not in workers:
        workers[build] = _Worker(build)
    reply = workers[build].launch(request, seconds)
    # A fault spoils a GPU's context for good, so the worker is replaced.
    if isinstance(reply, str) and not refuses_target(reply, request.target):
        workers.pop(build).stop()
    return reply


def refuses_target(error: str, target: str) -> bool:
    """Whether it says that the target cannot have rings or mbarriers by hand, or some groups of threads."""
    splits_waves = target.startswith("gfx") and (
        "a group must be whole warps" in error or "has one only for the whole block" in error
    )
    return "error: a producer needs TMA" in error or " has no mbarriers" in error or splits_waves
