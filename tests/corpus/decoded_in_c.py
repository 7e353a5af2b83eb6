"""A product with 4-bit weights, which a C function decodes, in TileLang's own words.

A word holds eight codes: the even ones in its low half, and the odd ones in its high half.
A weight is its code less 8.
"""

import tilelang
import tilelang.language as T

DECODE = """
__device__ __forceinline__ void decode_word(const unsigned* word, void* weights) {
#pragma unroll
  for (int i = 0; i < 4; ++i) {
#ifdef __CUDA_ARCH__
    // In the low bits of 1024.0, a code adds itself.
    const unsigned biased = (*word >> 4 * i & 0x000f000f) | 0x64006400;
    asm("sub.f16x2 %0, %1, %2;" : "=r"(static_cast<unsigned*>(weights)[i]) : "r"(biased), "r"(0x64086408));
#else
    static_cast<half*>(weights)[2 * i] = float(*word >> 4 * i & 15) - 8;
    static_cast<half*>(weights)[2 * i + 1] = float(*word >> (4 * i + 16) & 15) - 8;
#endif
  }
}
"""


@tilelang.jit(out_idx=[2])
def decoded_in_c(M, N, K, block_M=128, block_N=128, block_K=128, stages=2, threads=256):
    words = block_K // 8

    @T.prim_func
    def main(
        A: T.Tensor((M, K), T.float16), W: T.Tensor((N, K // 8), T.uint32), C: T.Tensor((M, N), T.float16)
    ):
        with T.Kernel(T.ceildiv(N, block_N), T.ceildiv(M, block_M), threads=threads) as (x, y):
            T.import_source(DECODE)
            a = T.alloc_shared((block_M, block_K), T.float16)
            codes = T.alloc_shared((block_N, words), T.uint32)
            w = T.alloc_shared((block_N, block_K), T.float16)
            word = T.alloc_local((1,), T.uint32)
            weights = T.alloc_local((8,), T.float16)
            total = T.alloc_fragment((block_M, block_N), T.float32)
            thread = T.get_thread_binding()

            T.clear(total)
            for k in T.Pipelined(K // block_K, num_stages=stages):
                T.copy(A[y * block_M, k * block_K], a)
                T.copy(W[x * block_N, k * words], codes)
                for step in T.unroll(block_N * words // threads):
                    i, j = (step * threads + thread) // words, thread % words
                    word[0] = codes[i, j]
                    T.call_extern(
                        "handle", "decode_word", T.access_ptr(word, "r"), T.access_ptr(weights, "w")
                    )
                    for v in T.vectorized(8):
                        w[i, j * 8 + v] = weights[v]
                T.gemm(a, w, total, transpose_B=True)
            T.copy(total, C[y * block_M, x * block_N])

    return main
