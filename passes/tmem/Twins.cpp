#include "passes/tmem/Twins.h"

#include "passes/analysis/Place.h"
#include "passes/layout/Spaces.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

/// Twins start on the unit of allocation.
constexpr int64_t kAlignment = 32;

} // namespace

bool isTmemProduct(Operation* op, const Target& target) {
  auto gemm = dyn_cast<tile::GemmOp>(op);
  return gemm && gemm.getInstruction() && target.findInstruction(*gemm.getInstruction())->usesTmem;
}

bool isInIssuer(Operation* op) {
  auto role = op->getParentOfType<tile::RoleOp>();
  return role && role.getOneThread() && holds(role, llvm::IsaPred<tile::GemmOp>);
}

TmemOperand::TmemOperand(OpOperand& use) : use_(&use) {
  auto gemm = cast<tile::GemmOp>(use.getOwner());
  if (&use == &gemm.getAMutable())
    std::tie(kind_, rowDimension_) = std::pair(Kind::A, gemm.getTransposeA());
  else if (&use != &gemm.getCMutable())
    kind_ = Kind::Scales;
}

TmemOperand TmemOperand::of(tile::AllocOp twin) {
  SmallVector<Value> buffers = {twin};
  for (;;)
    for (OpOperand& use : buffers.pop_back_val().getUses()) {
      if (isa<tile::GemmOp>(use.getOwner()))
        return TmemOperand(use);
      if (isa<tile::SlotOp>(use.getOwner()))
        buffers.push_back(use.getOwner()->getResult(0));
    }
}

int64_t TmemOperand::blockColumns() const {
  const Place place(buffer());
  const int64_t cells =
      llvm::divideCeilSigned(place.shape()[1 - rowDimension_] * place.elementBytes(), kTmemCellBytes);
  return kind_ == Kind::Scales ? cells * kScaleColumns : cells;
}

int64_t TmemOperand::columns() const {
  const int64_t blocks = llvm::divideCeilSigned(Place(buffer()).shape()[rowDimension_], kTmemLanes);
  return llvm::divideCeilSigned(blocks * blockColumns(), kAlignment) * kAlignment;
}

SmallVector<TmemOperand> usesNeedingTwins(Operation* scope, const Target& target) {
  SmallVector<TmemOperand> uses;
  for (const bool takesSums : {true, false})
    scope->walk([&](tile::GemmOp gemm) {
      for (OpOperand& use : gemm->getOpOperands())
        if (auto type = dyn_cast<tile::BufferType>(use.get().getType());
            type && type.getSpace() == tile::Space::Fragment && (&use == &gemm.getCMutable()) == takesSums &&
            isTmemProduct(gemm, target))
          uses.emplace_back(use);
    });
  return uses;
}

int64_t columnsOfTwins(ArrayRef<TmemOperand> uses) {
  DenseSet<std::pair<Value, TmemOperand::Kind>> twins;
  int64_t columns = 0;
  for (const TmemOperand& use : uses)
    if (twins.insert({use.buffer(), use.kind()}).second)
      columns += use.columns();
  return columns;
}

int64_t columnsOf(tile::AllocOp twin) {
  return TmemOperand::of(twin).columns() * static_cast<int64_t>(twin.getSlots().value_or(1));
}

tile::AllocOp createTwin(Builder& builder, tile::AllocOp fragment) {
  const Place place(fragment);
  tile::AllocOp twin = allocate(builder, tile::Space::Tmem, place.shape(), place.elementType(), place.name());
  twin.setLayoutAttr(fragment.getLayoutAttr());
  return twin;
}

bool clears(Operation* statement, Value fragment) {
  if (!overwrites(statement, Place(fragment)))
    return false;
  auto store = dyn_cast<tile::StoreOp>(accessesByRoot(statement).lookup(fragment).front().op);
  return store && matchPattern(store.getValue(), m_PosZeroFloat());
}

PendingZeros::PendingZeros(Builder& builder, tile::AllocOp fragment)
    : fragment_(fragment), variable_(allocate(builder, tile::Space::Local, {}, builder.getI1Type(),
                                              fragment.getName() + "_is_zero")) {
  tile::StoreOp::create(builder, boolean(builder, true), variable_, ValueRange());
}

Value PendingZeros::holds(Builder& builder) const {
  return tile::LoadOp::create(builder, variable_, ValueRange());
}

void PendingZeros::overwriteBy(tile::GemmOp product) const {
  Builder builder = builderAt(product);
  const Value isWritten = arith::XOrIOp::create(builder, holds(builder), boolean(builder, true));
  product.getAccumulateMutable().assign(both(builder, product.getAccumulate(), isWritten));
  tile::StoreOp::create(builder, boolean(builder, false), variable_, ValueRange());
}

void PendingZeros::clear(Builder& builder) const {
  const Place place(tile::AllocOp{fragment_});
  parallelLoop(builder, place.shape(), [&](ValueRange at) {
    tile::StoreOp::create(builder, zeroOf(builder, place.elementType()), place.root, at);
  }).setLayoutAttr(place.alloc().getLayoutAttr());
}

void PendingZeros::load(Builder& builder, Value twin) const {
  auto branch = scf::IfOp::create(builder, holds(builder), /*withElseRegion=*/true);
  const OpBuilder::InsertionGuard restore(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  clear(builder);
  builder.setInsertionPointToStart(branch.elseBlock());
  tile::CopyOp::create(builder, twin, fragment_->getResult(0));
}

void PendingZeros::store(Builder& builder, Value twin) const {
  when(builder, holds(builder), [&] {
    clear(builder);
    tile::CopyOp::create(builder, fragment_->getResult(0), twin);
  });
}

} // namespace tlc
