"""The quantized layers of `tlc.torch`: in a model, in files, and under PyTorch's tracers."""

import copy
import dataclasses

import pytest

import tlc
from torch_harness import compiled, through_a_file
from torch_harness import device as device

torch = pytest.importorskip("torch")
F = torch.nn.functional


class Block(torch.nn.Module):
    """Of Llama: rotary attention with grouped heads, then a gated feed-forward layer."""

    def __init__(self, width, heads, key_heads):
        super().__init__()
        self.dim, self.attention, self.rms_norm = width // heads, self.plain_attention, self.plain_norm
        keys = key_heads * self.dim
        shapes = {"q": width, "k": keys, "v": keys, "o": width, "gate": 2 * width, "up": 2 * width}
        self.linears = torch.nn.ModuleDict(
            {name: torch.nn.Linear(width, n, bias=name == "o") for name, n in shapes.items()}
        )
        self.linears["down"] = torch.nn.Linear(2 * width, width, bias=False)
        self.gains = torch.nn.Parameter(1 + torch.randn(2, width) / 8)

    @staticmethod
    def plain_attention(q, k, v, causal):
        return F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True)

    @staticmethod
    def plain_norm(x, gain, eps):
        return F.rms_norm(x, gain.shape, gain, eps)

    def rotated(self, x):
        steps = torch.arange(self.dim // 2, device=x.device) * (-2 / self.dim)
        angles = torch.arange(x.shape[2], device=x.device)[:, None] * 10000**steps
        (a, b), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
        return torch.cat([a * cos - b * sin, a * sin + b * cos], -1).to(x.dtype)

    def forward(self, x):
        linears, normed = self.linears, self.rms_norm(x, self.gains[0], 1e-5)
        q, k, v = (linears[name](normed).view(*x.shape[:2], -1, self.dim).transpose(1, 2) for name in "qkv")
        x = x + linears["o"](
            self.attention(self.rotated(q), self.rotated(k), v, True).transpose(1, 2).flatten(2)
        )
        normed = self.rms_norm(x, self.gains[1], 1e-5)
        return x + linears["down"](F.silu(linears["gate"](normed)) * linears["up"](normed))


def llamas(width, layers):
    """One with tlc's layers, and one in float32 with PyTorch's and the same weights."""
    ours, plain = (
        torch.nn.Sequential(*(Block(width, width // 64, width // 128) for _ in range(layers))) for _ in "ab"
    )
    plain.load_state_dict(ours.half().state_dict())
    for block, twin in zip(ours, plain, strict=True):
        block.attention, block.rms_norm = tlc.torch.attention, tlc.torch.rms_norm
        for name, linear in block.linears.items():
            block.linears[name] = tlc.torch.QuantizedLinear.from_linear(linear)
            twin.linears[name].weight.data = tlc.quantization.dequantize(block.linears[name].weights)
    return ours.requires_grad_(False), plain.requires_grad_(False)


def assert_matches(got, wanted):
    torch.testing.assert_close(got.float(), wanted, rtol=5e-3, atol=5e-3)


def test_a_llama_matches_pytorch(device):
    ours, plain = llamas(128, 1)
    x = torch.randn(1, 10, 128).half()
    for model in ours, compiled(ours, device), torch.export.export(ours, (x,)).module():
        assert_matches(model(x), plain(x.float()))


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_compiled_llama_in_a_graph_on_a_side_stream(device):
    ours, plain = llamas(512, 2)
    model, x = compiled(ours, device), torch.randn(2, 200, 512).half()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        model(x)
    with torch.cuda.graph(graph, stream=stream):
        y = model(x)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_matches(y, plain(x.float()))


def test_layers_save_and_load(device):
    first, second, x = (
        torch.nn.Linear(128, 24).half(),
        torch.nn.Linear(128, 24).half(),
        torch.randn(2, 3, 128).half(),
    )
    for kind in tlc.torch.QuantizedLinear, tlc.torch.BitLinear:
        layer, other = kind.from_linear(first), kind.from_linear(second)
        other.load_state_dict(through_a_file(layer.state_dict()))
        assert torch.equal(compiled(other, device)(x), layer(x))
    scale = x.float().abs().amax(-1, keepdim=True) / 127
    tokens = (x / scale).round() * scale
    assert_matches(layer(x), F.linear(tokens, tlc.quantization.dequantize(layer.weights), first.bias.float()))
    unsigned, signed = (tlc.torch.QuantizedLinear.from_linear(first, dtype) for dtype in ("uint4", "int4"))
    with pytest.raises(RuntimeError, match="codes_int4"):
        signed.load_state_dict(unsigned.state_dict())


@pytest.mark.parametrize("kind", ["QuantizedLinear", "BitLinear"])
def test_a_layer_is_a_custom_op_only_where_something_watches(device, kind):
    layer = getattr(tlc.torch, kind).from_linear(torch.nn.Linear(128, 24).half())
    x = torch.randn(2, 128).half()
    y = layer(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        layer(x)
    assert not [event.name for event in profile.events() if event.name.startswith("tlc::")]
    for traced in torch.fx.experimental.proxy_tensor.make_fx(layer)(x), torch.fx.symbolic_trace(layer):
        assert "torch.ops.tlc." in traced.code
        assert torch.equal(traced(x), y)
    assert torch.equal(torch.vmap(layer)(x[:, None])[:, 0], y)
    assert copy.deepcopy(layer).to("meta")(x.to("meta")).shape == y.shape
    with pytest.raises(RuntimeError, match="autograd formula"):
        layer(x.requires_grad_()).sum().backward()


def test_a_layer_sees_its_tensors_change(device):
    layer, x = (
        tlc.torch.QuantizedLinear.from_linear(torch.nn.Linear(128, 24).half()),
        torch.randn(2, 128).half(),
    )
    layer(x)
    layer.scales, layer.bias = layer.scales * 2, torch.nn.Parameter(torch.randn(24), requires_grad=False)
    assert_matches(layer(x), F.linear(x.float(), tlc.quantization.dequantize(layer.weights), layer.bias))


def test_a_layer_keeps_a_short_last_group_and_offsets(device):
    equal = tlc.quantization.quantize(torch.randn(8, 96).half() / 8, "uint4", 48)
    equal = dataclasses.replace(equal, offsets=torch.randn(2, 8).half() / 8)
    short, x = dataclasses.replace(equal, group_length=64), torch.randn(3, 96).half()
    groups = torch.arange(96) // 64
    w = (tlc.unpack(short.codes, "uint4", 96) - 8.0) * short.scales[groups].T + short.offsets[groups].T
    layer = tlc.torch.QuantizedLinear(short)
    layer.load_state_dict(through_a_file(layer.state_dict()))
    assert_matches(compiled(layer, device)(x), x.float() @ w.T)
    with pytest.raises(RuntimeError, match="codes_uint4_groups_of_64"):
        tlc.torch.QuantizedLinear(equal).load_state_dict(layer.state_dict())


def test_one_bit_weights_of_version_1_have_no_offsets(device):
    layer = tlc.torch.QuantizedLinear.from_linear(torch.nn.Linear(8, 1, bias=False).half(), "uint1", 8)
    layer.load_state_dict(
        {"codes_uint1": torch.tensor([[0xFE]], dtype=torch.uint8), "scales": torch.ones(1, 1)}
    )
    assert tlc.quantization.dequantize(layer.weights).tolist() == [[-1] + [0] * 7]


def test_bad_options_are_named(device):
    x, weights = torch.ones(1, 4, 4, 8).half(), tlc.quantization.ternarize(torch.ones(2, 8))
    with pytest.raises(tlc.Error, match="pair"):
        tlc.torch.conv(x, x, padding=((1, 2, 3), (0,)))
    with pytest.raises(tlc.Error, match=r"bias must be \(2,\)"):
        tlc.torch.QuantizedLinear(weights, torch.ones(2, 1))


@pytest.mark.parametrize(
    "trace", [lambda layer: layer, torch.fx.symbolic_trace, lambda layer: compiled(layer, "cpu")]
)
def test_autocast_narrows_a_float32_input(trace):
    linear, x = torch.nn.Linear(128, 16), torch.randn(2, 128)
    layer = tlc.torch.QuantizedLinear.from_linear(linear)
    want = F.linear(x.bfloat16().float(), tlc.quantization.dequantize(layer.weights), linear.bias)
    with torch.autocast(x.device.type, torch.bfloat16):
        got = trace(layer)(x)
        assert trace(layer)(x.half()).dtype == torch.float16
    assert got.dtype == torch.bfloat16
    torch.testing.assert_close(got.float(), want, rtol=0.01, atol=0.01)
