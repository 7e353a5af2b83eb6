// Small questions about ops, values and accesses that many passes ask.
#pragma once

#include "passes/support/Index.h"

namespace tlc {

/// Whether `outer`, or any op inside it, passes the test.
bool holds(mlir::Operation* outer, llvm::function_ref<bool(mlir::Operation*)> test);

/// Whether the op has no regions and touches no memory. Slices, views and the thread's index count too.
bool isArithmetic(mlir::Operation* op);

/// Whether the value is defined within the regions of `scope`.
bool isInside(mlir::Operation* scope, mlir::Value value);

/// The op's operands, and what its regions use from outside.
Values inputsOf(mlir::Operation* op);

/// The ops within `scope` that the values are computed from, each after its operands.
llvm::SmallVector<mlir::Operation*> computationOf(mlir::ValueRange values, mlir::Operation* scope);

bool anyWrites(llvm::ArrayRef<tile::Access> accesses);

/// The parallel loop around the access, or else the op that makes it.
mlir::Operation* statementOf(const tile::Access& access);

/// " on line 12" for a message, or nothing if the op has no line.
std::string onLineOf(mlir::Operation* op);

} // namespace tlc
