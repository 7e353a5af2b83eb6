// The words for atomics, barriers and debugging.
#include "compiler/frontend/ir/Fractions.h"
#include "compiler/frontend/ir/Overlap.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/values/Text.h"

namespace tlc::frontend {
namespace {

bool worksOnBits(tile::AtomicKind kind) {
  return kind >= tile::AtomicKind::AndBits && kind <= tile::AtomicKind::XorBits;
}

void checkAtomic(Call& call, tile::AtomicKind kind, const Buffer& buffer) {
  call.context.requireKernel(call.name());
  const mlir::Type type = dtypeOf(buffer);
  if (spaceOf(buffer) != tile::Space::Global && spaceOf(buffer) != tile::Space::Shared)
    fail("{} updates a tensor or a shared buffer, not {}", call.name(), describeBuffer(buffer));
  if (widthOf(type) < (isFloat(type) ? 16 : 32))
    fail("{} takes floats of at least 16 bits, and integers of 32 or 64 bits, but {} holds {}", call.name(),
         describeBuffer(buffer), typeName(type));
  if (worksOnBits(kind) && isFloat(type))
    fail("{} takes integers, but {} holds {}", call.name(), describeBuffer(buffer), typeName(type));
}

tile::MemoryOrder orderArgument(Call& call) {
  return static_cast<tile::MemoryOrder>(
      call.choice("memory_order", {"relaxed", "acquire", "release", "acq_rel", "seq_cst"}));
}

Value swap(Call& call, tile::AtomicKind kind) {
  const Region element = call.region("dst");
  if (!isElement(element))
    fail("{} takes one element, not a tile", call.name());
  return updateAtomically(call, kind, orderArgument(call), element, call["value"], call["expected"]);
}

Value atomic(Call& call, tile::AtomicKind kind) {
  Context& context = call.context;
  const Region destination = call.region("dst");
  checkAtomic(call, kind, *destination.buffer);
  const auto update = [&, order = orderArgument(call)](const Region& element, Value number) {
    return updateAtomically(call, kind, order, element, number);
  };

  const Value value = call["value"];
  if (isElement(destination) && isNumber(value)) {
    const Scalar previous = update(destination, value);
    return call.flag("return_prev") ? previous : Value();
  }
  if (call.flag("return_prev"))
    fail("'return_prev' needs one element, not a tile");
  // Beside a tile, `A[i, j]` is a corner. A name stands for its value.
  const auto* scalar = value.as<Scalar>();
  if (isNumber(value) && !(scalar && scalar->origin && !scalar->isNamed && !scalar->origin->axes.empty()))
    forEachElement(context, destination, [&](const Region& element) {
      withinSlice(context, destination, element, [&] { update(element, value); });
    });
  else
    transfer(context, matchRegions(context, call.region("value"), destination), update);
  return {};
}

/// One line of output, as a printf format and its values.
class Line {
public:
  explicit Line(Context& context) : context_(context) {}

  Line& text(llvm::StringRef words) {
    for (const char c : words)
      format_ += c == '%' ? "%%" : c == '\0' ? " " : std::string{c};
    return *this;
  }

  Line& number(Value value) {
    mlir::Builder& builder = context_.builder;
    const mlir::Type type = fractionOf(value) ? builder.getF64Type() : naturalType(context_, value);
    format_ += !isFloat(type) ? (isUnsigned(type) ? "%llu" : "%lld") : type.isF64() ? "%.17g" : "%g";
    values_.push_back(
        cast(context_, value, isFloat(type) ? mlir::Type(builder.getF64Type()) : builder.getI64Type()).value);
    return *this;
  }

  void print() { context_.create<tile::PrintOp>(format_ + "\n", values_); }

private:
  Context& context_;
  std::string format_;
  llvm::SmallVector<mlir::Value> values_;
};

Value print(Call& call) {
  Context& context = call.context;
  context.requireKernel(call.name());
  const Value subject = call["obj"];
  const std::string message = call.text("msg");
  Line start(context);
  start.text(message).text(message.empty() || subject.is<None>() ? "" : " ");
  if (isNumber(subject)) {
    start.number(subject).print();
  } else if (!isTile(subject)) {
    start.text(subject.is<None>() ? "" : toText(context, subject)).print();
  } else {
    forEachElement(context, call.region("obj"), [&](const Region& element) {
      Line line = start;
      line.text(element.buffer->name).text("[");
      for (const auto [position, axis] : llvm::enumerate(element.axes))
        line.text(position > 0 ? ", " : "").number(axis.offset);
      line.text("] = ").number(load(context, element)).print();
    });
  }
  return {};
}

} // namespace

Scalar updateAtomically(Call& call, tile::AtomicKind kind, tile::MemoryOrder order, const Region& element,
                        Value number, Value expected) {
  Context& context = call.context;
  checkAtomic(call, kind, *element.buffer);
  const mlir::Type type = dtypeOf(*element.buffer);
  const mlir::Value value = cast(context, number, type).value;
  const mlir::Value old = kind == tile::AtomicKind::Cas ? cast(context, expected, type).value : nullptr;
  return {context.create<tile::AtomicOp>(value.getType(), kind, order, value, element.buffer->handle,
                                         offsetsOf(context, element), old),
          type};
}

void addEffects(Library& library) {
  using enum tile::AtomicKind;
  library.addWord("atomic_exchange", "dst value memory_order?",
                  [](Call& call) { return swap(call, Exchange); });
  library.addWord("atomic_cas", "dst expected value memory_order?",
                  [](Call& call) { return swap(call, Cas); });
  for (const auto kind : {Add, Max, Min, AndBits, OrBits, XorBits})
    library.addWord(("atomic_" + stringifyAtomicKind(kind).drop_back(worksOnBits(kind) ? 4 : 0)).str(),
                    "dst value memory_order? return_prev? ~use_tma ~annotations",
                    [kind](Call& call) { return atomic(call, kind); });
  library.addWord("sync_threads", "", [](Call& call) {
    call.context.requireKernel(call.name());
    if (call.context.within.parallel)
      fail("T.sync_threads cannot stand in T.Parallel, whose iterations are independent; end the loop and "
           "start another");
    call.context.create<tile::BarrierOp>();
    return Value();
  });
  library.addWord("print", "obj? msg?", print);
  library.addWord("device_assert", "condition msg?", [](Call& call) {
    checkAtRunTime(call.context, call["condition"], call.text("msg", "assertion failed"));
    return Value();
  });
  // A promise cannot change what a correct program does.
  library.addWord("assume", "condition", [](Call&) { return Value(); });
}

} // namespace tlc::frontend
