// Makes the operands of probe.py, and runs it.
#include "compiler/check/Probe.h"

#include "compiler/Compiler.h"
#include "runtime/launch/Executable.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <random>

namespace tlc::compiler {
namespace {

constexpr const char* kSource =
#include "compiler/check/probe.inc"
    ;

constexpr std::int64_t kSize = 256;

/// `tfloat32` travels as float32.
std::string storedType(llvm::StringRef dtype) { return dtype == "tfloat32" ? "float32" : dtype.str(); }

std::vector<double> draw(std::int64_t count, llvm::ArrayRef<double> choices, std::minstd_rand& random) {
  std::vector<double> values(count);
  for (double& value : values)
    value = choices[random() % choices.size()];
  return values;
}

/// Narrow elements fill each byte from its lowest bits.
std::vector<std::byte> encode(llvm::ArrayRef<double> values, const std::string& dtype) {
  const std::size_t bits = runtime::dataTypeNamed(dtype).bits;
  std::vector<std::byte> bytes(values.size() * bits / 8);
  std::map<double, std::uint64_t> codes;
  for (const auto [index, value] : llvm::enumerate(values)) {
    if (!codes.contains(value))
      codes[value] = encodeScalar(value, dtype);
    if (bits < 8)
      bytes[index * bits / 8] |= static_cast<std::byte>(codes[value] << index * bits % 8);
    else
      std::memcpy(&bytes[index * bits / 8], &codes[value], bits / 8);
  }
  return bytes;
}

/// A matrix of `kSize` rows in a device's memory.
class DeviceMatrix {
public:
  DeviceMatrix(const std::shared_ptr<runtime::Device>& device, std::span<const std::byte> bytes,
               DLDataType type)
      : memory_(device->allocate(bytes.size(), nullptr),
                [device](void* address) { device->release(address, nullptr); }),
        place_(device->place()), type_(type),
        shape_{kSize, static_cast<std::int64_t>(bytes.size() * 8 / type.bits) / kSize} {
    device->upload(memory_.get(), bytes.data(), bytes.size());
  }

  DLTensor view() {
    return {.data = memory_.get(), .device = place_, .ndim = 2, .dtype = type_, .shape = shape_.data()};
  }

private:
  std::shared_ptr<void> memory_;
  DLDevice place_;
  DLDataType type_;
  std::array<std::int64_t, 2> shape_;
};

} // namespace

// A and B take different types where they may, which shows if the instruction exchanges them.
Probe::Probe(const Target& target, const MatrixInstruction& instruction)
    : target_(target), instruction_(instruction) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run must see the same operands
  std::minstd_rand random;
  const std::vector<double> numbers = {-3, -2, -1, 0, 1, 2, 3};
  for (const llvm::StringRef dtype : {instruction.operandTypes.front(), instruction.operandTypes.back()})
    operands_.push_back(
        {dtype.str(), kSize,
         draw(kSize * kSize, llvm::ArrayRef(numbers).drop_front(dtype.starts_with("u") ? 3 : 0), random)});

  const bool isScaled = instruction.scaleBlock > 0;
  const std::int64_t blocks = isScaled ? kSize / instruction.scaleBlock : 1;
  const std::vector<double> scales = !isScaled                                   ? std::vector{1.0}
                                     : instruction.scaleType == "float8_e8m0fnu" ? std::vector{0.5, 1.0, 2.0}
                                                                                 : std::vector{0.5, 1.0, 1.5};
  for (int side = 0; side < 2; ++side)
    operands_.push_back(
        {isScaled ? instruction.scaleType.str() : "float32", blocks, draw(kSize * blocks, scales, random)});
}

// Only 16-bit operands are read in both orders by the hardware itself.
bool Probe::transposes() const { return runtime::dataTypeNamed(storedType(operands_[0].dtype)).bits == 16; }

