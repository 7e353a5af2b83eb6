// The text and place of the errors of TileLang's words.
#include "tests/frontend/Errors.h"

namespace tlc::frontend {
namespace {

const std::string kReduceScope = "with T.attr(T.comm_reducer(max, [0]), 'reduce_scope', 0):\n  ";

const std::vector<Case> kAnnotations{
    inKernel("$T.annotate_safe_value({1: 2})",
             "a key of T.annotate_safe_value must be a buffer, not the integer 1"),
    withTiles("$T.annotate_safe_value({s: 2})", "only a tensor can be read outside its bounds"),
    withTiles("$T.copy(A[0, 0], s)\nT.annotate_safe_value({A: 2})",
              "the tensor 'A' has a T.annotate_safe_value, which must come before this statement"),
    inKernel("$T.annotate_layout({X: T.Layout((256,), lambda i: ())})",
             "the function of a T.Layout must give at least one index"),
    inKernel("$T.annotate_layout({X: T.Layout((256,), lambda i: min(i, 7))})",
             "the function of a tensor's T.Layout may use only"),
    inKernel("$T.annotate_layout({X: T.Layout((128,), lambda i: i)})",
             "this T.Layout has the shape (128,), but the tensor 'X' has the shape (256,)"),
};

const std::vector<Case> kAddresses{
    inKernel("$T.atomic_add(T.make_tensor(I[0], 4)[0], 1)",
             "what T.make_tensor gives can only be loaded, stored and copied"),
    inKernel("$T.make_tensor(I[0], 4, 'int4')",
             "T.make_tensor cannot make a tensor of int4; make one of uint8"),
    inKernel("$T.make_tensor(I[0], (4, 4), strides=(1,))", "the shape (4, 4) needs 2 strides"),
    inKernel("$T.call_extern('int4', 'f')", "a C function cannot return the packed type int4"),
    inKernel("$T.ldg64(T.alloc_var('int32'))", "a vector lies in a row of a buffer"),
    inKernel("$T.atomic_addx2(X[0], X[2], return_prev=True)",
             "tlc has no vectors for T.atomic_addx2 to return"),
    inKernel("$T.atomic_addx2(X[0], T.alloc_var('float'))",
             "T.atomic_addx2 adds 2 neighbours of a row to those of another"),
    inKernel("$T.dp4a(I, I, I)", "'A' of T.dp4a must hold int8"),
    inKernel("v = T.alloc_var('int8')\n$T.dp4a(v, v, I)",
             "'A' of T.dp4a must be a buffer, or the first of four of its elements"),
};

const std::vector<Case> kCopies{
    withTiles("$T.tma_copy(A[0, 0], s[0, 0], T.alloc_barrier(1))", "T.tma_copy needs the size of its tile"),
    withTiles("$T.ptx_cp_async(s[0, 0], X[0], 4)",
              "T.ptx_cp_async moves whole bytes between rows of one dtype, not from float32 to float16"),
    withTiles("$T.ptx_cp_async(s[0, 0], A[0, 0], 0)",
              "'num_elems' of T.ptx_cp_async must be at least 1, not 0"),
    inKernel("$T.ptx_wait_group(-1)", "'num' of T.ptx_wait_group must be at least 0, not -1"),
    inKernel("$T.alloc_barrier([])", "T.alloc_barrier needs at least one count"),
    inKernel("$T.barrier_wait(T.alloc_barrier(1), None)",
             "'parity' of T.barrier_wait must be an integer, not None"),
    inFunction("def k():\n  with T.Kernel(2, cluster=2):\n    s = T.alloc_shared((), 'int')\n    "
               "$T.copy_cluster(s, s, dst_block=1)",
               "T.copy_cluster needs buffers of at least one dimension"),
    inKernel("m = $T.alloc_barrier(1)\nT.sync_grid()\nT.barrier_arrive(m)",
             "this cannot be used on both sides of T.sync_grid"),
};

const std::vector<Case> kThreads{
    inKernel("$T.ws()", "T.ws needs the number of at least one warpgroup"),
    inKernel("$T.wait_wgmma(8)", "'id' of T.wait_wgmma must be from 0 to 7, not 8"),
    inKernel("$T.shfl_xor(X, 1)", "lanes exchange numbers, not the tensor 'X'"),
    inKernel("$T.shfl_xor(x, 1, width=3)", "'width' of T.shfl_xor must be a power of 2"),
    inKernel("for i in range(x): $T.activemask()", "lanes may leave a loop of run-time length one by one"),
    inFunction("def k():\n  with T.Kernel(1, threads=48): $T.activemask()",
               "T.activemask needs whole warps of 32 lanes"),
    inKernel("$T.thread_binding(256, 'threadIdx.x')",
             "T.thread_binding asks for 256 along this axis, but T.Kernel has 128"),
    inKernel("$T.thread_binding({1}, {2})", "T.thread_binding counts with integers, not with a set"),
    inKernel("$T.grid()", "T.grid needs at least one extent"),
    inKernel("$T.Kernel(1, is_cpu=True)", "tlc compiles for GPUs"),
    inFunction("def k():\n  with T.Kernel(1): leave = T.thread_return()\n  $leave",
               "T.thread_return must stand inside 'with T.Kernel(...)'"),
    inKernel("def g():\n  if X[0]: T.thread_return()\n  return 1\nX[0] = $g() if x else 2",
             "a conditional expression cannot end the kernel"),
    inKernel("def g(v):\n  if x: T.thread_return()\n  return v\n$T.custom_gradient(abs)(g)(X[0])",
             "a helper with a gradient rule cannot end the kernel"),
};

const std::vector<Case> kReductions{
    inKernel("$T.comm_reducer(max, 0)", "'identity' of T.comm_reducer must be a list of one number"),
    inKernel("with T.attr((), 'reduce_scope', 0): $T.tvm_thread_allreduce(1, x, True, I[0], x)",
             "T.tvm_thread_allreduce must stand inside 'with T.attr("),
    inKernel(kReduceScope + "$T.tvm_thread_allreduce(2, x, True, I[0], x)",
             "T.tvm_thread_allreduce takes 1, a value, a condition"),
    inKernel(kReduceScope + "$T.tvm_thread_allreduce(1, x, True, I[0], x)",
             "the last arguments of T.tvm_thread_allreduce must be indices of the thread"),
    inKernel("$T.alloc_reducer(4, 'float', op='bitor')", "a reducer with op='bitor' holds integers"),
    inKernel("$T.reducer_update(T.alloc_reducer(4, 'int'), 1)",
             "'target' of T.reducer_update is one element of a reducer"),
    inKernel("r = T.alloc_reducer(4, 'int', op='bitor')\nfor i in T.Parallel(256): $r[I[i]] |= "
             "i\nT.finalize_reducer(r)",
             "this update of a reducer needs an atomic, since its subscripts are not of the forms"),
};

const std::vector<Case> kNumbers{
    inKernel("$T.ieee_add(T.float64(x), 1, 'rz')", "T.ieee_add rounds float64 only to the nearest"),
    inKernel("$T.cast(X[0], 'float16', round='rz')", "T.cast rounds only to the nearest"),
    inKernel("$T.rng_rand_float(16)", "'bit' of T.rng_rand_float must be 32 or 64, not 16"),
};

INSTANTIATE_TEST_SUITE_P(Annotations, Error, testing::ValuesIn(kAnnotations));
INSTANTIATE_TEST_SUITE_P(Addresses, Error, testing::ValuesIn(kAddresses));
INSTANTIATE_TEST_SUITE_P(Copies, Error, testing::ValuesIn(kCopies));
INSTANTIATE_TEST_SUITE_P(Threads, Error, testing::ValuesIn(kThreads));
INSTANTIATE_TEST_SUITE_P(Reductions, Error, testing::ValuesIn(kReductions));
INSTANTIATE_TEST_SUITE_P(Numbers, Error, testing::ValuesIn(kNumbers));

} // namespace
} // namespace tlc::frontend
