"""Decoding over a cache in pages, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

import tlc
from attention_oracle import Oracle, visible
from harness import assert_close, nans, normal, random

pytestmark = pytest.mark.usefixtures("sanitized")


def paged(lengths, page, *caches):
    """Scatters [batch, keys, heads, dim] over pages. All else is NaN, and a table ends in bad numbers."""
    width = tlc.cdiv(max(lengths), page) + 1
    table = random().permutation(len(lengths) * width).reshape(-1, width).astype(np.int32)
    pools = [nans((table.size, page, *cache.shape[2:]), cache.dtype) for cache in caches]
    for item, length in enumerate(lengths):
        keys = np.arange(length)
        for pool, cache in zip(pools, caches, strict=True):
            pool[table[item, keys // page], keys % page] = cache[item, :length]
        table[item, tlc.cdiv(length, page) :] = -(2**31)
    return *pools, table, np.array(lengths, np.int32)


def expected(q, k, v, lengths, window=(None, None), **options):
    seen = np.zeros((len(lengths), 1, q.shape[1], k.shape[1]), bool)
    for item, length in enumerate(lengths):
        seen[item, 0, :, :length] = visible(q.shape[1], length, "bottom_right", window)
    oracle = Oracle(*(x.swapaxes(1, 2) for x in (q, k, v)), seen=seen, **options)
    return oracle.result.swapaxes(1, 2), oracle.lse.swapaxes(1, 2)


@pytest.mark.parametrize("target", ["sm_90a", "sm_80", "gfx942", "gfx1100"])
@pytest.mark.parametrize(("page", "lengths"), [(16, [600, 0, 33]), (7, [100, 1])])
def test_one_query_of_each_sequence(run, page, lengths):
    q, (k, v) = normal(len(lengths), 8, 64), normal(2, len(lengths), max(lengths), 2, 64)
    result = run.call(tlc.ops.paged_attention, q, *paged(lengths, page, k, v))
    assert_close(result, expected(q[:, None], k, v, lengths)[0][:, 0], 2e-3)


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize(("queries", "splits"), [(3, 2), (19, 1)])
def test_several_queries_with_a_window_a_cap_and_sinks(run, queries, splits):
    lengths, options = [300, 2], {"window": (100, 0), "softcap": 4, "sinks": normal(8)}
    q, k, v = normal(2, queries, 8, 72), normal(2, 300, 2, 72), normal(2, 300, 2, 40)
    got = run.call(
        tlc.ops.paged_attention, q, *paged(lengths, 128, k, v), return_lse=True, splits=splits, **options
    )
    for value, want in zip(got, expected(q, k, v, lengths, **options), strict=True):
        assert_close(value, want, 2e-3)


@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_a_cache_of_8_bit_floats(run):
    lengths, q, (k, v) = (
        [150, 70],
        normal(2, 1, 4, 128),
        normal(2, 2, 150, 1, 128, dtype=ml_dtypes.float8_e4m3fn),
    )
    result = run.call(tlc.ops.paged_attention, q, *paged(lengths, 32, k, v), k_scale=0.5, v_scale=3.0)
    assert_close(result, expected(q, k.astype(float) / 2, v.astype(float) * 3, lengths)[0], 2e-3)


@pytest.mark.parametrize(("target", "heads"), [("sm_90a", 64), ("sm_90a", 16), ("sm_86", 16), ("gfx942", 16)])
def test_latent_attention(run, heads):
    lengths, q, cache = [130, 5], normal(2, heads, 576), normal(2, 130, 1, 576)
    pages, table, counts = paged(lengths, 64, cache)
    result = run.call(tlc.ops.mla_decode, q, pages[:, :, 0], table, counts, scale=0.05)
    assert_close(result, expected(q[:, None], cache, cache[..., :512], lengths, scale=0.05)[0][:, 0], 2e-3)


@pytest.mark.parametrize("target", ["sm_90a"])
@pytest.mark.parametrize(("dim", "page", "splits"), [(576, 128, 1), (512, 64, 2)])
def test_latent_attention_by_roles(run, dim, page, splits):
    lengths, options = [200, 0, 64], {"scale": 0.3, "window": (150, 0)}
    q, cache = normal(3, 2, 64, dim), normal(3, 200, 1, dim)
    pages, table, counts = paged(lengths, page, cache)
    got = run.call(
        tlc.ops.mla_decode, q, pages[:, :, 0], table, counts, return_lse=True, splits=splits, **options
    )
    for value, want in zip(got, expected(q, cache, cache[..., :512], lengths, **options), strict=True):
        assert_close(value, want, 2e-3)


@pytest.mark.parametrize("page", [4, 64])
def test_a_bad_page_or_length_reads_zeros(page):
    q, pages = normal(2, 1, 32), np.ones((2, page, 1, 32), np.float16)
    result = tlc.ops.paged_attention(
        q * 0, pages, pages, np.array([[1, 9], [-1, 2**40]]), np.array([2**40, 2 * page])
    )
    assert_close(result, np.broadcast_to([[[0.5]], [[0]]], q.shape), 0)
