// Fibers, the choice of the next one, meetings at collective instructions, and deadlock reports.
#include "runtime/simulator/Scheduler.h"

#include "llvm/ADT/ArrayRef.h"

#include <boost/context/fiber.hpp>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <new>
#include <optional>
#include <random>

namespace tlc::simulator {
namespace {

namespace context = boost::context;

/// Twice the local memory that a GPU thread may have. Pages that are never touched cost nothing.
constexpr std::size_t kStackBytes = 1 << 20;
constexpr std::size_t kGuardBytes = 1 << 16;
constexpr std::size_t kMostDeadlockNotes = 12, kMostRanges = 4;
/// After a halt, since the other threads may spin for ever.
constexpr int kMostTurnsAfterHalt = 1 << 16;

/// Outlives the fibers that run on it, one for each block. Boost's own allocators would bring in static
/// thread-local storage, and the library could then not be loaded after PyTorch.
class Stack {
public:
  struct Allocator {
    context::stack_context memory;

    context::stack_context allocate() const { return memory; }
    void deallocate(context::stack_context& /*memory*/) const {}
  };

  Stack() {
    if (mapping_ == MAP_FAILED)
      throw std::bad_alloc();
    mprotect(mapping_, kGuardBytes, PROT_NONE);
  }
  Stack(const Stack&) = delete;
  ~Stack() { munmap(mapping_, kStackBytes); }

