"""2:4 sparsity: the metadata's format, T.gemm_sp, and the shipped kernels."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import tlc
from arrays import wide
from harness import assert_close, random
from programs import launch, messages, whole

SPARSE_TARGETS = ["sm_89", "sm_90a"]
DENSE_TARGETS = ["sm_75", "gfx1100", "gfx942"]


pytestmark = pytest.mark.usefixtures("sanitized")


def pack(nibbles, word):
    padded = np.pad(nibbles, [(0, 0), (0, -nibbles.shape[1] % (2 * np.dtype(word).itemsize))])
    return np.ascontiguousarray(padded[:, 0::2] | padded[:, 1::2] << 4, np.uint8).view(word)


def sparse(m, k, dtype, word=np.int16):
    """A dense matrix, with its values and metadata."""
    group = 2 if np.dtype(dtype).itemsize == 4 else 4
    places = np.sort(random().random((m, k // group, group)).argsort()[..., : group // 2])
    values, dense = whole(*places.shape, dtype=dtype), np.zeros((m, k // group, group), dtype)
    np.put_along_axis(dense, places, values, -1)
    nibbles = places[..., 0] | places[..., 1] << 2 if group == 4 else np.where(places[..., 0], 0b1110, 0b0100)
    return dense.reshape(m, k), values.reshape(m, -1), pack(nibbles, word)


def product(
    run, dtype, shape=(64, 32, 128), word=np.int16, spaces="shared shared", transposes=(0, 0, 1), **options
):
    m, n, k = shape
    dense, values, metadata = sparse(m, k, dtype, word)
    b, c = whole(k, n, dtype=dtype), whole(m, n, dtype=np.int32 if dtype == np.int8 else np.float32)
    want = c + wide(dense) @ wide(b)
    operands = zip("AEB", (values, metadata, b), transposes, strict=True)
    stored = {name: np.ascontiguousarray(x.T if flip else x) for name, x, flip in operands}
    a_space, e_space = spaces.split()
    body = f"""
        a = T.alloc_{a_space}(A.shape, A.dtype)
        e = T.alloc_{e_space}(E.shape, E.dtype)
        b = T.alloc_shared(B.shape, B.dtype)
        c = T.alloc_fragment(C.shape, C.dtype)
        T.copy(A, a)
        T.copy(E, e)
        T.copy(B, b)
        T.copy(C, c)
        T.gemm_sp(a, e, b, c, *{transposes})
        T.copy(c, C)
    """
    launch(run, body, C=c, **stored, **options)
    assert_close(c, want, 0)


@pytest.mark.parametrize(("target", "family"), [("sm_89", "mma"), ("sm_90a", "mma"), ("sm_90a", "wgmma")])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.int8, float8_e4m3fn])
def test_each_type_reaches_the_sparse_instruction(run, family, dtype):
    product(run, dtype, prefer=family)
    assert f"runs as {family}.sp" in messages(run)


@pytest.mark.parametrize("target", DENSE_TARGETS)
@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_other_targets_expand(run, dtype):
    product(run, dtype)
    assert "multiplied densely" in messages(run)


def test_of_32_bit_values_one_in_two_is_kept(run):
    product(run, np.float32, shape=(32, 16, 26))


@pytest.mark.parametrize("target", [*SPARSE_TARGETS, "gfx942"])
@pytest.mark.parametrize("dtype", [np.float16, np.int8])
@pytest.mark.parametrize(
    "variation",
    [
        {"transposes": (1, 0, 0), "word": np.uint8},
        {"transposes": (0, 1, 0), "word": np.int32},
        {"spaces": "fragment shared", "word": np.int64},
        {"spaces": "shared fragment", "transposes": (1, 1, 1)},
        {"shape": (128, 24, 64), "threads": 256},
        {"shape": (19, 13, 44)},
    ],
    ids=str,
)
def test_words_transposes_spaces_and_shapes(run, dtype, variation):
    product(run, dtype, **variation)


def test_the_format(run):
    a = np.array([[1, 0, 0, 2, 0, 3, 4, 0, 0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 6]], np.float16)
    values, metadata = run.call(tlc.ops.sparse_compress, a)
    assert values.tolist() == [[1, 2, 3, 4, 0, 5, 0, 0, 0, 6]]
    assert metadata.dtype == np.int16
    assert metadata.view(np.uint16).tolist() == [[0x4C9C, 0x4448]]


@pytest.mark.parametrize(("dtype", "word"), [(bfloat16, np.int16), (np.int8, np.int32)])
def test_compress_loses_nothing_and_orders_the_places(run, dtype, word):
    dense = sparse(21, 1100, dtype)[0]
    values, metadata = run.call(tlc.ops.sparse_compress, dense)
    assert metadata.dtype == word
    places = (metadata.view(np.uint8)[..., None] >> np.arange(0, 8, 2) & 3).reshape(21, -1, 2)
    assert (places[..., 0] < places[..., 1]).all()
    expanded = np.zeros((21, 275, 4), dtype)
    np.put_along_axis(expanded, places[:, :275], values.reshape(21, 275, 2), -1)
    assert_close(expanded.reshape(dense.shape), dense, 0)


def test_a_matrix_that_is_not_sparse_is_refused_at_its_first_fault(run):
    dense = sparse(40, 600, np.float16)[0]
    dense[33, :4] = 1
    dense[17, 592:] = [1, 0, np.nan, 1, 1, 1, 1, 1]
    with pytest.raises(tlc.Error, match="not 2:4 sparse: at row 17, column 592"):
        run.call(tlc.ops.sparse_compress, dense)


@pytest.mark.parametrize("target", SPARSE_TARGETS + DENSE_TARGETS)
@pytest.mark.parametrize(
    ("dtype", "m", "n", "k", "transpose_b"),
    [(np.float16, 136, 40, 384, True), (bfloat16, 5, 7, 131, False), (np.int8, 70, 24, 512, True)],
)
def test_sparse_matmul(run, dtype, m, n, k, transpose_b):
    a, b = sparse(m, k + -k % 4, dtype)[0][:, :k], whole(k, n, dtype=dtype)
    stored = np.ascontiguousarray(b.T) if transpose_b else b
    c = run.call(
        tlc.ops.sparse_matmul, *run.call(tlc.ops.sparse_compress, a), stored, transpose_b=transpose_b
    )
    assert c.dtype == (np.int32 if dtype == np.int8 else dtype)
    assert_close(c, (wide(a) @ wide(b)).astype(c.dtype), 0)


@pytest.mark.parametrize(("m", "k"), [(0, 8), (8, 0)])
def test_empty_matrices(run, m, k):
    compressed = run.call(tlc.ops.sparse_compress, np.zeros((m, k), np.float16))
    assert_close(
        run.call(tlc.ops.sparse_matmul, *compressed, np.ones((k, 8), np.float16)), np.zeros((m, 8)), 0
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda values, metadata, b: (values, metadata, b[:24]),
            "needs 12 values a row for an inner size of 24",
        ),
        (
            lambda values, metadata, b: (values, metadata[:, :1], b),
            r"metadata must be int16 of shape \(8, 2\)",
        ),
        (lambda values, metadata, b: (values, metadata.astype(np.int32), b), "metadata must be int16"),
        (lambda values, metadata, b: (values, metadata, b.astype(bfloat16)), "b is bfloat16"),
        (lambda values, metadata, b: (values, metadata, b[0]), "needs matrices"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(tlc.Error, match=message):
        tlc.ops.sparse_matmul(*change(*sparse(8, 32, np.float16)[1:], np.ones((32, 8), np.float16)))


@pytest.mark.parametrize("order", [1, -1])
def test_a_buffer_that_a_dense_product_reads_the_other_way(run, order):
    """Two groups each take 16 of its columns there, and the sparse instruction needs all 32 in one atom."""
    dense, values, metadata = sparse(64, 32, np.float16)
    x, b, c = whole(64, 32, dtype=np.float16), whole(32, 32, dtype=np.float16), whole(2, 64, 32)
    products = [
        "T.gemm(x, b, first, clear_accum=True)",
        "T.gemm_sp(a, e, b, second, transpose_B=True, clear_accum=True)",
    ]
    body = f"""
        a, e, b, x = (T.alloc_shared(tensor.shape, tensor.dtype) for tensor in (A, E, B, X))
        first, second = T.alloc_fragment((64, 32), T.float32), T.alloc_fragment((64, 32), T.float32)
        for tensor, tile in zip((A, E, B, X), (a, e, b, x)):
            T.copy(tensor, tile)
        {"; ".join(products[::order])}
        T.copy(first, C[0, :, :])
        T.copy(second, C[1, :, :])
    """
    launch(run, body, threads=256, A=values, E=metadata, B=b, X=x, C=c)
    assert_close(c, [wide(x) @ wide(b), wide(dense) @ wide(b).T], 0)
