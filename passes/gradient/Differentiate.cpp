// Each kernel gets a backward kernel with the same grid, and those run in the opposite order.
#include "passes/gradient/Differentiate.h"

#include "passes/gradient/CancelMaxima.h"
#include "passes/gradient/Cleanup.h"
#include "passes/gradient/Footprints.h"
#include "passes/gradient/Host.h"
#include "passes/gradient/Interface.h"
#include "passes/gradient/Normalize.h"
#include "passes/gradient/Owners.h"
#include "passes/gradient/Reverse.h"
#include "passes/gradient/Sums.h"
#include "passes/gradient/Widen.h"
#include "passes/prepare/Simplify.h"
#include "passes/transfer/ExpandCopies.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

/// Puts the kernels at the end, each with its own views, so that tensors can be added and exchanged.
void arrange(tile::ProgramOp program) {
  program.walk([](tile::OverlappingOp test) {
    Builder builder = builderAt(test);
    test.replaceAllUsesWith(boolean(builder, false));
  });
  cleanUp(program);
  for (tile::KernelOp kernel : llvm::to_vector(program.getOps<tile::KernelOp>())) {
    kernel->moveBefore(program.getBody(), program.getBody()->end());
    Builder start = Builder::atBlockBegin(kernel.getLoc(), kernel.getBody());
    const std::function<Value(Value)> sink = [&](Value buffer) {
      if (buffer == tile::rootOf(buffer))
        return buffer;
      const Value source = sink(buffer.getDefiningOp()->getOperand(0));
      Operation* copy = start.clone(*buffer.getDefiningOp());
      copy->setOperand(0, source);
      return Value(copy->getResult(0));
    };
    for (Value input : inputsOf(kernel))
      input.replaceUsesWithIf(sink(input),
                              [&](OpOperand& use) { return kernel->isProperAncestor(use.getOwner()); });
  }
  tidy(program);
}

/// Drops what only differentiation reads.
void removeMarks(Operation* scope) {
  scope->walk([](Operation* op) {
    op->removeAttr(kRestoreAttribute);
    op->removeAttr(kSteadyAttribute);
    if (auto rule = dyn_cast<tile::CustomGradientOp>(op)) {
      if (rule.getResult())
        rule.getResult().replaceAllUsesWith(rule.getValue());
      rule.erase();
    }
  });
}

/// Whether all that the program does to the tensor is to store each element once, and later add to or read
/// it.
bool isStoredOnce(tile::ProgramOp program, Value tensor) {
  bool isTouched = false;
  for (tile::KernelOp kernel : program.getOps<tile::KernelOp>()) {
    const SmallVector<tile::Access> accesses = accessesByRoot(kernel).lookup(tensor);
    const auto isStore = [](const tile::Access& access) { return access.effect == tile::Effect::Write; };
    if (llvm::any_of(accesses, isStore)) {
      if (isTouched || !llvm::all_of(accesses, isStore))
        return false;
      auto copy = cast<tile::KernelOp>(builderAt(kernel).clone(*kernel));
      copy.walk([&](Operation* op) {
        if (isa<tile::CopyOp, tile::FillOp>(op) && writesOf(op).contains(tensor))
          expandIntoLoop(op);
      });
      const bool isOnce = touchAtMostOnce(accessesByRoot(copy).lookup(tensor));
      copy.erase();
      if (!isOnce)
        return false;
    }
    isTouched |= !accesses.empty();
  }
  return true;
}

class Differentiation {
public:
  Differentiation(tile::ProgramOp program, const GradientOptions& options, const PassContext& context)
      : program_(program), options_(options), context_(context), interface_(program, options),
        wrt_(llvm::make_first_range(interface_.gradients)), forward_(program.getOps<tile::KernelOp>()) {}

  void run() {
    const Activity activity(wrt_);
    const auto active =
        llvm::filter_to_vector(forward_, [&](tile::KernelOp kernel) { return activity.isWrittenBy(kernel); });
    for (const tile::KernelOp kernel : active)
      normalize(kernel, wrt_, context_);
    declareAdjoints();
    for (const tile::KernelOp kernel : llvm::reverse(active))
      appendBackward(kernel);
    removeMarks(program_);
    simplifyBackward();
    settleSums();
    finish();
  }

private:
  SmallVector<tile::KernelOp> backward() {
    return llvm::filter_to_vector(program_.getOps<tile::KernelOp>(), [&](tile::KernelOp kernel) {
      return !llvm::is_contained(forward_, kernel);
    });
  }

