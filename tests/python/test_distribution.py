"""What a user meets first: the example, the benchmarks and an installed copy."""

import importlib
import json
import re
import shutil
import sys

import pytest

import tlc
from harness import BUILD, ROOT, output_of

needs_cmake_build = pytest.mark.skipif(
    not (BUILD / "CMakeCache.txt").exists(), reason="needs a CMake build folder"
)


def benchmark(*arguments, status=0):
    return output_of(sys.executable, ROOT / "benchmarks" / "run.py", *arguments, status=status)


def test_example_checks_itself():
    assert "agrees with NumPy" in output_of(sys.executable, ROOT / "examples" / "matmul.py")


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "kernels").glob("[!_]*.py")))
def test_shipped_kernels_import(name):
    assert importlib.import_module(f"tlc.kernels.{name}").__file__.endswith(f"{name}.py")


def test_library_needs_no_static_thread_local_storage():
    """PyTorch uses up the loader's reserve of it."""
    entries = output_of("readelf", "--dynamic", BUILD / "lib" / "libtlc.so")
    assert "SONAME" in entries
    assert "STATIC_TLS" not in entries


@pytest.mark.nvrtc
def test_benchmark_writes_json(tmp_path):
    benchmark("compile_front", "--json", tmp_path / "out.json", "-D", "block_N=64", "-D", "K=64")
    (result,) = json.loads((tmp_path / "out.json").read_text())
    assert result["case"] == "compile_front"
    assert result.keys() >= {"ratio", "tlc_us", "peer_us", "device", "spilled_bytes", "warnings"}


@pytest.mark.nvrtc
def test_benchmark_of_compile_time():
    assert re.match(r"compile_backward +[\d.]+ of 50 ms", benchmark("compile_backward"))


@pytest.mark.nvrtc
def test_benchmark_hands_defines_to_the_kernel():
    assert "blcok" in benchmark("compile_front", "-D", "blcok=1", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"), [(["gem"], "no case matches 'gem'"), (["-D", "x"], "NAME=VALUE")]
)
def test_benchmark_usage(arguments, message):
    assert message in benchmark(*arguments, status=2)


@needs_cmake_build
@pytest.mark.nvrtc
def test_examples_build_against_an_installed_tree(tmp_path, monkeypatch):
    prefix, examples, built = tmp_path / "prefix", ROOT / "examples" / "embedding", tmp_path / "built"
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)  # NVRTC may be a wheel there.
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}"]
    if not tlc.gpu_count():
        settings.append(f"-DCUDA_DRIVER={BUILD / 'tests' / 'runtime' / 'driver' / 'libcuda.so'}")
    output_of("cmake", "-G", "Ninja", "-S", examples, "-B", built, *settings)
    output_of("cmake", "--build", built)

    assert "axpy for" in output_of(built / "compile_and_save", examples / "axpy.py", tmp_path / "axpy.tlc")
    assert output_of(built / "from_c", input=(examples / "axpy.py").read_text()) == "11 22 33\n"
    assert output_of(built / "call_ops").splitlines() == [
        "matmul 64",
        "epilogue 32",
        "attention 3",
        "quantized 448",
    ]
    assert output_of(built / "ops_from_c").splitlines() == [
        "matmul 0x5400",
        "quantized_matmul 0x5800",
        "attention 0x4200",
    ]
    (prefix / "lib" / "libtlc.so").unlink()
    assert output_of(built / "load_and_launch", tmp_path / "axpy.tlc") == "11 22 33\n"
    (prefix / "lib" / "libtlc_runtime.so").unlink()
    monkeypatch.setenv("STAND_IN_POOLS", "0")
    # The stand-in for the driver checks its calls, and runs nothing.
    assert output_of(built / "exported") == ("11 22 33\n" if tlc.gpu_count() else "1 2 3\n")


def test_c_program_with_the_released_header_runs(tmp_path):
    header, examples = ROOT / "tests/python/stored/c_api-v1.h", ROOT / "examples" / "embedding"
    (tmp_path / "tlc").mkdir()
    shutil.copy(header, tmp_path / "tlc" / "c_api.h")
    # Each of these options makes the link fail if the library lacks that function.
    functions = set(re.findall(r"TLC_API [^(]*\b(tlc_\w+)\(", header.read_text()))
    assert "tlc_program_launch" in functions
    required = [f"-Wl,--require-defined={name}" for name in functions]
    paths = ["-I", tmp_path, "-I", ROOT / "include", "-L", BUILD / "lib", f"-Wl,-rpath,{BUILD / 'lib'}"]
    output_of("cc", examples / "from_c.c", *paths, "-ltlc", *required, "-o", tmp_path / "from_c")
    assert output_of(tmp_path / "from_c", input=(examples / "axpy.py").read_text()) == "11 22 33\n"


@needs_cmake_build
def test_stubs_describe_the_language(tmp_path, monkeypatch):
    monkeypatch.setenv("MYPYPATH", str(BUILD / "python"))
    lines = [
        "def f(a: T.float16) -> None:",
        "    T.gemm(a, a, a, transpose_B=True)",
        "    T.gemm(a, a)",
        "T.cpoy",
    ]
    (tmp_path / "user.py").write_text("\n".join(["import tlc.language as T", *lines]))
    report = output_of(
        sys.executable, "-m", "mypy", "--follow-imports=silent", "user.py", cwd=tmp_path, status=1
    )
    assert re.findall(r"user.py:(\d+): error", report) == ["4", "5"]


def test_doctor_says_how_to_get_what_is_missing(monkeypatch):
    assert "found    C++ compiler" in output_of(BUILD / "bin" / "tlc", "doctor")
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CXX", raising=False)
    assert re.search(
        r"missing  C\+\+ compiler.*\n.*install clang", output_of(BUILD / "bin" / "tlc", "doctor")
    )


@needs_cmake_build
def test_files_of_a_wheel_stand_alone(tmp_path):
    output_of("cmake", "--install", BUILD, "--prefix", tmp_path, "--component", "python")
    script = "import tlc, tlc.ops; print(tlc.__version__, open('/proc/self/maps').read())"
    loaded = output_of(sys.executable, "-c", script, cwd=tmp_path)
    assert loaded.startswith(tlc.__version__)
    assert str(tmp_path / "tlc" / "lib" / "libtlc.so") in loaded
    assert "sm_90a" in output_of(sys.executable, "-m", "tlc", "targets", cwd=tmp_path)


@needs_cmake_build
def test_source_distribution_has_all_that_a_build_reads(tmp_path):
    """Compiling it takes minutes, which tools/package/build spends."""
    script = "import sys; from scikit_build_core.build import build_sdist; build_sdist(sys.argv[1])"
    output_of(sys.executable, "-c", script, tmp_path, cwd=ROOT)
    (archive,) = tmp_path.glob("*.tar.gz")
    assert archive.stat().st_size < 5e6
    output_of("tar", "-xf", archive, "--strip-components=1", cwd=tmp_path)
    output_of("cmake", "--preset=default", "-DTLC_BUILD_TESTS=OFF", cwd=tmp_path)
    dependencies = output_of("ninja", "-C", BUILD, "-t", "deps")
    read = set(re.findall(rf"^ +{re.escape(str(ROOT))}/((?!build|\.).*)$", dependencies, re.MULTILINE))
    assert "include/tlc/tlc.h" in read
    assert [name for name in read if (ROOT / name).exists() and not (tmp_path / name).exists()] == []
