// The derivative of scalar code, by the chain rule from its start to its end.
#pragma once

#include "compiler/frontend/Context.h"

namespace tlc::frontend {

/// Of `result` by the result of `start`, which is a float. The code between them ends at the builder's place.
mlir::Value slopeOf(Context& context, mlir::Value result, mlir::Operation* start);

} // namespace tlc::frontend
