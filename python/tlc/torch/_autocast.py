"""Lets `torch.autocast` choose the dtype of a custom op's operands, as it does for PyTorch's own products."""

from collections.abc import Container
from typing import Any

import torch

KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}
CAST = (torch.float16, torch.bfloat16, torch.float32)

_library = torch.library.Library("tlc", "FRAGMENT")


def autocast_operands(name: str, count: int = 2, dtypes: Container[torch.dtype] = CAST) -> None:
    """Casts the op's first `count` arguments, if they have one of these dtypes.

    `register_autocast` would fix one dtype for all regions.
    """
    op = getattr(torch.ops.tlc, name)

    def register(device: str) -> None:
        def call(*arguments: Any) -> Any:
            dtype = torch.get_autocast_dtype(device)
            operands = [x.to(dtype) if x.dtype in dtypes else x for x in arguments[:count]]
            with torch.autocast(device, enabled=False):
                return op(*operands, *arguments[count:])

        _library.impl(name, call, KEYS[device])

    for device in KEYS:
        register(device)
