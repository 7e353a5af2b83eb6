// A view only renumbers a fragment's bits, so it folds into the subscripts. With `v = T.reshape(x, (128, 8,
// 32))`, the element `v[i, g, j]` is `x[i, 32 * g + j]`, and layouts follow such subscripts digit by digit.
// An element of a wider type is several neighbours. Copies become loops; any other tile statement works on a
// fragment of the view's shape, which takes the same registers if its layout can be made to agree.
#include "passes/layout/FoldViews.h"

#include "dialects/tile/Scalars.h"
#include "passes/analysis/Place.h"
#include "passes/support/Bits.h"
#include "passes/support/Build.h"
#include "passes/transfer/ExpandCopies.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace tlc {
namespace {

constexpr int64_t kRegisterBits = 32;

tile::BufferType typeOf(Value buffer) { return cast<tile::BufferType>(buffer.getType()); }

/// The buffer, and after it the views that are made of it, each after its source.
Values withViews(Value buffer) {
  Values all = {buffer};
  for (size_t next = 0; next < all.size(); ++next)
    for (Operation* user : all[next].getUsers())
      if (auto view = dyn_cast<tile::ViewOp>(user))
        all.push_back(view);
  return all;
}

SmallVector<tile::Access> accessesTo(tile::AllocOp fragment) {
  return accessesByRoot(fragment->getParentOp()).lookup(fragment);
}

/// Gives the fragment the type of its best view. That has the narrowest elements, so that no store changes
/// just a part of one; and among those, a product accumulates in it.
tile::AllocOp takeBestType(tile::AllocOp fragment) {
  const Values views = withViews(fragment);
  const auto cost = [](Value view) {
    return std::pair(typeOf(view).getElementBits(), llvm::none_of(view.getUsers(), [&](Operation* user) {
                       auto gemm = dyn_cast<tile::GemmOp>(user);
                       return gemm && gemm.getC() == view;
                     }));
  };
  const tile::BufferType type =
      typeOf(*llvm::min_element(views, [&](Value a, Value b) { return cost(a) < cost(b); }));
  if (type != fragment.getType()) {
    Builder builder = builderAt(fragment);
    tile::AllocOp retyped = tile::AllocOp::create(builder, type, fragment.getName());
    fragment.replaceAllUsesWith(
        tile::ViewOp::create(builder, fragment.getType(), retyped, ValueRange()).getResult());
    std::exchange(fragment, retyped).erase();
  }
  for (Value view : withViews(fragment))
    if (view != fragment && view.getType() == type)
      view.replaceAllUsesWith(fragment);
  return fragment;
}

/// Has the statement work on a fragment of its own in place of `operand`.
void detach(Operation* statement, Value operand) {
  const Place place(operand);
  bool reads = false;
  bool writes = false;
  for (const tile::Access& access : tile::accessesWithin(statement))
    if (access.buffer == operand)
      (access.writes() ? writes : reads) = true;
  Builder builder = builderAt(statement);
  const Value own =
      allocate(builder, tile::Space::Fragment, place.shape(), place.elementType(), place.name() + "_view");
  statement->replaceUsesOfWith(operand, own);
  if (reads)
    tile::CopyOp::create(builder, operand, own);
  builder.setInsertionPointAfter(statement);
  if (writes)
    tile::CopyOp::create(builder, own, operand);
}

/// The subscripts in `to` of the element that has these in `from`. Both hold as many elements.
Values reshape(Builder& builder, ValueRange indices, ArrayRef<int64_t> from, ArrayRef<int64_t> to) {
  Values reshaped;
  // Dimensions are taken in the shortest groups of equal size, so that most subscripts stay as they are.
  while (!to.empty()) {
    Index position(builder, 0);
    int64_t count = 1;
    size_t taken = 1;
    for (int64_t wanted = to.front(); count != wanted;) {
      if (count > wanted) {
        wanted *= to[taken++];
        continue;
      }
      position = position * from.front() + indices.front();
      count *= from.consume_front();
      indices = indices.drop_front();
    }
    for (size_t dimension = 0; dimension < taken; ++dimension) {
      const int64_t extent = to.consume_front();
      count /= extent;
      reshaped.push_back(dimension == 0 ? position / count : position / count % extent);
    }
  }
  return reshaped;
}

/// The elements of type `part` that make up one of type `whole`, the lowest bits first.
Values partsOf(Builder& builder, Value value, Type whole, Type part) {
  if (!tile::isPacked(part) || whole == part)
    return splitBits(builder, value, tile::scalarTypeOf(part));
  const Type byte = builder.getIntegerType(8, /*isSigned=*/false);
  Values parts;
  for (const Value bits : splitBits(builder, value, builder.getI8Type()))
    for (int64_t first = 0; first < std::min(8U, whole.getIntOrFloatBitWidth());
         first += part.getIntOrFloatBitWidth()) {
      const Value shifted =
          builder.createOrFold<arith::ShRUIOp>(bits, arith::ConstantIntOp::create(builder, first, 8));
      parts.push_back(tile::convertScalar(builder, builder.getLoc(), shifted, byte, part));
    }
  return parts;
}

/// The inverse.
Value wholeOf(Builder& builder, ValueRange parts, Type whole, Type part) {
  if (!tile::isPacked(part) || whole == part)
    return joinBits(builder, parts, tile::scalarTypeOf(whole));
  const int64_t bits = part.getIntOrFloatBitWidth();
  Values bytes;
  for (auto [position, value] : llvm::enumerate(parts)) {
    const int64_t first = static_cast<int64_t>(position) * bits % 8;
    const Value field =
        arith::AndIOp::create(builder, value, arith::ConstantIntOp::create(builder, (1 << bits) - 1, 8));
    if (first == 0)
      bytes.push_back(field);
    else
      bytes.back() = arith::OrIOp::create(
          builder, bytes.back(),
          arith::ShLIOp::create(builder, field, arith::ConstantIntOp::create(builder, first, 8)));
  }
  return tile::isPacked(whole) ? tile::convertScalar(builder, builder.getLoc(), bytes.front(),
                                                     builder.getIntegerType(8, /*isSigned=*/false), whole)
                               : joinBits(builder, bytes, tile::scalarTypeOf(whole));
}

void foldElement(const tile::Access& access, tile::AllocOp fragment) {
  Builder builder = builderAt(access.op);
  const tile::BufferType viewed = typeOf(access.buffer);
  const tile::BufferType own = fragment.getType();
  const int64_t parts = viewed.getElementBits() / own.getElementBits();
  SmallVector<int64_t> shape(viewed.getShape());
  shape.push_back(parts);
  const auto placeOf = [&](int64_t part) {
    Values indices(access.indices);
    indices.push_back(Index(builder, part));
    return reshape(builder, indices, shape, own.getShape());
  };
  if (auto store = dyn_cast<tile::StoreOp>(access.op)) {
    const Values values = partsOf(builder, store.getValue(), viewed.getElementType(), own.getElementType());
    for (const int64_t part : llvm::seq(parts))
      tile::StoreOp::create(builder, values[part], fragment, placeOf(part));
  } else if (auto atomic = dyn_cast<tile::AtomicOp>(access.op)) {
    atomic->replaceAllUsesWith(tile::AtomicOp::create(builder, atomic.getType(), atomic.getKind(),
                                                      atomic.getOrder(), atomic.getValue(), fragment,
                                                      placeOf(0)));
  } else {
    const Values values = llvm::map_to_vector(llvm::seq(parts), [&](int64_t part) -> Value {
      return tile::LoadOp::create(builder, fragment, placeOf(part));
    });
    access.op->getResult(0).replaceAllUsesWith(
        wholeOf(builder, values, viewed.getElementType(), own.getElementType()));
  }
  access.op->erase();
}

/// A statement with two such operands is listed once.
llvm::SetVector<Operation*> usersOfViews(tile::AllocOp fragment) {
  llvm::SetVector<Operation*> users;
  for (const tile::Access& access : accessesTo(fragment))
    if (Place(access.buffer).isView)
      users.insert(access.op);
  return users;
}

void eraseWithUsers(Operation* op) {
  while (!op->use_empty())
    eraseWithUsers(*op->user_begin());
  op->erase();
}

} // namespace