  Allocator lend() const { return {{.size = kStackBytes, .sp = static_cast<char*>(mapping_) + kStackBytes}}; }

private:
  void* mapping_ = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
};

struct Meeting {
  int present = 0;
  int opener = 0;
  const char* instruction = nullptr;
  Site site{};
  int closer = 0;
};

} // namespace

struct Scheduler::Fiber {
  Stack stack;
  context::fiber scheduler; ///< Where to go back to, while this runs.
  context::fiber self;      ///< Where to go on, while it does not. Empty once it has finished.
  int line = 0;
  llvm::function_ref<std::string()> reason;
};

struct Scheduler::State {
  std::vector<Fiber> fibers;
  std::vector<std::uint64_t> runnable; ///< A mask of lanes for each warp.
  std::vector<Meeting> warpMeetings, warpgroupMeetings;
  std::mt19937_64 random;
  std::exception_ptr failure;
  std::optional<Fault> halt;
  bool leaveWarp = false;
};

Scheduler::Scheduler(int threads, int waveSize, std::uint64_t seed)
    : threads_(threads), waveSize_(waveSize), operands_(threads) {
  const int warps = (threads + waveSize_ - 1) / waveSize_;
  state_ = std::make_unique<State>(State{std::vector<Fiber>(threads), std::vector<std::uint64_t>(warps),
                                         std::vector<Meeting>(warps), std::vector<Meeting>(warps),
                                         std::mt19937_64(seed)});
}

Scheduler::~Scheduler() = default;

std::uint64_t Scheduler::random() { return state_->random(); }

void Scheduler::start(int thread, llvm::function_ref<void()> body) {
  Fiber& fiber = state_->fibers[thread];
  fiber.self = {std::allocator_arg, fiber.stack.lend(), [this, &fiber, body](context::fiber&& scheduler) {
                  fiber.scheduler = std::move(scheduler);
                  // Boost unwinds an abandoned fiber with an exception of its own, which must pass.
                  try {
                    body();
                  } catch (const std::exception&) {
                    state_->failure = std::current_exception();
                  }
                  return std::move(fiber.scheduler);
                }};
  wake(thread);
}

void Scheduler::run(llvm::function_ref<void()> body) {
  for (int thread = 0; thread < threads_; ++thread)
    start(thread, body);
  state_->leaveWarp = true;
  for (int turns = 0; !state_->failure && turns < kMostTurnsAfterHalt && chooseNext();
       turns += state_->halt ? 1 : 0) {
    context::fiber& next = state_->fibers[current_].self;
    next = std::move(next).resume();
  }
  if (state_->halt)
    throw Fault(*state_->halt);
  if (state_->failure)
    std::rethrow_exception(state_->failure);
  if (std::ranges::any_of(state_->fibers, [](const Fiber& fiber) { return bool(fiber.self); }))
    reportDeadlock();
}

bool Scheduler::chooseNext() {
  std::vector<std::uint64_t>& runnable = state_->runnable;
  const std::uint64_t dice = random();
  std::size_t warp = current_ / waveSize_;
  if (std::exchange(state_->leaveWarp, false) || runnable[warp] == 0) {
    const auto candidates = std::ranges::count_if(runnable, [](std::uint64_t lanes) { return lanes != 0; });
    if (candidates == 0)
      return false;
    std::uint64_t toSkip = dice / waveSize_ % candidates;
    for (warp = 0; runnable[warp] == 0 || toSkip-- > 0;)
      ++warp;
  }
  const int from = dice % waveSize_;
  const int lane = (from + std::countr_zero(std::rotr(runnable[warp], from))) % 64;
  runnable[warp] &= ~(1ULL << lane);
  current_ = warp * waveSize_ + lane;
  return true;
}

void Scheduler::yield() {
  wake(current_);
  state_->leaveWarp = true;
  suspend(0, nullptr);
}

void Scheduler::suspend(int line, llvm::function_ref<std::string()> reason) {
  Fiber& fiber = state_->fibers[current_];
  fiber.line = line;
  fiber.reason = reason;
  fiber.scheduler = std::move(fiber.scheduler).resume();
}

void Scheduler::halt(const Fault& fault) {
  if (!state_->halt)
    state_->halt = fault;
  while (true)
    suspend(fault.line, nullptr);
}

void Scheduler::forgetHalt() { state_->halt.reset(); }

void Scheduler::wake(int thread) { state_->runnable[thread / waveSize_] |= 1ULL << thread % waveSize_; }

void Scheduler::wake(std::vector<int>& threads) {
  for (const int thread : threads)
    wake(thread);
  threads.clear();
}

void Scheduler::gather(Group group, const char* instruction, Site site, void* operands,
                       llvm::function_ref<void(int, int)> perform) {
  const bool isWarpgroup = group == Group::Warpgroup;
  const int width = isWarpgroup ? kWarpgroupSize : waveSize_;
  const int first = current_ & -width;
  const int count = std::min(width, threads_ - first);
  if (count < width && group != Group::Lanes)
    throw Fault(site.line, fmt::format("{} takes {} threads, but the block has only {} from thread {} on",
                                       instruction, width, count, first));

  Meeting& meeting = (isWarpgroup ? state_->warpgroupMeetings : state_->warpMeetings)[first / waveSize_];
  if (meeting.present++ == 0)
    meeting = {1, current_, instruction, site};
  if (meeting.site.code != site.code)
    throw Fault(
        site.line,
        fmt::format("divergent {}: threads {} and {} must run the same instruction", instruction, current_,
                    meeting.opener),
        {{meeting.site.line, fmt::format("thread {} is at this {}", meeting.opener, meeting.instruction)}});
  operands_[current_] = operands;
  if (meeting.present < count)
    return suspend(site.line, [&] {
      if (meeting.present == count) // The last to come waits for something on behalf of all.
        return state_->fibers[meeting.closer].reason();
      return fmt::format("at {} for the rest of the {}", instruction, isWarpgroup ? "warpgroup" : "warp");
    });

  meeting.closer = current_;
  perform(first, count);
  meeting.present = 0;
  for (int thread = first; thread < first + count; ++thread)
    if (thread != current_)
      wake(thread);
}

void Scheduler::reportDeadlock() const {
  auto stateOf = [&](int thread) -> std::pair<int, std::string> {
    const Fiber& fiber = state_->fibers[thread];
    return fiber.self ? std::pair(fiber.line, "waiting " + fiber.reason())
                      : std::pair(0, std::string("finished"));
  };
  struct Party {
    std::pair<int, std::string> state;
    std::vector<std::string> ranges;
    int threads = 0;
  };
  std::vector<Party> parties;
  for (int first = 0, last = 0; first < threads_; first = ++last) {
    const auto state = stateOf(first);
    while (last + 1 < threads_ && stateOf(last + 1) == state)
      ++last;
    const auto known = std::ranges::find(parties, state, &Party::state);
    Party& party = known == parties.end() ? parties.emplace_back(Party{state}) : *known;
    party.threads += last + 1 - first;
    if (party.ranges.size() <= kMostRanges)
      party.ranges.push_back(party.ranges.size() == kMostRanges ? "..."
                             : first == last                    ? fmt::to_string(first)
                                                                : fmt::format("{}-{}", first, last));
  }
  std::vector<Fault::Note> notes;
  int firstLine = 0;
  for (const auto& [state, ranges, threads] : llvm::ArrayRef(parties).take_front(kMostDeadlockNotes)) {
    notes.push_back({state.first, fmt::format("thread{} {}: {}", threads == 1 ? "" : "s",
                                              fmt::join(ranges, ", "), state.second)});
    firstLine = firstLine != 0 ? firstLine : state.first;
  }
  throw Fault(firstLine, "deadlock: no thread can go on", std::move(notes));
}

} // namespace tlc::simulator
