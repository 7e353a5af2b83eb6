// What to tell the user about a tensor that differentiation added, if the finished program still needs it.
#pragma once

#include "mlir/IR/Diagnostics.h"

namespace tlc::gradient {

struct Note {
  llvm::StringRef tensor;
  mlir::Location location;
  std::string message;
  bool isError = false;
};

using Notes = std::vector<Note>;

} // namespace tlc::gradient
