// Kernels, control flow and scalars.
#include "tools/tlc-interpret/Interpreter.h"

#include "dialects/tile/Scalars.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace tlc::interpreter {
namespace {

/// The local buffers from outside that a loop uses, and whether it stores to each.
llvm::MapVector<Value, bool> outerLocals(tile::ParallelOp loop) {
  llvm::MapVector<Value, bool> locals;
  for (const tile::Access& access : tile::accessesWithin(loop))
    if (const Value root = tile::rootOf(access.buffer);
        cast<tile::BufferType>(root.getType()).getSpace() == tile::Space::Local &&
        !loop->isAncestor(root.getDefiningOp()))
      locals[root] |= access.writes();
  return locals;
}

} // namespace

Type Interpreter::typeOf(mlir::Type type) {
  if (type.isIndex())
    return {};
  auto real = dyn_cast<FloatType>(type);
  return {static_cast<int>(type.getIntOrFloatBitWidth()), type.isUnsignedInteger() || type.isInteger(1),
          real ? &real.getFloatSemantics() : nullptr, tile::isPacked(type)};
}

Values Interpreter::values(ValueRange range) {
  Values found;
  for (const Value value : range)
    found.push_back(&words(value));
  return found;
}

Point Interpreter::common(ValueRange range) {
  Point point;
  for (const Words* value : values(range)) {
    if (!value->isUniform())
      throw Undefined("the whole block does this, but with a value that depends on the thread");
    point.push_back(static_cast<std::int64_t>((*value)[0]));
  }
  return point;
}

const Accessor& Interpreter::nextAccess() {
  accessor_.step += inParallel_ ? 0 : 2; // A tile operation takes two.
  return accessor_;
}

Words Interpreter::parameter(StringRef name, mlir::Type type) const {
  const auto found = arguments_.numbers.find(name.str());
  if (found == arguments_.numbers.end())
    throw std::runtime_error("no value is given for " + name.str());
  const Type scalar = typeOf(type);
  return Words::uniform(scalar.format ? scalar.fromReal(std::stod(found->second))
                                      : scalar.wrap(std::stoull(found->second)));
}

void Interpreter::run(tile::ProgramOp program) {
  run(*program.getBody(), Lanes(1));
  for (const auto& [name, storage] : memories_) {
    std::string& bytes = arguments_.memories[name] = "";
    for (const Byte& byte : storage->bytes)
      bytes.push_back(static_cast<char>(byte.value | ~byte.written));
  }
}

void Interpreter::run(Block& block, const Lanes& lanes) {
  if (!lanes.none())
    for (Operation& op : block)
      run(&op, lanes);
}

void Interpreter::run(Operation* op, const Lanes& lanes) {
  current_ = op;
  if (!inParallel_ && op->getNumRegions() == 0 && !isa<tile::MbarrierWaitOp, tile::AllocOp>(op) &&
      !isMemoryEffectFree(op))
    letOthersRun([&] { tasks_.join(); });
  llvm::TypeSwitch<Operation*>(op)
      .Case<tile::KernelOp, tile::ClusterReduceOp, tile::ParallelOp, tile::ProduceOp, scf::IfOp, scf::ForOp,
            scf::WhileOp>([&](auto control) { run(control, lanes); })
      .Case<tile::SizeOp, tile::ScalarOp>(
          [&](auto number) { words(number) = parameter(number.getName(), number.getType()); })
      .Case([&](tile::ThreadIdOp thread) {
        if (inParallel_)
          throw Undefined("any thread may run an iteration of T.Parallel");
        words(thread) = lanes.digit(1, lanes.count());
      })
      .Case([&](arith::ConstantOp constant) {
        auto real = dyn_cast<FloatAttr>(constant.getValue());
        const APInt bits =
            real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(constant.getValue()).getValue();
        words(constant) = Words::uniform(bits.getZExtValue());
      })
      .Case([&](tile::AssertOp assertion) {
        if (!lanes.where(words(assertion.getCondition()), false).none())
          throw std::runtime_error(assertion.getMessage().str());
      })
      .Case([&](tile::RingOp ring) { rings_.declare(op, ring.getSlotsAttr().getInt()); })
      .Case([&](tile::ConsumeOp wait) { rings_.wait(wait.getRing().getDefiningOp()); })
      .Case([&](tile::ReleaseOp release) { rings_.release(release.getRing().getDefiningOp()); })
      .Case([&](tile::WaitOp wait) {
        if (wait.getQueue() == tile::Queue::Gemm)
          rings_.awaitProducts(wait.getPending());
      })
      .Case<tile::BarrierOp, tile::PrintOp, scf::YieldOp, scf::ConditionOp>([](auto) {})
      .Default([&](Operation*) {
        if (!runByHand(op, lanes) && !runBufferOp(op, lanes) && !runTileOp(op))
          runScalar(op, lanes);
      });
}

