// One call of a program: guards, scratch memory, then each launch of the manifest.
#include "runtime/launch/Executable.h"

#include "runtime/program/Expression.h"
#include "runtime/program/Signature.h"
#include "tlc/Program.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/core.h>

namespace tlc {
namespace runtime {
namespace {

/// Frees in stream order, so the launches that use the memory need not have finished.
struct ReleaseScratch {
  Device* device;
  Stream stream;

  void operator()(void* address) const { device->release(address, stream); }
};

using Scratch = llvm::SmallVector<std::unique_ptr<void, ReleaseScratch>, 2>;

Scratch allocateScratch(Binding& binding, Device& device, Stream stream) {
  Scratch scratch;
  for (const auto [index, parameter] : llvm::enumerate(binding.signature().parameters)) {
    if (!isScratch(parameter) || binding.tensor(index).isEmpty())
      continue;
    scratch.emplace_back(device.allocate(binding.tensor(index).spanBytes(), stream),
                         ReleaseScratch{&device, stream});
    binding.relocate(index, scratch.back().get());
  }
  return scratch;
}

ResolvedArgument resolve(const PointerArgument& argument, const Binding& binding) {
  return static_cast<void*>(binding.tensor(argument.parameter).data);
}

ResolvedArgument resolve(const ScalarArgument& argument, const Binding& binding) {
  return binding.scalar(argument.parameter);
}

ResolvedArgument resolve(const IntegerArgument& argument, const Binding& binding) {
  return ScalarValue{static_cast<std::uint64_t>(binding.evaluate(argument.value)), sizeof(std::int64_t)};
}

ResolvedArgument resolve(const TensorMapArgument& argument, const Binding& binding) {
  TensorMap map{.address = binding.tensor(argument.parameter).data,
                .elementBytes = argument.elementBytes,
                .elementCode = tensorMapCode(binding.signature().parameters[argument.parameter].dtype,
                                             argument.elementBytes),
                .rank = static_cast<int>(argument.sizes.size()),
                .swizzleBytes = argument.swizzleBytes,
                .pixels = argument.pixels};
  for (int dimension = 0; dimension < map.rank; ++dimension) {
    const std::int64_t stride = dimension == 0 ? 1 : binding.evaluate(argument.strides[dimension - 1]);
    map.sizes.at(dimension) = binding.evaluate(argument.sizes[dimension]);
    map.strideBytes.at(dimension) = checkedMultiply(stride, argument.elementBytes);
    map.box.at(dimension) = argument.box[dimension];
  }
  return map;
}

struct PlannedLaunch {
  std::size_t index = 0;
  std::int64_t blocks = 0;
  llvm::SmallVector<ResolvedArgument, 6> arguments;
};

/// All launches are resolved before the first starts, so that a refused call has written nothing.
llvm::SmallVector<PlannedLaunch, 2> plan(const Manifest& manifest, const Binding& binding,
                                         const Device& device) {
  llvm::SmallVector<PlannedLaunch, 2> launches;
  for (const auto [index, launch] : llvm::enumerate(manifest.launches)) {
    const std::int64_t blocks = binding.evaluate(launch.blocks);
    if (blocks <= 0)
      continue;
    if (const std::int64_t most = device.maxBlocks(launch.threads); blocks > most && !launch.persistent)
      throw Error(fmt::format("the grid of {} has {} blocks, over the limit of {}", manifest.signature.name,
                              blocks, most));
    PlannedLaunch& planned = launches.emplace_back();
    planned.index = index;
    planned.blocks = blocks;
    planned.arguments.reserve(launch.arguments.size());
    for (const KernelArgument& argument : launch.arguments)
      planned.arguments.push_back(
          std::visit([&](const auto& recipe) { return resolve(recipe, binding); }, argument));
  }
  return launches;
}

/// What makes a trace a poor picture of the kernel without stamps.
std::vector<std::string> costsOfStamps(const ResourceReport& plain, const ResourceReport& stamped) {
  std::vector<std::string> costs;
  for (const auto [before, after] : llvm::zip(plain.kernels, stamped.kernels))
    if (after.spillStoreBytes > before.spillStoreBytes)
      costs.push_back(fmt::format("with stamps, {} spills {} bytes instead of {}", after.entry,
                                  after.spillStoreBytes, before.spillStoreBytes));
  if (stamped.warnings.size() > plain.warnings.size())
    for (const std::string& warning : stamped.warnings)
      costs.push_back("with stamps, the assembler warns: " + warning);
  return costs;
}

} // namespace

Executable::Executable(std::shared_ptr<VariantSource> variants, std::shared_ptr<Device> device)
    : variants_(std::move(variants)), device_(std::move(device)) {
  if (!device_->runs(variants_->target()))
    throw Error(fmt::format("{} cannot run code for {}; compile for its own target, or use the simulator",
                            device_->description(), variants_->target()));
}

const Executable::Loaded& Executable::load(const VariantKey& key, Stream stream) {
  return loaded_.get(key, [&] {
    const std::shared_ptr<const CompiledVariant> variant = variants_->variantOn(device_, stream, key);
    return Loaded{variant, device_->load(*variant)};
  });
}

void Executable::launch(Binding& binding, Stream stream) {
  binding.checkPlace(*device_);
  run(binding, stream);
}

void Executable::run(Binding& binding, Stream stream) {
  run(load(VariantKey::of(binding, fastest_), stream), binding, stream);
}

void Executable::run(const Loaded& loaded, Binding& binding, Stream stream) {
  const Scratch scratch = allocateScratch(binding, *device_, stream);

  llvm::SmallVector<Region, 8> regions;
  if (isHostMemory(device_->place()))
    for (const auto [index, parameter] : llvm::enumerate(signature().parameters))
      regions.push_back(binding.tensor(index).region(parameter.name));
  try {
    const auto launches = plan(loaded.variant->manifest, binding, *device_);
    for (const PlannedLaunch& planned : launches)
      loaded.module->launch(
          {planned.index, planned.blocks, planned.arguments, regions, stream, &planned == &launches.back()});
  } catch (const Error& error) {
    throw withSourceLines(error);
  }
}

Trace Executable::trace(std::span<const Argument> inputs, std::span<const DLTensor> outputs, Stream stream,
                        const TraceOptions& options) {
  const Binding given = Binding::ofCall(signature(), inputs, outputs);
  given.checkPlace(*device_);
  if (device_->isCapturing(stream))
    throw Error("tracing waits for the GPU, so it cannot be captured in a graph");
  const auto plain = variants_->variantOn(device_, stream, VariantKey::of(given, fastest_));
  const auto variant = variants_->withStamps(*plain, options);
  const Loaded& loaded =
      stamped_.get(variant.get(), [&] { return Loaded{variant, device_->load(*variant)}; });

  // One more entry, since a program may have no kernel, and an allocation may not be empty.
  std::vector<Stamp> stamps(variant->stamps->columns() * options.stamps + 1);
  const std::size_t bytes = stamps.size() * sizeof(Stamp);
  const Scratch::value_type buffer(device_->allocate(bytes, stream), {device_.get(), stream});
  // Uploads belong to the default stream.
  device_->synchronize(stream);
  device_->upload(buffer.get(), stamps.data(), bytes);
  device_->synchronize(nullptr);

  std::vector<Argument> withBuffer(inputs.begin(), inputs.end());
  withBuffer.emplace_back(std::uint64_t{reinterpret_cast<std::uintptr_t>(buffer.get())});
  Binding binding = Binding::ofCall(variant->manifest.signature, withBuffer, outputs);
  run(loaded, binding, stream);
  device_->synchronize(stream);
  device_->download(stamps.data(), buffer.get(), bytes);

  Trace trace = decode(*variant->stamps, stamps);
  if (!isHostMemory(device_->place()))
    llvm::append_range(trace.warnings,
                       costsOfStamps(plain->assembly().resources, variant->assembly().resources));
  return trace;
}

Error Executable::withSourceLines(const Error& error) const {
  const auto addText = [&](SourceLocation& location) {
    location.text = variants_->lineText(location.file, location.line);
  };
  std::vector<Diagnostic> diagnostics = error.diagnostics();
  for (Diagnostic& diagnostic : diagnostics) {
    addText(diagnostic.location);
    for (Diagnostic::Note& note : diagnostic.notes)
      addText(note.location);
  }
  return Error(std::move(diagnostics));
}

} // namespace runtime

void Kernel::launch(std::span<const Argument> inputs, std::span<const DLTensor> outputs,
                    Stream stream) const {
  runtime::Binding binding = runtime::Binding::ofCall(executable_->signature(), inputs, outputs);
  executable_->launch(binding, stream);
}

Trace Kernel::trace(std::span<const Argument> inputs, std::span<const DLTensor> outputs, Stream stream,
                    const TraceOptions& options) const {
  return executable_->trace(inputs, outputs, stream, options);
}

double Kernel::measure(std::span<const Argument> inputs, std::span<const DLTensor> outputs,
                       Stream stream) const {
  return executable_->device().measure([&] { launch(inputs, outputs, stream); }, stream);
}

} // namespace tlc
