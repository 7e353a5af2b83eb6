"""Points the tests at a build, and offers the fixtures that run kernels."""

import functools
import importlib.util
import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = (ROOT / os.environ.get("TLC_BUILD_DIR", "build")).resolve()

# Through the environment, so that the processes which tests start get the same.
os.environ["TLC_BUILD_DIR"] = str(BUILD)
os.environ["TLC_VERIFY"] = "1"
os.environ["PYTHONPATH"] = os.pathsep.join([str(BUILD / "python"), *filter(None, [os.getenv("PYTHONPATH")])])
os.environ.setdefault("TLC_CACHE_DIR", str(BUILD / "test-cache"))
sys.path.insert(0, str(BUILD / "python"))


def pytest_configure():
    if not any((BUILD / "python" / "tlc").glob("_native.*.so")):
        raise pytest.UsageError(
            f"{BUILD} holds no build of the Python package; run tools/setup, or set TLC_BUILD_DIR"
        )


def pytest_runtest_setup(item):
    import tlc

    if item.get_closest_marker("gpu") and not (tlc.gpu_count() and importlib.util.find_spec("torch")):
        pytest.skip("needs a GPU and PyTorch")
    if item.get_closest_marker("nvrtc") and not tlc.has_nvrtc():
        pytest.skip("needs NVRTC")
    if item.get_closest_marker("hiprtc") and not tlc.has_hiprtc():
        pytest.skip("needs hipRTC")


@pytest.fixture(params=os.environ.get("TLC_TEST_TARGETS", "sm_90a,sm_80").split(","))
def target(request):
    return request.param


@pytest.fixture(params=["sim", pytest.param("gpu", marks=pytest.mark.gpu)])
def run(request, target):
    """Runs kernels on NumPy arrays: one test for each device and target."""
    from harness import Runner
    from tlc._native import Device

    if request.param == "gpu" and not Device.automatic().runs(target):
        pytest.skip(f"needs a GPU that runs {target}")
    return Runner(target, on_gpu=request.param == "gpu")


@pytest.fixture
def call(run):
    """Calls a function as `run.call` does, under the sanitizer."""
    return functools.partial(run.call, sanitize=True)


@pytest.fixture
def sanitized():
    """Puts all of a test's simulated launches under the sanitizer."""
    import tlc

    with tlc.launch_options(sanitize=True):
        yield
