// `tlc selftest`: the target's matrix instructions and the shipped ops on a device, and a report of how they
// did.
#include "tools/tlc/Commands.h"
#include "tools/tlc/OutputFiles.h"
#include "tools/tlc/selftest/Ops.h"

#include "llvm/ADT/StringExtras.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tlc::command {
namespace {

std::vector<Test> testsOf(const Device& device, const std::string& target, const std::string& only) {
  std::vector<Test> tests;
  for (const std::string& instruction : instructionsOf(target))
    tests.push_back({instruction, [=] { testInstruction(device, target, instruction); }});
  std::ranges::move(testsOfOps(device, target), std::back_inserter(tests));
  std::erase_if(tests, [&](const Test& test) { return test.name.find(only) == std::string::npos; });
  if (tests.empty())
    throw UsageError(fmt::format("no test of {} has '{}' in its name", target, only));
  return tests;
}

std::string describe(const Test& test, const Outcome& outcome) {
  constexpr std::array kVerdicts{"passed", "FAILED", "CRASHED", "TIMED OUT"};
  std::string text = fmt::format("{:9} {:5.1f} s  {}\n", kVerdicts.at(static_cast<int>(outcome.kind)),
                                 outcome.seconds, test.name);
  for (const llvm::StringRef line : llvm::split(outcome.output, '\n'))
    if (!line.empty())
      text += fmt::format("{:19}{}\n", "", line.str());
  return text;
}

} // namespace

void runSelfTests(const Options& options) {
  const Device device = chooseDevice(options);
  const std::string target = options.compile.target.empty() ? defaultTarget(device) : options.compile.target;
  const std::vector<Test> tests = testsOf(device, target, options.only);
  if (!device.runs(target))
    throw Error(fmt::format("{} cannot run code for {}; leave out --target, or add --device sim",
                            device.description(), target));

  const std::string heading = fmt::format("testing {} on {}\n", target, device.description());
  fmt::print(stderr, "{}", heading);
  const std::vector<Outcome> outcomes =
      runIsolated(tests, options.jobs, options.timeLimit, [](const Test& test, const Outcome& outcome) {
        fmt::print(stderr, "{}", describe(test, outcome));
      });

  std::string report = describeMachine() + "\n" + heading;
  for (const auto [test, outcome] : llvm::zip(tests, outcomes))
    report += describe(test, outcome);
  const auto passed = std::ranges::count(outcomes, Outcome::Kind::Passed, &Outcome::kind);
  const std::string summary = fmt::format("{} of {} tests passed", passed, tests.size());
  writeFiles({{options.output, report + summary + "\n"}});
  const std::string ending =
      options.output == "-" ? summary : summary + "; the report is in " + options.output;
  if (passed < std::ssize(tests))
    throw Error(ending);
  fmt::print(stderr, "{}\n", ending);
}

} // namespace tlc::command
