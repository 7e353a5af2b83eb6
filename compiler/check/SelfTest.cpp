// The public tests of instructions, against the host's own arithmetic.
#include "tlc/SelfTest.h"

#include "compiler/Targets.h"
#include "compiler/check/Probe.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/core.h>

namespace tlc {
namespace {

const Target& targetNamed(const std::string& name) {
  return *findTarget(compiler::settleTarget({.target = name, .multiprocessors = 1}).target);
}

} // namespace

std::vector<std::string> instructionsOf(const std::string& target) {
  std::vector<std::string> names;
  for (const MatrixInstruction& row : targetNamed(target).instructions)
    if (!row.isSparse)
      names.push_back(row.name);
  return names;
}

void testInstruction(const Device& device, const std::string& target, const std::string& instruction) {
  const Target& table = targetNamed(target);
  if (!llvm::is_contained(instructionsOf(target), instruction))
    throw Error(fmt::format("{} has no dense matrix instruction '{}'", table.name.str(), instruction));
  const compiler::Probe probe(table, *table.findInstruction(instruction));
  const compiler::Probe::Result result =
      probe.run(probe.byInstruction(), runtime::deviceHolding(device.place()));
  if (const std::string difference = compiler::Probe::difference(result, probe.exactResult());
      !difference.empty())
    throw Error(difference);
}

} // namespace tlc
