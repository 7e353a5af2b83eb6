// The simulator as a device: it compiles modules for the host, and runs a launch one cluster after another.
#include "runtime/device/Device.h"
#include "runtime/program/Variants.h"
#include "runtime/simulator/Block.h"
#include "runtime/simulator/Fault.h"
#include "runtime/simulator/HostLibrary.h"
#include "runtime/simulator/copies/TensorMaps.h"
#include "tlc/Error.h"

#include "llvm/ADT/ScopeExit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <numeric>

namespace tlc::simulator {
namespace {

constexpr int kMostThreads = 1024;
constexpr std::int64_t kMostPersistentClusters = 3;

/// Each argument in the form that the kernel takes it, in the low bytes of a word.
std::vector<std::uint64_t> encode(std::span<const runtime::ResolvedArgument> arguments) {
  std::vector<std::uint64_t> words;
  for (const runtime::ResolvedArgument& argument : arguments) {
    if (const auto* map = std::get_if<runtime::TensorMap>(&argument)) {
      validate(*map);
      words.push_back(std::uintptr_t(map));
    } else if (const auto* scalar = std::get_if<runtime::ScalarValue>(&argument)) {
      words.push_back(scalar->bits);
    } else {
      words.push_back(std::uintptr_t(std::get<void*>(argument)));
    }
  }
  return words;
}

class SimulatedModule : public runtime::Module {
public:
  SimulatedModule(const std::string& source, const Manifest& manifest, SimulatorOptions options)
      : manifest_(manifest), architecture_(manifest.target), options_(options),
        library_(source, manifest, hostFunctions()) {}

  void launch(const runtime::ResolvedLaunch& resolved) override {
    // What the kernel printed appears when the launch ends, as on a GPU.
    const llvm::scope_exit flush([] { std::fflush(stdout); });
    std::string context;
    try {
      run(resolved, context);
    } catch (const Fault& fault) {
      Diagnostic diagnostic{.message = fault.what() + context, .location = locate(fault.line)};
      for (const Fault::Note& note : fault.notes)
        diagnostic.notes.push_back({note.message, locate(note.line)});
      throw Error({std::move(diagnostic)});
    }
  }

private:
  SourceLocation locate(int line) const {
    return line > 0 ? SourceLocation{manifest_.sourceName, line} : SourceLocation{};
  }

  MemoryMap mapMemory(const Launch& launch, std::span<const runtime::Region> regions) const {
    MemoryMap map{launch.sharedBytes};
    for (const SharedBuffer& buffer : launch.sharedBuffers)
      map.buffers.push_back({buffer.name, buffer.offset, buffer.offset + buffer.bytes});
    const std::vector<Parameter>& parameters = manifest_.signature.parameters;
    for (std::size_t i = 0; i < regions.size(); ++i)
      if (regions[i].begin != regions[i].end)
        map.tensors.push_back({regions[i].name, std::int64_t(regions[i].begin), std::int64_t(regions[i].end),
                               i >= parameters.size() || parameters[i].written});
    return map;
  }

  /// Keeps `context` saying which block is running.
  void run(const runtime::ResolvedLaunch& resolved, std::string& context) const {
    const Launch& launch = manifest_.launches.at(resolved.index);
    const Kernel& kernel = library_.kernelOf(resolved.index);
    if (kernel.parameters != std::ssize(resolved.arguments) || launch.threads < 1 ||
        launch.threads > std::min(kernel.threads, kMostThreads))
      throw Fault(0, fmt::format("{} cannot be launched with {} arguments and {} threads", launch.entry,
                                 resolved.arguments.size(), launch.threads));

    if (kernel.cluster != launch.cluster || resolved.blocks % kernel.cluster != 0 ||
        (kernel.cluster > 1 && launch.threads % architecture_.waveSize() != 0))
      throw Fault(0,
                  fmt::format("{} runs in clusters of {}, which need whole warps and a grid that they divide",
                              launch.entry, kernel.cluster));
    const std::vector<std::uint64_t> words = encode(resolved.arguments);
    std::vector<const void*> arguments(words.size());
    std::ranges::transform(words, arguments.begin(), [](const std::uint64_t& word) { return &word; });
    const MemoryMap memory = mapMemory(launch, resolved.regions);
    // With so few, even a small test has a persistent block run several tiles.
    const int size = kernel.cluster;
    const std::int64_t wanted = resolved.blocks / size;
    const std::int64_t clusters =
        launch.persistent ? std::min(wanted - wanted / 2, kMostPersistentClusters) : wanted;
    const Grid grid{architecture_, kernel, arguments.data(), int(clusters * size), memory, options_.sanitize};

    // A step that shares no factor with the count visits every cluster once.
    Scheduler scheduler(size * launch.threads, architecture_.waveSize(), options_.seed);
    std::int64_t id = scheduler.random() % clusters, step = scheduler.random() % clusters;
    while (std::gcd(step, clusters) != 1)
      ++step;
    for (std::int64_t i = 0; i < clusters; ++i, id = (id + step) % clusters) {
      context = size == 1 ? fmt::format(" (block {})", id)
                          : fmt::format(" (blocks {} to {}, whose threads are numbered together)", id * size,
                                        (id + 1) * size - 1);
      runCluster(grid, id * size, scheduler);
    }
  }

  Manifest manifest_;
  Architecture architecture_;
  SimulatorOptions options_;
  HostLibrary library_;
};

class Simulator : public runtime::HostDevice {
public:
  explicit Simulator(SimulatorOptions options) : options_(options) {}

  std::unique_ptr<runtime::Module> load(const CompiledVariant& variant) override {
    return std::make_unique<SimulatedModule>(variant.source, variant.manifest, options_);
  }

private:
  SimulatorOptions options_;
};

} // namespace
} // namespace tlc::simulator

std::shared_ptr<tlc::runtime::Device> tlc::runtime::createSimulator(const SimulatorOptions& options) {
  return std::make_shared<simulator::Simulator>(options);
}
