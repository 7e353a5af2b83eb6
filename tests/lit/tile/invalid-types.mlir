// Types and layouts that do not parse.
// RUN: tlc-opt --split-input-file --verify-diagnostics %s

// expected-error @below {{expected the space global, shared, fragment, local or tmem}}
%a = tile.alloc "a" : !tile.buffer<4xf32, constant>

// -----

// expected-error @below {{elements must be integers or floats}}
%a = tile.alloc "a" : !tile.buffer<4x!tile.ring, shared>

// -----

// expected-error @below {{only a global buffer may be empty or have a dynamic size}}
%a = tile.alloc "a" : !tile.buffer<?xf32, shared>

// -----

// expected-error @below {{only a global buffer may be empty or have a dynamic size}}
%a = tile.alloc "a" : !tile.buffer<4x0xf32, fragment>

// -----

// expected-error @below {{expected a dimension such as d0, or `replicas`}}
%a = tile.alloc "a" {layout = #tile.layout<registers [4: rows], threads []>} : !tile.buffer<4xf32, fragment>
