"""What a call of attention asks of its scores. The forward and backward kernels share it.

A score is scaled, capped, given its bias and passed to the user's function, in that order. Then it is hidden
unless its key lies in the query's window, and the user's mask allows it.
"""

import math
from dataclasses import dataclass

import tlc.language as T

from .sequences import KEYS, QUERIES

LOG2E = math.log2(math.e)
LARGEST_BIAS = 2.0**126  # Masks are often the lowest float32, which must stay finite as an exponent of two.


@dataclass
class Scores:
    scale: object
    Bias: tuple = ()  # This and the next two hold one operand, or none.
    Sinks: tuple = ()
    Seed: tuple = ()
    Extras: tuple = ()
    score: object = None
    mask: object = None
    is_scale_ordinary: bool = True  # It is positive, and far from the ends of float32.
    left: int = None  # A query sees so many keys before its own, and `right` after. None is all of them.
    right: int = None
    ends_meet: bool = False  # The last query's own key is the last, and not the first query's the first.
    softcap: float = None
    bias_repeats: tuple = ()  # For each of batch, head, query and key.
    dropout: float = 0.0

    @property
    def are_plain(self):
        """Then the scale keeps their order, so it can wait and share one multiply-add with the maximum."""
        return self.is_scale_ordinary and not (self.softcap or self.Bias or self.score)

    @property
    def factor(self):
        """From what `changed` gives, or a plain score, to an exponent of two."""
        return LOG2E * self.scale if self.are_plain else LOG2E

    def window(self, sequence, query):
        """The first key that it sees, and the one after the last. The first may be negative."""
        keys = sequence.lengths[KEYS]
        own = query + keys - sequence.lengths[QUERIES] if self.ends_meet else query
        return 0 if self.left is None else own - self.left, keys if self.right is None else T.min(
            own + self.right + 1, keys
        )

    def viewers(self, sequence, key):
        """The same of the queries that see a key."""
        queries = sequence.lengths[QUERIES]
        own = key + queries - sequence.lengths[KEYS] if self.ends_meet else key
        return 0 if self.right is None else own - self.right, queries if self.left is None else T.min(
            own + self.left + 1, queries
        )

    def capped(self, product):
        return (
            self.softcap * T.tanh(product * (self.scale / self.softcap))
            if self.softcap
            else product * self.scale
        )

    def slope_of_cap(self, capped):
        return 1 - capped * capped * (1 / self.softcap**2) if self.softcap else 1

    def bias_place(self, place):
        return tuple(0 if repeats else at for at, repeats in list(zip(place, self.bias_repeats, strict=True)))

    def biased(self, capped, place):
        if not self.Bias:
            return capped
        bias = self.Bias[0][self.bias_place(place)]
        if self.Bias[0].dtype == T.bool:
            return capped if bias else -math.inf
        bias = T.float32(bias)
        return capped + (T.clamp(bias, -LARGEST_BIAS, LARGEST_BIAS) if T.isfinite(bias) else bias)

    def passed(self, biased, place):
        return T.float32(self.score(biased, *place, *self.Extras)) if self.score else biased

    def changed(self, product, place):
        """`place` is the batch, head, query and key."""
        return self.passed(self.biased(self.capped(product), place), place)

    def allows(self, place):
        return self.mask(*place, *self.Extras)

    def kept(self, value, place, heads):
        """After dropout. Four weights that are 8 apart lie in one thread, which draws for them at once."""
        if not self.dropout:
            return value
        item, head, query, key = place
        seed = self.Seed[0][()] if hasattr(self.Seed[0], "shape") else self.Seed[0]
        down, across = query // 8 % 2, key // 8 % 2
        a, b, c, d = T.philox(seed, (query - 8 * down) * 2**32 + key - 8 * across, item * heads + head)
        drawn = (d if across == 1 else c) if down == 1 else (b if across == 1 else a)
        return value * (1 / (1 - self.dropout)) if drawn >= T.uint32(int(self.dropout * 2**32)) else 0.0
