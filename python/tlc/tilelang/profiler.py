"""`tilelang.profiler`: checks a kernel against a reference, and times any function in milliseconds."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tlc._runtime.results import as_list
from tlc.reports import Error
from tlc.tilelang._device import device_synchronize, get_current_device
from tlc.tilelang._tensors import KernelParam, TensorSupplyType, get_tensor_supply, torch_assert_close

__all__ = ["Profiler", "TensorSupplyType", "do_bench"]

Function = Callable[..., Any]
SUMMARIES: dict[str, Function] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "min": min,
    "max": max,
}
BACKENDS = ("event", "cupti", "cudagraph", "wall")
TRIAL_RUNS, MOST_RUNS, REPLAYS = 5, 10_000, 10


def _wall_times(fn: Function, device: Any, count: int) -> list[float]:
    times = []
    for _ in range(count):
        device_synchronize(device)
        start = time.perf_counter()
        fn()
        device_synchronize(device)
        times.append((time.perf_counter() - start) * 1e3)
    return times


def _event_times(fn: Function, flush: Function, count: int) -> list[float]:
    """The flush also keeps the GPU busy while the host queues the call, so the host's time is not counted."""
    import torch

    pairs = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
    for start, end in pairs:
        flush()
        start.record()
        fn()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in pairs]


