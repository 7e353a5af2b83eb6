// Describes the tensors, picks the first variant whose guards hold, and queues its launches.
#include "runtime/export/Launcher.h"

#include "runtime/program/Operators.h"
#include "runtime/program/Signature.h"
#include "runtime/support/DataTypes.h"

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVectorExtras.h"

#include <fmt/format.h>

#include <bit>

namespace tlc::runtime {
namespace {

using fmt::format;
using fmt::join;

std::string print(const Expression& expression) {
  using enum Expression::Kind;
  const auto operands = llvm::map_to_vector(expression.operands, print);
  switch (expression.kind) {
  case Constant: return expression.value == INT64_MIN ? "INT64_MIN" : std::to_string(expression.value);
  case Size: return format("s{}", expression.value);
  case Scalar: return format("(int64_t)p{}", expression.value);
  case RealScalar: return format("bits(p{})", expression.value);
  case Address: return format("(int64_t)(uintptr_t)t{}.data", expression.value);
  case Stride: return format("strides{}[{}]", expression.value, expression.dimension);
  default: return withOperands(operatorOf(expression.kind).c, operands);
  }
}

/// C has no empty arrays.
template <typename Range>
std::string printList(const Range& items) {
  return items.empty() ? "{0}" : format("{{{}}}", join(items, ", "));
}

std::string printTensor(std::size_t index, const Parameter& parameter) {
  const DataType& type = dataTypeNamed(parameter.dtype);
  auto shape = llvm::map_to_vector(parameter.shape, print);
  if (type.isPacked() && !shape.empty())
    shape.back() = format("ceil_divide(&invalid, mul(&invalid, {}, {}), 8)", shape.back(), type.bits);
  return format("  int64_t shape{0}[] = {1}, strides{0}[{2}] = {3};\n"
                "  tensor t{0} = describe(&invalid, {4}, {5}, {6}, shape{0}, strides{0}, {7:d});\n",
                index, printList(shape), std::max<std::size_t>(shape.size(), 1),
                printList(llvm::map_to_vector(parameter.strides, print)),
                isScratch(parameter) ? "NULL" : format("p{}", index), type.bytes(), shape.size(),
                !parameter.strides.empty());
}

std::string printOverlap(const Signature& signature) {
  std::vector<std::string> cases = {"0"};
  const auto isPassed = [](const Parameter& parameter) {
    return isTensor(parameter) && !isScratch(parameter);
  };
  for (const auto [index, parameter] : llvm::enumerate(signature.parameters)) {
    if (isPassed(parameter) && parameter.written)
      cases.push_back(format("t{}.repeats", index));
    for (const auto [earlier, other] :
         llvm::enumerate(llvm::ArrayRef(signature.parameters).take_front(index)))
      if (isPassed(parameter) && isPassed(other) && (parameter.written || other.written))
        cases.push_back(format("overlap(t{}, t{})", earlier, index));
  }
  return fmt::to_string(join(cases, " || "));
}

std::string printGuards(const Manifest& manifest) {
  std::vector<std::string> guards = {"!status"};
  if (!manifest.assumptions.overlapping)
    guards.push_back(format("!({})", printOverlap(manifest.signature)));
  for (const auto [index, parameter] : llvm::enumerate(manifest.signature.parameters)) {
    if (!isTensor(parameter))
      continue;
    const TensorAssumption& assumed = manifest.assumptions.tensors.at(parameter.name);
    if (assumed.aligned)
      guards.push_back(format("is_aligned(t{})", index));
    if (!assumed.wide)
      guards.push_back(format("t{}.bytes < {}", index, kWideBytes));
  }
  for (const auto [index, name] : llvm::enumerate(manifest.signature.sizes)) {
    const SizeAssumption& assumed = manifest.assumptions.sizes.at(name);
    if (assumed.divisor != 1)
      guards.push_back(format("s{} % {} == 0", index, assumed.divisor));
    if (!assumed.wide)
      guards.push_back(format("s{} <= INT32_MAX", index));
  }
  return fmt::to_string(join(guards, " &&\n      "));
}

/// The numbers are those of the driver's enumerations; runtime/device/cuda/Driver.h names them.
std::string printMap(const std::string& name, const TensorMapArgument& map, const Signature& signature) {
  const auto strides = llvm::map_to_vector(map.strides, [&](const Expression& stride) {
    return format("mul(&invalid, {}, {})", print(stride), map.elementBytes);
  });
  std::vector<int> steps(map.sizes.size(), 1), lower, upper;
  for (const auto [dimension, pixels] : llvm::enumerate(map.pixels)) {
    lower.push_back(pixels.lower);
    upper.push_back(pixels.upper);
    steps[dimension + 1] = pixels.step;
  }
  const std::string box = map.pixels.empty() ? "(uint32_t[])" + printList(map.box)
                                             : format("(int[]){}, (int[]){}, {}, {}", printList(lower),
                                                      printList(upper), map.box[0], map.box[1]);
  return format("cuTensorMapEncode{}(&{}, {}, {}, t{}.data, (uint64_t[]){},\n"
                "          (uint64_t[]){}, {}, (uint32_t[]){}, 0, {}, 3, 0)",
                map.pixels.empty() ? "Tiled" : "Im2col", name,
                tensorMapCode(signature.parameters[map.parameter].dtype, map.elementBytes), map.sizes.size(),
                map.parameter, printList(llvm::map_to_vector(map.sizes, print)), printList(strides), box,
                printList(steps), std::bit_width(static_cast<unsigned>(map.swizzleBytes / 32)));
}

/// Declares `blocks<kernel>` and `arguments<kernel>`.
std::string printArguments(const Launch& launch, int kernel, const Signature& signature) {
  std::string text = format("    const int64_t blocks{} = {};\n", kernel, print(launch.blocks));
  if (!launch.persistent)
    text += format("    REQUIRE(blocks{0} <= module->limits[{0}]);\n", kernel);
  std::vector<std::string> addresses;
  for (const KernelArgument& argument : launch.arguments) {
    std::string name = format("a{}_{}", kernel, addresses.size());
    if (const auto* pointer = std::get_if<PointerArgument>(&argument))
      name = format("t{}.data", pointer->parameter);
    else if (const auto* scalar = std::get_if<ScalarArgument>(&argument))
      name = format("p{}", scalar->parameter);
    else if (const auto* integer = std::get_if<IntegerArgument>(&argument))
      text += format("    int64_t {} = {};\n", name, print(integer->value));
    else
      text += format("    tensor_map {};\n    if (blocks{} > 0)\n      TRY({});\n", name, kernel,
                     printMap(name, std::get<TensorMapArgument>(argument), signature));
    addresses.push_back("&" + name);
  }
  return text + format("    void* arguments{}[] = {};\n", kernel, printList(addresses));
}

/// All launches are resolved before the first starts, so that a refused call has written nothing.
std::string printVariant(const Manifest& manifest, int& kernel) {
  std::string resolving, launching;
  for (const Launch& launch : manifest.launches) {
    resolving += printArguments(launch, kernel, manifest.signature);
    launching +=
        format("    if (blocks{0} > 0)\n"
               "      TRY(launch_kernel(module->functions[{0}], min64(blocks{0}, module->limits[{0}]), "
               "1, 1, {1}, 1, 1, {2}, stream,\n"
               "                        arguments{0}, NULL));\n",
               kernel++, launch.threads, launch.sharedBytes);
  }
  return format("if ({}) {{\n{}    REQUIRE(!invalid);\n{}  }}", printGuards(manifest), resolving, launching);
}

} // namespace

std::string printLaunch(const Variants& variants) {
  const Signature& signature = variants.front()->manifest.signature;
  std::string describing, allocating, releasing;
  for (std::size_t index = 0; index < signature.sizes.size(); ++index)
    describing += format("  REQUIRE(s{} >= 0);\n", index);
  for (const auto [index, parameter] : llvm::enumerate(signature.parameters)) {
    if (!isTensor(parameter)) {
      describing += format("  (void)p{};\n", index);
      continue;
    }
    describing += printTensor(index, parameter);
    if (isScratch(parameter)) {
      allocating +=
          format("  if (t{0}.bytes != 0)\n    TRY(allocate(&t{0}.data, t{0}.bytes, stream));\n", index);
      releasing += format("  if (t{0}.data)\n    release(t{0}.data, stream);\n", index);
    } else {
      describing += format("  REQUIRE(is_valid(t{}, {}));\n", index, dataTypeNamed(parameter.dtype).bytes());
    }
  }
  for (const Check& check : signature.checks)
    describing += format("  REQUIRE({});\n", print(check.condition));
  int kernel = 0;
  const auto branches = llvm::map_to_vector(
      variants, [&](const auto& variant) { return printVariant(variant->manifest, kernel); });
  return format("  int status = 0, invalid = 0;\n{}  REQUIRE(!invalid);\n{}\n  {} else {{\n"
                "    REQUIRE(0); /* No variant takes these arguments. */\n  }}\n{}  return status;\n",
                describing, allocating, join(branches, " else "), releasing);
}

} // namespace tlc::runtime
