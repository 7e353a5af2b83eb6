// A wrong instruction may also hang or end the process. So the cache gets a note before the check starts, and
// a note that no verdict has replaced counts as a failure for later processes.
#include "compiler/check/SelfCheck.h"

#include "compiler/check/Probe.h"
#include "runtime/storage/Files.h"
#include "runtime/support/SharedLibrary.h"
#include "tlc/Cache.h"

#include "llvm/ADT/StringMap.h"

#include <fmt/core.h>

#include <ctime>

namespace tlc::compiler {
namespace {

constexpr llvm::StringLiteral kPassed = "passed";
constexpr llvm::StringLiteral kFailed = "failed: ";
constexpr llvm::StringLiteral kStarted = "started at ";
/// Until a note is so old, another process may still be at its check.
constexpr std::time_t kLongestCheckSeconds = 30;

class SelfCheck {
public:
  SelfCheck(std::shared_ptr<runtime::Device> device, const Target& target,
            const MatrixInstruction& instruction)
      : device_(std::move(device)), target_(target), instruction_(instruction),
        key_(fmt::format("self-check\n{}\n{}\n{}\n{}", device_->identity(), identityOfLibrary(),
                         target.name.str(), instruction.name)) {}

  const std::string& key() const { return key_; }

  /// What went wrong, or nothing if there is no verdict yet. A pass is the empty text.
  std::optional<std::string> recall() const {
    const std::string entry = cache_.find({key_}).value_or("");
    llvm::StringRef text = entry;
    if (text == kPassed || text.consume_front(kFailed))
      return text == kPassed ? "" : text.str();
    if (std::time_t start = 0; text.consume_front(kStarted) && !text.getAsInteger(10, start) &&
                               std::time(nullptr) - start > kLongestCheckSeconds)
      return "it never ended in an earlier process";
    return std::nullopt;
  }

  /// An error before the instruction's own launch, such as a lack of memory, is no verdict, and is thrown.
  std::string run() const {
    const Probe probe(target_, instruction_);
    const Probe::Result expected = probe.run(probe.byOlderInstructions(), device_);
    const auto program = probe.byInstruction();
    device_->load(*program->variant(program->fastest())); // Assembling takes long, and may be interrupted.

    if (!cache_.find({key_}))
      record(kStarted.str() + std::to_string(std::time(nullptr)));
    std::string fault;
    try {
      fault = Probe::difference(probe.run(program, device_), expected);
    } catch (const Error& error) {
      fault = error.diagnostics().front().message;
    }
    record(fault.empty() ? kPassed.str() : kFailed.str() + fault);
    return fault;
  }

private:
  static const std::string& identityOfLibrary() {
    static const std::string identity = runtime::identityOf(runtime::fileHolding(&kPassed));
    return identity;
  }

  void record(const std::string& verdict) const {
    cache_.store({key_},
                 fmt::format("self-check of {} on {}: {}", instruction_.name, device_->description(),
                             llvm::StringRef(verdict).split(':').first.str()),
                 verdict);
  }

  std::shared_ptr<runtime::Device> device_;
  const Target& target_;
  const MatrixInstruction& instruction_;
  std::string key_;
  Cache cache_ = Cache::standard();
};

} // namespace

std::string obstacleToInstruction(const std::shared_ptr<runtime::Device>& device, Stream stream,
                                  const Target& target, const MatrixInstruction& instruction) {
  if (!instruction.isUntried || device->identity().empty())
    return "";
  // The cache may be off.
  static llvm::StringMap<std::string> faults;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const SelfCheck check(device, target, instruction);
  if (!faults.contains(check.key())) {
    const std::optional<std::string> recalled = check.recall();
    if (!recalled && device->isCapturing(stream))
      return "its self-check cannot run while a graph is being captured; make one call before the capture";
    faults[check.key()] = recalled ? *recalled : check.run();
  }
  const std::string& fault = faults[check.key()];
  return fault.empty()
             ? ""
             : fmt::format("it failed its self-check ({}); please send in the report of `tlc selftest`",
                           fault);
}

} // namespace tlc::compiler
