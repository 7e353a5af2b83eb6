// What the profiler inside a kernel records: when each warpgroup was at which line.
#pragma once

#include "tlc/Error.h"

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

namespace tlc {

struct TraceOptions {
  int blocks = 4;    ///< So many of each kernel's first blocks record.
  int stamps = 8192; ///< The most that one warpgroup records.
  bool lines = true; ///< Without them only the trips of loops are timed, which disturbs them least.

  auto operator<=>(const TraceOptions&) const = default;
};

struct TLC_API Trace {
  /// A place in the compiled code. One line has several if it was unrolled, or if it also waits.
  struct Site {
    /// "work", "barrier", "wait for ..." or "loop", whose spans are trips and contain those of its body.
    std::string kind;
    SourceLocation location;
    int steps = 1;                    ///< Of a loop: the source's iterations in one trip.
    std::int64_t predictedCycles = 0; ///< For each of those steps, if the loop was scheduled.
  };

  /// In cycles since the block's first stamp. Multiprocessors do not share a clock.
  struct Span {
    int site = 0;
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  /// What the first thread of one warpgroup did.
  struct Track {
    std::string kernel;
    int block = 0;
    std::string role;        ///< Empty in a kernel without roles.
    int warpgroup = 0;       ///< Within the role.
    bool complete = true;    ///< Whether there was room for all its stamps.
    std::vector<Span> spans; ///< By their beginnings, a trip before its statements.
  };

  std::vector<Site> sites;
  std::vector<Track> tracks;
  /// Of stamps that found no room, and of speed that the assembler lost to the stamps.
  std::vector<std::string> warnings;

  /// In Chrome's trace event format, which Perfetto opens. A cycle is shown as a microsecond.
  std::string json() const;
};

} // namespace tlc
