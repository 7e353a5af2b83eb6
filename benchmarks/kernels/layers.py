"""The forward kernels of a transformer's rows, as a user writes them. tlc derives their gradients."""

import tlc
import tlc.language as T

EPSILON = 1e-5


@tlc.jit(differentiable=True)
def rms_norm(X, Weight, rows=1, threads=256):
    M, N = T.const("M, N")
    X: T.Tensor((M, N), T.bfloat16)
    Weight: T.Tensor((N,), T.bfloat16)
    Y = T.empty((M, N), T.bfloat16)
    with T.Kernel(T.ceildiv(M, rows), threads=threads) as block:
        x = T.alloc_fragment((rows, N), T.float32)
        squares = T.alloc_fragment((rows, N), T.float32)
        total = T.alloc_fragment((rows,), T.float32)
        T.copy(X[block * rows, 0], x)
        for i, j in T.Parallel(rows, N):
            squares[i, j] = x[i, j] * x[i, j]
        T.reduce_sum(squares, total, dim=1)
        for i in T.Parallel(rows):
            total[i] = T.rsqrt(total[i] / N + EPSILON)
        for i, j in T.Parallel(rows, N):
            Y[block * rows + i, j] = x[i, j] * total[i] * Weight[j]
    return Y


@tlc.jit(differentiable=True)
def layer_norm(X, Weight, Bias, rows=1, threads=256):
    M, N = T.const("M, N")
    X: T.Tensor((M, N), T.bfloat16)
    Weight: T.Tensor((N,), T.bfloat16)
    Bias: T.Tensor((N,), T.bfloat16)
    Y = T.empty((M, N), T.bfloat16)
    with T.Kernel(T.ceildiv(M, rows), threads=threads) as block:
        x = T.alloc_fragment((rows, N), T.float32)
        squares = T.alloc_fragment((rows, N), T.float32)
        total = T.alloc_fragment((rows,), T.float32)
        spread = T.alloc_fragment((rows,), T.float32)
        T.copy(X[block * rows, 0], x)
        T.reduce_sum(x, total, dim=1)
        for i, j in T.Parallel(rows, N):
            x[i, j] -= total[i] / N
            squares[i, j] = x[i, j] * x[i, j]
        T.reduce_sum(squares, spread, dim=1)
        for i in T.Parallel(rows):
            spread[i] = T.rsqrt(spread[i] / N + EPSILON)
        for i, j in T.Parallel(rows, N):
            Y[block * rows + i, j] = x[i, j] * spread[i] * Weight[j] + Bias[j]
    return Y


@tlc.jit(differentiable=True, fast_math=True)
def softmax(X, rows=1, threads=256):
    M, N = T.const("M, N")
    X: T.Tensor((M, N), T.bfloat16)
    Y = T.empty((M, N), T.bfloat16)
    with T.Kernel(T.ceildiv(M, rows), threads=threads) as block:
        x = T.alloc_fragment((rows, N), T.float32)
        peak = T.alloc_fragment((rows,), T.float32)
        mass = T.alloc_fragment((rows,), T.float32)
        T.copy(X[block * rows, 0], x)
        T.reduce_max(x, peak, dim=1)
        for i, j in T.Parallel(rows, N):
            x[i, j] = T.exp(x[i, j] - peak[i])
        T.reduce_sum(x, mass, dim=1)
        for i, j in T.Parallel(rows, N):
            x[i, j] /= mass[i]
        T.copy(x, Y[block * rows, 0])
    return Y


@tlc.jit(differentiable=True, fast_math=True)
def swiglu(Gate, Up, rows=1, columns=2048, threads=256):
    M, N = T.const("M, N")
    Gate: T.Tensor((M, N), T.bfloat16)
    Up: T.Tensor((M, N), T.bfloat16)
    Y = T.empty((M, N), T.bfloat16)
    with T.Kernel(T.ceildiv(N, columns), T.ceildiv(M, rows), threads=threads) as (x, y):
        for i, j in T.Parallel(rows, columns):
            row, column = y * rows + i, x * columns + j
            gate = T.float32(Gate[row, column])
            Y[row, column] = gate * T.sigmoid(gate) * Up[row, column]
    return Y


@tlc.jit(differentiable=True)
def rotary(X, Cos, Sin, threads=256):
    """Each channel of a head's first half turns with its partner in the second."""
    tokens, heads, half = T.const("tokens, heads, half")
    X: T.Tensor((tokens, heads, 2 * half), T.bfloat16)
    Cos: T.Tensor((tokens, half), T.float32)
    Sin: T.Tensor((tokens, half), T.float32)
    Y = T.empty((tokens, heads, 2 * half), T.bfloat16)
    with T.Kernel(tokens, threads=threads) as t:
        for h, j in T.Parallel(heads, half):
            first, second = X[t, h, j], X[t, h, half + j]
            Y[t, h, j] = first * Cos[t, j] - second * Sin[t, j]
            Y[t, h, half + j] = second * Cos[t, j] + first * Sin[t, j]
    return Y


@tlc.jit(differentiable=True, fast_math=True)
def cross_entropy(Logits, Labels, columns=8192, threads=512):
    rows, vocabulary = T.const("rows, vocabulary")
    Logits: T.Tensor((rows, vocabulary), T.bfloat16)
    Labels: T.Tensor((rows,), T.int64)
    Loss = T.empty((rows,), T.float32)
    with T.Kernel(rows, threads=threads) as r:
        x = T.alloc_fragment((columns,), T.float32)
        reduced = T.alloc_fragment((1,), T.float32)
        peak = T.alloc_var(T.float32, init=-T.infinity(T.float32))
        mass = T.alloc_var(T.float32)
        for step in range(T.ceildiv(vocabulary, columns)):
            for j in T.Parallel(columns):
                at = step * columns + j
                x[j] = Logits[r, at] if at < vocabulary else -T.infinity(T.float32)
            T.reduce_max(x, reduced, dim=0)
            higher = T.max(peak, reduced[0])
            for j in T.Parallel(columns):
                x[j] = T.exp(x[j] - higher)
            T.reduce_sum(x, reduced, dim=0)
            mass = mass * T.exp(peak - higher) + reduced[0]
            peak = higher
        Loss[r] = peak + T.log(mass) - Logits[r, Labels[r]]
    return Loss
