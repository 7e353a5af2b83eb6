// Turns the attributes of loops and programs into plain data.
#include "compiler/DescribeTiming.h"

#include "passes/schedule/Labels.h"

#include "passes/lower/StampLines.h"

namespace tlc::compiler {
namespace {

/// A dictionary's entries, as plain values.
class Record {
public:
  Record(mlir::Attribute fields, const SourceLines& lines)
      : fields_(mlir::cast<mlir::DictionaryAttr>(fields)), lines_(lines) {}

  bool has(llvm::StringRef name) const { return fields_.contains(name); }
  std::string text(llvm::StringRef name) const { return fields_.getAs<mlir::StringAttr>(name).str(); }
  std::int64_t number(llvm::StringRef name) const { return fields_.getAs<mlir::IntegerAttr>(name).getInt(); }
  int count(llvm::StringRef name) const { return static_cast<int>(number(name)); }
  mlir::ArrayAttr list(llvm::StringRef name) const { return fields_.getAs<mlir::ArrayAttr>(name); }
  SourceLocation place(llvm::StringRef name) const {
    return lines_.locate(fields_.getAs<mlir::LocationAttr>(name));
  }

private:
  mlir::DictionaryAttr fields_;
  const SourceLines& lines_;
};

Trace::Site loopSite(const Record& point) {
  Trace::Site site{.kind = "loop", .location = point.place("loop")};
  if (point.has("cycles")) {
    site.steps = point.count("steps");
    site.predictedCycles = point.number("cycles");
  }
  return site;
}

} // namespace

std::vector<LoopSchedule> describeSchedules(tile::ProgramOp program, const SourceLines& lines) {
  std::vector<LoopSchedule> schedules;
  // Roles and the arms of a branch repeat a loop.
  llvm::DenseSet<std::pair<mlir::Attribute, mlir::Attribute>> seen;
  program.walk<mlir::WalkOrder::PreOrder>([&](mlir::scf::ForOp loop) {
    const mlir::Attribute attribute = loop->getAttr(label::kTimeline);
    if (!attribute || !seen.insert({loop.getLoc(), attribute}).second)
      return;
    const Record timeline(attribute, lines);
    schedules.push_back({.location = lines.locate(loop.getLoc()),
                         .cycles = timeline.number("cycles"),
                         .steps = timeline.count("steps"),
                         .bound = timeline.text("bound")});
    for (const mlir::Attribute fields : timeline.list("spans")) {
      const Record span(fields, lines);
      schedules.back().spans.push_back(
          {span.text("track"), span.place("at"), span.number("begin"), span.number("end")});
    }
  });
  return schedules;
}

runtime::StampTable describeStamps(tile::ProgramOp program, const TraceOptions& options,
                                   llvm::ArrayRef<Launch> launches, const SourceLines& lines) {
  runtime::StampTable table{.options = options};
  const auto addSite = [&](Trace::Site site) {
    table.sites.push_back(std::move(site));
    return static_cast<int>(table.sites.size()) - 1;
  };
  for (const mlir::Attribute fields : program->getAttrOfType<mlir::ArrayAttr>(kStampPointsAttribute)) {
    const Record point(fields, lines);
    table.points.push_back({.depth = point.count("depth"), .isLast = point.has("last")});
    if (point.has("loop"))
      table.points.back().loop = addSite(loopSite(point));
    if (point.has("at"))
      table.points.back().site = addSite({.kind = point.text("kind"), .location = point.place("at")});
  }
  for (const mlir::Attribute fields : program->getAttrOfType<mlir::ArrayAttr>(kStampTracksAttribute)) {
    const Record track(fields, lines);
    table.tracks.push_back({.kernel = launches[track.count("kernel")].entry,
                            .role = track.text("role"),
                            .warpgroup = track.count("warpgroup")});
  }
  return table;
}

} // namespace tlc::compiler
