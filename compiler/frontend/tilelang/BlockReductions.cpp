// Reductions of one value from each thread that reach across warps, and so go through shared memory.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/tilelang/Threads.h"

#include <numeric>
#include <set>

namespace tlc::frontend::tilelang {
namespace {

/// The value that one thread has for an integer, if its index alone decides that.
mlir::Attribute valueIn(std::int64_t thread, mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  if (llvm::isa_and_present<tile::ThreadIdOp>(op))
    return mlir::IntegerAttr::get(value.getType(), thread);
  llvm::SmallVector<mlir::OpFoldResult> results;
  if (!op || op->getNumRegions() > 0 || !mlir::isPure(op) ||
      mlir::failed(
          op->fold(llvm::map_to_vector(op->getOperands(),
                                       [&](mlir::Value operand) { return valueIn(thread, operand); }),
                   results)) ||
      results.size() != 1)
    return nullptr;
  const auto same = llvm::dyn_cast<mlir::Value>(results[0]);
  return same ? valueIn(thread, same) : llvm::cast<mlir::Attribute>(results[0]);
}

/// How many threads differ in just these indices, and how far apart they lie.
std::pair<std::int64_t, std::int64_t> spanOfIndices(Call& call, llvm::ArrayRef<Value> indices) {
  std::set<std::vector<const void*>> seen;
  std::int64_t stride = 0;
  for (const std::int64_t thread : llvm::seq(tile::threadsAround(call.context.within.kernel))) {
    std::vector<const void*> point;
    for (const Value index : indices)
      if (const auto* scalar = index.as<Scalar>();
          scalar && !point.emplace_back(valueIn(thread, scalar->value).getAsOpaquePointer()))
        fail("the last arguments of {} must be indices of the thread, as T.get_thread_binding gives them",
             call.name());
    seen.insert(point);
    stride += seen.size() == 1 ? 1 : 0;
  }
  return {std::ssize(seen), stride};
}

/// The arguments are a count of 1, the value, a condition, the element for the result, and the thread's
/// indices that it runs over.
Value reduceThreads(Call& call) {
  Context& context = call.context;
  requireThreads(call);
  const auto* reducer = context.notes.threadReducer.as<Sequence>();
  if (!reducer || reducer->items.size() != 2)
    fail("{} must stand inside 'with T.attr(T.comm_reducer(...), \"reduce_scope\", ...):'", call.name());
  if (call.rest.size() < 5 || constantOf(call.rest[0]) != 1)
    fail("{} takes 1, a value, a condition, an element for the result, and indices of the thread",
         call.name());
  const Region result = elementAt(call.rest[3], "the result of " + call.name());
  const mlir::Type type = dtypeOf(*result.buffer);
  const auto combine = [&](Value a, Value b) {
    return call.evaluator.invoke(reducer->items[0], {{{}, a}, {{}, b}});
  };
  Value value = choose(
      context, truthOf(context, call.rest[2]), [&] { return Value(cast(context, call.rest[1], type)); },
      [&] { return Value(cast(context, reducer->items[1], type)); });

  const auto [count, stride] = spanOfIndices(call, llvm::ArrayRef(call.rest).drop_front(4));
  const std::int64_t threads = tile::threadsAround(context.within.kernel), wave = waveSize(context);
  const std::int64_t lanes = wave % stride == 0 && threads % wave == 0 ? std::gcd(count, wave / stride) : 1;
  value = reduceLanes(context, value, lanes, stride, combine);
  if (count > lanes) {
    Buffer* parts = allocate(context, {threads}, type, tile::Space::Shared);
    nameBuffer(*parts, "parts");
    const Value thread = threadIndex(context);
    store(context, *select(context, parts, thread), value);
    const Value first =
        add(context, multiply(context, floorDivide(context, thread, count * stride), count * stride),
            modulo(context, thread, stride));
    const auto partOf = [&](std::int64_t other) {
      return load(context, *select(context, parts, add(context, first, other * stride)));
    };
    value = partOf(0);
    for (std::int64_t other = lanes; other < count; other += lanes)
      value = cast(context, combine(value, partOf(other)), type);
  }
  store(context, result, value);
  return {};
}

/// A barrier that also counts the threads whose predicate is `wanted`.
Value countThreads(Call& call, bool wanted) {
  Context& context = call.context;
  requireThreads(call);
  const mlir::Type type = context.builder.getI32Type();
  Buffer* total = allocate(context, {1}, type, tile::Space::Shared);
  nameBuffer(*total, "count");
  const Region element = *select(context, total, 0);
  const Value truth = truthOf(context, call["predicate"]);
  store(context, element, 0);
  const mlir::Value vote =
      cast(context, wanted ? truth : applyUnary(context, Operator::Not, truth), type).value;
  context.create<tile::AtomicOp>(type, tile::AtomicKind::Add, tile::MemoryOrder::Relaxed, vote, total->handle,
                                 offsetsOf(context, element));
  context.create<tile::BarrierOp>();
  return Scalar{load(context, element).value, type};
}

} // namespace

void addBlockReductions(Library& library) {
  library.addWord("syncthreads_count", "predicate", [](Call& call) { return countThreads(call, true); });
  library.addWord("syncthreads_or", "predicate", [](Call& call) {
    return cast(call.context, applyBinary(call.context, Operator::NotEqual, countThreads(call, true), 0),
                call.context.builder.getI32Type());
  });
  library.addWord("syncthreads_and", "predicate", [](Call& call) {
    return cast(call.context, applyBinary(call.context, Operator::Equal, countThreads(call, false), 0),
                call.context.builder.getI32Type());
  });
  library.addWord("comm_reducer", "combiner identity", [](Call& call) {
    const auto* identities = call["identity"].as<Sequence>();
    if (!identities || identities->items.size() != 1)
      fail("{} must be a list of one number", call.describeArgument("identity"));
    return call.context.tuple({call["combiner"], identities->items.front()});
  });
  // Any other attribute only steers TVM.
  library.addWord("attr", "node attr_key value@", [](Call& call) {
    if (call.text("attr_key") == "reduce_scope")
      call.context.notes.threadReducer = call["node"];
    return call.context.make(Directive{Directive::Kind::Scope});
  });
  library.addWord("tvm_thread_allreduce", "* dtype?", reduceThreads);
}

} // namespace tlc::frontend::tilelang
