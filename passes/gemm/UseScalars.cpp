// Runs a product that no matrix instruction fits as loops of multiply-adds.
#include "passes/gemm/Dispatch.h"
#include "passes/gemm/Operands.h"
#include "passes/support/Build.h"
#include "passes/support/Reductions.h"

using namespace mlir;

namespace tlc::gemm {
namespace {

/// Integers are summed in C's type, and floats in at least float32.
Type scalarSumType(Builder& builder, tile::GemmOp gemm) {
  const SmallVector<Type> types = {Place(gemm.getA()).elementType(), Place(gemm.getB()).elementType(),
                                   Place(gemm.getC()).elementType()};
  if (llvm::none_of(types, llvm::IsaPred<FloatType>))
    return types.back();
  const bool isDouble =
      llvm::any_of(types, [](Type type) { return type.isF64(); }) || !isa<FloatType>(types.back());
  return isDouble ? builder.getF64Type() : builder.getF32Type();
}

/// Gives each thread a nearly square part of a large result, so that it loads few operands for its sums. Its
/// neighbours lie along whichever dimension makes those loads vectors with no bank conflicts.
std::optional<tile::Layout> registerTiling(const Operand& a, const Operand& b, int64_t run, int64_t threads) {
  constexpr int64_t kLanesDown = 4, kLanesAcross = 8, kFewestSums = 16;
  const std::array shape{a.outerSize(), b.outerSize()}, runs{a.isKMajor ? 1 : run, b.isKMajor ? 1 : run};
  const std::array covered{kLanesDown * runs[0], kLanesAcross * runs[1]};
  const int64_t groups = threads / (kLanesDown * kLanesAcross);
  if (threads % (kLanesDown * kLanesAcross) != 0 || shape[0] * shape[1] < kFewestSums * threads)
    return std::nullopt;
  std::optional<tile::Layout> best;
  int64_t fewestLoads = INT64_MAX;
  for (int64_t down = 1; down <= groups; ++down) {
    const int64_t across = groups / down;
    const int64_t loads = shape[0] / (down * kLanesDown) + shape[1] / (across * kLanesAcross);
    if (groups % down != 0 || shape[0] % (down * covered[0]) != 0 || shape[1] % (across * covered[1]) != 0 ||
        loads >= fewestLoads)
      continue;
    fewestLoads = loads;
    best = tile::Layout::fromThreads({{kLanesAcross, 1, runs[1]},
                                      {kLanesDown, 0, runs[0]},
                                      {across, 1, covered[1]},
                                      {down, 0, covered[0]}},
                                     shape, tile::normalize({{runs[1], 1, 1}, {runs[0], 0, 1}}));
  }
  return best;
}

/// The part of an operand, from `first` along K, that each thread needs for its sums along `dimension`.
Value loadOwnPart(Builder& builder, const Operand& operand, int dimension, Value first, int64_t depth,
                  Type type, const tile::Layout& sums) {
  const int outer = operand.isKMajor ? 0 : 1;
  const SmallVector<int64_t> shape = operand.shape(operand.outerSize(), depth);
  const Value part =
      allocate(builder, tile::Space::Fragment, shape, type, Place(operand.buffer).name() + "_part");
  std::array dimensions{tile::Digit::kReplicated, tile::Digit::kReplicated};
  dimensions[dimension] = outer;
  claim(part, tile::Layout::fromThreads(tile::rename(sums.threads, dimensions), shape));
  parallelLoop(builder, shape, [&](ValueRange at) {
    Values from(at);
    from[1 - outer] = Index(builder, first) + at[1 - outer];
    storeFrom(builder, type, loadAs(builder, type, operand.buffer, from), part, at);
  });
  return part;
}

} // namespace

// Outer products, so that each thread reuses what it loads across its part of the result.
void useScalars(tile::GemmOp gemm) {
  Builder builder = builderAt(gemm);
  const Type type = scalarSumType(builder, gemm);
  Operand a{gemm.getA(), !gemm.getTransposeA(), Place(gemm.getA()).elementType(), 1};
  Operand b{gemm.getB(), gemm.getTransposeB(), Place(gemm.getB()).elementType(), 1};
  for (Operand* operand : {&a, &b})
    if (!Place(operand->buffer).isMemory())
      copyOperand(builder, *operand, tile::Space::Shared, operand->isKMajor);
  const int64_t run = std::min<int64_t>(kVectorBytes * 8 / type.getIntOrFloatBitWidth(), 4);
  const std::optional<tile::Layout> layout =
      gemm.getK() % run == 0 ? registerTiling(a, b, run, tile::threadsAround(gemm)) : std::nullopt;
  const Value c = accumulator(builder, gemm, type, layout ? &*layout : nullptr);
  clearUnlessAccumulating(builder, gemm, c);

  // With a tiling, a thread first loads a vector's length along K of its rows and columns.
  const int64_t depth = layout ? run : 1;
  repeat(builder, gemm.getK() / depth, Unroll::No, [&](Index step) {
    Operand x = a, y = b;
    if (layout) {
      x.buffer = loadOwnPart(builder, a, 0, step * depth, depth, type, *layout);
      y.buffer = loadOwnPart(builder, b, 1, step * depth, depth, type, *layout);
    }
    for (const int64_t offset : llvm::seq(depth)) {
      const Value k = layout ? Index(builder, offset) : step;
      parallelLoop(builder, {gemm.getM(), gemm.getN()}, [&](ValueRange at) {
        const Value left = loadAs(builder, type, x.buffer, x.isKMajor ? Values{at[0], k} : Values{k, at[0]});
        const Value right = loadAs(builder, type, y.buffer, y.isKMajor ? Values{at[1], k} : Values{k, at[1]});
        const Value product = isa<FloatType>(type) ? arith::MulFOp::create(builder, left, right).getResult()
                                                   : arith::MulIOp::create(builder, left, right).getResult();
        storeFrom(builder, type,
                  combine(builder, tile::Reduction::Sum, type, loadAs(builder, type, c, at), product), c, at);
      });
    }
  });
  gemm.erase();
}

} // namespace tlc::gemm
