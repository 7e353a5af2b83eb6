// The tables of builtins and constants, by their dotted names.
#include "compiler/frontend/library/Library.h"

#include "compiler/frontend/tilelang/TileLang.h"

#include "llvm/ADT/StringExtras.h"

namespace tlc::frontend {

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

} // namespace tlc::frontend
