#include "tools/tlc-interpret/Tasks.h"

#include <algorithm>

namespace tlc::interpreter {
namespace {

namespace context = boost::context;

constexpr std::size_t kStackBytes = 1 << 22;

} // namespace

void Tasks::start(const Lanes& lanes, std::function<void()> work) {
  Task& task = tasks_.emplace_back(Task{current_, lanes});
  task.isReady = [this, &task] {
    return &task == &*std::ranges::find_if(tasks_, [&](const Task& other) {
      return other.parent == task.parent && other.lanes.meets(task.lanes);
    });
  };
  task.self = {std::allocator_arg, context::fixedsize_stack(kStackBytes),
               [this, &task, work = std::move(work)](context::fiber&& scheduler) {
                 task.scheduler = std::move(scheduler);
                 // Boost unwinds an abandoned fiber with an exception of its own, which must pass.
                 try {
                   work();
                   join();
                 } catch (const std::exception&) {
                   failure_ = std::current_exception();
                 }
                 return std::move(task.scheduler);
               }};
}

void Tasks::await(const std::function<bool()>& isReady) {
  while (!isReady()) {
    if (Task* own = current_) {
      own->isReady = isReady;
      own->scheduler = std::move(own->scheduler).resume();
      continue;
    }
    const auto next = std::ranges::find_if(tasks_, [](const Task& task) { return task.isReady(); });
    if (next == tasks_.end())
      throw Undefined("a wait never ends: no thread can go on");
    current_ = &*next;
    next->self = std::move(next->self).resume();
    current_ = nullptr;
    if (failure_)
      std::rethrow_exception(failure_);
    if (!next->self)
      tasks_.erase(next);
  }
}

void Tasks::join() {
  await([this, own = current_] { return std::ranges::find(tasks_, own, &Task::parent) == tasks_.end(); });
}

} // namespace tlc::interpreter
