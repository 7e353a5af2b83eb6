// The statements on fragments whose elements move between the lanes of a wave.
#pragma once

#include "passes/lower/Lowering.h"

namespace tlc::lower {

/// Replaces a copy between two fragments by the steps of its `WaveExchange`.
void exchange(Lowering& lowering, tile::CopyOp copy);

/// Replaces the scan of a fragment, in place, by the steps of its `WaveScan`.
void distribute(Lowering& lowering, tile::ScanOp scan);

} // namespace tlc::lower
