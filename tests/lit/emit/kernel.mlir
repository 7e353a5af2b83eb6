// A kernel's signature, addresses, registers and template calls.
// RUN: tlc-opt --print-source --split-input-file %s | FileCheck %s

// CHECK:      #include "tlc/device.h"
// CHECK:      TLC_DECLARE_WGMMA(64, f32, f16, f16)
// CHECK-NEXT: TLC_DECLARE_WGMMA_REGISTERS(32, f32, bf16, bf16)
// CHECK-EMPTY:
// CHECK-NEXT: TLC_KERNEL(main_kernel, 128, 2)(
// CHECK-NEXT:     const f16* __restrict__ A,
// CHECK-NEXT:     u8* B,
// CHECK-NEXT:     f32 scale,
// CHECK-NEXT:     i64 M,
// CHECK-NEXT:     i64 A_stride0,
// CHECK-NEXT:     const __grid_constant__ tlc::TensorMap A_map) {
tile.program "main" {
  %m = tile.size "M"
  %c64 = arith.constant 64 : index
  %a = tile.tensor argument "A" [%m, %c64] {read} : !tile.buffer<?x64xf16, global>
  %b = tile.tensor output "B" [%m] {written} : !tile.buffer<?xui8, global>
  %scale = tile.scalar "scale" : f32
  %stride = tile.stride "A"[0]
  %map = simt.tensor_map %a[%c64, %m] strides [%stride] box [64, 8] {element_bytes = 2, swizzle_bytes = 128}
      : !tile.buffer<?x64xf16, global>
  simt.kernel "main" blocks %m inputs(%a, %b, %scale, %m, %stride, %map
      : !tile.buffer<?x64xf16, global>, !tile.buffer<?xui8, global>, f32, index, index, !simt.tensor_map)
      attributes {threads = 128, shared_bytes = 0, resident_blocks = 2, shared_buffers = []} {
  ^bb0(%A: !simt.ptr<f16>, %B: !simt.ptr<ui8>, %s: f32, %M: index, %pitch: index, %tma: !simt.tensor_map):
    %0 = arith.constant 0 : i32
    %1 = arith.constant 1 : i32
    %true = arith.constant true

    // CHECK-NEXT: alignas(16) f32 total[32] TLC_UNSET;
    // CHECK-NEXT: alignas(16) bf16 p[8] TLC_UNSET;
    // CHECK-NEXT: f16 single TLC_UNSET;
    %total = simt.registers "total"[32] : !simt.ptr<f32>
    %p = simt.registers "p"[8] : !simt.ptr<bf16>
    %single = simt.registers "single"[1] : !simt.ptr<f16>

    // CHECK-NEXT: single = tlc::load_global([[@LINE+2]], &A[M]);
    %address = simt.at %A[%M : index] : !simt.ptr<f16>
    %half = simt.load_global %address : !simt.ptr<f16> -> f16
    simt.set %single[%0 : i32] = %half : !simt.ptr<f16>, f16

    // CHECK-NEXT: total[1] = total[0] * scale;
    %first = simt.get %total[%0 : i32] : !simt.ptr<f32> -> f32
    %scaled = arith.mulf %first, %s : f32
    simt.set %total[%1 : i32] = %scaled : !simt.ptr<f32>, f32

    // A read does not move past a write.
    // CHECK-NEXT: const f32 v1 = total[0];
    // CHECK-NEXT: total[0] = scale;
    // CHECK-NEXT: total[1] = -v1;
    %old = simt.get %total[%0 : i32] : !simt.ptr<f32> -> f32
    simt.set %total[%0 : i32] = %s : !simt.ptr<f32>, f32
    %negated = arith.negf %old : f32
    simt.set %total[%1 : i32] = %negated : !simt.ptr<f32>, f32

    // Nor does an expression that holds one.
    // CHECK-NEXT: const f32 v2 = -total[0];
    // CHECK-NEXT: tlc::wgmma_wait<0>([[@LINE+4]]);
    // CHECK-NEXT: total[1] = v2;
    %early = simt.get %total[%0 : i32] : !simt.ptr<f32> -> f32
    %opposite = arith.negf %early : f32
    simt.wgmma_wait<0>
    simt.set %total[%1 : i32] = %opposite : !simt.ptr<f32>, f32

    // CHECK-NEXT: i32* words = reinterpret_cast<i32*>(p);
    // CHECK-NEXT: tlc::write_bytes<i32>(&words[1], tlc::read_bytes(&words[0]));
    %words = simt.cast %p : !simt.ptr<bf16> to !simt.ptr<i32> loc("words")
    %word = simt.get %words[%0 : i32] : !simt.ptr<i32> -> i32
    simt.set %words[%1 : i32] = %word : !simt.ptr<i32>, i32

    // CHECK-NEXT: const i8 v3 = tlc::load_global([[@LINE+2]], B);
    // CHECK-NEXT: tlc::atomic_shared<tlc::atomic::max, tlc::atomic::relaxed, u32>([[@LINE+3]], 0, i32(u8(v3)));
    %byte = simt.load_global %B : !simt.ptr<ui8> -> i8
    %wide = arith.extui %byte : i8 to i32
    %unused = simt.atomic_shared<"max", "relaxed", ui32> %0, %wide : i32, i32 -> i32

    // CHECK-NEXT: tlc::tma_load([[@LINE+2]], 0, A_map, 1, tlc::thread_id(), M);
    %thread = simt.thread_id -> i32
    simt.tma_load %0, %tma, %1, %thread, %M : i32, !simt.tensor_map, i32, i32, index

    // CHECK-NEXT: const i64 matrix_descriptor = tlc::matrix_descriptor<16, 1024, 128>(0);
    // CHECK-NEXT: tlc::wgmma<64, f16, f16, false, true>([[@LINE+2]], total, matrix_descriptor, matrix_descriptor, true);
    %descriptor = simt.matrix_descriptor<16, 1024, 128> %0 : i32 -> i64
    simt.wgmma<64, f16, f16, false, true> %total, %descriptor, %descriptor, %true : !simt.ptr<f32>, i64, i64, i1
    simt.wgmma<64, f16, f16, false, false> %total, %descriptor, %descriptor, %true : !simt.ptr<f32>, i64, i64, i1
    simt.wgmma_registers<32, bf16, bf16, false> %total, %p, %descriptor, %true
        : !simt.ptr<f32>, !simt.ptr<bf16>, i64, i1
  }
}

// -----

// Arguments that may overlap are not restricted, and kernels of one name get different entries.
// CHECK:      TLC_KERNEL(copy_kernel, 32, 1)(
// CHECK-NEXT:     const f32* X) {
// CHECK:      TLC_KERNEL(copy_kernel_2, 32, 1)() {
tile.program "copy" attributes {overlapping} {
  %1 = arith.constant 1 : index
  %x = tile.tensor argument "X" [%1] {read} : !tile.buffer<1xf32, global>
  simt.kernel "copy" blocks %1 inputs(%x : !tile.buffer<1xf32, global>)
      attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  ^bb0(%X: !simt.ptr<f32>):
  }
  simt.kernel "copy" blocks %1 attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
    simt.barrier<0, 0>
  }
}
