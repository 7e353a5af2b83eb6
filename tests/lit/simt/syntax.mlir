// Every op and type prints as it was written, and survives the generic form.
// RUN: tlc-opt --mlir-print-op-generic %s | tlc-opt > %t.out
// RUN: grep -v -e '^//' -e '^$' %s > %t.in
// RUN: grep . %t.out | diff %t.in -

module {
  tile.program "all" {
    %c64 = arith.constant 64 : index
    %0 = tile.tensor argument "A"[%c64, %c64] : !tile.buffer<64x64xf16, global>
    %1 = simt.tensor_map %0[%c64, %c64] strides[%c64] box [64, 8] {element_bytes = 2 : i64, swizzle_bytes = 128 : i64} : !tile.buffer<64x64xf16, global>
    simt.kernel "all" blocks %c64 inputs(%0, %1 : !tile.buffer<64x64xf16, global>, !simt.tensor_map) attributes {persistent, resident_blocks = 1 : i64, shared_buffers = [["a", 0, 1024]], shared_bytes = 1040 : i64, threads = 128 : i64} {
    ^bb0(%arg0: !simt.ptr<f16>, %arg1: !simt.tensor_map):
      %true = arith.constant true
      %2 = simt.thread_id -> i32
      %3 = simt.block_id -> i32
      %4 = simt.block_count -> i32
      %5 = simt.uniform %2 : i32 -> i32
      %6 = simt.shuffle_xor<16> %2 : i32 -> i32
      simt.release_registers<40>
      simt.claim_registers<232>

      %7 = simt.registers "r"[8] : !simt.ptr<f16>
      %8 = simt.at %arg0[%2 : i32] : !simt.ptr<f16>
      %9 = simt.cast %7 : !simt.ptr<f16> to !simt.ptr<ui32>
      %10 = simt.get %9[%2 : i32] : !simt.ptr<ui32> -> i32
      simt.set %9[%2 : i32] = %10 : !simt.ptr<ui32>, i32

      %11 = simt.load_global %8 : !simt.ptr<f16> -> f16
      simt.store_global %8, %11 : !simt.ptr<f16>, f16
      %12 = simt.load_shared<f16> %2 : i32 -> f16
      simt.store_shared<f16> %2, %12 : i32, f16
      simt.load_global_vector<8> %7, %8 : !simt.ptr<f16>, !simt.ptr<f16>
      simt.store_global_vector<8> %8, %7 : !simt.ptr<f16>, !simt.ptr<f16>
      simt.load_shared_vector<8> %7, %2 : !simt.ptr<f16>, i32
      simt.store_shared_vector<8> %2, %7 : i32, !simt.ptr<f16>
      simt.unpack<4, true, 8> %7, %9 : !simt.ptr<f16>, !simt.ptr<ui32>
      simt.unpack_float4<8> %7, %9 : !simt.ptr<f16>, !simt.ptr<ui32>
      simt.pack<4, 8> %9, %7 : !simt.ptr<ui32>, !simt.ptr<f16>
      %13 = simt.atomic_global<"add", "relaxed"> %8, %11 : !simt.ptr<f16>, f16 -> f16
      %14 = simt.atomic_shared<"max", "seqcst", ui32> %2, %10 : i32, i32 -> i32

      simt.cp_async<16> %2, %8, %true : i32, !simt.ptr<f16>, i1
      simt.cp_async_commit
      simt.cp_async_wait<1>
      simt.prefetch_tensor_map %arg1 : !simt.tensor_map
      simt.tma_load %2, %arg1, %3, %4, %5 : i32, !simt.tensor_map, i32, i32, i32
      simt.tma_store %arg1, %2, %4, %5 : !simt.tensor_map, i32, i32, i32
      simt.tma_store_commit
      simt.tma_store_wait<0>

      simt.barrier<1, 128>
      simt.sync_warp
      simt.fence_proxy_async
      simt.mbarrier_init<4> %3 : i32
      simt.mbarrier_arrive %3 : i32
      simt.mbarrier_expect<1024> %3 : i32
      simt.mbarrier_wait %3, %4 : i32, i32

      simt.ldmatrix<4, true> %7, %2 : !simt.ptr<f16>, i32
      simt.stmatrix<4, false> %2, %7 : i32, !simt.ptr<f16>
      simt.mma<16, 8, 16> %7, %7, %7 : !simt.ptr<f16>, !simt.ptr<f16>, !simt.ptr<f16>
      simt.mma_sparse<16, 8, 32> %7, %7, %7, %9 : !simt.ptr<f16>, !simt.ptr<f16>, !simt.ptr<f16>, !simt.ptr<ui32>
      %15 = simt.matrix_descriptor<16, 1024, 128> %2 : i32 -> i64
      simt.wgmma_fence
      simt.wgmma<16, f16, f16, false, true> %7, %15, %15, %true : !simt.ptr<f16>, i64, i64, i1
      simt.wgmma_registers<16, f16, f16, true> %7, %7, %15, %true : !simt.ptr<f16>, !simt.ptr<f16>, i64, i1
      simt.wgmma_sparse<16, f16, f16, false, true> %7, %15, %15, %9, %true : !simt.ptr<f16>, i64, i64, !simt.ptr<ui32>, i1
      simt.wgmma_commit
      simt.wgmma_wait<0>
      simt.pin_registers<8> %7 : !simt.ptr<f16>

      simt.comment "the end"
      simt.print "%lld\0A", %15 : i64
      simt.fail "never"
    }
  }
}
