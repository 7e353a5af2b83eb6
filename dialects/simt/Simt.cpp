// The simt dialect's registration and verifiers.
#include "dialects/simt/Simt.h"

#include "dialects/tile/Scalars.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/simt/Dialect.cpp.inc"
#include "dialects/simt/Interfaces.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/simt/Types.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/simt/Ops.cpp.inc"

using namespace mlir;

namespace tlc::simt {
namespace {

LogicalResult verifyElement(Operation* op, PointerType array, Type scalar) {
  if (tile::scalarTypeOf(array.getElementType()) != scalar)
    return op->emitOpError("needs a value of the array's element type");
  return success();
}

} // namespace

void SimtDialect::initialize() {
  addTypes<PointerType, TensorMapType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/simt/Ops.cpp.inc"
      >();
}

LogicalResult KernelOp::verify() {
  if (getBody()->getNumArguments() != getInputs().size())
    return emitOpError("needs an argument for each input");
  // What changes from one iteration to the next lives in `simt.registers`, and counters are signed.
  const WalkResult result = walk([](Operation* op) -> WalkResult {
    auto counted = dyn_cast<scf::ForOp>(op);
    if (counted && counted.getUnsignedCmp())
      return op->emitOpError("cannot compare unsigned in a kernel");
    if (counted ? op->getNumResults() > 0
                : isa<scf::WhileOp>(op) && op->getNumResults() + op->getNumOperands() > 0)
      return op->emitOpError("cannot carry values in a kernel");
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult TensorMapOp::verify() {
  if (getSizes().size() != getBox().size() || getStrides().size() + 1 != getBox().size())
    return emitOpError("needs a size for each dimension of its box, and a stride for all but one");
  if (getWindows() && getWindows()->size() != 3 * (getBox().size() - 2))
    return emitOpError("needs two corners and a step for each dimension between its first and its last");
  return success();
}

LogicalResult GetOp::verify() { return verifyElement(*this, getArray().getType(), getType()); }
LogicalResult SetOp::verify() { return verifyElement(*this, getArray().getType(), getValue().getType()); }

} // namespace tlc::simt
