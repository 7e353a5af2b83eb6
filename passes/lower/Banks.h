// Stores of 32-bit accumulators to shared memory that meet no bank conflicts.
#pragma once

#include "passes/lower/Lowering.h"

namespace tlc::lower {

/// Whether all that the loop does is to store pairs whose neighbouring rows would fall into the same banks.
bool storesIntoSameBanks(tile::ParallelOp loop, llvm::ArrayRef<VectorAccess> vectors);

/// Builds such a loop so that they do not.
void storeAcrossBanks(Lowering& lowering, Builder& builder, tile::ParallelOp loop);

} // namespace tlc::lower
