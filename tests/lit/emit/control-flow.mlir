// Loops and branches, with the values that branches give.
// RUN: tlc-opt --print-source %s | FileCheck %s

tile.program "flow" {
  %size = tile.size "n"
  simt.kernel "flow" blocks %size inputs(%size : index)
      attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  ^bb0(%n: index):
    %0 = arith.constant 0 : i32
    %1 = arith.constant 1 : i32
    %4 = arith.constant 4 : i32
    %two = arith.constant 2 : index

    // CHECK:      i32 count TLC_UNSET;
    // CHECK-NEXT: #pragma unroll
    // CHECK-NEXT: for (i32 i = 0; i < 4; ++i) {
    // CHECK-NEXT:   count = i;
    // CHECK-NEXT: }
    %count = simt.registers "count"[1] : !simt.ptr<i32>
    scf.for %i = %0 to %4 step %1 : i32 {
      simt.set %count[%0 : i32] = %i : !simt.ptr<i32>, i32
    } {tile.unroll}

    // The bound is read once, before the body can change it.
    // CHECK-NEXT: const i32 v1 = count;
    // CHECK-NEXT: for (i32 i = 0; i < v1; ++i) {
    // CHECK-NEXT:   count = i;
    // CHECK-NEXT: }
    %bound = simt.get %count[%0 : i32] : !simt.ptr<i32> -> i32
    scf.for %i = %0 to %bound step %1 : i32 {
      simt.set %count[%0 : i32] = %i : !simt.ptr<i32>, i32
    }

    // CHECK-NEXT: for (i64 i = 2; i < n; i += 2) {
    // CHECK-NEXT:   count = 1;
    // CHECK-NEXT: }
    scf.for %i = %two to %n step %two {
      simt.set %count[%0 : i32] = %1 : !simt.ptr<i32>, i32
    }

    // CHECK-NEXT: i32 chosen;
    // CHECK-NEXT: if (n < 2) {
    // CHECK-NEXT:   chosen = tlc::load_shared<i32>([[@LINE+6]], 4);
    // CHECK-NEXT: } else {
    // CHECK-NEXT:   chosen = 0;
    // CHECK-NEXT: }
    %less = arith.cmpi slt, %n, %two : index
    %chosen = scf.if %less -> i32 {
      %loaded = simt.load_shared<i32> %4 : i32 -> i32
      scf.yield %loaded : i32
    } else {
      scf.yield %0 : i32
    } loc("chosen")

    // CHECK-NEXT: while (count < 4) {
    // CHECK-NEXT:   count = chosen;
    // CHECK-NEXT: }
    scf.while : () -> () {
      %now = simt.get %count[%0 : i32] : !simt.ptr<i32> -> i32
      %more = arith.cmpi slt, %now, %4 : i32
      scf.condition(%more)
    } do {
      simt.set %count[%0 : i32] = %chosen : !simt.ptr<i32>, i32
      scf.yield
    }

    // CHECK-NEXT: while (true) {
    // CHECK-NEXT:   count = chosen;
    // CHECK-NEXT:   if (!(count > 0))
    // CHECK-NEXT:     break;
    // CHECK-NEXT:   count = 4;
    // CHECK-NEXT: }
    scf.while : () -> () {
      simt.set %count[%0 : i32] = %chosen : !simt.ptr<i32>, i32
      %now = simt.get %count[%0 : i32] : !simt.ptr<i32> -> i32
      %positive = arith.cmpi sgt, %now, %0 : i32
      scf.condition(%positive)
    } do {
      simt.set %count[%0 : i32] = %4 : !simt.ptr<i32>, i32
      scf.yield
    }
  }
}
