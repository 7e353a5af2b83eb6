// Barriers in shared memory, which count arrivals and bytes through phases.
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/tilelang/Threads.h"

namespace tlc::frontend::tilelang {
namespace {

constexpr std::int64_t kMostArrivals = (1 << 20) - 1;

/// A program indexes an array of them as it does a buffer, so the front end sees it as one.
Value newMbarriers(Call& call) {
  Context& context = call.context;
  requireThreads(call);
  llvm::SmallVector<std::int64_t> arrivals;
  for (const Value count : oneOrSeveral(call["arrive_count"])) {
    arrivals.push_back(toConstant(context, count, call.describeArgument("arrive_count")));
    if (arrivals.back() < 1 || arrivals.back() > kMostArrivals)
      fail("an mbarrier counts 1 to {} arrivals, not {}", kMostArrivals, arrivals.back());
  }
  if (arrivals.empty())
    fail("{} needs at least one count", call.name());
  const mlir::Value array = context.create<tile::MbarriersOp>(context.builder.getType<tile::MbarriersType>(),
                                                              "mbarrier", arrivals, nullptr);
  const auto type = context.builder.getType<tile::BufferType>(
      llvm::ArrayRef<std::int64_t>(std::ssize(arrivals)), context.builder.getI64Type(), tile::Space::Shared);
  auto disguise = context.create<mlir::UnrealizedConversionCastOp>(type, array);
  context.notes.finishers.emplace_back([&context, disguise] {
    for (mlir::Operation* user : disguise->getUsers())
      if (!llvm::isa<tile::LoadOp>(user) || !user->use_empty())
        context.reject(user,
                       "an mbarrier has no value to read or write; threads can only arrive and wait at it");
  });
  return context.make(Buffer{disguise.getResult(0), "", {std::ssize(arrivals)}});
}

mlir::Value integerArgument(Call& call, std::string_view parameter) {
  const Value number = call[parameter];
  if (!isNumber(number))
    fail("{} must be an integer, not {}", call.describeArgument(parameter), describe(number));
  return cast(call.context, number, call.context.builder.getIndexType()).value;
}

Value arrive(Call& call, std::string_view parameter, bool afterCopies) {
  const auto [array, index] = mbarrierArgument(call, parameter);
  const mlir::Value rank = call.has("cta_id") ? rankArgument(call, "cta_id") : nullptr;
  call.context.create<tile::MbarrierArriveOp>(array, index, afterCopies, false, rank);
  return {};
}

Value expect(Call& call) {
  const auto [array, index] = mbarrierArgument(call, "mbarrier");
  call.context.create<tile::MbarrierExpectOp>(array, index, integerArgument(call, "tx"));
  return {};
}

} // namespace

Mbarrier mbarrierArgument(Call& call, std::string_view parameter) {
  Context& context = call.context;
  requireThreads(call);
  const Region region = call.region(parameter);
  auto disguise = region.buffer->handle.getDefiningOp<mlir::UnrealizedConversionCastOp>();
  if (!disguise)
    fail("{} must come from T.alloc_barrier, but it is {}", call.describeArgument(parameter),
         describeBuffer(*region.buffer));
  auto array = disguise.getOperand(0).getDefiningOp<tile::MbarriersOp>();
  if (!region.buffer->name.empty())
    array.setName(region.buffer->name);
  const std::int64_t count = std::ssize(array.getArrivals());
  if (integerOf(region.axes.front().extent) != 1)
    fail("{} must be one mbarrier, but '{}' has {}; index it", call.describeArgument(parameter),
         array.getName().str(), count);
  if (const auto index = constantOf(region.axes.front().offset); index && (*index < 0 || *index >= count))
    fail("'{}' has {} mbarriers, so there is none at index {}", array.getName().str(), count, *index);
  return {array, offsetsOf(context, region).front()};
}

void addMbarriers(Library& library) {
  library.addWord("alloc_barrier alloc_cluster_barrier", "arrive_count", newMbarriers);
  library.addWord("barrier_arrive mbarrier_arrive ptx_arrive_cluster_barrier", "mbarrier cta_id?",
                  [](Call& call) { return arrive(call, "mbarrier", /*afterCopies=*/false); });
  library.addWord("cp_async_barrier_noinc", "barrier",
                  [](Call& call) { return arrive(call, "barrier", /*afterCopies=*/true); });
  library.addWord("mbarrier_expect_tx", "mbarrier tx", expect);
  library.addWord("mbarrier_arrive_expect_tx", "mbarrier tx", [](Call& call) {
    expect(call);
    return arrive(call, "mbarrier", /*afterCopies=*/false);
  });
  library.addWord("barrier_wait mbarrier_wait_parity", "mbarrier parity", [](Call& call) {
    const auto [array, index] = mbarrierArgument(call, "mbarrier");
    call.context.create<tile::MbarrierWaitOp>(array, index, integerArgument(call, "parity"));
    return Value();
  });
}

} // namespace tlc::frontend::tilelang
