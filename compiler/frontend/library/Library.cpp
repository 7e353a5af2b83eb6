// Looks up builtins, constants and the attributes of values.
#include "compiler/frontend/library/Library.h"

#include "compiler/frontend/ir/Arithmetic.h"
#include "compiler/frontend/ir/Program.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Scalars.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/TileLang.h"
#include "compiler/frontend/values/Classes.h"

#include "llvm/ADT/StringExtras.h"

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
  // TileLang offers this one from several modules.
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

/// Those that a tensor declares, or else those of row-major order.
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

Library::Library() {
  for (const auto addGroup : {addPythonFunctions, addObjects, addMethods, addMath, addDecorators, addStorage,
                              addControl, addTileOperations, addFolds, addWindows, addProducts, addRings,
                              addScalarFunctions, addEffects, addGradients})
    addGroup(*this);
  tilelang::addVocabulary(*this);
}

const Library& Library::get() {
  static const Library library;
  return library;
}

const Builtin* Library::findBuiltin(const std::string& path) const {
  const auto found = builtins_.find(path);
  return found == builtins_.end() ? nullptr : &found->second;
}

std::optional<Value> Library::find(Context& context, const std::string& path) const {
  const std::optional<Value> found = findExactly(context, path);
  return found ? found : tilelang::findElsewhere(context, path);
}

std::optional<Value> Library::findExactly(Context& context, const std::string& path) const {
  if (const Builtin* builtin = findBuiltin(path))
    return builtin;
  const auto found = constants_.find(path);
  if (found == constants_.end())
    return std::nullopt;
  const auto* real = std::get_if<double>(&found->second);
  return real ? *real : context.string(std::get<std::string>(found->second));
}

std::vector<std::string> Library::namesUnder(llvm::StringRef prefix) const {
  std::vector<std::string> names;
  const auto collect = [&](const auto& table) {
    for (auto entry = table.lower_bound(prefix.str());
         entry != table.end() && entry->first.starts_with(prefix); ++entry)
      if (entry->first.front() != '<' || !prefix.empty())
        names.push_back(llvm::StringRef(entry->first).substr(prefix.size()).split('.').first.str());
  };
  collect(builtins_);
  collect(constants_);
  return names;
}

void Library::add(llvm::StringRef prefix, llvm::StringRef names, llvm::StringRef signature,
                  const std::function<Value(Call&)>& run) {
  for (const llvm::StringRef name : llvm::split(names, ' ')) {
    const std::string path = (prefix + name).str();
    builtins_.try_emplace(path, path, signature, run);
  }
}

void Library::addWritten(const std::string& file, llvm::StringRef paths) {
  for (const llvm::StringRef path : llvm::split(paths, ' '))
    add("", path, "& * **", [file, name = path.substr(path.rfind('.') + 1).str()](Call& call) {
      return call.evaluator.invoke(call.evaluator.writtenWord(file, name), call.others());
    });
}

void Library::addKeyword(const std::string& path, llvm::StringRef parameter, std::string keyword) {
  std::ranges::find(builtins_.at(path).slots, parameter, &Builtin::Slot::name)->otherName =
      std::move(keyword);
}

void Library::extend(const std::string& path, llvm::StringRef parameters,
                     const std::function<Value(Call&, const std::function<Value(Call&)>&)>& run) {
  Builtin& builtin = builtins_.at(path);
  llvm::append_range(builtin.slots,
                     Builtin(path, (builtin.takesRest ? "* " : "") + parameters.str(), {}).slots);
  builtin.run = [run, before = builtin.run](Call& call) { return run(call, before); };
}

void Library::addAlias(const std::string& path, const std::string& meaning) {
  builtins_.try_emplace(path, builtins_.at(meaning)).first->second.path = path;
}

void Library::addHint(const std::string& path, std::string keyword) {
  builtins_.at(path).slots.push_back(
      {.name = std::move(keyword), .isOptional = true, .isKeywordOnly = true, .isIgnored = true});
}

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
