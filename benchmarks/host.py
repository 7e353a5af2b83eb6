"""What the host spends on a launch, an op and a first call, beside Triton and PyTorch."""

import os
import runpy
import tempfile
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import tlc
from measure import Defines, Measurement, WrongResultError, halves
from timing import ROUNDS, Timing

TRITON_KERNELS = Path(__file__).with_name("kernels") / "for_triton.py"
ADD = Path(__file__).with_name("kernels") / "add.py"
STEADY_LAUNCHES = 100_000
MOST_GROWTH = 2**20


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def host_microseconds(call: Callable[[], object], count: int) -> float:
    import torch

    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) * 1e6 / count


@dataclass(frozen=True)
class LaunchWork:
    """Each round is too short to fill the GPU's queue, so the host never waits. Memory must not grow."""

    needs_gpu: ClassVar[bool] = True
    calls: ClassVar[int] = 500

    def measure(self, defines: Defines) -> Measurement:
        import torch

        add, peer = runpy.run_path(str(ADD))["add"], runpy.run_path(str(TRITON_KERNELS))["add"]
        x, y, ours, theirs = (torch.randn(1024, device="cuda") for _ in range(4))
        with tlc.record_launches() as programs:
            add(x, y, ours)
        calls = lambda: add(x, y, ours), lambda: peer[(1,)](x, y, theirs, 1024)
        pairs = [
            (host_microseconds(calls[0], self.calls), host_microseconds(calls[1], self.calls))
            for _ in range(1 + ROUNDS)
        ]
        ours.zero_()
        before = resident_bytes()
        host_microseconds(calls[0], STEADY_LAUNCHES)
        growth = resident_bytes() - before
        if not torch.equal(ours, x + y) or growth > MOST_GROWTH:
            raise WrongResultError(f"the sum is wrong, or memory grew by {growth} bytes")
        note = f"{growth} more bytes after {STEADY_LAUNCHES} launches"
        return Measurement(Timing.of(pairs[1:]), torch.cuda.get_device_name(), programs, note)


@dataclass(frozen=True)
class CallWork:
    """An eager call of an op, with its result's allocation, on tensors so small that the GPU keeps up."""

    needs_gpu: ClassVar[bool] = True
    calls: ClassVar[int] = 300

    operation: str

    def measure(self, defines: Defines) -> Measurement:
        import torch

        peers: dict[str, tuple[Any, list[tuple[int, ...]], tuple[int, ...]]] = {
            "matmul": (torch.matmul, [(128, 256), (256, 256)], ()),
            "attention": (torch.nn.functional.scaled_dot_product_attention, [(1, 4, 128, 64)] * 3, ()),
            "softmax": (torch.softmax, [(64, 256)], (-1,)),
        }
        peer, shapes, options = peers[self.operation]
        inputs = halves(*shapes)
        calls = (
            partial(getattr(tlc.ops, self.operation), *inputs, **defines),
            partial(peer, *inputs, *options),
        )
        with tlc.record_launches() as programs:
            if not torch.allclose(calls[0](), calls[1](), rtol=4e-3, atol=4e-3):
                raise WrongResultError("the two results differ")
        pairs = [
            (host_microseconds(calls[0], self.calls), host_microseconds(calls[1], self.calls))
            for _ in range(1 + ROUNDS)
        ]
        return Measurement(Timing.of(pairs[1:]), torch.cuda.get_device_name(), programs)


@dataclass(frozen=True)
class ColdWork:
    """Up to the first launch. Each round renames both kernels, so that no cache has seen them."""

    needs_gpu: ClassVar[bool] = True
    rounds: ClassVar[int] = 5

    path: Path

    def measure(self, defines: Defines) -> Measurement:
        import torch

        size = 1024
        a, b, theirs = (torch.randint(-2, 3, (size, size), device="cuda").half() for _ in range(3))
        pairs = []
        with tempfile.TemporaryDirectory() as folder, tlc.record_launches() as programs:
            os.environ["TRITON_CACHE_DIR"] = folder
            for _ in range(1 + self.rounds):
                matmul = _renamed(self.path, "matmul", folder)
                peer = _renamed(TRITON_KERNELS, "product", folder)[(size // 256, size // 128)]
                start = time.perf_counter()
                ours = matmul(a, b, **defines)
                middle = time.perf_counter()
                peer(a, b, theirs, size, size, size, 128, 256, 64, num_warps=8, num_stages=4)
                pairs.append(((middle - start) * 1e6, (time.perf_counter() - middle) * 1e6))
                if not torch.equal(ours, theirs):
                    raise WrongResultError("the two products differ")
        # The first round loads both compilers.
        return Measurement(Timing.of(pairs[1:]), torch.cuda.get_device_name(), programs[-1:])


def _renamed(path: Path, kernel: str, folder: str) -> Any:
    name = f"{kernel}_{uuid.uuid4().hex}"
    copy = Path(folder, f"{name}.py")
    copy.write_text(
        path.read_text(encoding="utf-8").replace(f"def {kernel}(", f"def {name}("), encoding="utf-8"
    )
    return runpy.run_path(str(copy))[name]
