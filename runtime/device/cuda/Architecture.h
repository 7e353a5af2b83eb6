// NVIDIA's names for architectures, and which code runs on which GPU.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace tlc::runtime::cuda {

struct Architecture {
  int capability = 0; ///< 90 for compute capability 9.0.
  /// "a" has instructions that all other GPUs lack, and "f" some that only the rest of its generation shares.
  std::string_view suffix;

  /// From a name such as "sm_90a"; nothing for another vendor's target.
  static std::optional<Architecture> of(std::string_view target) {
    constexpr std::string_view kPrefix = "sm_";
    if (!target.starts_with(kPrefix))
      return std::nullopt;
    Architecture architecture{.suffix = target.ends_with('a') ? "a" : target.ends_with('f') ? "f" : ""};
    std::from_chars(target.data() + kPrefix.size(), target.data() + target.size(), architecture.capability);
    return architecture;
  }

  bool isFamily() const { return suffix == "f"; }

  /// Whether the GPU is one that it is named for.
  bool isFor(int gpuCapability) const {
    return isFamily() ? capability <= gpuCapability && capability / 10 == gpuCapability / 10
                      : capability == gpuCapability;
  }

  bool runsOn(int gpuCapability) const {
    return suffix.empty() ? capability <= gpuCapability : isFor(gpuCapability);
  }

  /// PTX runs on later generations too, but a cubin only within its own.
  bool binaryRunsOn(int gpuCapability) const {
    return runsOn(gpuCapability) && capability / 10 == gpuCapability / 10;
  }
};

} // namespace tlc::runtime::cuda
