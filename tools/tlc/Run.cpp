// `tlc run` and `tlc bench`: from .npy files to a device and back.
#include "tools/tlc/Arguments.h"
#include "tools/tlc/Commands.h"
#include "tools/tlc/Npy.h"
#include "tools/tlc/OutputFiles.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/format.h>

#include <algorithm>

namespace tlc::command {
namespace {

/// A tensor in a device's memory, with the strides that the kernel declares.
class DeviceTensor {
public:
  DeviceTensor(const Device& device, TensorType type, std::vector<std::byte> rowMajor)
      : device_(device), type_(std::move(type)), layout_(type_),
        memory_(device.allocate(layout_.spanBytes())) {
    device.upload(memory_.get(), layout_.scatter(std::move(rowMajor)));
  }

  DLTensor view() {
    return {.data = memory_.get(),
            .device = device_.place(),
            .ndim = static_cast<int>(type_.shape.size()),
            .dtype = dataTypeOf(type_.dtype),
            .shape = type_.shape.data(),
            .strides = type_.strides.empty() ? nullptr : type_.strides.data(),
            .byte_offset = layout_.originBytes()};
  }

  HostTensor download() const {
    std::vector<std::byte> span(layout_.spanBytes());
    device_.download(span, memory_.get());
    return {{type_.shape, type_.dtype}, layout_.gather(std::move(span))};
  }

private:
  Device device_;
  TensorType type_;
  StridedCopy layout_;
  std::shared_ptr<void> memory_;
};

void checkOutputNames(const Program& program, const Options& options) {
  std::vector<std::string> tensors;
  for (const ParameterInfo& parameter :
       llvm::concat<const ParameterInfo>(program.signature().inputs, program.signature().outputs))
    if (parameter.kind != ParameterInfo::Kind::Scalar)
      tensors.push_back(parameter.name);
  for (const auto& [name, path] : options.outputFiles)
    if (!llvm::is_contained(tensors, name))
      throw Error(fmt::format("--out: {} has no tensor '{}'; it has {}", program.signature().name, name,
                              fmt::join(tensors, ", ")));
}

/// Declared strides may put two elements in one place, which then holds only one of their values.
void checkStridesHold(const std::string& name, const TensorType& type, const HostTensor& value) {
  const StridedCopy layout(type);
  if (!type.strides.empty() && layout.gather(layout.scatter(value.bytes)) != value.bytes)
    throw Error(fmt::format(
        "argument '{}' has different values in elements that share memory under its declared strides ({})",
        name, fmt::join(type.strides, ", ")));
}

/// A program, and its arguments in a device's memory.
struct Call {
  explicit Call(const Options& options);
  Call(const Call&) = delete;

  Device device;
  HostValues given;
  Program program;
  Kernel kernel = program.load(device);
  Arguments arguments;
  std::map<std::string, DeviceTensor> tensors;
  std::vector<Argument> inputs;
  std::vector<DLTensor> outputs;
};

HostValues readInputs(const Options& options) {
  HostValues given;
  for (const auto& [name, path] : options.inputFiles)
    given[name] = readNpy(path);
  return given;
}

Program compileFor(const HostValues& given, const Options& options) {
  CompileOptions compileOptions = options.compile;
  for (const auto& [name, value] : given)
    compileOptions.arguments[name] = value.type;
  const Program program = compileFile(options.file, compileOptions);
  checkOutputNames(program, options);
  return program;
}

Call::Call(const Options& options)
    : device(chooseDevice(options)), given(readInputs(options)), program(compileFor(given, options)),
      arguments(completeArguments(program, std::move(given), options)) {
  for (const auto& [name, type] : arguments.types) {
    if (options.inputFiles.contains(name))
      checkStridesHold(name, type, arguments.values[name]);
    tensors.try_emplace(name, device, type, std::move(arguments.values[name].bytes));
  }
  for (const ParameterInfo& input : program.signature().inputs)
    inputs.emplace_back(tensors.contains(input.name) ? tensors.at(input.name).view()
                                                     : arguments.values[input.name].view());
  for (const ParameterInfo& output : program.signature().outputs)
    outputs.push_back(tensors.at(output.name).view());

  printWarnings(program.variantFor(inputs, outputs));
  fmt::print(stderr, "running {} for {} on {}{}{}\n", program.signature().name, program.target(),
             options.compare ? "a GPU and the simulator" : device.description(),
             arguments.random.empty() ? "" : ", with random ", fmt::join(arguments.random, ", "));
}

/// Launches once.
OutputFile traceOf(const Call& call, const Options& options) {
  const Trace trace = call.kernel.trace(call.inputs, call.outputs, nullptr, options.trace);
  for (const std::string& warning : trace.warnings)
    fmt::print(stderr, "warning: {}\n", warning);
  return {options.traceFile, trace.json()};
}

} // namespace

Device chooseDevice(const Options& options) {
  const std::string& target = options.compile.target;
  const auto gpuRuns = [&](const TargetInfo& info) {
    return (target.empty() || info.name == target) && Device::gpu().runs(info.name);
  };
  const bool useGpu = options.device == DeviceChoice::Auto
                          ? Device::gpuCount() > 0 && std::ranges::any_of(targets(), gpuRuns)
                          : options.device == DeviceChoice::Gpu;
  return useGpu ? Device::gpu() : Device::simulator(options.simulator);
}

void runKernel(const Options& options) {
  const Call call(options);
  std::vector<OutputFile> files;
  if (options.compare)
    call.program.compare(call.inputs, call.outputs, nullptr, options.simulator);
  else if (!options.traceFile.empty())
    files.push_back(traceOf(call, options));
  else
    call.kernel.launch(call.inputs, call.outputs);
  call.device.synchronize();

  files.reserve(files.size() + options.outputFiles.size());
  for (const auto& [name, path] : options.outputFiles)
    files.push_back({path, encodeNpy(call.tensors.at(name).download())});
  writeFiles(files);
  if (options.compare)
    fmt::print(stderr, "{} and the simulator agree\n", Device::gpu().description());
}

void benchKernel(const Options& options) {
  const Call call(options);
  const std::string time = fmt::format("{:.2f} us\n", call.kernel.measure(call.inputs, call.outputs));
  if (!options.traceFile.empty())
    writeFiles({traceOf(call, options)});
  if (options.traceFile == "-")
    fmt::print(stderr, "{}", time);
  else
    writeFiles({{"-", time}});
}

} // namespace tlc::command
