"""Random numbers in a kernel, against Philox 4x32-10 in Python."""

import math

import numpy as np

from harness import assert_close, nans
from programs import launch


def philox(seed, counter, stream):
    key, words = divmod(seed, 2**32)[::-1], (*divmod(counter, 2**32)[::-1], *divmod(stream, 2**32)[::-1])
    for _ in range(10):
        (high0, low0), (high1, low1) = (
            divmod(0xD2511F53 * words[0], 2**32),
            divmod(0xCD9E8D57 * words[2], 2**32),
        )
        words = high1 ^ words[1] ^ key[0], low1, high0 ^ words[3] ^ key[1], low0
        key = (key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32
    return words


def test_the_reference_gives_the_known_answers_of_random123():
    assert philox(0, 0, 0) == (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)
    assert philox(*[2**64 - 1] * 3) == (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)


def test_random_numbers_by_element_and_by_thread(run):
    body = """
        t = T.get_thread_binding()
        for i in T.Parallel(32):
            element = block * 32 + i
            Y[0, element] = T.randint(2**40 + 3, element, stream=7)
            Y[1, element] = T.rand(seed, element)
            Y[2, element] = T.randn(seed, element)
            Y[3, element] = T.philox(seed, element + 2**32)[3]
        T.rng_init(seed, off=3)
        for k in T.serial(3):
            Y[4 + k, block * 32 + t] = T.rng_rand()
        Y[7, block * 32 + t] = T.rng_rand_float()
        Y[8, block * 32 + t] = T.rng_rand_float(bit=64)
        for k in T.serial(2):
            Y[9 + k, block * 32 + t] = T.rng_rand_float(dist="normal")
    """
    y = nans((11, 64), np.float64)
    launch(run, body, grid=2, threads=32, Y=y, seed=11)
    own = np.array([philox(11, i, 0) for i in range(64)]).T // 256 / 2**24
    stream = np.array(
        [[word for counter in range(3) for word in philox(11, counter, t)] for t in range(64)]
    ).T
    uniform = (stream + 0.5) / 2**32
    radius, angle = np.sqrt(-2 * np.log(uniform[8])), math.tau * uniform[9]
    assert_close(y[0], [philox(2**40 + 3, i, 7)[0] for i in range(64)], 0)
    assert_close(y[1], own[0], 0)
    assert_close(y[2], np.sqrt(-2 * np.log(1 - own[0])) * np.cos(math.tau * own[1]), 1e-5)
    assert_close(y[3], [philox(11, i + 2**32, 0)[3] for i in range(64)], 0)
    assert_close(y[4:7], stream[3:6], 0)
    assert_close(y[7:], [*uniform[6:8], radius * np.sin(angle), radius * np.cos(angle)], 1e-5)
