// Within an iteration of a parallel loop, replaces the reads of an integer variable by what it was given. A
// subscript or a mask that passes through a variable, as the one of `continue` does, is then plain
// arithmetic.
//
//     v = j; if c: v = 0; X[v]      ->      X[select(c, 0, j)]
#include "dialects/tile/Scalars.h"
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

/// What each variable is known to hold.
using Contents = llvm::SmallMapVector<Value, Value, 4>;

bool isIntegerVariable(tile::AllocOp alloc) {
  const tile::BufferType type = alloc.getType();
  return type.getSpace() == tile::Space::Local && type.getElementCount() == 1 &&
         type.getElementType().isIntOrIndex() && !tile::isPacked(type.getElementType()) &&
         llvm::all_of(alloc->getUsers(), llvm::IsaPred<tile::LoadOp, tile::StoreOp>);
}

class Forwarder {
public:
  explicit Forwarder(tile::KernelOp kernel) {
    kernel.walk([&](tile::AllocOp alloc) {
      if (isIntegerVariable(alloc))
        variables_.insert(alloc);
    });
  }

  /// Gives the contents at the region's end.
  Contents forward(Region& region, Contents contents) {
    for (Operation& op : llvm::make_early_inc_range(region.getOps())) {
      if (auto store = dyn_cast<tile::StoreOp>(op); store && variables_.contains(store.getBuffer())) {
        contents[store.getBuffer()] = store.getValue();
      } else if (auto load = dyn_cast<tile::LoadOp>(op); load && contents.contains(load.getBuffer())) {
        forwarded_.insert(load.getBuffer());
        load.replaceAllUsesWith(contents[load.getBuffer()]);
        load.erase();
      } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
        const Contents taken = forward(branch.getThenRegion(), contents);
        contents = join(branch, taken, forward(branch.getElseRegion(), contents));
      } else if (op.getNumRegions() > 0) {
        for (const tile::Access& access : tile::accessesWithin(&op))
          if (access.writes())
            contents.erase(access.buffer);
        for (Region& body : op.getRegions())
          forward(body, contents);
      }
    }
    return contents;
  }

  /// A loop with a store left in it would no longer pass for a copy.
  void eraseUnread() {
    for (const Value variable : forwarded_)
      if (llvm::none_of(variable.getUsers(), llvm::IsaPred<tile::LoadOp>)) {
        for (Operation* store : llvm::make_early_inc_range(variable.getUsers()))
          store->erase();
        variable.getDefiningOp()->erase();
      }
  }

private:
  static Contents join(scf::IfOp branch, const Contents& taken, const Contents& other) {
    Contents joined;
    Builder builder = builderAt(branch);
    for (auto [variable, value] : taken)
      if (const Value otherwise = other.lookup(variable); otherwise && hoistFrom(branch, {value, otherwise}))
        joined[variable] = builder.createOrFold<arith::SelectOp>(branch.getCondition(), value, otherwise);
    return joined;
  }

  DenseSet<Value> variables_;
  llvm::SetVector<Value> forwarded_;
};

} // namespace

LogicalResult forwardVariables(tile::KernelOp kernel, const PassContext& /*context*/) {
  Forwarder forwarder(kernel);
  kernel.walk([&](tile::ParallelOp loop) { forwarder.forward(loop.getBodyRegion(), {}); });
  forwarder.eraseUnread();
  return success();
}

} // namespace tlc