  void declareAdjoints() {
    const Activity activity(wrt_);
    const Roots read = tensorsOf(forward_, readsOf), written = tensorsOf(forward_, writesOf);
    for (tile::TensorOp tensor : llvm::to_vector(program_.getOps<tile::TensorOp>())) {
      const Type type = tensor.getType().getElementType();
      if (!activity.isActive(tensor) || !isa<FloatType>(type))
        continue;
      const bool isWanted = interface_.gradients.contains(tensor);
      const bool isOverwritten = written.contains(tensor) && (isWanted || !isStoredOnce(program_, tensor));
      Value adjoint = interface_.cotangents.lookup(tensor);
      if (!adjoint || isWanted || isOverwritten || read.contains(tensor))
        adjoint = addScratchLike(tensor, "_sums", adjointTypeOf(type));
      adjoints_[tensor] = {adjoint, isOverwritten};
    }
  }

  void appendBackward(tile::KernelOp forward) {
    IRMapping copies;
    auto kernel =
        cast<tile::KernelOp>(builderAtEnd(*program_.getBody(), forward.getLoc()).clone(*forward, copies));
    kernel.walk([](Operation* op) {
      if (isForEffect(op))
        op->erase();
    });
    const Shifts shifts(kernel, Activity(wrt_));
    cancelMaxima(shifts, Saves(forward, copies, notes_));
    tidy(kernel);
    splitVersions(kernel);
    inlineElementwise(kernel, Readers::One);
    Activity activity(wrt_);
    Adjoints adjoints(activity, adjoints_);
    reverse(kernel, adjoints, notes_);
    removeMarks(kernel);
    const Roots written = writesOf(forward);
    kernel.walk([&](tile::AccessInterface access) { // The forward kernel has done these.
      if (access->use_empty() &&
          llvm::any_of(writesOf(access), [&](Value root) { return written.contains(root); }))
        access.erase();
    });
    prune(kernel, llvm::map_to_vector(adjoints_, [](const auto& one) { return one.second.tensor; }));
    keepOverwritten(forward, kernel);
  }

  /// Gives the backward kernel copies of the tensors that it reads, and that later kernels change.
  void keepOverwritten(tile::KernelOp forward, tile::KernelOp kernel) {
    const Roots changed = tensorsOf({llvm::find(forward_, forward) + 1, forward_.end()}, writesOf);
    for (const Value tensor : readsOf(kernel)) {
      if (!changed.contains(tensor))
        continue;
      const Value copy = addScratchLike(tensor, "_saved", Place(tensor).elementType());
      Builder after = builderAfter(forward);
      forward_.insert(llvm::find(forward_, forward) + 1, copyTensor(after, tensor, copy));
      redirect(kernel, tensor, copy);
      notes_.push_back({Place(copy).name(), forward.getLoc(),
                        "`" + Place(tensor).name().str() +
                            "` is copied for the gradient, since a later kernel changes it"});
    }
  }

  /// Leaves the forward kernels as they are.
  void pruneBackward() {
    Roots live(llvm::from_range, llvm::make_second_range(interface_.gradients));
    for (const Value input : wrt_)
      live.insert(adjoints_[input].tensor);
    const SmallVector<tile::KernelOp> kernels = backward();
    for (tile::KernelOp kernel : llvm::reverse(kernels)) {
      prune(kernel, live.getArrayRef());
      live.set_union(readsOf(kernel));
      if (kernel.getBody()->empty())
        kernel.erase();
    }
    tidy(program_);
  }

  void simplifyBackward() {
    pruneBackward();
    for (const tile::KernelOp kernel : backward()) {
      hoistOperands(kernel);
      splitVersions(kernel);
      inlineElementwise(kernel, Readers::Any);
    }
    pruneBackward();
    for (const tile::KernelOp kernel : backward()) {
      straightenLoops(kernel);
      hoistOperands(kernel);
      exchangeLoopAndGrid(kernel, context_.target, !options_.deterministic, notes_);
    }
    pruneBackward();
    for (const tile::KernelOp kernel : backward()) {
      hoistOperands(kernel);
      addAfterLoops(kernel);
    }
    pruneBackward();
  }

