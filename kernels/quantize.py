"""Quantizing weights where they lie, to the very bytes that the host's code gives.

So all arithmetic is in float64, and one thread takes each sum, in the host's order.
"""

import tlc
import tlc.language as T

from .words import locate, run_of

THREADS = 128
NO_FAULT = 2**62
LEAST_MEAN_MAGNITUDE = 1e-5  # BitNet's own floor.
# The least and the greatest positive number of each type of scales.
LIMITS = {
    T.float16: (2.0**-24, 65504.0),
    T.bfloat16: (2.0**-133, 2.0**128 - 2.0**120),
    T.float32: (2.0**-149, 2.0**128 - 2.0**104),
}


def add(a, b):
    return a + b


def for_each(rows, columns, visit):
    """Calls `visit(row, column)` on a thread of its own."""
    with T.Kernel(T.ceildiv(rows * columns, THREADS), threads=THREADS) as block:
        for i in T.Parallel(THREADS):
            at = block * THREADS + i
            if at < rows * columns:
                visit(at // columns, at % columns)


def fold(count, terms_at, operators):
    """Folds each of the terms from 0 on, with its operator."""
    totals = T.alloc_local((len(operators),), T.float64)
    T.clear(totals)
    for at in range(count):
        for which, term in list(enumerate(terms_at(at))):
            totals[which] = operators[which](totals[which], term)
    return [totals[which] for which in list(range(len(operators)))]


def totals_of_groups(W, groups, length, per_tensor, terms, operators):
    """Folds `terms(weight, row, group)` over each group, or all rows. Gives the totals by row and group."""
    count = list(range(len(operators)))
    Totals = T.alloc_global((W.shape[0], groups, len(operators)), T.float64)

    def fold_group(row, group):
        totals = fold(length, lambda k: terms(T.float64(W[row, group * length + k]), row, group), operators)
        for which in count:
            Totals[row, group, which] = totals[which]

    def fold_rows(*at):
        totals = fold(W.shape[0], lambda row: [Totals[row, 0, which] for which in count], operators)
        for which in count:
            Totals[0, 0, which] = totals[which]

    for_each(W.shape[0], groups, fold_group)
    if per_tensor:
        for_each(1, 1, fold_rows)
    return lambda row, group: [Totals[0 if per_tensor else row, group, which] for which in count]


def covering_levels(totals_of, zero_point):
    """The span of a group's levels, and the lowest. They include 0, so that a zero weight stays that."""
    extremes = totals_of(lambda weight, *at: [weight, weight], [T.min, T.max])

    def levels(row, group):
        least, greatest = extremes(row, group)
        return greatest - least if zero_point else 2 * T.max(greatest, -least), least

    return levels


def binary_levels(totals_of, count, zero_point):
    """Two levels at the ends of the range would be far from nearly every weight, so these are means."""
    sums = totals_of(lambda weight, *at: [weight if zero_point else abs(weight)], [add])

    def mean_of(row, group):
        return sums(row, group)[0] / count

    if not zero_point:
        return lambda *at: (2 * mean_of(*at), -mean_of(*at))
    upper = totals_of(
        lambda weight, *at: [T.float64(weight > mean_of(*at)), T.max(weight - mean_of(*at), 0)], [add, add]
    )

    def levels(row, group):
        mean, (above, excess) = mean_of(row, group), upper(row, group)
        least = mean - excess / T.max(count - above, 1)
        return mean + excess / T.max(above, 1) - least, least

    return levels


def store_codes(W, Codes, bits, Faults, code_of):
    """Packs `code_of(weight, row, column)`, eight at a time, and looks for weights that are not finite."""
    K = W.shape[1]

    def pack_eight(row, eight):
        fields = T.alloc_var(T.uint64)
        for place in T.unroll(8):
            column = eight * 8 + place
            if column < K:
                if not abs(T.float32(W[row, column])) < T.infinity(T.float32):
                    T.atomic_min(Faults[0], row * K + column)
                code = T.int32(code_of(T.float64(W[row, column]), row, column)) & ((1 << bits) - 1)
                fields |= T.uint64(code) << T.uint64(place * bits)
        for byte in T.unroll(bits):
            Codes[row, eight * bits + byte] = fields >> T.uint64(8 * byte)

    for_each(W.shape[0], T.ceildiv(K, 8), pack_eight)


def clear_faults(Faults):
    with T.Kernel(1, threads=32):
        T.fill(Faults, NO_FAULT)


def report_weight(W, Faults):
    with T.Kernel(1, threads=32):
        Faults[2] = T.reinterpret(T.float64(W[Faults[0] // W.shape[1], Faults[0] % W.shape[1]]), T.int64)


@tlc.jit
def quantize(W, code_type=T.uint4, group_size=128, per_tensor=False, zero_point=False, dtype=T.float16):
    """Without a `group_size`, a group is a row. `Zeros` and `Offsets` are empty where the weights have none.

    `Faults` holds the index of the first weight that is not finite, the first row whose scale overflows, and
    the bits of that weight as a float64. Without a fault, the first two are `NO_FAULT`.
    """
    N, K = T.dynamic("N"), T.dynamic("K")
    W: T.Tensor((N, K), dtype)
    groups, length = (K // group_size, group_size) if group_size else (1, K)
    bits, scale_type = code_type.bits, T.float32 if dtype == T.float64 else dtype
    Codes = T.empty((N, T.ceildiv(K * bits, 8)), T.int8 if bits == 8 else T.uint8)
    Scales = T.empty((groups, N), scale_type)
    Zeros = T.empty((groups if zero_point else 0, N), T.int8)
    Offsets = T.empty((groups if bits == 1 else 0, N), scale_type)
    Faults = T.empty((3,), T.int64)
    steps = (1 << bits) - 1
    lowest = 0 if "uint" in code_type else -(1 << (bits - 1))
    highest, middle = lowest + steps, lowest + (1 << (bits - 1))
    least_scale, greatest = [T.float64(limit) for limit in LIMITS[scale_type]]

    def totals_of(terms, operators):
        return totals_of_groups(W, groups, length, per_tensor, terms, operators)

    def as_stored(scale):
        return T.float64(T.cast(scale, scale_type))

    clear_faults(Faults)
    levels = (
        binary_levels(totals_of, T.float64(N * K if per_tensor else length), zero_point)
        if bits == 1
        else covering_levels(totals_of, zero_point)
    )

    def choose_scale(group, row):
        span, least = levels(row, group)
        nearest = as_stored(T.max(span / steps, least_scale))
        # A subnormal scale has few digits. Rounding it down may cut at most a step off the span's ends.
        scale = as_stored(nearest + least_scale) if nearest * (steps + 2) < span else nearest
        if scale > greatest:
            T.atomic_min(Faults[1], row)
        Scales[group, row] = scale
        if zero_point:
            Zeros[group, row] = (
                0 if bits == 1 else T.int32(T.clamp(lowest - T.round(least / scale), lowest, highest))
            )
        if bits == 1:
            Offsets[group, row] = least + (0 if zero_point else span)

    def code_of(weight, row, column):
        group = column // length if group_size else 0
        scale = T.float64(Scales[group, row])
        shifted = weight - T.float64(Offsets[group, row]) if bits == 1 else weight
        # Near the end of the type's range, the nearest code may stand for an infinity.
        most_steps = T.floor(greatest / scale)
        zero = T.float64(Zeros[group, row] if zero_point else middle)
        return T.clamp(T.clamp(T.round(shifted / scale), -most_steps, most_steps) + zero, lowest, highest)

    for_each(groups, N, choose_scale)
    store_codes(W, Codes, bits, Faults, code_of)
    report_weight(W, Faults)
    return Codes, Scales, Zeros, Offsets, Faults


@tlc.jit
def ternarize(W, dtype=T.float16):
    """`Faults` are as those of `quantize`."""
    N, K = T.dynamic("N"), T.dynamic("K")
    W: T.Tensor((N, K), dtype)
    Codes = T.empty((N, T.ceildiv(K, 4)), T.uint8)
    Scales = T.empty((1, N), T.float32)
    Faults = T.empty((3,), T.int64)
    clear_faults(Faults)
    sums = totals_of_groups(W, 1, K, True, lambda weight, *at: [abs(weight)], [add])

    def scale():
        return T.max(sums(0, 0)[0] / T.float64(N * K), T.float64(LEAST_MEAN_MAGNITUDE))

    def store_scale(group, row):
        Scales[group, row] = scale()

    for_each(1, N, store_scale)
    store_codes(W, Codes, 2, Faults, lambda weight, *at: T.clamp(T.round(weight / scale()), -1, 1))
    report_weight(W, Faults)
    return Codes, Scales, Faults


@tlc.jit
def check_order(Order):
    """Gives the first place that names no column, or one that an earlier place has, and what it names."""
    K = T.dynamic("K")
    Order: T.Tensor((K,), T.int32)
    Faults = T.empty((2,), T.int64)
    Firsts = T.alloc_global((K,), T.int64)

    def clear(_, column):
        Firsts[column] = NO_FAULT

    def check(_, place):
        if not 0 <= Order[place] < K or Firsts[Order[place]] != place:
            T.atomic_min(Faults[0], place)

    clear_faults(Faults)
    for_each(1, K, clear)
    for_each(1, K, lambda _, place: T.atomic_min(Firsts[Order[place]], place))
    for_each(1, K, check)
    with T.Kernel(1, threads=32):
        Faults[1] = Order[Faults[0]]
    return Faults


@tlc.jit
def interleave(Codes, columns: T.int32, bits=4):
    """Puts each code where `locate` looks for it. What pads a row becomes 0."""
    N, length = T.dynamic("N"), T.dynamic("length")
    Codes: T.Tensor((N, length), T.uint8)
    Words = T.empty((N, T.ceildiv(length, 16) * 4), T.int32)
    code_type, per_word = T.dtype(f"uint{bits}"), 32 // bits

    def shuffle_run(row, run):
        stored = T.alloc_local((16,), T.uint8)
        for byte in T.unroll(16):
            stored[byte] = Codes[row, run * 16 + byte]
        left = T.int32(columns - run * run_of(code_type))
        plain = []
        for word in (0, 1, 2, 3):
            spare = T.clamp((word + 1) * per_word - left, 0, per_word)
            plain.append(T.view(stored, (4,), T.uint32)[word] & T.uint32(2**32 - 1) >> T.uint32(spare * bits))
        words = [0, 0, 0, 0]
        for column in list(range(run_of(code_type))):
            word, bit = locate(column, code_type, T.float16)
            words[word] |= (plain[column // per_word] >> column % per_word * bits & (1 << bits) - 1) << bit
        shuffled = T.alloc_local((4,), T.uint32)
        for word in (0, 1, 2, 3):
            shuffled[word] = words[word]
        for word in T.unroll(4):
            Words[row, run * 4 + word] = shuffled[word]

    with T.Kernel(T.ceildiv(length, 16 * 64), T.ceildiv(N, 8), threads=256) as (x, y):
        for i, j in T.Parallel(8, 64):
            shuffle_run(y * 8 + i, x * 64 + j)
    return Words
