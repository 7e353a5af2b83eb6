"""Flash attention's loop for wide keys that are the values too, with a role for each half of the values.

The sums fill two warpgroups' registers. If both found scores, each would have half of a tile's keys, and so
narrow a product is bound by shared memory. Here one finds them all, and passes its weights to the other.
"""

import tlc.language as T

from .flash import Softmax, rescale, start_of


def attend_in_roles(scores, locate, loaders, shape, dtype, finish_rows, store_columns):
    """The functions are `paged_attention`'s. `locate()` gives the rows, the steps and the number of keys."""
    load_queries, load_keys = loaders
    block_Q, block_K, width, value_width = shape
    half = value_width // 2
    # Each part of the channels has its own ring, so that it is loaded again as soon as it has been read.
    parts = [(value_width, width - value_width)] * (width > value_width) + [(0, half), (half, half)]
    qs, ks = [[T.alloc_shared((rows, size), dtype) for _, size in parts] for rows in (block_Q, block_K)]
    weights = T.alloc_shared((block_Q, block_K), dtype)
    decays, gains = [T.alloc_shared((block_Q,), T.float32) for _ in "ab"]
    q_ring, k_rings = T.alloc_ring(*qs, slots=1), [T.alloc_ring(k, slots=2) for k in ks]
    weight_ring, gain_ring = T.alloc_ring(weights, decays, slots=1), T.alloc_ring(gains, slots=1)

    with T.role(threads=128):
        rows, steps, end = locate()
        softmax = Softmax(scores, rows, (block_Q, block_K), dtype)
        first_half = T.alloc_fragment((block_Q, half), T.float32)
        T.clear(first_half)
        T.ring_wait(q_ring)
        for step in range(*steps):
            for n in list(range(len(parts))):
                T.ring_wait(k_rings[n])
                T.gemm(qs[n], ks[n], softmax.score, transpose_B=True, clear_accum=n == 0)
            for ring in [*k_rings[:-2], k_rings[-1]]:
                T.ring_release(ring)
            softmax.weigh(step, end=end)
            rescale(first_half, softmax.decay)
            T.gemm(softmax.weight, ks[-2], first_half)
            with T.produce(weight_ring):
                T.copy(softmax.weight, weights)
                T.copy(softmax.decay, decays)
            softmax.add_weights()
            T.ring_release(k_rings[-2])
        gain = finish_rows(softmax.peak, softmax.mass)
        with T.produce(gain_ring):
            T.copy(gain, gains)
        store_columns(first_half, gain, 0)

    with T.role(threads=128):
        second_half = T.alloc_fragment((block_Q, half), T.float32)
        factors = T.alloc_fragment((block_Q,), T.float32)
        T.clear(second_half)
        for _ in range(*locate()[1]):
            T.ring_wait(k_rings[-1])
            T.ring_wait(weight_ring)
            T.copy(decays, factors)
            rescale(second_half, factors)
            T.gemm(weights, ks[-1], second_half)
            T.ring_release(k_rings[-1])
            T.ring_release(weight_ring)
        T.ring_wait(gain_ring)
        T.copy(gains, factors)
        store_columns(second_half, factors, half)

    with T.producer():
        _, steps, end = locate()
        with T.produce(q_ring):
            for q, (column, _) in list(zip(qs, parts, strict=True)):
                load_queries(q, column)
        for step in range(*steps):
            for ring, k, (column, _) in list(zip(k_rings, ks, parts, strict=True)):
                with T.produce(ring):
                    load_keys(k, start_of(step, block_K, end), column)
