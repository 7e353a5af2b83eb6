"""The small product by which a matrix instruction is tested."""

import tlc
import tlc.language as T

TILE = 128


@tlc.jit
def probe(
    A, B, A_scales, B_scales, size, a_type, b_type, sum_type, scale_type, block, is_scaled, transposes, moves
):
    """A B^T, and with `transposes` also A^T B, which reads both operands in the other order."""
    A: T.Tensor((size, size), a_type)
    B: T.Tensor((size, size), b_type)
    A_scales: T.Tensor((size, size // block), scale_type)
    B_scales: T.Tensor((size, size // block), scale_type)
    C = T.empty((size, size), T.float32)
    depth = min(1024 // a_type.bits, 128)
    with T.Kernel(size // TILE, size // TILE, threads=256) as (x, y):
        a = T.alloc_shared((TILE, depth), a_type)
        b = T.alloc_shared((TILE, depth), b_type)
        total = T.alloc_fragment((TILE, TILE), sum_type)
        T.clear(total)
        for k in T.Pipelined(size // depth, num_stages=2):
            T.copy(A[y * TILE, k * depth], a)
            T.copy(B[x * TILE, k * depth], b)
            if is_scaled:
                a_scales = T.alloc_shared((TILE, depth // block), scale_type)
                b_scales = T.alloc_shared((TILE, depth // block), scale_type)
                T.copy(A_scales[y * TILE, k * depth // block], a_scales)
                T.copy(B_scales[x * TILE, k * depth // block], b_scales)
                T.gemm_scaled(a, b, total, a_scales, b_scales, transpose_B=True)
            else:
                T.gemm(a, b, total, transpose_B=True)
        if transposes:
            a_down = T.alloc_shared((depth // 2, TILE), a_type)
            b_down = T.alloc_shared((depth // 2, TILE), b_type)
            for k in T.Pipelined(2 * size // depth, num_stages=2):
                T.copy(A[k * depth // 2, y * TILE], a_down)
                T.copy(B[k * depth // 2, x * TILE], b_down)
                T.gemm(a_down, b_down, total, transpose_A=True)
        T.copy(total, C[y * TILE, x * TILE])
    # Sums and an A that start in registers reach tensor memory by other instructions. The products cancel.
    if moves:
        with T.Kernel(1, threads=128):
            a, held = T.alloc_shared((TILE, depth), a_type), T.alloc_fragment((TILE, depth), a_type)
            b = T.alloc_shared((TILE, depth), b_type)
            total = T.alloc_fragment((TILE, TILE), sum_type)
            T.copy(A[0, 0], a)
            T.copy(A[0, 0], held)
            T.copy(B[0, 0], b)
            T.copy(C[0, 0], total)
            for operand in a, held:
                T.gemm(operand, b, total, transpose_B=True)
                for i, j in T.Parallel(TILE, TILE):
                    total[i, j] = -total[i, j]
            T.copy(total, C[0, 0])
    return C
