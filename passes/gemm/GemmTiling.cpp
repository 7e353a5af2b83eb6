#include "passes/gemm/GemmTiling.h"

namespace tlc {
namespace {

/// The digits of one group, from those of its instruction.
tile::Layout sharedOut(tile::Layout unit, const GemmTiling& tiling) {
  // A wave's second 16 rows are another's, or else come after all the columns of its first, as they are
  // moved.
  if (tiling.instruction->usesTmem)
    if (const tile::Digit halves = unit.registers.pop_back_val(); tiling.sharers > 1)
      unit.threads.push_back(halves);
  return unit;
}

tile::Layout repeated(const tile::Layout& unit, tile::Digit rows, tile::Digit columns,
                      llvm::ArrayRef<int64_t> shape) {
  tile::Digits threads = unit.threads;
  threads.append({rows, columns});
  return tile::Layout::fromThreads(threads, shape, unit.registers);
}

/// A word has the scales of four blocks, as a cell of tensor memory does, and the next is 32 rows further on.
tile::Layout scalesForTmem(const GemmTiling& tiling, int64_t rows, int64_t blocks) {
  constexpr int64_t kPerWord = 4;
  tile::Digits threads = tiling.instruction->scaleA.threads;
  const int64_t lanes = threads.front().extent;
  threads.push_back({tiling.sharers * tiling.rowGroups * tiling.columnGroups});
  return tile::Layout::fromThreads(
      threads, {rows, blocks},
      tile::normalize({{kPerWord, 1, 1}, {llvm::divideCeilSigned(rows, lanes), 0, lanes}}));
}

} // namespace

bool isAsynchronousProduct(mlir::Operation* op) {
  auto gemm = llvm::dyn_cast<tile::GemmOp>(op);
  return gemm && gemm.getAsynchronous();
}

GemmTiling GemmTiling::of(tile::GemmOp gemm, const Target& target) {
  const llvm::ArrayRef<int64_t> groups = *gemm.getGroups();
  const MatrixInstruction* instruction = target.findInstruction(*gemm.getInstruction());
  // The assembler wants each instruction to fit in the registers that a thread starts with.
  int64_t threads = groups[0] * groups[1] * instruction->threads;
  const int64_t sharers = instruction->usesTmem ? tile::threadsAround(gemm) / threads : 1;
  for (mlir::Operation* op = gemm; (op = op->getParentOfType<tile::GroupOp>());)
    threads = tile::threadsAround(op->getParentOp());
  return {instruction, gemm.getM(), gemm.getN(),
          groups[0],   groups[1],   target.registersPerMultiprocessor / threads,
          sharers};
}

int64_t GemmTiling::span() const {
  if (instruction->maxN > instruction->n)
    return n / columnGroups;
  // Two neighbouring instructions share one matrix load.
  const int64_t pair = 2 * instruction->n;
  return n % (pair * columnGroups) == 0 ? pair : instruction->n;
}

int64_t GemmTiling::width() const {
  int64_t width = instruction->maxN;
  // One thread starts the products in tensor memory for all groups.
  while ((instruction->usesTmem ? n : span()) % width != 0 ||
         (width > instruction->n && registersAt(width) > registers))
    width -= instruction->n;
  return width;
}

int64_t GemmTiling::registersAt(int64_t width) const {
  constexpr int64_t kBesideAccumulator = 32;
  return (instruction->usesTmem ? 0 : instruction->m * width / instruction->threads) + kBesideAccumulator;
}

tile::Layout GemmTiling::layoutOfA(int64_t k) const {
  return repeated(sharedOut(instruction->a, *this), {rowGroups, 0, instruction->m}, {columnGroups}, {m, k});
}

tile::Layout GemmTiling::layoutOfB(int64_t k) const {
  return repeated(instruction->b, {rowGroups}, {columnGroups, 1, span()}, {k, n});
}

tile::Layout GemmTiling::layoutOfMetadata(int64_t words) const {
  return repeated(instruction->metadata, {rowGroups, 0, instruction->m}, {columnGroups}, {m, words});
}

tile::Layout GemmTiling::layoutOfScaleA(int64_t blocks) const {
  if (instruction->usesTmem)
    return scalesForTmem(*this, m, blocks);
  return repeated(instruction->scaleA, {rowGroups, 0, instruction->m}, {columnGroups}, {m, blocks});
}

tile::Layout GemmTiling::layoutOfScaleB(int64_t blocks) const {
  if (instruction->usesTmem)
    return scalesForTmem(*this, n, blocks);
  return repeated(instruction->scaleB, {rowGroups}, {columnGroups, 0, span()}, {n, blocks});
}

tile::Layout GemmTiling::layoutOfC() const {
  return repeated(sharedOut(instruction->d, *this), {rowGroups, 0, instruction->m}, {columnGroups, 1, span()},
                  {m, n});
}

} // namespace tlc