def _graph_times(fn: Function, flush: Function, count: int) -> list[float]:
    import torch

    graph, calls = torch.cuda.CUDAGraph(), max(count // REPLAYS, 1)
    with torch.cuda.graph(graph):
        for _ in range(calls):
            fn()
    return [total / calls for total in _event_times(graph.replay, flush, REPLAYS)]


def do_bench(
    fn: Function,
    warmup: float = 25,
    rep: float = 100,
    _n_warmup: int = 0,
    _n_repeat: int = 0,
    quantiles: Sequence[float] | None = None,
    backend: str = "event",
    return_mode: str = "mean",
    device: Any = None,
    cache_size: int = 256,
    early_stop_baseline: float | None = None,
    fast_flush: bool = True,
) -> Any:
    """Warms up for `warmup` milliseconds and times for `rep`, unless the counts of calls are given.

    Before each call, `cache_size` MiB are written to empty L2. Without a GPU, one call is timed by the clock.
    """
    import torch

    for name, value, choices in ("backend", backend, BACKENDS), ("return_mode", return_mode, SUMMARIES):
        if value not in choices:
            raise Error(f"'{name}' must be one of {', '.join(choices)}, not {value!r}")
    device = get_current_device() if device is None else torch.device(device)
    fn()
    if not torch.cuda.is_available():
        times = _wall_times(fn, device, _n_repeat or 1)
    else:
        with torch.cuda.device(device if device.type == "cuda" else None):
            flush = torch.empty(cache_size * 2**20, dtype=torch.uint8, device="cuda").zero_
            by_events = partial(_event_times, fn, flush)
            sample = partial(_wall_times, fn, device) if backend == "wall" else by_events
            start = time.perf_counter()
            times = sample(TRIAL_RUNS)
            each = (time.perf_counter() - start) * 1e3 / TRIAL_RUNS
            if early_stop_baseline is None or min(times) <= early_stop_baseline:
                sample(_n_warmup or min(int(warmup / each), MOST_RUNS))
                count = _n_repeat or min(max(int(rep / each), 1), MOST_RUNS)
                times = _graph_times(fn, flush, count) if backend == "cudagraph" else sample(count)
    if quantiles is None:
        return SUMMARIES[return_mode](times)
    values = np.quantile(times, quantiles).tolist()
    return values[0] if len(values) == 1 else values


class Profiler:
    """What `kernel.get_profiler()` gives. Its methods make the inputs, unless they get `input_tensors`."""

    def __init__(self, kernel: Any, supply_type: TensorSupplyType = TensorSupplyType.Auto) -> None:
        self.func = self.adapter = kernel
        self.supply_type = supply_type
        self.supply = get_tensor_supply(supply_type)
        self.params, self.result_idx = kernel.params, kernel.out_idx

    def __call__(self, *arguments: object) -> Any:
        return self.func(*arguments)

    def _get_params(self, with_output: bool = False) -> list[KernelParam]:
        return [
            param for index, param in enumerate(self.params) if with_output or index not in self.result_idx
        ]

    def _get_inputs(
        self, with_output: bool = False, dynamic_symbolic_constraints: Mapping[str, int] | None = None
    ) -> list[Any]:
        described = {one.name: one for one in self.func.signature.inputs + self.func.signature.outputs}
        parameters = [described[param.name] for param in self._get_params(with_output)]
        if scalars := [parameter.name for parameter in parameters if parameter.kind == "scalar"]:
            raise Error(f"'{scalars[0]}' is a scalar, for which no value can be made up; give the inputs")
        return [self.supply(KernelParam.of(one, dynamic_symbolic_constraints)) for one in parameters]

    def _both_results(self, reference: Function, inputs: Sequence[Any] | None) -> tuple[list[Any], list[Any]]:
        inputs = self._get_inputs() if inputs is None else inputs
        wanted = as_list(reference(*inputs))  # First, since the kernel may write its inputs.
        return as_list(self.func(*inputs)), wanted

    def assert_allclose(
        self,
        reference_program: Function,
        input_tensors: Sequence[Any] | None = None,
        atol: float = 1e-2,
        rtol: float = 1e-2,
        max_mismatched_ratio: float = 0.01,
    ) -> None:
        """A result for which the reference gives None is not compared."""
        results, wanted = self._both_results(reference_program, input_tensors)
        if len(results) != len(wanted):
            raise AssertionError(f"the kernel gives {len(results)} tensors, and the reference {len(wanted)}")
        for result, want in zip(results, wanted, strict=True):
            if want is not None:
                torch_assert_close(
                    result,
                    want,
                    rtol,
                    atol,
                    max_mismatched_ratio,
                    check_dtype=False,
                    base_name="the kernel",
                    ref_name="the reference",
                )

    def manual_assert_close(
        self,
        reference_program: Function,
        input_tensors: Sequence[Any] | None = None,
        manual_check_prog: Function | None = None,
    ) -> None:
        """`manual_check_prog` gets two lists: the kernel's results and the reference's."""
        if manual_check_prog is None:
            raise Error("manual_assert_close needs a manual_check_prog")
        manual_check_prog(*self._both_results(reference_program, input_tensors))

    def assert_consistent(self, repeat: int = 10) -> None:
        inputs = self._get_inputs()
        first = as_list(self.func(*inputs))
        for _ in range(repeat):
            for result, want in zip(as_list(self.func(*inputs)), first, strict=True):
                torch_assert_close(result, want, 1e-5, 1e-8, 0, base_name="this run", ref_name="the first")

    def run_once(self, func: Function | None = None) -> Any:
        return (func or self.func)(*self._get_inputs())

    def do_bench(
        self,
        func: Function | None = None,
        warmup: float = 25,
        rep: float = 100,
        n_warmup: int = 0,
        n_repeat: int = 0,
        input_tensors: Sequence[Any] | None = None,
        backend: str = "event",
        quantiles: Sequence[float] | None = None,
        return_mode: str = "mean",
        dynamic_symbolic_constraints: Mapping[str, int] | None = None,
        device: Any = None,
        early_stop_baseline: float | None = None,
    ) -> Any:
        """Times the kernel, or another function of its inputs."""
        inputs = (
            self._get_inputs(False, dynamic_symbolic_constraints) if input_tensors is None else input_tensors
        )
        call = partial(func or self.func, *inputs)
        return do_bench(
            call,
            warmup,
            rep,
            n_warmup,
            n_repeat,
            quantiles,
            backend,
            return_mode,
            device,
            early_stop_baseline=early_stop_baseline,
        )
