// C in a kernel: its text, calls of it, and the pointers that it is given.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/Threads.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend::tilelang {
namespace {

/// Whether the user's own C has the name, and so may define it.
bool isMentioned(Context& context, llvm::StringRef name) {
  const auto sources = context.program->getAttrOfType<mlir::ArrayAttr>(tile::kSourcesAttribute);
  return sources && !name.starts_with("__") && !name.starts_with("tl::") &&
         llvm::any_of(sources.getAsValueRange<mlir::StringAttr>(),
                      [&](llvm::StringRef text) { return text.contains(name); });
}

void importSource(Context& context, const std::string& text) {
  for (const char* name : {"blockIdx", "gridDim", "threadIdx.y", "threadIdx.z"})
    if (text.find(name) != std::string::npos)
      context.warn(fmt::format("this C reads {}, but tlc launches grids and blocks of one dimension, and may "
                               "reorder the blocks; pass the index as an argument",
                               name));
  const auto before = context.program->getAttrOfType<mlir::ArrayAttr>(tile::kSourcesAttribute);
  llvm::SmallVector<mlir::Attribute> sources(before ? before.getValue() : llvm::ArrayRef<mlir::Attribute>());
  if (const mlir::Attribute source = context.builder.getStringAttr(text);
      !text.empty() && !llvm::is_contained(sources, source)) {
    sources.push_back(source);
    context.program->setAttr(tile::kSourcesAttribute, context.builder.getArrayAttr(sources));
  }
}

/// "r", "w" or "rw", from that text or from TVM's mask.
std::string accessArgument(Call& call, std::string_view parameter) {
  constexpr std::array kAccesses{"r", "w", "rw"};
  if (const std::optional<Integer> mask = constantOf(call[parameter]); mask && *mask >= 1 && *mask <= 3)
    return kAccesses[static_cast<std::size_t>(*mask - 1)];
  return kAccesses[call.choice(parameter, {"r", "w", "rw"})];
}

Value pointTo(Context& context, Region element, Value offset, std::string access) {
  // The offset counts elements in row-major order.
  for (std::size_t axis = element.axes.size(); axis-- > 0 && integerOf(offset) != 0;) {
    const Value place = add(context, element.axes[axis].offset, offset), size = element.buffer->shape[axis];
    element.axes[axis].offset = axis == 0 ? place : modulo(context, place, size);
    offset = floorDivide(context, place, size);
  }
  return context.make(DataPointer{element.buffer, context.make(element), std::move(access)});
}

/// C expects row-major order, which a view is sure to have.
mlir::Value inRowMajorOrder(Context& context, const Buffer& buffer) {
  const tile::Space space = spaceOf(buffer);
  if (space == tile::Space::Fragment)
    fail("{} is spread over the threads, so it has no address; copy a thread's elements into T.alloc_local",
         describeBuffer(buffer));
  if (tile::isPacked(dtypeOf(buffer)) || buffer.handle.getDefiningOp<tile::WindowsOp>())
    fail("the elements of {} have no addresses; pass a T.view of it as uint8", describeBuffer(buffer));
  auto tensor = buffer.handle.getDefiningOp<tile::TensorOp>();
  if (space == tile::Space::Local || buffer.handle.getDefiningOp<tile::ViewOp>() ||
      (tensor && tensor.getDeclaresStrides()))
    return buffer.handle;
  return context.create<tile::ViewOp>(buffer.handle.getType(), buffer.handle,
                                      tensor ? mlir::ValueRange(tensor.getSizes()) : mlir::ValueRange());
}

bool isNoType(Value dtype) {
  const auto* name = dtype.as<std::string>();
  return dtype.is<None>() || (name && llvm::is_contained({"", "void", "handle"}, *name));
}

/// Either the result's dtype comes first, or it is a keyword.
Value callC(Call& call, bool isPure) {
  Context& context = call.context;
  context.requireKernel(call.name());
  llvm::ArrayRef<Value> arguments = call.rest;
  const Value dtype = call.has("dtype") || arguments.empty() ? call["dtype"] : arguments.consume_front();
  const auto* name = arguments.empty() ? nullptr : arguments.consume_front().as<std::string>();
  if (!name || name->empty() ||
      !llvm::all_of(*name, [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_:<>, -").contains(c); }))
    fail("{} takes the result's dtype, the name of a C function, and its arguments", call.name());
  if (!isMentioned(context, llvm::StringRef(*name).split('<').first))
    if (const Value word = call.callWritten("externs", "find", {context.string(*name)}); !word.is<None>()) {
      const Value result = call.evaluator.invoke(word, positional(arguments));
      return isNoType(dtype) || result.is<None>() ? Value() : cast(context, result, toDtype(context, dtype));
    }
  if (llvm::StringRef(*name).starts_with("tl::"))
    fail("'{}' belongs to TileLang's own headers, and tlc has no word for it; define a function in "
         "T.import_source, outside that namespace",
         *name);

  llvm::SmallVector<mlir::Attribute> parameters;
  llvm::SmallVector<mlir::Value> operands;
  for (const Value argument : arguments) {
    if (isNumber(argument)) {
      mlir::Type type = naturalType(context, argument);
      if (type.isIndex())
        type = context.builder.getIntegerType(
            llvm::isInt<32>(static_cast<std::int64_t>(integerOf(argument).value_or(0))) ? 32 : 64);
      parameters.push_back(mlir::TypeAttr::get(type));
      operands.push_back(cast(context, argument, type).value);
      continue;
    }
    const Region element = elementAt(argument, "an argument of a C function that is no number");
    const auto* pointer = argument.as<DataPointer>();
    const llvm::SmallVector<mlir::Value> indices = offsetsOf(context, element);
    parameters.push_back(context.builder.getStringAttr(pointer ? pointer->access : "rw"));
    operands.push_back(inRowMajorOrder(context, *element.buffer));
    operands.append(indices);
  }
  const mlir::Type type = isNoType(dtype) ? nullptr : toDtype(context, dtype);
  if (type && tile::isPacked(type))
    fail("a C function cannot return the packed type {}", typeName(type));
  auto op = context.create<tile::CallOp>(type ? tile::scalarTypeOf(type) : nullptr, *name,
                                         context.builder.getArrayAttr(parameters), operands, isPure);
  return type ? Scalar{op.getResult(), type} : Value();
}

} // namespace

Region elementAt(Value pointer, std::string_view what) {
  const auto* data = pointer.as<DataPointer>();
  Region element = data && data->element ? *data->element : toRegion(data ? data->buffer : pointer, what);
  for (Region::Axis& axis : element.axes)
    axis = {axis.offset, 1, true};
  return element;
}

void addUserC(Library& library) {
  library.addWord("import_source", "source?", [](Call& call) {
    importSource(call.context, call.text("source"));
    return Value();
  });
  library.extend("tlc.language.Kernel", "prelude?", [](Call& call, const auto& before) {
    importSource(call.context, call.text("prelude"));
    return before(call);
  });
  library.addWord("call_extern", "* dtype?", [](Call& call) { return callC(call, /*isPure=*/false); });
  library.addWord("call_pure_extern", "* dtype?", [](Call& call) { return callC(call, /*isPure=*/true); });
  library.addWord("address_of", "obj", [](Call& call) {
    return pointTo(call.context, elementAt(call["obj"], call.describeArgument("obj")), 0, "rw");
  });
  // A pointer may reach any of its buffer, so its extents say nothing more.
  library.addWord("access_ptr", "base access_type? * offset? extent? ignore_last_ndim?", [](Call& call) {
    Region element = elementAt(call["base"], call.describeArgument("base"));
    for (Region::Axis& axis : llvm::MutableArrayRef(element.axes).take_back(call.integer("ignore_last_ndim")))
      axis.offset = 0;
    return pointTo(call.context, element, call.get("offset", 0), accessArgument(call, "access_type"));
  });
  library.addWord("tvm_access_ptr", "ptype@ data offset extent rw_mask", [](Call& call) {
    return pointTo(call.context, elementAt(call["data"], call.describeArgument("data")), call["offset"],
                   accessArgument(call, "rw_mask"));
  });
}

} // namespace tlc::frontend::tilelang
