#include "passes/gradient/Host.h"

#include "dialects/tile/Scalars.h"
#include "passes/analysis/LinearForm.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

constexpr int64_t kMapThreads = 256;
constexpr int64_t kMapElements = 2048;
/// A bound that follows only from an integer's type is too large to allocate by.
constexpr int64_t kLargestRange = 4096;

Side opposite(Side side) { return side == Side::Most ? Side::Least : Side::Most; }

Index productOf(Builder& builder, ValueRange sizes) {
  Index product(builder, 1);
  for (const Value size : sizes)
    product = product * size;
  return product;
}

/// An argument may have any strides, so it cannot be viewed as one row.
std::pair<Value, Values> elementOf(Builder& builder, Value tensor, Value count, Value position) {
  const Place place(tensor);
  if (place.tensor().getKind() != tile::TensorKind::Argument && !place.tensor().getDeclaresStrides()) {
    const auto row = tile::BufferType::get(builder.getContext(),
                                           {getConstantIntValue(count).value_or(ShapedType::kDynamic)},
                                           place.elementType(), tile::Space::Global);
    Builder outside = builderAt(builder.getBlock()->getParentOp()->getParentOfType<tile::ParallelOp>());
    return {tile::ViewOp::create(outside, row, tensor, count), {position}};
  }
  Values indices(place.sizes().size());
  Index rest(builder, position);
  for (size_t dimension = indices.size(); dimension-- > 0;) {
    indices[dimension] = dimension > 0 ? rest % place.sizes()[dimension] : rest;
    rest = rest / place.sizes()[dimension];
  }
  return {tensor, indices};
}

class Bounds {
public:
  explicit Bounds(tile::KernelOp kernel) : kernel_(kernel), host_(hostBuilder(kernel)) {}

  Value of(const LinearForm& form, Side side) {
    Index sum(host_, form.constant);
    for (auto [term, coefficient] : form.terms) {
      const Value bound = ofTerm(term, coefficient > 0 ? side : opposite(side));
      if (!bound)
        return {};
      sum = sum + Index(host_, bound) * coefficient;
    }
    return sum;
  }

private:
  Value of(Value value, Side side) { return of(LinearForm(value), side); }

  Value ofTerm(Value value, Side side) {
    if (!isInside(kernel_, value))
      return host_.createOrFold<arith::IndexCastOp>(host_.getIndexType(), value);
    if (const Value bound = isa<BlockArgument>(value) ? ofIndex(cast<BlockArgument>(value), side)
                                                      : ofResult(value.getDefiningOp(), side))
      return bound;
    const int64_t bound = side == Side::Most ? facts_.of(value).max : facts_.of(value).min;
    return bound >= -kLargestRange && bound <= kLargestRange ? Value(Index(host_, bound)) : Value();
  }

  Value ofIndex(BlockArgument index, Side side) {
    scf::ForOp loop = scf::getForInductionVarOwner(index);
    if (!loop && index.getOwner() != kernel_.getBody())
      return {};
    if (side == Side::Least)
      return loop ? of(loop.getLowerBound(), side) : Value(Index(host_, 0));
    const Value end = loop ? of(loop.getUpperBound(), side) : kernel_.getGrid()[index.getArgNumber()];
    return end ? Value(Index(host_, end) - 1) : Value();
  }

  Value ofResult(Operation* op, Side side) {
    if (isa<arith::IndexCastOp, arith::ExtSIOp>(op))
      return of(op->getOperand(0), side);
    if (!isa<arith::MinSIOp, arith::MaxSIOp, arith::SelectOp, arith::MulIOp, arith::FloorDivSIOp,
             arith::CeilDivSIOp, arith::DivUIOp, tile::ModOp>(op))
      return {};
    const Value left = op->getOperand(op->getNumOperands() - 2), right = op->getOperands().back();
    const Value first = of(left, side), second = of(right, side);
    const bool isMost = side == Side::Most;
    if (isa<arith::MinSIOp, arith::MaxSIOp, arith::SelectOp>(op)) {
      const bool isLesser = isa<arith::SelectOp>(op) ? !isMost : isa<arith::MinSIOp>(op);
      if (first && second)
        return isLesser ? Index(host_, first).min(second) : Index(host_, first).max(second);
      return isLesser == isMost ? (first ? first : second) : Value();
    }
    if (facts_.of(right).min < 0 || !second)
      return {};
    if (isa<tile::ModOp>(op))
      return isMost ? Index(host_, second) - 1 : Index(host_, 0);
    if (!first)
      return {};
    if (isa<arith::MulIOp>(op))
      return facts_.of(left).min >= 0 ? Value(Index(host_, first) * second) : Value();
    if (isInside(kernel_, right))
      return {};
    return isa<arith::CeilDivSIOp>(op) ? host_.createOrFold<arith::CeilDivSIOp>(first, second)
                                       : host_.createOrFold<arith::FloorDivSIOp>(first, second);
  }

  tile::KernelOp kernel_;
  Builder host_;
  Facts facts_;
};

} // namespace

Builder hostBuilder(Operation* within) {
  auto program = isa<tile::ProgramOp>(within) ? cast<tile::ProgramOp>(within)
                                              : within->getParentOfType<tile::ProgramOp>();
  Block* body = program.getBody();
  return {within->getLoc(), body, llvm::find_if(*body, llvm::IsaPred<tile::KernelOp>)};
}

