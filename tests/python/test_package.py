"""The layout of the Python package, and the names that release 0.1 gave its modules."""

import ast
import graphlib
import importlib
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import tlc
from harness import ROOT, output_of

STORED = Path(__file__).with_name("stored")
RELEASED = {
    module: names for module, *names in map(str.split, (STORED / "names-v1.txt").read_text().splitlines())
}

# These held the plans, which are now in C++. They keep their ops, and the classes that pickles may name.
PLANNERS = {
    "tlc.attention_ops": {"attention"},
    "tlc.conv_geometry": {"Geometry"},
    "tlc.conv_ops": {"conv", "conv_backward_data", "conv_backward_weight"},
    "tlc.conv_tiles": {"Machine"},
    "tlc.quantized_ops": {"int_matmul", "quantized_matmul", "bitnet_linear"},
    "tlc.matmul_tiles": {"Product", "Tiles"},
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_module_has_its_names(name):
    if name.startswith("tlc.torch"):
        pytest.importorskip("torch")
    present = set(dir(importlib.import_module(name)))
    assert PLANNERS.get(name, set(RELEASED[name])) <= present


def test_an_old_name_is_the_same_module():
    script = """
import tlc.conv_ops, tlc
from tlc import search
from tlc.kernel import Kernel
assert tlc.conv_ops is tlc.ops and search is tlc._tuning.search and Kernel is tlc.Kernel
print(tlc.program.__name__, hasattr(tlc, "programs"))
"""
    assert output_of(sys.executable, "-c", script) == "tlc._runtime.program False\n"


def test_pickles_of_release_0_1():
    source, options, product, weights, target = pickle.loads((STORED / "objects-v1.pickle").read_bytes())
    assert source == tlc.sources.source_of_text("x = 1\n")
    assert options == tlc.kernel.Options(target="sm_80")
    assert product == tlc.matmul_tiles.Product(1, 2, 3, 4, 16, False, 132, True, True)
    assert tlc.quantization.dequantize(weights).tolist() == [list(np.arange(8.0))]
    assert type(target) is type(tlc.targets()[0])


def source_of(node, alias):
    """`from package import module` needs only that module."""
    path = f"{node.module}.{alias.name}"
    return path if (ROOT / "python" / f"{path.replace('.', '/')}.py").exists() else node.module


def test_no_imports_form_a_circle():
    package, imports = ROOT / "python" / "tlc", {}
    for path in package.rglob("*.py"):
        name = ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
        imports[name] = {source_of(node, alias) for node in nodes for alias in node.names} - {"tlc"}
    del imports["tlc._runtime.traceable"]  # It calls up to a framework's layer, once that framework traces.
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("tlc._runtime.tensors") < order.index("tlc._runtime.launching")


def test_targets_are_converted_once():
    assert tlc.targets() is tlc.targets()
