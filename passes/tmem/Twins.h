// Twins: buffers in tensor memory that hold a fragment's value while products work on it.
//
// Row r of a twin lies in lane `r % 128`, and each 128 rows take columns of their own. A twin keeps its
// fragment's layout, which says what each warp moves between the two.
#pragma once

#include "dialects/target/Target.h"
#include "passes/support/Index.h"

namespace tlc {

inline constexpr int64_t kTmemLanes = 128;
inline constexpr int64_t kTmemCellBytes = 4;
/// A cell of scales for each of 128 rows takes this many: they lie in 32 lanes, and again in each other 32.
inline constexpr int64_t kScaleColumns = 4;

/// So many products of a block may be unfinished. Each has an mbarrier, at which it ends.
inline constexpr int64_t kProductsInFlight = 8;

/// Whether the op is a dispatched product that keeps its sums in tensor memory.
bool isTmemProduct(mlir::Operation* op, const Target& target);

/// Whether the op stands in the role that `split-issuer` adds. Rings, not waits, then follow products to
/// their end.
bool isInIssuer(mlir::Operation* op);

/// A product's use of a fragment or a twin.
class TmemOperand {
public:
  enum class Kind : std::uint8_t { Sums, A, Scales };

  explicit TmemOperand(mlir::OpOperand& use);
  /// A twin's uses are all of one kind.
  static TmemOperand of(tile::AllocOp twin);

  mlir::OpOperand& use() const { return *use_; }
  mlir::Value buffer() const { return use_->get(); }
  Kind kind() const { return kind_; }
  /// The dimension of the buffer that runs along the lanes.
  int rowDimension() const { return rowDimension_; }

  /// The columns that each 128 rows take.
  int64_t blockColumns() const;
  /// The columns of one slot, with the padding that aligns the next.
  int64_t columns() const;

private:
  mlir::OpOperand* use_;
  Kind kind_ = Kind::Sums;
  int rowDimension_ = 0;
};

/// The fragments' uses that need a twin, sums first.
llvm::SmallVector<TmemOperand> usesNeedingTwins(mlir::Operation* scope, const Target& target);

/// The columns that all their twins take together.
int64_t columnsOfTwins(llvm::ArrayRef<TmemOperand> uses);

/// The columns of an allocated twin, with all its slots.
int64_t columnsOf(tile::AllocOp twin);

tile::AllocOp createTwin(Builder& builder, tile::AllocOp fragment);

/// Whether the statement sets the whole fragment to zeros.
bool clears(mlir::Operation* statement, mlir::Value fragment);

/// Sums that start as zeros are never stored: a variable says that the twin stands for zeros, whatever it
/// holds, and has the first product overwrite it.
class PendingZeros {
public:
  PendingZeros() = default;
  /// The variable holds from the builder's place on.
  PendingZeros(Builder& builder, tile::AllocOp fragment);

  explicit operator bool() const { return variable_ != nullptr; }

  void overwriteBy(tile::GemmOp product) const;
  /// Clears the fragment if no product has run, and otherwise loads it from the twin.
  void load(Builder& builder, mlir::Value twin) const;
  /// Makes the twin hold its zeros, if no product has run.
  void store(Builder& builder, mlir::Value twin) const;

private:
  mlir::Value holds(Builder& builder) const;
  void clear(Builder& builder) const;

  tile::AllocOp fragment_;
  mlir::Value variable_;
};

} // namespace tlc
