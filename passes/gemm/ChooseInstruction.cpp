// Matches a product against the rows of a target's table.
#include "dialects/tile/Scalars.h"
#include "passes/analysis/Groups.h"
#include "passes/analysis/Place.h"
#include "passes/gemm/Dispatch.h"

using namespace mlir;

namespace tlc::gemm {
namespace {

/// The grid of groups that wastes least, and among those the one that the policy likes.
std::optional<GemmTiling> tileWith(const MatrixInstruction& instruction, tile::GemmOp gemm,
                                   tile::WarpPolicy policy) {
  const auto [first, threads] = threadsAt(gemm);
  const int64_t sharers = instruction.usesTmem && threads % (2 * instruction.threads) == 0 ? 2 : 1;
  const int64_t groups = first % instruction.threads == 0 && threads % instruction.threads == 0
                             ? threads / instruction.threads / sharers
                             : 0;
  std::optional<GemmTiling> best;
  std::pair<int64_t, int64_t> bestCost;
  for (int64_t rowGroups = groups; rowGroups > 0; --rowGroups) {
    const GemmTiling tiling{&instruction,       gemm.getM(), gemm.getN(), rowGroups,
                            groups / rowGroups, INT64_MAX,   sharers};
    // Neither descriptors nor metadata can be masked.
    const bool rowsFit = tiling.m % (instruction.m * rowGroups) == 0;
    const bool columnsFit = tiling.n % (instruction.n * tiling.columnGroups) == 0;
    if (groups % rowGroups != 0 || (instruction.asynchronous && !(rowsFit && columnsFit)) ||
        (instruction.isSparse && !rowsFit))
      continue;
    const int64_t rows = tiling.rowSteps() * instruction.m;
    const int64_t columns = tiling.columnSteps() * tiling.span();
    const bool wantsRows = policy == tile::WarpPolicy::FullRow || instruction.asynchronous;
    const std::pair cost(rows * columns, policy == tile::WarpPolicy::FullCol ? rowGroups
                                         : wantsRows                         ? 0
                                                                             : rows + columns);
    if (!best || cost < bestCost)
      std::tie(best, bestCost) = std::tie(tiling, cost);
  }
  return best;
}

bool holdsEveryValue(FloatType wide, Type narrow) {
  if (auto real = dyn_cast<FloatType>(narrow))
    return APFloat::isRepresentableBy(real.getFloatSemantics(), wide.getFloatSemantics());
  return narrow.isInteger() && narrow.getIntOrFloatBitWidth() <= wide.getFPMantissaWidth();
}

/// The type in which the instruction takes this operand, or null.
Type operandType(const MatrixInstruction& instruction, tile::GemmOp gemm, Value operand, bool widens) {
  auto takes = [&](Type type) {
    return llvm::is_contained(instruction.operandTypes, tile::dtypeName(type)) ||
           (type.isF32() && gemm.getTf32() && llvm::is_contained(instruction.operandTypes, "tfloat32"));
  };
  const Type own = Place(operand).elementType();
  if (takes(own))
    return own;
  OpBuilder types(gemm);
  if (widens && tile::isPacked(own) && own.isInteger())
    for (const Type wider : {types.getI4Type(), types.getI8Type()})
      if (takes(wider) && own.getIntOrFloatBitWidth() < wider.getIntOrFloatBitWidth())
        return wider;
  // Only the scaled instructions keep all the bits of a sum of 8-bit floats.
  if (const auto quarter = types.getType<Float8E4M3FNType>();
      widens && gemm.isScaled() && takes(quarter) && holdsEveryValue(quarter, own))
    return quarter;
  for (const FloatType wider :
       {types.getF16Type(), types.getBF16Type(), types.getF32Type(), types.getF64Type()})
    if (widens && takes(wider) && holdsEveryValue(wider, own))
      return wider;
  return {};
}

/// Padding K would need scales for the zeros too.
bool takesScales(const MatrixInstruction& instruction, tile::GemmOp gemm) {
  const auto takes = [&](TypedValue<tile::BufferType> scales) {
    return !scales || (instruction.scaleType == tile::dtypeName(scales.getType().getElementType()) &&
                       gemm.getScaleBlock(scales) % instruction.scaleBlock == 0);
  };
  if (!gemm.isScaled())
    return instruction.scaleType.empty();
  // In tensor memory, B's scales can start only at multiples of 128 columns.
  return takes(gemm.getScaleA()) && takes(gemm.getScaleB()) &&
         (!instruction.usesTmem || gemm.getN() <= instruction.maxN) &&
         gemm.getK() % (instruction.takesNibbles ? 2 * instruction.k : instruction.k) == 0;
}

/// Whether the table has the same instruction with a shorter K, which needs less padding.
bool isTooDeep(const MatrixInstruction& instruction, tile::GemmOp gemm, const Target& target) {
  const auto form = [](const MatrixInstruction& row) {
    return std::tie(row.family, row.operandTypes, row.accumulatorType, row.isSparse, row.scaleType,
                    row.scaleBlock);
  };
  return llvm::any_of(target.instructions, [&](const MatrixInstruction& other) {
    return form(other) == form(instruction) &&
           llvm::alignTo(gemm.getK(), other.k) < llvm::alignTo(gemm.getK(), instruction.k);
  });
}

/// C's own type, and then the one that a narrower C is summed in.
SmallVector<Type> sumTypes(tile::GemmOp gemm) {
  const Type own = Place(gemm.getC()).elementType();
  if (own.isIndex() || own.getIntOrFloatBitWidth() > 32)
    return {own};
  OpBuilder types(gemm);
  return {own, own.isInteger() ? Type(types.getI32Type()) : types.getF32Type()};
}

} // namespace

std::optional<Choice> chooseInstruction(tile::GemmOp gemm, tile::WarpPolicy policy,
                                        const PassContext& context) {
  const StringRef family = context.options.preferredFamily;
  const bool isSparse = static_cast<bool>(gemm.getMetadata());
  for (const bool widens : {false, true})
    for (const Type sum : sumTypes(gemm))
      for (const MatrixInstruction& instruction : context.target.instructions) {
        if ((!family.empty() && family != instruction.family) || instruction.isSparse != isSparse ||
            !takesScales(instruction, gemm) || instruction.accumulatorType != tile::dtypeName(sum) ||
            (isSparse && gemm.getK() % instruction.k != 0) || isTooDeep(instruction, gemm, context.target))
          continue;
        const Type a = operandType(instruction, gemm, gemm.getA(), widens);
        const Type b = operandType(instruction, gemm, gemm.getB(), widens);
        if (const std::optional<GemmTiling> tiling =
                a && b ? tileWith(instruction, gemm, policy) : std::nullopt)
          return Choice{*tiling, a, b, sum};
      }
  return std::nullopt;
}

} // namespace tlc::gemm
