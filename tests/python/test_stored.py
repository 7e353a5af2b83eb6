"""Files that an earlier tlc wrote, one of each version of each format. They are never written again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import assert_close, normal

STORED = Path(__file__).with_name("stored")
WEIGHTS = np.arange(-8, 8, dtype=np.float16).reshape(2, 8)
CONFIGS = [{"threads": 4096}, {"threads": 64}]


@pytest.mark.parametrize("target", ["sm_80"])
def test_program_version_3(run):
    """Scales the differences of X, which has n + 1 elements, by a factor that it asserts to be positive."""
    loaded = tlc.load(STORED / "checked-v3.tlc")
    x = np.array([1, 4, 9], np.float32)
    assert run.call(lambda x, target: loaded(x, 0.5), x).tolist() == [1.5, 2.5]
    with pytest.raises(tlc.Error, match="the factor must be positive, where factor is -1"):
        run.call(lambda x, target: loaded(x, -1.0), x)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_program_version_2(run):
    """kernels/matmul.py, in pairs of blocks, for N=64 and K=64."""
    loaded, a, b = tlc.load(STORED / "paired-v2.tlc"), normal(1, 200, 64), normal(1, 64, 64)
    assert loaded.manifest["launches"][0]["cluster"] == 2
    assert_close(run.call(lambda a, b, target: loaded(a, b), a, b), a.astype(float) @ b, 2e-3)


@pytest.mark.parametrize("target", ["sm_90a"])
def test_program_version_1(run):
    """examples/matmul.py, for M=128, N=256 and K=64."""
    loaded, b = tlc.load(STORED / "matmul-v1.tlc"), normal(64, 256)
    for a in normal(128, 64), normal(64, 128).T:
        assert_close(run.call(lambda a, b, target: loaded(a, b), a, b), a.astype(float) @ b, 2e-3)


def test_quantized_weights_version_1():
    weights = tlc.quantization.load(STORED / "weights-v1.safetensors")
    assert_close(tlc.quantization.dequantize(weights), WEIGHTS / 2, 0)


def test_quantized_weights_version_1_with_every_part():
    weights = tlc.quantization.load(STORED / "weights-whole-v1.safetensors")
    assert weights.interleaved
    assert_close(tlc.quantization.dequantize(weights), (WEIGHTS[:, ::-1] - 1) / 2, 0)


def test_quantized_weights_version_2():
    """With offsets, and groups of 5 columns."""
    weights = tlc.quantization.load(STORED / "weights-v2.safetensors")
    assert_close(tlc.quantization.dequantize(weights), WEIGHTS / 2 + (np.arange(8) >= 5), 0)


def test_quantized_weights_version_3():
    """NVFP4, with another scale for each block and each row."""
    weights = tlc.quantization.load(STORED / "weights-v3.safetensors")
    elements = np.resize([0, 0.5, 1, 1.5, 2, 3, 4, 6, -6, -4, -3, -2, -1.5, -1, -0.5, 0], (2, 32))
    assert_close(
        tlc.quantization.dequantize(weights), elements * np.repeat([[0.25, 0.125], [6, 4.5]], 16, 1), 0
    )


@tlc.jit(target="sm_90a")
def fill(Y, threads):
    Y: T.Tensor((8,), T.int32)
    with T.Kernel(1, threads=threads):
        T.fill(Y, 1)


def test_tuning_record_version_1(tmp_path, monkeypatch):
    monkeypatch.setenv("TLC_CACHE_DIR", str(shutil.copytree(STORED / "tuning-v1", tmp_path / "cache")))
    function = tlc.autotune(CONFIGS)(fill)
    function(np.zeros(8, np.int32))
    assert (function.best, function.trials) == (CONFIGS[1], [])


def test_pytorch_state_version_1():
    torch = pytest.importorskip("torch")
    layer = tlc.torch.QuantizedLinear.from_linear(torch.nn.Linear(8, 2, bias=False).half(), "int4", "channel")
    saved = torch.load(STORED / "torch-v1.pt", weights_only=True)
    layer.load_state_dict(saved["layer"])
    assert tlc.quantization.dequantize(layer.weights).tolist() == (WEIGHTS / 2).tolist()
    assert saved["packed"].unpack().tolist() == WEIGHTS.T[1:].tolist()


def test_pytorch_state_version_2():
    torch = pytest.importorskip("torch")
    layer = tlc.torch.QuantizedLinear(tlc.quantization.load(STORED / "weights-v2.safetensors"))
    for buffer in layer.buffers():
        buffer.zero_()
    layer.load_state_dict(torch.load(STORED / "torch-v2.pt", weights_only=True))
    assert tlc.quantization.dequantize(layer.weights).tolist() == (WEIGHTS / 2 + (np.arange(8) >= 5)).tolist()
