#include "passes/schedule/Predictions.h"

#include "passes/analysis/Place.h"
#include "passes/schedule/Labels.h"

#include <cmath>

using namespace mlir;

namespace tlc {
namespace {

/// A unit that is busy for less of the time does not bound the loop.
constexpr double kBusyShare = 0.75;
constexpr double kWorthTelling = 1.05;

struct Bound {
  StringRef name;
  StringRef remedy;
};

constexpr std::array<Bound, kUnits> kUnitBounds = {{
    {"the matrix units", "only a narrower type or fewer products would lift that"},
    {"arithmetic", "do less to each element, or move work out of the loop"},
    {"the special functions", "take fewer exponentials and divisions"},
    {"shared memory", "use wider tiles, or an operand in registers"},
    {"loads", "only larger tiles, or larger clusters where neighbours load the same, would lift that"},
}};
constexpr Bound kLoadLatency = {"the latency of its loads",
                                "use more stages, or smaller tiles so that more fit"};
constexpr Bound kDependences = {
    "its own dependences",
    "more threads, or tiles so small that two blocks fit, would fill the gaps that --html draws"};

int64_t whole(double cycles) { return std::llround(cycles); }

void explainMoves(const LoopGraph& graph, const Schedule& schedule) {
  bool hasLateWork = false;
  for (auto [index, node] : llvm::enumerate(graph.nodes)) {
    const bool isLate = schedule.late[index];
    if (node.kind == Node::Kind::Product && isLate)
      emitRemark(node.op->getLoc()) << "runs behind the next iteration's work";
    else if (node.kind == Node::Kind::Product && node.mayOutliveTrip && schedule.late.any())
      emitRemark(node.op->getLoc()) << "runs on into the next iteration";
    else if (node.kind == Node::Kind::Work && isLate && !std::exchange(hasLateWork, true))
      emitRemark(node.op->getLoc()) << "runs one iteration late, with all that depends on it";
  }
  for (auto [index, buffer] : llvm::enumerate(graph.buffers))
    if (schedule.versions[index])
      emitRemark(buffer.root.getLoc()) << "`" << Place(buffer.root).name() << "` has two versions, for "
                                       << buffer.registers << " more registers";
}

DictionaryAttr timelineOf(OpBuilder builder, const LoopGraph& graph, const Choice& choice, StringRef bound) {
  const auto number = [&](StringRef name, double value) {
    return builder.getNamedAttr(name, builder.getI64IntegerAttr(whole(value)));
  };
  SmallVector<Attribute> spans;
  for (const Span& span : choice.prediction.spans) {
    const Node& node = graph.nodes[span.node];
    const std::string track = node.kind == Node::Kind::Product ? "matrix"
                              : node.kind == Node::Kind::Wait  ? "loads"
                                                               : "warpgroup " + std::to_string(span.group);
    if (whole(span.end) > whole(std::max(span.begin, 0.0)))
      spans.push_back(
          builder.getDictionaryAttr({builder.getNamedAttr("track", builder.getStringAttr(track)),
                                     builder.getNamedAttr("at", LocationAttr(node.op->getLoc())),
                                     number("begin", std::max(span.begin, 0.0)), number("end", span.end)}));
  }
  return builder.getDictionaryAttr({number("cycles", choice.prediction.cycles),
                                    number("steps", choice.schedule.versions.any() ? 2 : 1),
                                    builder.getNamedAttr("bound", builder.getStringAttr(bound)),
                                    builder.getNamedAttr("spans", builder.getArrayAttr(spans))});
}

} // namespace

void explainSchedule(scf::ForOp loop, const LoopGraph& graph, const Choice& choice, int64_t registers,
                     bool mayPeel) {
  const double cycles = choice.prediction.cycles;
  const Units loads = loadsOf(graph);
  const auto* busiest = llvm::max_element(loads);
  const Bound& unit = kUnitBounds[busiest - loads.begin()];
  const Bound& bound = *busiest >= kBusyShare * cycles                                     ? unit
                       : replay(graph, choice.schedule, 1).cycles * kWorthTelling < cycles ? kLoadLatency
                                                                                           : kDependences;
  emitRemark(loop.getLoc()) << "takes about " << whole(cycles) << " cycles a step, " << whole(*busiest)
                            << " of them for " << unit.name << "; it is bound by " << bound.name << ": "
                            << bound.remedy;
  if (const Prediction unlimited =
          &bound == &unit ? Prediction() : findSchedule(graph, kAnyRegisters, mayPeel).prediction;
      unlimited.registers > registers && unlimited.cycles * kWorthTelling < cycles)
    emitRemark(loop.getLoc()) << "overlap declined: a step could take " << whole(unlimited.cycles)
                              << " cycles, but its fragments would need " << unlimited.registers
                              << " registers a thread, and " << registers
                              << " are free; use smaller tiles or more threads";
  explainMoves(graph, choice.schedule);
  loop->setAttr(label::kTimeline, timelineOf(OpBuilder(loop), graph, choice, bound.name));
}

double predictCycles(Operation* op, const Target& target) {
  if (auto timeline = op->getAttrOfType<DictionaryAttr>(label::kTimeline))
    return tripsOf(op) * static_cast<double>(timeline.getAs<IntegerAttr>("cycles").getInt());
  if (isa<scf::SCFDialect>(op->getDialect()) || isa<tile::KernelOp, tile::RoleOp, tile::GroupOp>(op)) {
    double cycles = 0;
    for (Region& region : op->getRegions())
      for (Operation& inner : region.getOps())
        cycles += tripsOf(op) * predictCycles(&inner, target);
    return cycles;
  }
  const Cost cost = isMemoryEffectFree(op) ? Cost() : costOf(op, target);
  return std::max(cost.duration(), *llvm::max_element(cost.load) * static_cast<double>(groupsAround(op)));
}

} // namespace tlc
