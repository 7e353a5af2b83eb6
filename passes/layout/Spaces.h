// Moves buffers between registers and shared memory.
#pragma once

#include "dialects/target/Target.h"
#include "passes/analysis/Place.h"

namespace tlc {

/// Whether the statement sets every element of the buffer, and does nothing else to it.
bool overwrites(mlir::Operation* statement, const Place& buffer);

/// Makes a fragment of a shared buffer that only carries values from registers to products. A product that
/// needs it transposed then writes it once, in that order. False if the buffer does more.
bool holdInRegisters(mlir::Value operand);

/// Moves to shared memory each A of an asynchronous product that could reach its registers only from there.
void leaveOperandsInShared(tile::KernelOp kernel, const Target& target);

} // namespace tlc
