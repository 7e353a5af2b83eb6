"""The kinds of measurement: a kernel against a library, a suite of those, and the compiler against NVRTC."""

import platform
import statistics
import time
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar

import tlc
from timing import Call, Graph, Inputs, Timing, alternate, input_sets

Defines = Mapping[str, object]
COMPILING_THREADS = 12


def halves(*shapes: tuple[int, ...]) -> list[Any]:
    import torch

    return [torch.randn(shape, device="cuda").half() for shape in shapes]


def bfloats(*shapes: tuple[int, ...]) -> list[Any]:
    import torch

    return [torch.randn(shape, device="cuda", dtype=torch.bfloat16) for shape in shapes]


def float8s(*shapes: tuple[int, ...]) -> list[Any]:
    import torch

    return [x.to(torch.float8_e4m3fn) for x in halves(*shapes)]


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, tuple | list) else (results,)


class WrongResultError(Exception):
    pass


@dataclass(frozen=True)
class Measurement:
    timing: Timing
    device: str
    programs: Sequence[tlc.Program]
    rate: str = ""
    parts: Mapping[str, "Measurement"] = field(default_factory=dict)
    peer_is_wrong: bool = False  # Its time then means nothing, and a suite leaves it out.


class FailedPartsError(Exception):
    """Some parts of a suite failed. `parts` holds the others."""

    def __init__(self, failures: Mapping[str, Exception], parts: Mapping[str, Measurement]) -> None:
        super().__init__("\n".join(f"{name}: {describe(error)}" for name, error in failures.items()))
        self.parts = parts


def describe(error: Exception) -> str:
    """The error's message, with a traceback if the fault is the benchmark's or a peer's."""
    if isinstance(error, tlc.Error | WrongResultError | FailedPartsError):
        return str(error)
    return "".join(traceback.format_exception(error))


@dataclass(frozen=True)
class GpuWork:
    """One of tlc's kernels and its peer, on the inputs that `make` returns. It is checked, then timed."""

    needs_gpu: ClassVar[bool] = True

    make: Callable[[], Inputs]
    ours: Call  # Takes the defines as keywords.
    peer: Call | tuple[Call, ...]  # Of several, the fastest counts.
    reference: Call  # In float32. Like `ours`, it may return a tuple.
    tolerance: float  # Relative to the sum of a value's size and its row's RMS.
    flops: int | Call = 0  # This and the next may be functions of the inputs.
    moved_bytes: int | Call = 0
    row_dimensions: int = 1  # How many of the last dimensions make a row, for `tolerance`.
    checks_peer: bool = False  # For a peer that is written here.
    times_wrong_peer: bool = False  # For another compiler, whose wrong result is only noted.
    least_scale: float = 1e-30  # Stands in for that sum in a row that is zero, or only rounding errors.
    captured: bool = True  # False for a peer that a CUDA graph may not hold, such as autograd.
    compiles_in_thread: bool = False  # Whether `compile_ahead` may call it beside other works.

    def check(self, results: Any, inputs: Inputs) -> None:
        for result, want in zip(as_tuple(results), as_tuple(self.reference(*inputs)), strict=True):
            self._compare(result, want)

    def _compare(self, result: Any, want: Any) -> None:
        if result.shape != want.shape:
            raise WrongResultError(f"the result's shape is {tuple(result.shape)}, not {tuple(want.shape)}")
        scale = want.abs() + want.square().mean(list(range(-self.row_dimensions, 0)), keepdim=True).sqrt()
        errors = (result.float() - want).abs() / scale.clamp(min=self.least_scale)
        if wrong := int((~(errors <= self.tolerance)).sum()):
            worst = float(errors.max())
            raise WrongResultError(
                f"{wrong} of {want.numel()} values are wrong; the worst error is {worst:.2g}"
            )

    def measure(self, defines: Defines) -> Measurement:
        """It runs only once, however many cases share the work."""
        if self not in _measured:
            _measured[self] = self._measure(defines)
        return _measured[self]

    def _measure(self, defines: Defines) -> Measurement:
        import torch

        def ours(*inputs: Any) -> Any:
            return self.ours(*inputs, **defines)

        torch.manual_seed(0)
        sets = input_sets(self.make)
        with tlc.launch_options(poison_outputs=True), tlc.record_launches() as programs:
            self.check(ours(*sets[0]), sets[0])

        peers = self.peer if isinstance(self.peer, tuple) else (self.peer,)
        note = ""
        if self.checks_peer:
            try:
                self.check(peers[0](*sets[0]), sets[0])
            except WrongResultError as error:
                if not self.times_wrong_peer:
                    raise WrongResultError(f"from the peer, {error}") from None
                note = f"; LEFT OUT: from the peer, {error}"
        graph = Graph(ours, sets, self.captured)
        for result in as_tuple(graph.result):
            result.view(torch.uint8).fill_(0xFF)
        timings = (alternate(graph, Graph(peer, sets, self.captured)) for peer in peers)
        timing = min(timings, key=lambda one: one.ratio)
        self.check(graph.result, graph.last_inputs)  # A race may show only under load.

        amount, unit = (self.flops, "TFLOP/s") if self.flops else (self.moved_bytes, "TB/s")
        amount = amount(*sets[0]) if callable(amount) else amount
        rate = f"{amount / timing.tlc_us / 1e6:.3g} {unit}{note}"
        return Measurement(timing, torch.cuda.get_device_name(), programs, rate, peer_is_wrong=bool(note))


