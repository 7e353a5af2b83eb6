// Tells the user what the model expects of a loop.
#pragma once

#include "passes/schedule/Search.h"

namespace tlc {

/// Leaves remarks on the loop and on the statements that moved, and the loop's timeline. `registers` is what
/// a thread's fragments could take.
void explainSchedule(mlir::scf::ForOp loop, const LoopGraph& graph, const Choice& choice, int64_t registers,
                     bool mayPeel);

/// The cycles of one run of a statement, a role or a kernel, whose pipelined loops have been explained.
double predictCycles(mlir::Operation* op, const Target& target);

} // namespace tlc
