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


def passes_over(X, Y, part, first, rows, chunk, parts, grain, vectors=(), prefetch=False, padding=0.0):
    """Gives the passes over this block's part of the rows from `first` on. Each takes a function of an
    element's row `i` in the block, and of its value; past a row's end, that value is `padding`.

    - `reduce(term, op)` folds each whole row's terms. Unless it is `masked`, those of the padding count.
    - `update(function)` applies it once if the part is in registers, and gives what remains to be applied.
    - `write(result)` stores the results. That function also gets the column's element of each of `vectors`.

    With `prefetch`, the vectors are loaded beside the rows, which takes registers and hides their latency.
    """
    width = X.shape[-1]
    share = tlc.cdiv(width, parts * grain) * grain
    columns = min(chunk, share)
    is_held = columns == share
    x = T.alloc_fragment((rows, columns), T.float32)

    def load(start):
        for i, j in T.Parallel(rows, columns):
            value = T.float32(X[element_of(X, first + i, start + j)])
            x[i, j] = value if padding == 0 or start + j < width else padding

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
                terms[i, j] = term(i, x[i, j]) if not masked or start + j < width else identity
            (T.reduce_max if op == "max" else T.reduce_sum)(terms, result, dim=1, clear=False)

        over_chunks(add)
        T.cluster_reduce(result, op)
        return result

    def update(function):
        if not is_held:
            return function
        for i, j in T.Parallel(rows, columns):
            x[i, j] = function(i, x[i, j])
        return lambda i, v: v

    def write(result):
        def store(start):
            for i, j in T.Parallel(rows, columns):
                others = [held[i, j] for held in fetched] or [Vector[start + j] for Vector in vectors]
                Y[element_of(Y, first + i, start + j)] = result(i, x[i, j], *others)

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


@tlc.jit
def softmax(X, rows=1, chunk=8192, threads=256, dtype=T.float16, parts=1, grain=1, rank=2):
    shape = shape_of(rank)
    X: T.Tensor(shape, dtype)
    Y = T.empty(shape, dtype)
    with T.Kernel(parts, T.ceildiv(math.prod(shape[:-1]), rows), threads=threads, cluster=parts) as (x, y):
        reduce, update, write = passes_over(X, Y, x, y * rows, rows, chunk, parts, grain, padding=-math.inf)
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
        reduce, _, write = passes_over(X, Y, x, y * rows, rows, chunk, parts, grain, [Weight], prefetch)
        rescaled = rescaler(reduce, dtype, eps)
        gain = inverse_deviations(reduce, shape[-1], rescaled, eps, rescaled)
        write(lambda i, v, weight: rescaled(i, v) * gain[i] * weight)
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
        # Measured from its first element, a row with a large mean sums without rounding away its spread.
        origin = T.alloc_fragment((rows,), T.float32)
        for i in T.Parallel(rows):
            origin[i] = X[element_of(X, y * rows + i, 0)]
        reduce, _, write = passes_over(X, Y, x, y * rows, rows, chunk, parts, grain, [Weight, Bias], prefetch)
        rescaled = rescaler(reduce, dtype, eps)
        total = reduce(lambda i, v: rescaled(i, v) - rescaled(i, origin[i]), "sum", masked=True)

        def centered(i, v):
            return rescaled(i, v) - rescaled(i, origin[i]) - total[i] / shape[-1]

        gain = inverse_deviations(reduce, shape[-1], centered, eps, rescaled, masked=True)
        write(lambda i, v, weight, bias: centered(i, v) * gain[i] * weight + bias)
    return Y
