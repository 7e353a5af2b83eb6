// What each op does to memory.
#include "dialects/tile/Tile.h"

using namespace mlir;

namespace tlc::tile {
namespace {

int bitsOf(std::optional<Type> field) { return field ? static_cast<int>(field->getIntOrFloatBitWidth()) : 0; }

} // namespace

Value rootOf(Value buffer) {
  while (isa_and_present<SliceOp, ViewOp, WindowsOp, SlotOp>(buffer.getDefiningOp()))
    buffer = buffer.getDefiningOp()->getOperand(0);
  return buffer;
}

SmallVector<Access> accessesWithin(Operation* op) {
  SmallVector<Access> accesses;
  op->walk<WalkOrder::PreOrder>([&](AccessInterface user) { user.getAccesses(accesses); });
  return accesses;
}

void LoadOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({.op = *this,
                      .buffer = getBuffer(),
                      .effect = Effect::Read,
                      .indices = getIndices(),
                      .fieldBits = bitsOf(getField())});
}

void StoreOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  auto loop = dyn_cast<ParallelOp>((*this)->getParentOp());
  accesses.push_back({.op = *this,
                      .buffer = getBuffer(),
                      .effect = Effect::Write,
                      .phase = loop && loop.getAsyncWidth() ? Phase::Start : Phase::Whole,
                      .indices = getIndices(),
                      .fieldBits = bitsOf(getField())});
}

void AtomicOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({.op = *this, .buffer = getBuffer(), .effect = Effect::Atomic, .indices = getIndices()});
}

void CopyOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  const Proxy proxy = getKind() == CopyKind::Bulk ? Proxy::Async : Proxy::Generic;
  const Phase phase =
      getKind() == CopyKind::Bulk || getKind() == CopyKind::Async ? Phase::Start : Phase::Whole;
  accesses.push_back({*this, getSource(), Effect::Read, proxy, phase});
  accesses.push_back({*this, getDestination(), getCombine() ? Effect::Atomic : Effect::Write, proxy, phase});
}

void AsyncVectorOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({*this, getSource(), Effect::Read, Proxy::Generic, Phase::Start});
  accesses.push_back({*this, getDestination(), Effect::Write, Proxy::Generic, Phase::Start});
}

// A function may leave any element as it was, so whatever it writes counts as read too.
void CallOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  auto modes = llvm::make_filter_range(getParameters(), llvm::IsaPred<StringAttr>);
  auto mode = modes.begin();
  for (const Value operand : getArguments())
    if (isa<BufferType>(operand.getType())) {
      accesses.push_back({*this, operand, Effect::Read});
      if (cast<StringAttr>(*mode++) != "r")
        accesses.push_back({*this, operand, Effect::Write});
    }
}

void CustomGradientOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  for (const Value operand : getOperands())
    if (isa<BufferType>(operand.getType()))
      accesses.push_back({*this, operand, Effect::Read});
  if (!getResult())
    accesses.push_back({*this, getValue(), Effect::Write});
}

void GradientsOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  for (const Value operand : getOperands())
    if (isa<BufferType>(operand.getType()))
      accesses.push_back({*this, operand, Effect::Read});
}

void FillOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({*this, getBuffer(), Effect::Write});
}

void GemmOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  const Proxy proxy = getAsynchronous() ? Proxy::Async : Proxy::Generic;
  const Phase phase = getAsynchronous() ? Phase::Start : Phase::Whole;
  for (const Value operand : {getA(), getB(), getC()})
    accesses.push_back({*this, operand, Effect::Read, proxy, phase});
  for (const Value operand : {getMetadata(), getScaleA(), getScaleB()})
    if (operand)
      accesses.push_back({*this, operand, Effect::Read, proxy, phase});
  accesses.push_back({*this, getC(), Effect::Write, proxy, phase});
}

void ReduceOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({*this, getSource(), Effect::Read});
  if (getAccumulate())
    accesses.push_back({*this, getDestination(), Effect::Read});
  accesses.push_back({*this, getDestination(), Effect::Write});
}

void ClusterReduceOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({*this, getBuffer(), Effect::Read});
  accesses.push_back({*this, getBuffer(), Effect::Write});
}

void ClusterCopyOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({*this, getSource(), Effect::Read});
  accesses.push_back({*this, getDestination(), Effect::Write});
}

void ClusterGatherOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({*this, getSource(), Effect::Read});
  accesses.push_back({*this, getInbox(), Effect::Write});
}

void ScanOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({*this, getSource(), Effect::Read});
  accesses.push_back({*this, getDestination(), Effect::Write});
}

void WaveReduceOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  accesses.push_back({*this, getSource(), Effect::Read});
  accesses.push_back({*this, getDestination(), Effect::Write});
}

// After a release, the slot may be overwritten. Reporting it as that write makes earlier reads finish, and be
// fenced, first.
void ReleaseOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  const Proxy proxy = isFilledByTma(getRing()) ? Proxy::Async : Proxy::Generic;
  for (const Value buffer : getBuffers())
    accesses.push_back({*this, buffer, Effect::Write, proxy, Phase::Start, {}, /*gathersThreads=*/true});
}

void WaitOp::getAccesses(SmallVectorImpl<Access>& accesses) {
  const bool loads = getQueue() == Queue::AsyncCopy;
  for (const Value buffer : getBuffers()) {
    const bool writes = loads || cast<BufferType>(buffer.getType()).getSpace() == Space::Tmem;
    accesses.push_back({*this, buffer, writes ? Effect::Write : Effect::Read,
                        loads ? Proxy::Generic : Proxy::Async, Phase::End});
  }
}

} // namespace tlc::tile
