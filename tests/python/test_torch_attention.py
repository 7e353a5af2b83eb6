"""`tlc.torch.attention` under autograd, autocast and `torch.compile`, against PyTorch in float32."""

import pytest

import tlc
from torch_harness import device as device

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("device")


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


@pytest.mark.parametrize("is_compiled", [False, True])
def test_results_lie_as_their_operands_do(is_compiled):
    inputs = [x.transpose(1, 2) for x in leaves(*[(2, 70, 2, 32)] * 3)]
    attend = (
        torch.compile(tlc.torch.attention, fullgraph=True, backend="aot_eager")
        if is_compiled
        else tlc.torch.attention
    )
    with tlc.record_launches() as programs:
        got = attend(*inputs, True)
        gradients = torch.autograd.grad(got, inputs, got.detach(), retain_graph=True)
    assert all(x.transpose(1, 2).is_contiguous() for x in (got, *gradients))
    assert "copy_rows" not in [program.signature.name for program in programs]
    assert_same_with_gradients([attend(*inputs, True)], reference(*inputs)[:1], inputs)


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


class Alibi(torch.nn.Module):
    def __init__(self, slopes):
        super().__init__()
        self.register_buffer("slopes", slopes)

    def score(self, score, batch, head, query, key):
        return torch.where(key <= query, score + self.slopes[head] * (key - query), -torch.inf)

    def forward(self, q, k, v, mask):
        return tlc.torch.attention(q, k, v, score=self.score, mask=mask)


def same_document(documents):
    return lambda batch, head, query, key: documents[query] == documents[key]


@pytest.mark.parametrize("is_compiled", [False, True])
def test_functions_that_close_over_tensors(is_compiled):
    if is_compiled and torch.__version__ < "2.13":
        pytest.skip("this Dynamo hands over no module")
    inputs, at, layer = leaves(*[(1, 2, 70, 32)] * 3), torch.arange(70), Alibi(torch.tensor([0.1, 0.3]))
    attend = torch.compile(layer, fullgraph=True, backend="aot_eager") if is_compiled else layer
    for documents in at // 20, at // 50:
        layer.slopes = -layer.slopes
        bias = layer.slopes[:, None, None] * (at - at[:, None])
        want, _ = reference(*inputs, bias.where(documents == documents[:, None], -torch.inf))
        assert_same_with_gradients([attend(*inputs, same_document(documents))], [want], inputs)


def test_a_graph_follows_the_numbers_in_a_closure():
    def near(reach):
        return lambda batch, head, query, key: abs(query - key) <= reach

    def attend(q, mask, gain):
        return tlc.torch.attention(q, q, q, mask=mask, score=lambda score, *place: score * gain)

    (q,), compiled = leaves((1, 2, 70, 32)), torch.compile(attend, fullgraph=True, backend="aot_eager")
    for reach in 3, 9:
        want = tlc.ops.attention(q, q, q, scale=0.5 * 32**-0.5, window=(reach, reach))
        torch.testing.assert_close(compiled(q, near(reach), 0.5), want, rtol=2e-3, atol=2e-3)


def test_the_backward_pass_sees_a_function_as_it_was():
    inputs, at, gain = leaves(*[(1, 2, 70, 32)] * 3), torch.arange(70), 0.1
    got = tlc.torch.attention(*inputs, True, score=lambda score, b, h, i, j: score + gain * (j - i))
    want, _ = reference(*inputs, gain * (at - at[:, None]))
    gain = 0.7
    assert_same_with_gradients([got], [want], inputs)


def test_a_closed_tensor_that_needs_a_gradient_is_refused():
    q, slopes = leaves((1, 2, 70, 32), (2,))
    with pytest.raises(tlc.Error, match="gets no gradient; detach it, or pass it as 'bias'"):
        tlc.torch.attention(q, q, q, score=lambda score, b, h, i, j: score + slopes[h])


@pytest.mark.parametrize("name", ["out", "softcap"])
def test_a_tensor_as_another_option_is_refused(name):
    (q,) = leaves((1, 2, 70, 32))
    with pytest.raises(tlc.Error, match=f"'{name}' cannot be a tensor"):
        tlc.torch.attention(q, q, q, **{name: torch.ones(())})


def test_options_of_a_graph_with_dynamic_numbers():
    (q,) = leaves((1, 2, 70, 32))

    def attend(q, left, cap):
        return tlc.torch.attention(q, q, q, window=(left, 0), softcap=cap)

    compiled = torch.compile(attend, fullgraph=True, dynamic=True, backend="aot_eager")
    for options in (5, 3.0), (9, 2.0):
        assert torch.equal(
            compiled(q, *options), tlc.ops.attention(q, q, q, window=(options[0], 0), softcap=options[1])
        )


def test_decoding_in_a_graph():
    q, cache = torch.randn(2, 4, 64).half(), torch.randn(4, 5, 64).half()
    table, lengths = torch.tensor([[0, 1], [3, 2]]), torch.tensor([7, 3])

    def decode(q, cache):
        pages = cache[:, :, None]
        paged = tlc.torch.paged_attention(q, pages, pages[..., :32], table, lengths)
        return paged, *tlc.torch.mla_decode(q, cache, table, lengths, value_dim=32, return_lse=True)

    paged, latent, lse = torch.compile(decode, fullgraph=True, dynamic=True, backend="aot_eager")(q, cache)
    for n, length in enumerate(lengths):
        keys = cache[table[n]].flatten(0, 1)[:length].float()
        scores = q[n].float() @ keys.T / 8
        for got in paged, latent:
            torch.testing.assert_close(got[n].float(), scores.softmax(-1) @ keys[:, :32], rtol=0, atol=3e-3)
        torch.testing.assert_close(lse[n], scores.logsumexp(-1), rtol=0, atol=1e-3)
