// The words for launches, threads and loops.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/library/Library.h"

namespace tlc::frontend {
namespace {

constexpr std::size_t kDimensions = 3;

/// The most blocks that every GPU with clusters can run as one.
constexpr std::int64_t kLargestCluster = 8;

std::vector<std::int64_t> clusterArgument(Call& call, std::size_t rank) {
  std::vector<std::int64_t> cluster;
  Integer total = 1;
  for (const Value count : toShape(call.context, call["cluster"])) {
    cluster.push_back(toConstant(call.context, count, "the size of a cluster"));
    total *= cluster.back();
    if (total < 1 || total > kLargestCluster)
      fail("a cluster has 1 to {} blocks", kLargestCluster);
    if (cluster.size() > rank && cluster.back() > 1)
      fail("the cluster has more dimensions than the grid's {}", rank);
  }
  cluster.resize(rank, 1);
  return cluster;
}

Value describeLaunch(Call& call) {
  Context& context = call.context;
  Launch launch{toShape(context, context.tuple(call.rest.empty() ? Values{1} : call.rest))};
  const Values threads = toShape(context, call.get("threads", 128));
  if (launch.grid.size() > kDimensions || threads.size() > kDimensions || threads.empty())
    fail("a grid, and a block of threads, have 1 to 3 dimensions");
  Integer total = 1;
  for (const Value count : threads) {
    launch.threads.push_back(toConstant(context, count, "the number of threads"));
    total *= launch.threads.back();
    if (total > limits::kThreads)
      exceedLimit("threads", limits::kThreads, "threads in a block");
  }
  if (total == 0)
    fail("a block needs at least one thread");
  if (call.has("cluster"))
    launch.cluster = clusterArgument(call, launch.grid.size());
  launch.startsEarly = call.flag("start_early", true);
  return context.make(std::move(launch));
}

std::size_t launchAxisArgument(Call& call) {
  call.context.requireKernel(call.name());
  const std::int64_t dimension = call.integer("dim");
  if (dimension < 0 || std::cmp_greater_equal(dimension, kDimensions))
    fail("{} must be 0, 1 or 2, not {}", call.describeArgument("dim"), dimension);
  return dimension;
}

Value threadBinding(Call& call) {
  Context& context = call.context;
  const std::size_t dimension = launchAxisArgument(call);
  const std::vector<std::int64_t>& threads = context.within.launch->threads;
  if (dimension >= threads.size())
    return 0;
  Value index = threadIndex(context);
  for (std::size_t inner = 0; inner < dimension; ++inner)
    index = floorDivide(context, index, threads[inner]);
  return dimension + 1 == threads.size() ? index : modulo(context, index, threads[dimension]);
}

Value blockBinding(Call& call) {
  const std::size_t dimension = launchAxisArgument(call);
  mlir::Block* body = call.context.within.kernel.getBody();
  return dimension < body->getNumArguments() ? Value(indexScalar(body->getArgument(dimension))) : 0;
}

std::int64_t cappedCount(Call& call, std::string_view parameter, std::int64_t least, std::int64_t otherwise) {
  return std::min<std::int64_t>(call.count(parameter, least, otherwise), INT32_MAX);
}

Value useSwizzle(Call& call) {
  call.context.requireKernel(call.name());
  const bool byColumns = call.choice("order", {"row", "column", "col"}) > 0;
  if (call.flag("enable", true)) {
    call.context.within.kernel.setPanel(cappedCount(call, "panel_size", 1, 1));
    call.context.within.kernel.setColumnPanels(byColumns);
  }
  return {};
}

Value parallel(Call& call) {
  if (call.rest.empty())
    fail("T.Parallel needs at least one extent");
  if (call.rest.size() > limits::kRank)
    exceedLimit("rank", limits::kRank, "dimensions");
  Loop loop{Loop::Kind::Parallel};
  for (const Value extent : call.rest)
    loop.extents.push_back(toSize(call.context, extent, "an extent of T.Parallel"));
  return call.context.make(std::move(loop));
}

Value persistent(Call& call) {
  Context& context = call.context;
  Loop loop{Loop::Kind::Persistent};
  loop.extents = toShape(context, call["domain"]);
  loop.start = toSize(context, call["index"], call.describeArgument("index"));
  loop.step = toSize(context, call["wave_size"], call.describeArgument("wave_size"));
  loop.groupSize = cappedCount(call, "group_size", 1, 8);
  loop.stages = cappedCount(call, "num_stages", 0, 0);
  if (loop.extents.empty() || integerOf(loop.step).value_or(1) < 1)
    fail("T.Persistent needs a domain of at least one dimension, and a wave of at least one block");
  return context.make(std::move(loop));
}

} // namespace

Scalar threadIndex(Context& context) {
  const mlir::Value thread = context.create<tile::ThreadIdOp>(context.builder.getIndexType());
  context.dependsOnThread[thread] = true;
  context.intervals[thread] = {0, tile::threadsAround(thread.getDefiningOp()) - 1};
  return indexScalar(thread);
}

Loop* makeRange(Call& call, Loop::Kind kind) {
  const auto bound = [&](Value value) { return toSize(call.context, value, "a bound of " + call.name()); };
  const bool hasStart = call.has("stop");
  const Loop loop{kind, bound(hasStart ? call["start"] : 0), bound(call[hasStart ? "stop" : "start"]),
                  bound(call.get("step", 1))};
  if (constantOf(loop.step) == 0)
    fail("the step of {} cannot be 0", call.name());
  return call.context.make(loop);
}

void addControl(Library& library) {
  library.addWord("Kernel", "* threads? cluster? start_early?", describeLaunch);
  library.addWord("use_swizzle", "panel_size order? enable?", useSwizzle);
  library.addWord("get_thread_binding", "dim?", threadBinding);
  library.addWord("get_block_binding", "dim?", blockBinding);
  library.addWord("Parallel", "*", parallel);
  library.addWord("Persistent", "domain wave_size index group_size? num_stages?", persistent);
  library.addWord("serial", "start stop? step?",
                  [](Call& call) { return makeRange(call, Loop::Kind::Serial); });
  library.addWord("unroll vectorized", "start stop? step?",
                  [](Call& call) { return makeRange(call, Loop::Kind::Unrolled); });
  library.addWord("Pipelined", "start stop? num_stages?", [](Call& call) {
    Loop* loop = makeRange(call, Loop::Kind::Serial);
    loop->stages = cappedCount(call, "num_stages", 0, 0);
    return loop;
  });
}

} // namespace tlc::frontend
