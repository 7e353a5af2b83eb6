"""Lets `torch.autocast` choose the dtype of a custom op's operands, as it does for PyTorch's own products."""

from typing import Any

import torch
from torch import Tensor

KEYS = {"cpu": "AutocastCPU", "cuda": "AutocastCUDA"}
CAST = (torch.float16, torch.bfloat16, torch.float32)

_library = torch.library.Library("tlc", "FRAGMENT")


def autocast_operands(name: str) -> None:
    """Of the op's first two arguments. `register_autocast` would fix one dtype for every autocast region."""
    op = getattr(torch.ops.tlc, name)

    def register(device: str) -> None:
        def call(a: Tensor, b: Tensor, *others: Any) -> Any:
            dtype = torch.get_autocast_dtype(device)
            operands = [x.to(dtype) if x.dtype in CAST else x for x in (a, b)]
            with torch.autocast(device, enabled=False):
                return op(*operands, *others)

        _library.impl(name, call, KEYS[device])

    for device in KEYS:
        register(device)
