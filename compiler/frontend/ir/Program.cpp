// Declares sizes and buffers, and tidies the finished program.
#include "compiler/frontend/ir/Program.h"

#include "compiler/frontend/ir/Loops.h"
#include "compiler/frontend/ir/Roles.h"
#include "compiler/frontend/ir/Scalars.h"

#include "mlir/IR/Iterators.h"

namespace tlc::frontend {
namespace {

/// A corner such as `A[i, j]` leaves a load behind, which the passes must not take for a real one.
void eraseUnused(tile::ProgramOp program) {
  program.getBody()->walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](mlir::Operation* op) {
    if (op->getNumResults() == 1 && op->use_empty() && op->getNumRegions() == 0 &&
        (llvm::isa<tile::LoadOp, tile::SizeOp>(op) || mlir::isMemoryEffectFree(op)))
      op->erase();
  });
}

/// Moves the parameters, in order, to the top, each after what it is computed from.
void hoistParameters(Context& context, llvm::ArrayRef<mlir::Operation*> parameters) {
  mlir::Block* body = context.program.getBody();
  llvm::SmallVector<mlir::Operation*> original(llvm::make_pointer_range(*body));
  llvm::DenseMap<mlir::Operation*, std::size_t> firstNeed;
  for (const auto [position, parameter] : llvm::enumerate(parameters))
    firstNeed[parameter] = position;
  const auto rankOf = [&](mlir::Operation* op) { return firstNeed.lookup_or(op, parameters.size()); };
  for (mlir::Operation* op : llvm::reverse(original))
    for (const mlir::Value operand : op->getOperands()) {
      mlir::Operation* source = operand.getDefiningOp();
      if (rankOf(op) >= rankOf(source))
        continue;
      if (auto scalar = llvm::dyn_cast<tile::ScalarOp>(source))
        fail("the parameter '{}' must come before the tensors whose shapes use it", scalar.getName().str());
      firstNeed[source] = rankOf(op);
    }
  std::multimap<std::size_t, mlir::Operation*> ordered;
  for (mlir::Operation* op : original)
    ordered.emplace(rankOf(op), op);
  for (const auto& [rank, op] : ordered)
    op->moveBefore(body, body->end());
}

void makeNamesUnique(tile::ProgramOp program) {
  llvm::StringMap<int> uses;
  for (mlir::Operation& op : *program.getBody()) {
    if (!llvm::isa<tile::TensorOp, tile::ScalarOp>(op))
      continue;
    const std::string wanted = op.getAttrOfType<mlir::StringAttr>("name").str();
    std::string name = wanted;
    while (!uses.try_emplace(name, 1).second)
      name = fmt::format("{}_{}", wanted, ++uses[wanted]);
    op.setAttr("name", mlir::StringAttr::get(op.getContext(), name));
  }
}

} // namespace

Value launchSize(Context& context, const std::string& name) {
  tile::SizeOp& size = context.sizes[name];
  if (!size) {
    const mlir::OpBuilder::InsertionGuard place(context.builder);
    context.leaveKernel();
    size = context.create<tile::SizeOp>(context.builder.getIndexType(), name);
    context.intervals[size] = {0, std::nullopt};
  }
  return indexScalar(size);
}

Values toShape(Context& context, Value shape) {
  Values sizes = oneOrSeveral(shape);
  if (sizes.size() > limits::kRank)
    exceedLimit("rank", limits::kRank, "dimensions");
  for (Value& size : sizes) {
    size = toSize(context, size, "a size");
    if (const auto constant = constantOf(size))
      size = *constant;
    if (integerOf(size).value_or(0) < 0)
      fail("a size cannot be negative, but this one is {}", *integerOf(size));
  }
  return sizes;
}

tile::BufferType bufferType(llvm::ArrayRef<Value> shape, mlir::Type dtype, tile::Space space) {
  llvm::SmallVector<std::int64_t> extents;
  Integer bytes = 8;
  for (const Value size : shape) {
    extents.push_back(static_cast<std::int64_t>(integerOf(size).value_or(mlir::ShapedType::kDynamic)));
    bytes *= space == tile::Space::Global ? std::max<std::int64_t>(extents.back(), 1) : 1;
    if (bytes > INT64_MAX)
      fail("a tensor of this shape is too large for 64-bit addresses");
  }
  if (space != tile::Space::Global && tileSize(extents) == 0)
    fail("every size of a shared, fragment or local buffer must be at least 1");
  return tile::BufferType::get(dtype.getContext(), extents, dtype, space);
}

Buffer* declareTensor(Context& context, tile::TensorKind kind, const TensorType& type) {
  const auto toIndices = [&](const Values& sizes) {
    return llvm::map_to_vector(sizes, [&](Value size) { return toIndex(context, size); });
  };
  auto tensor =
      context.create<tile::TensorOp>(bufferType(type.shape, type.dtype, tile::Space::Global), kind,
                                     kind == tile::TensorKind::Scratch ? "scratch" : "output",
                                     toIndices(type.shape), toIndices(type.strides.value_or(Values{})));
  tensor.setDeclaresStrides(type.strides.has_value());
  return context.make(Buffer{tensor, "", type.shape, type.isTensorFloat});
}

Buffer* allocate(Context& context, Values shape, mlir::Type dtype, tile::Space space) {
  for (Value& size : shape)
    size = toConstant(context, size, "the shape of a shared, fragment or local buffer");
  const mlir::Value handle = context.create<tile::AllocOp>(bufferType(shape, dtype, space), "buffer");
  return context.make(Buffer{handle, "", std::move(shape)});
}

void finishProgram(Context& context, llvm::ArrayRef<mlir::Operation*> parameters,
                   llvm::ArrayRef<tile::TensorOp> returned) {
  eraseUnused(context.program);
  finishRoles(context);
  hoistParameters(context, parameters);
  makeNamesUnique(context.program);
  const auto names = llvm::map_to_vector(returned, [](tile::TensorOp tensor) { return tensor.getName(); });
  context.program.setReturnsAttr(context.builder.getStrArrayAttr(names));
}

} // namespace tlc::frontend
