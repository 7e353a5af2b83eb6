// The elements and the arithmetic of matrix instructions.
#pragma once

#include "templates/sim/host.h"

#include <vector>

namespace tlc::simulator {

/// Row-major. A double holds every type of element exactly.
struct Matrix {
  Matrix(int rows, int columns) : rows(rows), columns(columns), values(rows * columns) {}

  double& at(int row, int column) { return values[row * columns + column]; }
  const double& at(int row, int column) const { return values[row * columns + column]; }

  int rows, columns;
  std::vector<double> values;
};

int bitsOf(MatrixType type);
inline int bytesOf(MatrixType type) { return bitsOf(type) / 8; }
const char* nameOf(MatrixType type);

double readElement(MatrixType type, const void* elements, int index);
/// For the types of sums. Integers wrap.
void writeElement(MatrixType type, void* elements, int index, double value);

/// Drops the 13 bits of each float that NVIDIA's instructions ignore.
void truncateToTf32(Matrix& matrix);

/// d += a * b, rounded to the type of d. When b has more rows than a has columns, all three are stacks of
/// independent products.
void multiplyAccumulate(MatrixTypes types, const Matrix& a, const Matrix& b, Matrix& d);

} // namespace tlc::simulator
