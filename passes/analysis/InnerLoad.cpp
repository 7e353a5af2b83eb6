#include "passes/analysis/InnerLoad.h"

#include "passes/analysis/LinearForm.h"
#include "passes/analysis/StagedBuffers.h"

using namespace mlir;

namespace tlc {

InnerLoad::InnerLoad(tile::ParallelOp loop, tile::LoadOp load)
    : loop_(loop), load_(load), steps_(computationOf(load->getOperands(), loop)) {
  steps_.push_back(load);
  for (const BlockArgument variable : loop.getBody()->getArguments()) {
    const bool isUsed =
        llvm::any_of(steps_, [&](Operation* op) { return llvm::is_contained(op->getOperands(), variable); });
    renamed_.push_back(isUsed ? static_cast<int>(shape_.size()) : tile::Digit::kReplicated);
    if (isUsed) {
      variables_.push_back(variable);
      shape_.push_back(loop.getExtents()[variable.getArgNumber()]);
    }
  }
}

bool InnerLoad::canLeave(const Uniformity& threads) const {
  const auto isAgreed = [&](Value operand) {
    Operation* owner = operand.getParentBlock()->getParentOp();
    return loop_->isAncestor(owner) ? owner == loop_ || !isa<BlockArgument>(operand)
                                    : !threads.varies(operand);
  };
  return llvm::all_of(steps_, [&](Operation* op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return (load ? Place(load.getBuffer()).tensor() != nullptr
                 : op->getNumRegions() == 0 && isMemoryEffectFree(op) && !isa<tile::ThreadIdOp>(op)) &&
           llvm::all_of(op->getOperands(), isAgreed);
  });
}

tile::Layout InnerLoad::layoutFor(const tile::Layout& loop) const {
  return tile::Layout::fromThreads(tile::rename(loop.threads, renamed_), shape_);
}

Value InnerLoad::loadAt(Builder& builder, ValueRange at) const {
  IRMapping mapping;
  mapping.map(variables_, at);
  for (Operation* op : steps_)
    builder.clone(*op, mapping);
  return mapping.lookup(load_->getResult(0));
}

Value InnerLoad::box(Builder& builder) {
  const Uniformity iterations = Uniformity::onValues(loop_, variables_);
  SmallVector<int64_t> dimensions;
  for (auto [dimension, index] : llvm::enumerate(load_.getIndices())) {
    LinearForm form(index);
    if (dimensions.size() < variables_.size() && form.terms.lookup(variables_[dimensions.size()]) == 1) {
      form.take(variables_[dimensions.size()]);
      dimensions.push_back(static_cast<int64_t>(dimension));
    }
    if (llvm::any_of(form.terms, [&](const auto& term) { return iterations.varies(term.first); }))
      return {};
  }
  if (dimensions.size() != variables_.size())
    return {};
  auto first = loadAt(builder, Values(variables_.size(), Index(builder, 0))).getDefiningOp<tile::LoadOp>();
  const Value slice =
      tile::SliceOp::create(builder, first.getBuffer(), first.getIndices(), dimensions, shape_);
  first.erase();
  return slice;
}

void InnerLoad::readFrom(Value buffer) {
  load_.getBufferMutable().assign(buffer);
  load_.getIndicesMutable().assign(variables_);
}

} // namespace tlc
