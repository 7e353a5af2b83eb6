// What a buffer operand refers to, seen through its slice, views and slot.
#pragma once

#include "passes/analysis/Facts.h"
#include "passes/support/Index.h"

#include "llvm/ADT/MapVector.h"

namespace tlc {

/// The widest access of one thread.
inline constexpr int64_t kVectorBytes = 16;

struct Place {
  explicit Place(mlir::Value operand);

  mlir::TypedValue<tile::BufferType> buffer;
  mlir::TypedValue<tile::BufferType> whole; ///< What `buffer` is a slice of, or `buffer` itself.
  mlir::ValueRange offsets;                 ///< Empty unless it is a slice.
  llvm::SmallVector<int64_t> dimensions;    ///< Of `whole`, for each of `buffer`.
  mlir::Value slot;                         ///< Null for the first or only one.
  mlir::Value root;
  bool isView = false; ///< Windows are one too.

  tile::AllocOp alloc() const { return root.getDefiningOp<tile::AllocOp>(); }
  tile::TensorOp tensor() const { return root.getDefiningOp<tile::TensorOp>(); }
  tile::WindowsOp windows() const { return whole.getDefiningOp<tile::WindowsOp>(); }
  llvm::StringRef name() const { return alloc() ? alloc().getName() : tensor().getName(); }
  const tile::Layout& layout() const { return alloc().getLayoutAttr().getValue(); }

  tile::Space space() const { return buffer.getType().getSpace(); }
  llvm::ArrayRef<int64_t> shape() const { return buffer.getType().getShape(); }
  mlir::Type elementType() const { return buffer.getType().getElementType(); }
  int64_t elementBytes() const { return buffer.getType().getElementBits() / 8; }

  /// Whether other threads can see it.
  bool isMemory() const { return space() != tile::Space::Fragment && space() != tile::Space::Local; }
  /// Whether it is a tensor that the program never writes. A load from one is safe anywhere, at any
  /// subscript.
  bool isConstantTensor() const;
  /// The rows that each wave has to itself, or 0.
  int64_t warpRows() const { return alloc() ? static_cast<int64_t>(alloc().getWarpRows().value_or(0)) : 0; }
  bool isEntire() const;
  /// The sizes of a tensor's view that decide where an element lies: all but the first. Empty for any other
  /// buffer.
  mlir::ValueRange innerSizesOfView() const;
  /// Whether those may differ between a block's threads or iterations. Indices then do not tell which
  /// accesses meet.
  bool hasChangingShape() const;
  /// Its last `count` dimensions are the last ones of `whole`.
  bool endsLikeWhole(int count) const;
  bool startsAtMultiple(Facts& facts, int dimension, int64_t factor) const;

  /// The sizes of `whole`, which must be global.
  mlir::ValueRange sizes() const;
  /// Its strides. Windows have none.
  Values strides(Builder& builder) const;

  /// The most elements that may move as one aligned vector, wholly inside or outside `whole`, from an index
  /// in its last dimension that is a multiple of as many.
  int64_t vectorWidth(Facts& facts) const;
  /// The same for the rows of `buffer`.
  int64_t rowVectorWidth(Facts& facts) const;

  /// Whether the rows of a global `buffer` are contiguous and start on 16-byte boundaries, wherever they end.
  bool startsRowsAligned(Facts& facts) const;

  /// From indices of `buffer` to those of `whole`.
  Values indicesOf(Builder& builder, mlir::ValueRange indices) const;
};

/// The buffer's name in backticks, for a message.
std::string quoted(mlir::Value buffer);

/// Whether the indices are known to lie within the buffer's shape, which must be static.
bool areInBounds(mlir::Value buffer, mlir::ValueRange indices, Facts& facts);

/// Whether any view gives the allocation another shape.
bool isViewed(tile::AllocOp alloc);

/// Whether the argument may share memory with another one.
bool mayOverlap(mlir::Value root);

using AccessesByRoot = llvm::MapVector<mlir::Value, llvm::SmallVector<tile::Access>>;

/// Each list is in program order.
AccessesByRoot accessesByRoot(mlir::Operation* op);

} // namespace tlc
