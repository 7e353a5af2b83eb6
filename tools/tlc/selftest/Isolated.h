// Runs tests in processes of their own, so that one which hangs or crashes costs only its own result.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

namespace tlc::command {

struct Test {
  std::string name;
  std::function<void()> run; ///< Fails by throwing.
};

struct Outcome {
  enum class Kind : std::uint8_t { Passed, Failed, Crashed, TimedOut };

  Kind kind = Kind::Passed;
  double seconds = 0;
  std::string output; ///< What the test printed, and its error.
};

/// Gives an outcome for each test, and tells `onEnd` of each as it comes. This process must not have started
/// a GPU's driver, which its children could then not use.
std::vector<Outcome> runIsolated(std::span<const Test> tests, unsigned jobs, double limitSeconds,
                                 const std::function<void(const Test&, const Outcome&)>& onEnd);

} // namespace tlc::command
