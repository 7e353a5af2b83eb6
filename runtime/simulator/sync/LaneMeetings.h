// The instructions that some lanes of a warp run together: those that a mask names, wherever each of them
// stands.
#pragma once

#include "runtime/simulator/Machine.h"

#include <cstdint>
#include <map>
#include <vector>

namespace tlc::simulator {

class LaneMeetings {
public:
  explicit LaneMeetings(Machine machine) : machine_(machine) {}

  /// Gives each lane of `mask` the values of all, by lane; those of other lanes are junk. It orders no
  /// memory.
  void exchange(int line, std::uint64_t mask, std::uint64_t value, unsigned long long* all);
  /// bar.warp.sync
  void sync(int line, std::uint64_t mask);

private:
  struct Guest {
    int thread;
    std::uint64_t value;
    unsigned long long* all;
  };

  /// Waits for the other lanes. The last to come gets the guests, and acts for all before any of them goes
  /// on.
  std::vector<Guest> gather(int line, const char* instruction, std::uint64_t mask, Guest own);

  Machine machine_;
  std::map<std::tuple<int, std::uint64_t, const char*>, std::vector<Guest>>
      open_; ///< By first thread and mask.
};

} // namespace tlc::simulator
