// Groups of threads that wait for each other, and the barriers at which they do.
#pragma once

#include "tools/tlc-interpret/Lanes.h"

#include <boost/context/fiber.hpp>

#include <exception>
#include <list>

namespace tlc::interpreter {

/// A task runs only while the others wait, so the interpreter finds no race between two of them.
class Tasks {
public:
  /// Has `work` run some time, after the current task's earlier children that have any of these lanes.
  void start(const Lanes& lanes, std::function<void()> work);
  /// Lets other tasks run until `isReady`. Throws `Undefined` if none can.
  void await(const std::function<bool()>& isReady);
  /// Awaits the end of the current task's children.
  void join();

private:
  struct Task {
    const Task* parent = nullptr; ///< Null for the block itself.
    Lanes lanes;
    std::function<bool()> isReady;
    boost::context::fiber self, scheduler;
  };

  std::list<Task> tasks_;
  Task* current_ = nullptr;
  std::exception_ptr failure_;
};

/// An mbarrier or a named barrier. Copies finish at once, so it has no bytes to count.
struct Barrier {
  std::int64_t phase = 0;
  std::int64_t arrived = 0;

  void arrive(std::int64_t needed) {
    if (++arrived == needed)
      *this = {phase + 1};
  }
};

} // namespace tlc::interpreter
