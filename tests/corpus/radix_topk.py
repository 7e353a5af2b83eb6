"""The places of each row's k largest values, in any order, in TileLang's own words.

Four passes each settle one byte of the k-th largest key, from a histogram of the keys that still match it.
"""

import tilelang
import tilelang.language as T

BINS = 256


@tilelang.jit(out_idx=[1])
def radix_topk(rows, length, k, threads=1024):
    @T.macro
    def key_of(value):
        """An unsigned integer that is ordered as the float is."""
        bits = T.reinterpret(value, T.uint32)
        return T.if_then_else(bits >> 31 == 0, bits | T.uint32(1 << 31), ~bits)

    @T.prim_func
    def main(X: T.Tensor((rows, length), T.float32), Places: T.Tensor((rows, k), T.int32)):
        with T.Kernel(rows, threads=threads) as row:
            counts = T.alloc_shared((BINS,), T.int32)
            verdict = T.alloc_shared((2,), T.int32)
            filled = T.alloc_shared((2,), T.int32)
            prefix = T.alloc_var(T.uint32)
            wanted = T.alloc_var(T.int32)
            above = T.alloc_var(T.int32)
            thread = T.get_thread_binding()

            prefix = T.uint32(0)
            wanted = k
            for turn in T.serial(4):
                shift = T.uint32(24 - 8 * turn)
                T.clear(counts)
                T.sync_threads()
                for step in T.serial(T.ceildiv(length, threads)):
                    if step * threads + thread < length:
                        digits = key_of(X[row, step * threads + thread]) >> shift
                        if digits >> 8 == prefix:
                            T.atomic_add(counts[T.int32(digits & 255)], 1)
                T.sync_threads()
                # Each lane of one warp takes eight bins, the highest first.
                if thread < 32:
                    above = 0
                    for j in T.unroll(8):
                        above += counts[BINS - 1 - thread * 8 - j]
                    own = above
                    for doubling in T.unroll(5):
                        before = T.shfl_up(above, 1 << doubling)
                        above += T.if_then_else(thread >= 1 << doubling, before, 0)
                    above -= own
                    for j in T.unroll(8):
                        count = counts[BINS - 1 - thread * 8 - j]
                        if above < wanted and wanted <= above + count:
                            verdict[0] = BINS - 1 - thread * 8 - j
                            verdict[1] = wanted - above
                        above += count
                T.sync_threads()
                prefix = prefix << 8 | T.uint32(verdict[0])
                wanted = verdict[1]

            T.clear(filled)
            T.sync_threads()
            for step in T.serial(T.ceildiv(length, threads)):
                place = step * threads + thread
                if place < length:
                    key = key_of(X[row, place])
                    if key >= prefix:
                        ties = T.int32(key == prefix)
                        number = T.atomic_add(filled[ties], 1, return_prev=True)
                        if ties == 0 or number < wanted:
                            Places[row, number + ties * (k - wanted)] = place

    return main
