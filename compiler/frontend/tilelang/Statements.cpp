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
  if (integerOf(count) && integerOf(extent) && *integerOf(count) > *integerOf(extent))
    fail("{} asks for {} along this axis, but T.Kernel has {}", call.name(), *integerOf(count),
         *integerOf(extent));
  const Value index =
      call.evaluator.invoke(Library::get().findBuiltin(axis < 3 ? "tlc.language.get_thread_binding"
                                                                : "tlc.language.get_block_binding"),
                            {{"", axis % 3}});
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

/// Each operand is the first of four neighbours.
Value dp4a(Call& call) {
  Context& context = call.context;
  const auto at = [&](std::string_view parameter, std::int64_t position) {
    Region element = call.region(parameter);
    if (element.axes.empty() && position > 0)
      fail("{} must be a buffer, or the first of four of its elements", call.describeArgument(parameter));
    return element.axes.empty() ? element
                                : elementOf(context, element, {std::ssize(element.axes) - 1}, {position});
  };
  const mlir::Type wide = context.builder.getI32Type();
  for (const auto& [parameter, bits] : {std::pair{"A", 8}, {"B", 8}, {"C", 32}})
    if (!dtypeOf(*call.region(parameter).buffer).isSignlessInteger(bits))
      fail("{} must hold int{}", call.describeArgument(parameter), bits);
  Value total = load(context, at("C", 0));
  for (const std::int64_t position : {0, 1, 2, 3})
    total = add(context, total,
                multiply(context, cast(context, load(context, at("A", position)), wide),
                         cast(context, load(context, at("B", position)), wide)));
  store(context, at("C", 0), total);
  return {};
}

Value streamOf(Call& call) {
  if (call.context.notes.randomStream.is<None>())
    fail("{} needs a T.rng_init before it in the same kernel", call.name());
  return call.context.notes.randomStream;
}

void addRandomStreams(Library& library) {
  library.addWord("rng_init", "seed seq? off? generator?", [](Call& call) {
    call.context.requireKernel(call.name());
    call.choice("generator", {"curandStatePhilox4_32_10_t"});
    call.context.notes.randomStream =
        call.callWritten("streams", "Stream", {call["seed"], call["seq"], call.get("off", 0)});
    return Value();
  });
  library.addWord("rng_rand", "", [](Call& call) {
    return call.evaluator.invoke(call.evaluator.memberOf(streamOf(call), "word"), {});
  });
  library.addWord("rng_rand_float", "bit? dist?", [](Call& call) {
    const std::int64_t bits = call.integer("bit", 32);
    if (bits != 32 && bits != 64)
      fail("{} must be 32 or 64, not {}", call.describeArgument("bit"), bits);
    const char* method = call.choice("dist", {"uniform", "normal"}) == 0 ? "uniform" : "normal";
    return call.evaluator.invoke(call.evaluator.memberOf(streamOf(call), method), {{"", bits}});
  });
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
  library.addWord("dp4a", "A B C", dp4a);
  addRandomStreams(library);
}

} // namespace tlc::frontend::tilelang
