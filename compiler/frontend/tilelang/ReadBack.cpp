// In TileLang, the iterations of a parallel loop that share an element may each store it and read it back:
//
//     for i, j in T.Parallel(m, n):
//         scale[i] = T.exp(x[i]); y[i, j] *= scale[i]
//
// Once each takes what it has stored itself, they no longer depend on each other.
#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/tilelang/TileLang.h"

namespace tlc::frontend::tilelang {
namespace {

bool writesTo(mlir::Operation* op, mlir::Value buffer) {
  return llvm::any_of(tile::accessesWithin(op), [&](const tile::Access& access) {
    return access.writes() && tile::rootOf(access.buffer) == tile::rootOf(buffer);
  });
}

void forward(tile::StoreOp store, llvm::SetVector<mlir::Operation*>& replaced) {
  const auto isSame = [](mlir::Value a, mlir::Value b) {
    return constantDifference(indexScalar(a), indexScalar(b)) == 0;
  };
  for (mlir::Operation* next = store->getNextNode(); next && !writesTo(next, store.getBuffer());
       next = next->getNextNode())
    next->walk([&](tile::LoadOp load) {
      if (load.getBuffer() == store.getBuffer() &&
          llvm::equal(load.getIndices(), store.getIndices(), isSame)) {
        load.replaceAllUsesWith(store.getValue());
        replaced.insert(load);
      }
    });
}

} // namespace

void forwardSharedElements(Context& context) {
  llvm::SetVector<mlir::Operation*> replaced;
  context.within.kernel.walk([&](tile::StoreOp store) {
    auto loop = store->getParentOfType<tile::ParallelOp>();
    const auto type = llvm::cast<tile::BufferType>(store.getBuffer().getType());
    const auto variables =
        llvm::count_if(store.getIndices(), [](mlir::Value index) { return !constantOf(indexScalar(index)); });
    if (loop && variables < std::ssize(loop.getExtents()) &&
        (type.getSpace() == tile::Space::Shared || type.getSpace() == tile::Space::Fragment))
      forward(store, replaced);
  });
  for (mlir::Operation* load : replaced)
    context.discard(load);
}

} // namespace tlc::frontend::tilelang
