"""`@tlc.jit(differentiable=True)` under PyTorch's autograd and `torch.compile`, and under JAX."""

import os
import subprocess
import sys

import numpy as np
import pytest

import tlc
import tlc.language as T
from harness import ROOT, assert_close, normal
from torch_harness import device as device
from torch_harness import leaves

torch = pytest.importorskip("torch")


@tlc.jit(differentiable=True)
def weighted(X, W, gain: T.float32, rows=4):
    """The softmax of gain * X * W, each row's count of positive elements, and the logarithm of its sum."""
    M, N = T.dynamic("M"), T.const("N")
    X: T.Tensor((M, N), T.float32)
    W: T.Tensor((N,), T.float32)
    Y, Counts, Level = T.empty((M, N), T.float32), T.empty((M,), T.int32), T.empty((M,), T.float32)
    with T.Kernel(T.ceildiv(M, rows)) as b:
        y, mass = T.alloc_fragment((rows, N), T.float32), T.alloc_fragment((rows,), T.float32)
        signs, counts = T.alloc_fragment((rows, N), T.int32), T.alloc_fragment((rows,), T.int32)
        for i, j in T.Parallel(rows, N):
            y[i, j] = T.exp(gain * X[b * rows + i, j] * W[j])
            signs[i, j] = X[b * rows + i, j] > 0
        T.reduce_sum(y, mass)
        T.reduce_sum(signs, counts)
        for i, j in T.Parallel(rows, N):
            Y[b * rows + i, j] = y[i, j] / mass[i]
        for i in T.Parallel(rows):
            Counts[b * rows + i], Level[b * rows + i] = counts[i], T.log(mass[i])
    return Y, Counts, Level


def plain_weighted(x, w, gain):
    return (gain * x * w).softmax(1), (x > 0).sum(1), (gain * x * w).logsumexp(1)


@tlc.jit(differentiable=True)
def scale_in_place(X: T.Tensor((50,), T.float32), Y: T.Tensor((50,), T.float32)):
    with T.Kernel(1):
        for i in T.Parallel(50):
            Y[i] *= T.sin(X[i])


@tlc.jit(out_idx=[2], differentiable=True)
def adder(size):
    @T.prim_func
    def main(X: T.Tensor((size,)), Y: T.Tensor((size,)), Z: T.Tensor((size,))):
        with T.Kernel(1):
            for i in T.Parallel(size):
                Z[i] = X[i] + Y[i] ** 2

    return main


def loss_of(layer):
    def loss(x, w):
        y, counts, level = layer(x.tanh(), w, 0.5)
        return (y.T * counts).square().sum() + level.sum()  # The cotangents are transposed, and expanded.

    return loss


def assert_agree(ours, plain, *arguments):
    trained = [x for x in arguments if x.requires_grad]
    results = [function(*arguments) for function in (ours, plain)]
    gradients = [torch.autograd.grad(result, trained) for result in results]
    torch.testing.assert_close((results[0], gradients[0]), (results[1], gradients[1]), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("form", ["function", "compiled", "tuned"])
def test_autograd(device, form):
    layer = {
        "function": lambda kernel: kernel,
        "compiled": tlc.compile,
        "tuned": tlc.autotune([{"rows": 2}, {"rows": 4}], progress=None),
    }[form](weighted)
    for rows in 10, 10, 7:
        x, w = leaves((rows, 24), (24,))
        with torch.no_grad():  # This leaves a shortcut, which the next call must not take.
            assert not layer(x, w, 0.5)[0].requires_grad
        assert_agree(loss_of(layer), loss_of(plain_weighted), x, w)


def test_only_the_gradients_that_are_needed_are_made(device):
    x, w = torch.randn(10, 24), *leaves((24,))
    y, counts, _ = weighted(x, w, 1.0)
    assert (y.requires_grad, counts.requires_grad) == (True, False)
    with tlc.record_launches() as programs, torch.autograd.set_multithreading_enabled(False):
        y[:, 0].sum().backward()
    assert [program.signature.results for program in programs] == [("W_gradient",)]
    assert_agree(lambda w: weighted(x, w, 1.0)[0][:, 0].sum(), lambda w: (x * w).softmax(1)[:, 0].sum(), w)


def in_place(kernel):
    def loss(x, y):
        z = y * 2
        kernel(x, z)
        return z.square().sum()

    return loss


def plain_in_place(x, y):
    y.mul_(x.sin())


def test_an_argument_that_is_written_carries_the_gradient(device):
    x, y = leaves((50,), (50,))
    assert_agree(in_place(scale_in_place), in_place(plain_in_place), x, y)
    assert_agree(in_place(scale_in_place), in_place(plain_in_place), x, y.detach())
    with pytest.raises(tlc.Error, match="writes 'Y', which is a leaf that requires a gradient"):
        scale_in_place(x, y)


@pytest.mark.parametrize("part", [lambda y: y[1], lambda y: y.view(-1)[25:75]])
def test_a_view_that_is_written_passes_the_gradient_to_its_base(device, part):
    def loss_with(scale):
        def loss(x, leaf):
            y = leaf * 2
            scale(x, part(y))
            return y.square().sum()

        return loss

    assert_agree(loss_with(scale_in_place), loss_with(plain_in_place), *leaves((50,), (2, 50)))


def test_a_changed_argument_is_noticed_only_if_the_gradient_reads_it(device):
    (leaf,) = leaves((50,))
    x, y = leaf * 1, leaf * 1
    z = adder(50)(x, y)
    x.zero_()
    (gradient,) = torch.autograd.grad(z.sum(), leaf, retain_graph=True)
    torch.testing.assert_close(gradient, 1 + 2 * leaf)
    y.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        z.sum().backward()


def test_deterministic_algorithms_give_the_same_bits(device):
    x, w = leaves((64, 24), (24,))
    torch.use_deterministic_algorithms(True)
    try:
        gradients = []
        for seed in range(3):
            with tlc.launch_options(seed=seed):
                gradients += torch.autograd.grad(weighted(x, w, 1.0)[2].sum(), w)
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(gradient, gradients[0]) for gradient in gradients)
    torch.testing.assert_close(gradients[0], (x * (x * w).softmax(1)).sum(0), rtol=1e-4, atol=1e-4)


