// Tests of a device's matrix instructions. They need the compiler, which `tlc::tlc` has.
#pragma once

#include "tlc/Device.h"

namespace tlc {

/// The names of the target's dense matrix instructions, as `tlc explain` spells them.
TLC_API std::vector<std::string> instructionsOf(const std::string& target);

/// Runs a small product by that instruction, and waits. Throws an `Error` unless the result is exact.
TLC_API void testInstruction(const Device& device, const std::string& target, const std::string& instruction);

} // namespace tlc
