// Runs the threads of a cluster as fibers, numbered through its blocks, in an order that a seed decides.
#pragma once

#include "runtime/simulator/Fault.h"
#include "templates/sim/host.h"

#include "llvm/ADT/STLFunctionalExtras.h"

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace tlc::simulator {

constexpr int kWarpgroupSize = 128;

/// The operands of the threads that have met at an instruction.
template <class Operands>
struct Lanes {
  int firstThread;
  int count;
  void* const* operands;

  Operands& operator[](int lane) const { return *static_cast<Operands*>(operands[lane]); }
};

/// A warp runs until none of its threads can, so it gets as far ahead of the others as the program lets it.
class Scheduler {
public:
  /// Who runs an instruction together.
  enum class Group : std::uint8_t {
    Lanes, ///< The threads of a warp, which may be short at the end of the block.
    Warp,
    Warpgroup,
  };

  Scheduler(int threads, int waveSize, std::uint64_t seed);
  ~Scheduler();

  int threads() const { return threads_; }
  /// The threads of a warp, as NVIDIA calls a wave.
  int waveSize() const { return waveSize_; }
  /// The one that is running.
  int thread() const { return current_; }
  std::uint64_t random();

  /// Has every thread run `body`. Throws what one of them throws, or a `Fault` on deadlock.
  void run(llvm::function_ref<void()> body);

  /// Gives any thread the chance to run.
  void yield();
  /// Stops the running thread until it is woken. `reason` completes "waits ...", should nobody wake it.
  void suspend(int line, llvm::function_ref<std::string()> reason);
  /// Stops the running thread for good. The others go on for a while, and then `run` throws the first such
  /// fault in the place of any other, unless it has been forgotten for a better one.
  [[noreturn]] void halt(const Fault& fault);
  void forgetHalt();
  void wake(int thread);
  /// Wakes them all and empties the list.
  void wake(std::vector<int>& threads);

  /// Waits for the rest of the group. The last thread to come calls `perform(Lanes<Operands>)` for all,
  /// and may suspend in it.
  template <class Operands, class Perform>
  void meet(Group group, const char* instruction, Site site, Operands& operands, Perform perform) {
    gather(group, instruction, site, &operands,
           [&](int first, int count) { perform(Lanes<Operands>{first, count, &operands_[first]}); });
  }

  /// The same for an instruction without operands; `perform` takes the first thread and their count.
  void meet(Group group, const char* instruction, Site site, llvm::function_ref<void(int, int)> perform) {
    gather(group, instruction, site, nullptr, perform);
  }

private:
  struct Fiber;
  struct State;

  void gather(Group group, const char* instruction, Site site, void* operands,
              llvm::function_ref<void(int, int)> perform);
  void start(int thread, llvm::function_ref<void()> body);
  bool chooseNext();
  void reportDeadlock() const;

  int threads_;
  int waveSize_;
  int current_ = 0;
  std::vector<void*> operands_;
  std::unique_ptr<State> state_;
};

} // namespace tlc::simulator