tile::TensorOp addTensor(Operation* within, tile::TensorKind kind, const Twine& name, ValueRange sizes,
                         Type elementType) {
  Builder host = hostBuilder(within);
  llvm::StringSet<> taken;
  for (Operation& op : *host.getBlock())
    if (auto other = op.getAttrOfType<StringAttr>("name"))
      taken.insert(other);
  std::string unique = name.str();
  for (int number = 2; taken.contains(unique); ++number)
    unique = (name + "_" + Twine(number)).str();
  const auto shape = llvm::map_to_vector(
      sizes, [](Value size) { return getConstantIntValue(size).value_or(ShapedType::kDynamic); });
  return tile::TensorOp::create(
      host, tile::BufferType::get(host.getContext(), shape, elementType, tile::Space::Global), kind, unique,
      sizes, ValueRange());
}

Value addScratchLike(Value tensor, const Twine& suffix, Type elementType) {
  const Place place(tensor);
  return addTensor(place.tensor(), tile::TensorKind::Scratch, place.name() + suffix, place.sizes(),
                   elementType);
}

Roots tensorsOf(ArrayRef<tile::KernelOp> kernels, Roots (*accessed)(Operation*)) {
  Roots tensors;
  for (const tile::KernelOp kernel : kernels)
    tensors.set_union(accessed(kernel));
  return tensors;
}

tile::KernelOp mapElements(Builder& builder, Value destination, ValueRange sources,
                           function_ref<Value(Builder&, ValueRange)> compute) {
  Builder host = hostBuilder(destination.getDefiningOp());
  const Index count = productOf(host, Place(destination).sizes());
  auto kernel =
      tile::KernelOp::create(builder, Value((count + (kMapElements - 1)) / kMapElements), kMapThreads);
  Builder inside = Builder::atBlockBegin(builder.getLoc(), kernel.getBody());
  parallelLoop(inside, {kMapElements}, [&](ValueRange at) {
    const Index position = Index(inside, kernel.getBody()->getArgument(0)) * kMapElements + at[0];
    auto branch = scf::IfOp::create(inside, position < Value(count), /*withElseRegion=*/false);
    Builder body = builderAtEnd(*branch.thenBlock(), builder.getLoc());
    const Value result = compute(body, llvm::map_to_vector(sources, [&](Value source) -> Value {
                                   const auto [buffer, indices] = elementOf(body, source, count, position);
                                   return tile::LoadOp::create(body, buffer, indices);
                                 }));
    const auto [buffer, indices] = elementOf(body, destination, count, position);
    storeFrom(body, result.getType(), result, buffer, indices);
  });
  return kernel;
}

tile::KernelOp clearTensor(Builder& builder, Value tensor) {
  return mapElements(builder, tensor, {}, [&](Builder& inside, ValueRange) {
    return zeroOf(inside, Place(tensor).buffer.getType().getScalarType());
  });
}

tile::KernelOp copyTensor(Builder& builder, Value source, Value destination) {
  return mapElements(builder, destination, source, [](Builder&, ValueRange elements) { return elements[0]; });
}

Value hostBound(tile::KernelOp kernel, Value value, Side side) {
  return Bounds(kernel).of(LinearForm(value), side);
}

Value mostTrips(Operation* loop) {
  auto counted = dyn_cast<scf::ForOp>(loop);
  if (!counted)
    return {};
  LinearForm span(counted.getUpperBound());
  span.add(counted.getLowerBound(), -1);
  auto kernel = loop->getParentOfType<tile::KernelOp>();
  const Value most = Bounds(kernel).of(span, Side::Most),
              step = hostBound(kernel, counted.getStep(), Side::Least);
  if (!most)
    return {};
  Builder host = hostBuilder(loop);
  const Value trips = step ? host.createOrFold<arith::CeilDivSIOp>(most, Index(host, step).max(1)) : most;
  return Index(host, trips).max(1);
}

Value tripsOf(Builder& builder, scf::ForOp loop) {
  return builder.createOrFold<arith::CeilDivSIOp>(Index(builder, loop.getUpperBound()) - loop.getLowerBound(),
                                                  loop.getStep());
}

Index tripOf(Builder& builder, scf::ForOp loop, Value index) {
  return (Index(builder, index) - loop.getLowerBound()) / loop.getStep();
}

Stash::Stash(tile::KernelOp kernel, Value buffer, Value slots, const Twine& suffix) : slots_(slots) {
  Builder host = hostBuilder(kernel);
  Index count(host, slots);
  for (const Value extent : kernel.getGrid())
    count = count * Index(host, extent).max(0);
  const Place place(buffer);
  Values sizes = {count};
  for (const int64_t size : place.shape())
    sizes.push_back(Index(host, size));
  tensor_ = addTensor(kernel, tile::TensorKind::Scratch, place.name() + suffix, sizes, place.elementType());
}

Value Stash::at(Builder& builder, Value buffer, Value slot) const {
  Operation* around = builder.getBlock()->getParentOp();
  auto kernel =
      isa<tile::KernelOp>(around) ? cast<tile::KernelOp>(around) : around->getParentOfType<tile::KernelOp>();
  Index block(builder, 0);
  for (const BlockArgument index : llvm::reverse(kernel.getBody()->getArguments()))
    block = block * kernel.getGrid()[index.getArgNumber()] + index;
  const ArrayRef<int64_t> shape = cast<tile::BufferType>(buffer.getType()).getShape();
  Values corner(shape.size() + 1, Index(builder, 0));
  corner[0] = block * slots_ + slot;
  return tile::SliceOp::create(builder, tensor_, corner,
                               llvm::to_vector(llvm::seq<int64_t>(1, std::ssize(corner))), shape);
}

Operation* Stash::put(Builder& builder, Value buffer, Value slot) const {
  return tile::CopyOp::create(builder, buffer, at(builder, buffer, slot));
}

Operation* Stash::get(Builder& builder, Value buffer, Value slot) const {
  return tile::CopyOp::create(builder, at(builder, buffer, slot), buffer);
}

} // namespace tlc::gradient
