"""The kernels of tests/corpus, which are written as users write them, against NumPy in float64."""

import itertools

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn

import tlc
from arrays import bfloats, shuffled, softmax, uniform
from harness import ROOT, assert_close, normal, random
from kernel_files import corpus

# Tolerances for a result that is rounded once, and for one whose operands were also rounded on the way.
F16, BF16 = 1e-3, 4e-3
F16_CHAINED, BF16_CHAINED = 3e-3, 2e-2
F32_SUMS = 1e-4  # Tensor cores truncate as they add.


def needs_shared_memory(target, kibibytes):
    if next(one for one in tlc.targets() if one.name == target).shared_bytes_per_block < 1024 * kibibytes:
        pytest.skip(f"its tiles need {kibibytes} KiB of shared memory")


@pytest.fixture
def launch(run):
    """Runs a kernel of the corpus under the sanitizer."""

    def launch(name, *arguments, **defines):
        return run(corpus(name), *arguments, defines=defines, sanitize=True)

    return launch


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def attention(q, k, v, seen=True, scale=None):
    q, k, v = wide(q, k, v)
    return softmax(np.where(seen, q @ k.mT * (scale or q.shape[-1] ** -0.5), -np.inf)) @ v


@pytest.mark.parametrize("atomic", [True, False])
def test_attention_backward(launch, target, atomic):
    needs_shared_memory(target, 113 * atomic)
    length, dim = 200, 128
    narrow = [bfloats(1, 1, length, dim) for _ in range(4)]
    q, k, v, do = wide(*narrow)
    scores = np.where(np.tri(length), q @ k.mT * dim**-0.5, -np.inf)
    p, lse = softmax(scores), np.logaddexp.reduce(scores, -1).astype(np.float32)
    o = (p @ v).astype(bfloat16)
    ds = p * (do @ v.mT - (do * o.astype(np.float64)).sum(-1, keepdims=True)) * dim**-0.5

    got = launch("attention_backward", *narrow[:3], o, narrow[3], lse, atomic=atomic)
    for gradient, want in zip(got, (ds @ k, ds.mT @ q, p.mT @ do), strict=True):
        assert_close(gradient, want, 2 * BF16_CHAINED)  # The first rows are several times the RMS.


@pytest.mark.parametrize("dim", [64, 128])
def test_large_tile_attention(launch, dim):
    q, k, v = normal(3, 1, 300, dim)
    assert_close(launch("large_tile_attention", q, k, v), attention(q, k, v), F16_CHAINED)


