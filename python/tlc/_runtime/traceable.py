"""Lets the tracers of PyTorch and JAX meet a call of a kernel, without this package importing either."""

import itertools
import sys
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tlc._runtime.frameworks import CUDA
from tlc._runtime.options import PLAIN, current_options

# A traced graph cannot hold a kernel, so it holds the kernel's key in this table.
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


def needs_autograd(values: Sequence[object]) -> bool:
    """Whether PyTorch would differentiate an op on these values."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    if torch.is_grad_enabled():
        for value in values:
            if isinstance(value, torch.Tensor) and value.requires_grad:
                return True
    return has_tangent(values)


def has_tangent(values: Iterable[object]) -> bool:
    """Whether one is a dual tensor of PyTorch's forward mode."""
    torch = sys.modules["torch"]
    mode = torch.autograd.forward_ad
    return getattr(mode, "_current_level", 0) >= 0 and any(
        isinstance(value, torch.Tensor) and mode.unpack_dual(value).tangent is not None for value in values
    )


def _leaves(values: Iterable[object]) -> Iterator[Any]:
    for value in values:
        yield from _leaves(value) if isinstance(value, tuple | list) else [value]


def has_jax_tracer(values: Iterable[object]) -> bool:
    tracer = getattr(sys.modules.get("jax.core"), "Tracer", None)
    return tracer is not None and any(isinstance(value, tracer) for value in _leaves(values))


def is_for_xla(values: Iterable[object]) -> bool:
    """Whether JAX traces a call, or has all its tensors on a GPU, where only XLA knows their stream."""
    if "jax.core" not in sys.modules:
        return False
    leaves = list(_leaves(values))
    if has_jax_tracer(leaves):
        return True
    tensors = [value for value in leaves if hasattr(type(value), "__dlpack__")]
    return bool(tensors) and all(map(_is_on_one_gpu, tensors)) and current_options() is PLAIN


def _is_on_one_gpu(array: Any) -> bool:
    try:
        return isinstance(array, sys.modules["jax"].Array) and array.__dlpack_device__()[0] == CUDA
    except BufferError:  # It is sharded.
        return False


def jax_call(kernel: object, arguments: tuple[object, ...], keywords: dict[str, object]) -> Any:
    """Launches through XLA. Outside a trace it may give `NotImplemented`, and leave that to the caller."""
    from tlc._runtime.xla import call

    return call(kernel, arguments, keywords)


def autograd_call(program: Any, values: Sequence[object], out: object) -> Any:
    from tlc._runtime.autograd import record

    return record(program, values, out)


def untraced(index: int, value: Any) -> Any:
    """The value, or for one that is being traced, a stand-in that has no memory."""
    if has_jax_tracer([value]):
        from tlc._runtime.xla import stand_in as jax_stand_in

        return jax_stand_in(index, value)
    torch = sys.modules.get("torch")
    if torch is None or type(value) in (torch.Tensor, torch.nn.Parameter):
        return value
    if isinstance(value, torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool):
        from tlc.torch.custom import stand_in

        return stand_in(index, value)
    return value
