"""tlc in PyTorch, on the simulator and on a GPU: quick launches, custom ops, layers and packed tensors."""

import copy
import dataclasses
import io

import pytest

import tlc
import tlc.language as T

torch = pytest.importorskip("torch")
F = torch.nn.functional

BIAS = 0


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.device(request.param):
        yield request.param


def compiled(function, device, **options):
    """Inductor's code for the CPU takes long to build, and adds nothing here."""
    return torch.compile(
        function, fullgraph=True, backend="inductor" if device == "cuda" else "aot_eager", **options
    )


@tlc.jit
def axpy(X, Y, a: T.float32 = 2.0, zero=0.0, dtype=T.float32):
    M, N = T.dynamic("M"), T.const("N")
    X: T.Tensor((M, N), dtype)
    Y: T.Tensor((M, N), dtype)
    Sums = T.empty((M + 1,), T.float32)
    with T.Kernel(M + 1, threads=32) as row:
        Sums[row] = zero
        for j in T.Parallel(N):
            Y[row, j] = Y[row, j] + a * X[row, j] + BIAS
    return Sums


def test_calls_like_an_earlier_one_take_the_shortcut(device, monkeypatch):
    if not hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
        pytest.skip("needs a PyTorch with DLPack's table of functions")
    x, y, sums = torch.ones(4, 8), torch.zeros(4, 8), torch.ones(5)
    kernel = tlc.compile(axpy)
    calls = [
        lambda rows: axpy(x[:rows], y[:rows], dtype=T.float32),
        lambda rows: axpy(x[:rows], a=rows, Y=y[:rows], out=sums[: rows + 1]),
        lambda rows: kernel(x[:rows], y[:rows], 0.5 * rows),
    ]
    for call in calls:
        call(4)
    monkeypatch.delattr(tlc.Program, "launch")
    assert [call(3).tolist() for call in calls] == [[0] * 4] * 3
    assert y[:, 0].tolist() == [14.5, 14.5, 14.5, 8]


def test_a_shortcut_serves_no_other_call(device, monkeypatch):
    function = tlc.jit(axpy.function)

    def result(x, *rest, **keywords):
        y = torch.zeros(x.shape, dtype=x.dtype)
        return function(x, y, *rest, **keywords), y

    x = torch.arange(32.0).view(4, 8)
    for given in x, x, x[:, :4], x.T, x.view(-1)[1:25].view(3, 8), x[:0], torch.nn.Parameter(x):
        assert torch.equal(result(given)[1], 2 * given)
    assert [result(x, zero=zero)[0][0].signbit() for zero in (0.0, -0.0, 0.0)] == [False, True, False]
    assert torch.equal(result(x.half(), dtype=torch.half)[1], 2 * x.half())
    for given, message in (x.half(), "'X' has dtype float16"), (x._neg_view(), "negated"), (x[0], "'X'"):
        with pytest.raises(tlc.Error, match=message):
            result(given)
    with pytest.raises(tlc.Error, match="'Y'"):
        function(x, x[:2].clone())
    monkeypatch.setitem(globals(), "BIAS", 1)
    function(x, x)
    assert torch.equal(x, 3 * torch.arange(32.0).view(4, 8) + 1)


@tlc.jit
def mapped(X, function=lambda x: x, block=32):
    N = T.dynamic("N")
    X: T.Tensor((N,), T.float32)
    Y = T.empty((N,), T.float32)
    with T.Kernel(T.ceildiv(N, block)) as x:
        for i in T.Parallel(block):
            Y[x * block + i] = function(X[x * block + i])
    return X, Y


@tlc.jit
def adder(n, amount):
    @T.prim_func
    def add(X: T.Tensor((n,), T.float32)):
        with T.Kernel(1):
            for i in T.Parallel(n):
                X[i] += amount

    return add


