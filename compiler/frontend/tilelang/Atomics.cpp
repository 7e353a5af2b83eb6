// Atomic loads and stores, and additions of a few neighbours.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Loops.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/Threads.h"

namespace tlc::frontend::tilelang {
namespace {

using tile::AtomicKind;
using tile::MemoryOrder;

Value loadAtomically(Call& call) {
  constexpr std::array kOrders{MemoryOrder::SeqCst, MemoryOrder::Relaxed, MemoryOrder::Acquire,
                               MemoryOrder::Acquire};
  const MemoryOrder order =
      kOrders[call.choice("memory_order", {"seq_cst", "relaxed", "acquire", "consume"})];
  return updateAtomically(call, AtomicKind::Load, order, elementAt(call["src"], call.describeArgument("src")),
                          0);
}

Value storeAtomically(Call& call) {
  constexpr std::array kOrders{MemoryOrder::SeqCst, MemoryOrder::Relaxed, MemoryOrder::Release};
  const MemoryOrder order = kOrders[call.choice("memory_order", {"seq_cst", "relaxed", "release"})];
  updateAtomically(call, AtomicKind::Exchange, order, elementAt(call["dst"], call.describeArgument("dst")),
                   call["src"]);
  return {};
}

/// The passes give such a loop one instruction, where the target has it and the place is aligned.
Value addNeighbours(Call& call, std::int64_t count) {
  Context& context = call.context;
  context.requireKernel(call.name());
  if (call.flag("return_prev"))
    fail("tlc has no vectors for {} to return; use T.atomic_add for each element", call.name());
  const Region destination = elementAt(call["dst"], call.describeArgument("dst"));
  const Region source = elementAt(call["value"], call.describeArgument("value"));
  if (destination.axes.empty() || source.axes.empty())
    fail("{} adds {} neighbours of a row to those of another", call.name(), count);
  const OpenBlock open(context, "loop");
  const SerialLoop loop = enterSerial(context, 0, count, 1);
  loop.op->setAttr(tile::kUnrollAttribute, context.builder.getUnitAttr());
  const auto neighbourOf = [&](const Region& first) {
    return elementOf(context, first, {std::ssize(first.axes) - 1}, loop.indices);
  };
  const Scalar addend = load(context, neighbourOf(source));
  updateAtomically(call, AtomicKind::Add, MemoryOrder::Relaxed, neighbourOf(destination), addend);
  return {};
}

} // namespace

void addAtomics(Library& library) {
  library.addWord("atomic_load", "src memory_order?", loadAtomically);
  library.addWord("atomic_store", "dst src memory_order?", storeAtomically);
  for (const std::int64_t count : {2, 4})
    library.addWord(fmt::format("atomic_addx{}", count), "dst value return_prev?",
                    [count](Call& call) { return addNeighbours(call, count); });
}

} // namespace tlc::frontend::tilelang
