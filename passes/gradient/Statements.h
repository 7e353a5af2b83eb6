// What differentiation asks about a statement, and about the values that it uses.
#pragma once

#include "passes/analysis/Place.h"
#include "passes/support/Build.h"
#include "passes/support/Queries.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace tlc::gradient {

/// On a statement: it gives buffers the values that they have anyway, so it has no adjoint.
inline constexpr llvm::StringLiteral kRestoreAttribute = "gradient.restore";
/// On a maximum: no output depends on its value.
inline constexpr llvm::StringLiteral kSteadyAttribute = "gradient.steady";
/// On the op that gives a reversed loop's index, from the last to the first.
inline constexpr llvm::StringLiteral kMirrorAttribute = "gradient.mirror";

using Roots = llvm::SetVector<mlir::Value>;
using Ops = llvm::SmallVector<mlir::Operation*>;

/// Ends the differentiation, after its error has been emitted.
struct Refusal {};
[[noreturn]] void refuse(mlir::Location location, const llvm::Twine& message);

bool isGlobal(mlir::Value buffer);
bool isControl(mlir::Operation* op);
/// Whether the op means no more than its accesses, in the order of the statements.
bool isSequential(mlir::Operation* op);
/// It is there for what it does outside the buffers, as a print is.
bool isForEffect(mlir::Operation* op);
/// Without the terminator.
Ops statementsOf(mlir::Block& block);
Builder builderAfter(mlir::Operation* op);
/// Inserts before the terminator, if there is one.
Builder builderAtEnd(mlir::Block& block, mlir::Location location);

/// These leave out the buffers that `op` allocates itself.
Roots readsOf(mlir::Operation* op);
Roots writesOf(mlir::Operation* op);
/// The on-chip buffers of which `op` always sets every element.
Roots killsOf(mlir::Operation* op);
/// The buffers whose values from before the statements may be read by them.
Roots exposedIn(llvm::ArrayRef<mlir::Operation*> statements);

/// Whether the indices are the loop's own, in any order, and so name each element of the buffer once.
bool spansBuffer(tile::ParallelOp loop, mlir::Value buffer, mlir::ValueRange indices);
bool areEqual(mlir::ValueRange first, mlir::ValueRange second);

/// The ops within `scope` that the values are computed from, each after its inputs.
Ops chainOf(mlir::ValueRange values, mlir::Operation* scope);
bool dependsOn(mlir::ValueRange values, mlir::Value source, mlir::Operation* scope);
/// Builds the values again. What `mapping` holds, or lies outside `scope`, is taken as it is.
Values recompute(Builder& builder, mlir::ValueRange values, mlir::Operation* scope, mlir::IRMapping& mapping);

/// These two take a shape of rank 0 as well.
mlir::Value allocateFragment(Builder& builder, llvm::ArrayRef<int64_t> shape, mlir::Type type,
                             const llvm::Twine& name);
tile::ParallelOp forEach(Builder& builder, llvm::ArrayRef<int64_t> shape,
                         llvm::function_ref<void(mlir::ValueRange)> build);
/// A new fragment with the fold of the buffer along one dimension.
mlir::Value reduceAway(Builder& builder, tile::Reduction kind, mlir::Value buffer, size_t dimension);
/// A new buffer of the same type.
mlir::Value allocateLike(Builder& builder, mlir::Value root, const llvm::Twine& suffix);
/// Replaces a loop of at most so many iterations by copies of its body.
void unrollIfShort(mlir::scf::ForOp loop, int64_t most);

/// Folds and merges equal expressions, but leaves branches as they are.
void tidy(mlir::Operation* scope);

} // namespace tlc::gradient
