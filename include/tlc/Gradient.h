// Asking for a kernel's gradient in place of the kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tlc {

/// A kernel's outputs are the floating-point tensors that it returns, then those of its arguments that it
/// writes. The cotangent of `Y` is named `Y_cotangent`, and the gradient of `X` is `X_gradient`.
struct GradientOptions {
  enum class Part : std::uint8_t {
    /// Takes the kernel's arguments, then a cotangent for each output. It returns the gradients, and writes
    /// no argument.
    Whole,
    /// The kernel itself, which after its own results also returns what `Backward` needs.
    Forward,
    /// Like `Whole`, but after the cotangents it takes some of `Forward`'s results, under their names there.
    /// Arguments must hold what `Forward` left in them.
    Backward,
  };

  /// Empty for every floating-point tensor that the kernel takes and reads.
  std::vector<std::string> wrt;
  /// Every run gives the same bits, at some cost where blocks share a gradient.
  bool deterministic = false;
  Part part = Part::Whole;
};

} // namespace tlc
