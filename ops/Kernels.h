// The shipped kernels, whose source is embedded in the library.
#pragma once

#include "ops/Defines.h"
#include "ops/Machine.h"
#include "tlc/Call.h"
#include "tlc/Program.h"

namespace tlc::ops {

struct KernelFile {
  std::string_view module; ///< The file's name in kernels/, without ".py".
  std::string_view text;
};

/// Defined in a generated file.
std::span<const KernelFile> kernelFiles();

struct KernelChoice {
  std::string_view module;
  std::string_view kernel;
  /// A `T.const` size that is not among them is bound at launch, so that one program serves all its values.
  Defines defines;
  bool fastMath = false;
  std::string_view preferredFamily;
  std::map<std::string, SourceText> modules; ///< Of functions among the defines.
};

/// A function of a file in kernels/ that imports no other, to pass to a kernel.
Function shippedFunction(std::string_view module, std::string_view name);

/// Compiles each choice once.
Program programOf(const KernelChoice& choice, const Machine& machine);

} // namespace tlc::ops