_measured: dict[GpuWork, Measurement] = {}


def compile_ahead(works: Iterable[GpuWork], defines: Defines) -> None:
    """NVRTC takes longer than the timing does, and can use all the cores. Measuring reports any failure."""
    with ThreadPoolExecutor(COMPILING_THREADS) as pool:
        for work in works:
            if work.compiles_in_thread and work not in _measured:
                pool.submit(lambda work: work.ours(*work.make(), **defines) is None, work)


@dataclass(frozen=True)
class Suite:
    """The geometric mean of its parts, their median, or the worst of them."""

    needs_gpu: ClassVar[bool] = True

    parts: Mapping[str, GpuWork]
    worst: bool = False
    median: bool = False
    apart: frozenset[str] = frozenset()  # Parts that would flatter a mean, and count only towards the worst.

    def measure(self, defines: Defines, earlier: Mapping[str, Exception] | None = None) -> Measurement:
        """`earlier` are the failures of parts that were left out."""
        parts, failures = {}, dict(earlier or {})
        compile_ahead(self.parts.values(), defines)
        for name, work in self.parts.items():
            try:
                parts[name] = work.measure(defines)
            except Exception as error:
                failures[name] = error
        if failures:
            raise FailedPartsError(failures, parts)
        programs = [program for part in parts.values() for program in part.programs]
        counted = [part for part in parts.values() if not part.peer_is_wrong]
        if self.worst:
            worst = min(counted, key=lambda part: part.timing.ratio)
            return replace(worst, programs=programs, parts=parts)
        counted = [part for name, part in parts.items() if not (part.peer_is_wrong or name in self.apart)]
        figures = zip(*(astuple(part.timing) for part in counted), strict=True)
        middle: Callable[[Sequence[float]], float] = (
            statistics.median if self.median else statistics.geometric_mean
        )
        device = next(iter(parts.values())).device
        return Measurement(Timing(*map(middle, figures)), device, programs, parts=parts)


@dataclass(frozen=True)
class CompileWork:
    """Source to CUDA text, against NVRTC on that text."""

    needs_gpu: ClassVar[bool] = False

    path: Path
    kernel: str
    sizes: Defines
    rounds: int = 7

    def measure(self, defines: Defines) -> Measurement:
        source = self.path.read_text(encoding="utf-8")
        pairs = []
        for _ in range(1 + self.rounds):
            # The name reaches the CUDA text and the PTX, so no cache has seen either.
            name = f"{self.kernel}_{uuid.uuid4().hex}"
            renamed = source.replace(f"def {self.kernel}(", f"def {name}(")
            start = time.perf_counter()
            program = tlc.compile(
                renamed, kernel=name, target="sm_90a", defines={**self.sizes, **defines}
            ).program
            text = program.source
            middle = time.perf_counter()
            binary = program.binary
            end = time.perf_counter()
            if name not in text or name.encode() not in binary:
                raise WrongResultError(
                    "the kernel's name is missing from the output, so a cache may have served it"
                )
            pairs.append(((middle - start) * 1e6, (end - middle) * 1e6))
        # The first round loads NVRTC.
        return Measurement(Timing.of(pairs[1:]), f"{platform.machine()} CPU", [program])
