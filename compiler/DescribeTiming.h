// Reads what the passes note about time: the predictions for loops, and the meaning of clock stamps.
#pragma once

#include "compiler/SourceLines.h"
#include "dialects/tile/Tile.h"
#include "runtime/program/Manifest.h"
#include "runtime/trace/Stamps.h"
#include "tlc/Reports.h"

namespace tlc::compiler {

/// Of a scheduled program.
std::vector<LoopSchedule> describeSchedules(tile::ProgramOp program, const SourceLines& lines);

/// Of a program that was lowered with these options for tracing, to these launches.
runtime::StampTable describeStamps(tile::ProgramOp program, const TraceOptions& options,
                                   llvm::ArrayRef<Launch> launches, const SourceLines& lines);

} // namespace tlc::compiler
