// Compiles the shipped kernels, and remembers their programs.
#include "ops/Kernels.h"

#include "runtime/support/Memo.h"

#include "llvm/ADT/StringMap.h"

#include <algorithm>

namespace tlc::ops {
namespace {

SourceText sourceOf(const KernelFile& file) {
  return {std::string(file.text), fmt::format("tlc/kernels/{}.py", file.module)};
}

Program compileChoice(const KernelChoice& choice, const Machine& machine) {
  CompileOptions options{.kernel = std::string(choice.kernel),
                         .target = machine.target,
                         .fastMath = choice.fastMath,
                         .preferredFamily = std::string(choice.preferredFamily),
                         .multiprocessors = machine.processors,
                         .modules = choice.modules};
  for (const auto& [name, literal] : choice.defines)
    options.defines[name] = literal.text;
  // The kernels import each other by relative names.
  for (const KernelFile& file : kernelFiles())
    options.modules[fmt::format(".{}", file.module)] = sourceOf(file);
  const SourceText main = options.modules.at(fmt::format(".{}", choice.module));
  return compile(main.text, options, main.fileName);
}

std::string keyOf(const KernelChoice& choice, const Machine& machine) {
  std::string key = fmt::format("{}.{} {} {} {} {}", choice.module, choice.kernel, machine.target,
                                machine.processors, choice.fastMath, choice.preferredFamily);
  for (const auto& [name, literal] : choice.defines)
    key += fmt::format(" {}={:?}", name, literal.text);
  for (const auto& [name, module] : choice.modules)
    key += fmt::format(" {:?} {:?} {:?}", name, module.fileName, module.text);
  return key;
}

} // namespace

Function shippedFunction(std::string_view module, std::string_view name) {
  const KernelFile& file = *std::ranges::find(kernelFiles(), module, &KernelFile::module);
  return {fmt::format("{}.{}", module, name), {{std::string(module), sourceOf(file)}}};
}

Program programOf(const KernelChoice& choice, const Machine& machine) {
  // Never destroyed, since a GPU's driver may be gone by then.
  static auto& programs = *new llvm::StringMap<runtime::Lazy<Program>>;
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  runtime::Lazy<Program>& program = programs[keyOf(choice, machine)];
  lock.unlock();
  return program.get([&] { return compileChoice(choice, machine); });
}

} // namespace tlc::ops
