// Reads what plans need from the table of targets.
#include "ops/Machine.h"

#include "compiler/Targets.h"
#include "dialects/target/Target.h"
#include "ops/Operand.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::ops {

Machine Machine::of(DLDevice place, std::string_view target) {
  const Device device = Device::holding(place);
  // A count of multiprocessors keeps the compiler from looking for a GPU.
  const std::string name =
      compiler::settleTarget(
          {.target = target.empty() ? defaultTarget(device) : std::string(target), .multiprocessors = 1})
          .target;
  const Target& table = *findTarget(name);
  const MatrixInstruction& best = table.instructions.front();
  return {.target = name,
          .family = best.family,
          .processors = device.isSimulator() ? table.multiprocessors : device.multiprocessors(),
          .waveSize = table.waveSize,
          .sharedBytes = table.sharedBytesPerBlock,
          .sharedBytesPerProcessor = table.sharedBytesPerMultiprocessor,
          .registersPerProcessor = table.registersPerMultiprocessor,
          .hasAsyncProducts = best.asynchronous,
          .hasAsyncProductsInRegisters = best.asynchronous && !best.usesTmem,
          .instructionRows = best.m,
          .instructionColumns = best.n,
          .hasBulkCopy = table.hasBulkCopy,
          .hasClusters = table.hasMulticast,
          .rates = table.rates};
}

Machine Machine::forProducts(std::string_view dtype, bool isSparse) const {
  const std::vector<MatrixInstruction>& rows = findTarget(target)->instructions;
  const auto best = llvm::find_if(rows, [&](const MatrixInstruction& row) {
    return row.isSparse == isSparse && llvm::is_contained(row.operandTypes, llvm::StringRef(dtype));
  });
  Machine seen = *this;
  seen.hasAsyncProducts &= best == rows.end() || best->asynchronous || bitsOf(dtype) > 16;
  seen.hasAsyncProductsInRegisters &= seen.hasAsyncProducts;
  return seen;
}

bool Machine::multiplies(std::string_view dtype) const {
  return llvm::any_of(findTarget(target)->instructions, [&](const MatrixInstruction& instruction) {
    return instruction.scaleType.empty() &&
           llvm::is_contained(instruction.operandTypes, llvm::StringRef(dtype));
  });
}

} // namespace tlc::ops
