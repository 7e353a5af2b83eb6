// The table of ops. Each is defined beside its plan.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tlc::ops {

class Arguments;
class Recipe;

/// One of a plan's choices that a caller may make instead. A kernel's other parameters describe the operands,
/// so overriding one would change the result.
struct Override {
  enum class Kind : std::uint8_t { Size, Count, Flag, Sizes }; ///< A size is at least 1, and a count 0.

  std::string_view name;
  Kind kind = Kind::Size;
};

struct Operation {
  std::string_view name;
  /// A part of a record has a name such as "quantized.codes".
  std::vector<std::string_view> operands;
  std::vector<std::string_view> options; ///< Besides "target".
  std::vector<Override> overrides;
  /// Checks the arguments, and says what to run. It depends on nothing else, so its work is remembered.
  void (*plan)(const Arguments& in, Recipe& recipe) = nullptr;
};

const Operation& operationNamed(std::string_view name);

/// The overrides of every tiled product, and then `others`.
std::vector<Override> productOverrides(std::initializer_list<Override> others = {});

Operation matmulOperation();
Operation groupedMatmulOperation();
Operation groupedMatmulBackwardDataOperation();
Operation groupedMatmulBackwardWeightOperation();
Operation routeOperation();
Operation routeBackwardOperation();
Operation applyExpertsOperation();
Operation applyExpertsBackwardOperation();
Operation moeOperation();
Operation quantizeFp8Operation();
Operation quantizeBlocksOperation();
Operation scaledMatmulOperation();
Operation groupedScaledMatmulOperation();
Operation sparseCompressOperation();
Operation sparseMatmulOperation();
Operation quantizeOperation();
Operation ternarizeOperation();
Operation interleaveOperation();
Operation quantizedMatmulOperation();
Operation groupedQuantizedMatmulOperation();
Operation intMatmulOperation();
Operation bitnetLinearOperation();
Operation attentionOperation();
Operation attentionBackwardOperation();
Operation varlenAttentionOperation();
Operation varlenAttentionBackwardOperation();
Operation pagedAttentionOperation();
Operation mlaDecodeOperation();
Operation softmaxOperation();
Operation rmsNormOperation();
Operation layerNormOperation();
Operation addRmsNormOperation();
Operation addLayerNormOperation();
Operation softmaxBackwardOperation();
Operation rmsNormBackwardOperation();
Operation layerNormBackwardOperation();
Operation swigluOperation();
Operation swigluBackwardOperation();
Operation rotaryOperation();
Operation rotaryBackwardOperation();
Operation crossEntropyOperation();
Operation crossEntropyBackwardOperation();
Operation linearCrossEntropyOperation();
Operation linearCrossEntropyBackwardOperation();
Operation convOperation();
Operation convBackwardDataOperation();
Operation convBackwardWeightOperation();

} // namespace tlc::ops
