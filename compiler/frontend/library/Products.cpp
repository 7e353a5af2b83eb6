// The words that multiply matrices: dense, 2:4 sparse, block-scaled, and without waiting.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Roles.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"

namespace tlc::frontend {
namespace {

struct Matrix {
  Matrix(Call& call, std::string_view parameter, bool isTransposed)
      : region(collectiveOperand(call, parameter)), axes(matrixAxes(call, parameter, region)),
        rows(*integerOf(region.axes[axes[isTransposed]].extent)),
        columns(*integerOf(region.axes[axes[!isTransposed]].extent)), isTransposed(isTransposed),
        dtype(dtypeOf(*region.buffer)),
        name(describeBuffer(*region.buffer) + (isTransposed ? ", transposed," : "")) {}

  mlir::Value tile(Context& context) const { return sliceOf(context, region, axes); }

  Region region;
  Axes axes;
  Integer rows, columns;
  bool isTransposed;
  mlir::Type dtype;
  std::string name;
};

bool mayUseTensorFloat(Context& context, const Matrix& a, const Matrix& b) {
  if (a.region.buffer->isTensorFloat && b.region.buffer->isTensorFloat)
    return true;
  if (!a.dtype.isF32() || !b.dtype.isF32() || !context.tileLangFiles.contains(context.here.file))
    return false;
  context.remark("as in TileLang, this float32 product runs as tfloat32 where the target has it; import tlc "
                 "instead to keep it exact");
  return true;
}

/// A sparse `a` stands for twice as many columns.
tile::GemmOp product(Call& call, const Matrix& a, bool isSparse) {
  Context& context = call.context;
  const Matrix b(call, "B", call.flag("transpose_B")), c(call, "C", false);
  if (const Integer k = isSparse ? 2 * a.columns : a.columns; k != b.rows)
    fail("the inner sizes of {} differ: {} has {} columns{}, but {} has {} rows{}", call.name(), a.name,
         a.columns, isSparse ? fmt::format(", which stand for {}", k) : "", b.name, b.rows,
         k == b.columns ? fmt::format("; did you mean transpose_B={}?", b.isTransposed ? "False" : "True")
                        : "");
  if (c.rows != a.rows || c.columns != b.columns)
    fail("the product has the shape ({}, {}), but {} has the shape ({}, {})", a.rows, b.columns, c.name,
         c.rows, c.columns);
  requireUnpacked(call, c.region);
  const std::int64_t wait = call.integer("wg_wait");
  if (wait != 0 && wait != -1)
    fail("{} must be 0, or -1 to leave the wait to T.wait_wgmma", call.describeArgument("wg_wait"));
  const auto policy = static_cast<tile::WarpPolicy>(call.choice("policy", {"Square", "FullRow", "FullCol"}));
  const Scalar accumulates =
      cast(context, applyUnary(context, Operator::Not, call["clear_accum"]), context.builder.getI1Type());
  const std::array tiles{a.tile(context), b.tile(context), c.tile(context)};
  auto gemm = context.create<tile::GemmOp>(tiles[0], tiles[1], tiles[2], accumulates.value, a.isTransposed,
                                           b.isTransposed, policy);
  gemm.setUnwaited(wait == -1);
  gemm.setTf32(mayUseTensorFloat(context, a, b));
  return gemm;
}

tile::GemmOp denseProduct(Call& call) { return product(call, {call, "A", call.flag("transpose_A")}, false); }

Value sparseProduct(Call& call) {
  const Matrix a(call, "A_values", call.flag("transpose_A")), metadata(call, "E", call.flag("transpose_E"));
  const mlir::Value nibbles = metadata.tile(call.context);
  tile::GemmOp gemm = product(call, a, true);
  const std::int64_t k = gemm.getK(), group = gemm.getSparseGroup();
  if (k % group != 0)
    fail("{} holds two values of each group of four, so it cannot have {} columns", a.name, a.columns);
  if (isFloat(metadata.dtype) || widthOf(metadata.dtype) < 8)
    fail("the metadata of T.gemm_sp is integers of 8 bits or more, but {} holds {}", metadata.name,
         typeName(metadata.dtype));
  const std::int64_t words = llvm::divideCeilSigned(k / group, std::int64_t{widthOf(metadata.dtype) / 4});
  if (metadata.rows != a.rows || metadata.columns != words)
    fail("{} has the shape ({}, {}), but 4 bits for each {} of the {} columns make ({}, {}) of {}",
         metadata.name, metadata.rows, metadata.columns, group, k, a.rows, words, typeName(metadata.dtype));
  gemm.getMetadataMutable().assign(nibbles);
  gemm.setTransposeMetadata(metadata.isTransposed);
  return {};
}

/// Null if the operand has none. `rows` are A's, or B's columns.
mlir::Value scalesOf(Call& call, std::string_view parameter, Integer rows, Integer k) {
  if (!call.has(parameter))
    return nullptr;
  const Matrix scales(call, parameter, false);
  if (!isFloat(scales.dtype))
    fail("{} must be floats, such as T.float8_e8m0fnu, but {} holds {}; take a T.view of their bytes",
         call.describeArgument(parameter), scales.name, typeName(scales.dtype));
  if (scales.rows != rows || k % scales.columns != 0)
    fail("{} must have {} rows, each with a scale for each block of the {} elements along K, but {} has the "
         "shape ({}, {})",
         call.describeArgument(parameter), rows, k, scales.name, scales.rows, scales.columns);
  return scales.tile(call.context);
}

Value scaledProduct(Call& call) {
  const Matrix a(call, "A", call.flag("transpose_A")), c(call, "C", false);
  if (!isFloat(c.dtype))
    fail("{} sums floats, but {} holds {}", call.name(), c.name, typeName(c.dtype));
  tile::GemmOp gemm = product(call, a, false);
  const mlir::OpBuilder::InsertionGuard guard(call.context.builder);
  call.context.builder.setInsertionPoint(gemm);
  if (const mlir::Value scales = scalesOf(call, "scale_a", gemm.getM(), gemm.getK()))
    gemm.getScaleAMutable().assign(scales);
  if (const mlir::Value scales = scalesOf(call, "scale_b", gemm.getN(), gemm.getK()))
    gemm.getScaleBMutable().assign(scales);
  return {};
}

} // namespace

Value waitForProducts(Call& call, std::string_view parameter) {
  constexpr std::int64_t kMostPending = 7;
  const std::int64_t pending = call.integer(parameter);
  if (pending < 0 || pending > kMostPending)
    fail("{} must be from 0 to {}, not {}", call.describeArgument(parameter), kMostPending, pending);
  call.context.create<tile::WaitOp>(tile::Queue::Gemm, pending, mlir::ValueRange());
  return {};
}

void addProducts(Library& library) {
  const std::string options = " transpose_B? policy? clear_accum?";
  const std::string hints = " ~k_pack wg_wait? ~annotations";
  library.addWord("gemm", "A B C transpose_A?" + options + hints, [](Call& call) {
    denseProduct(call);
    return Value();
  });
  library.addWord("gemm_sp", "A_values E B C transpose_A? transpose_E?" + options + hints, sparseProduct);
  library.addWord("gemm_scaled", "A B C scale_a? scale_b? transpose_A?" + options, scaledProduct);
  library.addWord("gemm_async", "A B C transpose_A?" + options, [](Call& call) {
    requireRole(call.context, call.name(), kConsumer);
    denseProduct(call).setUnwaited(true);
    return Value();
  });
  library.addWord("gemm_wait", "pending?", [](Call& call) {
    requireRole(call.context, call.name(), kConsumer);
    return waitForProducts(call, "pending");
  });
  for (const std::string policy : {"Square", "FullRow", "FullCol"})
    library.addConstant(Library::kLanguage + ("GemmWarpPolicy." + policy), policy);
}

} // namespace tlc::frontend
