// Turns each warpgroup's stamps into spans.
#include "runtime/trace/Stamps.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace tlc::runtime {
namespace {

using Column = std::vector<Stamp>;

Column columnOf(const StampTable& table, std::span<const Stamp> buffer, std::size_t column) {
  Column stamps;
  for (std::size_t at = column; at < buffer.size() && buffer[at].point != 0; at += table.columns()) {
    if (buffer[at].point > table.points.size())
      throw Error("the traced kernel has written over its stamps");
    stamps.push_back(buffer[at]);
  }
  return stamps;
}

/// Time begins at `clock`. Clocks have 32 bits, so only their differences count.
std::vector<Trace::Span> spansOf(const StampTable& table, const Column& stamps, std::uint32_t clock) {
  std::int64_t now = 0;
  constexpr std::int64_t kUnfinished = std::numeric_limits<std::int64_t>::max();
  struct Open {
    std::size_t span;
    int depth; ///< A stamp in fewer loops ends it.
  };
  std::vector<Trace::Span> spans;
  std::vector<Open> open;
  const auto begin = [&](int site, int depth) {
    open.push_back({spans.size(), depth});
    spans.push_back({site, now, kUnfinished});
  };

  for (const Stamp& stamp : stamps) {
    now += stamp.clock - std::exchange(clock, stamp.clock);
    const StampTable::Point& point = table.points[stamp.point - 1];
    // A new trip ends the one before it.
    for (const int depth = point.depth - (point.loop ? 1 : 0); !open.empty() && open.back().depth > depth;
         open.pop_back())
      spans[open.back().span].end = now;
    if (point.loop)
      begin(*point.loop, point.depth);
    if (point.site)
      begin(*point.site, std::numeric_limits<int>::max());
  }
  std::erase_if(spans, [](const Trace::Span& span) { return span.end == kUnfinished; });
  return spans;
}

/// The tracks from `first` to `last` of the table are one kernel's.
void addBlock(Trace& trace, const StampTable& table, std::span<const Stamp> buffer, int block,
              std::size_t first, std::size_t last) {
  std::vector<Column> columns;
  std::optional<std::uint32_t> origin;
  for (std::size_t index = first; index < last; ++index) {
    const Column& stamps = columns.emplace_back(columnOf(table, buffer, block * table.tracks.size() + index));
    if (stamps.empty()) // The grid has fewer blocks.
      return;
    if (!origin || static_cast<std::int32_t>(stamps.front().clock - *origin) < 0)
      origin = stamps.front().clock;
  }
  for (const Column& stamps : columns) {
    Trace::Track& track = trace.tracks.emplace_back(table.tracks[first++]);
    track.block = block;
    track.complete = table.points[stamps.back().point - 1].isLast;
    track.spans = spansOf(table, stamps, *origin);
  }
}

} // namespace

Trace decode(const StampTable& table, std::span<const Stamp> buffer) {
  Trace trace{.sites = table.sites};
  for (std::size_t first = 0, last = 0; first < table.tracks.size(); first = last) {
    while (last < table.tracks.size() && table.tracks[last].kernel == table.tracks[first].kernel)
      ++last;
    for (int block = 0; block < table.options.blocks; ++block)
      addBlock(trace, table, buffer, block, first, last);
  }
  if (const auto cut = std::ranges::count(trace.tracks, false, &Trace::Track::complete); cut > 0)
    trace.warnings.push_back(
        fmt::format("{} of {} tracks end early, after their {} stamps; allow more stamps to see the rest",
                    cut, trace.tracks.size(), table.options.stamps));
  return trace;
}

} // namespace tlc::runtime
