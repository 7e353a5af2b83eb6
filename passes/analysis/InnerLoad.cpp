#include "passes/analysis/InnerLoad.h"

#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Place.h"
#include "passes/analysis/Uniformity.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {

InnerLoad::InnerLoad(tile::ParallelOp loop, tile::LoadOp load, const tile::Layout& layout)
    : loop_(loop), load_(load), steps_(computationOf(load->getOperands(), loop)) {
  steps_.push_back(load);
  SmallVector<int> renamed;
  for (const BlockArgument variable : loop.getBody()->getArguments()) {
    const auto users = llvm::filter_to_vector(
        steps_, [&](Operation* op) { return llvm::is_contained(op->getOperands(), variable); });
    renamed.push_back(users.empty() ? tile::Digit::kReplicated : static_cast<int>(shape_.size()));
    if (users.empty())
      continue;
    variables_.push_back(variable);
    shape_.push_back(loop.getExtents()[variable.getArgNumber()]);
    // In `Scales[i, j // 128]`, the quotient is the variable. All threads take each of its values.
    const int64_t divisor = users.size() == 1 && isa<arith::DivUIOp>(users.front())
                                ? getConstantIntValue(users.front()->getOperand(1)).value_or(1)
                                : 1;
    if (const auto dimension = static_cast<int>(variable.getArgNumber());
        divisor > 1 && divisor % layout.threadPeriod(dimension) == 0) {
      variables_.back() = users.front()->getResult(0);
      shape_.back() = llvm::divideCeilSigned(shape_.back(), divisor);
      renamed.back() = tile::Digit::kReplicated;
      llvm::erase(steps_, users.front());
    }
  }
  layout_ = tile::Layout::fromThreads(tile::rename(layout.threads, renamed), shape_);
}

bool InnerLoad::canLeave(const Uniformity& threads) const {
  const auto isAgreed = [&](Value operand) {
    Operation* owner = operand.getParentBlock()->getParentOp();
    return loop_->isAncestor(owner) ? owner == loop_ || !isa<BlockArgument>(operand)
                                    : !threads.varies(operand);
  };
  return llvm::all_of(steps_, [&](Operation* op) {
    auto load = dyn_cast<tile::LoadOp>(op);
    return (load ? load == load_ || Place(load.getBuffer()).tensor()
                 : isArithmetic(op) && !isa<tile::ThreadIdOp>(op)) &&
           llvm::all_of(op->getOperands(), isAgreed);
  });
}

Value InnerLoad::loadAt(Builder& builder, ValueRange at) const {
  IRMapping mapping;
  mapping.map(variables_, at);
  for (Operation* op : steps_)
    builder.clone(*op, mapping);
  return mapping.lookup(load_->getResult(0));
}

Value InnerLoad::loadIntoFragment(Builder& builder, const Twine& name) const {
  const auto layout = tile::LayoutAttr::get(builder.getContext(), layout_);
  tile::AllocOp fragment = allocate(builder, tile::Space::Fragment, shape_,
                                    Place(tile::LoadOp(load_).getBuffer()).elementType(), name);
  fragment.setLayoutAttr(layout);
  parallelLoop(builder, shape_, [&](ValueRange at) {
    tile::StoreOp::create(builder, loadAt(builder, at), fragment, at);
  }).setLayoutAttr(layout);
  return fragment;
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
