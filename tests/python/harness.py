"""Runs kernels on NumPy arrays, on the simulator or a GPU, and compares results."""

import ctypes
import os
import subprocess
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import pytest
from numpy.typing import ArrayLike, DTypeLike, NDArray

import tlc
from tlc._runtime.frameworks import is_small_float

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["TLC_BUILD_DIR"])
TLC = BUILD / "bin" / "tlc"

Array = NDArray[Any]
_generators: dict[str, np.random.Generator] = {}


def random() -> np.random.Generator:
    """Seeded by the running test's name, so that a test sees the same data alone as in the suite."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "")
    return _generators.setdefault(test, np.random.default_rng(zlib.crc32(test.encode())))


def normal(*shape: int, dtype: DTypeLike = np.float16) -> Array:
    return random().standard_normal(shape).astype(dtype)


def nans(shape: int | Sequence[int], dtype: DTypeLike = np.float16) -> Array:
    """An output with all bits set, which in a float is NaN."""
    array = np.empty(shape, dtype)
    array.reshape(-1).view(np.uint8).fill(0xFF)
    return array


def assert_close(got: Array, want: ArrayLike, tolerance: float) -> None:
    """Allows `tolerance` times the sum of a value's size and the tensor's RMS. NaN matches only NaN."""
    __tracebackhide__ = True
    want = np.asarray(want)
    assert got.shape == want.shape, f"shape {got.shape}, not {want.shape}"
    if tolerance == 0 and got.dtype.kind in "biu":
        np.testing.assert_array_equal(got, want)
        return
    want = want.astype(np.float64)
    finite = want[np.isfinite(want)]
    rms = np.sqrt(np.mean(np.square(finite))) if tolerance and finite.size else 0
    np.testing.assert_allclose(got.astype(np.float64), want, rtol=tolerance, atol=tolerance * rms)


def output_of(*command: str | Path, status: int = 0, **options: Any) -> str:
    done: subprocess.CompletedProcess[str] = subprocess.run(
        command, capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def assert_assembles_cleanly(program: tlc.Program) -> None:
    """The hipRTC that the tests install is older than gfx950."""
    if program.target != "gfx950":
        assert (program.resources.spilled_bytes, program.resources.warnings) == (0, ())


class Runner:
    """What the fixture `run` gives. `program` is the variant that the latest launch ran."""

    program: tlc.Program

    def __init__(self, target: str, on_gpu: bool) -> None:
        self.target = target
        self.on_gpu = on_gpu

    def __call__(
        self, source: Any, *arguments: object, sanitize: bool = False, seed: int = 0, **options: Any
    ) -> Any:
        """Compiles source text, a path or a function with the options of `tlc.compile`, and calls it."""
        kernel = tlc.compile(source, target=self.target, **options)
        results = self._launch(kernel, arguments, {}, sanitize, seed)
        signature = self.program.signature
        dtypes = {parameter.name: parameter.dtype for parameter in signature.inputs + signature.outputs}
        names = iter(signature.results)
        return _map_results(lambda result: _out_of_carrier(result, dtypes[next(names)]), results)

    def call(
        self,
        function: Callable[..., Any],
        *arguments: object,
        sanitize: bool = False,
        seed: int = 0,
        **keywords: object,
    ) -> Any:
        """Calls a function that takes `target=`, as those of `tlc.ops` do."""
        return self._launch(function, arguments, {**keywords, "target": self.target}, sanitize, seed)

    def _launch(
        self,
        function: Callable[..., Any],
        arguments: Sequence[object],
        keywords: dict[str, object],
        sanitize: bool,
        seed: int,
    ) -> Any:
        options = tlc.launch_options(sanitize=sanitize, seed=seed, poison_outputs=True)
        with options, tlc.record_launches() as programs:
            results = (
                _call_on_gpu(function, arguments, keywords)
                if self.on_gpu
                else function(*arguments, **keywords)
            )
        if programs:
            self.program = programs[-1]
        if os.environ.get("TLC_TEST_ASSEMBLE") == "1":
            assert all(program.binary for program in programs)
        return results


def _map_results(function: Callable[[Any], Any], results: Any) -> Any:
    if isinstance(results, tuple):
        return tuple(map(function, results))
    return None if results is None else function(results)


def _out_of_carrier(array: Array, dtype: str) -> Array:
    return array.view(getattr(ml_dtypes, dtype)) if is_small_float(dtype) else array


def _allocation_of(array: Array) -> Array:
    """The bytes of the array that this one is a view of."""
    owner: Any = array
    while (owner := getattr(owner, "base", None)) is not None:
        if isinstance(owner, np.ndarray):
            array = owner
    low, high = np.lib.array_utils.byte_bounds(array)
    return np.ctypeslib.as_array((ctypes.c_uint8 * (high - low)).from_address(low))


def _call_on_gpu(
    function: Callable[..., Any], arguments: Sequence[object], keywords: dict[str, object]
) -> Any:
    """Whole allocations travel, so strides, misalignment, overlap and the bytes around a view all survive."""
    import torch

    copies: dict[int, tuple[Array, Any]] = {}

    def upload(value: object) -> Any:
        if type(value) is tuple:
            return tuple(map(upload, value))
        if not isinstance(value, np.ndarray):
            return value
        dtype = getattr(torch, value.dtype.name)
        if value.size == 0:
            return torch.empty(value.shape, dtype=dtype, device="cuda")
        if any(stride < 0 for stride in value.strides):
            pytest.skip("PyTorch has no negative strides")
        host = _allocation_of(value)
        if host.ctypes.data not in copies:
            copies[host.ctypes.data] = host, torch.from_numpy(host).cuda()
        low, high = (bound - host.ctypes.data for bound in np.lib.array_utils.byte_bounds(value))
        elements = copies[host.ctypes.data][1][low:high].view(dtype)
        return elements.as_strided(value.shape, [stride // value.itemsize for stride in value.strides])

    def download(tensor: Any) -> Array:
        if isinstance(tensor, np.ndarray):
            pytest.skip("a kernel without tensors runs on the simulator")
        name = str(tensor.dtype).removeprefix("torch.")
        dtype = getattr(ml_dtypes, name) if is_small_float(name) else np.dtype(name)
        array = np.empty(tuple(tensor.shape), dtype)
        if array.size:
            packed = torch.empty(array.shape, dtype=tensor.dtype).copy_(tensor)
            ctypes.memmove(array.ctypes.data, packed.data_ptr(), array.nbytes)
        return array

    results = function(*map(upload, arguments), **{name: upload(value) for name, value in keywords.items()})
    torch.cuda.synchronize()
    for host, device in copies.values():
        after = device.cpu().numpy()
        if not np.array_equal(host, after):
            host[:] = after
    return _map_results(download, results)
