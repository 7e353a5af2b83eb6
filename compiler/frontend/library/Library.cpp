// Looks up builtins, constants and the attributes of values.
#include "compiler/frontend/library/Library.h"

#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/ir/Types.h"
#include "compiler/frontend/tilelang/TileLang.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend {
namespace {

/// TileLang's layouts can be named and made, so that `T.annotate_layout` can ignore them.
bool isLayoutName(llvm::StringRef path) {
  return path.starts_with("tlc.") && (path.contains_insensitive("layout") || path.ends_with(".Fragment"));
}

[[noreturn]] void failUnknown(llvm::StringRef path) {
  const auto [prefix, name] = path.rsplit('.');
  fail("{} is not part of the tile language{}", displayName(path),
       suggest(name, Library::get().namesUnder(prefix.str() + ".")));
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
            {"dtype", elementsOf(*buffer)},
            {"data", context.make(DataPointer{buffer})}};
  if (const auto* region = object.as<Region>())
    return {{"shape", context.tuple(shapeOf(*region))}, {"dtype", elementsOf(*region->buffer)}};
  if (const auto* missing = object.as<Missing>())
    return {
        {"shape", context.tuple(Values(missing->argument->shape.begin(), missing->argument->shape.end()))},
        {"dtype", context.string(missing->argument->dtype)}};
  if (isRunTime(object))
    return {{"dtype", nameOf(exactType(context, object))}};
  if (const auto* text = object.as<std::string>(); text && findDtypeName(*text))
    return {{"bits", dtypeBits(*text)}};
  return {};
}

std::string methodPrefix(Value object) {
  const auto* sequence = object.as<Sequence>();
  return sequence                   ? sequence->kind == Sequence::Kind::List ? "<list>." : "<tuple>."
         : object.is<std::string>() ? "<str>."
         : object.is<Dict>()        ? "<dict>."
         : isNumber(object)         ? "<number>."
                                    : "<other>.";
}

} // namespace

Library::Library() {
  for (const auto addGroup :
       {addPythonFunctions, addMethods, addMath, addDecorators, addStorage, addControl, addTileOperations,
        addWindows, addProducts, addRings, addScalarFunctions, addEffects})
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
  const std::string prefix = methodPrefix(object);
  if (const Builtin* method = Library::get().findBuiltin(prefix + name))
    return context.make(Method{object, method});
  const std::map<std::string, Value> properties = propertiesOf(context, object);
  if (const auto property = properties.find(name); property != properties.end())
    return property->second;
  std::vector<std::string> names = Library::get().namesUnder(prefix);
  llvm::append_range(names, llvm::make_first_range(properties));
  fail("{} has no attribute '{}'{}", describe(object), name, suggest(name, names));
}

Value callNamespace(Namespace& callee) {
  if (isLayoutName(callee.path))
    return &callee;
  if (callee.path.starts_with("tlc."))
    failUnknown(callee.path);
  fail(
      "cannot call '{}': no Python runs while a kernel compiles, and only neighbouring files can be imported",
      callee.path);
}

} // namespace tlc::frontend
