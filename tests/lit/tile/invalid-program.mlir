// Programs, kernels, roles and rings that do not verify.
// RUN: tlc-opt --split-input-file --verify-diagnostics %s

tile.program "p" {
  %a = tile.scalar "x" : f32
  // expected-error @below {{has the name of an earlier parameter}}
  %b = tile.tensor argument "x"[] : !tile.buffer<f32, global>
}

// -----

// expected-error @below {{returns C, which is no parameter}}
tile.program "p" attributes {returns = ["C"]} {
  %a = tile.scalar "x" : f32
}

// -----

tile.program "p" {
  // expected-error @below {{must be global}}
  %a = tile.tensor argument "A"[] : !tile.buffer<f32, shared>
}

// -----

tile.program "p" {
  // expected-error @below {{needs a size, and if any a stride, for each dimension}}
  %a = tile.tensor argument "A"[] : !tile.buffer<4xf32, global>
}

// -----

tile.program "p" {
  %i = arith.constant 1 : index
  // expected-error @below {{needs a size, and if any a stride, for each dimension}}
  %a = tile.tensor argument "A"[%i, %i] strides[%i] : !tile.buffer<1x1xf32, global>
}

// -----

tile.program "p" {
  // expected-error @below {{needs 1 to 1024 threads}}
  tile.kernel grid() threads 1025 {
    tile.barrier
  }
}

// -----

tile.program "p" {
  %i = arith.constant 1 : index
  // expected-error @below {{needs 2 index arguments}}
  tile.kernel grid(%i, %i) threads 32 {
  ^bb0(%x: index):
  }
}

// -----

tile.program "p" {
  tile.kernel grid() threads 128 {
    // expected-error @below {{can only be followed by other roles}}
    tile.role "consumer" threads 128 {
      tile.barrier
    }
    tile.barrier
  }
}

// -----

%i = arith.constant 1 : index
%a = tile.alloc "a" : !tile.buffer<8x8xf32, shared>
// expected-error @below {{needs an allocation with slots}}
%s = tile.slot %a[%i] : !tile.buffer<8x8xf32, shared>

// -----

tile.program "p" {
  %one = arith.constant 1 : index
  // expected-error @below {{needs a size of its cluster for each dimension of its grid}}
  tile.kernel grid(%one) threads 128 attributes {cluster = array<i64: 2, 1>} {
  ^bb0(%x: index):
  }
}

// -----

%ring = tile.ring slots 2
// expected-error @below {{needs 1 index arguments}}
tile.ring.produce %ring {
^bb0(%slot: i32):
}
