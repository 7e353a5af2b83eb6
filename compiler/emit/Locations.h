// What locations tell about the user's source: names and line numbers.
#pragma once

#include "mlir/IR/Location.h"
#include "llvm/ADT/DenseMap.h"

namespace tlc::emit {

/// Empty when the user gave the value no name.
llvm::StringRef userName(mlir::Location location);

class LineNumbers {
public:
  /// Lines count in the file of `program`.
  explicit LineNumbers(mlir::Location program);

  /// The innermost line of a call chain that lies in that file, or 0.
  unsigned lineOf(mlir::Location location);

private:
  unsigned search(mlir::Location location);

  mlir::StringAttr file_;
  llvm::DenseMap<mlir::Location, unsigned> lines_;
};

} // namespace tlc::emit
