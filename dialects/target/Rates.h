// How fast a GPU's units are, for the models that rank schedules and plans.
#pragma once

namespace tlc {

/// What one multiprocessor does in a cycle. They only rank choices, so they need not be exact.
struct Rates {
  int multiplyAdds = 0; ///< Of 16-bit floats, in the matrix units.
  int operations = 64;
  int specialFunctions = 16;
  int sharedBytes = 128;
  int globalBytes = 32;    ///< From the L2 cache.
  int memoryBytes = 8;     ///< From the device's memory, while all multiprocessors load.
  int globalLatency = 700; ///< In cycles.
};

} // namespace tlc
