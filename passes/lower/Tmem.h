// What the lowerings of products, copies and waits do with tensor memory.
#pragma once

#include "passes/lower/Lowering.h"

namespace tlc::lower {

/// Allocates the kernel's columns, if it has any, and frees them when their owner ends.
void openTmem(Lowering& lowering);

/// Where an element of a twin lies, from the kernel's first column. `column` runs along N, K or its blocks.
Index columnOf(Builder& builder, const Place& twin, Index row, Index column);
mlir::Value tmemAddress(Lowering& lowering, Builder& builder, Index offset);

/// A copy to or from a twin.
void moveTwin(Lowering& lowering, Builder& builder, tile::CopyOp copy);

/// The assembler then knows that one lane runs, which a test of the thread's index does not tell it.
mlir::Value electOne(Builder& builder);

/// Has one thread run the instructions that `issue` builds, as one product of the queue.
void startProduct(Lowering& lowering, Builder& builder, tile::GemmOp gemm, llvm::function_ref<void()> issue);
void waitForProducts(Lowering& lowering, Builder& builder, tile::WaitOp wait);

} // namespace tlc::lower