  /// Gives each tensor's adjoint its first values, and makes the gradients of the last ones.
  void settleSums() {
    const SmallVector<tile::KernelOp> kernels = backward();
    Builder start = builderAfter(forward_.back()), end = builderAtEnd(*program_.getBody(), program_.getLoc());
    for (auto& [tensor, adjoint] : adjoints_) {
      const Value cotangent = interface_.cotangents.lookup(tensor),
                  gradient = interface_.gradients.lookup(tensor);
      if (adjoint.tensor == cotangent)
        continue;
      if (gradient && !cotangent && accessesByRoot(program_).lookup(adjoint.tensor).empty())
        emitWarning(tensor.getLoc()) << "no output changes smoothly with `" << Place(tensor).name()
                                     << "`, so its gradient is zero; leave it out of wrt";
      const Value direct = gradient ? gradient : adjoint.tensor;
      const Stores stores = cotangent ? Stores::None : storeUnsharedSums(adjoint.tensor, direct);
      if (stores != Stores::None || Place(direct).elementType() == Place(adjoint.tensor).elementType())
        std::exchange(adjoint.tensor, direct).replaceUsesWithIf(direct, [&](OpOperand&) {
          return stores == Stores::None;
        });
      if (stores != Stores::All)
        start.setInsertionPoint(cotangent ? copyTensor(start, cotangent, adjoint.tensor)
                                          : clearTensor(start, adjoint.tensor));
      if (adjoint.tensor != direct)
        copyTensor(end, adjoint.tensor, direct);
    }
    for (const tile::KernelOp kernel : kernels) {
      if (options_.deterministic) {
        makeDeterministic(kernel);
        continue;
      }
      foldGrid(kernel, kBlocksPerMultiprocessor * context_.target.multiprocessors);
      addAfterLoops(kernel);
    }
    pruneBackward();
  }

  void finish() {
    for (tile::KernelOp kernel : backward()) {
      kernel.walk(shortenSteps);
      chooseThreads(kernel, context_.target);
    }
    interface_.finish(forward_);
    for (const tile::KernelOp kernel : program_.getOps<tile::KernelOp>())
      if (!holds(kernel, std::not_fn(isSequential)))
        clearExposed(kernel);
    program_.walk([](Operation* op) {
      op->removeAttr(kMirrorAttribute);
      const auto isLocal = [](const tile::Access& access) {
        return Place(access.buffer).space() == tile::Space::Local;
      };
      if (isa<tile::CopyOp, tile::FillOp>(op) && llvm::any_of(tile::accessesWithin(op), isLocal))
        expandSerially(op);
    });
    tidy(program_);
    Roots used;
    for (const tile::KernelOp kernel : program_.getOps<tile::KernelOp>())
      used.insert_range(llvm::make_first_range(accessesByRoot(kernel)));
    llvm::StringSet<> names;
    for (const Value root : used)
      names.insert(Place(root).name());
    for (const Note& note : notes_) {
      if (!names.contains(note.tensor))
        continue;
      if (note.isError)
        refuse(note.location, note.message);
      emitRemark(note.location) << note.message;
    }
    for (tile::TensorOp tensor : llvm::to_vector(program_.getOps<tile::TensorOp>()))
      if (tensor.getKind() == tile::TensorKind::Scratch && tensor->use_empty())
        tensor.erase();
    tidy(program_);
  }

  static constexpr int64_t kBlocksPerMultiprocessor = 4;

  tile::ProgramOp program_;
  const GradientOptions& options_;
  const PassContext& context_;
  Interface interface_;
  Values wrt_;
  SmallVector<tile::KernelOp> forward_;
  TensorAdjoints adjoints_;
  Notes notes_;
};

} // namespace
} // namespace tlc::gradient

mlir::LogicalResult tlc::differentiate(tile::ProgramOp program, const GradientOptions& options,
                                       const PassContext& context) {
  try {
    gradient::arrange(program);
    gradient::Differentiation(program, options, context).run();
    return success();
  } catch (const gradient::Refusal&) {
    return failure();
  }
}
