"""Softmax and the norms: statistics of each row, then a pass that applies them.

A block takes `rows` rows, and a cluster of `parts` blocks shares them. A block's part is padded to a multiple
of `grain` columns, so that its threads need no masks of their own. Up to `chunk` columns stay in registers,
and are read once. A longer part is read again for each pass.
"""

import math

import tlc
import tlc.language as T

from .places import unravel

LEAST_NORMAL = 2.0**-126
EXPONENT_BITS = 0x7F800000


def shape_of(rank):
    """The last dimension runs along a row. The others only count rows, and may have any strides."""
    return (*[T.dynamic(f"size{d}") for d in range(rank - 2)], T.dynamic("count"), T.const("width"))


def element_of(X, row, column):
    """The indices of an element. A row past the last one lies outside the tensor."""
    return (*unravel(row, X.shape[:-1]), column)


def share_of(width, parts, grain):
    """The columns of each block, with its padding."""
    return tlc.cdiv(width, parts * grain) * grain


def reader(X):
    return lambda row, column: X[element_of(X, row, column)]


def passes_over(sources, Y, part, first, rows, chunk, parts, grain, vectors=(), prefetch=False, padding=0.0):
    """Gives the passes over this block's part of the rows from `first` on. A source is a function of a row
    and a column. Each pass takes a function of an element's row `i` in the block, and of its value in each
    source; past a row's end, that value is `padding`.

    - `reduce(term, op)` folds each whole row's terms. Unless it is `masked`, those of the padding count.
    - `update(function)` applies it once if the part is in registers, and gives what remains to be applied.
    - `write(result)` stores the results. That function also gets the column's element of each of `vectors`.
      `also(i, j, column, *values)` runs beside each store, where `j` counts the block's own columns.

    With `prefetch`, the vectors are loaded beside the rows, which takes registers and hides their latency.
    """
    width = Y.shape[-1]
    share = share_of(width, parts, grain)
    columns = min(chunk, share)
    is_held = columns == share
    tiles = [T.alloc_fragment((rows, columns), T.float32) for _ in sources]

    def values(i, j):
        return [tile[i, j] for tile in tiles]

    def load(start):
        for source, tile in list(zip(sources, tiles, strict=True)):
            for i, j in T.Parallel(rows, columns):
                value = T.float32(source(first + i, start + j))
                tile[i, j] = value if padding == 0 or start + j < width else padding

    def fetch(Vector):
        held = T.alloc_fragment((rows, columns), Vector.dtype)
        for i, j in T.Parallel(rows, columns):
            held[i, j] = Vector[part * columns + j]
        return held

    if is_held:
        load(part * columns)
    fetched = [fetch(Vector) for Vector in vectors if prefetch and is_held]

    def over_chunks(visit):
        if is_held:
            visit(part * columns)
        else:
            for start in T.serial(part * columns, width, parts * columns):
                load(start)
                visit(start)

    def reduce(term, op, masked=False):
        identity = -math.inf if op == "max" else 0.0
        terms = T.alloc_fragment((rows, columns), T.float32)
        result = T.alloc_fragment((rows,), T.float32)
        T.fill(result, identity)

        def add(start):
            for i, j in T.Parallel(rows, columns):
                terms[i, j] = term(i, *values(i, j)) if not masked or start + j < width else identity
            (T.reduce_max if op == "max" else T.reduce_sum)(terms, result, dim=1, clear=False)

        over_chunks(add)
        T.cluster_reduce(result, op)
        return result

    def update(function):
        if not is_held:
            return function
        (x,) = tiles
        for i, j in T.Parallel(rows, columns):
            x[i, j] = function(i, x[i, j])
        return lambda i, v: v

    def write(result, also=None):
        def store(start):
            for i, j in T.Parallel(rows, columns):
                others = [held[i, j] for held in fetched] or [Vector[start + j] for Vector in vectors]
                Y[element_of(Y, first + i, start + j)] = result(i, *values(i, j), *others)
                if also:
                    also(i, j, start + j, *values(i, j))

        over_chunks(store)

    return reduce, update, write


def rescaler(reduce, dtype, eps):
    """Gives `rescaled(i, value)`: the value times a power of two that suits row i.

    The squares of such values neither overflow nor vanish beside `eps`, and a norm is the same at any scale.
    """
    if dtype == T.float16:  # float32 holds the square of any.
        return lambda i, v: v
    unit = reduce(lambda i, v: T.abs(v), "max")
    for i in T.Parallel(unit.shape[0]):
        size = T.clamp(T.max(unit[i], T.sqrt(eps)), LEAST_NORMAL, 1 / LEAST_NORMAL)
        # The exponent is negated, about its bias.
        unit[i] = T.reinterpret((254 << 23) - (T.reinterpret(size, T.int32) & EXPONENT_BITS), T.float32)
    return lambda i, v: v * unit[i]


def inverse_deviations(reduce, width, deviation, eps, rescaled, masked=False):
    """Of each row: 1 / sqrt(mean(deviation(i, x[i, j]) ** 2) + eps), at the row's own scale."""
    result = reduce(lambda i, v: deviation(i, v) * deviation(i, v), "sum", masked)
    for i in T.Parallel(result.shape[0]):
        # A positive `eps` stays so at any scale, which keeps a constant row from giving 0 / 0.
        small = rescaled(i, rescaled(i, eps))
        result[i] = T.rsqrt(result[i] / width + (T.max(small, LEAST_NORMAL) if eps > 0 else small))
    return result


