// Ops that do not verify.
// RUN: tlc-opt --split-input-file --verify-diagnostics %s

%i = arith.constant 1 : index
// expected-error @below {{needs an argument for each input}}
simt.kernel "k" blocks %i inputs(%i : index)
    attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  simt.sync_warp
}

// -----

%i = arith.constant 1 : index
// expected-error @below {{needs a size for each dimension of its box, and a stride for all but one}}
%map = simt.tensor_map %i[%i, %i] strides[] box [8, 8] {element_bytes = 2, swizzle_bytes = 0} : index

// -----

%i = arith.constant 1 : index
%r = simt.registers "r"[4] : !simt.ptr<f32>
// expected-error @below {{needs a value of the array's element type}}
%x = simt.get %r[%i : index] : !simt.ptr<f32> -> f16

// -----

%i = arith.constant 1 : index
%r = simt.registers "r"[4] : !simt.ptr<f32>
// expected-error @below {{needs a value of the array's element type}}
simt.set %r[%i : index] = %i : !simt.ptr<f32>, index

// -----

%i = arith.constant 1 : index
simt.kernel "k" blocks %i attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  %1 = arith.constant 1 : i32
  // expected-error @below {{cannot compare unsigned in a kernel}}
  scf.for unsigned %n = %1 to %1 step %1 : i32 {
  }
}

// -----

%i = arith.constant 1 : index
simt.kernel "k" blocks %i attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  %1 = arith.constant 1 : i32
  // expected-error @below {{cannot carry values in a kernel}}
  %last = scf.for %n = %1 to %1 step %1 iter_args(%x = %1) -> i32 : i32 {
    scf.yield %n : i32
  }
}

// -----

%i = arith.constant 1 : index
simt.kernel "k" blocks %i attributes {threads = 32, shared_bytes = 0, resident_blocks = 1, shared_buffers = []} {
  %1 = arith.constant 1 : i32
  %true = arith.constant true
  // expected-error @below {{cannot carry values in a kernel}}
  scf.while (%x = %1) : (i32) -> () {
    scf.condition(%true)
  } do {
    scf.yield %1 : i32
  }
}
