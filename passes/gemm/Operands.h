// Copies a product's operands and sums to where its instruction, or its loops, can use them.
#pragma once

#include "passes/analysis/Place.h"
#include "passes/gemm/OrderOfK.h"

namespace tlc::gemm {

/// A or B. Its outer dimension is M or N, and its inner one K.
struct Operand {
  mlir::Value buffer;
  bool isKMajor = false; ///< K is its last dimension.
  mlir::Type type;       ///< The one that is needed.
  int64_t k = 0;         ///< What one instruction takes of it.

  llvm::SmallVector<int64_t> shape(int64_t outer, int64_t inner) const {
    return isKMajor ? llvm::SmallVector<int64_t>{outer, inner} : llvm::SmallVector<int64_t>{inner, outer};
  }
  int64_t outerSize() const { return Place(buffer).shape()[isKMajor ? 0 : 1]; }
  int64_t innerSize() const { return Place(buffer).shape()[isKMajor ? 1 : 0]; }
  int64_t paddedSize() const { return llvm::divideCeilSigned(innerSize(), k) * k; }
  bool isUsableAsIs() const { return Place(buffer).elementType() == type && innerSize() % k == 0; }
};

/// Gives a whole fragment this layout, unless it has another. Returns whether it now has this one.
bool claim(mlir::Value buffer, const tile::Layout& layout);

/// Copies the operand into a new buffer of the needed type and order, with zeros up to a whole instruction's
/// K. With an `order`, it is transposed, and each step along K is permuted.
void copyOperand(Builder& builder, Operand& operand, tile::Space space, bool isKMajor,
                 const std::optional<OrderOfK>& order = std::nullopt);

/// C itself if it can serve, or else a fragment that is copied from and back to it. A null `layout` allows
/// any.
mlir::Value accumulator(Builder& builder, tile::GemmOp gemm, mlir::Type type, const tile::Layout* layout);

/// For a product that can only add: clears the sums first wherever it is to overwrite them.
void clearUnlessAccumulating(Builder& builder, tile::GemmOp gemm, mlir::Value sum);

} // namespace tlc::gemm
