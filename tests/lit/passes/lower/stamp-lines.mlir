// RUN: tlc-opt --trace --stamp-lines %s | FileCheck %s
// RUN: tlc-opt --stamp-lines %s | FileCheck %s --check-prefix PLAIN
// PLAIN-NOT: stamp

// CHECK: tile.stamp_points = [
// CHECK-SAME: depth = 0 : i64, kind = "work"}
// CHECK-SAME: cycles = 700 : i64, depth = 1 : i64, kind = "work", loop = {{.*}}, steps = 2 : i64}
// CHECK-SAME: depth = 1 : i64, kind = "barrier"}
// CHECK-SAME: depth = 1 : i64, kind = "work"}
// CHECK-SAME: {depth = 0 : i64, last}]
// CHECK-SAME: tile.stamp_tracks = [{kernel = 0 : index, role = "", warpgroup = 0 : index}, {{.*}} warpgroup = 1 : index}]
tile.program "p" {
  %0 = arith.constant 0 : index
  %1 = arith.constant 1 : index
  %9 = arith.constant 9 : index
  %one = arith.constant 1.0 : f32
  // CHECK: %[[BUFFER:.*]] = tile.scalar "tlc.stamps"
  tile.kernel grid(%9) threads 256 {
  ^bb0(%block: index):
    %a = tile.alloc "a" : !tile.buffer<256xf32, shared>
    // One stamp serves a line. A row of the buffer has two warpgroups of four blocks.
    // CHECK: simt.stamp<1, 8, 65536> %[[BUFFER]]
    // CHECK-NEXT: tile.fill
    // CHECK-NEXT: tile.fill
    // CHECK-NEXT: scf.for
    tile.fill %a with %one : !tile.buffer<256xf32, shared> loc("k.py":1:1)
    tile.fill %a with %one : !tile.buffer<256xf32, shared> loc("k.py":1:9)
    scf.for %k = %0 to %9 step %1 {
      // CHECK-NEXT: simt.stamp<2,
      // CHECK-NEXT: tile.parallel
      // CHECK-NOT: simt.stamp
      // CHECK: }
      tile.parallel [256] {
      ^bb0(%i: index):
        tile.store %one, %a[%i] : !tile.buffer<256xf32, shared> loc("k.py":4:1)
      } loc("k.py":3:1)
      // A wait has a span of its own, even within a line.
      // CHECK-NEXT: simt.stamp<3,
      // CHECK-NEXT: tile.barrier
      // CHECK-NEXT: simt.stamp<4,
      // CHECK-NEXT: tile.fill
      tile.barrier loc("k.py":5:1)
      tile.fill %a with %one : !tile.buffer<256xf32, shared> loc("k.py":5:1)
    } {tile.timeline = {cycles = 700, steps = 2, bound = "matrix", spans = []}} loc("k.py":2:1)
    // CHECK: simt.stamp<5,
    // CHECK-NEXT: }
  }
}
