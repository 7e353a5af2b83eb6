// Scalar ops: parentheses, casts, wrapping and the guards against undefined behaviour.
// RUN: tlc-opt --print-source --split-input-file %s | FileCheck %s

tile.program "integers" {
  %one = arith.constant 1 : index
  %a_ = tile.scalar "a" : i32
  %b_ = tile.scalar "b" : i32
  %c_ = tile.scalar "c" : i8
  %n_ = tile.size "n"
  simt.kernel "integers" blocks %one inputs(%a_, %b_, %c_, %n_ : i32, i32, i8, index)
      attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  ^bb0(%a: i32, %b: i32, %c: i8, %n: index):
    %at = arith.constant 0 : i32
    %c3 = arith.constant 3 : i32
    %c32 = arith.constant 32 : i32
    %minus = arith.constant -1 : i32
    %eight = arith.constant 8 : index
    %true = arith.constant true
    %int = simt.registers "r"[1] : !simt.ptr<i32>
    %long = simt.registers "l"[1] : !simt.ptr<i64>
    %bool = simt.registers "t"[1] : !simt.ptr<i1>

    // CHECK: r = (a + b) * 3 - (a - 1);
    %0 = arith.addi %a, %b overflow<nsw> : i32
    %1 = arith.muli %0, %c3 overflow<nsw> : i32
    %2 = arith.addi %a, %minus overflow<nsw> : i32
    %3 = arith.subi %1, %2 overflow<nsw> : i32
    simt.set %int[%at : i32] = %3 : !simt.ptr<i32>, i32

    // CHECK-NEXT: r = u32(a) * u32(b) + 3;
    %4 = arith.muli %a, %b : i32
    %5 = arith.addi %4, %c3 : i32
    simt.set %int[%at : i32] = %5 : !simt.ptr<i32>, i32

    // CHECK-NEXT: r = (u32(a) / 32 % 3) >> 3;
    %6 = arith.divui %a, %c32 : i32
    %7 = arith.remui %6, %c3 : i32
    %8 = arith.shrui %7, %c3 : i32
    simt.set %int[%at : i32] = %8 : !simt.ptr<i32>, i32

    // CHECK-NEXT: r = tlc::shift_right(tlc::floor_div(tlc::div(a, -1), b), 32);
    %9 = arith.divsi %a, %minus : i32
    %10 = arith.floordivsi %9, %b : i32
    %11 = arith.shrsi %10, %c32 : i32
    simt.set %int[%at : i32] = %11 : !simt.ptr<i32>, i32

    // CHECK-NEXT: l = (n * 8 + i64(tlc::wrap<i8>(c + c))) & 7;
    %12 = arith.muli %n, %eight : index
    %13 = arith.addi %c, %c : i8
    %14 = arith.index_cast %13 : i8 to index
    %15 = arith.addi %12, %14 : index
    %16 = tile.mod %15, %eight : index
    %17 = arith.index_cast %16 : index to i64
    simt.set %long[%at : i32] = %17 : !simt.ptr<i64>, i64

    // CHECK-NEXT: t = !(u32(a) < u32(b)) && (b & 1) != 0;
    %18 = arith.cmpi ult, %a, %b : i32
    %19 = arith.xori %18, %true : i1
    %20 = arith.trunci %b : i32 to i1
    %21 = arith.andi %19, %20 : i1
    simt.set %bool[%at : i32] = %21 : !simt.ptr<i1>, i1
  }
}

// -----

tile.program "floats" {
  %one = arith.constant 1 : index
  %x_ = tile.scalar "x" : f32
  %h_ = tile.scalar "h" : f16
  simt.kernel "floats" blocks %one inputs(%x_, %h_ : f32, f16)
      attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  ^bb0(%x: f32, %h: f16):
    %at = arith.constant 0 : i32
    %tenth = arith.constant -0.1 : f32
    %lowest = arith.constant 0xFF800000 : f32
    %half = arith.constant 1.5 : f16
    %float = simt.registers "r"[1] : !simt.ptr<f32>
    %int = simt.registers "i"[1] : !simt.ptr<i32>

    // CHECK: r = x - -(-0.1f) / tlc::exp2(tlc::max(x, -tlc::infinity<f32>()));
    %0 = arith.negf %tenth : f32
    %1 = arith.maxnumf %x, %lowest : f32
    %2 = math.exp2 %1 : f32
    %3 = arith.divf %0, %2 : f32
    %4 = arith.subf %x, %3 : f32
    simt.set %float[%at : i32] = %4 : !simt.ptr<f32>, f32

    // CHECK-NEXT: i = tlc::convert<u32>(!(h >= f16{0x3e00 /* 1.5 */}) ? h : h * h);
    %5 = arith.cmpf ult, %h, %half : f16
    %6 = arith.mulf %h, %h : f16
    %7 = arith.select %5, %h, %6 : f16
    %8 = arith.fptoui %7 : f16 to i32
    simt.set %int[%at : i32] = %8 : !simt.ptr<i32>, i32
  }
}

// -----

tile.program "fast" attributes {fast_math} {
  %one = arith.constant 1 : index
  %x_ = tile.scalar "x" : f32
  %y_ = tile.scalar "y" : f64
  simt.kernel "fast" blocks %one inputs(%x_, %y_ : f32, f64)
      attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  ^bb0(%x: f32, %y: f64):
    %at = arith.constant 0 : i32
    %float = simt.registers "r"[1] : !simt.ptr<f32>
    %double = simt.registers "d"[1] : !simt.ptr<f64>

    // CHECK: r = tlc::fast::div(tlc::fast::exp2(x), tlc::erf(x));
    %0 = math.exp2 %x : f32
    %1 = math.erf %x : f32
    %2 = arith.divf %0, %1 : f32
    simt.set %float[%at : i32] = %2 : !simt.ptr<f32>, f32

    // CHECK-NEXT: d = tlc::exp2(y) / y;
    %3 = math.exp2 %y : f64
    %4 = arith.divf %3, %y : f64
    simt.set %double[%at : i32] = %4 : !simt.ptr<f64>, f64

    // CHECK-NEXT: r = tlc::unfused_multiply(x, x) / x;
    %5 = arith.mulf %x, %x {tile.exact} : f32
    %6 = arith.divf %5, %x {tile.exact} : f32
    simt.set %float[%at : i32] = %6 : !simt.ptr<f32>, f32
  }
}
