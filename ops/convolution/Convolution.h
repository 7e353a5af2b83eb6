// One pass of a convolution, as its plans see it: x [N, *space, G * C] and w [G * K, *kernel, C] give
// y [N, *places, G * K].
#pragma once

#include "ops/Recipe.h"

#include "llvm/ADT/STLExtras.h"

#include <bit>

namespace tlc::ops {

struct Convolution {
  enum class Pass : std::uint8_t { Forward, BackwardData, BackwardWeight };

  /// Checks the arguments, and declares the result.
  static Convolution of(Pass pass, const Arguments& in, Recipe& recipe);

  Pass pass = Pass::Forward;
  std::int64_t batch = 0;
  Shape space, places, kernel, stride, dilation, before, after;
  std::int64_t groups = 1;
  std::int64_t channels = 0; ///< Of one group's input: C.
  std::int64_t filters = 0;  ///< Of one group's output: K.
  /// The pass writes one of these and reads the others. An image that it reads may have a dimension for the
  /// groups.
  Operand x, w, y;

  int rank() const { return static_cast<int>(kernel.size()); }
  std::int64_t taps() const { return productOf(kernel); }
  /// How many pixels a window spans along a dimension.
  std::int64_t span(int dimension) const { return (kernel[dimension] - 1) * dilation[dimension] + 1; }
  bool writesImage() const { return pass != Pass::BackwardWeight; }
  /// The image that a pass which writes an image reads, and the channels of a group in the two.
  const Operand& source() const { return pass == Pass::Forward ? x : y; }
  std::int64_t reads() const { return pass == Pass::Forward ? channels : filters; }
  std::int64_t writes() const { return pass == Pass::Forward ? filters : channels; }
  const Operand& result() const { return pass == Pass::Forward ? y : writesImage() ? x : w; }
  const std::string& dtype() const { return source().dtype; }
  /// Whether groups and channels share a dimension, so that several groups can be read as one.
  bool hasMergedGroups() const { return x.rank() == rank() + 2 && y.rank() == rank() + 2; }

  /// The parameters that all the kernels share. They leave the batch and the space to the launch.
  Defines defines() const;
  /// The same, with those of the kernels that take groups.
  Defines groupedDefines() const;
};

/// Each adds its steps to the recipe. The first two return false for a convolution that they do not suit.
bool planStem(const Convolution& conv, const Arguments& in, Recipe& recipe);
bool planStencil(const Convolution& conv, const Arguments& in, Recipe& recipe);
void planImplicitGemm(const Convolution& conv, const Arguments& in, Recipe& recipe);

inline std::int64_t powerOfTwoFrom(std::int64_t count) {
  return static_cast<std::int64_t>(std::bit_ceil<std::uint64_t>(count));
}

/// How many blocks share the work, unless the caller chose.
std::int64_t partsOf(const Arguments& in, std::int64_t planned);

/// Runs a kernel that leaves so many parts of the result, each of that shape, and adds them in their order.
/// If it adds them `atomically`, it leaves only one.
void runInParts(const Convolution& conv, KernelChoice choice, const Inputs& inputs, std::int64_t parts,
                Shape shape, Recipe& recipe, bool atomically = false);

/// The first choice that takes at most a little longer than the best. With the choices in an order that
/// depends on no size, most sizes share a few programs.
template <typename Choice, typename Cycles>
const Choice& firstOfTheBest(const std::vector<Choice>& choices, double margin, const Cycles& cycles) {
  const auto times = llvm::to_vector(llvm::map_range(choices, cycles));
  const double enough = *llvm::min_element(times) * (1 + margin);
  return choices[llvm::find_if(times, [&](double time) { return time <= enough; }) - times.begin()];
}

} // namespace tlc::ops
