// The words that declare sizes, tensors, buffers and views.
#include "compiler/frontend/ir/Analysis.h"
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend {
namespace {

using tile::Space;

Value constantSize(Context& context, const std::string& name) {
  if (const auto define = context.defines.find(name); define != context.defines.end())
    return toShape(context, toSize(context, define->second, "-D " + name))[0];
  if (const auto inferred = context.inferredConstants.find(name); inferred != context.inferredConstants.end())
    return inferred->second;
  context.remark(fmt::format("no argument or -D gives the size '{}', so it is bound at launch", name));
  context.unboundConstants.insert(name);
  return launchSize(context, name);
}

/// "M, N" or "M N" makes two sizes.
Value declareSizes(Call& call, Value (*declare)(Context&, const std::string&)) {
  const std::string text = call.text("name");
  llvm::SmallVector<llvm::StringRef> names;
  llvm::SplitString(text, names, ", \t\n");
  if (names.empty())
    fail("{} needs a name, as in {}(\"M\")", call.name(), call.name());
  Values sizes;
  for (const llvm::StringRef name : names) {
    call.context.usedDefines.insert(name.str());
    sizes.push_back(declare(call.context, name.str()));
  }
  return sizes.size() == 1 && text.find(',') == std::string::npos ? sizes[0]
                                                                  : call.context.tuple(std::move(sizes));
}

/// A tensor without a dtype holds float32.
TensorType rowMajor(Context& context, Value shape, Value dtype) {
  return {toShape(context, shape), std::nullopt,
          dtype.is<None>() ? context.builder.getF32Type() : toDtype(context, dtype), isTensorFloat(dtype)};
}

Value bitsOf(Context& context, const Values& shape, mlir::Type dtype) {
  Value bits = isBool(dtype) ? 8 : widthOf(dtype);
  for (const Value size : shape)
    bits = multiply(context, bits, size);
  return bits;
}

/// A packed row is padded to a whole byte, and another shape would put the padding elsewhere.
void checkRowsAreWholeBytes(Context& context, const Values& shape, mlir::Type dtype) {
  if (!tile::isPacked(dtype))
    return;
  const std::string problem = fmt::format("a view needs rows of whole bytes, which {} {} does not have",
                                          describeShape(shape), typeName(dtype));
  const Value bits = multiply(context, shape.empty() ? 1 : shape.back(), widthOf(dtype));
  const Value spare = applyBinary(context, Operator::Modulo, bits, 8);
  if (!constantOf(spare))
    checkAtRunTime(context, applyBinary(context, Operator::Equal, spare, 0), problem);
  else if (constantOf(spare) != 0)
    fail("{}", problem);
}

/// An argument is aligned only to its own elements, so a view with wider ones checks its address at launch.
void requireAlignment(Context& context, tile::TensorOp tensor, const Buffer& buffer, mlir::Type dtype) {
  const mlir::OpBuilder::InsertionGuard place(context.builder);
  context.leaveKernel();
  const Value address = indexScalar(context.create<tile::AddressOp>(tensor, nullptr));
  const unsigned bytes = widthOf(dtype) / 8;
  checkAtRunTime(context, applyBinary(context, Operator::Equal, modulo(context, address, bytes), 0),
                 fmt::format("a view as {} needs the address of {} to be a multiple of {} bytes",
                             typeName(dtype), describeBuffer(buffer), bytes));
}

Value makeView(Context& context, Value source, Value shapeValue, Value dtypeValue) {
  const auto* buffer = source.as<Buffer>();
  if (!buffer)
    fail("a view is of a whole buffer, not of {}", describe(source));
  if (buffer->handle.getDefiningOp<tile::WindowsOp>())
    fail("windows overlap, so they have no row-major view");
  const mlir::Type dtype = dtypeValue.is<None>() ? dtypeOf(*buffer) : toDtype(context, dtypeValue);
  Values shape = shapeValue.is<None>() ? buffer->shape : toShape(context, shapeValue);
  const Space space = spaceOf(*buffer);
  llvm::SmallVector<mlir::Value> sizes;
  for (Value& size : shape)
    if (space == Space::Global)
      sizes.push_back(toIndex(context, size));
    else
      size = toConstant(context, size, "the shape of this view");

  checkRowsAreWholeBytes(context, buffer->shape, dtypeOf(*buffer));
  checkRowsAreWholeBytes(context, shape, dtype);
  const std::string mismatch = fmt::format("a view of {} {} does not have the size of {}, which is {} {}",
                                           describeShape(shape), typeName(dtype), describeBuffer(*buffer),
                                           describeShape(buffer->shape), typeName(dtypeOf(*buffer)));
  const Value before = bitsOf(context, buffer->shape, dtypeOf(*buffer)),
              after = bitsOf(context, shape, dtype);
  const std::optional<Integer> difference = constantDifference(before, after);
  if (difference.value_or(0) != 0)
    fail("{}", mismatch);
  if (!difference)
    checkAtRunTime(context, applyBinary(context, Operator::Equal, before, after), mismatch);

  mlir::Value root = inScope(context, buffer->handle);
  if (auto view = root.getDefiningOp<tile::ViewOp>())
    root = view.getSource();
  if (auto tensor = root.getDefiningOp<tile::TensorOp>(); tensor && tensor.getDeclaresStrides())
    fail("{} has strides of its own, so it has no row-major view", describeBuffer(*buffer));
  if (auto tensor = root.getDefiningOp<tile::TensorOp>();
      tensor && widthOf(dtype) > std::max<std::int64_t>(tensor.getType().getElementBits(), 8))
    requireAlignment(context, tensor, *buffer, dtype);
  return context.make(Buffer{context.create<tile::ViewOp>(bufferType(shape, dtype, space), root, sizes), "",
                             shape,
                             dtypeValue.is<None>() ? buffer->isTensorFloat : isTensorFloat(dtypeValue)});
}

Value tensorType(Call& call) {
  Context& context = call.context;
  if (call.has("data")) {
    if (call.has("strides"))
      fail("a view is row-major, so it takes no strides; index the buffer itself");
    const auto* data = call["data"].as<DataPointer>();
    return makeView(context, data ? data->buffer : call["data"], call["shape"], call["dtype"]);
  }
  TensorType type = rowMajor(context, call["shape"], call["dtype"]);
  if (call.has("strides")) {
    if (tile::isPacked(type.dtype))
      fail("a tensor of the packed type {} cannot declare strides; T.Tensor takes strided bytes too",
           typeName(type.dtype));
    type.strides = toShape(context, call["strides"]);
    if (type.strides->size() != type.shape.size())
      fail("the shape {} needs {} strides, not {}", describeShape(type.shape), type.shape.size(),
           type.strides->size());
  }
  return context.make(std::move(type));
}

/// The sizes may be spelt out one by one, and the dtype may follow them.
Value newTensor(Call& call, tile::TensorKind kind) {
  Context& context = call.context;
  if (context.within.launch)
    fail("{} must stand outside 'with T.Kernel(...)'", call.name());
  Value dtype = call["dtype"];
  if (!call.rest.empty() && call.rest.back().is<std::string>()) {
    dtype = call.rest.back();
    call.rest.pop_back();
  }
  if (call.rest.empty() && !call.has("shape"))
    fail("{} needs the argument 'shape'", call.name());
  const Value shape = call.get("shape", call.rest.size() == 1 ? call.rest[0] : context.tuple(call.rest));
  return declareTensor(context, kind, rowMajor(context, shape, dtype));
}

Value newBuffer(Call& call, Space space) {
  constexpr std::array kSpaces{Space::Shared,   Space::Shared, Space::Fragment,
                               Space::Fragment, Space::Local,  Space::Local};
  if (call.has("scope"))
    space = kSpaces[call.choice(
        "scope", {"shared", "shared.dyn", "fragment", "local.fragment", "local", "local.var"})];
  call.context.requireKernel(call.name());
  if (space != Space::Local && call.context.within.parallel)
    fail("{} belongs to the whole block, so it cannot stand in T.Parallel; move it out, or use T.alloc_local",
         call.name());
  Buffer* buffer = allocate(call.context, toShape(call.context, call["shape"]),
                            toDtype(call.context, call["dtype"]), space);
  buffer->isTensorFloat = isTensorFloat(call["dtype"]);
  return buffer;
}

Value newVariable(Call& call) {
  Context& context = call.context;
  context.requireKernel(call.name());
  // TileLang also takes the scope in the place of the initial value.
  const bool isScope = call["init"].is<std::string>();
  call.choice(isScope ? "init" : "scope", {"local.var", "local"});
  const Region* element =
      context.make(Region{allocate(context, {}, toDtype(context, call["dtype"]), Space::Local)});
  store(context, *element, isScope ? 0 : call.get("init", 0));
  return context.make(Variable{element});
}

} // namespace

void addStorage(Library& library) {
  for (const std::string& spelling : dtypeSpellings())
    library.addConstant(Library::kLanguage + spelling, std::string(*findDtypeName(spelling)));
  library.addWord("dtype", "name", [](Call& call) {
    const std::optional<std::string_view> name =
        call["name"].is<std::string>() ? findDtypeName(call.text("name")) : std::nullopt;
    return call.context.string(name ? std::string(*name) : typeName(toDtype(call.context, call["name"])));
  });
  library.addWord("const", "name dtype?", [](Call& call) { return declareSizes(call, constantSize); });
  library.addWord("dynamic symbolic", "name dtype?",
                  [](Call& call) { return declareSizes(call, launchSize); });
  library.addWord("Tensor Buffer", "shape dtype? data? strides?", tensorType);
  library.addWord("StridedTensor", "shape strides dtype?", tensorType);
  library.addWord("empty", "* shape? dtype?",
                  [](Call& call) { return newTensor(call, tile::TensorKind::Output); });
  library.addWord("alloc_global", "* shape? dtype?",
                  [](Call& call) { return newTensor(call, tile::TensorKind::Scratch); });
  library.addWord("alloc_shared", "shape dtype scope?",
                  [](Call& call) { return newBuffer(call, Space::Shared); });
  library.addWord("alloc_fragment", "shape dtype scope?",
                  [](Call& call) { return newBuffer(call, Space::Fragment); });
  library.addWord("alloc_local", "shape dtype scope?",
                  [](Call& call) { return newBuffer(call, Space::Local); });
  library.addWord("alloc_var", "dtype init? scope?", newVariable);
  library.add("<buffer>.", "scope", "self", [](Call& call) {
    constexpr std::array kScopes{"global", "shared.dyn", "local.fragment", "local"};
    return call.context.string(kScopes[static_cast<std::size_t>(spaceOf(*call["self"].as<Buffer>()))]);
  });
  library.addWord("reshape", "src shape",
                  [](Call& call) { return makeView(call.context, call["src"], call["shape"], {}); });
  library.addWord("view", "src shape? dtype?", [](Call& call) {
    return makeView(call.context, call["src"], call["shape"], call["dtype"]);
  });
}

} // namespace tlc::frontend
