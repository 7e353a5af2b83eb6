// Makes a plain view of windows that only reshape a contiguous image: those of one pixel, and one that covers
// it whole.
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/support/Queries.h"

using namespace mlir;

namespace tlc {
namespace {

bool onlyReshapes(tile::WindowsOp windows) {
  auto allAre = [](ArrayRef<int64_t> numbers, int64_t value) {
    return llvm::all_of(numbers, [&](int64_t number) { return number == value; });
  };
  const size_t rank = windows.getKernel().size();
  const ArrayRef<int64_t> image = windows.getImage().getType().getShape().drop_front().drop_back();
  const bool areSinglePixels = allAre(windows.getKernel(), 1) && allAre(windows.getStrides(), 1);
  const bool isWhole = windows.getKernel() == image.take_front(rank) && allAre(image.drop_front(rank), 1);
  return allAre(windows.getBefore(), 0) && allAre(windows.getAfter(), 0) && (areSinglePixels || isWhole);
}

/// The host encodes a view's tensor map, so TMA takes only a view whose sizes are computed outside the
/// kernel.
void hoistSizes(tile::WindowsOp windows) {
  auto kernel = windows->getParentOfType<tile::KernelOp>();
  if (kernel &&
      llvm::none_of(Place(windows.getImage()).sizes(), [&](Value size) { return isInside(kernel, size); }))
    for (Operation* op : computationOf(windows.getSizes(), kernel))
      op->moveBefore(kernel);
}

} // namespace

LogicalResult foldWindows(tile::ProgramOp program, const PassContext& /*context*/) {
  program.walk([](tile::WindowsOp windows) {
    tile::TensorOp tensor = Place(windows).tensor();
    if (!tensor.getContiguous() || !onlyReshapes(windows))
      return;
    hoistSizes(windows);
    Builder builder = builderAt(windows);
    windows.replaceAllUsesWith(
        tile::ViewOp::create(builder, windows.getType(), tensor, windows.getSizes()).getResult());
    windows.erase();
  });
  return success();
}

} // namespace tlc
