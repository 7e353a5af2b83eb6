// The files of an exported program: its interface in C, its binaries as arrays, and their loading.
#include "runtime/device/cuda/Architecture.h"
#include "runtime/export/Launcher.h"
#include "runtime/export/Support.h"
#include "runtime/program/Expression.h"
#include "runtime/program/Signature.h"
#include "runtime/support/DataTypes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

#include <fmt/format.h>

namespace tlc {
namespace {

using fmt::format;
using namespace runtime;

/// A name of the user's, with nothing left that C would take for more than letters.
std::string plain(std::string name) {
  std::ranges::replace_if(name, [](char letter) { return !llvm::isAlnum(letter); }, '_');
  return name;
}

/// A float that C lacks is passed as its bits.
std::string scalarType(const std::string& dtype) {
  const DataType& type = dataTypeNamed(dtype);
  if (type.isFloat() && type.bits >= 32)
    return type.bits == 32 ? "float" : "double";
  if (type.code == TypeCode::Bool)
    return "bool";
  return format("{}int{}_t", type.code == TypeCode::Int ? "" : "u", type.bits);
}

std::string describeTensor(const Parameter& parameter, Signature signature) {
  std::ranges::transform(signature.sizes, signature.sizes.begin(), plain);
  for (Parameter& other : signature.parameters)
    other.name = plain(other.name);
  std::string text = format(": {} [{}]", parameter.dtype, fmt::join(spell(parameter.shape, signature), ", "));
  if (!parameter.strides.empty())
    text += format(", strides [{}]", fmt::join(spell(parameter.strides, signature), ", "));
  return text;
}

std::string printPrototype(const std::string& name, const Signature& signature) {
  std::string text = format("int {0}_launch(\n    const {0}_module* module,\n", name);
  for (const auto [index, parameter] : llvm::enumerate(signature.parameters))
    if (!isTensor(parameter))
      text += format("    {} p{}, /* {} */\n", scalarType(parameter.dtype), index, plain(parameter.name));
    else if (!isScratch(parameter))
      text +=
          format("    {}void* p{}, /* {}{} */\n", parameter.written || isOutput(parameter) ? "" : "const ",
                 index, plain(parameter.name), describeTensor(parameter, signature));
  for (const auto [index, size] : llvm::enumerate(signature.sizes))
    text += format("    int64_t s{}, /* {} */\n", index, plain(size));
  return text + "    void* stream)";
}

/// What the last variant, which is the most general, still needs of the arguments.
std::string printRequirements(const Manifest& manifest) {
  Assumptions known = VariantKey::general(manifest.signature).assumptions(manifest.signature);
  // The launcher takes no strides.
  for (auto& [name, tensor] : known.tensors)
    tensor.strides = manifest.assumptions.tensors.at(name).strides;
  std::string text;
  for (const std::string& need : unmetAssumptions(known, manifest.assumptions))
    text += format("\n     {}", llvm::join(llvm::split(need, '*'), "")); // A name must not end the comment.
  return text.empty()
             ? ""
             : "\n   It returns 1, and launches nothing, unless the arguments meet all that it needs:" + text;
}

std::string printHeader(const std::string& name, const Variants& variants) {
  std::size_t kernels = 0;
  for (const auto& variant : variants)
    kernels += variant->manifest.launches.size();
  return format(R"c(/* {0} for {1}, exported by tlc {2}. Compile {0}.c as C11, and link the GPU's driver.
   Each function returns the driver's status: 0 for success, and 1 for an invalid argument. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

typedef struct {0}_module {{
  void* variants[{3}];
  void* functions[{4}];
  int64_t limits[{4}];
}} {0}_module;

/* Loads the code on the calling thread's GPU, whose context must be current at each launch too. */
int {0}_load({0}_module* module);
int {0}_unload({0}_module* module);

/* Queues the kernel on `stream`. Tensors are row-major unless they have strides. Threads may share a module.{6} */
{5};

#ifdef __cplusplus
}}
#endif
)c",
                name, variants.front()->manifest.target, version(), variants.size(),
                std::max<std::size_t>(kernels, 1), printPrototype(name, variants.front()->manifest.signature),
                printRequirements(variants.back()->manifest));
}

std::string printBytes(llvm::StringRef bytes) {
  constexpr std::size_t kPerLine = 32;
  std::string text;
  for (; !bytes.empty(); bytes = bytes.substr(kPerLine))
    text += format("  {},\n", fmt::join(bytes.take_front(kPerLine).bytes(), ","));
  return text;
}

std::string printSource(const std::string& name, const Variants& variants, bool isCuda) {
  std::string images, loading;
  int kernel = 0;
  for (const auto [index, variant] : llvm::enumerate(variants)) {
    images += format("\n_Alignas(16) static const unsigned char image{}[] = {{\n{}}};\n", index,
                     printBytes(variant->assembly().binary));
    loading += format("  TRY(load_module(&module->variants[{0}], image{0}));\n", index);
    for (const Launch& launch : variant->manifest.launches)
      loading +=
          format("  TRY(find_kernel(&module->functions[{0}], &module->limits[{0}], module->variants[{1}], "
                 "\"{2}\", {3}, {4}, {5:d}, {6}));\n",
                 kernel++, index, launch.entry, launch.threads, launch.sharedBytes, launch.persistent,
                 launch.cluster);
  }
  return format(R"c(/* Exported by tlc; {0}.h says how to use it. */
#include "{0}.h"

#include <stddef.h>
{1}
{2} {{
{3}}}

int {0}_unload({0}_module* module) {{
  int status = 0;
  for (int index = 0; index < {4}; ++index)
    if (module->variants[index])
      TRY(unload_module(module->variants[index]));
  *module = ({0}_module){{0}};
  return status;
}}
{5}
int {0}_load({0}_module* module) {{
  int status = 0;
  *module = ({0}_module){{0}};
{6}  if (status)
    {0}_unload(module);
  return status;
}}
)c",
                name, launcherSupport(isCuda), printPrototype(name, variants.front()->manifest.signature),
                printLaunch(variants), variants.size(), images, loading);
}

} // namespace

std::map<std::string, std::string> Program::exportToC() const {
  if (shown_->stamps)
    throw Error("a program with stamps cannot be exported; export the one that it was made from");
  Variants variants = variantsToKeep(VariantSource::of(*this), /*withGeneral=*/true);
  // The launcher takes no strides.
  std::erase_if(variants, [](const auto& variant) {
    return llvm::any_of(variant->manifest.assumptions.tensors,
                        [](const auto& named) { return named.second.strides == StrideKind::Rows; });
  });
  const std::string name = plain(signature().name);
  const bool isCuda = cuda::Architecture::of(target()).has_value();
  return {{name + ".h", printHeader(name, variants)},
          {name + ".c", printSource(name, variants, isCuda)},
          {name + (isCuda ? ".cubin" : ".hsaco"), binary()}};
}

} // namespace tlc
