// The back end's last step: device source and its manifest, from a program in the `simt` dialect.
#pragma once

#include "dialects/tile/Tile.h"
#include "runtime/program/Manifest.h"

#include <string>

namespace tlc::emit {

/// Prints every `simt.kernel` of the program.
mlir::FailureOr<std::string> printSource(tile::ProgramOp program);

/// Works before and after lowering.
mlir::FailureOr<Signature> describeSignature(tile::ProgramOp program);

/// The assertions outside the kernels. One that the host cannot compute becomes a kernel of one thread, so
/// that it is made even where the other grids are empty.
std::vector<Check> describeChecks(tile::ProgramOp program,
                                  llvm::function_ref<SourceLocation(mlir::Location)> locate);

mlir::FailureOr<std::vector<Launch>> describeLaunches(tile::ProgramOp program);

/// Whether the kernel waits for the previous one by itself.
bool startsEarly(mlir::Operation* kernel);

} // namespace tlc::emit
