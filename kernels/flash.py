"""Flash attention's loop: one tile of keys at a time, with a running maximum and sum for each query."""

import math
from dataclasses import dataclass

import tlc.language as T

from .scores import LOG2E

FLOAT32_MAX = 3.4028234e38
EXPONENT_BITS = 0x7F800000
# Up to here, rounding a row's scaled maximum changes its weights by no more than a factor of 2.
LARGE_EXPONENT = 2.0**25
# A row keeps its old maximum until a weight would pass 2 to this power, so its sums are seldom rescaled.
SLACK = 4


def padded(dim, multiple=16):
    """Tiles are padded to whole matrix instructions, or each product would need a padded copy of them."""
    return T.ceildiv(dim, multiple) * multiple


@dataclass
class Rows:
    """Those of one tile of queries."""

    sequence: object
    heads: int
    at: object  # From a row to its head and query.
    lowest: object  # Of the queries.
    highest: object

    def place(self, i, key):
        return self.sequence.item, *self.at(i), key


def steps_of(scores, rows, block_K, split, splits):
    """The first tile of keys that some row sees, and the one after the last; or a split's share."""
    begin = 0 if scores.left is None else T.max(scores.window(rows.sequence, rows.lowest)[0], 0) // block_K
    end = T.ceildiv(T.max(scores.window(rows.sequence, rows.highest)[1], 0), block_K)
    if splits == 1:
        return begin, end
    count = T.max(end - begin, 0)
    return begin + count * split // splits, begin + count * (split + 1) // splits


def hide(scores, rows, start, score, needs_mask, repeated=None, hidden=-math.inf):
    """Overwrites the scores that are not seen, and the first `repeated`. Most tiles have none."""
    block_K = score.shape[1]
    first = scores.window(rows.sequence, rows.highest)[0]
    if (
        start + block_K > scores.window(rows.sequence, rows.lowest)[1]
        or (scores.left is not None and start < first)
        or (repeated is not None and repeated > 0)
    ):
        for i, j in T.Parallel(*score.shape):
            begin, end = [
                T.int32(T.clamp(key - start, 0, block_K))
                for key in scores.window(rows.sequence, rows.at(i)[1])
            ]
            if j >= end or (scores.left is not None and j < begin) or (repeated is not None and j < repeated):
                score[i, j] = hidden
    if scores.mask and needs_mask:
        for i, j in T.Parallel(*score.shape):
            if not scores.allows(rows.place(i, start + j)):
                score[i, j] = hidden


def start_of(tile, block_K, end):
    """Its first key. A tile that would pass `end` moves back to end there, and repeats some keys."""
    return tile * block_K if end is None else T.min(tile * block_K, end - block_K)


class Softmax:
    """Over the tiles so far. Each row's weights are relative to its `peak`, and their sum is its `mass`."""

    def __init__(self, scores, rows, shape, dtype):
        self.scores, self.rows = scores, rows
        score, weight = T.alloc_fragment(shape, T.float32), T.alloc_fragment(shape, dtype)
        peak = T.alloc_fragment(shape[:1], T.float32)
        decay = T.alloc_fragment(shape[:1], T.float32)
        mass = T.alloc_fragment(shape[:1], T.float32)
        self.score, self.weight, self.peak, self.decay, self.mass = score, weight, peak, decay, mass
        # A multiply-add leaves the rounding error of `peak * factor` in the exponent, which may overflow.
        # Scores so large are too coarse to tell the factor from a power of two, whose products are exact.
        bits = T.reinterpret(T.float32(scores.factor), T.int32)
        self.exact_factor = T.reinterpret(bits & EXPONENT_BITS, T.float32)
        T.clear(mass)
        # The maximum starts finite, because scores of minus infinity less minus infinity would be NaN.
        T.fill(peak, -FLOAT32_MAX / T.max(2 * self.exact_factor, 1))

    def weigh(self, tile, needs_mask=True, end=None):
        """From the products in `score` to `weight`. Earlier sums must then be rescaled by `decay`."""
        scores, rows, score, peak, decay = self.scores, self.rows, self.score, self.peak, self.decay
        (block_Q, block_K), factor = score.shape, scores.factor
        start = start_of(tile, block_K, end)
        if not scores.are_plain:
            for i, j in T.Parallel(block_Q, block_K):
                score[i, j] = scores.changed(score[i, j], rows.place(i, start + j))
        hide(scores, rows, start, score, needs_mask, None if end is None else T.int32(tile * block_K - start))

        slack = 0 if scores.dropout else SLACK  # Dropout has its own use for the weights' range.
        highest = T.alloc_fragment((block_Q,), T.float32)
        T.reduce_max(score, highest, dim=1)
        for i in T.Parallel(block_Q):
            rise = (highest[i] - peak[i]) * factor
            decay[i] = T.exp2(-rise) if rise > slack else 1
            peak[i] = highest[i] if rise > slack else peak[i]
            self.mass[i] *= decay[i]
        for i, j in T.Parallel(block_Q, block_K):
            row_factor = factor if T.abs(peak[i] * factor) < LARGE_EXPONENT else self.exact_factor
            score[i, j] = T.exp2(score[i, j] * row_factor - peak[i] * row_factor)
        for i, j in T.Parallel(block_Q, block_K):
            self.weight[i, j] = scores.kept(score[i, j], rows.place(i, start + j), rows.heads)

    def add_weights(self):
        T.reduce_sum(self.score, self.mass, dim=1, clear=False)


