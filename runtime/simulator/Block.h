// Runs one cluster of a kernel that was compiled for the host. Most clusters are a single block.
#pragma once

#include "runtime/simulator/Architecture.h"
#include "runtime/simulator/Memory.h"
#include "runtime/simulator/Scheduler.h"
#include "templates/sim/host.h"

namespace tlc::simulator {

/// What the blocks of a launch share.
struct Grid {
  const Architecture& architecture;
  const Kernel& kernel;
  const void* const* arguments;
  int blocks;
  const MemoryMap& memory;
  bool sanitize;
};

/// The functions that compiled kernels call. They act on the cluster that the calling system thread is
/// running.
const Host& hostFunctions();

/// Throws a `Fault`, after which the scheduler is of no more use.
void runCluster(const Grid& grid, int firstBlock, Scheduler& scheduler);

} // namespace tlc::simulator
