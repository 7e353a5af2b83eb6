"""Random numbers that are functions of a seed and a counter: Philox 4x32-10, of Salmon and others (2011)."""

import math

import tlc.language as T

MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = 0x9E3779B9, 0xBB67AE85


def halves(number):
    return T.uint32(T.uint64(number)), T.uint32(T.uint64(number) >> 32)


def philox(seed, counter, stream=0):
    key, words = halves(seed), (*halves(counter), *halves(stream))
    for _ in tuple(range(10)):
        low0, high0 = halves(T.uint64(words[0]) * T.uint64(MULTIPLIERS[0]))
        low1, high1 = halves(T.uint64(words[2]) * T.uint64(MULTIPLIERS[1]))
        words = high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0
        key = key[0] + T.uint32(KEY_STEPS[0]), key[1] + T.uint32(KEY_STEPS[1])
    return words


def fraction(word):
    return T.float32(word >> 8) * 2.0**-24


def randint(seed, counter, stream=0):
    return philox(seed, counter, stream)[0]


def rand(seed, counter, stream=0):
    return fraction(randint(seed, counter, stream))


def randn(seed, counter, stream=0):
    """The Box-Muller transform."""
    words = philox(seed, counter, stream)
    return T.sqrt(-2 * T.log(1 - fraction(words[0]))) * T.cos(math.tau * fraction(words[1]))