def rescale(total, decay):
    for i, j in T.Parallel(*total.shape):
        if decay[i] != 1:
            total[i, j] *= decay[i]


def attend(scores, rows, q, loaders, steps, block_K, value_width, stages, entry=None, end=None):
    """Gives the weighted sum of the values, and each row's peak and sum of weights.

    The `loaders` take a tile's first key, and give its keys and its values. `entry` is that of a `BlockMask`.
    """
    keys_at, values_at = loaders
    softmax = Softmax(scores, rows, (q.shape[0], block_K), q.dtype)
    total = T.alloc_fragment((q.shape[0], value_width), T.float32)
    T.clear(total)
    for step in T.Pipelined(*steps, num_stages=stages):
        tile, needs_mask = entry(step) if entry else (step, True)
        start = start_of(tile, block_K, end)
        T.gemm(q, keys_at(start), softmax.score, transpose_B=True, clear_accum=True)
        softmax.weigh(tile, needs_mask, end)
        softmax.add_weights()
        rescale(total, softmax.decay)
        T.gemm(softmax.weight, values_at(start), total)
    return total, softmax.peak, softmax.mass


def normalizer(scores, head, peak, mass):
    """What a row's sum is multiplied by, and the logarithm of its sum of exponentials.

    A query that sees no key, or only scores of minus infinity, gives zeros, as in PyTorch.
    """
    level = peak * (scores.factor / LOG2E)
    if not scores.Sinks:
        return 1 / mass if mass != 0 else 0.0, level + T.log(mass)
    sink = T.float32(scores.Sinks[0][head])
    top = T.max(level, sink)
    whole = mass * T.exp(level - top) + T.exp(sink - top)
    return T.exp(level - top) / whole if whole != 0 else 0.0, top + T.log(whole)


class Splits:
    """With too few queries to fill the GPU, the keys are split too. Each part has its own maximum."""

    def __init__(self, splits, outer, rows, dim):
        self.Sums = T.alloc_global((splits, *outer, rows, dim), T.float32)
        self.Peaks = T.alloc_global((splits, *outer, rows), T.float32)
        self.Masses = T.alloc_global((splits, *outer, rows), T.float32)

    def store_sums(self, corner, total, column=0):
        T.copy(total, self.Sums[(*corner, column)])

    def store_rows(self, corner, peak, mass):
        T.copy(peak, self.Peaks[corner])
        T.copy(mass, self.Masses[corner])

    def merge(self, scores, head_of, store):
        """Calls `store(item, group, row, column, value, level)`. A row's head is `head_of(group, row)`."""
        splits, batch, groups, rows, dim = self.Sums.shape
        with T.Kernel(rows, groups, batch, threads=128) as (row, group, item):
            for j in T.Parallel(dim):
                places = [(split, item, group, row) for split in list(range(splits))]
                peaks = [self.Peaks[place] for place in places]
                highest = max(peaks)
                decays = [T.exp2((peak - highest) * scores.factor) for peak in peaks]
                pairs = list(zip(decays, places, strict=True))
                total = sum(decay * self.Sums[(*place, j)] for decay, place in pairs)
                mass = sum(decay * self.Masses[place] for decay, place in pairs)
                gain, level = normalizer(scores, head_of(group, row), highest, mass)
                store(item, group, row, j, total * gain, level)
