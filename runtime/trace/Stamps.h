// The buffer that a traced kernel fills, and the table that gives its entries their meaning.
#pragma once

#include "tlc/Trace.h"

#include <optional>
#include <span>

namespace tlc::runtime {

struct Stamp {
  std::uint32_t point = 0; ///< Counts `StampTable::points` from 1; 0 in an entry that was not written.
  std::uint32_t clock = 0;
};

/// The buffer is a matrix of `options.stamps` rows, with a column for each track of each block.
struct StampTable {
  /// A place where the clock is read. That ends the span before it, and the trips of the loops that were
  /// left.
  struct Point {
    std::optional<int> site; ///< Of the span that begins here.
    std::optional<int> loop; ///< The site of the loop whose trip begins here too.
    int depth = 0;           ///< How many loops stand around it.
    bool isLast = false;     ///< Of its role.
  };

  TraceOptions options;
  std::vector<Trace::Site> sites;
  std::vector<Point> points;
  std::vector<Trace::Track> tracks; ///< Those of one block of each kernel, without spans.

  std::size_t columns() const { return options.blocks * tracks.size(); }
};

Trace decode(const StampTable& table, std::span<const Stamp> buffer);

} // namespace tlc::runtime
