"""Multi-head latent attention for one step of decoding, in TileLang's own words.

One warpgroup makes the weights and the left half of the output, and hands its weights to the next, which
makes the right half. The third loads. The number of keys is a multiple of `block_K`.
"""

import tilelang
import tilelang.language as T

LOG2E = 1.4426950408889634


@tilelang.jit(out_idx=[4], pass_configs={tilelang.PassConfigKey.TL_ENABLE_FAST_MATH: True})
def specialized_mla(batch, heads, keys, dim=512, rotary_dim=64, block_H=64, block_K=64):
    half, steps = dim // 2, keys // block_K
    factor = (dim + rotary_dim) ** -0.5 * LOG2E

    @T.prim_func
    def main(
        Q: T.Tensor((batch, heads, dim), T.float16),
        QRotary: T.Tensor((batch, heads, rotary_dim), T.float16),
        Latent: T.Tensor((batch, keys, dim), T.float16),
        Rotary: T.Tensor((batch, keys, rotary_dim), T.float16),
        Out: T.Tensor((batch, heads, dim), T.float16),
    ):
        with T.Kernel(heads // block_H, batch, threads=384) as (x, b):
            q_left = T.alloc_shared((block_H, half), T.float16)
            q_right = T.alloc_shared((block_H, half), T.float16)
            q_rotary = T.alloc_shared((block_H, rotary_dim), T.float16)
            left = T.alloc_shared((2, block_K, half), T.float16)
            right = T.alloc_shared((2, block_K, half), T.float16)
            rotary = T.alloc_shared((2, block_K, rotary_dim), T.float16)
            weight = T.alloc_shared((block_H, block_K), T.float16)
            scale = T.alloc_shared((block_H,), T.float32)

            score = T.alloc_fragment((block_H, block_K), T.float32)
            own_weight = T.alloc_fragment((block_H, block_K), T.float16)
            total_left = T.alloc_fragment((block_H, half), T.float32)
            total_right = T.alloc_fragment((block_H, half), T.float32)
            peak = T.alloc_fragment((block_H,), T.float32)
            decay = T.alloc_fragment((block_H,), T.float32)
            part = T.alloc_fragment((block_H,), T.float32)
            mass = T.alloc_fragment((block_H,), T.float32)
            scale_right = T.alloc_fragment((block_H,), T.float32)

            has_queries = T.alloc_barrier(128)
            full = T.alloc_barrier([128, 128])
            free = T.alloc_barrier([256, 256])
            has_weight = T.alloc_barrier(128)
            took_weight = T.alloc_barrier(128)
            h = x * block_H

            # With `T.ws` in the place of these arms, TileLang 0.1.16 puts a barrier between two, and hangs.
            thread = T.get_thread_binding()
            if thread < 128:
                T.inc_max_nreg(240)
                T.clear(total_left)
                T.clear(mass)
                T.fill(peak, -T.infinity(T.float32))
                T.barrier_wait(has_queries, 0)
                for k in T.serial(steps):
                    T.barrier_wait(full[k % 2], k // 2 % 2)
                    T.wgmma_gemm(q_left, left[k % 2, :, :], score, transpose_B=True, clear_accum=True)
                    T.wgmma_gemm(q_right, right[k % 2, :, :], score, transpose_B=True)
                    T.wgmma_gemm(q_rotary, rotary[k % 2, :, :], score, transpose_B=True)
                    T.wait_wgmma(0)
                    T.warpgroup_fence_operand(score)
                    T.copy(peak, decay)
                    T.reduce_max(score, peak, dim=1, clear=False)
                    for i in T.Parallel(block_H):
                        decay[i] = T.exp2((decay[i] - peak[i]) * factor)
                    for i, j in T.Parallel(block_H, block_K):
                        score[i, j] = T.exp2(score[i, j] * factor - peak[i] * factor)
                    T.copy(score, own_weight)
                    T.barrier_wait(took_weight, (k + 1) % 2)
                    T.copy(own_weight, weight)
                    T.copy(decay, scale)
                    T.fence_proxy_async()
                    T.barrier_arrive(has_weight)
                    T.reduce_sum(score, part, dim=1)
                    for i in T.Parallel(block_H):
                        mass[i] = mass[i] * decay[i] + part[i]
                    for i, j in T.Parallel(block_H, half):
                        total_left[i, j] *= decay[i]
                    T.gemm(own_weight, left[k % 2, :, :], total_left)
                    T.barrier_arrive(free[k % 2])
                T.barrier_wait(took_weight, (steps + 1) % 2)
                T.copy(mass, scale)
                T.barrier_arrive(has_weight)
                for i, j in T.Parallel(block_H, half):
                    total_left[i, j] /= mass[i]
                T.copy(total_left, q_left)
                T.copy(q_left, Out[b, h : h + block_H, 0:half])
            elif thread < 256:
                T.inc_max_nreg(200)
                T.clear(total_right)
                for k in T.serial(steps):
                    T.barrier_wait(full[k % 2], k // 2 % 2)
                    T.barrier_wait(has_weight, k % 2)
                    T.copy(scale, scale_right)
                    for i, j in T.Parallel(block_H, half):
                        total_right[i, j] *= scale_right[i]
                    T.gemm(weight, right[k % 2, :, :], total_right)
                    T.barrier_arrive(took_weight)
                    T.barrier_arrive(free[k % 2])
                T.barrier_wait(has_weight, steps % 2)
                T.copy(scale, scale_right)
                for i, j in T.Parallel(block_H, half):
                    total_right[i, j] /= scale_right[i]
                T.copy(total_right, q_right)
                T.copy(q_right, Out[b, h : h + block_H, half:dim])
            else:
                T.dec_max_nreg(56)
                T.tma_copy(Q[b, h : h + block_H, 0:half], q_left, barrier=has_queries)
                T.tma_copy(Q[b, h : h + block_H, half:dim], q_right, barrier=has_queries)
                T.tma_copy(QRotary[b, h : h + block_H, :], q_rotary, barrier=has_queries)
                T.barrier_arrive(has_queries)
                for k in T.serial(steps):
                    slot, n = k % 2, k * block_K
                    T.barrier_wait(free[slot], (k // 2 + 1) % 2)
                    T.tma_copy(Latent[b, n : n + block_K, 0:half], left[slot, :, :], barrier=full[slot])
                    T.tma_copy(Latent[b, n : n + block_K, half:dim], right[slot, :, :], barrier=full[slot])
                    T.tma_copy(Rotary[b, n : n + block_K, :], rotary[slot, :, :], barrier=full[slot])
                    T.barrier_arrive(full[slot])

    return main