def test_what_autograd_cannot_do_is_refused(device):
    x, y, gain = leaves((50,), (50,), ())
    with pytest.raises(tlc.Error, match="cannot be differentiated again"):
        torch.autograd.grad(adder(50)(x, y).sum(), y, create_graph=True)
    with pytest.raises(tlc.Error, match="cannot take 'out' while an argument requires a gradient"):
        adder(50)(x, y, out=torch.empty(50))
    with pytest.raises(tlc.Error, match="'gain' is a scalar parameter of 'weighted', which has no gradient"):
        weighted(x[None], y, gain)
    x, y, forward = x.detach(), y.detach(), torch.autograd.forward_ad
    adder(50)(x, y)
    with forward.dual_level(), pytest.raises(tlc.Error, match="has no forward-mode derivative"):
        adder(50)(x, forward.make_dual(y, x))


@tlc.jit(differentiable=True)
def add_product(Factors, Sum):
    Factors: (T.Tensor((50,)), T.Tensor((50,)))
    Sum: T.Tensor((50,))
    with T.Kernel(1):
        for i in T.Parallel(50):
            Sum[i] += Factors[0][i] * Factors[1][i]
    return Sum, Factors[0]


def test_a_tuple_of_tensors_and_results_that_are_arguments(device):
    def loss(x, y):
        total, same = add_product((x, y), torch.ones(50))
        return (total * same).sum()

    assert_agree(loss, lambda x, y: ((1 + x * y) * x).sum(), *leaves((50,), (50,)))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_torch_compile(device, backend):
    compiled = torch.compile(loss_of(weighted), fullgraph=True, backend=backend)
    for rows in [10] if backend == "inductor" else [10, 7, 13]:  # The second makes the size dynamic.
        assert_agree(compiled, loss_of(plain_weighted), *leaves((rows, 24), (24,)))


def test_torch_compile_of_a_factory_and_of_a_kernel_that_writes(device):
    def loss(x, y):
        return in_place(scale_in_place)(x, adder(50)(x, y))

    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    assert_agree(compiled, lambda x, y: in_place(plain_in_place)(x, x + y**2), *leaves((50,), (50,)))


@pytest.mark.parametrize("is_traced", [False, True])
def test_vjp_takes_tensors_of_pytorch(device, is_traced):
    gradient = tlc.vjp(weighted)
    call = (
        torch.compile(lambda *values: gradient(*values), fullgraph=True, backend="aot_eager")
        if is_traced
        else gradient
    )
    for rows, has_both in (10, True), (10, True), (10, False), (7, False), (7, True):
        x, w, dy, dlevel = *leaves((rows, 24), (24,)), torch.randn(rows, 24), torch.randn(rows)
        y, _, level = plain_weighted(x, w, 0.5)
        want = torch.autograd.grad((y, level), (x, w), (dy * has_both, dlevel))
        got = call(x.detach(), w.detach(), 0.5, dy if has_both else None, dlevel)
        torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


def test_the_lesson_trains():
    lesson = ROOT / "examples" / "lessons" / "08_gradients.py"
    script = f"import runpy, torch; runpy.run_path({str(lesson)!r}, run_name='__main__')"
    assert "PyTorch trains it too" in subprocess.check_output([sys.executable, "-P", "-c", script], text=True)


class TestJax:
    @pytest.fixture(autouse=True)
    def jax(self):
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        self.jax = pytest.importorskip("jax")

    def plain(self, x, w, gain):
        return self.jax.nn.softmax(gain * x * w), (x > 0).sum(1), self.jax.nn.logsumexp(gain * x * w, 1)

    @pytest.mark.parametrize("wrt", [(0, 1), (1,)])
    @pytest.mark.parametrize("order", ["grad", "jit of grad", "grad of jit", "vmap of grad"])
    def test_grad(self, order, wrt):
        jax = self.jax

        def gradient(layer):
            def loss(x, w):
                y, counts, _ = layer(x, w, 0.5)
                return ((y.T * counts) ** 2).sum()

            found = jax.grad(jax.jit(loss) if order == "grad of jit" else loss, wrt)
            return {"jit of grad": jax.jit(found), "vmap of grad": jax.vmap(found, (0, None))}.get(
                order, found
            )

        x = jax.numpy.asarray(normal(*[2] * order.startswith("vmap"), 10, 24, dtype=np.float32))
        w = jax.numpy.asarray(normal(24, dtype=np.float32))
        for got, want in zip(gradient(weighted)(x, w), gradient(self.plain)(x, w), strict=True):
            assert_close(np.asarray(got), want, 1e-4)

    @pytest.mark.parametrize("is_traced", [False, True])
    def test_vjp(self, is_traced):
        x, w, dlevel = (
            self.jax.numpy.asarray(normal(*shape, dtype=np.float32)) for shape in [(10, 24), (24,), (10,)]
        )

        def call(x, w, dlevel):
            return tlc.vjp(weighted)(x, w, 0.5, None, dlevel)

        wanted = self.jax.vjp(lambda x, w: self.plain(x, w, 0.5)[2], x, w)[1](dlevel)
        for got, want in zip((self.jax.jit(call) if is_traced else call)(x, w, dlevel), wanted, strict=True):
            assert_close(np.asarray(got), want, 1e-4)
