"""`tlc.operands` of release 0.1: questions about operands and targets. tlc's own plans are now in C++."""

from tlc._native import Device
from tlc._runtime.targets import target_named
from tlc._runtime.tensors import view_of
from tlc.reports import Error, Target

HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32")


def target_name(tensor: object, target: str | None) -> str:
    return target or Device.holding(view_of(tensor).place).default_target()


def target_info(tensor: object, target: str | None) -> Target:
    return target_named(target_name(tensor, target))


def best_family(tensor: object, target: str | None) -> str:
    """The target's best family of matrix instructions."""
    return target_info(tensor, target).families[0]


def has_wgmma(tensor: object, target: str | None) -> bool:
    """wgmma's operands need no registers, which leaves room for the largest tiles."""
    return best_family(tensor, target) == "wgmma"


def is_roomy(tensor: object, target: str | None) -> bool:
    """Whether shared memory holds three stages of the largest tiles."""
    return target_info(tensor, target).shared_bytes_per_block >= 144 * 1024


def common_dtype(operation: str, allowed: tuple[str, ...], **tensors: object) -> str:
    types = {name: view_of(tensor, name).dtype for name, tensor in tensors.items()}
    first = next(iter(types.values()))
    if first not in allowed or len(set(types.values())) > 1:
        found = ", ".join(f"{name} is {dtype}" for name, dtype in types.items())
        raise Error(f"{operation} needs one type of {', '.join(allowed)}, but {found}")
    return first
