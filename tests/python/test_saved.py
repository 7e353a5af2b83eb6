"""Saved programs, and the cache that processes share."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import ROOT, TLC, assert_close, normal

EXAMPLE = ROOT / "examples" / "matmul.py"
SIZES = {"M": 128, "N": 256, "K": 64}


def product(a, b):
    return a.astype(np.float32) @ b.astype(np.float32)


def reloaded(program, path, **options):
    program.save(path, **options)
    return tlc.load(path)


@pytest.mark.nvrtc
def test_a_saved_program_takes_any_arguments(run, tmp_path):
    kernel = tlc.compile(EXAMPLE, target=run.target, defines=SIZES)
    loaded = reloaded(kernel, tmp_path / "matmul.tlc")
    assert (loaded.source, loaded.manifest, loaded.binary) == (kernel.source, kernel.manifest, kernel.binary)
    assert (loaded.diagnostics, loaded.resources) == (kernel.diagnostics, kernel.resources)
    a, b = normal(128, 64), normal(64, 256)
    for left in a, normal(64, 128).T, normal(128, 67)[:, 1:65]:
        assert_close(run.call(lambda a, b, target: loaded(a, b), left, b), product(left, b), 2e-3)
        assert (run.program.source == kernel.source) == (left is a)


def test_variants_that_were_used_are_saved_too(tmp_path):
    kernel = tlc.compile(EXAMPLE, defines=SIZES)
    rows, b = normal(128, 80)[:, :64], normal(64, 256)
    with tlc.record_launches() as programs:
        kernel(rows, b)
        loaded = reloaded(kernel, tmp_path / "matmul.tlc", binaries=False, general=False)
        loaded(rows, b)
    assert programs[0].manifest == programs[1].manifest != loaded.manifest
    with pytest.raises(tlc.Error, match="saved without its general variant"):
        loaded(normal(64, 128).T, b)
    with pytest.raises(tlc.Error, match="holds no IR"):
        loaded.ir()


@tlc.jit
def flatten(X, Y):
    N = T.dynamic("N")
    X: T.Tensor((4, 32), T.float32)
    Y: T.Tensor((N,), T.float32)
    with T.Kernel(1):
        T.copy(T.reshape(X, (128,)), Y[0:128])


def test_a_kernel_without_a_general_variant_keeps_the_most_general_it_has(tmp_path):
    first = reloaded(tlc.compile(flatten), tmp_path / "first.tlc", binaries=False)
    loaded = reloaded(first, tmp_path / "second.tlc", binaries=False)
    x = normal(129, dtype=np.float32)[1:].reshape(4, 32)
    y = np.zeros(2 * 131, np.float32)[::-2]
    loaded(x, y)
    assert y.tolist() == [*x.flat, 0, 0, 0]
    with pytest.raises(tlc.Error, match=r"needs 'X' to be contiguous$"):
        loaded(normal(32, 4, dtype=np.float32).T, y)


def test_a_ring_by_hand_is_saved_for_all_that_tma_can_load(tmp_path):
    sizes = {"M": 128, "N": 128, "K": 64}
    kernel = tlc.compile(ROOT / "examples" / "lessons" / "06_by_hand.py", target="sm_90a", defines=sizes)
    loaded = reloaded(kernel, tmp_path / "ring.tlc", binaries=False)
    a, b, c = normal(128, 80)[:, :64], normal(64, 128), normal(128, 128).T
    assert_close(loaded(a, b, out=c), product(a, b), 2e-3)
    with pytest.raises(tlc.Error, match="needs 'A' to be aligned to 16 bytes"):
        loaded(normal(128, 80)[:, 1:65], b)


@pytest.mark.parametrize(
    "call",
    [
        lambda: tlc.ops.matmul(normal(3, 20, 1100), normal(1100, 24), splits=2),
        lambda: tlc.ops.attention(*[normal(1, 2, 40, 64)] * 3, causal=True),
        lambda: tlc.ops.layer_norm(normal(3, 100), normal(100), normal(100)),
        lambda: tlc.ops.conv(normal(1, 6, 6, 64), normal(64, 3, 3, 64), padding=1),
        lambda: tlc.ops.quantized_matmul(normal(2, 256), tlc.ops.quantize(normal(64, 256), "uint4")),
        lambda: tlc.ops.sparse_matmul(
            *tlc.ops.sparse_compress(normal(64, 64) * np.float16([0, 1] * 32)), normal(64, 32)
        ),
    ],
)
def test_general_variants_of_the_shipped_kernels_agree(call, monkeypatch, tmp_path):
    launch = tlc.Program.launch

    def launch_both(program, values, inputs, out):
        general = reloaded(program, tmp_path / "program.tlc", binaries=False)
        strided = [np.repeat(v, 2, -1)[..., ::2] if isinstance(v, np.ndarray) else v for v in values]
        with tlc.record_launches() as ran, tlc.launch_options(sanitize=True):
            got = launch(general, strided, tlc._runtime.program.inputs_of(strided), out)
        assert ran[0].manifest["assumptions"]["overlapping"]
        wanted = launch(program, values, inputs, out)
        for one, other in zip(*(x if isinstance(x, tuple) else [x] for x in (got, wanted)), strict=True):
            assert_close(one, other, 2e-3 if other.dtype.kind == "f" else 0)
        return wanted

    monkeypatch.setattr(tlc.Program, "launch", launch_both)
    call()


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TLC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def command(*words, **options):
    return subprocess.run([TLC, *words], capture_output=True, check=True, **options).stdout


def binary(*words, path=ROOT / "examples" / "embedding" / "axpy.py"):
    return command("compile", path, "--emit", "binary", *words)


def entries():
    return command("cache", "list", text=True).splitlines()[:-1]


@pytest.mark.nvrtc
def test_the_key_covers_what_compilation_reads(cache, tmp_path):
    kernel = (ROOT / "examples" / "embedding" / "axpy.py").read_text().replace("+= a *", "+= a * FACTOR *")
    (tmp_path / "kernel.py").write_text("from constants import FACTOR\n" + kernel)
    binaries = []
    for factor, words in (2, []), (3, []), (3, ["--target=sm_80"]), (3, ["-Dblock=256"]), (2, []):
        (tmp_path / "constants.py").write_text(f"FACTOR = {factor}")
        binaries.append(binary(*words, path=tmp_path / "kernel.py"))
    assert len(set(binaries)) == len(entries()) == 4
    assert "axpy for sm_80" in "".join(entries())
    command("cache", "clear")
    assert entries() == []


@pytest.mark.nvrtc
def test_a_hit_is_not_written_again_and_damage_is_mended(cache):
    first = binary()
    (entry,) = cache.iterdir()
    inode, whole = entry.stat().st_ino, entry.read_bytes()
    assert (binary(), entry.stat().st_ino) == (first, inode)
    entry.write_bytes(whole[:-100] + bytes(100))
    assert binary() == first
    assert len(entries()) == 1


@pytest.mark.nvrtc
def test_a_cache_that_cannot_be_written_costs_only_speed(monkeypatch):
    monkeypatch.setenv("TLC_CACHE_DIR", os.devnull + "/cache")
    assert binary().startswith(b"\x7fELF")
    assert "missing  cache" in command("doctor", text=True)


def test_eight_processes_share_a_cold_cache(cache):
    processes = [
        subprocess.Popen([sys.executable, EXAMPLE], stdout=subprocess.PIPE, text=True) for _ in range(8)
    ]
    assert all("agrees with NumPy" in process.communicate()[0] for process in processes)
    assert len(entries()) == len(list(cache.iterdir())) >= 1
