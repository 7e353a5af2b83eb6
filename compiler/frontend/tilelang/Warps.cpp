// A thread's place in its warp, and what lanes exchange.
#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/Threads.h"
#include "dialects/target/Target.h"

#include "mlir/IR/Matchers.h"

namespace tlc::frontend::tilelang {
namespace {

using Kind = tile::ShuffleKind;

constexpr std::int64_t kWidestWave = 64, kAllLanes = 0xffffffff;

mlir::Value toWord(Context& context, Value integer) {
  return cast(context, integer, context.builder.getIntegerType(32, /*isSigned=*/false)).value;
}

mlir::Value maskArgument(Call& call) { return toWord(call.context, call.get("mask", kAllLanes)); }

/// An integer without a dtype travels in one word where that is known to hold it.
Scalar sendable(Context& context, Value number) {
  if (!isNumber(number))
    fail("lanes exchange numbers, not {}", describe(number));
  number = read(context, number);
  const mlir::Type type = naturalType(context, number);
  if (!type.isIndex())
    return cast(context, number, type);
  const Interval range = intervalOf(context, number);
  const bool fits =
      range.lowest.value_or(INT64_MIN) >= INT32_MIN && range.highest.value_or(INT64_MAX) <= INT32_MAX;
  return cast(context, number, context.builder.getIntegerType(fits ? 32 : 64));
}

Scalar shuffle(Context& context, Kind kind, Value number, Value lane, std::int64_t width,
               Value mask = kAllLanes) {
  const Scalar sent = sendable(context, number);
  const mlir::Value operand = toWord(context, lane);
  const mlir::Value received =
      context.create<tile::ShuffleOp>(kind, sent.value, operand, toWord(context, mask), width);
  context.dependsOnThread[received] = true;
  return {received, sent.type};
}

Value shuffleWord(Call& call, Kind kind, std::string_view laneParameter) {
  requireLanes(call);
  const std::int64_t width = call.integer("width", kWarp);
  if (width < 1 || width > kWidestWave || !llvm::isPowerOf2_64(width))
    fail("{} must be a power of 2, up to a warp's size, not {}", call.describeArgument("width"), width);
  return shuffle(call.context, kind, call["value"], call[laneParameter], width, call.get("mask", kAllLanes));
}

Scalar match(Call& call, Scalar value) {
  Context& context = call.context;
  const mlir::Value lanes =
      context.create<tile::MatchOp>(context.builder.getI64Type(), value.value, maskArgument(call));
  context.dependsOnThread[lanes] = true;
  return {lanes, context.builder.getIntegerType(64, /*isSigned=*/false)};
}

Scalar ballot(Call& call, bool wanted = true) {
  Context& context = call.context;
  requireLanes(call);
  const Value truth = truthOf(context, call["predicate"]);
  return match(call, cast(context, wanted ? truth : applyUnary(context, Operator::Not, truth),
                          context.builder.getI1Type()));
}

Scalar lanesAlike(Call& call) {
  Context& context = call.context;
  requireLanes(call);
  Scalar value = sendable(context, call["value"]);
  const mlir::Type bits = context.builder.getIntegerType(widthOf(value.type));
  if (isFloat(value.type))
    value = {context.create<mlir::arith::BitcastOp>(bits, value.value), bits};
  value = cast(context, value, context.builder.getIntegerType(std::max(widthOf(bits), 32U)));
  return cast(context, match(call, value), context.builder.getIntegerType(32, /*isSigned=*/false));
}

/// The lanes that come here: a ballot before each branch around it finds those that take it.
Value activeLanes(Call& call) {
  Context& context = call.context;
  requireThreads(call);
  const mlir::OpBuilder::InsertionGuard place(context.builder);
  llvm::SmallVector<mlir::Block*> arms;
  for (mlir::Block* block = context.builder.getInsertionBlock(); block != context.within.kernel.getBody();
       block = block->getParentOp()->getBlock())
    arms.push_back(block);
  const std::int64_t threads = tile::threadsAround(context.within.kernel);
  if (waveSize(context) != kWarp || threads % kWarp != 0)
    fail("{} needs whole warps of {} lanes; pass the mask of the lanes that take part", call.name(), kWarp);
  const mlir::Type wide = context.builder.getIntegerType(64, /*isSigned=*/false);
  Value lanes = kAllLanes;
  for (mlir::Block* arm : llvm::reverse(arms)) {
    auto branch = llvm::dyn_cast<mlir::scf::IfOp>(arm->getParentOp());
    if (!branch) {
      if (!llvm::isa<mlir::scf::ForOp>(arm->getParentOp()) ||
          !llvm::all_of(arm->getParentOp()->getOperands(),
                        [](mlir::Value bound) { return mlir::matchPattern(bound, mlir::m_Constant()); }))
        fail("lanes may leave a loop of run-time length one by one, so {} cannot stand in it; compute the "
             "mask with T.ballot",
             call.name());
      continue;
    }
    context.builder.setInsertionPoint(branch);
    const Value takes = Scalar{branch.getCondition(), context.builder.getI1Type()};
    const Scalar vote =
        cast(context, arm == branch.thenBlock() ? takes : applyUnary(context, Operator::Not, takes),
             context.builder.getI1Type());
    const mlir::Value mask = toWord(context, lanes);
    const mlir::Value found = context.create<tile::MatchOp>(context.builder.getI64Type(), vote.value, mask);
    context.dependsOnThread[found] = true;
    lanes = Scalar{found, wide};
  }
  return cast(context, lanes, wide);
}

Value asInt32(Context& context, Value number) { return cast(context, number, context.builder.getI32Type()); }

Value sizeOfWarp(Call& call) {
  call.context.requireKernel(call.name());
  return toSize(call.context, call.get("warp_size", waveSize(call.context)),
                call.describeArgument("warp_size"));
}

void addPlaces(Library& library) {
  library.addWord("get_lane_idx", "warp_size?", [](Call& call) {
    const Value size = sizeOfWarp(call);
    return modulo(call.context, threadIndex(call.context), size);
  });
  library.addWord("get_warp_idx get_warp_idx_sync", "warp_size?", [](Call& call) {
    const Value size = sizeOfWarp(call);
    return floorDivide(call.context, threadIndex(call.context), size);
  });
  library.addWord("get_warp_group_idx", "warp_size? warps_per_group?", [](Call& call) {
    const Value size =
        multiply(call.context, sizeOfWarp(call), call.get("warps_per_group", kWarpgroup / kWarp));
    return floorDivide(call.context, threadIndex(call.context), size);
  });
  library.addWord("shuffle_elect", "thread_extent", [](Call& call) {
    Context& context = call.context;
    requireThreads(call);
    const std::int64_t extent = call.integer("thread_extent");
    const Value thread = threadIndex(context);
    return applyBinary(context, Operator::Equal, extent == 0 ? thread : modulo(context, thread, extent), 0);
  });
}

void addShuffles(Library& library) {
  library.addWord("shfl_sync", "value srcLane width? mask?",
                  [](Call& call) { return shuffleWord(call, Kind::From, "srcLane"); });
  library.addWord("tvm_warp_shuffle", "mask value warp_id width warp_size",
                  [](Call& call) { return shuffleWord(call, Kind::From, "warp_id"); });
  for (const Kind kind : {Kind::Up, Kind::Down, Kind::Xor}) {
    const std::string name = stringifyShuffleKind(kind).str();
    library.addWord("shfl_" + name, "value delta width? mask?",
                    [kind](Call& call) { return shuffleWord(call, kind, "delta"); });
    library.addWord("tvm_warp_shuffle_" + name, "mask value offset width warp_size",
                    [kind](Call& call) { return shuffleWord(call, kind, "offset"); });
  }
  library.addWord("sync_warp", "mask?", [](Call& call) {
    requireLanes(call);
    call.context.create<tile::WaveBarrierOp>(maskArgument(call));
    return Value();
  });
}

void addVotes(Library& library) {
  library.addWord("ballot ballot_sync", "predicate mask?", [](Call& call) { return ballot(call); });
  library.addWord("activemask tvm_warp_activemask", "", activeLanes);
  library.addWord("any_sync", "predicate mask?", [](Call& call) {
    return asInt32(call.context, applyBinary(call.context, Operator::NotEqual, ballot(call), 0));
  });
  library.addWord("all_sync", "predicate mask?", [](Call& call) {
    return asInt32(call.context, applyBinary(call.context, Operator::Equal, ballot(call, false), 0));
  });
  library.addWord("match_any_sync", "value mask?", lanesAlike);
  library.addWord("match_all_sync", "value mask?", [](Call& call) {
    Context& context = call.context;
    const Scalar alike = lanesAlike(call);
    return multiply(context, alike,
                    applyBinary(context, Operator::Equal, alike, Scalar{maskArgument(call), alike.type}));
  });
}

void addReductions(Library& library) {
  using Function = Value (*)(Context&, Value, Value);
  constexpr std::pair<const char*, Function> kReductions[] = {
      {"sum", add},
      {"max", maximum},
      {"min", minimum},
      {"bitand",
       [](Context& context, Value a, Value b) { return applyBinary(context, Operator::BitAnd, a, b); }},
      {"bitor",
       [](Context& context, Value a, Value b) { return applyBinary(context, Operator::BitOr, a, b); }},
  };
  for (const auto& [name, function] : kReductions)
    library.addWord(std::string("warp_reduce_") + name, "value", [function](Call& call) {
      requireLanes(call);
      return reduceLanes(call.context, call["value"], waveSize(call.context), 1,
                         [&](Value a, Value b) { return function(call.context, a, b); });
    });
}

} // namespace

std::int64_t waveSize(Context& context) { return findTarget(context.options.target)->waveSize; }

Value reduceLanes(Context& context, Value number, std::int64_t count, std::int64_t stride,
                  llvm::function_ref<Value(Value, Value)> combine) {
  Scalar result = sendable(context, number);
  for (std::int64_t distance = count / 2 * stride; distance >= stride; distance /= 2)
    result = cast(context, combine(result, shuffle(context, Kind::Xor, result, distance, waveSize(context))),
                  result.type);
  return result;
}

void addWarps(Library& library) {
  for (const auto addFamily : {addPlaces, addShuffles, addVotes, addReductions})
    addFamily(library);
}

} // namespace tlc::frontend::tilelang
