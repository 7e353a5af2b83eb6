"""The derived gradients of the lessons, the corpus and convolution, against PyTorch's autograd in float64."""

import functools
import itertools

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn
from tlc.kernels import convolution

import tlc
from arrays import bfloats, floats, shuffled, uniform
from harness import ROOT, assert_close, normal, random
from kernel_files import corpus, lesson

torch = pytest.importorskip("torch")
F = torch.nn.functional

# For a gradient that is rounded once, and for one whose operands were also rounded on the way.
F32, F16, BF16, FP8 = 1e-5, 2e-3, 1e-2, 0.1
F16_CHAINED, BF16_CHAINED = 6e-3, 5e-2


def is_float(value):
    return isinstance(value, np.ndarray) and "float" in value.dtype.name


@pytest.fixture
def check(run):
    """`plain` takes the kernel's arguments as tensors, and gives its floating-point outputs."""

    def check(kernel, arguments, plain, tolerance, deterministic=False, **defines):
        compiled = tlc.compile(kernel, target=run.target, defines=defines)
        forward = compiled.specialize(*arguments).signature
        parameters = {one.name: one for one in forward.inputs + forward.outputs}
        outputs = dict.fromkeys([*forward.results, *(one.name for one in forward.inputs if one.written)])
        dtypes = [parameters[name].dtype for name in outputs if "float" in parameters[name].dtype]

        operands = [
            torch.tensor(x.astype(np.float64), requires_grad=True) if is_float(x) else x for x in arguments
        ]
        results = plain(*operands)
        results = results if isinstance(results, tuple) else (results,)
        cotangents = [
            normal(*result.shape, dtype=getattr(ml_dtypes, dtype, dtype))
            for result, dtype in zip(results, dtypes, strict=True)
        ]
        leaves = {one.name: x for one, x in zip(forward.inputs, operands, strict=True) if torch.is_tensor(x)}
        wide = [torch.tensor(cotangent.astype(np.float64)) for cotangent in cotangents]
        found = torch.autograd.grad(results, list(leaves.values()), wide, allow_unused=True)
        wanted = {name: want for name, want in zip(leaves, found, strict=True) if want is not None}

        gradient = tlc.vjp(compiled, list(wanted), deterministic)
        got = run.call(lambda *values, target: gradient(*values), *arguments, *cotangents, sanitize=True)
        for (name, want), one in zip(wanted.items(), got if len(wanted) > 1 else [got], strict=True):
            print(name)  # Shown when a test fails.
            assert_close(one, want.numpy(), tolerance)

    return check


def attention(q, k, v, seen=True, scale=None):
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    return scores.masked_fill(torch.tensor(seen) == 0, -torch.inf).softmax(-1) @ v


def test_lesson_1(check):
    check(lesson("01_vector_add", "add"), floats(2, 1100), torch.add, 0)


def test_lesson_2(check):
    check(lesson("02_softmax", "softmax"), [floats(7, 333) - 200], lambda x: x.softmax(1), F32)


@pytest.mark.parametrize("deterministic", [False, True])
def test_lesson_3(check, deterministic):
    check(lesson("03_gemm", "matmul"), [normal(136, 72), normal(72, 136)], torch.matmul, F16, deterministic)


@pytest.mark.parametrize("activation", ["silu", "relu"])
def test_lesson_4(check, activation):
    def plain(x, w, bias):
        return getattr(F, activation)(x @ w.T + bias)

    arguments = normal(136, 72) / 8, normal(136, 72), floats(136)
    check(lesson("04_epilogue", "linear"), arguments, plain, F16, activation=activation)


@pytest.mark.parametrize("deterministic", [False, True])
def test_lesson_5(check, deterministic):
    plain = functools.partial(attention, seen=np.tri(150))
    check(lesson("05_attention", "attention"), normal(3, 2, 150, 64), plain, F16_CHAINED, deterministic)


def test_large_tile_attention(check):
    check(corpus("large_tile_attention"), normal(3, 1, 150, 64), attention, F16_CHAINED)


