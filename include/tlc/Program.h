// Compiling a kernel, looking at the result, and launching it.
#pragma once

#include "tlc/Arguments.h"
#include "tlc/Device.h"
#include "tlc/Error.h"
#include "tlc/Gradient.h"
#include "tlc/Reports.h"
#include "tlc/Trace.h"

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace tlc {

struct CompiledVariant;
namespace runtime {
class Executable;
class VariantSource;
} // namespace runtime

struct SourceText {
  std::string text;
  std::string fileName; ///< For diagnostics.
};

struct CompileOptions {
  std::string kernel;                         ///< May be empty when the file has only one.
  std::map<std::string, std::string> defines; ///< Python literals, dtypes, lambdas, or `module.function`.
  std::string target;                         ///< Empty for the first GPU's, or "sm_90a" without one.
  bool fastMath = false;
  std::string preferredFamily; ///< Of matrix instructions; empty for the best one.
  /// The tensors that will be passed, by parameter name. They give `T.const` sizes their values.
  std::map<std::string, TensorType> arguments;
  std::vector<TensorType> positionalArguments; ///< The same, for a caller that does not know the names.
  /// What the program sees as their count; 0 for the GPU's, or the target's usual one.
  int multiprocessors = 0;
  /// Modules that an import finds by name before any file. They may import the kernel's own as `__main__`.
  std::map<std::string, SourceText> modules;
  /// Gets the warnings of each variant once it has compiled, in the thread that asked for it, which may be
  /// in a later launch. If it throws, so does that call, and nothing is launched.
  std::function<void(const Diagnostic&)> onWarning;
  /// `onIr` gets the IR each time that the pass of this name has run. If it throws, the compilation ends.
  std::string afterPass;
  std::function<void(const std::string& ir)> onIr;
  std::optional<GradientOptions> gradient; ///< Compiles the kernel's gradient.
};

struct SaveOptions {
  /// Saving then needs NVRTC or hipRTC, and launching on a GPU does not.
  bool binaries = true;
  /// Adds the slow variant that takes any arguments, or if the kernel cannot have one, the most general that
  /// it can. Arguments that no variant takes are refused.
  bool general = true;
};

enum class Stage : std::uint8_t {
  Input, ///< The tile dialect, as the front end builds it.
  Tile,  ///< The tile dialect, scheduled.
  Simt,
};

/// A program that is loaded on one device. Copies share their state.
class TLC_API Kernel {
public:
  /// Checks the arguments and queues the program's launches on `stream`, without waiting for them; the
  /// simulator runs them at once. The first call with a new kind of argument, such as a misaligned one,
  /// compiles a variant.
  void launch(std::span<const Argument> inputs, std::span<const DLTensor> outputs = {},
              Stream stream = nullptr) const;

  /// The median microseconds of 9 to 101 such launches on a GPU, each with nothing in L2. It waits for them.
  double measure(std::span<const Argument> inputs, std::span<const DLTensor> outputs = {},
                 Stream stream = nullptr) const;

  /// Like `launch`, but with a variant that reads the clock at each source line. It waits for the end.
  Trace trace(std::span<const Argument> inputs, std::span<const DLTensor> outputs = {},
              Stream stream = nullptr, const TraceOptions& options = {}) const;

private:
  friend class Program;
  explicit Kernel(std::shared_ptr<runtime::Executable> executable) : executable_(std::move(executable)) {}

  std::shared_ptr<runtime::Executable> executable_;
};

/// A compiled kernel function. Copies share their state.
///
/// What it shows (source, IR, diagnostics and reports) is of one variant: at first the fastest, for
/// contiguous, aligned and separate tensors. It launches any arguments, whichever variant it shows.
class TLC_API Program {
public:
  const std::string& target() const;
  const SignatureInfo& signature() const;
  /// Warnings and remarks, in the order in which they arose.
  const std::vector<Diagnostic>& diagnostics() const;

  const std::string& source() const;
  /// As JSON: the signature, what the variant assumes, and each launch's grid and arguments.
  std::string manifest() const;
  std::string ir(Stage stage) const;
  std::vector<KernelInfo> kernels() const;
  std::vector<FragmentLayout> layouts() const;
  std::vector<LoopSchedule> schedules() const;

  /// These three run NVRTC or hipRTC, once between them. AMD's targets have no PTX.
  const std::string& ptx() const;
  const std::string& binary() const;
  const ResourceReport& resources() const;

  /// The same program, showing the variant that these arguments select.
  Program variantFor(std::span<const Argument> inputs, std::span<const DLTensor> outputs = {}) const;

  /// The same program, with the source, binary and resources of its variant as `trace` runs it.
  Program withStamps(const TraceOptions& options = {}) const;

  /// One type for each of `signature().outputs`.
  std::vector<TensorType> inferOutputs(std::span<const Argument> inputs) const;

  /// The types of all tensor inputs and outputs, by name, from some of the arguments and some sizes.
  std::map<std::string, TensorType> inferTensors(const std::map<std::string, Argument>& arguments,
                                                 const std::map<std::string, std::int64_t>& sizes = {}) const;

  Kernel load(const Device& device) const;

  /// Like `Kernel::launch`, on the device that holds the tensors. Each device loads the program once.
  void launch(std::span<const Argument> inputs, std::span<const DLTensor> outputs = {},
              Stream stream = nullptr) const;

  /// Like `Kernel::trace`, on the device that holds the tensors.
  Trace trace(std::span<const Argument> inputs, std::span<const DLTensor> outputs = {},
              Stream stream = nullptr, const TraceOptions& options = {}) const;

  /// Like `launch`, but it runs on both a GPU and the simulator, waits for them, and throws an `Error` that
  /// names the first element in which they differ by more than rounding. The tensors get the result of the
  /// device that holds them; host tensors are compared with the first GPU.
  void compare(std::span<const Argument> inputs, std::span<const DLTensor> outputs = {},
               Stream stream = nullptr, const SimulatorOptions& simulator = {}) const;

  /// The variants that have been compiled so far, as bytes that `deserialize` reads.
  std::string serialize(const SaveOptions& options = {}) const;
  /// The same in a file, which appears whole or not at all, behind any symbolic link and with its old mode.
  /// A pipe or a device is written into.
  void save(const std::string& path, const SaveOptions& options = {}) const;

  /// A C header and a launcher that need only the GPU's driver, and the shown binary, by file name.
  std::map<std::string, std::string> exportToC() const;

private:
  struct State;
  friend class runtime::VariantSource;
  Program(std::shared_ptr<State> state, std::shared_ptr<const CompiledVariant> shown)
      : state_(std::move(state)), shown_(std::move(shown)) {}

  std::shared_ptr<State> state_;
  std::shared_ptr<const CompiledVariant> shown_;
};

/// A saved program holds code that is run, so it deserves the same trust as a shared library.
TLC_API Program deserialize(std::string_view bytes);
TLC_API Program loadProgram(const std::string& path);

TLC_API std::string version();

// The rest needs the compiler: `tlc::tlc` has it, and `tlc::runtime` does not.

/// `fileName` stands in diagnostics, and imports are looked up beside it.
TLC_API Program compile(const std::string& source, const CompileOptions& options = {},
                        const std::string& fileName = "<source>");

TLC_API Program compileFile(const std::string& path, const CompileOptions& options = {});

TLC_API std::vector<TargetInfo> targets();

/// The newest target that the device runs; "sm_90a" for the simulator.
TLC_API std::string defaultTarget(const Device& device);

} // namespace tlc
