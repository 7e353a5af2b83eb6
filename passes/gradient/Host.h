// What differentiation adds outside the kernels: sizes, tensors, and kernels over whole tensors.
#pragma once

#include "passes/gradient/Statements.h"

namespace tlc::gradient {

/// It inserts before the first kernel. All kernels stand at the program's end.
Builder hostBuilder(mlir::Operation* within);

/// The name is made unique.
tile::TensorOp addTensor(mlir::Operation* within, tile::TensorKind kind, const llvm::Twine& name,
                         mlir::ValueRange sizes, mlir::Type elementType);

/// A scratch tensor with the shape of `tensor`, and named after it.
mlir::Value addScratchLike(mlir::Value tensor, const llvm::Twine& suffix, mlir::Type elementType);

/// All that the kernels read or write, as `accessed` tells.
Roots tensorsOf(llvm::ArrayRef<tile::KernelOp> kernels, Roots (*accessed)(mlir::Operation*));

/// A kernel that sets each element of `destination` to what `compute` makes of the sources' elements there.
tile::KernelOp mapElements(Builder& builder, mlir::Value destination, mlir::ValueRange sources,
                           llvm::function_ref<mlir::Value(Builder&, mlir::ValueRange)> compute);
tile::KernelOp clearTensor(Builder& builder, mlir::Value tensor);
tile::KernelOp copyTensor(Builder& builder, mlir::Value source, mlir::Value destination);

enum class Side : bool { Least, Most };

/// A bound of an integer of the kernel that the host can compute at launch, or null.
mlir::Value hostBound(tile::KernelOp kernel, mlir::Value value, Side side);
/// The same for the number of a loop's iterations.
mlir::Value mostTrips(mlir::Operation* loop);

mlir::Value tripsOf(Builder& builder, mlir::scf::ForOp loop);
/// The number of the iteration that has this index, counted from 0.
Index tripOf(Builder& builder, mlir::scf::ForOp loop, mlir::Value index);

/// A tensor with room for some values of an on-chip buffer, for each block of a kernel's grid.
class Stash {
public:
  Stash(tile::KernelOp kernel, mlir::Value buffer, mlir::Value slots, const llvm::Twine& suffix);

  /// The builder stands in the kernel, or in one with the same grid.
  mlir::Operation* put(Builder& builder, mlir::Value buffer, mlir::Value slot) const;
  mlir::Operation* get(Builder& builder, mlir::Value buffer, mlir::Value slot) const;
  llvm::StringRef name() const { return Place(tensor_).name(); }

private:
  mlir::Value at(Builder& builder, mlir::Value buffer, mlir::Value slot) const;

  mlir::Value tensor_, slots_;
};

} // namespace tlc::gradient
