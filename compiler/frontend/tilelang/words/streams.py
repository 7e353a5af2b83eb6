"""A stream of random numbers for each thread, as cuRAND's Philox generator gives it."""

import math

import tlc.language as T


def flat_index(indices, extents):
    flat = 0
    for index, extent in zip(reversed(indices), reversed(extents), strict=True):
        flat = flat * extent + index
    return flat


class Stream:
    def __init__(self, seed, sequence, offset):
        if sequence is None:
            indices = *T.get_thread_bindings(), *T.get_block_bindings()
            sequence = flat_index(indices, (*T.get_thread_extents(), *T.get_block_extents()))
        self.seed, self.sequence = T.uint64(seed), T.uint64(sequence)
        self.position = T.alloc_var(T.uint64, offset)
        self.words = [T.alloc_var(T.uint32, word) for word in self.block()]
        # Normal numbers come in pairs. The second waits here, and NaN says that none does.
        self.spare = {bits: [T.alloc_var(f"float{bits}", math.nan)] for bits in (32, 64)}

    def block(self):
        return T.philox(self.seed, self.position >> 2, self.sequence)

    def word(self):
        low, high = self.position & 1, self.position & 2
        words = self.words
        word = (words[3] if low else words[2]) if high else (words[1] if low else words[0])
        self.position += 1
        if self.position & 3 == 0:
            words[0], words[1], words[2], words[3] = self.block()
        return word

    def uniform(self, bits):
        """From just above 0, up to and including 1."""
        if bits == 64:
            return (T.float64(self.word()) + 1) * 2.0**-32
        return T.float32(self.word()) * 2.0**-32 + 2.0**-33

    def fine(self, bits):
        if bits == 32:
            return self.uniform(32)
        return (T.float64(T.uint64(self.word()) ^ T.uint64(self.word()) << 21) + 0.5) * 2.0**-53

    def normal(self, bits):
        spare = self.spare[bits]
        result = T.alloc_var(f"float{bits}", spare[0])
        spare[0] = math.nan
        if T.isnan(result):
            radius, angle = T.sqrt(-2 * T.log(self.fine(bits))), math.tau * self.fine(bits)
            result, spare[0] = radius * T.sin(angle), radius * T.cos(angle)
        return result
