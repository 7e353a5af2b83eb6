"""A matrix product in TileLang's own words: one warpgroup loads by TMA, and two multiply half the rows each.

Each block works through several tiles, and its ring of stages carries on from one to the next.
"""

import tilelang
import tilelang.language as T


@tilelang.jit(out_idx=[2])
def specialized_gemm(M, N, K, blocks=132, block_M=128, block_N=256, block_K=64, stages=3):
    half = block_M // 2
    steps = T.ceildiv(K, block_K)
    rows, columns = T.ceildiv(M, block_M), T.ceildiv(N, block_N)

    @T.macro
    def corner(tile):
        return tile % rows * block_M, tile // rows * block_N

    @T.macro
    def multiply(block, first_row, a, b, total, out, full, free, C):
        for turn in T.serial(T.ceildiv(rows * columns - block, blocks)):
            y, x = corner(turn * blocks + block)
            T.clear(total)
            for k in T.serial(steps):
                step = turn * steps + k
                T.barrier_wait(full[step % stages], step // stages % 2)
                T.wgmma_gemm(a[step % stages, :, :], b[step % stages, :, :], total, transpose_B=True)
                T.wait_wgmma(1)
                if k > 0:
                    T.barrier_arrive(free[(step - 1) % stages])
            T.wait_wgmma(0)
            T.warpgroup_fence_operand(total)
            T.barrier_arrive(free[(turn * steps + steps - 1) % stages])
            T.copy(total, out)
            T.copy(out, C[y + first_row : y + first_row + half, x : x + block_N])

    @T.prim_func
    def main(A: T.Tensor((M, K), T.float16), B: T.Tensor((N, K), T.float16), C: T.Tensor((M, N), T.float16)):
        with T.Kernel(blocks, threads=384) as block:
            a_upper = T.alloc_shared((stages, half, block_K), T.float16)
            a_lower = T.alloc_shared((stages, half, block_K), T.float16)
            b = T.alloc_shared((stages, block_N, block_K), T.float16)
            out_upper = T.alloc_shared((half, block_N), T.float16)
            out_lower = T.alloc_shared((half, block_N), T.float16)
            upper = T.alloc_fragment((half, block_N), T.float32)
            lower = T.alloc_fragment((half, block_N), T.float32)
            full = T.alloc_barrier([128] * stages)
            free = T.alloc_barrier([256] * stages)

            thread = T.get_thread_binding()
            if thread < 128:
                T.dec_max_nreg(40)
                for turn in T.serial(T.ceildiv(rows * columns - block, blocks)):
                    y, x = corner(turn * blocks + block)
                    for k in T.serial(steps):
                        step = turn * steps + k
                        slot, z = step % stages, k * block_K
                        T.barrier_wait(free[slot], (step // stages + 1) % 2)
                        T.tma_copy(A[y : y + half, z : z + block_K], a_upper[slot, :, :], barrier=full[slot])
                        T.tma_copy(
                            A[y + half : y + block_M, z : z + block_K],
                            a_lower[slot, :, :],
                            barrier=full[slot],
                        )
                        T.tma_copy(B[x : x + block_N, z : z + block_K], b[slot, :, :], barrier=full[slot])
                        T.barrier_arrive(full[slot])
            elif thread < 256:
                T.inc_max_nreg(232)
                multiply(block, 0, a_upper, b, upper, out_upper, full, free, C)
            else:
                T.inc_max_nreg(232)
                multiply(block, half, a_lower, b, lower, out_lower, full, free, C)

    return main
