// Indexes and slices buffers.
#include "compiler/frontend/ir/Regions.h"

#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"

namespace tlc::frontend {
namespace {

tile::BufferType typeOf(const Buffer& buffer) {
  return llvm::cast<tile::BufferType>(buffer.handle.getType());
}

Value shifted(Context& context, Value offset, Value index) {
  return integerOf(offset) == 0 ? index : add(context, offset, index);
}

/// A negative constant counts from the end.
Value resolveIndex(Context& context, Value index, Value extent) {
  const bool isTypedConstant = index.is<Scalar>() && index.as<Scalar>()->isLiteral && constantOf(index);
  index = toSize(context, isTypedConstant ? *constantOf(index) : index, "an index");
  if (const auto constant = integerOf(index))
    return *constant < 0 ? add(context, extent, index) : index;
  if (intervalOf(context, index).highest.value_or(0) < 0)
    context.warn(
        "this index is always negative, so it is out of bounds; only a compile-time constant counts from "
        "the end, unlike in TileLang");
  return index;
}

/// `size` is the buffer's own along this axis.
Region::Axis narrow(Context& context, const Region::Axis& axis, Value index, Value size) {
  const auto* slice = index.as<Slice>();
  if (!slice)
    return {shifted(context, axis.offset, resolveIndex(context, index, axis.extent)), 1, true, axis.end};
  if (!slice->step.is<None>() && constantOf(slice->step) != 1)
    fail("a slice of a buffer cannot have a step; write a T.Parallel loop");
  const Value start = slice->start.is<None>() ? 0 : resolveIndex(context, slice->start, axis.extent);
  const Value stop = slice->stop.is<None>() ? axis.extent : resolveIndex(context, slice->stop, axis.extent);
  const std::optional<Integer> extent = constantDifference(start, stop);
  if (extent.value_or(0) < 0)
    fail("this slice ends {} before its start", -*extent);
  const Value offset = shifted(context, axis.offset, start);
  if (extent)
    return {offset, toSize(context, *extent, "a size"), false, axis.end};
  const Value end = shifted(context, axis.offset, stop);
  return {offset, subtract(context, stop, start), false,
          constantDifference(end, size) == 0 ? axis.end
          : axis.end.is<None>()              ? end
                                             : minimum(context, axis.end, end)};
}

template <typename Predicate>
Axes axesWhere(const Region& region, Predicate holds) {
  Axes axes;
  for (const auto [position, axis] : llvm::enumerate(region.axes))
    if (holds(axis))
      axes.push_back(static_cast<std::int64_t>(position));
  return axes;
}

} // namespace

tile::Space spaceOf(const Buffer& buffer) { return typeOf(buffer).getSpace(); }

mlir::Type dtypeOf(const Buffer& buffer) { return typeOf(buffer).getElementType(); }

std::string describeBuffer(const Buffer& buffer) {
  constexpr std::array kKinds{"tensor", "shared buffer", "fragment", "local buffer"};
  const char* kind = buffer.shape.empty() && spaceOf(buffer) == tile::Space::Local
                         ? "variable"
                         : kKinds[static_cast<std::size_t>(spaceOf(buffer))];
  return buffer.name.empty() ? fmt::format("a {}", kind) : fmt::format("the {} '{}'", kind, buffer.name);
}

std::string describeShape(llvm::ArrayRef<Value> shape) {
  std::vector<std::string> extents;
  for (const Value extent : shape)
    extents.push_back(integerOf(extent) ? fmt::to_string(*integerOf(extent)) : "?");
  return fmt::format("({}{})", fmt::join(extents, ", "), shape.size() == 1 ? "," : "");
}

void nameBuffer(Buffer& buffer, const std::string& name) {
  if (!buffer.name.empty())
    return;
  buffer.name = name;
  mlir::Operation* op = buffer.handle.getDefiningOp();
  if (llvm::isa<tile::AllocOp, tile::TensorOp>(op))
    op->setAttr("name", mlir::StringAttr::get(op->getContext(), name));
  else
    nameValue(buffer.handle, name);
}

Region toRegion(Value value, std::string_view what) {
  if (const auto* region = value.as<Region>())
    return *region;
  if (const auto* variable = value.as<Variable>())
    return *variable->element;
  if (const auto* scalar = value.as<Scalar>(); scalar && scalar->origin)
    return *scalar->origin;
  auto* buffer = value.as<Buffer>();
  if (!buffer)
    fail("{} must be a buffer or a part of one, not {}", what, describe(value));
  Region whole{buffer};
  for (const Value extent : buffer->shape) {
    whole.indexed.push_back(std::ssize(whole.axes));
    whole.axes.push_back({0, extent, false});
  }
  return whole;
}

Region* select(Context& context, Value target, Value index) {
  Region* region = context.make(toRegion(target, "what is indexed"));
  const Axes dimensions = dimensionsOf(*region);
  const Values indices = oneOrSeveral(index);
  if (dimensions.empty() && integerOf(index) == 0)
    return region;
  if (indices.size() != dimensions.size())
    fail("{} has the shape {}, so it takes {} ind{}, not {}", describe(target),
         describeShape(shapeOf(*region)), dimensions.size(), dimensions.size() == 1 ? "ex" : "ices",
         indices.size());
  region->indexed.assign(dimensions.begin(), dimensions.end());
  for (const auto [dimension, item] : llvm::zip(dimensions, indices))
    region->axes[dimension] =
        narrow(context, region->axes[dimension], item, region->buffer->shape[dimension]);
  return region;
}

Axes dimensionsOf(const Region& region) {
  return axesWhere(region, [](const Region::Axis& axis) { return !axis.isPoint; });
}

Axes longAxesOf(const Region& region) {
  return axesWhere(region, [](const Region::Axis& axis) { return integerOf(axis.extent) != 1; });
}

Values extentsOf(const Region& region, const Axes& axes) {
  Values extents;
  for (const std::int64_t axis : axes)
    extents.push_back(region.axes[axis].extent);
  return extents;
}

bool isStatic(llvm::ArrayRef<Value> shape) { return llvm::none_of(shape, isRunTime); }

bool areSameShape(llvm::ArrayRef<Value> a, llvm::ArrayRef<Value> b) {
  return std::ranges::equal(a, b, [](Value x, Value y) { return constantDifference(x, y) == 0; });
}

Region elementOf(Context& context, const Region& region, const Axes& axes, llvm::ArrayRef<Value> indices) {
  Region element = region;
  for (const auto [axis, index] : llvm::zip(axes, indices))
    element.axes[axis] = {shifted(context, region.axes[axis].offset, index), 1, true, region.axes[axis].end};
  return element;
}

llvm::SmallVector<mlir::Value> offsetsOf(Context& context, const Region& region) {
  if (!context.within.launch)
    context.requireKernel("an access to " + describeBuffer(*region.buffer));
  inScope(context, region.buffer->handle);
  return llvm::map_to_vector(region.axes,
                             [&](const Region::Axis& axis) { return toIndex(context, axis.offset); });
}

Scalar load(Context& context, const Region& element) {
  const Buffer& buffer = *element.buffer;
  return {context.create<tile::LoadOp>(buffer.handle, offsetsOf(context, element)), dtypeOf(buffer),
          context.make(element)};
}

void store(Context& context, const Region& element, Value number) {
  const llvm::SmallVector<mlir::Value> offsets = offsetsOf(context, element);
  const Buffer& buffer = *element.buffer;
  context.create<tile::StoreOp>(cast(context, number, dtypeOf(buffer)).value, buffer.handle, offsets);
}

mlir::Value sliceOf(Context& context, const Region& region, const Axes& axes) {
  const llvm::SmallVector<mlir::Value> offsets = offsetsOf(context, region);
  llvm::SmallVector<std::int64_t> shape;
  for (const Value extent : extentsOf(region, axes))
    shape.push_back(toConstant(context, extent, "the size of this tile"));
  const bool isWhole =
      typeOf(*region.buffer).getShape() == llvm::ArrayRef(shape) &&
      llvm::all_of(region.axes, [](const auto& axis) { return constantOf(axis.offset) == 0; });
  if (isWhole)
    return region.buffer->handle;
  return context.create<tile::SliceOp>(region.buffer->handle, offsets, axes, shape);
}

} // namespace tlc::frontend
