// Tile statements that do not verify.
// RUN: tlc-opt --split-input-file --verify-diagnostics %s

tile.parallel [4] {
^bb0(%i: index):
  // expected-error @below {{cannot stand in another}}
  tile.parallel [4] {
  ^bb0(%j: index):
  }
}

// -----

// expected-error @below {{needs 2 index arguments}}
tile.parallel [4, 4] {
^bb0(%i: index):
}

// -----

// expected-error @below {{has a layout that does not give each element one owner}}
tile.parallel [4] attributes {layout = #tile.layout<registers [2: d0*1], threads [2: d0*1]>} {
^bb0(%i: index):
}

// -----

%a = tile.alloc "a" : !tile.buffer<8x8xf32, shared>
%b = tile.alloc "b" : !tile.buffer<64xf32, shared>
// expected-error @below {{needs operands of one static shape}}
tile.copy %a to %b : !tile.buffer<8x8xf32, shared>, !tile.buffer<64xf32, shared>

// -----

%true = arith.constant true
%a = tile.alloc "a" : !tile.buffer<8x8xf16, local>
%b = tile.alloc "b" : !tile.buffer<8x8xf16, shared>
%c = tile.alloc "c" : !tile.buffer<8x8xf32, fragment>
// expected-error @below {{needs static matrices that are not local}}
tile.gemm %a, %b into %c accumulate %true square
    : !tile.buffer<8x8xf16, local>, !tile.buffer<8x8xf16, shared>, !tile.buffer<8x8xf32, fragment>

// -----

%true = arith.constant true
%a = tile.alloc "a" : !tile.buffer<8x4xf16, shared>
%b = tile.alloc "b" : !tile.buffer<8x8xf16, shared>
%c = tile.alloc "c" : !tile.buffer<8x8xf32, fragment>
// expected-error @below {{has operands whose sizes disagree}}
tile.gemm %a, %b into %c accumulate %true square
    : !tile.buffer<8x4xf16, shared>, !tile.buffer<8x8xf16, shared>, !tile.buffer<8x8xf32, fragment>

// -----

%true = arith.constant true
%a = tile.alloc "a" : !tile.buffer<8x16xf16, shared>
%b = tile.alloc "b" : !tile.buffer<32x8xf16, shared>
%c = tile.alloc "c" : !tile.buffer<8x8xf32, fragment>
%m = tile.alloc "m" : !tile.buffer<8x1xi16, shared>
// expected-error @below {{needs a matrix of integers with a nibble for each group of each row}}
tile.gemm %a, %b into %c accumulate %true square sparse(%m : !tile.buffer<8x1xi16, shared>)
    : !tile.buffer<8x16xf16, shared>, !tile.buffer<32x8xf16, shared>, !tile.buffer<8x8xf32, fragment>

// -----

%a = tile.alloc "a" : !tile.buffer<8x8xf32, shared>
// expected-error @below {{names a dimension that its source lacks}}
tile.reduce sum %a along 2 into %a : !tile.buffer<8x8xf32, shared>, !tile.buffer<8x8xf32, shared>

// -----

%a = tile.alloc "a" : !tile.buffer<8x8xf32, shared>
// expected-error @below {{needs a destination with the source's other dimensions}}
tile.reduce sum %a along 1 into %a : !tile.buffer<8x8xf32, shared>, !tile.buffer<8x8xf32, shared>

// -----

%a = tile.alloc "a" : !tile.buffer<8x8xf32, shared>
// expected-error @below {{names a dimension that its source lacks}}
tile.scan %a along 2 into %a : !tile.buffer<8x8xf32, shared>, !tile.buffer<8x8xf32, shared>

// -----

%a = tile.alloc "a" : !tile.buffer<8x8xf32, shared>
%b = tile.alloc "b" : !tile.buffer<8xf32, shared>
// expected-error @below {{needs operands of one static shape}}
tile.scan %a along 0 into %b : !tile.buffer<8x8xf32, shared>, !tile.buffer<8xf32, shared>

// -----

tile.program "groups" {
  tile.kernel grid() threads 128 {
    // expected-error @below {{needs some of the threads around it}}
    tile.group from 64 threads 128 {
    }
  }
}

// -----

tile.program "groups" {
  tile.kernel grid() threads 128 {
    // expected-error @below {{needs a group before it, to run beside}}
    tile.group from 64 threads 64 attributes {tile.beside} {
    }
  }
}

// -----

%cell = tile.alloc "cell" : !tile.buffer<i32, shared>
%one = arith.constant 1 : i32
// expected-error @below {{needs an expected element if it compares, and only then}}
%old = tile.atomic cas relaxed %one, %cell[] : !tile.buffer<i32, shared>
