// Shorthands for the IR that many passes create.
#pragma once

#include "passes/support/Index.h"

namespace tlc {

mlir::Value boolean(Builder& builder, bool value);
mlir::Value zeroOf(Builder& builder, mlir::Type type);
mlir::Value both(Builder& builder, mlir::Value first, mlir::Value second);

/// How many bytes `count` elements of a packed type take.
mlir::Value bytesOf(Builder& builder, mlir::Value count, tile::BufferType packed);

/// The number of an element in row-major order.
Index rowMajor(Builder& builder, llvm::ArrayRef<int64_t> shape, mlir::ValueRange indices);

/// Gives a value the name that it will have in printed source, unless it has one or is a constant.
mlir::Value named(mlir::Value value, llvm::StringRef name);

/// Puts `build`'s ops under the condition.
void when(Builder& builder, mlir::Value condition, llvm::function_ref<void()> build);

/// `build`'s value where the condition holds, and zero elsewhere.
mlir::Value orZero(Builder& builder, mlir::Value condition, mlir::Type type,
                   llvm::function_ref<mlir::Value()> build);

/// Moves an existing op under the condition. Its results are zero where it does not run.
void guard(mlir::Operation* op, mlir::Value condition);

enum class Unroll : bool { No, Yes };

void repeat(Builder& builder, int64_t count, Unroll unroll, llvm::function_ref<void(Index)> build);
void serialLoops(Builder& builder, llvm::ArrayRef<int64_t> extents, Unroll unroll,
                 llvm::function_ref<void(mlir::ValueRange)> build);
tile::ParallelOp parallelLoop(Builder& builder, llvm::ArrayRef<int64_t> extents,
                              llvm::function_ref<void(mlir::ValueRange)> build);

tile::AllocOp allocate(Builder& builder, tile::Space space, llvm::ArrayRef<int64_t> shape,
                       mlir::Type elementType, const llvm::Twine& name);

/// A box of a buffer, which may itself be a slice.
mlir::Value boxOf(Builder& builder, mlir::Value buffer, llvm::ArrayRef<int64_t> corner,
                  llvm::ArrayRef<int64_t> shape);

/// Whether the copy stores the element at these indices of its tile.
mlir::Value areBelow(Builder& builder, mlir::ValueRange indices, tile::CopyOp copy);

/// What the copy does at these indices.
void copyElement(Builder& builder, tile::CopyOp copy, mlir::ValueRange indices);

/// These two take slices too, and convert from and to the given element type.
mlir::Value loadAs(Builder& builder, mlir::Type type, mlir::Value buffer, mlir::ValueRange indices);
void storeFrom(Builder& builder, mlir::Type type, mlir::Value value, mlir::Value buffer,
               mlir::ValueRange indices);

/// Replaces a loop whose bounds and step are constants by a copy of its body for each iteration.
void unrollFully(mlir::scf::ForOp loop);

/// Changes the space of a buffer, and of its slices and views.
void moveTo(mlir::Value buffer, tile::Space space);

/// Moves the computation of the values before a loop or a branch, if it is all arithmetic on what is known
/// there. Returns whether it is.
bool hoistFrom(mlir::Operation* scope, mlir::ValueRange values);

/// Erases the arithmetic, loads and empty branches that nothing needs.
void eraseDeadCode(mlir::Operation* scope);

/// Makes the accesses to `root` within `op` go to `replacement`, through the same slices and views.
void redirect(mlir::Operation* op, mlir::Value root, mlir::Value replacement);

} // namespace tlc
