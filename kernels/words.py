"""Decoding a word at a time, for products of a few tokens, whose speed is that of reading the weights.

Four threads share a row of a matrix instruction's operand, and take registers of 2 or 4 neighbouring columns
in turn. A shift and a mask turn a word of codes into such a register, but of codes that are no neighbours.
That does no harm if the tokens' columns are in the same order.
"""

import tlc.language as T


def run_of(code_type):
    """How many codes four words hold."""
    return 128 // code_type.bits


def locate(k, code_type, dtype):
    """The word, and the bit in it, of the code that becomes column k of an operand of `dtype`."""
    lanes, run = 32 // dtype.bits, run_of(code_type)
    return k // run * 4 + k // lanes % 4, k % lanes * dtype.bits + k % run // (4 * lanes) * code_type.bits


def source_column(k, code_type, dtype):
    word, bit = locate(k, code_type, dtype)
    return (word * 32 + bit) // code_type.bits


def codes_tensor(N, K, code_type, as_words):
    return ((N, T.ceildiv(K * code_type.bits, 32)), T.int32) if as_words else ((N, K), code_type)


def decoded(tile, i, k, code_type, dtype, decode):
    """Column k of row i of an operand of `dtype`, from a tile of words.

    `decode(word, bit)` gives a register, from the codes that lie so many bits into each of its elements.
    """
    word, bit = locate(k, code_type, dtype)
    register = T.alloc_local((1,), T.uint32)
    register[0] = decode(T.uint32(tile[i, word]), T.uint32(bit % dtype.bits))
    return T.view(register, (32 // dtype.bits,), dtype)[bit // dtype.bits]


def decode_words(tile, first, weights, code_type, decode):
    """Fills a fragment from column `first` on."""
    for i, j in T.Parallel(*weights.shape):
        weights[i, j] = decoded(tile, i, first + j, code_type, weights.dtype, decode)
