// The target tables as callers see them.
#include "compiler/Targets.h"

#include "dialects/target/Target.h"
#include "runtime/device/cuda/Architecture.h"
#include "runtime/device/cuda/Nvrtc.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/format.h>

namespace tlc {
namespace {

constexpr const char* kTargetWithoutGpu = "sm_90a";

void addFamilies(const Target& target, std::vector<std::string>& families) {
  for (const MatrixInstruction& instruction : target.instructions)
    if (!llvm::is_contained(families, instruction.family))
      families.push_back(instruction.family.str());
}

InstructionInfo describe(const MatrixInstruction& instruction) {
  const std::string wider = instruction.maxN > instruction.n ? fmt::format("..{}", instruction.maxN) : "";
  return {instruction.family.str() + (instruction.isSparse         ? ".sp"
                                      : instruction.scaleBlock > 0 ? ".block_scale"
                                                                   : ""),
          fmt::format("{} x {}{} x {}", instruction.m / instruction.parts, instruction.n / instruction.parts,
                      wider, instruction.takesNibbles ? 2 * instruction.k : instruction.k),
          {instruction.operandTypes.begin(), instruction.operandTypes.end()},
          instruction.accumulatorType.str(),
          instruction.scaleType.str(),
          instruction.scaleBlock};
}

bool suitsToolchain(const Target& target) {
  const auto architecture = runtime::cuda::Architecture::of(target.name);
  return !architecture || !architecture->isFamily() || runtime::cuda::supportsFamilyTargets();
}

/// Each vendor's targets stand in the table from old to new.
std::optional<std::string> newestTarget(const Device& gpu) {
  for (const Target& target : llvm::reverse(allTargets()))
    if (gpu.runs(target.name.str()) && suitsToolchain(target))
      return target.name.str();
  return std::nullopt;
}

void checkOneOf(std::string_view noun, const std::string& name, const std::vector<std::string>& valid) {
  if (!llvm::is_contained(valid, name))
    throw Error(fmt::format("unknown {} '{}'; choose one of {}", noun, name, fmt::join(valid, ", ")));
}

} // namespace

std::vector<TargetInfo> targets() {
  std::vector<TargetInfo> infos;
  for (const Target& target : allTargets()) {
    infos.push_back({target.name.str(), target.description.str(), target.sharedBytesPerBlock});
    addFamilies(target, infos.back().families);
    infos.back().multiprocessors = target.multiprocessors;
    infos.back().waveSize = target.waveSize;
    for (const MatrixInstruction& instruction : target.instructions)
      infos.back().instructions.push_back(describe(instruction));
  }
  return infos;
}

std::string defaultTarget(const Device& device) {
  if (device.isSimulator())
    return kTargetWithoutGpu;
  if (const std::optional<std::string> target = newestTarget(device))
    return *target;
  throw Error(fmt::format("{} runs none of tlc's targets; name one to compile for", device.description()));
}

CompileOptions compiler::settleTarget(CompileOptions options) {
  // A GPU that runs no target must not keep a program from the simulator.
  const bool isDefault = options.target.empty();
  if (isDefault)
    options.target =
        (Device::gpuCount() > 0 ? newestTarget(Device::gpu()) : std::nullopt).value_or(kTargetWithoutGpu);

  std::vector<std::string> names;
  std::vector<std::string> families;
  for (const Target& target : allTargets()) {
    names.push_back(target.name.str());
    addFamilies(target, families);
  }
  families.emplace_back("fma"); // Every target has it.
  checkOneOf("target", options.target, names);
  if (!options.preferredFamily.empty())
    checkOneOf("family of matrix instructions", options.preferredFamily, families);

  if (options.multiprocessors <= 0) {
    const bool isForThisGpu = Device::gpuCount() > 0 && (isDefault || Device::gpu().runs(options.target));
    options.multiprocessors =
        isForThisGpu ? Device::gpu().multiprocessors() : findTarget(options.target)->multiprocessors;
  }
  return options;
}

} // namespace tlc
