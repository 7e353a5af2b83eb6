// The generation of each target, and the one with which each feature came.
#include "runtime/simulator/Architecture.h"

#include "runtime/simulator/Fault.h"
#include "tlc/Error.h"

#include "llvm/ADT/StringSwitch.h"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

namespace tlc::simulator {
namespace {

using enum Generation;

Generation generationOf(const std::string& target) {
  const auto generation = llvm::StringSwitch<std::optional<Generation>>(target)
                              .Case("sm_70", Volta)
                              .Case("sm_75", Turing)
                              .Case("sm_89", Ada)
                              .StartsWith("sm_8", Ampere)
                              .Case("sm_90a", Hopper)
                              .Case("sm_100f", Blackwell10)
                              .Case("sm_120f", Blackwell12)
                              .StartsWith("sm_1", Blackwell)
                              .Case("gfx90a", Cdna2)
                              .Case("gfx942", Cdna3)
                              .Case("gfx950", Cdna4)
                              .StartsWith("gfx11", Rdna3)
                              .StartsWith("gfx120", Rdna4)
                              .Default(std::nullopt);
  if (!generation)
    throw Error(fmt::format("the simulator has no model of the target '{}'", target));
  return *generation;
}

} // namespace

Architecture::Architecture(std::string target) : name_(std::move(target)), generation_(generationOf(name_)) {}

bool Architecture::includes(Generation generation) const {
  return generation == generation_ || (generation_ < Cdna2 && generation <= std::min(generation_, Blackwell));
}

void Architecture::require(int line, Feature feature) const {
  const auto check = [&](bool present, const char* what) {
    if (!present)
      throw Fault(line, fmt::format("{} has no {}", name_, what));
  };
  switch (feature) {
  case Feature::NamedBarrier: return check(includes(Volta), "barrier but that of the whole block");
  case Feature::MatrixLoad: return check(includes(Turing), "ldmatrix");
  case Feature::AsyncCopy: return check(includes(Ampere), "cp.async, nor mbarriers");
  case Feature::MatrixStore: return check(includes(Hopper), "stmatrix");
  case Feature::VectorAtomic: return check(includes(Hopper), "vector atomics");
  case Feature::BulkCopy: return check(includes(Hopper), "TMA, nor its mbarriers and proxy fence");
  case Feature::Cluster: return check(includes(Hopper), "clusters");
  case Feature::RegisterHandoff: return check(includes(Hopper) && generation_ != Blackwell, "setmaxnreg");
  case Feature::Tcgen05: return check(generation_ == Blackwell10, "tcgen05");
  case Feature::Wgmma: return check(generation_ == Hopper, "wgmma");
  }
}

} // namespace tlc::simulator
