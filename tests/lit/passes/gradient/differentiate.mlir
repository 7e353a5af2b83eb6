// RUN: tlc-opt --split-input-file --differentiate %s | FileCheck %s

// Each element is loaded once, so its gradient is stored and not added.
// CHECK-LABEL: tile.program "square_gradient"
// CHECK-SAME:    returns = ["X_gradient"]
// CHECK:       %[[DY:.*]] = tile.tensor argument "Y_cotangent"
// CHECK:       %[[DX:.*]] = tile.tensor output "X_gradient"
// CHECK:       tile.kernel
// CHECK:         tile.load %[[DY]]
// CHECK-NOT:     tile.atomic
// CHECK:         tile.store {{.*}}, %[[DX]]
// CHECK-NOT:   tile.kernel
tile.program "square" attributes {returns = ["Y"]} {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %x = tile.tensor argument "X"[%c32] : !tile.buffer<32xf32, global>
  %y = tile.tensor output "Y"[%c32] : !tile.buffer<32xf32, global>
  tile.kernel grid(%c1) threads 32 {
  ^bb0(%block: index):
    tile.parallel [32] {
    ^bb0(%i: index):
      %0 = tile.load %x[%i] : !tile.buffer<32xf32, global>
      %1 = arith.mulf %0, %0 : f32
      tile.store %1, %y[%i] : !tile.buffer<32xf32, global>
    }
  }
}

// -----

// The iterations that share an element sum their terms, and then the blocks add theirs in float32.
// CHECK-LABEL: tile.program "spread_gradient"
// CHECK:       %[[SUMS:.*]] = tile.tensor scratch "X_sums"{{.*}}8xf32
// CHECK:       tile.reduce sum {{.*}} along 1
// CHECK:       tile.atomic add relaxed {{.*}}, %[[SUMS]]
// CHECK:       tile.kernel
// CHECK:         arith.truncf
tile.program "spread" attributes {returns = ["Y"]} {
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %x = tile.tensor argument "X"[%c8] : !tile.buffer<8xf16, global>
  %y = tile.tensor output "Y"[%c2, %c8, %c8] : !tile.buffer<2x8x8xf16, global>
  tile.kernel grid(%c2) threads 32 {
  ^bb0(%block: index):
    tile.parallel [8, 8] {
    ^bb0(%i: index, %j: index):
      %0 = tile.load %x[%i] : !tile.buffer<8xf16, global>
      tile.store %0, %y[%block, %i, %j] : !tile.buffer<2x8x8xf16, global>
    }
  }
}

// -----

// A state that the adjoint needs goes on a tape, with a slot for each iteration, and is read in reverse.
// CHECK-LABEL: tile.program "iterate_gradient"
// CHECK:       tile.tensor scratch "state_tape"{{.*}}5x32xf32
// CHECK:       scf.for
// CHECK:         math.sin
// CHECK:       scf.for %[[K:.*]] = %
// CHECK:         arith.subi %c4, %[[K]]
// CHECK:         math.cos
tile.program "iterate" attributes {returns = ["Y"]} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %c32 = arith.constant 32 : index
  %x = tile.tensor argument "X"[%c32] : !tile.buffer<32xf32, global>
  %y = tile.tensor output "Y"[%c32] : !tile.buffer<32xf32, global>
  tile.kernel grid(%c1) threads 32 {
  ^bb0(%block: index):
    %state = tile.alloc "state" : !tile.buffer<32xf32, fragment>
    tile.copy %x to %state : !tile.buffer<32xf32, global>, !tile.buffer<32xf32, fragment>
    scf.for %k = %c0 to %c5 step %c1 {
      tile.parallel [32] {
      ^bb0(%i: index):
        %0 = tile.load %state[%i] : !tile.buffer<32xf32, fragment>
        %1 = math.sin %0 : f32
        tile.store %1, %state[%i] : !tile.buffer<32xf32, fragment>
      }
    }
    tile.copy %state to %y : !tile.buffer<32xf32, fragment>, !tile.buffer<32xf32, global>
  }
}