std::shared_ptr<runtime::VariantSource>
Probe::compileWith(llvm::function_ref<bool(const MatrixInstruction&)> isAllowed) const {
  const auto flag = [](bool value) { return value ? "True" : "False"; };
  const CompileOptions options{
      .defines = {{"size", std::to_string(kSize)},
                  {"a_type", operands_[0].dtype},
                  {"b_type", operands_[1].dtype},
                  {"sum_type", instruction_.accumulatorType.str()},
                  {"scale_type", operands_[2].dtype},
                  {"block", std::to_string(kSize / operands_[2].columns)},
                  {"is_scaled", flag(instruction_.scaleBlock > 0)},
                  {"transposes", flag(transposes())},
                  {"moves", flag(instruction_.usesTmem && instruction_.scaleBlock == 0)}},
      .target = target_.name.str(),
      .multiprocessors = target_.multiprocessors};
  std::vector<std::string> others;
  for (const MatrixInstruction& row : target_.instructions)
    if (!isAllowed(row))
      others.push_back(row.name);
  return createUncheckedCompiler(kSource, options, "tlc/probe.py", others);
}

std::shared_ptr<runtime::VariantSource> Probe::byInstruction() const {
  const auto program = compileWith([&](const MatrixInstruction& row) { return &row == &instruction_; });
  if (program->variant(program->fastest())->instructions != std::vector{instruction_.name})
    throw Error(fmt::format("internal error: the test of {} does not use it", instruction_.name));
  return program;
}

std::shared_ptr<runtime::VariantSource> Probe::byOlderInstructions() const {
  return compileWith([](const MatrixInstruction& row) { return !row.isUntried; });
}

Probe::Result Probe::run(std::shared_ptr<runtime::VariantSource> program,
                         const std::shared_ptr<runtime::Device>& device) const {
  std::vector<DeviceMatrix> matrices;
  for (const Operand& operand : operands_) {
    const std::string dtype = storedType(operand.dtype);
    matrices.emplace_back(device, encode(operand.values, dtype),
                          dataTypeOf(runtime::dataTypeNamed(dtype).isPacked() ? "uint8" : dtype));
  }
  std::vector<Argument> inputs;
  inputs.reserve(matrices.size());
  for (DeviceMatrix& matrix : matrices)
    inputs.emplace_back(matrix.view());
  Result result(kSize * kSize, NAN);
  DeviceMatrix product(device, std::as_bytes(std::span(result)), dataTypeOf("float32"));
  const std::array outputs{product.view()};

  runtime::Executable executable(std::move(program), device);
  runtime::Binding binding = runtime::Binding::ofCall(executable.signature(), inputs, outputs);
  executable.launch(binding, nullptr);
  device->synchronize(nullptr);
  device->download(result.data(), outputs[0].data, result.size() * sizeof(float));
  return result;
}

Probe::Result Probe::exactResult() const {
  const auto scaled = [&](int side) {
    std::vector<double> values = operands_[side].values;
    const Operand& scales = operands_[2 + side];
    for (const auto [index, value] : llvm::enumerate(values))
      value *= scales.values[index / (kSize / scales.columns)];
    return values;
  };
  const std::vector<double> a = scaled(0), b = scaled(1);
  const bool addsTransposed = transposes();
  Result result;
  for (std::int64_t row = 0; row < kSize; ++row)
    for (std::int64_t column = 0; column < kSize; ++column) {
      double sum = 0;
      for (std::int64_t k = 0; k < kSize; ++k)
        sum += a[row * kSize + k] * b[column * kSize + k] +
               (addsTransposed ? a[k * kSize + row] * b[k * kSize + column] : 0);
      result.push_back(static_cast<float>(sum));
    }
  return result;
}

std::string Probe::difference(const Result& result, const Result& expected) {
  const auto [wrong, right] = std::ranges::mismatch(result, expected);
  if (wrong == result.end())
    return "";
  const auto position = wrong - result.begin();
  const auto count = llvm::count_if(llvm::zip(result, expected),
                                    [](auto pair) { return std::get<0>(pair) != std::get<1>(pair); });
  return fmt::format("{} of {} elements differ, and ({}, {}) is {} instead of {}", count, result.size(),
                     position / kSize, position % kSize, *wrong, *right);
}

} // namespace tlc::compiler
