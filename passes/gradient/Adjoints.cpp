#include "passes/gradient/Adjoints.h"

#include "dialects/tile/Scalars.h"

using namespace mlir;

namespace tlc::gradient {

Type adjointTypeOf(Type type) { return type.isF64() ? type : Float32Type::get(type.getContext()); }

void Adjoints::declare(Builder& builder, Value root, tile::Space space) {
  const Place place(root);
  buffers_[root] =
      allocate(builder, space, place.shape(), adjointTypeOf(place.elementType()), "d_" + place.name());
  zero_.insert(root);
}

void Adjoints::alias(Value copy, Value root) {
  origins_[copy] = originOf(root);
  if (activity.isActive(root))
    activity.add(copy);
}

Value Adjoints::originOf(Value buffer) const {
  return origins_.lookup_or(tile::rootOf(buffer), tile::rootOf(buffer));
}

bool Adjoints::has(Value buffer) const {
  return buffers_.contains(originOf(buffer)) || tensors_.contains(originOf(buffer));
}

bool Adjoints::isOverwritten(Value buffer) const { return tensors_.lookup(originOf(buffer)).isOverwritten; }

void Adjoints::materialize(Builder& builder, Value buffer) {
  if (!zero_.erase(originOf(buffer)))
    return;
  const Value adjoint = buffers_.lookup(originOf(buffer));
  tile::FillOp::create(builder, adjoint, zeroOf(builder, Place(adjoint).elementType()));
}

Value Adjoints::of(Builder& builder, Value buffer) const {
  if (buffer == tile::rootOf(buffer))
    return isGlobal(buffer) ? tensors_.lookup(buffer).tensor : buffers_.lookup(originOf(buffer));
  Operation* part = buffer.getDefiningOp();
  const auto type = cast<tile::BufferType>(buffer.getType());
  if (type.getElementType() != Place(part->getOperand(0)).elementType())
    refuse(builder.getLoc(),
           "this reaches `" + Place(buffer).name() +
               "` through a view of another type, and bits have no gradient; convert with T.cast");
  const auto source = cast<TypedValue<tile::BufferType>>(of(builder, part->getOperand(0)));
  Operation* same = builder.clone(*part);
  same->setOperand(0, source);
  same->getResult(0).setType(tile::BufferType::get(
      type.getContext(), type.getShape(), source.getType().getElementType(), source.getType().getSpace()));
  return same->getResult(0);
}

Value Adjoints::copy(Builder& builder, Value buffer, Type type) const {
  const Place place(buffer);
  const Value fragment =
      allocateFragment(builder, place.shape(), type, "d_" + Place(originOf(buffer)).name());
  tile::CopyOp::create(builder, of(builder, buffer), fragment);
  return fragment;
}

void Adjoints::clear(Builder& builder, Value buffer) {
  if (Place(buffer).isEntire())
    return setZero(buffer);
  const Value adjoint = of(builder, buffer);
  tile::FillOp::create(builder, adjoint, zeroOf(builder, Place(adjoint).elementType()));
}

void Adjoints::add(Builder& builder, Value buffer, function_ref<Value(ValueRange)> term) {
  if (!has(buffer))
    return;
  const bool assigns = isZero(buffer) && Place(buffer).isEntire();
  assigns ? setWritten(buffer) : materialize(builder, buffer);
  const Place adjoint(of(builder, buffer));
  const Type type = adjoint.elementType();
  forEach(builder, adjoint.shape(), [&](ValueRange at) {
    Value value = term(at);
    value = tile::convertScalar(builder, builder.getLoc(), value, value.getType(), type);
    if (isGlobal(buffer))
      tile::AtomicOp::create(builder, tile::AtomicKind::Add, tile::MemoryOrder::Relaxed, value, adjoint.whole,
                             adjoint.indicesOf(builder, at));
    else
      storeFrom(builder, type,
                assigns ? value
                        : arith::AddFOp::create(builder, loadAs(builder, type, adjoint.buffer, at), value),
                adjoint.buffer, at);
  });
}

void Adjoints::add(Builder& builder, Value buffer, Value terms) {
  add(builder, buffer, [&](ValueRange at) {
    return isa<tile::BufferType>(terms.getType())
               ? loadAs(builder, adjointTypeOf(Place(buffer).elementType()), terms, at)
               : terms;
  });
}

Values applyRule(Builder& builder, tile::CustomGradientOp rule, Value cotangent) {
  if (rule.getRule().empty())
    return {};
  Block& body = rule.getRule().front();
  IRMapping mapping;
  const Type type = body.getArgument(0).getType();
  mapping.map(body.getArgument(0),
              isa<FloatType>(type)
                  ? tile::convertScalar(builder, rule.getLoc(), cotangent, cotangent.getType(), type)
                  : cotangent);
  for (Operation& op : body.without_terminator())
    builder.clone(op, mapping);
  return llvm::map_to_vector(body.getTerminator()->getOperands(),
                             [&](Value value) { return mapping.lookupOrDefault(value); });
}

} // namespace tlc::gradient
