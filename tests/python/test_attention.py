"""The options of attention, and its backward pass, over batched and packed sequences."""

from functools import partial

import numpy as np
import pytest
from tlc.kernels.attention import attention, attention_forward
from tlc.kernels.attention_backward import attention_backward

import tlc
import tlc.language as T
from attention_oracle import Oracle, visible
from harness import assert_close, normal

FORWARD, BACKWARD = 2e-3, 6e-3
HOPPER = pytest.mark.parametrize("target", ["sm_90a"])
EVERY_FAMILY = pytest.mark.parametrize("target", ["sm_90a", "sm_80", "sm_120f", "gfx942", "gfx1100"])


pytestmark = pytest.mark.usefixtures("sanitized")


def operands(queries=150, keys=200, dim=32, value_dim=None, heads=2, key_heads=1, batch=1):
    k, v = normal(batch, key_heads, keys, dim), normal(batch, key_heads, keys, value_dim or dim)
    return normal(batch, heads, queries, dim), k, v


def check_both_passes(run, qkv, oracle, sinks=None, deterministic=False, seed=None, **options):
    forward, backward = (partial(op, seed=seed) for op in (tlc.ops.attention, tlc.ops.attention_backward))
    result, lse = run.call(forward, *qkv, return_lse=True, sinks=sinks, **options)
    assert_close(result, oracle.result, FORWARD)
    assert_close(lse, oracle.lse, 1e-3)
    d_result = normal(*result.shape)
    gradients = run.call(backward, d_result, *qkv, result, lse, deterministic=deterministic, **options)
    for got, want in zip(gradients, oracle.gradients(d_result), strict=False):
        assert_close(got, want, BACKWARD)


@HOPPER
@pytest.mark.parametrize(
    ("queries", "keys", "options"),
    [
        (150, 200, {}),
        (200, 150, {"causal": True}),
        (130, 200, {"causal": "bottom_right"}),
        (200, 70, {"causal": "bottom_right"}),
        (300, 300, {"causal": True, "window": (40, 0)}),
        (300, 200, {"window": (17, 70)}),
        (3, 700, {"causal": "bottom_right", "window": (300, None)}),
        (5, 0, {}),
        (0, 5, {}),
    ],
)
def test_windows(run, queries, keys, options):
    qkv = operands(queries, keys)
    check_both_passes(run, qkv, Oracle(*qkv, seen=visible(queries, keys, **options)), **options)


@EVERY_FAMILY
@pytest.mark.parametrize(
    ("dim", "value_dim", "deterministic"),
    [(128, 128, False), (192, 128, True), (40, 72, True), (256, 256, False)],
)
def test_sizes_of_heads(run, dim, value_dim, deterministic):
    qkv = operands(70, 70, dim, value_dim)
    check_both_passes(
        run, qkv, Oracle(*qkv, seen=visible(70, 70, True)), deterministic=deterministic, causal=True
    )


@HOPPER
@pytest.mark.parametrize(("queries", "deterministic"), [(150, False), (2, True)])
def test_a_cap_a_bias_and_sinks(run, queries, deterministic):
    qkv, bias, sinks = operands(queries, batch=2), normal(2, 1, 200), normal(2, dtype=np.float32) + 4
    oracle = Oracle(*qkv, scale=0.5, softcap=3, bias=bias, sinks=sinks)
    check_both_passes(run, qkv, oracle, sinks, deterministic, scale=0.5, softcap=3, bias=bias)


@HOPPER
def test_a_bias_of_bools_hides_keys_and_whole_rows_give_zeros(run):
    qkv, seen = operands(batch=2), normal(2, 1, 150, 200) > 0
    seen[:, :, ::7] = False
    check_both_passes(run, qkv, Oracle(*qkv, seen=seen), bias=seen)


@HOPPER
def test_a_row_whose_bias_is_the_lowest_float_takes_the_mean(run):
    qkv, bias = operands(20, 50), np.zeros((20, 50), np.float32)
    bias[3], bias[4, 10:], bias[5] = np.finfo(np.float32).min, np.finfo(np.float32).min, -1e9
    result, lse = run.call(tlc.ops.attention, *qkv, bias=bias, return_lse=True)
    assert_close(result[0, 0, 3], qkv[2][0, 0].mean(0, np.float64), FORWARD)
    assert_close(result[:, :, 4], Oracle(*qkv, seen=np.arange(50) < 10).result[:, :, 4], FORWARD)
    gradients = run.call(tlc.ops.attention_backward, normal(*result.shape), *qkv, result, lse, bias=bias)
    assert all(np.isfinite(gradient).all() for gradient in gradients)


