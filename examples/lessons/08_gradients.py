"""Lesson 8: a fused layer's forward kernel alone, and training with the gradient that tlc derives."""

import importlib.util

import numpy as np

import tlc
import tlc.language as T


@tlc.jit(differentiable=True)
def gated_layer(X, Gate, Up, block_M=64):
    """silu(n Gate) * (n Up), where n is each row of X over its root mean square."""
    M, N, K = T.const("M, N, K")
    X: T.Tensor((M, K), T.float16)
    Gate: T.Tensor((K, N), T.float16)
    Up: T.Tensor((K, N), T.float16)
    Y = T.empty((M, N), T.float32)
    with T.Kernel(T.ceildiv(M, block_M), threads=128) as block:
        x = T.alloc_shared((block_M, K), T.float16)
        gate_weights = T.alloc_shared((K, N), T.float16)
        up_weights = T.alloc_shared((K, N), T.float16)
        squares = T.alloc_fragment((block_M, K), T.float32)
        power = T.alloc_fragment((block_M,), T.float32)
        gate = T.alloc_fragment((block_M, N), T.float32)
        up = T.alloc_fragment((block_M, N), T.float32)

        T.copy(X[block * block_M, 0], x)
        T.copy(Gate, gate_weights)
        T.copy(Up, up_weights)
        for i, k in T.Parallel(block_M, K):
            squares[i, k] = T.float32(x[i, k]) ** 2
        T.reduce_sum(squares, power, dim=1)
        T.gemm(x, gate_weights, gate, clear_accum=True)
        T.gemm(x, up_weights, up, clear_accum=True)
        for i, j in T.Parallel(block_M, N):
            scale = T.rsqrt(power[i] / K + 1e-6)
            g = gate[i, j] * scale
            Y[block * block_M + i, j] = g * T.sigmoid(g) * up[i, j] * scale
    return Y


def plain_layer(x, gate, up):
    n = x / np.sqrt(np.mean(np.square(x, dtype=np.float64), axis=1, keepdims=True) + 1e-6)
    return n @ gate / (1 + np.exp(-n @ gate)) * (n @ up)


def train_by_hand(x, target, weights, steps):
    """`tlc.vjp` gives a kernel from the output's cotangent to the gradients. Any framework can call it."""
    gradients_of = tlc.vjp(gated_layer, wrt=("Gate", "Up"))
    losses = []
    for _ in range(steps):
        halves = weights.astype(np.float16)
        error = gated_layer(x, *halves) - target
        losses.append(np.mean(error**2))
        weights = weights - RATE * np.float32(gradients_of(x, *halves, error)) / len(x)
    return losses


def train_with_pytorch(x, target, weights, steps):
    """Since the kernel is marked differentiable, autograd needs nothing more."""
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, target, weights = (torch.tensor(array, device=device) for array in (x, target, weights))
    optimizer = torch.optim.SGD([weights.requires_grad_()], lr=RATE / len(x))
    losses = []
    for _ in range(steps):
        error = gated_layer(x, *weights.half()) - target
        optimizer.zero_grad()
        (error.square().sum() / 2).backward()
        optimizer.step()
        losses.append(error.square().mean().item())
    return losses


RATE = 0.4

if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.standard_normal((200, 32)).astype(np.float16)
    teacher, student = random.standard_normal((2, 2, 32, 16), np.float32) * 32**-0.5
    target = plain_layer(x, *teacher).astype(np.float32)

    # Along any direction, the gradient gives the slope that central differences do.
    weights, direction = student.astype(np.float16), random.standard_normal(student.shape)
    ahead, behind = (plain_layer(x, *(weights + step * direction)) for step in (1e-5, -1e-5))
    gradients = tlc.vjp(gated_layer, wrt=("Gate", "Up"))(x, *weights, target)
    np.testing.assert_allclose(
        np.sum(gradients * direction), np.sum((ahead - behind) * target) / 2e-5, rtol=1e-2
    )
    print("the gradient agrees with NumPy")

    losses = train_by_hand(x, target, student, steps=20)
    assert losses[-1] < losses[0] / 2
    print(f"the loss falls from {losses[0]:.3f} to {losses[-1]:.3f}")
    if importlib.util.find_spec("torch"):
        np.testing.assert_allclose(train_with_pytorch(x, target, student, steps=20), losses, rtol=1e-2)
        print("PyTorch trains it too")
