"""The gradients of softmax and the norms, in the passes of rows.py."""

import tlc
import tlc.language as T

from .rows import normalizer, origins_of, passes_over, reader, shape_of, share_of


@tlc.jit
def softmax_backward(
    dY, Y, rows=1, chunk=8192, threads=256, dtype=T.float16, dy_type=T.float16, parts=1, grain=1
):
    shape = shape_of(2)
    dY: T.Tensor(shape, dy_type)
    Y: T.Tensor(shape, dtype)
    dX = T.empty(shape, dtype)
    with T.Kernel(parts, T.ceildiv(shape[0], rows), threads=threads, cluster=parts) as (part, block):
        reduce, _, write = passes_over(
            [reader(dY), reader(Y)], dX, part, block * rows, rows, chunk, parts, grain
        )
        expected = reduce(lambda i, dy, y: dy * y, "sum")
        write(lambda i, dy, y: (dy - expected[i]) * y)
    return dX


def column_sums(Partial, block, part, rows, chunk, parts, grain):
    """Gives `add(i, j, column, term)` and `finish()`, after which Partial[block] has each column's sum.

    The sums stay in registers if the rows do.
    """
    share = share_of(Partial.shape[-1], parts, grain)
    if share > chunk:
        assert rows == 1, "a block takes one row at a time if that is longer than `chunk`"
        for start in T.serial(part * chunk, Partial.shape[-1], parts * chunk):
            for j in T.Parallel(chunk):
                Partial[block, start + j] = 0

        def add_in_memory(i, j, column, term):
            Partial[block, column] += term

        return add_in_memory, lambda: None

    sums = T.alloc_fragment((rows, share), T.float32)
    T.clear(sums)

    def add(i, j, column, term):
        sums[i, j] += term

    def finish():
        total = T.alloc_fragment((share,), T.float32)
        T.reduce_sum(sums, total, dim=0)
        T.copy(total, Partial[block, part * share])

    return add, finish


def add_rows(Partial, Total, block, rows, columns):
    """One block's columns, in an order that depends only on the count of rows."""
    sums = T.alloc_fragment((rows, columns), T.float32)
    total = T.alloc_fragment((columns,), T.float32)
    T.clear(sums)
    for first in T.serial(0, Partial.shape[0], rows):
        for i, j in T.Parallel(rows, columns):
            sums[i, j] += Partial[first + i, block * columns + j]
    T.reduce_sum(sums, total, dim=0)
    T.copy(total, Total[block * columns])


@tlc.jit
def norm_backward(
    dY,
    X,
    Weight,
    eps: T.float32,
    blocks: T.int32,
    dResidual=None,
    centers=False,
    has_residual=False,
    rows=1,
    chunk=8192,
    threads=256,
    dtype=T.float16,
    dy_type=T.float16,
    weight_type=T.float16,
    parts=1,
    grain=1,
):
    """The gradients of x, the weight and, for a norm that `centers`, the bias. dResidual is added to x's.

    The rows' statistics are taken again, which reads nothing more. Each of `blocks` sums its own rows' terms
    of the vectors' gradients, and a second kernel adds those sums, so no result depends on timing.
    """
    count, width = shape_of(2)
    dY: T.Tensor((count, width), dy_type)
    X: T.Tensor((count, width), dtype)
    Weight: T.Tensor((width,), weight_type)
    if has_residual:
        dResidual: T.Tensor((count, width), dtype)
    dX = T.empty((count, width), dtype)
    dWeight = T.empty((width,), weight_type)
    WeightSums = T.alloc_global((blocks, width), T.float32)
    if centers:
        dBias = T.empty((width,), weight_type)
        BiasSums = T.alloc_global((blocks, width), T.float32)
    sources = [reader(X), reader(dY), lambda row, column: Weight[column]]
    sources.append(reader(dResidual) if has_residual else lambda row, column: 0.0)

    with T.Kernel(parts, blocks, threads=threads, cluster=parts) as (part, block):
        tiling = rows, chunk, parts, grain
        add_to_weight, finish_weight = column_sums(WeightSums, block, part, *tiling)
        if centers:
            add_to_bias, finish_bias = column_sums(BiasSums, block, part, *tiling)

        def differentiate(first):
            origin = origins_of(reader(X), first, rows) if centers else None
            reduce, _, write = passes_over(sources, dX, part, first, *tiling)

            def reduce_x(term, op, masked=False):
                return reduce(lambda i, x, *others: term(i, x), op, masked)

            normalized, slope = normalizer(reduce_x, dtype, width, eps, origin)
            # A norm is blind to a row's size, and to its mean if it centers. The gradient loses those parts.
            along = reduce(lambda i, x, dy, weight, _: dy * weight * normalized(i, x), "sum")
            if centers:
                drift = reduce(lambda i, x, dy, weight, _: dy * weight, "sum")

            def gradient(i, x, dy, weight, dresidual):
                lost = normalized(i, x) * (along[i] / width)
                dx = (dy * weight - (lost + drift[i] / width if centers else lost)) * slope(i)
                return dx + dresidual if has_residual else dx

            def add_terms(i, j, column, x, dy, *others):
                # With no `eps`, a row past the last one is 0 / 0.
                add_to_weight(i, j, column, dy * normalized(i, x) if rows == 1 or first + i < count else 0.0)
                if centers:
                    add_to_bias(i, j, column, dy)

            write(gradient, add_terms)

        for step in T.Pipelined(T.ceildiv(T.ceildiv(count, rows) - block, blocks), num_stages=2):
            differentiate((step * blocks + block) * rows)
        finish_weight()
        if centers:
            finish_bias()

    with T.Kernel(T.ceildiv(width, 32), 2 if centers else 1, threads=256) as (block, vector):
        if vector == 0:
            add_rows(WeightSums, dWeight, block, 128, 32)
        elif centers:
            add_rows(BiasSums, dBias, block, 128, 32)
    return (dX, dWeight, dBias) if centers else (dX, dWeight)
