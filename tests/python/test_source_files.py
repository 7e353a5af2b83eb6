"""Kernels in files: what they import, and what is refused."""

import pytest

import tlc
from harness import TLC, output_of

KERNEL = """
import tlc.language as T
{}
@T.prim_func
def main():
    {}
"""


def errors_of(folder, imports, statement):
    (path := folder / "kernel.py").write_text(KERNEL.format(imports, statement))
    with pytest.raises(tlc.Error) as raised:
        tlc.compile(path)
    return [(one.location.line, one.message) for one in raised.value.diagnostics]


def test_the_later_of_two_star_imports_wins(tmp_path):
    (tmp_path / "first.py").write_text("ROWS, COLUMNS = 1, 2")
    (tmp_path / "second.py").write_text("ROWS = 3")
    imports = "if True: from first import *; from second import *"
    assert errors_of(tmp_path, imports, "raise Sizes((ROWS, COLUMNS))") == [(6, "Sizes: (3, 2)")]


def test_a_package_without_the_module(tmp_path):
    (tmp_path / "parts").mkdir()
    found = errors_of(tmp_path, "from parts.absent import size", "size")
    assert found == [(3, "there is no file or package 'parts.absent' to import")]


def test_all_unknown_words_are_named_whatever_else_is_imported(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "sizes.py").write_text("ROWS = 1")
    found = errors_of(tmp_path, "from parts import sizes", "sizes.ROWS + T.qqqq + T.zzzz")
    assert found == [(6, f"T.{name} is not part of the tile language") for name in ("qqqq", "zzzz")]


def test_a_huge_file_is_not_read_to_its_end(tmp_path):
    with (path := tmp_path / "huge.py").open("wb") as file:
        file.truncate(65 << 20)
    assert "the file is over the limit on source size" in output_of(TLC, "compile", path, status=1)


@pytest.mark.parametrize(
    ("package", "is_tilelang"), [("tilelang", True), ("tlc.tilelang", True), ("tlc", False)]
)
def test_the_import_decides_how_float32_multiplies(package, is_tilelang):
    program = tlc.compile(
        f"import {package}.language as T\n"
        "@T.prim_func\ndef main(X: T.Tensor((64, 64))):\n  with T.Kernel(1):\n"
        "    a, c = T.alloc_shared((64, 64), T.float32), T.alloc_fragment((64, 64), T.float32)\n"
        "    T.copy(X, a); T.gemm(a, a, c, clear_accum=True); T.copy(c, X)\n",
        target="sm_90a",
    )
    assert ("tlc::wgmma" in program.source) == is_tilelang
