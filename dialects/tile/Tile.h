// The tile dialect.
#pragma once

#include "dialects/tile/Access.h"
#include "dialects/tile/Layout.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Builders.h"

#include "dialects/tile/Dialect.h.inc"
#include "dialects/tile/Enums.h.inc"
#include "dialects/tile/Interfaces.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/tile/Types.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/Attributes.h.inc"
#define GET_OP_CLASSES
#include "dialects/tile/Ops.h.inc"

namespace tlc::tile {

/// On `scf.for`: an integer, the most iterations whose loads may be in flight.
inline constexpr llvm::StringLiteral kStagesAttribute = "tile.stages";

/// On `scf.for`: the loop is to be unrolled fully.
inline constexpr llvm::StringLiteral kUnrollAttribute = "tile.unroll";

/// On `scf.for`: the loop is not to be unrolled at all.
inline constexpr llvm::StringLiteral kRolledAttribute = "tile.rolled";

/// On a statement of a kernel that has no roles yet: only the producer will run it.
inline constexpr llvm::StringLiteral kProducerAttribute = "tile.producer";

/// On a kernel, a group or a copy: its user, not the compiler, orders it against other threads.
inline constexpr llvm::StringLiteral kByHandAttribute = "tile.by_hand";

/// On a group: it runs beside the one before it, as the arms of one branch do. No barrier comes between.
inline constexpr llvm::StringLiteral kBesideAttribute = "tile.beside";

/// On a program: the pieces of C text that its kernels may call.
inline constexpr llvm::StringLiteral kSourcesAttribute = "tile.sources";

/// A local array stays in registers only if the loops over it are unrolled.
inline constexpr int64_t kMaxUnrolledElements = 256;

/// Whether TMA ever fills a slot of the ring.
bool isFilledByTma(mlir::Value ring);

/// The threads that run the op together: those of its group or role, or else of its kernel.
int64_t threadsAround(mlir::Operation* op);

/// The language's name for an element type, such as "float16". Signless integers count as signed.
std::string dtypeName(mlir::Type elementType);

} // namespace tlc::tile
