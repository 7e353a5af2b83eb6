// TVM's ways to spell branches, loops and exits, and TileLang's words for the shape of a launch.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/tilelang/TileLang.h"

namespace tlc::frontend::tilelang {
namespace {

Value extentsOfLaunch(Call& call, bool ofThreads) {
  call.context.requireKernel(call.name());
  const Launch& launch = *call.context.within.launch;
  Values extents = ofThreads ? Values(launch.threads.begin(), launch.threads.end()) : launch.grid;
  extents.resize(3, 1);
  return call.context.list(extents);
}

/// A loop of one iteration in each thread or block: `start` is its index, and `stop` whether it is in range.
Value bindThread(Call& call) {
  Context& context = call.context;
  // The name of the axis may stand in the place of `stop`.
  const bool hasStart = call.has("stop") && !call["stop"].is<std::string>();
  const std::size_t axis =
      call.choice(call["stop"].is<std::string>() ? "stop" : "thread",
                  {"threadIdx.x", "threadIdx.y", "threadIdx.z", "blockIdx.x", "blockIdx.y", "blockIdx.z"});
  const Value extent = extentsOfLaunch(call, axis < 3).as<Sequence>()->items[axis % 3];
  const Value start = hasStart ? call["start"] : 0,
              count = subtract(context, call[hasStart ? "stop" : "start"], start);
  if (!isNumber(count))
    fail("{} counts with integers, not with {}", call.name(), describe(count));
  if (integerOf(count) && integerOf(extent) && *integerOf(count) > *integerOf(extent))
    fail("{} asks for {} along this axis, but T.Kernel has {}", call.name(), *integerOf(count),
         *integerOf(extent));
  const Value index = call.callWord(axis < 3 ? "get_thread_binding" : "get_block_binding", {{"", axis % 3}});
  return context.make(Loop{
      Loop::Kind::Thread, add(context, index, start),
      areSameShape({count}, {extent}) ? Value(true) : applyBinary(context, Operator::Less, index, count)});
}

Value grid(Call& call) {
  if (call.rest.empty())
    fail("T.grid needs at least one extent");
  return call.context.make(
      Loop{.kind = Loop::Kind::Grid, .extents = toShape(call.context, call.context.tuple(call.rest))});
}

} // namespace

void addStatements(Library& library) {
  using enum Directive::Kind;
  library.addWord("If", "condition",
                  [](Call& call) { return call.context.make(Directive{If, call["condition"]}); });
  for (const auto& [names, kind] : {std::pair{"Then", Then},
                                    {"Else", Else},
                                    {"loop_break break_loop", Break},
                                    {"continue_loop", Continue},
                                    {"thread_return", LeaveKernel}})
    library.addWord(names, "", [kind](Call& call) {
      call.context.requireKernel(call.name());
      return call.context.make(Directive{kind});
    });
  library.add("tlc.", "language.block language.sblock language.ws_op tools.cuda.iket.range", "~",
              [](Call& call) { return call.context.make(Directive{Scope}); });

  library.addWord("thread_binding", "start stop? thread? ~annotations", bindThread);
  library.extend("tlc.language.Kernel", "is_cpu?", [](Call& call, const auto& launch) {
    if (call.flag("is_cpu"))
      fail("tlc compiles for GPUs; without one, the same kernel runs on the simulator");
    return launch(call);
  });
  library.addWord("grid", "*", grid);
  library.addWord("get_thread_extents", "", [](Call& call) { return extentsOfLaunch(call, true); });
  library.addWord("get_block_extents", "", [](Call& call) { return extentsOfLaunch(call, false); });
}

} // namespace tlc::frontend::tilelang
