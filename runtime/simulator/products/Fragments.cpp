// Follows the PTX ISA's formulas for the fragments of mma and wgmma, and its figures of sparse metadata.
#include "runtime/simulator/products/Fragments.h"

#include "runtime/simulator/Fault.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

namespace tlc::simulator {

Fragments::Fragments(int lanes, int elements, llvm::function_ref<Cell(int, int)> cellOf)
    : elements_(elements) {
  cells_.reserve(lanes * elements);
  for (int lane = 0; lane < lanes; ++lane)
    for (int element = 0; element < elements; ++element) {
      const Cell cell = cells_.emplace_back(cellOf(lane, element));
      end_ = {std::max(end_.row, cell.row + 1), std::max(end_.column, cell.column + 1)};
    }
}

Fragments Fragments::inQuads(int rows, int columns, int run) {
  const int halves = rows == 8 ? 1 : 2, lanes = std::max(32, 2 * rows);
  return {lanes, rows * columns / lanes, [&](int lane, int element) {
            const int group = lane % 32 / 4, inGroup = lane % 4, block = element / run;
            return Cell{lane / 32 * 16 + block % halves * 8 + group,
                        (block / halves * 4 + inGroup) * run + element % run};
          }};
}

void Fragments::read(MatrixType type, const void* registers, int lane, Matrix& matrix) const {
  for (int element = 0; element < elements_; ++element) {
    const auto [row, column] = cellOf(lane, element);
    matrix.at(row, column) = readElement(type, registers, element);
  }
}

void Fragments::write(MatrixType type, void* registers, int lane, const Matrix& matrix) const {
  for (int element = 0; element < elements_; ++element) {
    const auto [row, column] = cellOf(lane, element);
    writeElement(type, registers, element, matrix.at(row, column));
  }
}

Matrix expandSparse(int line, const Matrix& kept, llvm::function_ref<const void*(int)> metadataOf) {
  Matrix full(kept.rows, 2 * kept.columns);
  const bool allLanesGive = full.columns == 64;
  for (int row = 0; row < full.rows; ++row)
    for (int four = 0; four < full.columns / 4; ++four) {
      // A quad serves a row and the one 8 below it. With 32 columns, its first two lanes have 16 each, of
      // both rows. With 64, even lanes have the upper row and odd ones the lower, 32 columns each.
      const int quad = row / 16 * 8 + row % 8, lower = row / 8 % 2;
      const int lane = 4 * quad + (allLanesGive ? four / 8 * 2 + lower : four / 4);
      const int nibble = allLanesGive ? four % 8 : lower * 4 + four % 4;
      const int bits = static_cast<const std::uint8_t*>(metadataOf(lane))[nibble / 2] >> nibble % 2 * 4;
      const int first = bits & 3, second = bits >> 2 & 3;
      if (first >= second)
        throw Fault(line,
                    fmt::format("sparse metadata must name two columns in ascending order, but for row {} "
                                "of the instruction it names {} and {}",
                                row, 4 * four + first, 4 * four + second));
      full.at(row, 4 * four + first) = kept.at(row, 2 * four);
      full.at(row, 4 * four + second) = kept.at(row, 2 * four + 1);
    }
  return full;
}

} // namespace tlc::simulator