@pytest.mark.parametrize("listed", [False, True])
def test_block_sparse_attention(check, listed):
    flags = np.int32([[1, 0, 0], [0, 1, 0], [1, 0, 1]])
    blocks = np.argsort(-flags, kind="stable").astype(np.int32) if listed else flags
    seen = np.tril(np.kron(flags, np.ones((64, 64))))[:150, :150]
    arguments = *normal(3, 1, 150, 64), blocks[None], flags.sum(1, dtype=np.int32)[None]

    def plain(q, k, v, *_):
        return attention(q, k, v, seen)

    check(corpus("block_sparse_attention"), arguments, plain, F16_CHAINED, listed=listed)


def test_linear_attention(check):
    arguments = *normal(2, 1, 150, 128) / 4, normal(1, 150, 64), floats(1, 150, 64)

    def plain(q, k, v, out):
        return out + (q @ k.mT).tril() @ v

    check(corpus("linear_attention"), arguments, plain, F16_CHAINED, block_V=64)


def latent_attention(q, q_rotary, latent, rotary):
    return attention(torch.cat([q, q_rotary], -1), torch.cat([latent, rotary], -1), latent)


def test_mla_staged_output(check):
    arguments = [normal(1, rows, width) for rows in (64, 100) for width in (128, 64)]
    check(corpus("mla_staged_output"), arguments, latent_attention, F16_CHAINED)


def test_mla_decode(check, target):
    if target not in ("sm_90a", "sm_100f"):
        pytest.skip("its gradient needs 216 KiB of shared memory")

    def plain(q, cache, table, lengths):
        rows = (cache[pages].flatten(0, 1)[:length] for pages, length in zip(table, lengths, strict=True))
        return torch.stack([attention(q[b], kv, kv[:, :512], scale=192**-0.5) for b, kv in enumerate(rows)])

    arguments = (
        bfloats(2, 64, 576),
        (normal(4, 64, 576) / 2).astype(bfloat16),
        shuffled(2, 2),
        np.int32([100, 64]),
    )
    check(corpus("mla_decode"), arguments, plain, BF16_CHAINED)