@pytest.mark.parametrize("listed", [False, True])
def test_block_sparse_attention(launch, listed):
    q, k, v = normal(3, 1, 300, 64)
    flags = np.int32([[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [1, 0, 1, 0, 0], [1, 1, 1, 1, 0], [0, 1, 1, 0, 1]])
    blocks = np.argsort(-flags).astype(np.int32) if listed else flags
    counts = flags.sum(1, dtype=np.int32)
    out = launch("block_sparse_attention", q, k, v, blocks[None], counts[None], listed=listed)
    seen = np.tril(np.kron(flags, np.ones((64, 64))))[:300, :300]
    assert_close(out, attention(q, k, v, seen), F16_CHAINED)


def test_linear_attention(launch):
    (q, k, v), out = normal(3, 1, 200, 128), np.zeros((1, 200, 128), np.float32)
    launch("linear_attention", q, k, v, out)
    q, k, v = wide(q, k, v)
    assert_close(out, np.tril(q @ k.mT) @ v, F16_CHAINED)


def test_mla_staged_output(launch, target):
    needs_shared_memory(target, 154)
    q, kv = normal(1, 64, 576), normal(1, 150, 576)
    parts = [part.copy() for x in (q, kv) for part in np.split(x, [512], -1)]
    assert_close(launch("mla_staged_output", *parts), attention(q, kv, kv[..., :512]), F16_CHAINED)


def test_mla_decode(launch, target):
    needs_shared_memory(target, 153)
    q, cache, table, lengths = bfloats(2, 64, 576), bfloats(6, 64, 576), shuffled(2, 3), np.int32([150, 64])
    out = launch("mla_decode", q, cache, table, lengths)
    for b, length in enumerate(lengths):
        kv = cache[table[b]].reshape(-1, 576)[:length]
        assert_close(out[b], attention(q[b], kv, kv[:, :512], scale=192**-0.5), BF16_CHAINED)


@pytest.mark.parametrize(("page", "load"), [(16, "pages"), (64, "pages"), (16, "gather")])
def test_paged_decode(launch, page, load):
    table, lengths = shuffled(2, 384 // page), np.int32([330, 50])
    q, k, v = bfloats(2, 8, 128), bfloats(table.size, page, 2, 128), bfloats(table.size, page, 2, 128)
    out = launch("paged_decode", q, k, v, table, lengths, load=load, splits=2)
    for b, length in enumerate(lengths):
        keys, values = (x[table[b]].reshape(-1, 2, 128)[:length].swapaxes(0, 1) for x in (k, v))
        assert_close(out[b], attention(q[b].reshape(2, 4, 128), keys, values).reshape(8, 128), BF16_CHAINED)


def test_varlen_window(launch):
    starts, window = np.int32([0, 300, 301, 371]), 100
    q, k, v = (bfloats(371, heads, 128) for heads in (2, 1, 1))
    out = launch("varlen_window", q, k, v, starts, 300, window=window)
    for begin, end in itertools.pairwise(starts):
        seen = np.tri(end - begin) - np.tri(end - begin, k=-window)
        want = attention(*(x[begin:end].swapaxes(0, 1) for x in (q, k, v)), seen)
        assert_close(out[begin:end], want.swapaxes(0, 1), BF16_CHAINED)


def test_moe_swiglu(launch):
    x, w = bfloats(150, 320), (normal(3, 2, 128, 320) * 320**-0.5).astype(bfloat16)
    tokens = random().integers(150, size=230, dtype=np.int32)
    tiles = np.int32([[0, 0, 128], [0, 128, 170], [2, 170, 230]])
    y = launch("moe_swiglu", x, w, tokens, tiles)
    x, w = wide(x, w)
    for expert, first, end in tiles:
        gate, up = x[tokens[first:end]] @ w[expert].mT
        assert_close(y[first:end], gate / (1 + np.exp(-gate)) * up, BF16)


def test_fp8_blockscaled(launch):
    a, b = normal(200, 640, dtype=float8_e4m3fn), normal(256, 640, dtype=float8_e4m3fn)
    scale_a, scale_b = uniform(0.5, 1.5, 5, 200), uniform(0.5, 1.5, 2, 5)
    c = launch("fp8_blockscaled", a, b, scale_a, scale_b)
    a, b = wide(a, b)
    assert_close(c, a * scale_a.T.repeat(128, 1) @ (b * np.kron(scale_b, np.ones((128, 128)))).T, 2 * BF16)


def test_fp8_promoted(launch):
    a, b = normal(200, 448, dtype=float8_e4m3fn), normal(136, 448, dtype=float8_e4m3fn)
    assert_close(launch("fp8_promoted", a, b), np.matmul(*wide(a, b.T)), 2 * BF16)


def test_fp8_indexer(launch):
    q, k = normal(6, 32, 128, dtype=float8_e4m3fn), normal(500, 128, dtype=float8_e4m3fn)
    scales, weights = uniform(0.5, 1.5, 500), uniform(0, 1, 6, 32)
    scores = launch("fp8_indexer", q.reshape(-1, 128), k, scales, weights)
    want = np.einsum("ths,th,s->ts", np.matmul(*wide(q, k.T)).clip(0), weights, scales)
    assert_close(scores, want, 1e-3)  # Hopper sums fp8 products in about 14 bits.


def test_decoded_weights(launch):
    x, codes = normal(100, 512), random().integers(16, size=(200, 512), dtype=np.uint8)
    scales = uniform(0.5, 1.5, 200, 4).astype(np.float16)
    y = launch("decoded_weights", x, codes[:, ::2] | codes[:, 1::2] << 4, scales)
    w = ((codes - 8.0) * scales.repeat(128, 1)).astype(np.float16)
    assert_close(y, np.matmul(*wide(x, w.T)), F16)


# Of stream-K's 24 steps, three blocks take a whole tile and a part, or two parts; some of 30 take none.
@pytest.mark.parametrize(
    ("name", "defines"),
    [("split_k", {"splits": 2}), ("stream_k", {"blocks": 3}), ("stream_k", {"blocks": 30})],
)
def test_shared_sums(launch, name, defines):
    a, b, c = normal(200, 328), normal(328, 136), np.zeros((200, 136), np.float32)
    launch(name, a, b, c, **defines)
    assert_close(c, np.matmul(*wide(a, b)), F32_SUMS)


def test_chunk_states(launch):
    k, v, g = normal(1, 256, 128), normal(1, 256, 96), uniform(-0.05, 0, 256)
    states, last = launch("chunk_states", k, v, g.reshape(4, 64).cumsum(1).reshape(1, 256))
    want = [np.zeros((128, 96))]
    for key, value, decay in zip(*wide(k[0], v[0], g), strict=True):
        want.append(np.exp(decay) * want[-1] + np.outer(key, value))
    assert_close(states[0], want[:-1:64], F16_CHAINED)
    assert_close(last[0], want[-1], F16_CHAINED)


def mamba(x, dt, a, b, c, d):
    """One sequence. `x` and `dt` are [length, channels], and `a` is [channels, size]."""
    state, rows = 0, []
    for value, pace, into, out_of in zip(*wide(x, dt, b, c), strict=True):
        state = np.exp(pace[:, None] * a) * state + np.outer(pace * value, into)
        rows.append(state @ out_of + d * value)
    return rows


def test_selective_scan(launch):
    x, dt = normal(1, 80, 96), uniform(0, 0.2, 1, 80, 96).astype(np.float16)
    a, (b, c), d = uniform(-2, 0, 96, 16), normal(2, 1, 80, 16), uniform(0, 1, 96)
    y = launch("mamba_scan.selective_scan", x, dt, a, b, c, d)
    assert_close(y[0], mamba(x[0], dt[0], a, b[0], c[0], d), F16)


def test_chunked_scan(launch):
    x, dt = normal(1, 200, 2, 64), uniform(0, 0.1, 1, 2, 200)
    a, (b, c), d = uniform(-1, -0.2, 2), normal(2, 1, 200, 128), uniform(0, 1, 2)
    y = launch("mamba_scan.chunked_scan", x, dt, a, b, c, d)
    for h in range(2):
        want = mamba(x[0, :, h], dt[0, h, :, None], a[h], b[0], c[0], d[h])
        assert_close(y[0, :, h], want, F16_CHAINED)


def delta_in_chunks(q, k, v, g, beta, stored):
    """The gated delta rule, 64 tokens at a time. `stored` stands wherever the kernels round."""
    state, outs = np.zeros((k.shape[1], v.shape[1])), []
    for q_, k_, v_, g_, rate in zip(*(np.split(x, len(x) // 64) for x in (q, k, v, g, beta)), strict=True):
        decay = np.exp(np.cumsum(g_))[:, None]
        between = np.tril(decay / decay.T)
        inverse = np.linalg.inv(np.eye(64) + np.tril(k_ @ k_.T * rate[:, None] * between, -1))
        u, w = stored(stored(inverse * rate) @ v_), stored(stored(inverse * rate * decay.T) @ k_)
        fresh = u - w @ stored(state)
        outs.append(stored(q_ @ stored(state) * decay + stored(q_ @ k_.T * between) @ stored(fresh)))
        state = state * decay[-1] + k_.T @ stored(fresh * decay[-1] / decay)
    return np.concatenate(outs)


@pytest.mark.parametrize("doubling", [None, "tfloat32"])
def test_gated_delta(launch, doubling):
    length, dim = 192, 128
    q, k = ((normal(1, 1, length, dim) * dim**-0.5).astype(bfloat16) for _ in "qk")
    v, g, beta = bfloats(1, 1, length, dim), uniform(-0.05, 0, 1, 1, length), uniform(0, 1, 1, 1, length)
    prepared = launch("gated_delta.delta_prepare", k, v, g, beta, doubling=doubling)
    out = launch("gated_delta.delta_scan", q, k, *prepared)

    tokens = [x[0, 0] for x in wide(q, k, v, g, beta)]
    state, want = np.zeros((dim, dim)), []
    for query, key, value, decay, rate in zip(*tokens, strict=True):
        state *= np.exp(decay)
        state += np.outer(key, rate * (value - key @ state))
        want.append(query @ state)
    assert_close(delta_in_chunks(*tokens, stored=lambda x: x), want, 1e-9)
    rounded = delta_in_chunks(*tokens, stored=lambda x: x.astype(bfloat16).astype(np.float64))
    assert_close(out[0, 0], rounded, BF16_CHAINED)


@pytest.mark.parametrize(("vocabulary", "stages"), [(20008, 0), (10257, 0), (28008, 3)])
def test_cross_entropy(launch, vocabulary, stages):
    logits, labels = (3 * normal(3, vocabulary)).astype(bfloat16), np.int64([vocabulary - 1, -100, 77])
    loss, gradient = launch("cross_entropy", logits, labels, stages=stages)
    p, hit = softmax(*wide(logits)), np.arange(vocabulary) == labels[:, None]
    assert_close(loss, -(np.log(p) * hit).sum(1), 1e-5)
    assert_close(gradient, (p - hit) * (labels[:, None] >= 0), BF16)


@pytest.mark.parametrize("width", [2048, 1000])
def test_layer_norm_backward(launch, width):
    narrow = bfloats(22, width), bfloats(22, width), bfloats(width)
    x, dy, weight = wide(*narrow)
    mean, rstd = x.mean(1), 1 / x.std(1)
    dweight, dbias = np.zeros((2, width), np.float32)
    dx = launch("layer_norm_backward", *narrow, np.float32(mean), np.float32(rstd), dweight, dbias, blocks=2)

    def normed(x):
        return (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True)

    # The Jacobian of `normed` is symmetric, so a derivative along the gradient gives its product with it.
    nudge = 1e-5 * dy * weight
    assert_close(dx, (normed(x + nudge) - normed(x - nudge)) / 2e-5, BF16)
    assert_close(dweight, (dy * normed(x)).sum(0), 1e-5)
    assert_close(dbias, dy.sum(0), 1e-5)


@pytest.mark.parametrize("through", [None, "fragment", "shared"])
def test_tile_cast(launch, through):
    x = normal(100, 200, dtype=np.float32)
    assert_close(launch("tile_cast", x, through=through), x.astype(bfloat16), 0)


@pytest.mark.parametrize("width", [2048, 1501])
def test_gated_rows(launch, width):
    x, gate = bfloats(10, width), bfloats(10, width)
    assert_close(launch("gated_rows", x, gate), np.multiply(*wide(x, gate)), BF16)


def test_topk_routing(launch):
    logits = np.float32([shuffled(256) / 32 for _ in range(37)])
    weights, chosen = launch("topk_routing", logits)
    best = np.argsort(-logits)[:, :8]
    assert_close(chosen, best, 0)
    assert_close(weights, softmax(np.take_along_axis(logits, best, 1)), 1e-5)


def philox(counters, seed):
    low = np.uint64(2**32 - 1)
    c0, c1, c2, c3 = counters, *np.zeros((3, len(counters)), np.uint64)
    for turn in range(10):
        k0, k1 = (seed + turn * 0x9E3779B9) % 2**32, ((seed >> 32) + turn * 0xBB67AE85) % 2**32
        p0, p1 = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = p1 >> 32 ^ c1 ^ k0, p1 & low, p0 >> 32 ^ c3 ^ k1, p0 & low
    return np.stack((c0, c1, c2, c3), 1).ravel()


def test_dropout(launch):
    assert list(philox(np.uint64([0]), 0)) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]  # Random123's.
    x, seed = bfloats(10001), 0x1234_5678_9ABC
    kept = philox(np.arange(2501, dtype=np.uint64), seed)[: len(x)] >= 2**29
    assert_close(launch("dropout", x, 0.125, seed), x.astype(np.float64) * kept / 0.875, BF16)


class TestGemmEdits:
    """Two rows of two tiles, ragged at every edge, and more steps than stages."""

    @pytest.fixture(autouse=True)
    def matrices(self, launch):
        self.a, self.b = normal(200, 328), normal(328, 264)
        self.product = np.matmul(*wide(self.a, self.b))
        self.edit = lambda name, *arguments, **defines: launch(f"gemm_edits.{name}", *arguments, **defines)

    @pytest.mark.parametrize("name", ["sliced_stores", "running_index", "several_copies", "rings_by_hand"])
    def test_same_product(self, name, target):
        if name == "rings_by_hand" and target not in ("sm_90a", "sm_100f", "sm_120f"):
            pytest.skip("needs TMA")
        assert_close(self.edit(name, self.a, self.b), self.product, F16)

    @pytest.mark.parametrize("name", ["persistent", "while_loop"])
    def test_loop_over_tiles(self, name):
        assert_close(self.edit(name, self.a, self.b, blocks=3), self.product, F16)

    def test_tile_counter(self):
        counter = np.zeros(1, np.int32)
        assert_close(self.edit("tile_counter", self.a, self.b, counter, blocks=2), self.product, F16)
        assert counter[0] == 4 + 2  # Each block draws once in vain.

    def test_element_stores(self):
        assert_close(self.edit("element_stores", self.a, self.b), self.product.clip(0), F16)

    def test_atomic_add(self):
        c = normal(200, 264)
        want = c + self.product
        self.edit("atomic_add", self.a, self.b, c)
        assert_close(c, want, F16)

    def test_loaded_offsets(self):
        c = self.edit("loaded_offsets", self.a, self.b, np.int32([-56, 72]))  # Rows before C are dropped.
        assert_close(c, np.vstack((self.product[56:], np.zeros((56, 264)))), F16)

    def test_searched_index(self):
        assert_close(self.edit("searched_index", self.a, self.b, np.int32([0, 0, 2])), self.product, F16)

    def test_paged_load(self):
        heap, pages = normal(12, 128, 64), shuffled(2, 6)
        a = heap[pages].swapaxes(1, 2).reshape(256, 384)[:, :328]
        c = self.edit("paged_load", heap.reshape(-1, 64), self.b, pages)
        assert_close(c, np.matmul(*wide(a, self.b)), F16)

    def test_written_tensor(self):
        a = np.vstack((np.zeros_like(self.a[0]), self.a))
        assert_close(self.edit("written_tensor", a, self.b), self.product, F16)
        assert_close(a, np.vstack((np.arange(328) < 4, self.a)), 0)

    def test_gathered_rows(self):
        rows = shuffled(200)
        assert_close(self.edit("gathered_rows", self.a, self.b, rows), self.product[rows], F16)


@pytest.mark.nvrtc
@pytest.mark.parametrize(
    ("name", "defines"),
    [
        ("attention_backward", {"batch": 4, "heads": 16, "length": 4096, "dim": 128}),
        ("varlen_window", {"heads": 32, "key_heads": 8, "dim": 128}),
        ("fp8_blockscaled", {"M": 4096, "N": 7168, "K": 7168}),
        ("decoded_weights", {"M": 4096, "N": 4096, "K": 4096}),
        ("decoded_weights", {"M": 4096, "N": 4096, "K": 4096, "block_M": 64}),
    ],
)
def test_a_producer_feeds_products_that_neither_spill_nor_are_serialised(name, defines):
    text = (ROOT / "tests" / "corpus" / f"{name}.py").read_text(encoding="utf-8")
    program = tlc.compile(text, target="sm_90a", defines=defines).program
    assert any("by TMA from a producer" in one.message for one in program.diagnostics)
    assert "atomic_global" not in program.source
    assert (program.resources.spilled_bytes, program.resources.warnings) == (0, ())


@pytest.fixture
def unedited(run):
    """Runs a file that takes its words from TileLang, under the sanitizer."""

    def launch(file, *arguments, **defines):
        if file.startswith("specialized") and run.target.startswith("gfx"):
            pytest.skip("needs mbarriers")
        return run(ROOT / "tests" / "corpus" / f"{file}.py", *arguments, defines=defines, sanitize=True)

    return launch


def test_specialized_gemm(unedited):
    a, b = normal(200, 136), normal(136, 136)
    c = unedited("specialized_gemm", a, b, M=200, N=136, K=136, blocks=3, block_N=64, stages=2)
    assert_close(c, np.matmul(*wide(a, b.T)), F16)


def test_specialized_mla(unedited):
    q, q_rotary, latent, rotary = (normal(2, rows, width) for rows in (64, 192) for width in (128, 64))
    out = unedited("specialized_mla", q, q_rotary, latent, rotary, batch=2, heads=64, keys=192, dim=128)
    queries, keys = wide(np.concatenate([q, q_rotary], -1), np.concatenate([latent, rotary], -1))
    weights = np.exp(queries @ keys.swapaxes(1, 2) * 192**-0.5)
    assert_close(out, weights / weights.sum(-1, keepdims=True) @ keys[..., :128], F16_CHAINED)


def test_radix_topk(unedited):
    x = normal(3, 1000, dtype=np.float32)
    x[1], x[2] = -np.abs(x[1]), x[2].round()
    places = unedited("radix_topk", x, rows=3, length=1000, k=100, threads=128)
    assert all(len(set(row)) == 100 for row in places)
    assert_close(np.sort(np.take_along_axis(x, places, 1)), np.sort(x)[:, -100:], 0)


def test_decoded_in_c(unedited):
    a, words = normal(100, 192), random().integers(0, 2**32, (64, 24), np.uint32)
    c = unedited("decoded_in_c", a, words, M=100, N=64, K=192, block_N=64, block_K=64)
    codes = words[:, :, None] >> np.array([0, 16, 4, 20, 8, 24, 12, 28], np.uint32) & 15
    assert_close(c, a.astype(np.float64) @ (codes.reshape(64, 192) - 8.0).T, F16)
