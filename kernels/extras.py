"""Operands that a kernel only hands on, to a user's function or to one of its options."""

import tlc.language as T


def extra_types_of(name, types):
    """From a rank and a dtype for each. A number's rank is None."""
    return tuple(
        kind if rank is None else T.Tensor([T.dynamic(f"{name}{n}_{d}") for d in range(rank)], kind)
        for n, (rank, kind) in enumerate(types)
    )
