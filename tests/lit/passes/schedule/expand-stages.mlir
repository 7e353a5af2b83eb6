// RUN: tlc-opt %s --target sm_90a --expand-stages --simplify --split-input-file | FileCheck %s

// A load runs early and a store late, so its value passes through two variables. The first step is peeled.
// CHECK-LABEL: tile.program "stages"
// CHECK-COUNT-2: tile.alloc "carried"
// CHECK: tile.load %{{.*}}[%c0] {{.*}}global>
// CHECK: scf.if
// CHECK: tile.load %{{.*}}[%c1] {{.*}}global>
// CHECK-NOT: tile.store {{.*}}global>
// CHECK: scf.for [[I:%.*]] = %c1 to
// CHECK: arith.addi [[I]], %c-1
// CHECK: tile.store {{.*}}global>
// CHECK: arith.addi [[I]], %c1
// CHECK: tile.load {{.*}}global>
// CHECK: }
// CHECK: tile.store {{.*}}global>
// CHECK-NOT: tile.stage
tile.program "stages" {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tile.size "n"
  %x = tile.tensor argument "X"[%n] : !tile.buffer<?xf32, global>
  %y = tile.tensor argument "Y"[%n] : !tile.buffer<?xf32, global>
  tile.kernel grid(%c1) threads 32 {
  ^bb0(%block: index):
    scf.for %i = %c0 to %n step %c1 {
      %value = tile.load %x[%i] {tile.order = 1, tile.stage = -1} : !tile.buffer<?xf32, global>
      tile.store %value, %y[%i] {tile.order = 0, tile.stage = 1} : !tile.buffer<?xf32, global>
    }
  }
}

// -----

// Versions of a fragment come from unrolling, with a tail for each parity.
// CHECK-LABEL: tile.program "versions"
// CHECK: [[EVEN:%.*]] = tile.alloc "f"
// CHECK: [[ODD:%.*]] = tile.alloc "f"
// CHECK: tile.fill [[EVEN]]
// CHECK: scf.for {{.*}} step %c2
// CHECK-NEXT: tile.fill [[ODD]]
// CHECK-NEXT: tile.copy [[EVEN]]
// CHECK-NEXT: tile.fill [[EVEN]]
// CHECK-NEXT: tile.copy [[ODD]]
// CHECK: scf.if
// CHECK-NEXT: tile.fill [[ODD]]
// CHECK-NEXT: tile.copy [[EVEN]]
// CHECK-NEXT: tile.copy [[ODD]]
// CHECK-NEXT: else
// CHECK-NEXT: tile.copy [[EVEN]]
tile.program "versions" {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %n = tile.size "n"
  tile.kernel grid(%c1) threads 32 {
  ^bb0(%block: index):
    %s = tile.alloc "s" : !tile.buffer<32xf32, shared>
    scf.for %i = %c0 to %n step %c1 {
      %f = tile.alloc "f" {tile.versioned} : !tile.buffer<32xf32, fragment>
      tile.fill %f with %one {tile.order = 0, tile.stage = 0} : !tile.buffer<32xf32, fragment>
      tile.copy %f to %s {tile.order = 1, tile.stage = 1} : !tile.buffer<32xf32, fragment>, !tile.buffer<32xf32, shared>
    }
  }
}
