// Reads the windows that TMA does not load from their image, element by element.
#include "passes/Passes.h"
#include "passes/analysis/Place.h"
#include "passes/support/Build.h"
#include "passes/support/Windows.h"
#include "passes/transfer/ExpandCopies.h"

using namespace mlir;

namespace tlc {

LogicalResult expandWindows(tile::KernelOp kernel, const PassContext& /*context*/) {
  kernel.walk([](tile::CopyOp copy) {
    if (!copy.getKind() && Place(copy.getSource()).windows())
      expandIntoLoop(copy);
  });
  kernel.walk(loadFromImage);
  return success();
}

} // namespace tlc
