"""`tlc.torch.attention` under autograd, autocast and `torch.compile`, against PyTorch in float32."""

import pytest

import tlc

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], autouse=True)
def device(request):
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.device(request.param):
        yield request.param


def leaves(*shapes, dtype=torch.float16):
    return [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]


def reference(q, k, v, bias=0, sinks=None):
    """Causal. It gives the lse too."""
    scores = q.float() @ k.float().mT * q.shape[-1] ** -0.5 + bias
    scores = scores.masked_fill(~torch.ones(scores.shape[-2:], dtype=torch.bool).tril(), -torch.inf)
    lse = scores.logsumexp(-1)
    lse = lse if sinks is None else lse.logaddexp(sinks.float()[:, None])
    return (scores - lse[..., None]).exp() @ v.float(), lse


def assert_same_with_gradients(got, want, inputs):
    seeds = [torch.randn_like(x) for x in got]
    gradients = [
        torch.autograd.grad(xs, inputs, [s.to(x.dtype) for s, x in zip(seeds, xs, strict=True)])
        for xs in (got, want)
    ]
    for ours, theirs in zip((*got, *gradients[0]), (*want, *gradients[1]), strict=True):
        size = float(theirs.detach().float().square().mean().sqrt())
        torch.testing.assert_close(ours.float(), theirs.float(), rtol=8e-3, atol=8e-3 * size)


def test_every_operand_has_its_gradient():
    q, k, v, bias, sinks = inputs = leaves((2, 2, 70, 32), (2, 1, 90, 32), (2, 1, 90, 48), (70, 90), (2,))
    got = tlc.torch.attention(q, k, v, True, bias=bias, sinks=sinks, return_lse=True)
    assert_same_with_gradients(got, reference(*inputs), inputs)


def test_packed_sequences():
    inputs, starts = leaves(*[(90, 2, 32)] * 3, (2,)), torch.tensor([0, 50, 50, 90], dtype=torch.int32)
    got = tlc.torch.varlen_attention(*inputs[:3], starts, starts, True, sinks=inputs[3])
    parts = [
        reference(*(x[rows].transpose(0, 1) for x in inputs[:3]), 0, inputs[3])[0]
        for rows in (slice(50), slice(50, 90))
    ]
    assert_same_with_gradients([got], [torch.cat(parts, 1).transpose(0, 1)], inputs)


def alibi(score, batch, head, query, key, slopes, gain):
    return score + gain * slopes[head] * (key - query)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_functions_of_scores(is_compiled):
    def attend(q, k, v, slopes):
        return tlc.torch.attention(
            q, k, v, score=alibi, mask=lambda b, h, i, j, *_: j <= i, extras=(slopes, 0.5)
        )

    inputs, slopes, at = leaves(*[(1, 2, 70, 32)] * 3), torch.tensor([0.1, 0.3]), torch.arange(70)
    got = (torch.compile(attend, fullgraph=True, backend="aot_eager") if is_compiled else attend)(
        *inputs, slopes
    )
    assert_same_with_gradients(
        [got], reference(*inputs, 0.5 * slopes[:, None, None] * (at - at[:, None]))[:1], inputs
    )


def test_dropout_follows_the_generator():
    inputs, results = leaves(*[(1, 1, 40, 32)] * 3), []
    for seed in 1, 1, 2:
        torch.manual_seed(seed)
        results.append(tlc.torch.attention(*inputs, dropout=0.5))
    assert torch.equal(results[0], results[1])
    assert not torch.equal(results[0], results[2])


def test_autocast(device):
    inputs = leaves(*[(1, 1, 40, 32)] * 3, dtype=torch.float32)
    with torch.autocast(device, torch.float16):
        got = tlc.torch.attention(*inputs, causal=True)
    assert got.dtype == torch.float16
    assert_same_with_gradients([got], reference(*inputs)[:1], inputs)


def test_opcheck():
    assert tlc.torch.attention
    checks = torch.library.opcheck(torch.ops.tlc.attention, (*leaves(*[(1, 1, 40, 32)] * 3), True))
    assert set(checks.values()) == {"SUCCESS"}
