// Moves operands to a device, and results back.
#include "tools/tlc/selftest/Trial.h"

#include "tools/tlc/HostTensor.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

namespace tlc::command {

Operand::operator DLTensor() const {
  return {.data = memory.get(),
          .device = place,
          .ndim = static_cast<int>(shape.size()),
          .dtype = dataTypeOf(dtype),
          .shape = const_cast<std::int64_t*>(shape.data())};
}

Operand Trial::tabulate(Shape shape, const std::string& dtype, const Formula& formula) const {
  std::vector<std::byte> bytes = HostTensor::zeros(shape, dtype).bytes;
  Operand operand{std::move(shape), dtype, {}, device_.allocate(bytes.size()), device_.place()};
  const std::size_t size = elementBytes(dtype);
  std::map<double, std::uint64_t> codes;
  for (std::size_t offset = 0; offset < bytes.size(); offset += size) {
    const auto [row, column] = std::div(std::ssize(operand.values), operand.columns());
    const double value = operand.values.emplace_back(formula(row, column));
    if (!codes.contains(value))
      codes[value] = encodeScalar(value, dtype);
    std::memcpy(&bytes[offset], &codes[value], size);
  }
  device_.upload(operand.memory.get(), bytes);
  return operand;
}

Operand Trial::random(Shape shape, const std::string& dtype) {
  const double unit = dtype.starts_with("int") ? 1 : 0.25;
  return tabulate(std::move(shape), dtype,
                  [&](auto, auto) { return unit * (static_cast<int>(random_() % 9) - 4); });
}

Operand Trial::randomBytes(Shape shape) {
  return tabulate(std::move(shape), "uint8", [&](auto, auto) { return random_() % 256; });
}

Operand Trial::upload(const Array& array) const {
  const std::int64_t columns = array.shape().back();
  return tabulate(array.shape(), array.dtype(),
                  [&](auto row, auto column) { return array.at(row * columns + column); });
}

std::vector<Operand> Trial::run(const ops::Call& call) const {
  std::vector<Operand> results;
  for (const TensorType& type : call.outputs()) {
    // All bits set make a NaN of any float that is not written.
    const std::vector<std::byte> poison(bytesOf(type), std::byte{0xff});
    results.push_back({type.shape, type.dtype, {}, device_.allocate(poison.size()), device_.place()});
    device_.upload(results.back().memory.get(), poison);
  }
  call.launch(std::vector<DLTensor>(results.begin(), results.end()));
  device_.synchronize();
  for (Operand& result : results) {
    Array array(result.shape, result.dtype);
    device_.download(array.bytes(), result.memory.get());
    for (std::int64_t index = 0; index < array.size(); ++index)
      result.values.push_back(array.at(index));
  }
  return results;
}

void Trial::expect(const Operand& result, double tolerance, const Formula& expected) {
  const std::int64_t size = std::ssize(result.values), columns = result.columns();
  std::vector<double> wanted;
  double squares = 0;
  for (std::int64_t index = 0; index < size; ++index)
    squares += std::pow(wanted.emplace_back(expected(index / columns, index % columns)), 2);
  const double typical = std::sqrt(squares / static_cast<double>(size));
  std::vector<std::int64_t> wrong;
  for (std::int64_t index = 0; index < size; ++index)
    if (!(std::abs(result.values[index] - wanted[index]) <= tolerance * (std::abs(wanted[index]) + typical)))
      wrong.push_back(index);
  if (!wrong.empty())
    throw Error(fmt::format("{} of {} elements differ, and ({}, {}) is {} instead of {}", wrong.size(), size,
                            wrong[0] / columns, wrong[0] % columns, result.values[wrong[0]],
                            wanted[wrong[0]]));
}

} // namespace tlc::command
