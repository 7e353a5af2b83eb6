"""The last step of a sum that several blocks share. Adding their parts in a fixed order is repeatable."""

import math

import tlc
import tlc.language as T

MOST_PARTS = 1024


def sum_type(dtype):
    return T.int32 if "int" in dtype else T.float64 if dtype == T.float64 else T.float32


def count_of(parts):
    """Of a kernel's optional `parts`, in a form whose range the compiler knows."""
    return 1 if parts is None else T.clamp(int(parts), 1, MOST_PARTS)


def add_parts(Parts, Sum, most=None):
    """For any shape. A number of parts that is bound at launch needs its `most`."""
    splits, count = Parts.shape[0], math.prod(Sum.shape)
    # Many parts of a small sum are shared between threads too.
    rows = min(tlc.next_power_of_2(T.ceildiv(most or splits, 8)), 32)
    columns = 1024 // rows
    with T.Kernel(T.ceildiv(count, columns), threads=256) as x:
        parts = T.alloc_fragment((rows, columns), Parts.dtype)
        total = T.alloc_fragment((columns,), Parts.dtype)
        T.clear(parts)
        for turn in T.unroll(T.ceildiv(most or splits, rows)):
            for i, j in T.Parallel(rows, columns):
                parts[i, j] += T.reshape(Parts, (splits, count))[turn * rows + i, x * columns + j]
        T.reduce_sum(parts, total, dim=0)
        T.copy(total, T.reshape(Sum, (count,))[x * columns])


@tlc.jit
def total(Parts, most=8, dtype=T.float32, out_type=T.float16):
    """A program of its own, which serves every sum of up to `most` parts."""
    Parts: T.Tensor(T.dynamic("parts, count"), dtype)
    assert Parts.shape[0] <= most
    Sum = T.empty(Parts.shape[1:], out_type)
    add_parts(Parts, Sum, most)
    return Sum
