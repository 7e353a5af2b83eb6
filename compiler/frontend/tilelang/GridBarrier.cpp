// `T.sync_grid()` cuts its kernel into two launches, so any grid works, however many blocks are resident.
// Arithmetic is done again in the second. What a block still needs of its buffers travels through a scratch
// tensor.
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/tilelang/TileLang.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend::tilelang {
namespace {

/// Whether, in `kernel`, the buffer is filled as a whole before any use.
bool startsAnew(tile::KernelOp kernel, mlir::Value buffer) {
  const auto accesses = llvm::filter_to_vector(tile::accessesWithin(kernel), [&](const tile::Access& access) {
    return tile::rootOf(access.buffer) == buffer;
  });
  if (accesses.empty())
    return true;
  const tile::Access& first = accesses.front();
  return first.effect == tile::Effect::Write && first.buffer == buffer && first.indices.empty() &&
         llvm::all_of(accesses, [&](const tile::Access& access) {
           return first.op->getBlock()->findAncestorOpInBlock(*access.op);
         });
}

/// Whether a number, or a local buffer's contents, can differ between the threads.
bool mayDependOnThread(mlir::Value start) {
  llvm::SetVector<mlir::Value> sources;
  sources.insert(start);
  const auto addInputs = [&](mlir::Operation* op) {
    sources.insert_range(op->getOperands());
    for (mlir::Region& region : op->getRegions())
      if (llvm::isa<mlir::scf::IfOp, mlir::scf::WhileOp>(op) && !region.empty())
        sources.insert_range(region.front().getTerminator()->getOperands());
    return llvm::isa<mlir::scf::SCFDialect>(op->getDialect()) ||
           llvm::isa<tile::LoadOp, tile::StoreOp, tile::AllocOp>(op) ||
           (mlir::isMemoryEffectFree(op) && !llvm::isa<tile::ThreadIdOp, tile::ParallelOp>(op));
  };
  for (std::size_t next = 0; next < sources.size(); ++next) { // NOLINT(modernize-loop-convert): it grows.
    mlir::Value value = sources[next];
    mlir::Operation* op =
        value.getDefiningOp() ? value.getDefiningOp() : value.getParentBlock()->getParentOp();
    if (!op->getParentOfType<tile::KernelOp>())
      continue;
    if (!addInputs(op))
      return true;
    if (auto type = llvm::dyn_cast<tile::BufferType>(value.getType());
        type && type.getSpace() == tile::Space::Local)
      for (mlir::Operation* user : value.getUsers())
        for (; !llvm::isa<tile::LoadOp, tile::KernelOp>(user); user = user->getParentOp())
          if (!addInputs(user) || llvm::isa<tile::ViewOp>(user))
            return true;
  }
  return false;
}

class Cut {
public:
  Cut(Context& context, mlir::Operation* mark)
      : context_(context), first_(llvm::cast<tile::KernelOp>(mark->getParentOp())) {
    context.builder.setInsertionPointAfter(first_);
    second_ = context.builder.cloneWithoutRegions(first_);
    mlir::Block& body = second_.getBodyRegion().emplaceBlock();
    for (const mlir::BlockArgument index : first_.getBody()->getArguments())
      again_.map(index, body.addArgument(index.getType(), index.getLoc()));
    body.getOperations().splice(body.end(), first_.getBody()->getOperations(), mark->getIterator(),
                                first_.getBody()->end());

    llvm::SmallVector<mlir::OpOperand*> uses;
    second_.walk([&](mlir::Operation* op) {
      llvm::append_range(uses, llvm::make_pointer_range(op->getOpOperands()));
    });
    context.builder.setInsertionPoint(mark);
    for (mlir::OpOperand* use : uses)
      use->set(provide(use->get()));
    for (const mlir::Value buffer : buffers_)
      if (isWrittenInFirst(buffer) && !startsAnew(second_, again_.lookup(buffer)))
        carry(buffer, again_.lookup(buffer));
    mark->erase();
  }

private:
  /// The same value in the second kernel.
  mlir::Value provide(mlir::Value value) {
    if (again_.contains(value) || value.getParentBlock() != first_.getBody())
      return again_.lookupOrDefault(value);
    mlir::Operation* op = value.getDefiningOp();
    if (llvm::isa<tile::AllocOp>(op) || (op->getNumRegions() == 0 && mlir::isMemoryEffectFree(op))) {
      for (const mlir::Value operand : op->getOperands())
        provide(operand);
      context_.builder.clone(*op, again_);
      if (llvm::isa<tile::AllocOp>(op))
        buffers_.push_back(value);
      return again_.lookup(value);
    }
    if (!value.getType().isIntOrIndexOrFloat())
      context_.reject(op, "this cannot be used on both sides of T.sync_grid");
    const mlir::Type type = value.getType().isIndex() ? context_.builder.getI64Type() : value.getType();
    const Region after{allocate(context_, {}, type, tile::Space::Local)};
    Region before;
    {
      const mlir::OpBuilder::InsertionGuard place(context_.builder);
      context_.builder.setInsertionPointToEnd(first_.getBody());
      before = {allocate(context_, {}, type, tile::Space::Local)};
      store(context_, before, Scalar{value, value.getType()});
    }
    carry(before.buffer->handle, after.buffer->handle);
    again_.map(value, cast(context_, load(context_, after), value.getType()).value);
    return again_.lookup(value);
  }

  bool isWrittenInFirst(mlir::Value buffer) {
    return llvm::any_of(tile::accessesWithin(first_), [&](const tile::Access& access) {
      return access.writes() && tile::rootOf(access.buffer) == buffer;
    });
  }

  void carry(mlir::Value from, mlir::Value to) {
    const auto type = llvm::cast<tile::BufferType>(from.getType());
    const Values shape(type.getShape().begin(), type.getShape().end());
    // A variable that is the same in all threads must stay so, or no tile statement could depend on it.
    const bool isPerThread = type.getSpace() == tile::Space::Local && mayDependOnThread(from);
    Values whole = context_.within.launch->grid;
    if (isPerThread)
      whole.emplace_back(first_.getThreads());
    llvm::append_range(whole, shape);

    const mlir::OpBuilder::InsertPoint inSecond = context_.builder.saveInsertionPoint();
    context_.builder.setInsertionPoint(first_);
    Buffer* scratch =
        declareTensor(context_, tile::TensorKind::Scratch, {whole, std::nullopt, type.getElementType()});
    const auto slotIn = [&](tile::KernelOp kernel) {
      Region slot{scratch};
      for (const mlir::Value index : kernel.getBody()->getArguments())
        slot.axes.push_back({indexScalar(index), 1, true});
      if (isPerThread)
        slot.axes.push_back(
            {indexScalar(context_.create<tile::ThreadIdOp>(context_.builder.getIndexType())), 1, true});
      for (const Value size : shape)
        slot.axes.push_back({0, size, false});
      return slot;
    };
    const auto regionOf = [&](mlir::Value handle) {
      return toRegion(context_.make(Buffer{handle, "", shape}), "");
    };
    context_.builder.setInsertionPointToEnd(first_.getBody());
    copyRegion(context_, regionOf(from), slotIn(first_));
    context_.builder.restoreInsertionPoint(inSecond);
    copyRegion(context_, slotIn(second_), regionOf(to));
  }

  Context& context_;
  tile::KernelOp first_, second_;
  mlir::IRMapping again_;
  llvm::SmallVector<mlir::Value> buffers_; ///< Those of the first kernel that the second one uses.
};

} // namespace

void addGridBarrier(Library& library) {
  library.addWord("sync_grid sync_global", "", [](Call& call) {
    Context& context = call.context;
    context.requireKernel(call.name());
    if (context.builder.getInsertionBlock() != context.within.kernel.getBody())
      fail("{} must stand directly in 'with T.Kernel(...)', in no run-time loop or branch and after no early "
           "return",
           call.name());
    context.remark(call.name() + " ends one launch, and starts another");
    context.notes.finishers.emplace_back(
        [&context, mark = context.create<tile::BarrierOp>(), place = context.here] {
          const llvm::SaveAndRestore atBarrier(context.here, place);
          const Cut cut(context, mark);
        });
    return Value();
  });
}

} // namespace tlc::frontend::tilelang