std::string obstacleToFolding(tile::AllocOp fragment, const Target& target) {
  const tile::BufferType type = fragment.getType();
  const Values views = withViews(fragment);
  const auto anyView = [&](auto test) {
    return llvm::any_of(views, [&](Value view) { return test(typeOf(view).getElementType()); });
  };
  if (anyView([&](Type element) { return element != type.getElementType(); })) {
    if (anyView([](Type element) {
          return element.isInteger(1)      ? !tile::isPacked(element)
                 : tile::isPacked(element) ? !element.isInteger(2) && !element.isInteger(4)
                                           : element.isIndex();
        }))
      return "a view changes its type from or to bool, float4 or an odd width; use shifts and masks instead";
    if (llvm::any_of(accessesTo(fragment), [](const tile::Access& access) {
          return isa<tile::GemmOp>(access.op) && tile::isPacked(Place(access.buffer).elementType());
        }))
      return "a product reads its bytes as packed elements";
    if (llvm::any_of(accessesTo(fragment),
                     [](const tile::Access& access) { return access.effect == tile::Effect::Atomic; }))
      return "it has both atomics and a view of another type";
  }
  // The fragment may be declared outside the role that uses it.
  for (const tile::Access& access : accessesTo(fragment))
    if (const int64_t registers =
            type.getElementCount() * type.getElementBits() / kRegisterBits / tile::threadsAround(access.op);
        registers > target.registersPerThread)
      return llvm::formatv(
          "it has a view, and would take {0} registers a thread; use a smaller tile or more threads",
          registers);
  return "";
}

void foldViews(tile::AllocOp fragment) {
  fragment = takeBestType(fragment);
  for (Operation* statement : usersOfViews(fragment))
    if (isa<tile::GemmOp, tile::ReduceOp, tile::ScanOp>(statement))
      for (OpOperand& operand : statement->getOpOperands())
        if (isa<tile::BufferType>(operand.get().getType()) && tile::rootOf(operand.get()) == fragment &&
            Place(operand.get()).isView)
          detach(statement, operand.get());
  for (Operation* statement : usersOfViews(fragment))
    if (isa<tile::CopyOp, tile::FillOp>(statement))
      expandIntoLoop(statement);
  // Folding a load changes the subscripts of those that use its value, so each access is asked for afresh.
  for (Operation* element : usersOfViews(fragment))
    foldElement(tile::accessesWithin(element).front(), fragment);
  for (Operation* view : llvm::filter_to_vector(fragment->getUsers(), llvm::IsaPred<tile::ViewOp>))
    eraseWithUsers(view);
}

} // namespace tlc
