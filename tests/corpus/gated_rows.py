"""An elementwise product, a tile at a time. The rows may have any length."""

import tlc
import tlc.language as T


@tlc.jit
def gated_rows(X, Gate, block_M=4, block_N=1024, threads=128):
    M, N = T.dynamic("M"), T.dynamic("N")
    X: T.Tensor((M, N), T.bfloat16)
    Gate: T.Tensor((M, N), T.bfloat16)
    Y = T.empty((M, N), T.bfloat16)

    with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=threads) as (x, y):
        for i, j in T.Parallel(block_M, block_N):
            row, column = y * block_M + i, x * block_N + j
            if row < M and column < N:
                Y[row, column] = X[row, column] * Gate[row, column]
    return Y
