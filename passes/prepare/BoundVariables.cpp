// Finds the range and a divisor of all that each integer variable is ever given, so that an index which is
// kept in one is as well known as any other.
#include "dialects/tile/Scalars.h"
#include "passes/Passes.h"
#include "passes/analysis/Facts.h"
#include "passes/analysis/Place.h"

using namespace mlir;

namespace tlc {
namespace {

/// A range that still grows after so many rounds is a counter's, and is given up.
constexpr int kExactRounds = 4;
/// Each round passes what is known one variable further.
constexpr int kMaxRounds = 24;

struct Variable {
  tile::AllocOp buffer;
  SmallVector<Value> given;
};

SmallVector<Variable> findVariables(tile::KernelOp kernel) {
  SmallVector<Variable> variables;
  for (const auto& [root, accesses] : accessesByRoot(kernel)) {
    const Place place(root);
    if (place.space() != tile::Space::Local || !place.buffer.getType().getScalarType().isIntOrIndex() ||
        tile::isPacked(place.elementType()) || isViewed(place.alloc()) ||
        !llvm::all_of(accesses,
                      [](const tile::Access& access) { return isa<tile::LoadOp, tile::StoreOp>(access.op); }))
      continue;
    Variable& variable = variables.emplace_back(Variable{place.alloc()});
    for (const tile::Access& access : accesses)
      if (auto store = dyn_cast<tile::StoreOp>(access.op))
        variable.given.push_back(store.getValue());
  }
  return variables;
}

/// Takes in what the variable is given, supposing that all hold what they now say. Returns whether it grew.
bool grow(Variable& variable, Facts& facts, bool keepsRange) {
  const ArrayRef<int64_t> old = *variable.buffer.getHolds();
  Fact held{old[0], old[1], old[2]};
  for (const Value value : variable.given)
    held = held.orElse(facts.of(value));
  if (!keepsRange && (held.min < old[0] || held.max > old[1])) {
    const Fact any = Fact::anyOf(variable.buffer.getType().getScalarType());
    held = {any.min, any.max, held.divisor};
  }
  variable.buffer.setHolds(ArrayRef{held.min, held.max, held.divisor});
  return *variable.buffer.getHolds() != old;
}

} // namespace

LogicalResult boundVariables(tile::KernelOp kernel, const PassContext& /*context*/) {
  SmallVector<Variable> variables = findVariables(kernel);
  for (Variable& variable : variables) // Registers start as 0.
    variable.buffer.setHolds(ArrayRef<int64_t>{0, 0, 0});
  for (int round = 0; round < kMaxRounds; ++round) {
    Facts facts;
    bool grew = false;
    for (Variable& variable : variables)
      grew |= grow(variable, facts, round < kExactRounds);
    if (!grew)
      return success();
  }
  for (Variable& variable : variables)
    variable.buffer.removeHoldsAttr();
  return success();
}

} // namespace tlc
