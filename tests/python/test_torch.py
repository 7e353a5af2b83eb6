"""Kernels on PyTorch's tensors: shortcuts for repeated calls, `torch.compile`, and custom ops."""

import pytest

import tlc
import tlc.language as T
from torch_harness import compiled
from torch_harness import device as device

torch = pytest.importorskip("torch")
F = torch.nn.functional

BIAS = 0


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
