// How the registers of threads make up the operands of a matrix instruction.
#pragma once

#include "runtime/simulator/products/Matrix.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <vector>

namespace tlc::simulator {

struct Cell {
  int row, column;

  bool operator==(const Cell&) const = default;
};

/// The cell that each element of each lane holds. Elements are numbered as the vendor does.
class Fragments {
public:
  Fragments(int lanes, int elements, llvm::function_ref<Cell(int lane, int element)> cellOf);

  /// A or D on NVIDIA since Turing, where four lanes share a row and each has `run` neighbours in it. Each
  /// warp has 16 of the rows.
  static Fragments inQuads(int rows, int columns, int run);

  int elements() const { return elements_; }
  Cell cellOf(int lane, int element) const { return cells_[lane * elements_ + element]; }
  /// Zeros, in the shape that the fragments cover.
  Matrix blank() const { return {end_.row, end_.column}; }

  void read(MatrixType type, const void* registers, int lane, Matrix& matrix) const;
  void write(MatrixType type, void* registers, int lane, const Matrix& matrix) const;

private:
  int elements_;
  std::vector<Cell> cells_;
  Cell end_{};
};

/// The matrix of which `kept` has two of every four columns. `metadataOf` gives a lane's register of indices,
/// which is read with selector 0. Throws a `Fault` unless each pair of indices ascends.
Matrix expandSparse(int line, const Matrix& kept, llvm::function_ref<const void*(int lane)> metadataOf);

} // namespace tlc::simulator
