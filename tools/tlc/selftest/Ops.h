// A test of each kind of shipped kernel, against formulas in double precision.
#pragma once

#include "tlc/Device.h"
#include "tools/tlc/selftest/Isolated.h"

namespace tlc::command {

std::vector<Test> testsOfOps(const Device& device, const std::string& target);

} // namespace tlc::command
