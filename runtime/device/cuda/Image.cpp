// A saved program's own code comes first. If the driver is too old for that, its source is compiled again.
#include "runtime/device/cuda/Image.h"

#include "runtime/device/cuda/Architecture.h"
#include "runtime/device/cuda/Nvrtc.h"

#include "llvm/ADT/StringRef.h"

#include <fmt/core.h>

namespace tlc::runtime::cuda {
namespace {

/// NVRTC heads its PTX with a comment such as "Cuda compilation tools, release 12.4, V12.4.127".
Release compilerOf(llvm::StringRef ptx) {
  llvm::StringRef number = ptx.split("Cuda compilation tools, release ").second;
  Release release;
  if (!number.consumeInteger(10, release.major) && number.consume_front("."))
    number.consumeInteger(10, release.minor);
  return release;
}

Architecture targetOf(const CompiledVariant& variant) {
  return Architecture::of(variant.manifest.target).value_or(Architecture{});
}

std::string compileImage(const CompiledVariant& variant, int capability, Release driver) {
  checkNvrtcSuits(driver);
  if (!targetOf(variant).isFor(capability))
    return compileForLater(variant.source, variant.manifest, capability, driver);
  return variant.stored ? assemble(variant.source, variant.manifest).binary : variant.assembly().binary;
}

} // namespace

std::string imageFor(const CompiledVariant& variant, int capability, Release driver) {
  if (!variant.stored)
    return compileImage(variant, capability, driver);

  const Release compiler = compilerOf(variant.stored->ptx);
  if (!targetOf(variant).isFor(capability) && driver.loadsPtxOf(compiler))
    return variant.stored->ptx;
  if (targetOf(variant).binaryRunsOn(capability) && driver.loadsBinariesOf(compiler))
    return variant.stored->binary;
  try {
    return compileImage(variant, capability, driver);
  } catch (const Error& error) {
    std::vector<Diagnostic> diagnostics = error.diagnostics();
    diagnostics.front().notes.push_back(
        {fmt::format("{} must be compiled again: it was saved with the code of NVRTC {}, which a driver for "
                     "CUDA {} cannot load on this GPU",
                     variant.manifest.signature.name, compiler.text(), driver.text())});
    throw Error(std::move(diagnostics));
  }
}

} // namespace tlc::runtime::cuda
