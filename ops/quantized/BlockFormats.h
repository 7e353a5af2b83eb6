// What the plans of the block-scaled formats offer to the ops that take other formats too.
#pragma once

#include "ops/quantized/QuantizedWeights.h"
#include "runtime/packing/BlockFormats.h"

namespace tlc::ops {

/// Adds the step that rounds w [N, K] to the parts of a `Quantized`, and makes those the results.
void planQuantizeWeights(const Operand& w, const packing::BlockFormat& format, bool roundsUp,
                         const Operand& faults, Recipe& recipe);

/// `quantized_matmul`, or with `ends` its grouped form.
void planBlockLayer(const Arguments& in, const QuantizedLayer& layer, const std::optional<Operand>& ends,
                    Recipe& recipe);

/// `scaled_matmul`, or its grouped form.
void planBlockProduct(const Arguments& in, bool grouped, Recipe& recipe);

} // namespace tlc::ops