def origins_of(source, first, rows):
    """Measured from its first element, a row with a large mean sums without rounding away its spread."""
    origin = T.alloc_fragment((rows,), T.float32)
    for i in T.Parallel(rows):
        origin[i] = source(first + i, 0)
    return origin


def normalizer(reduce, dtype, width, eps, origin=None):
    """Gives `normalized(i, value)`, and `slope(i)`, the factor by which that scales row i.

    Given the rows' `origin`, it also takes away their means.
    """
    rescaled = rescaler(reduce, dtype, eps)
    if origin is not None:
        total = reduce(lambda i, v: rescaled(i, v) - rescaled(i, origin[i]), "sum", masked=True)

    def deviation(i, v):
        if origin is None:
            return rescaled(i, v)
        return rescaled(i, v) - rescaled(i, origin[i]) - total[i] / width

    gain = inverse_deviations(reduce, width, deviation, eps, rescaled, masked=origin is not None)
    return lambda i, v: deviation(i, v) * gain[i], lambda i: rescaled(i, gain[i])


@tlc.jit
def softmax(X, rows=1, chunk=8192, threads=256, dtype=T.float16, parts=1, grain=1, rank=2):
    shape = shape_of(rank)
    X: T.Tensor(shape, dtype)
    Y = T.empty(shape, dtype)
    with T.Kernel(parts, T.ceildiv(math.prod(shape[:-1]), rows), threads=threads, cluster=parts) as (x, y):
        reduce, update, write = passes_over(
            [reader(X)], Y, x, y * rows, rows, chunk, parts, grain, padding=-math.inf
        )
        peak = reduce(lambda i, v: v, "max")
        weight = update(lambda i, v: T.exp(v - peak[i]))
        mass = reduce(weight, "sum")
        write(lambda i, v: weight(i, v) * (1 / mass[i]))
    return Y


@tlc.jit
def rms_norm(
    X,
    Weight,
    eps: T.float32,
    rows=1,
    chunk=8192,
    threads=256,
    dtype=T.float16,
    weight_type=T.float16,
    parts=1,
    grain=1,
    prefetch=False,
    rank=2,
):
    shape = shape_of(rank)
    X: T.Tensor(shape, dtype)
    Weight: T.Tensor(shape[-1:], weight_type)
    Y = T.empty(shape, dtype)
    with T.Kernel(parts, T.ceildiv(math.prod(shape[:-1]), rows), threads=threads, cluster=parts) as (x, y):
        reduce, _, write = passes_over(
            [reader(X)], Y, x, y * rows, rows, chunk, parts, grain, [Weight], prefetch
        )
        normalized, _ = normalizer(reduce, dtype, shape[-1], eps)
        write(lambda i, v, weight: normalized(i, v) * weight)
    return Y


@tlc.jit
def layer_norm(
    X,
    Weight,
    Bias,
    eps: T.float32,
    rows=1,
    chunk=8192,
    threads=256,
    dtype=T.float16,
    weight_type=T.float16,
    parts=1,
    grain=1,
    prefetch=False,
    rank=2,
):
    shape = shape_of(rank)
    X: T.Tensor(shape, dtype)
    Weight: T.Tensor(shape[-1:], weight_type)
    Bias: T.Tensor(shape[-1:], weight_type)
    Y = T.empty(shape, dtype)
    with T.Kernel(parts, T.ceildiv(math.prod(shape[:-1]), rows), threads=threads, cluster=parts) as (x, y):
        origin = origins_of(reader(X), y * rows, rows)
        reduce, _, write = passes_over(
            [reader(X)], Y, x, y * rows, rows, chunk, parts, grain, [Weight, Bias], prefetch
        )
        normalized, _ = normalizer(reduce, dtype, shape[-1], eps, origin)
        write(lambda i, v, weight, bias: normalized(i, v) * weight + bias)
    return Y


@tlc.jit
def add_norm(
    X,
    Residual,
    Weight,
    eps: T.float32,
    Bias=None,
    centers=False,
    rows=1,
    chunk=8192,
    threads=256,
    dtype=T.float16,
    residual_type=T.float16,
    weight_type=T.float16,
    parts=1,
    grain=1,
    prefetch=False,
    rank=2,
):
    """The norm of X + Residual, and that sum. A norm that `centers` is layer_norm, and any other rms_norm."""
    shape = shape_of(rank)
    X: T.Tensor(shape, dtype)
    Residual: T.Tensor(shape, residual_type)
    Weight: T.Tensor(shape[-1:], weight_type)
    if centers:
        Bias: T.Tensor(shape[-1:], weight_type)
    Y = T.empty(shape, dtype)
    Sum = T.empty(shape, residual_type)

    def added(row, column):
        """It is rounded as it will be stored, since the gradient starts from what is stored."""
        place = element_of(X, row, column)
        return T.cast(T.float32(X[place]) + T.float32(Residual[place]), residual_type)

    with T.Kernel(parts, T.ceildiv(math.prod(shape[:-1]), rows), threads=threads, cluster=parts) as (x, y):

        def store_sum(i, j, column, v):
            Sum[element_of(Sum, y * rows + i, column)] = v

        origin = origins_of(added, y * rows, rows) if centers else None
        vectors = [Weight, Bias] if centers else [Weight]
        reduce, _, write = passes_over([added], Y, x, y * rows, rows, chunk, parts, grain, vectors, prefetch)
        normalized, _ = normalizer(reduce, residual_type, shape[-1], eps, origin)
        if centers:
            write(lambda i, v, weight, bias: normalized(i, v) * weight + bias, store_sum)
        else:
            write(lambda i, v, weight: normalized(i, v) * weight, store_sum)
    return Y, Sum
