"""Random arrays, and the small NumPy references that many tests share."""

import numpy as np
from ml_dtypes import bfloat16

from harness import normal, random


def floats(*shape):
    return normal(*shape, dtype=np.float32)


def bfloats(*shape):
    return normal(*shape, dtype=bfloat16)


def uniform(low, high, *shape):
    return random().uniform(low, high, shape).astype(np.float32)


def shuffled(*shape):
    """Each index of the array once, in a random order."""
    return random().permutation(np.prod(shape)).reshape(shape).astype(np.int32)


def small_integers(*shape, dtype=np.float16):
    """Every type holds them, and float32 holds their products' sums."""
    return random().integers(-4, 5, shape).astype(dtype)


def read_only(array):
    array.flags.writeable = False
    return array


def wide(x):
    """In float64, in which references compute."""
    return np.asarray(x).astype(np.float64)


def softmax(x):
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)
