"""Cross-entropy and its gradient, in steps that each see only a range of the classes.

A token's loss is the log of the sum of its logits' exponentials (its *lse*), less its label's logit. So the
logits need not exist all at once: `summarize` takes any range of them, and `losses` joins the summaries.
"""

import math

import tlc
import tlc.language as T

THREADS = 256


def log_sum_exp(x):
    """Of each row of a fragment, which it overwrites."""
    peak, mass = (T.alloc_fragment(x.shape[:1], T.float32) for _ in range(2))
    T.fill(peak, T.min_value(T.float32))  # A row that is all -inf then gives -inf, and not NaN.
    T.reduce_max(x, peak, dim=1, clear=False)
    for i, j in T.Parallel(*x.shape):
        x[i, j] = T.exp(x[i, j] - peak[i])
    T.reduce_sum(x, mass, dim=1)
    for i in T.Parallel(x.shape[0]):
        mass[i] = peak[i] + T.log(mass[i])
    return mass


def sum_over(count, term, dtype):
    """By one block, in an order that depends only on `count`. Gives a fragment of one element."""
    sums, total = T.alloc_fragment((1, 16 * THREADS), dtype), T.alloc_fragment((1,), dtype)
    T.clear(sums)
    for first in T.serial(0, count, sums.shape[1]):
        for i, j in T.Parallel(*sums.shape):
            sums[i, j] += term(first + j) if first + j < count else 0
    T.reduce_sum(sums, total, dim=1)
    return total


def count_kept(Labels, ignore_index):
    return sum_over(Labels.shape[0], lambda token: T.int32(Labels[token] != ignore_index), T.int32)


@tlc.jit
def summarize(
    Logits,
    Labels,
    Summaries,
    Picked,
    first_class: T.int64,
    first_summary: T.int64,
    rows=1,
    columns=8192,
    dtype=T.float16,
    label_type=T.int64,
):
    """Stores the lse of each `columns` logits as a summary, and the label's logit if it is among them.

    Both have a row for each token: unaligned stores along a row would keep odd rows from loading in vectors.
    """
    count, width = T.dynamic("count"), T.const("width")
    Logits: T.Tensor((count, width), dtype)
    Labels: T.Tensor((count,), label_type)
    Summaries: T.Tensor((count, T.dynamic("summaries")), T.float32)
    Picked: T.Tensor((count, 1), T.float32)
    with T.Kernel(T.ceildiv(width, columns), T.ceildiv(count, rows), threads=THREADS) as (x, y):
        logits = T.alloc_fragment((rows, columns), T.float32)
        T.copy(Logits[y * rows, x * columns], logits)
        for i, j in T.Parallel(rows, columns):
            logits[i, j] = logits[i, j] if x * columns + j < width else -math.inf
        lse = log_sum_exp(logits)
        for i in T.Parallel(rows):
            token = y * rows + i
            Summaries[token, first_summary + x] = lse[i]
            column = Labels[token] - first_class
            if x == 0 and 0 <= column < width:
                Picked[token, 0] = Logits[token, column]


@tlc.jit
def losses(Summaries, Picked, Labels, classes: T.int64, ignore_index: T.int64, label_type=T.int64):
    """Each token's loss and lse. A label that is no class gives NaN, since a check would have to wait."""
    summaries, count = T.dynamic("summaries"), T.dynamic("count")
    Summaries: T.Tensor((count, summaries), T.float32)
    Picked: T.Tensor((count, 1), T.float32)
    Labels: T.Tensor((count,), label_type)
    Losses = T.empty((count,), T.float32)
    Lse = T.empty((count,), T.float32)
    with T.Kernel(T.ceildiv(count, THREADS), threads=THREADS) as block:
        for i in T.Parallel(THREADS):
            token = block * THREADS + i
            peak, mass = T.alloc_var(T.float32, T.min_value(T.float32)), T.alloc_var(T.float32)
            for summary in T.serial(summaries):
                peak = T.max(peak, Summaries[token, summary])
            for summary in T.serial(summaries):
                mass += T.exp(Summaries[token, summary] - peak)
            label, lse = Labels[token], peak + T.log(mass)
            Lse[token] = lse
            loss = lse - Picked[token, 0] if 0 <= label < classes else math.nan
            Losses[token] = 0.0 if label == ignore_index else loss
    return Losses, Lse


@tlc.jit
def total_loss(Losses, Labels, ignore_index: T.int64, reduction="mean", label_type=T.int64):
    count = T.dynamic("count")
    Losses: T.Tensor((count,), T.float32)
    Labels: T.Tensor((count,), label_type)
    Loss = T.empty((1,), T.float32)
    with T.Kernel(1, threads=THREADS):
        total = sum_over(count, lambda token: Losses[token], T.float32)
        kept = count_kept(Labels, ignore_index) if reduction == "mean" else None
        for i in T.Parallel(1):
            Loss[i] = total[i] if kept is None else total[i] / kept[i]
    return Loss


@tlc.jit
def token_gains(dLoss, Labels, classes: T.int64, ignore_index: T.int64, reduction="mean", label_type=T.int64):
    """The gradient of each token's own loss."""
    count = T.dynamic("count")
    dLoss: T.Tensor((count if reduction == "none" else 1,), T.float32)
    Labels: T.Tensor((count,), label_type)
    Gains = T.empty((count,), T.float32)
    if reduction == "mean":
        Kept = T.alloc_global((1,), T.int32)
        with T.Kernel(1, threads=THREADS):
            T.copy(count_kept(Labels, ignore_index), Kept)
    with T.Kernel(T.ceildiv(count, THREADS), threads=THREADS) as block:
        for i in T.Parallel(THREADS):
            token = block * THREADS + i
            label, given = Labels[token], dLoss[token if reduction == "none" else 0]
            gain = given / Kept[0] if reduction == "mean" else given
            Gains[token] = 0.0 if label == ignore_index else gain if 0 <= label < classes else math.nan
    return Gains


def logit_gradient(logit, token, column, Labels, Lse, Gains, first_class):
    """It is also an epilogue of matmul. An ignored token gives zeros whatever its logits are."""
    # A thread keeps the numbers of its columns for its second row, and in 64 bits they would spill.
    label = T.int32(T.clamp(Labels[token] - first_class, -1, T.max_value(T.int32)))
    gain, is_label = Gains[token], label == T.int32(column)
    gradient = (T.exp(logit - Lse[token]) - (1.0 if is_label else 0.0)) * gain
    return 0.0 if gain == 0 else gradient


def accumulate(value, row, column, Sums):
    """An epilogue of matmul, for a product that is taken in ranges of K."""
    return value + Sums[row, column]


@tlc.jit
def logit_gradients(Logits, Labels, Lse, Gains, rows=1, columns=8192, dtype=T.float16, label_type=T.int64):
    count, width = T.dynamic("count"), T.const("width")
    Logits: T.Tensor((count, width), dtype)
    Labels: T.Tensor((count,), label_type)
    Lse: T.Tensor((count,), T.float32)
    Gains: T.Tensor((count,), T.float32)
    dLogits = T.empty((count, width), dtype)
    with T.Kernel(T.ceildiv(width, columns), T.ceildiv(count, rows), threads=THREADS) as (x, y):
        for i, j in T.Parallel(rows, columns):
            place = y * rows + i, x * columns + j
            dLogits[place] = logit_gradient(T.float32(Logits[place]), *place, Labels, Lse, Gains, 0)
    return dLogits
