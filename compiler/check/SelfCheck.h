// Decides whether a GPU may be given an instruction that has never run on hardware.
#pragma once

#include "dialects/target/Target.h"
#include "runtime/device/Device.h"

namespace tlc::compiler {

/// Why the device must do without the instruction, in a user's words; empty if it may use it.
///
/// The first call for an untried one compares a small product with that of older instructions. The cache
/// keeps the verdict for this GPU, driver and compiler. `stream` is only asked whether it is being captured.
std::string obstacleToInstruction(const std::shared_ptr<runtime::Device>& device, Stream stream,
                                  const Target& target, const MatrixInstruction& instruction);

} // namespace tlc::compiler
