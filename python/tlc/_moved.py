"""Keeps the modules of release 0.1 importable under their old names, which pickles of their classes hold."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "tlc.attention_ops": "tlc.ops._attention",
    "tlc.capture": "tlc._frontend.capture",
    "tlc.conv_geometry": "tlc.ops._released",
    "tlc.conv_ops": "tlc.ops",
    "tlc.conv_tiles": "tlc.ops._released",
    "tlc.defines": "tlc._frontend.defines",
    "tlc.definitions": "tlc._frontend.definitions",
    "tlc.frameworks": "tlc._runtime.frameworks",
    "tlc.functions": "tlc._runtime.functions",
    "tlc.kernel": "tlc._runtime.kernel",
    "tlc.launching": "tlc._runtime.launching",
    "tlc.matmul_tiles": "tlc.ops._released",
    "tlc.operands": "tlc.ops._operands",
    "tlc.packing": "tlc._runtime.packing",
    "tlc.program": "tlc._runtime.program",
    "tlc.quantized_ops": "tlc.ops._quantized",
    "tlc.search": "tlc._tuning.search",
    "tlc.shortcuts": "tlc._runtime.shortcuts",
    "tlc.sources": "tlc._frontend.sources",
    "tlc.symbols": "tlc._frontend.symbols",
    "tlc.tensors": "tlc._runtime.tensors",
    "tlc.trials": "tlc._tuning.trials",
    "tlc.tuning": "tlc._tuning.autotune",
}


class Forwarder(MetaPathFinder, Loader):
    """Gives the moved module itself, not a copy of its names, so that assigning to one has its effect."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])
