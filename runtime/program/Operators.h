// The operators of launch expressions. A launch, a message and an exported launcher all read this one table.
#pragma once

#include "runtime/program/Manifest.h"

#include "llvm/ADT/ArrayRef.h"

namespace tlc::runtime {

struct Operator {
  Expression::Kind kind;
  const char* python; ///< For messages. A `{}` stands for each operand.
  const char* c;      ///< In terms of the helpers of runtime/export/Support.cpp.
  /// A unary operator ignores `b`. Null for `Select`, which evaluates only one of its arms.
  std::int64_t (*apply)(std::int64_t a, std::int64_t b);
};

/// `kind` must be one that has operands.
const Operator& operatorOf(Expression::Kind kind);

/// Fills in an operator's `python` or `c`.
std::string withOperands(const char* pattern, llvm::ArrayRef<std::string> operands);

} // namespace tlc::runtime
