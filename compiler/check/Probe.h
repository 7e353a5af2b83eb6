// A small product by one row of a target's table. Its operands are small integers and its scales have few
// bits, so every right instruction gives exactly the same result.
#pragma once

#include "dialects/target/Target.h"
#include "runtime/device/Device.h"
#include "runtime/program/Variants.h"

namespace tlc::compiler {

class Probe {
public:
  using Result = std::vector<float>;

  Probe(const Target& target, const MatrixInstruction& instruction);

  /// The product by the instruction itself. Throws if the compiler takes another.
  std::shared_ptr<runtime::VariantSource> byInstruction() const;
  /// The same by instructions that have run on hardware, or else by multiply-adds.
  std::shared_ptr<runtime::VariantSource> byOlderInstructions() const;

  /// Launches one of those on the default stream, and waits.
  Result run(std::shared_ptr<runtime::VariantSource> program,
             const std::shared_ptr<runtime::Device>& device) const;
  /// As the host computes it.
  Result exactResult() const;

  /// In a user's words; empty if there is none.
  static std::string difference(const Result& result, const Result& expected);

private:
  struct Operand {
    std::string dtype;
    std::int64_t columns = 0;
    std::vector<double> values;
  };

  bool transposes() const;
  std::shared_ptr<runtime::VariantSource>
  compileWith(llvm::function_ref<bool(const MatrixInstruction&)> isAllowed) const;

  const Target& target_;
  const MatrixInstruction& instruction_;
  std::vector<Operand> operands_; ///< A, B, and the scales of each.
};

} // namespace tlc::compiler