def test_a_plain_call_is_traced_with_what_it_changes(device):
    graphs = []

    def step(x, y, a, zero):
        sums = axpy(x + 1, y, a, zero=zero)
        return sums, 2 * y

    function = torch.compile(
        step, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    for run in function, compiled(step, device):
        for rows, a, zero in (4, 3.0, 1), (6, 3.0, 1), (6, 5.0, 2):
            y = torch.ones(rows, 8)
            sums, doubled = run(torch.ones(rows, 8), y, a, zero)
            assert (sums.tolist(), y.unique().item(), doubled.unique().item()) == (
                [zero] * (rows + 1),
                1 + 2 * a,
                2 + 4 * a,
            )
    assert len(graphs) == 2


def test_a_plain_call_is_traced_in_an_autograd_function(device):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return mapped(x, lambda x: x * x)[1]

        @staticmethod
        def backward(ctx, dy):
            return dy * mapped(ctx.saved_tensors[0], function=lambda x: 2 * x)[1]

    x = torch.arange(50.0, requires_grad=True)
    y = compiled(lambda x: Square.apply(x + 1), device)(x)
    y.sum().backward()
    assert torch.equal(y, (x + 1) ** 2)
    assert torch.equal(x.grad, 2 * (x + 1))


def test_every_form_of_kernel_is_traced_and_told_apart(device):
    tuned = tlc.autotune([{"block": 32}, {"block": 64}], progress=None)(mapped)

    def step(kernel, x, out):
        kernel(x)
        adder(8, 100)(x)
        tuned(x, out=out)

    function = compiled(step, device)
    for amount in 1, 2:
        x, out = torch.zeros(8), torch.zeros(8)
        function(adder(8, amount), x, out)
        assert x.tolist() == out.tolist() == [100 + amount] * 8


def test_a_kernel_as_a_custom_op(device):
    op = tlc.torch.custom_op(f"test_{device}::axpy", axpy)
    torch.library.opcheck(op, (torch.ones(4, 8), torch.zeros(4, 8), 3.0))
    graphs = []

    def keep(graph, example):
        graphs.append(graph)
        return graph

    def step(x, y):
        return op(x.relu(), y, 3.0).numel(), y + 1

    dynamic = torch.compile(step, fullgraph=True, dynamic=True, backend=keep)
    for function in compiled(step, device), dynamic:
        for rows, columns in (4, 8), (5, 8), (6, 16):
            x, y = torch.randn(rows, columns), torch.zeros(rows, columns)
            count, result = function(x, y)
            assert count == rows + 1
            torch.testing.assert_close((y, result), (3 * x.relu(), 3 * x.relu() + 1))
    assert len(graphs) == 2  # One for each N.


@pytest.mark.parametrize("groups", [1, 2])
def test_convolution_has_gradients(device, groups):
    x = torch.randint(-2, 3, (2, 7, 6, 8)).half().requires_grad_()
    w = torch.randint(-2, 3, (4, 3, 2, 8 // groups)).half().requires_grad_()

    def ours(x, w):
        return tlc.torch.conv(x, w, stride=(2, 1), padding=((1, 2), 0), groups=groups)

    image = F.pad(x.double().permute(0, 3, 1, 2), (0, 0, 1, 2))
    wanted = (
        F.conv2d(image, w.double().permute(0, 3, 1, 2), stride=(2, 1), groups=groups)
        .permute(0, 2, 3, 1)
        .half()
    )
    dy = torch.randint(-2, 3, wanted.shape).half()
    gradients = torch.autograd.grad(wanted, (x, w), dy)
    for function in ours, compiled(ours, device):
        y = function(x, w)
        torch.testing.assert_close(
            (y, *torch.autograd.grad(y, (x, w), dy)), (wanted, *gradients), rtol=0, atol=0
        )


def test_traced_results_are_the_real_ones(device):
    x, row = torch.randn(2, 3, 64).half(), torch.randn(64).half()
    for op, arguments in [
        (tlc.torch.matmul, (x, x[0], False, True, torch.float32)),
        (tlc.torch.matmul, (x[None, None, 0], x, False, True)),
        (tlc.torch.softmax, (x.transpose(0, 1),)),
        (tlc.torch.layer_norm, (x, row, row)),
    ]:
        assert set(torch.library.opcheck(op, arguments, test_utils="test_faketensor").values()) == {"SUCCESS"}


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


def through_a_file(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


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
    ("dtype", "low", "high"), [("int4", -8, 8), ("int2", -2, 2), ("uint3", 0, 8), ("uint7", 0, 128)]
)
def test_a_packed_tensor_behaves_as_its_values(device, dtype, low, high):
    values = torch.randint(low, high, (4, 6, 5), dtype=torch.int8 if low else torch.uint8)
    packed = tlc.torch.PackedTensor.from_values(values, dtype)
    assert packed.packed().shape == (4, 6, (5 * T.dtype(dtype).bits + 7) // 8)
    for change in [
        lambda x: x,
        copy.deepcopy,
        lambda x: x[1:, ::2, 1:4],
        lambda x: x[2, 3],
        lambda x: x.reshape(3, 40),
        lambda x: x.transpose(0, 2),
        lambda x: x.transpose(0, 1).reshape(-1, 3)[1:].T.contiguous(),
        lambda x: x.split(2, -1)[2],
        lambda x: x[:0],
    ]:
        got, wanted = through_a_file(change(packed)), change(values)
        assert isinstance(got, tlc.torch.PackedTensor)
        assert torch.equal(got.unpack(), wanted)
        assert torch.equal(got.packed(), tlc.pack(wanted, dtype))
        assert torch.equal(got.cpu().float(), wanted.cpu().float())
    with pytest.raises(tlc.Error, match="in place"):
        packed[0].add_(1)


class WithPackedWeights(torch.nn.Module):
    def __init__(self, values):
        super().__init__()
        self.register_buffer("weights", tlc.torch.PackedTensor.from_values(values, "int4"))

    def forward(self, x):
        return x @ self.weights[1:].T.float()


def test_a_packed_tensor_passes_through_export(device):
    values, x = torch.randint(-8, 8, (4, 6)), torch.randint(-8, 8, (2, 6)).float()
    model = WithPackedWeights(torch.zeros_like(values))
    model.load_state_dict(through_a_file(WithPackedWeights(values).state_dict()))
    program = torch.export.export(model, (x,))
    assert isinstance(program.state_dict["weights"], tlc.torch.PackedTensor)
    for function in program.module(), program.run_decompositions().module(), compiled(model, device):
        assert torch.equal(function(x), x @ values[1:].T.float())