@HOPPER
def test_the_gradients_of_a_bias_and_through_the_lse(run):
    qkv, bias, d_lse = operands(batch=2), normal(2, 150, 200), normal(2, 2, 150, dtype=np.float32)
    result, lse = run.call(tlc.ops.attention, *qkv, bias=bias, return_lse=True)
    d_result = normal(*result.shape)
    got = run.call(
        tlc.ops.attention_backward, d_result, *qkv, result, lse, bias=bias, d_lse=d_lse, return_bias=True
    )
    *wanted, d_bias = Oracle(*qkv, bias=bias).gradients(d_result, d_lse)
    for gradient, want in zip(got, [*wanted, d_bias.sum(0)], strict=True):
        assert_close(gradient, want, BACKWARD)


@pytest.mark.parametrize(
    ("target", "deterministic"), [("sm_90a", False), ("sm_90a", True), ("gfx942", False)]
)
def test_functions_for_scores_and_masks(run, deterministic):
    def score(value, batch, head, query, key, documents, slopes):
        return (value if value > 0 else T.tanh(value)) - slopes[head] * abs(query - key)

    def mask(batch, head, query, key, documents, slopes):
        return documents[batch, query] == documents[batch, key] and key <= query + head

    qkv, slopes = operands(300, 300, batch=2), np.array([0.01, 0.03], np.float32)
    documents = np.stack([np.arange(300) // 140, np.arange(300) // 33]).astype(np.int32)
    distance, head = np.arange(300) - np.arange(300)[:, None], np.arange(2)[:, None, None]
    oracle = Oracle(
        *qkv,
        score=lambda s: (
            np.where(s > 0, s, np.tanh(s)) - slopes[head] * abs(distance),
            np.where(s > 0, 1, np.cosh(s) ** -2),
        ),
        seen=(documents[:, None, :, None] == documents[:, None, None, :]) & (distance <= head),
    )
    check_both_passes(
        run, qkv, oracle, None, deterministic, score=score, mask=mask, extras=(documents, slopes)
    )


@HOPPER
def test_a_wholly_masked_tile_is_never_read(run):
    q, k, v = operands(130, 512)
    expected = Oracle(q, k, v, seen=np.arange(512) >= 256).result
    v[:, :, :256] = np.nan
    assert_close(run.call(tlc.ops.attention, q, k, v, mask=lambda b, h, i, j: j >= 256), expected, FORWARD)
    assert [size for size in run.program.manifest["signature"]["parameters"] if size["name"] == "Counts"]


@HOPPER
def test_dropout_keeps_the_same_weights_in_both_passes(run):
    """Values that are the identity show the weights."""
    q, k, _ = operands(150, 64, 64, batch=2)
    identity = np.broadcast_to(np.eye(64, dtype=np.float16), k.shape)
    kept = run.call(partial(tlc.ops.attention, seed=7), q, k, identity, dropout=0.25) != 0
    assert abs(kept.mean() - 0.75) < 0.01
    assert abs((kept[0] == kept[1]).mean() - 0.625) < 0.02
    qkv = q, k, normal(*k.shape)
    for deterministic in False, True:
        check_both_passes(run, qkv, Oracle(*qkv, kept=kept / 0.75), None, deterministic, dropout=0.25, seed=7)


def test_the_seed_may_lie_on_the_device():
    qkv = operands(20, 20)
    assert np.array_equal(*(tlc.ops.attention(*qkv, dropout=0.5, seed=seed) for seed in (7, np.array(7))))


def test_the_scale_is_no_part_of_the_program():
    first, second = (tlc.ops.attention.programs(*operands(), scale=scale)[0] for scale in (0.1, 0.2))
    assert first.source == second.source


def test_the_deterministic_backward_pass_repeats():
    qkv = operands(200, 300)
    saved, d_result = tlc.ops.attention(*qkv, return_lse=True), normal(1, 2, 200, 32)
    runs = []
    for seed in 1, 2:
        with tlc.launch_options(seed=seed):
            runs.append(tlc.ops.attention_backward(d_result, *qkv, *saved, deterministic=True))
    assert all(map(np.array_equal, *runs))


@pytest.mark.parametrize("tickets", [False, True])
@pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
def test_a_few_workers_take_all_the_tiles(run, tickets):
    qkv = operands(200, 200, 64, heads=3)
    tiles = {
        "block_Q": 64,
        "block_K": 64,
        "threads": 256 if run.target == "gfx942" else 128,
        "workers": 5,
        "tickets": tickets,
    }
    types = dict.fromkeys(["Starts", "Bias", "Sinks", "Seed", "Extras"], ())
    result = run(
        attention_forward,
        *qkv,
        0.125,
        defines={"tiles": tiles, "options": {"right": 0}, "types": types},
        sanitize=True,
    )
    assert_close(result, Oracle(*qkv, seen=visible(200, 200, True)).result, FORWARD)


@HOPPER
def test_a_few_workers_take_all_the_tiles_of_the_backward_pass(run):
    qkv, d_result = operands(300, 300, 128, heads=4, key_heads=2), normal(1, 4, 300, 128)
    oracle = Oracle(*qkv, seen=visible(300, 300, True))
    saved = oracle.result.astype(np.float16), oracle.lse.astype(np.float32)
    types = dict.fromkeys(["dLse", "Starts", "Bias", "Seed", "Extras"], ())
    defines = {"tiles": {"atom": 64, "workers": 2}, "options": {"right": 0}, "types": types}
    gradients = run(attention_backward, d_result, *qkv, *saved, 128**-0.5, defines=defines, sanitize=True)
    for got, want in zip(gradients, oracle.gradients(d_result), strict=False):
        assert_close(got, want, BACKWARD)


@HOPPER
@pytest.mark.parametrize("rise", [0.7, 2.7, 40])
def test_scores_that_rise_from_tile_to_tile(run, rise):
    """The peak follows only a rise of more than a factor of 16, which takes some rows several tiles."""
    q, k, v = operands(130, 640, 64)
    q[..., 0], k[..., 0] = np.linspace(0, 8, 130), rise * (np.arange(640) // 128)
    result, lse = run.call(tlc.ops.attention, q, k, v, return_lse=True, splits=1)
    oracle = Oracle(q, k, v)
    assert_close(result, oracle.result, FORWARD)
    assert_close(lse, oracle.lse, 1e-3)


def test_the_plain_kernel():
    qkv = operands(dim=64)
    assert_close(
        attention(*qkv, scale=0.125, causal=True), Oracle(*qkv, seen=visible(150, 200, True)).result, FORWARD
    )


@pytest.mark.parametrize(
    ("target", "options", "deterministic"),
    [
        ("sm_90a", {"causal": "bottom_right"}, False),
        ("sm_90a", {"window": (20, 5)}, True),
        ("sm_80", {"causal": True}, True),
        ("gfx942", {}, False),
    ],
)
def test_packed_sequences(run, options, deterministic):
    """Some are empty on one side, and some tokens at both ends belong to none."""
    q_starts, k_starts = np.array([[2, 133, 133, 134, 200, 230], [0, 140, 150, 280, 280, 301]], np.int32)
    q, k, v = normal(237, 2, 32), normal(305, 1, 32), normal(305, 1, 48)
    result, lse = run.call(tlc.ops.varlen_attention, q, k, v, q_starts, k_starts, return_lse=True, **options)
    d_result = normal(*result.shape)
    got = run.call(
        tlc.ops.varlen_attention_backward,
        d_result,
        q,
        k,
        v,
        result,
        lse,
        q_starts,
        k_starts,
        deterministic=deterministic,
        **options,
    )

    wanted = [np.zeros(x.shape) for x in (result, q, k, v)]
    for n in range(5):
        mine, theirs = slice(*q_starts[n : n + 2]), slice(*k_starts[n : n + 2])
        parts = [x.swapaxes(0, 1)[None] for x in (q[mine], k[theirs], v[theirs], d_result[mine])]
        oracle = Oracle(*parts[:3], seen=visible(parts[0].shape[2], parts[1].shape[2], **options))
        assert_close(lse[:, mine], oracle.lse[0], 1e-3)
        for whole, rows, part in zip(
            wanted, (mine, mine, theirs, theirs), (oracle.result, *oracle.gradients(parts[3])), strict=False
        ):
            whole[rows] = part[0].swapaxes(0, 1)
    for value, want in zip((result, *got), wanted, strict=True):
        assert_close(value, want, BACKWARD)


@pytest.mark.parametrize("starts", [[-5, 40, 2**31 - 1], [0, 90, 30, 100], [500, 600]])
def test_bad_starts_stay_within_the_tensors(starts):
    q, starts, room = normal(100, 1, 32), np.array(starts, np.int32), np.ones((300, 1, 32), np.float16)
    with tlc.launch_options(
        sanitize=False
    ):  # Sequences that overlap race, and so only the guards are checked.
        tlc.ops.varlen_attention(q, q, q, starts, starts, out=room[100:200])
    assert (room[:100] == 1).all()
    assert (room[200:] == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"causal": "bottom"}, "causal must be True or False, 'top_left' or 'bottom_right', not 'bottom'"),
        ({"window": 5}, "window must be a tuple"),
        ({"window": (1, -2)}, r"window must be \(left, right\)"),
        ({"softcap": -1}, "softcap must be positive"),
        ({"sinks": normal(3)}, "a sink for each of 2 heads"),
        ({"bias": normal(150, 7)}, r"bias must broadcast to \(1, 2, 150, 200\)"),
        ({"dropout": 1.0}, "dropout must be at least 0 and less than 1"),
        ({"dropout": 0.5}, "dropout needs a seed"),
        ({"extras": (1,)}, "extras are for a score or a mask"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(tlc.Error, match=message):
        tlc.ops.attention(*operands(), **options)
