// Each test is a fork of this process, whose output goes to a temporary file.
#include "tools/tlc/selftest/Isolated.h"

#include "tlc/Error.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <list>
#include <memory>
#include <optional>
#include <system_error>
#include <thread>

namespace tlc::command {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval{10};

[[noreturn]] void runInChild(const Test& test, std::FILE* output) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(fileno(output), STDOUT_FILENO);
  dup2(fileno(output), STDERR_FILENO);
  int status = 0;
  try {
    test.run();
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    status = 1;
  }
  std::fflush(nullptr);
  _exit(status); // A driver's exit handlers may wait for a GPU that has failed.
}

class Child {
public:
  explicit Child(const Test& test) {
    std::fflush(nullptr);
    id_ = output_ ? fork() : -1;
    if (id_ < 0)
      throw Error(
          fmt::format("cannot start the test {}: {}", test.name, std::generic_category().message(errno)));
    if (id_ == 0)
      runInChild(test, output_.get());
  }

  /// Nothing while it runs. One that is over the limit is killed and not waited for, since a hung GPU may
  /// keep its process from ending.
  std::optional<Outcome> poll(double limitSeconds) const {
    using enum Outcome::Kind;
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    if (int status = 0; waitpid(id_, &status, WNOHANG) == id_)
      return WIFSIGNALED(status) ? Outcome{Crashed, seconds,
                                           fmt::format("{}ended by signal {}\n", output(), WTERMSIG(status))}
                                 : Outcome{WEXITSTATUS(status) == 0 ? Passed : Failed, seconds, output()};
    if (seconds <= limitSeconds)
      return std::nullopt;
    kill(id_, SIGKILL);
    return Outcome{TimedOut, seconds, output()};
  }

private:
  std::string output() const {
    constexpr std::size_t kMostBytes = 8192;
    std::string text(kMostBytes, '\0');
    text.resize(std::max<ssize_t>(pread(fileno(output_.get()), text.data(), text.size(), 0), 0));
    return text;
  }

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> output_{std::tmpfile(), std::fclose};
  Clock::time_point start_ = Clock::now();
  pid_t id_ = -1;
};

} // namespace

std::vector<Outcome> runIsolated(std::span<const Test> tests, unsigned jobs, double limitSeconds,
                                 const std::function<void(const Test&, const Outcome&)>& onEnd) {
  std::signal(SIGCHLD, SIG_DFL); // If it were ignored, no child's status could be read.
  std::vector<Outcome> outcomes(tests.size());
  std::list<std::pair<std::size_t, Child>> running;
  for (std::size_t next = 0; next < tests.size() || !running.empty();
       std::this_thread::sleep_for(kPollInterval)) {
    for (; next < tests.size() && running.size() < jobs; ++next)
      running.emplace_back(next, tests[next]);
    running.remove_if([&](const auto& entry) {
      const std::optional<Outcome> outcome = entry.second.poll(limitSeconds);
      if (outcome)
        onEnd(tests[entry.first], outcomes[entry.first] = *outcome);
      return outcome.has_value();
    });
  }
  return outcomes;
}

} // namespace tlc::command
