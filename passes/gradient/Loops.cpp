// What can be simplified in a reversed loop once all that it does not need is gone.
#include "passes/gradient/Cleanup.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

bool onlyAdds(const tile::Access& access) {
  if (auto atomic = dyn_cast<tile::AtomicOp>(access.op))
    return atomic.getKind() == tile::AtomicKind::Add;
  if (auto gemm = dyn_cast<tile::GemmOp>(access.op))
    return access.buffer == gemm.getC() && matchPattern(gemm.getAccumulate(), m_One());
  const auto isUpdate = [](Operation* load, Operation* add) {
    auto read = dyn_cast_if_present<tile::LoadOp>(load);
    if (!read || !isa_and_present<arith::AddFOp>(add) || !read->hasOneUse() || !add->hasOneUse())
      return false;
    auto store = dyn_cast<tile::StoreOp>(*add->user_begin());
    return store && store.getBuffer() == read.getBuffer() && areEqual(store.getIndices(), read.getIndices());
  };
  if (auto store = dyn_cast<tile::StoreOp>(access.op)) {
    Operation* add = store.getValue().getDefiningOp();
    return add &&
           llvm::any_of(add->getOperands(), [&](Value term) { return isUpdate(term.getDefiningOp(), add); });
  }
  return isa<tile::LoadOp>(access.op) && access.op->hasOneUse() &&
         isUpdate(access.op, *access.op->user_begin());
}

bool isOrderFree(scf::ForOp loop) {
  const AccessesByRoot accesses = accessesByRoot(loop);
  return llvm::all_of(writesOf(loop),
                      [&](Value root) { return llvm::all_of(accesses.lookup(root), onlyAdds); });
}

/// The loop's statements, and those in its branches too, since all that is hoisted is safe to compute in
/// vain.
Ops candidatesIn(scf::ForOp loop) {
  Ops ops;
  loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation* op) {
    if (!op->hasTrait<OpTrait::IsTerminator>())
      ops.push_back(op);
    return isa<scf::IfOp>(op) ? WalkResult::advance() : WalkResult::skip();
  });
  return ops;
}

void hoistFrom(scf::ForOp loop) {
  const Roots written = writesOf(loop);
  for (Operation* op : candidatesIn(loop)) {
    const Roots results = writesOf(op);
    if (isa<tile::AllocOp>(op) || isControl(op) || op->hasAttr(kMirrorAttribute) ||
        llvm::any_of(readsOf(op),
                     [&](Value root) { return written.contains(root) || isInside(loop, root); }) ||
        llvm::any_of(inputsOf(op),
                     [&](Value input) { return isInside(loop, input) && !results.contains(input); }))
      continue;
    if (isMemoryEffectFree(op) || (isa<tile::LoadOp>(op) && isGlobal(op->getOperand(0)))) {
      op->moveBefore(loop);
      continue;
    }
    if (results.size() != 1 || killsOf(op) != results || !isInside(loop, results[0]))
      continue;
    const auto isOperand = [&](const tile::Access& access) {
      auto gemm = dyn_cast<tile::GemmOp>(access.op);
      return op->isAncestor(access.op) || (gemm && tile::rootOf(gemm.getC()) != results[0]);
    };
    if (isa<tile::GemmOp>(op) || !llvm::all_of(accessesByRoot(loop).lookup(results[0]), isOperand))
      continue;
    results[0].getDefiningOp()->moveBefore(loop);
    op->moveBefore(loop);
    moveTo(results[0], tile::Space::Shared); // It would hold its registers through the whole loop.
  }
}

} // namespace

void straightenLoops(tile::KernelOp kernel) {
  kernel.walk([](scf::ForOp loop) {
    for (Operation* user : llvm::to_vector(loop.getInductionVar().getUsers()))
      if (user->hasAttr(kMirrorAttribute) && isOrderFree(loop))
        user->getResult(0).replaceAllUsesWith(loop.getInductionVar());
  });
  tidy(kernel);
}

void hoistOperands(tile::KernelOp kernel) { kernel.walk(hoistFrom); }

} // namespace tlc::gradient
