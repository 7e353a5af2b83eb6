// The public `Program`, over the compiler or a saved program.
#include "tlc/Program.h"

#include "runtime/compare/Compare.h"
#include "runtime/device/cuda/Architecture.h"
#include "runtime/launch/Executable.h"
#include "runtime/program/Signature.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/core.h>

namespace tlc {

using runtime::Binding;
using runtime::VariantKey;

struct Program::State {
  explicit State(std::shared_ptr<runtime::VariantSource> source)
      : variants(std::move(source)), signature(runtime::describe(variants->signature())) {}

  const Kernel& kernelAt(DLDevice place, const Program& program) {
    return kernels.get({place.device_type, place.device_id},
                       [&] { return program.load(Device::holding(place)); });
  }

  std::shared_ptr<runtime::VariantSource> variants;
  SignatureInfo signature;
  runtime::Memo<std::pair<int, int>, Kernel> kernels; ///< By DLPack's device type and index.
};

Program runtime::VariantSource::toProgram(std::shared_ptr<VariantSource> source) {
  const auto fastest = source->variant(source->fastest());
  return {std::make_shared<Program::State>(std::move(source)), fastest};
}

runtime::VariantSource& runtime::VariantSource::of(const Program& program) {
  return *program.state_->variants;
}

const std::string& Program::target() const { return state_->variants->target(); }

const SignatureInfo& Program::signature() const { return state_->signature; }

const std::vector<Diagnostic>& Program::diagnostics() const { return shown_->diagnostics; }

const std::string& Program::source() const { return shown_->source; }

std::string Program::ir(Stage stage) const {
  return state_->variants->printIr(shown_->manifest.assumptions, stage);
}

std::vector<KernelInfo> Program::kernels() const {
  std::vector<KernelInfo> infos;
  infos.reserve(shown_->manifest.launches.size());
  for (const Launch& launch : shown_->manifest.launches)
    infos.push_back({launch.entry, launch.threads, launch.sharedBytes, launch.persistent});
  return infos;
}

std::vector<FragmentLayout> Program::layouts() const {
  return state_->variants->describeLayouts(shown_->manifest.assumptions);
}

std::vector<LoopSchedule> Program::schedules() const {
  return state_->variants->describeSchedules(shown_->manifest.assumptions);
}

const std::string& Program::ptx() const {
  if (!runtime::cuda::Architecture::of(target()))
    throw Error(fmt::format("there is no PTX for {}, which is not NVIDIA's; ask for the binary", target()));
  return shown_->assembly().ptx;
}

const std::string& Program::binary() const { return shown_->assembly().binary; }

const ResourceReport& Program::resources() const { return shown_->assembly().resources; }

Program Program::variantFor(std::span<const Argument> inputs, std::span<const DLTensor> outputs) const {
  const Binding binding = Binding::ofCall(state_->variants->signature(), inputs,
                                          outputs.empty() ? std::nullopt : std::optional(outputs));
  return {state_, state_->variants->variant(VariantKey::of(binding, state_->variants->fastest()))};
}

Program Program::withStamps(const TraceOptions& options) const {
  return {state_, state_->variants->withStamps(*shown_, options)};
}

std::vector<TensorType> Program::inferOutputs(std::span<const Argument> inputs) const {
  const Binding binding = Binding::ofCall(state_->variants->signature(), inputs, std::nullopt);
  std::vector<TensorType> types;
  for (const auto [index, parameter] : llvm::enumerate(binding.signature().parameters))
    if (runtime::isOutput(parameter))
      types.push_back(binding.typeOf(index));
  return types;
}

std::map<std::string, TensorType>
Program::inferTensors(const std::map<std::string, Argument>& arguments,
                      const std::map<std::string, std::int64_t>& sizes) const {
  const Binding binding = Binding::ofNames(state_->variants->signature(), arguments, sizes);
  std::map<std::string, TensorType> types;
  for (const auto [index, parameter] : llvm::enumerate(binding.signature().parameters))
    if (runtime::isTensor(parameter) && !runtime::isScratch(parameter))
      types[parameter.name] = binding.typeOf(index);
  return types;
}

Kernel Program::load(const Device& device) const {
  return Kernel(std::make_shared<runtime::Executable>(state_->variants, device.device_));
}

void Program::launch(std::span<const Argument> inputs, std::span<const DLTensor> outputs,
                     Stream stream) const {
  Binding binding = Binding::ofCall(state_->variants->signature(), inputs, outputs);
  const DLDevice place = binding.place() ? *binding.place() : Device::automatic().place();
  state_->kernelAt(place, *this).executable_->launch(binding, stream);
}

Trace Program::trace(std::span<const Argument> inputs, std::span<const DLTensor> outputs, Stream stream,
                     const TraceOptions& options) const {
  const Binding binding = Binding::ofCall(state_->variants->signature(), inputs, outputs);
  const DLDevice place = binding.place() ? *binding.place() : Device::automatic().place();
  return state_->kernelAt(place, *this).trace(inputs, outputs, stream, options);
}

void Program::compare(std::span<const Argument> inputs, std::span<const DLTensor> outputs, Stream stream,
                      const SimulatorOptions& simulator) const {
  const Binding binding = Binding::ofCall(state_->variants->signature(), inputs, outputs);
  std::optional<DLDevice> place = binding.place();
  if (!place || runtime::isHostMemory(*place)) {
    if (Device::gpuCount() == 0)
      throw Error("comparing with the simulator needs a GPU, and none was found; `tlc doctor` says why");
    place = Device::gpu().place();
  }
  runtime::compare(*state_->kernelAt(*place, *this).executable_, binding, stream, simulator);
}

std::string version() { return TLC_VERSION; }

} // namespace tlc