void Interpreter::runScalar(Operation* op, const Lanes& lanes) {
  std::string name = op->getName().getStringRef().str();
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    name += " " + stringifyEnum(comparison.getPredicate()).str();
  if (auto comparison = dyn_cast<arith::CmpFOp>(op))
    name += " " + stringifyEnum(comparison.getPredicate()).str();
  const ScalarFunction function = scalarFunction(name);
  const Operands signature{typeOf(op->getOperand(0).getType()), typeOf(op->getResult(0).getType()),
                           mustBeExact_};
  words(op->getResult(0)) = lanes.apply(function, signature, values(op->getOperands()));
}

// Any thread may run any iteration. So an iteration sees only what all threads agree on, and nothing is known
// of a variable that the loop stores to, either before an iteration's own store or after the loop.
void Interpreter::run(tile::ParallelOp loop, const Lanes& lanes) {
  letOthersRun([&] { tasks_.join(); });
  const Point extents(loop.getExtents().begin(), loop.getExtents().end());
  const Lanes iterations(static_cast<int>(countOf(extents)));
  visitUsedValuesDefinedAbove(loop.getBodyRegion(), loop.getBodyRegion(), [&](OpOperand* operand) {
    if (!isa<tile::BufferType>(operand->get().getType()))
      common(operand->get());
  });
  std::vector<std::pair<Storage*, std::vector<Byte>>> afterwards;
  for (const auto& [local, isStoredTo] : outerLocals(loop)) {
    Storage& storage = *tileOf(local).buffer.storage;
    afterwards.emplace_back(&storage, isStoredTo ? std::vector<Byte>(storage.bytes.size()) : storage.bytes);
    storage.bytes =
        isStoredTo ? std::vector<Byte>(storage.size * iterations.count()) : lanes.consensus(storage);
  }

  std::int64_t stride = iterations.count();
  for (const auto [index, extent] : llvm::zip(loop.getBody()->getArguments(), extents))
    words(index) = iterations.digit(stride /= extent, extent);
  nextAccess();
  inParallel_ = true;
  run(*loop.getBody(), iterations);
  inParallel_ = false;
  for (auto& [storage, bytes] : afterwards)
    storage->bytes = std::move(bytes);
}

void Interpreter::run(scf::IfOp branch, const Lanes& lanes) {
  const Words& condition = words(branch.getCondition());
  const Lanes taking = lanes.where(condition), others = lanes.where(condition, false);
  if (startGroups(branch, taking, others))
    return;
  run(*branch.thenBlock(), taking);
  if (branch.elseBlock())
    run(*branch.elseBlock(), others);
  for (const OpResult result : branch.getResults()) {
    const Words& first = words(branch.thenYield().getOperand(result.getResultNumber()));
    const Words& second = words(branch.elseYield().getOperand(result.getResultNumber()));
    words(result) = others.none() ? first
                    : taking.none()
                        ? second
                        : lanes.apply(scalarFunction("arith.select"), {}, {&condition, &first, &second});
  }
}

void Interpreter::run(scf::ForOp loop, const Lanes& lanes) {
  Words& index = words(loop.getInductionVar()) = words(loop.getLowerBound());
  for (Lanes running = lanes;;) {
    running = running.where(
        running.apply(scalarFunction("arith.cmpi slt"), {}, {&index, &words(loop.getUpperBound())}));
    if (running.none())
      return;
    run(*loop.getBody(), running);
    index = running.apply(scalarFunction("arith.addi"), {}, {&index, &words(loop.getStep())});
  }
}

void Interpreter::run(scf::WhileOp loop, const Lanes& lanes) {
  for (Lanes running = lanes; !running.none();) {
    run(*loop.getBeforeBody(), running);
    running = running.where(words(loop.getConditionOp().getCondition()));
    run(*loop.getAfterBody(), running);
  }
}

} // namespace tlc::interpreter
