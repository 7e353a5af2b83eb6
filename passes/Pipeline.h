// The whole pipeline, from the front end's output to the `simt` dialect.
#pragma once

#include "runtime/program/Assumptions.h"
#include "tlc/Trace.h"

#include "mlir/IR/BuiltinOps.h"

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace tlc {

struct PipelineOptions {
  enum class Stop : std::uint8_t { Scheduled, Lowered };

  std::string target; ///< A name that `findTarget` knows.
  Assumptions assumptions;
  std::string preferredFamily;                  ///< Of matrix instructions; empty for the best one.
  std::vector<std::string> withoutInstructions; ///< Rows that are taken out of the target's table.
  std::function<void(const std::string&)>
      onInstruction; ///< Gets the name of the row that each product takes.
  bool fastMath = false;
  bool verifyEachPass = false;
  /// Unless it is 0, each pipelined loop gets a legal schedule that this draws, and not the best one.
  std::uint64_t scheduleSeed = 0;
  Stop stop = Stop::Lowered;
  std::string afterPass; ///< Each time that it has run, `onIr` gets what it left.
  std::function<void(const std::string&)> onIr;
  std::optional<TraceOptions> trace; ///< Makes the kernels record clock stamps.
};

/// Loads the dialects that the front end and the passes create.
void loadDialects(mlir::MLIRContext& context);

/// Errors, warnings and remarks go to the context's diagnostic engine.
mlir::LogicalResult runPipeline(mlir::ModuleOp module, const PipelineOptions& options);

/// Runs the passes that add tensors ahead of the rest, since all variants must have the same signature.
mlir::LogicalResult addScratchTensors(mlir::ModuleOp module, const PipelineOptions& options);

} // namespace tlc
