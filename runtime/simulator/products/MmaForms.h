// The matrix products that one warp or wave can run: NVIDIA's mma, and AMD's WMMA and MFMA.
#pragma once

#include "runtime/simulator/Architecture.h"
#include "runtime/simulator/products/Fragments.h"

#include <vector>

namespace tlc::simulator {

/// Where an instruction finds one scale.
struct ScaleSource {
  int lane, byte;
};

struct Scaling {
  int block = 0; ///< 0 for a form without scales.
  MatrixType type = MatrixType::E8M0;
  /// For a row of A or a column of B, and one of its blocks.
  ScaleSource (*ofA)(int row, int block) = nullptr;
  ScaleSource (*ofB)(int column, int block) = nullptr;
};

struct MmaForm {
  Generation generation;
  int m, n, k;
  MatrixType sumType;
  std::vector<MatrixType> operandTypes; ///< A and B may each have any.
  Fragments a, b, d;                    ///< Over (m, k), (k, n) and (m, n). A sparse A has half of k.
  bool isSparse = false;
  Scaling scaling;
};

/// Null if the architecture has none with the shape and the types of these operands.
const MmaForm* findMmaForm(const Architecture& architecture, const MmaOperands& operands);

} // namespace tlc::simulator
