// Which variant a launch needs: `Assumptions` in a form that is quick to derive and compare.
#pragma once

#include "runtime/program/Manifest.h"

#include "llvm/ADT/SmallVector.h"

namespace tlc::runtime {

class Binding;

struct VariantKey {
  llvm::SmallVector<TensorAssumption, 16> parameters;
  llvm::SmallVector<SizeAssumption, 8> sizes;
  bool overlapping = false;

  /// For contiguous, aligned and separate tensors whose rows are whole multiples of 16 elements.
  static VariantKey fastest(const Signature& signature);

  /// For any arguments.
  static VariantKey general(const Signature& signature);

  /// The most that holds of these arguments, of all that the program's fastest `key` assumes.
  static VariantKey of(const Binding& binding, VariantKey key);

  Assumptions assumptions(const Signature& signature) const;

  bool operator==(const VariantKey&) const = default;
};

/// Whether a variant that assumes `weaker` is right for all arguments of which `stronger` holds. Both name
/// every tensor and size.
bool implies(const Assumptions& stronger, const Assumptions& weaker);

/// What `needed` assumes and `known` does not, in words that follow "needs", such as "'A' to be contiguous".
std::vector<std::string> unmetAssumptions(const Assumptions& known, const Assumptions& needed);

} // namespace tlc::runtime
