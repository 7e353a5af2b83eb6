// Brings the operands of a synchronous matrix instruction from shared memory into its registers.
#pragma once

#include "passes/lower/Lowering.h"

namespace tlc::lower {

/// A or B. Its "outer" dimension is M or N.
struct Operand {
  Place place;
  bool isKMajor = false;

  Values at(mlir::Value outer, mlir::Value k) const { return isKMajor ? Values{outer, k} : Values{k, outer}; }
  bool isInRegisters() const { return place.space() == tile::Space::Fragment; }
  int64_t outerSize() const { return place.shape()[isKMajor ? 0 : 1]; }
};

mlir::Value declareMatrices(Builder& builder, const Operand& operand, const tile::Layout& layout);

/// `layout` is one wave's, over (outer, K), and starts at `origin`. What overhangs the operand's outer size
/// reads its edge again, for results that are masked.
void loadMatrices(Lowering& lowering, Builder& builder, const Operand& operand, const tile::Layout& layout,
                  mlir::ValueRange origin, mlir::Value array);

/// How `loadMatrices` reads the operand, for a remark.
std::string describeMatrixLoads(Lowering& lowering, const Operand& operand, const tile::Layout& layout);

} // namespace tlc::lower
