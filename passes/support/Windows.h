// From an element of `tile.windows` to the image.
#pragma once

#include "passes/support/Index.h"

namespace tlc {

struct WindowElement {
  mlir::Value batch;
  Values origins; ///< Of its window, in each dimension that windows slide along.
  Values offsets; ///< Of its tap from there.
  Values kept;
  mlir::Value channel;
  /// The image's own bounds settle the rest.
  mlir::Value mayBeInside;

  WindowElement(Builder& builder, tile::WindowsOp windows, mlir::ValueRange indices);

  Values imageIndices(Builder& builder) const;
};

/// Replaces a load from windows by one from their image, and leaves any other.
void loadFromImage(tile::LoadOp load);

} // namespace tlc
