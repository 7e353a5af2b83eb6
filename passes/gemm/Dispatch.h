// The steps of `dispatch-gemms`.
#pragma once

#include "passes/Passes.h"
#include "passes/gemm/GemmTiling.h"
#include "passes/support/Index.h"

namespace tlc::gemm {

struct Choice {
  GemmTiling tiling;
  mlir::Type a, b, sum; ///< Each holds every value of the operand's own type.
};

/// The first row of the target's table that can do the product, as it is or else with wider operands.
std::optional<Choice> chooseInstruction(tile::GemmOp gemm, tile::WarpPolicy policy,
                                        const PassContext& context);

/// Records the choice, and copies any operand that the instruction cannot use where it is.
void useInstruction(tile::GemmOp gemm, const Choice& choice);

/// Replaces the product by loops of multiply-adds.
void useScalars(tile::GemmOp gemm);

/// Makes a sparse product a dense one, of A with its zeros put back.
void expandSparse(tile::GemmOp gemm);

/// Makes a scaled product a plain one, of operands that are first multiplied by their scales.
void decodeScales(tile::GemmOp gemm, tile::WarpPolicy policy, const PassContext& context);

/// `count` bits of a row of the metadata, from a multiple of `count`.
Index metadataBits(Builder& builder, tile::GemmOp gemm, mlir::Value row, Index first, int64_t count);

} // namespace tlc::gemm
