// Finds an op by its name.
#include "ops/Operation.h"

#include "tlc/Error.h"

#include <fmt/format.h>

namespace tlc::ops {

const Operation& operationNamed(std::string_view name) {
  static const Operation operations[] = {
      matmulOperation(),
      sparseCompressOperation(),
      sparseMatmulOperation(),
      attentionOperation(),
      attentionBackwardOperation(),
      varlenAttentionOperation(),
      varlenAttentionBackwardOperation(),
      pagedAttentionOperation(),
      mlaDecodeOperation(),
      softmaxOperation(),
      rmsNormOperation(),
      layerNormOperation(),
      addRmsNormOperation(),
      addLayerNormOperation(),
      softmaxBackwardOperation(),
      rmsNormBackwardOperation(),
      layerNormBackwardOperation(),
      swigluOperation(),
      swigluBackwardOperation(),
      rotaryOperation(),
      rotaryBackwardOperation(),
      crossEntropyOperation(),
      crossEntropyBackwardOperation(),
      linearCrossEntropyOperation(),
      linearCrossEntropyBackwardOperation(),
      convOperation(),
      convBackwardDataOperation(),
      convBackwardWeightOperation(),
      quantizeOperation(),
      ternarizeOperation(),
      interleaveOperation(),
      quantizedMatmulOperation(),
      groupedQuantizedMatmulOperation(),
      intMatmulOperation(),
      bitnetLinearOperation(),
      groupedMatmulOperation(),
      groupedMatmulBackwardDataOperation(),
      groupedMatmulBackwardWeightOperation(),
      routeOperation(),
      routeBackwardOperation(),
      applyExpertsOperation(),
      applyExpertsBackwardOperation(),
      moeOperation(),
      quantizeFp8Operation(),
      quantizeBlocksOperation(),
      scaledMatmulOperation(),
      groupedScaledMatmulOperation(),
  };
  std::vector<std::string_view> names;
  for (const Operation& operation : operations) {
    if (operation.name == name)
      return operation;
    names.push_back(operation.name);
  }
  throw Error(fmt::format("there is no op '{}'; choose one of {}", name, fmt::join(names, ", ")));
}

std::vector<Override> productOverrides(std::initializer_list<Override> others) {
  std::vector<Override> overrides = {
      {"block_M"}, {"block_N"}, {"block_K"}, {"stages", Override::Kind::Count}, {"threads"}};
  overrides.insert(overrides.end(), others);
  return overrides;
}

} // namespace tlc::ops
