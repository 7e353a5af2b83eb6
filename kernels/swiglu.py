"""SwiGLU, the gate of a feed-forward layer, and its gradient."""

import tlc
import tlc.language as T

BLOCK_ELEMENTS = 2048


def for_each_element(shape, columns, visit):
    rows = BLOCK_ELEMENTS // columns
    with T.Kernel(T.ceildiv(shape[1], columns), T.ceildiv(shape[0], rows), threads=128) as (x, y):
        for i, j in T.Parallel(rows, columns):
            visit(y * rows + i, x * columns + j)


@tlc.jit
def swiglu(Gate, Up, columns=2048, dtype=T.float16):
    shape = T.dynamic("count"), T.dynamic("width")
    Gate: T.Tensor(shape, dtype)
    Up: T.Tensor(shape, dtype)
    Y = T.empty(shape, dtype)

    def apply(i, j):
        gate = T.float32(Gate[i, j])
        Y[i, j] = gate * T.sigmoid(gate) * Up[i, j]

    for_each_element(shape, columns, apply)
    return Y


@tlc.jit
def swiglu_backward(dY, Gate, Up, columns=2048, dtype=T.float16):
    shape = T.dynamic("count"), T.dynamic("width")
    dY: T.Tensor(shape, dtype)
    Gate: T.Tensor(shape, dtype)
    Up: T.Tensor(shape, dtype)
    dGate = T.empty(shape, dtype)
    dUp = T.empty(shape, dtype)

    def differentiate(i, j):
        dy, gate, up = T.float32(dY[i, j]), T.float32(Gate[i, j]), T.float32(Up[i, j])
        opening = T.sigmoid(gate)
        dGate[i, j] = dy * up * (opening * (1 + gate * (1 - opening)))
        dUp[i, j] = dy * (gate * opening)

    for_each_element(shape, columns, differentiate)
    return dGate, dUp
