// The attributes of values and the members of namespaces, such as `A.shape` and `T.copy`.
#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/tilelang/TileLang.h"
#include "compiler/frontend/values/Classes.h"

namespace tlc::frontend {
namespace {

/// TileLang's layouts can be named and made, so that `T.annotate_layout` can ignore them.
bool isLayoutName(llvm::StringRef path) {
  return path.starts_with("tlc.") && (path.contains_insensitive("layout") || path.contains("Fragment"));
}

[[noreturn]] void failUnknown(llvm::StringRef path) {
  const auto [prefix, name] = path.rsplit('.');
  const std::string advice = tilelang::adviceOn(path);
  throw UnknownWord{{{fmt::format(
      "{} is not part of the tile language{}", displayName(path),
      advice.empty() ? suggest(name, Library::get().namesUnder(prefix.str() + ".")) : advice)}}};
}

Value memberOf(Context& context, const Namespace& space, const std::string& name) {
  // TileLang offers `GemmWarpPolicy` from several modules.
  const bool isPolicy = space.path.starts_with("tlc.") && space.path.ends_with(".GemmWarpPolicy");
  const std::string path = (isPolicy ? "tlc.language.GemmWarpPolicy" : space.path) + "." + name;
  if (const std::optional<Value> member = Library::get().find(context, path))
    return *member;
  if (space.path == "torch" && findDtypeName(name) == name)
    return context.string(name);
  // Other namespaces hold much that a kernel may mention without using, such as the keys of `pass_configs`.
  const bool isClosed = space.path == "math" || path.starts_with("tlc.language.");
  if (isClosed && !isLayoutName(path) && Library::get().namesUnder(path + ".").empty())
    failUnknown(path);
  context.spend(static_cast<std::int64_t>(path.size()));
  return context.make(Namespace{path});
}

/// The strides that a tensor declares, or else those of row-major order.
Values stridesOf(Context& context, const Buffer& buffer) {
  Values strides(buffer.shape.size(), 1);
  if (auto tensor = buffer.handle.getDefiningOp<tile::TensorOp>(); tensor && tensor.getDeclaresStrides()) {
    llvm::transform(tensor.getStrides(), strides.begin(), indexScalar);
    return toShape(context, context.tuple(strides));
  }
  for (std::size_t axis = strides.size(); axis-- > 1;)
    strides[axis - 1] = multiply(context, strides[axis], buffer.shape[axis]);
  return strides;
}

/// The attributes that are not methods.
std::map<std::string, Value> propertiesOf(Context& context, Value object) {
  const auto nameOf = [&](mlir::Type type) {
    return context.string(type.isIndex() ? "int64" : typeName(type));
  };
  const auto elementsOf = [&](const Buffer& buffer) {
    return buffer.isTensorFloat ? context.string(kTensorFloat) : nameOf(dtypeOf(buffer));
  };
  if (auto* buffer = object.as<Buffer>())
    return {{"shape", context.tuple(buffer->shape)},
            {"ndim", buffer->shape.size()},
            {"name", context.string(buffer->name)},
            {"dtype", elementsOf(*buffer)},
            {"data", context.make(DataPointer{buffer})}};
  if (const auto* region = object.as<Region>())
    return {{"shape", context.tuple(shapeOf(*region))}, {"dtype", elementsOf(*region->buffer)}};
  if (const auto* missing = object.as<Missing>())
    return {
        {"shape", context.tuple(Values(missing->argument->shape.begin(), missing->argument->shape.end()))},
        {"ndim", missing->argument->shape.size()},
        {"dtype", context.string(missing->argument->dtype)}};
  if (const auto* scalar = object.as<Scalar>(); scalar && scalar->isLiteral && constantOf(object))
    return {{"dtype", nameOf(scalar->type)}, {"value", *constantOf(object)}};
  if (isRunTime(object))
    return {{"dtype", nameOf(exactType(context, object))}};
  if (const auto* text = object.as<std::string>(); text && findDtypeName(*text))
    return {{"bits", dtypeBits(*text)},
            {"bytes", (dtypeBits(*text) + 7) / 8},
            {"itemsize", (dtypeBits(*text) + 7) / 8},
            {"lanes", 1},
            {"is_floating_point", isFloat(toDtype(context, object))}};
  if (object.is<Integer>()) // To TileLang, the sizes in a shape are objects.
    return {{"value", object}};
  if (const auto* slice = object.as<Slice>())
    return {{"start", slice->start}, {"stop", slice->stop}, {"step", slice->step}};
  if (const auto* builtin = object.as<const Builtin>())
    return {{"__name__", context.string(displayName(builtin->path))}};
  if (const auto* instance = object.as<Instance>())
    return instance->attributes;
  return {};
}

std::string methodPrefix(Value object) {
  const auto* sequence = object.as<Sequence>();
  return sequence ? std::array{"<tuple>.", "<list>.", "<set>."}[static_cast<int>(sequence->kind)]
         : object.is<std::string>() ? "<str>."
         : object.is<Dict>()        ? "<dict>."
         : object.is<Accessor>()    ? "<property>."
         : object.is<Buffer>()      ? "<buffer>."
         : object.is<Function>()    ? "<function>."
         : isNumber(object)         ? "<number>."
                                    : "<other>.";
}

} // namespace

Value getAttribute(Context& context, Value object, const std::string& name) {
  if (const auto* space = object.as<Namespace>())
    return memberOf(context, *space, name);
  if (const auto* buffer = object.as<Buffer>(); buffer && name == "strides")
    return context.tuple(stridesOf(context, *buffer));
  if (const auto* owner = object.as<const Builtin>())
    if (const Builtin* member = Library::get().findBuiltin(owner->path + "." + name))
      return member;
  const std::string prefix = methodPrefix(object);
  if (const Builtin* method = Library::get().findBuiltin(prefix + name))
    return context.make(Method{object, method});
  const std::map<std::string, Value> properties = propertiesOf(context, object);
  if (const auto property = properties.find(name); property != properties.end())
    return property->second;
  std::vector<std::string> names = Library::get().namesUnder(prefix);
  llvm::append_range(names, llvm::make_first_range(properties));
  if (const Class* type = object.is<Class>() ? object.as<Class>() : classOf(object))
    for (const Class* owner : type->lineage)
      llvm::append_range(names, llvm::make_first_range(owner->members));
  throw MissingAttribute{
      {fmt::format("{} has no attribute '{}'{}", describe(object), name, suggest(name, names))}};
}

Value callNamespace(Namespace& callee) {
  if (isLayoutName(callee.path) || callee.path.starts_with("logging."))
    return &callee;
  if (callee.path.starts_with("tlc."))
    failUnknown(callee.path);
  const std::string advice = tilelang::adviceOn(callee.path);
  fail("cannot call '{}': no Python runs while a kernel compiles{}", callee.path,
       advice.empty() ? ", and only neighbouring files can be imported" : advice);
}

} // namespace tlc::frontend
