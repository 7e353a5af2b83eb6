"""Lets `torch.compile` and `torch.export` meet a call of a kernel, without this package importing PyTorch."""

import itertools
import sys
import weakref
from typing import Any

# A trace holds no object, but its key in this table.
BY_KEY: "weakref.WeakValueDictionary[str, Any]" = weakref.WeakValueDictionary()
_numbers = itertools.count()


def key_for(kernel: object) -> str:
    key = str(next(_numbers))
    BY_KEY[key] = kernel
    return key


def is_traced() -> bool:
    compiler = getattr(sys.modules.get("torch"), "compiler", None)
    return compiler is not None and (compiler.is_dynamo_compiling() or compiler.is_exporting())


def traced_call(key: str, arguments: tuple[object, ...], keywords: dict[str, object]) -> Any:
    from tlc.torch._tracing import call

    return call(key, arguments, keywords)
