#include "passes/analysis/TileLoad.h"

#include "passes/analysis/Runs.h"
#include "passes/analysis/StagedBuffers.h"
#include "passes/support/Queries.h"

#include <numeric>

using namespace mlir;

namespace tlc {
namespace {

/// -0.0 is not what cp.async fills with.
bool hasNoBitSet(Value value) {
  return matchPattern(value, m_Zero()) || matchPattern(value, m_PosZeroFloat());
}

/// Looks through choices between a value and 0, and through the wider types in which they are made.
tile::LoadOp elementBehind(Value stored, TileLoad& gather) {
  const Type type = stored.getType();
  for (Value value = stored; Operation* op = value.getDefiningOp();) {
    if (value.getType() != type && value.getType().getIntOrFloatBitWidth() <= type.getIntOrFloatBitWidth())
      break;
    if (auto load = dyn_cast<tile::LoadOp>(op))
      return value.getType() == type ? load : nullptr;
    if (auto select = dyn_cast<arith::SelectOp>(op);
        select && (hasNoBitSet(select.getTrueValue()) || hasNoBitSet(select.getFalseValue()))) {
      gather.conditions.emplace_back(select.getCondition(), hasNoBitSet(select.getFalseValue()));
      value = gather.conditions.back().second ? select.getTrueValue() : select.getFalseValue();
    } else if (isa<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp>(op)) {
      value = op->getOperand(0);
    } else {
      break;
    }
  }
  return nullptr;
}

std::optional<TileLoad> gatherOf(tile::ParallelOp loop) {
  Block& body = *loop.getBody();
  auto store = body.empty() ? nullptr : dyn_cast<tile::StoreOp>(body.back());
  if (!store || store.getField() || loop.getAsyncWidth() || loop.getExtents().empty() ||
      store.getValue().getType().isIndex() || store.getBuffer().getType().getShape() != loop.getExtents() ||
      !llvm::equal(store.getIndices(), body.getArguments()))
    return std::nullopt;
  if (!llvm::all_of(llvm::drop_end(body),
                    [](Operation& op) { return isa<tile::LoadOp>(op) || isArithmetic(&op); }))
    return std::nullopt;
  TileLoad gather{.op = loop, .destination = store.getBuffer()};
  gather.element = elementBehind(store.getValue(), gather);
  if (!gather.element || gather.element->getParentOp() != loop || gather.element.getField() ||
      gather.element.getIndices().empty())
    return std::nullopt;
  gather.source = gather.element.getBuffer();
  return gather;
}

} // namespace

std::optional<TileLoad> TileLoad::of(Operation* op) {
  std::optional<TileLoad> load;
  if (auto loop = dyn_cast<tile::ParallelOp>(op))
    load = gatherOf(loop);
  else if (auto copy = dyn_cast<tile::CopyOp>(op); copy && !copy.getKind())
    load = {.op = copy, .source = copy.getSource(), .destination = copy.getDestination()};
  return load && Place(load->source).tensor() && Place(load->destination).space() == tile::Space::Shared
             ? load
             : std::nullopt;
}

std::optional<TileLoad> TileLoad::ticketOf(Operation* op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  auto test = branch ? branch.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!test || branch.elseBlock() || test.getPredicate() != arith::CmpIPredicate::eq ||
      !test.getLhs().getDefiningOp<tile::ThreadIdOp>() || !matchPattern(test.getRhs(), m_Zero()))
    return std::nullopt;
  const auto effects =
      llvm::filter_to_vector(llvm::make_pointer_range(*branch.thenBlock()),
                             [](Operation* step) { return !isa<tile::LoadOp>(step) && !isArithmetic(step); });
  auto atomic = effects.size() == 2 ? dyn_cast<tile::AtomicOp>(effects[0]) : nullptr;
  auto store = atomic ? dyn_cast<tile::StoreOp>(effects[1]) : nullptr;
  if (!store || atomic.getOrder() != tile::MemoryOrder::Relaxed || !Place(atomic.getBuffer()).tensor() ||
      store.getField() || store.getBuffer().getType().getElementCount() != 1)
    return std::nullopt;
  return TileLoad{.op = op, .source = atomic.getBuffer(), .destination = store.getBuffer()};
}

Values TileLoad::inputs() const {
  if (!isGather())
    return {source};
  Values values;
  for (Operation& step : llvm::drop_end(op->getRegion(0).front()))
    llvm::append_range(values, step.getResults());
  return values;
}

int64_t TileLoad::width(Facts& facts) const {
  if (!isGather())
    return Place(source).rowVectorWidth(facts);
  auto loop = cast<tile::ParallelOp>(op);
  Runs runs(loop, loop.getBody()->getArguments().back());
  const ValueRange indices = tile::LoadOp(element).getIndices();
  int64_t width = std::gcd(Place(source).vectorWidth(facts), loop.getExtents().back());
  Values shared(indices.drop_back());
  llvm::append_range(shared, llvm::make_first_range(conditions));
  for (const Value value : shared)
    width = std::gcd(width, runs.constancy(value));
  return std::gcd(width, runs.contiguity(LinearForm(indices.back())));
}

int64_t TileLoad::asyncWidth(Facts& facts) const {
  return std::min(width(facts), Place(destination).rowVectorWidth(facts));
}

std::string TileLoad::obstacleToAsyncCopy(Facts& facts) const {
  const Place from(source);
  if (isTicket())
    return "it is an atomic";
  if (from.elementType() != Place(destination).elementType())
    return "it converts its elements";
  if (asyncWidth(facts) * from.elementBytes() < kMinAsyncBytes)
    return "the rows of `" + from.name().str() + "` are not known to lie on 4-byte boundaries";
  return "";
}

void TileLoad::makeAsync() const {
  if (Facts facts; isGather())
    cast<tile::ParallelOp>(op).setAsyncWidth(asyncWidth(facts));
  else
    cast<tile::CopyOp>(op).setKind(tile::CopyKind::Async);
}

} // namespace tlc