@pytest.mark.parametrize(("page", "load"), [(16, "pages"), (64, "pages"), (16, "gather")])
def test_paged_decode(check, page, load):
    def plain(q, k, v, table, lengths):
        def attend(b):
            keys, values = (x[table[b]].flatten(0, 1)[: lengths[b]].transpose(0, 1) for x in (k, v))
            return attention(q[b].view(2, 4, 64), keys, values).flatten(0, 1)

        return torch.stack([attend(0), attend(1)])

    table = shuffled(2, 192 // page)
    arguments = bfloats(2, 8, 64), *bfloats(2, table.size, page, 2, 64), table, np.int32([170, 50])
    check(corpus("paged_decode"), arguments, plain, BF16_CHAINED, load=load, splits=2)


def test_varlen_window(check):
    def plain(q, k, v, starts, _):
        def attend(begin, end):
            seen = np.tri(end - begin) - np.tri(end - begin, k=-50)
            return attention(*(x[begin:end].transpose(0, 1) for x in (q, k, v)), seen).transpose(0, 1)

        return torch.cat([attend(*bounds) for bounds in itertools.pairwise(starts)])

    arguments = *(bfloats(181, heads, 64) for heads in (2, 1, 1)), np.int32([0, 150, 151, 181]), 150
    check(corpus("varlen_window"), arguments, plain, BF16_CHAINED, window=50)


def test_moe_swiglu(check):
    def plain(x, w, tokens, tiles):
        pairs = (x[tokens[first:end]] @ w[expert].mT for expert, first, end in tiles)
        return torch.cat([F.silu(gate) * up for gate, up in pairs])

    x, w = bfloats(50, 128), (normal(3, 2, 128, 128) * 128**-0.5).astype(bfloat16)
    tiles = np.int32([[0, 0, 128], [0, 128, 140], [2, 140, 170]])
    check(
        corpus("moe_swiglu"),
        (x, w, random().integers(50, size=170, dtype=np.int32), tiles),
        plain,
        BF16_CHAINED,
    )


def test_fp8_blockscaled(check):
    def plain(a, b, scale_a, scale_b):
        return a * scale_a.T.repeat_interleave(128, 1) @ (b * torch.kron(scale_b, torch.ones(128, 128))).T

    a, b = normal(136, 256, dtype=float8_e4m3fn), normal(128, 256, dtype=float8_e4m3fn)
    check(corpus("fp8_blockscaled"), (a, b, uniform(0.5, 1.5, 2, 136), uniform(0.5, 1.5, 1, 2)), plain, FP8)


def test_fp8_promoted(check):
    arguments = normal(136, 192, dtype=float8_e4m3fn), normal(72, 192, dtype=float8_e4m3fn)
    check(corpus("fp8_promoted"), arguments, lambda a, b: a @ b.T, FP8)


def test_fp8_indexer(check):
    def plain(q, k, scales, weights):
        return torch.einsum("ths,th,s->ts", (q @ k.T).view(6, 32, -1).relu(), weights, scales)

    # Odd sums of whole numbers are exact in Hopper's few bits, and never at the kink.
    q, k = (random().choice([-1, 1], (rows, 128)) * (np.arange(128) > 0) for rows in (6 * 32, 150))
    arguments = q.astype(float8_e4m3fn), k.astype(float8_e4m3fn), uniform(0.5, 1.5, 150), uniform(0, 1, 6, 32)
    check(corpus("fp8_indexer"), arguments, plain, FP8)


def test_decoded_weights(check):
    codes = random().integers(16, size=(136, 256), dtype=np.uint8)

    def plain(x, _, scales):
        return x @ (torch.tensor(codes - 8.0) * scales.repeat_interleave(128, 1)).T

    scales = uniform(0.5, 1.5, 136, 2).astype(np.float16)
    check(
        corpus("decoded_weights"),
        (normal(40, 256), codes[:, ::2] | codes[:, 1::2] << 4, scales),
        plain,
        F16_CHAINED,
    )


def test_split_k(check):
    arguments = normal(136, 200), normal(200, 72), floats(136, 72)
    check(corpus("split_k"), arguments, lambda a, b, c: c + a @ b, F16, splits=2)


def test_stream_k(check):
    arguments = normal(136, 200), normal(200, 136), np.zeros((136, 136), np.float32)
    check(corpus("stream_k"), arguments, lambda a, b, _: a @ b, F16, blocks=3)


def test_chunk_states(check):
    def plain(k, v, decay):
        states = [torch.zeros(64, 96)]
        for key, value, g in zip(k[0].split(64), v[0].split(64), decay[0].split(64), strict=True):
            states.append(g[-1].exp() * states[-1] + key.T @ (value * (g[-1] - g).exp()[:, None]))
        return torch.stack(states[:-1])[None], states[-1][None]

    decay = uniform(-0.05, 0, 3, 64).cumsum(1).reshape(1, 192)
    check(corpus("chunk_states"), (normal(1, 192, 64), normal(1, 192, 96), decay), plain, F16_CHAINED)


def mamba(x, dt, a, b, c, d):
    """One sequence. `x` and `dt` are [length, channels], and `a` is [channels, size]."""
    state, rows = 0, []
    for value, pace, into, out_of in zip(x, dt, b, c, strict=True):
        state = (pace[:, None] * a).exp() * state + torch.outer(pace * value, into)
        rows.append(state @ out_of + d * value)
    return torch.stack(rows)


def test_selective_scan(check):
    def plain(x, dt, a, b, c, d):
        return mamba(x[0], dt[0], a, b[0], c[0], d)[None]

    x, dt = normal(1, 40, 72), uniform(0, 0.2, 1, 40, 72).astype(np.float16)
    arguments = x, dt, uniform(-2, 0, 72, 16), *normal(2, 1, 40, 16), uniform(0, 1, 72)
    check(corpus("mamba_scan.selective_scan"), arguments, plain, F16)


def test_chunked_scan(check):
    def plain(x, dt, a, b, c, d):
        heads = [mamba(x[0, :, h], dt[0, h, :, None], a[h], b[0], c[0], d[h]) for h in range(2)]
        return torch.stack(heads, 1)[None]

    x, dt = normal(1, 150, 2, 64), uniform(0, 0.1, 1, 2, 150)
    arguments = x, dt, uniform(-1, -0.2, 2), *normal(2, 1, 150, 64), uniform(0, 1, 2)
    check(corpus("mamba_scan.chunked_scan"), arguments, plain, 2 * F16_CHAINED)


def keys_of_unit_length():
    return (normal(1, 1, 128, 64) / 8).astype(bfloat16)


@pytest.mark.parametrize("doubling", [None, "tfloat32"])
def test_delta_prepare(check, doubling):
    def plain(k, v, g, beta):
        k, v, g, beta = k.view(2, 64, 64), v.view(2, 64, 64), g.view(2, 64, 1).cumsum(1), beta.view(2, 64, 1)
        mix = torch.linalg.inv(torch.eye(64) + (k @ k.mT * beta * (g - g.mT).exp()).tril(-1)) * beta.mT
        return (mix * g.mT.exp() @ k).view(1, 1, 128, 64), (mix @ v).view(1, 1, 128, 64), g.view(1, 1, 128)

    rates = uniform(-0.05, 0, 1, 1, 128), uniform(0, 1, 1, 1, 128)
    arguments = keys_of_unit_length(), bfloats(1, 1, 128, 64), *rates
    check(corpus("gated_delta.delta_prepare"), arguments, plain, BF16_CHAINED, doubling=doubling)


def test_delta_scan(check):
    def plain(*operands):
        state, outs = torch.zeros(64, 64).double(), []
        for q, k, w, u, g in zip(*(x.view(2, 64, -1) for x in operands), strict=True):
            fresh = u - w @ state
            outs.append(q @ state * g.exp() + (q @ k.T * (g - g.T).exp()).tril() @ fresh)
            state = state * g[-1].exp() + k.T @ (fresh * (g[-1] - g).exp())
        return torch.cat(outs)[None, None]

    decay = uniform(-0.05, 0, 2, 64).cumsum(1).reshape(1, 1, 128)
    arguments = *(keys_of_unit_length() for _ in "qkw"), bfloats(1, 1, 128, 64), decay
    check(corpus("gated_delta.delta_scan"), arguments, plain, BF16_CHAINED)


@pytest.mark.parametrize("stages", [0, 3])
def test_cross_entropy(check, stages):
    def plain(logits, labels):
        hit, counts = torch.arange(2504) == torch.tensor(labels)[:, None], torch.tensor(labels >= 0)[:, None]
        loss = F.cross_entropy(logits, torch.tensor(labels), reduction="none")
        return loss, (logits.softmax(1) - hit.double()) * counts

    arguments = (3 * normal(3, 2504)).astype(bfloat16), np.int64([2503, -100, 77])
    check(corpus("cross_entropy"), arguments, plain, BF16, stages=stages, block=1024, threads=128)


@pytest.mark.parametrize("through", [None, "fragment", "shared"])
def test_tile_cast(check, through):
    check(corpus("tile_cast"), [floats(70, 136)], lambda x: x, 0, through=through)


def test_gated_rows(check):
    check(corpus("gated_rows"), bfloats(2, 6, 1101), torch.mul, BF16)


def test_topk_routing(check):
    logits = np.float32([shuffled(64) / 32 for _ in range(21)])
    check(corpus("topk_routing"), [logits], lambda x: x.topk(8).values.softmax(1), F32)


def test_dropout(run, check):
    kept = run(corpus("dropout"), np.ones(5001, bfloat16), 0.125, 7) != 0  # test_corpus.py checks this mask.
    check(
        corpus("dropout"), (bfloats(5001), 0.125, 7), lambda x, p, _: x * torch.tensor(kept) / (1 - p), BF16
    )


class TestGemmEdits:
    """Two rows of two tiles, ragged at every edge."""

    @pytest.fixture(autouse=True)
    def matrices(self, check):
        self.a, self.b = normal(136, 72), normal(72, 264)

        def edit(name, *arguments, plain=lambda a, b, *_: a @ b, **defines):
            check(corpus(f"gemm_edits.{name}"), arguments, plain, F16, **defines)

        self.edit = edit

    @pytest.mark.parametrize("name", ["sliced_stores", "running_index", "several_copies"])
    def test_same_product(self, name):
        self.edit(name, self.a, self.b)

    @pytest.mark.parametrize("name", ["persistent", "while_loop"])
    def test_loop_over_tiles(self, name):
        self.edit(name, self.a, self.b, blocks=3)

    def test_element_stores(self):
        self.edit("element_stores", self.a, self.b, plain=lambda a, b: (a @ b).relu())

    def test_atomic_add(self):
        self.edit("atomic_add", self.a, self.b, normal(136, 264), plain=lambda a, b, c: c + a @ b)

    def test_loaded_offsets(self):
        offsets = np.int32([-120, 8])  # Rows before C are dropped.
        self.edit(
            "loaded_offsets", self.a, self.b, offsets, plain=lambda a, b, _: F.pad(a @ b, (0, 0, -120, 120))
        )

    def test_searched_index(self):
        self.edit("searched_index", self.a, self.b, np.int32([0, 0, 2]))

    def test_paged_load(self):
        def plain(heap, b, pages):
            return heap.view(4, 128, 64)[pages].transpose(1, 2).reshape(256, 128)[:, :72] @ b

        self.edit("paged_load", normal(4 * 128, 64), self.b, shuffled(2, 2), plain=plain)

    def test_written_tensor(self):
        def plain(a, b):
            return a[1:] @ b, torch.cat([torch.where(torch.arange(72) < 4, 1, a[:1]), a[1:]])

        self.edit("written_tensor", normal(137, 72), self.b, plain=plain)

    def test_gathered_rows(self):
        rows = random().integers(136, size=136, dtype=np.int32)
        self.edit("gathered_rows", self.a, self.b, rows, plain=lambda a, b, rows: a[rows] @ b)


def unedited(file):
    return ROOT / "tests" / "corpus" / f"{file}.py"


@pytest.mark.parametrize(
    ("file", "kernel", "sizes"),
    [
        ("gemm_edits", "rings_by_hand", {"M": 256, "N": 256, "K": 256}),
        ("gemm_edits", "tile_counter", {"M": 256, "N": 256, "K": 256}),
        ("specialized_gemm", None, {"M": 256, "N": 256, "K": 256}),
        ("specialized_mla", None, {"batch": 1, "heads": 64, "keys": 128, "dim": 128}),
    ],
)
def test_a_kernel_that_schedules_itself_is_refused(file, kernel, sizes):
    with pytest.raises(tlc.Error, match="has no gradient|no length that is known at launch") as caught:
        tlc.vjp(tlc.compile(unedited(file), kernel=kernel, target="sm_90a", defines=sizes))
    assert caught.value.diagnostics[0].location.file == str(unedited(file))


def test_decoded_in_c(check):
    words = random().integers(0, 2**32, (64, 16), np.uint32)
    codes = words[:, :, None] >> np.array([0, 16, 4, 20, 8, 24, 12, 28], np.uint32) & 15

    def plain(a, _):
        return a @ torch.tensor(codes.reshape(64, 128) - 8.0).T

    sizes = {"M": 100, "N": 64, "K": 128, "block_N": 64, "block_K": 64}
    check(unedited("decoded_in_c"), (normal(100, 128), words), plain, F16, **sizes)


@pytest.mark.parametrize(
    ("groups", "channels", "stride", "dilation", "options"),
    [
        pytest.param(1, 64, 1, 1, {}, id="plain"),
        pytest.param(2, 24, 2, 2, {"block_K": 32}, id="strided"),
        pytest.param(2, 32, 1, 1, {"bundle": 2, "block_N": 32, "block_K": 32}, id="bundled"),
        pytest.param(2, 40, 2, 1, {"merged": True}, id="merged"),
    ],
)
def test_convolution(check, groups, channels, stride, dilation, options):
    def plain(x, w):
        image = x.flatten(3).permute(0, 3, 1, 2)
        y = F.conv2d(image, w.permute(0, 3, 1, 2), None, stride, 1, dilation, groups)
        return y.permute(0, 2, 3, 1).reshape(-1, groups, 32)

    apart = groups if not options.keys() & {"bundle", "merged"} else 1
    arguments = normal(2, 9, 8, apart, groups * channels // apart), normal(groups * 32, 3, 3, channels)
    geometry = {"space": (9, 8), "stride": (stride, stride), "dilation": (dilation, dilation)}
    sizes = {"G": groups, "C": channels, "K": 32}
    check(convolution.forward, arguments, plain, F16, **geometry, **sizes, **options)
