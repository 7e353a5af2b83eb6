// Copies that start in the background, and that their user waits for.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Matching.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/Threads.h"

namespace tlc::frontend::tilelang {
namespace {

using tile::Space;

constexpr std::int64_t kFewestBytes = 4, kMostBytes = 16;

void requireLoad(Call& call, const Region& source, const Region& destination) {
  if (spaceOf(*source.buffer) != Space::Global || spaceOf(*destination.buffer) != Space::Shared)
    fail("{} loads from a tensor into shared memory, not from {} into {}; use T.copy", call.name(),
         describeBuffer(*source.buffer), describeBuffer(*destination.buffer));
}

void startByHand(tile::CopyOp copy, tile::CopyKind kind) {
  copy.setKind(kind);
  copy->setAttr(tile::kByHandAttribute, mlir::UnitAttr::get(copy.getContext()));
}

Value copyByTma(Call& call) {
  Context& context = call.context;
  requireThreads(call);
  const Region source = call.region("src"), destination = call.region("dst");
  // The compiler waits for a store only where something needs its source again.
  if (spaceOf(*source.buffer) == Space::Shared && spaceOf(*destination.buffer) == Space::Global) {
    copyRegion(context, source, destination);
    return {};
  }
  requireLoad(call, source, destination);
  if (!call.has("barrier"))
    fail("a load by {} needs the 'barrier' at which it is waited for", call.name());
  const auto [array, index] = mbarrierArgument(call, "barrier");
  const Match match = matchRegions(context, source, destination);
  if (match.sourceAxes.empty())
    fail("{} needs the size of its tile; give a slice on one side", call.name());

  const std::int64_t blocks = call.has("cluster_mask") ? ranksArgument(call, "cluster_mask") : 0;
  const mlir::OpBuilder::InsertionGuard place(context.builder);
  if (call.has("leader_scope_threads")) {
    const Value within = modulo(context, threadIndex(context), call.integer("leader_scope_threads"));
    enterGuard(context, applyBinary(context, Operator::Equal, within, 0));
  }
  const mlir::Value from = sliceOf(context, match.source, match.sourceAxes);
  const mlir::Value to = sliceOf(context, match.destination, match.destinationAxes);
  context.builder.setInsertionPointToStart(
      &context.create<tile::MbarrierLoadOp>(array, index, blocks).getBodyRegion().emplaceBlock());
  startByHand(context.create<tile::CopyOp>(from, to), tile::CopyKind::Bulk);
  return {};
}

Value copyTileAsynchronously(Call& call) {
  Context& context = call.context;
  requireThreads(call);
  const Region source = call.region("src"), destination = call.region("dst");
  requireLoad(call, source, destination);
  const std::int64_t before = context.operationCount();
  copyRegion(context, source, destination);
  // A copy that became a loop is finished before the wait, which cannot tell the difference.
  if (context.operationCount() > before)
    if (auto copy = llvm::dyn_cast<tile::CopyOp>(*std::prev(context.builder.getInsertionPoint())))
      startByHand(copy, tile::CopyKind::Async);
  context.create<tile::CommitOp>();
  return {};
}

Region runFrom(Context& context, Region element, std::int64_t skipped, std::int64_t count) {
  Region::Axis& row = element.axes.back();
  row = {add(context, row.offset, skipped), count, false};
  return element;
}

Value copyVector(Call& call) {
  Context& context = call.context;
  context.requireKernel(call.name());
  const Region source = elementAt(call["src_access_ptr"], call.describeArgument("src_access_ptr"));
  const Region destination = elementAt(call["dst_access_ptr"], call.describeArgument("dst_access_ptr"));
  requireLoad(call, source, destination);
  const mlir::Type type = dtypeOf(*source.buffer);
  if (type != dtypeOf(*destination.buffer) || tile::isPacked(type) || source.axes.empty() ||
      destination.axes.empty())
    fail("{} moves whole bytes between rows of one dtype, not from {} to {}; use T.view", call.name(),
         typeName(type), typeName(dtypeOf(*destination.buffer)));
  const std::int64_t bytes = std::max(widthOf(type) / 8, 1U), count = call.count("num_elems", 1);
  const Scalar wanted =
      cast(context, truthOf(context, call.get("predicate", true)), context.builder.getI1Type());
  const std::int64_t width = std::gcd(count, kMostBytes / bytes);
  const Axes from{std::ssize(source.axes) - 1}, to{std::ssize(destination.axes) - 1};
  for (std::int64_t done = 0; done < count; done += width) {
    const Region part = runFrom(context, source, done, width),
                 place = runFrom(context, destination, done, width);
    if (width * bytes >= kFewestBytes) {
      const mlir::Value first = sliceOf(context, part, from);
      context.create<tile::AsyncVectorOp>(first, sliceOf(context, place, to), wanted.value);
      continue;
    }
    for (std::int64_t i = 0; i < width; ++i) {
      const auto element = [&] { return Value(load(context, elementOf(context, part, from, {i}))); };
      store(context, elementOf(context, place, to, {i}),
            choose(context, wanted, element, [&] { return Value(cast(context, 0, type)); }));
    }
  }
  return {};
}

} // namespace

void addCopiesByHand(Library& library) {
  library.addWord("tma_copy",
                  "src dst barrier? cluster_mask? leader_scope_threads? ~eviction_policy ~annotations",
                  copyByTma);
  library.addWord("async_copy", "src dst ~coalesced_width ~annotations ~loop_layout", copyTileAsynchronously);
  library.addWord("ptx_cp_async", "dst_access_ptr src_access_ptr num_elems predicate?", copyVector);
  library.addWord("ptx_commit_group", "", [](Call& call) {
    requireThreads(call);
    call.context.create<tile::CommitOp>();
    return Value();
  });
  library.addWord("ptx_wait_group", "num", [](Call& call) {
    requireThreads(call);
    call.context.create<tile::WaitOp>(tile::Queue::AsyncCopy, call.count("num", 0), mlir::ValueRange());
    return Value();
  });
}

} // namespace tlc::frontend::tilelang
