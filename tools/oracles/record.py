"""Prints tests/simulator/kernels/tcgen05_records.txt: what CuTe and Triton say of tcgen05. It needs no GPU.

Run it with a Python that has the packages nvidia-cutlass and triton, and with g++ and CUDA_HOME's headers.
"""

import contextlib
import importlib.metadata
import importlib.util
import io
import os
import re
import subprocess
import tempfile
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import blackwell


def from_cute() -> list[str]:
    package = importlib.util.find_spec("cutlass_library")
    if not package or not package.origin:
        raise SystemExit("the package nvidia-cutlass is missing")
    cuda = Path(os.getenv("CUDA_HOME", "/usr/local/cuda"), "include")
    includes = [f"-I{path}" for path in (Path(package.origin).parent / "source/include", cuda, cuda / "cccl")]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "cute")
        source = Path(__file__).with_name("cute.cu")
        subprocess.run(["g++", "-std=c++17", "-w", *includes, "-xc++", source, "-o", program], check=True)
        lines = subprocess.check_output(program, text=True).splitlines()
    # On the host, CuTe complains of each shared address, and takes 0.
    return [line for line in lines if line and not line.startswith("ERROR")]


@gluon.jit
def sums() -> None:
    tile = blackwell.allocate_tensor_memory(
        gl.float32, [128, 128], blackwell.TensorMemoryLayout([128, 128], 1)
    )
    gl.static_print(tile.get_reg_layout(instr_variant="16x256b"))


@gluon.jit
def scales() -> None:
    tile = blackwell.allocate_tensor_memory(gl.uint8, [256, 8], blackwell.TensorMemoryScalesLayout())
    gl.static_print(tile.get_reg_layout(instr_variant="32x32b"))


def from_triton(kernel: triton.JITFunction, warps: int) -> str:
    """The row and the column that each bit of a register's, a lane's and a warp's number adds."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        options = {"num_warps": warps}
        triton.compile(GluonASTSource(kernel, {}), target=GPUTarget("cuda", 100, 32), options=options)
    return " ".join(
        [kernel.__name__, str(warps), *re.findall(r"\d+", printed.getvalue().partition("block_bases")[0])]
    )


if __name__ == "__main__":
    os.environ["TRITON_ALWAYS_COMPILE"] = "1"
    versions = " and ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("nvidia-cutlass", "triton")
    )
    print(f"# Printed by tools/oracles/record.py, from {versions}.", *from_cute(), sep="\n")
    print(from_triton(sums, 4), from_triton(sums, 8), from_triton(scales, 4), sep="\n")
