#!/usr/bin/env python3
"""Checks that a build is small: stripped size, no shared LLVM, and the memory that compiling a GEMM takes."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SIZE_LIMIT_MB, MEMORY_LIMIT_MB = 30, 200


def stripped_megabytes(binary: Path, scratch: Path) -> float:
    subprocess.run(["strip", "-o", scratch / binary.name, binary], check=True)
    return (scratch / binary.name).stat().st_size / 1e6


def shared_libraries(binary: Path) -> list[str]:
    """All that the file loads, through other libraries too."""
    listing = subprocess.run(["ldd", binary], check=True, capture_output=True, text=True).stdout
    return re.findall(r"^\s*(\S+) =>", listing, re.MULTILINE)


def compile_megabytes(tlc: Path, scratch: Path) -> float:
    command = [str(tlc), "compile", str(ROOT / "examples" / "matmul.py"), "--target", "sm_90a"]
    command += ["-D", "M=4096", "-D", "N=4096", "-D", "K=4096", "-o", str(scratch / "matmul.cu")]
    process = os.posix_spawn(tlc, command, {**os.environ, "TLC_CACHE_DIR": str(scratch)})
    _, status, usage = os.wait4(process, 0)
    if status != 0:
        sys.exit("footprint: tlc could not compile examples/matmul.py")
    return usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "build", nargs="?", type=Path, default=ROOT / "build", help="an optimised build's folder"
    )
    build = parser.parse_args().build
    tlc, library = build / "bin" / "tlc", build / "lib" / "libtlc.so"
    if not (tlc.is_file() and library.is_file()):
        parser.error(f"{build} holds no bin/tlc and lib/libtlc.so")

    with tempfile.TemporaryDirectory() as folder:
        size = stripped_megabytes(tlc, Path(folder)) + stripped_megabytes(library, Path(folder))
        memory = compile_megabytes(tlc, Path(folder))
    libraries = shared_libraries(tlc)
    checks = {
        f"tlc and libtlc.so, stripped: {size:.1f} MB (limit {SIZE_LIMIT_MB})": size < SIZE_LIMIT_MB,
        f"compiling the GEMM: {memory:.0f} MB at the peak (limit {MEMORY_LIMIT_MB})": memory
        < MEMORY_LIMIT_MB,
        f"no shared LLVM among {', '.join(libraries)}": not re.search("LLVM|MLIR", " ".join(libraries)),
    }
    for text, passed in checks.items():
        print("ok    " if passed else "FAILED", text)
    return 0 if all(checks.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
