// What a test of an op works with: operands on a device whose values the host knows too.
#pragma once

#include "tlc/tlc.h"

#include <random>

namespace tlc::command {

/// Row-major. `(row, column)` counts columns along the last dimension, and rows through all the others.
struct Operand {
  double operator()(std::int64_t row, std::int64_t column) const { return values[row * columns() + column]; }
  std::int64_t columns() const { return shape.empty() ? 1 : shape.back(); }
  operator DLTensor() const;

  Shape shape;
  std::string dtype;
  std::vector<double> values;
  std::shared_ptr<void> memory;
  DLDevice place;
};

class Trial {
public:
  using Formula = std::function<double(std::int64_t row, std::int64_t column)>;

  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run must see the same operands
  Trial(Device device, std::string target)
      : settings{.target = std::move(target)}, device_(std::move(device)) {}

  Operand tabulate(Shape shape, const std::string& dtype, const Formula& formula) const;
  /// Of integers from -4 to 4, or in floats of quarters from -1 to 1, which every type holds.
  Operand random(Shape shape, const std::string& dtype = "float16");
  Operand randomBytes(Shape shape);
  Operand upload(const Array& array) const;

  /// Gives the outputs.
  std::vector<Operand> run(const ops::Call& call) const;

  /// Throws unless each element is within `tolerance` times the sum of its own size and the typical one.
  static void expect(const Operand& result, double tolerance, const Formula& expected);

  ops::Settings settings;

private:
  Device device_;
  std::minstd_rand random_;
};

} // namespace tlc::command
