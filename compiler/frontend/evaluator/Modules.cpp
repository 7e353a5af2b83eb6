// Imports modules, and runs just those top-level statements that a name depends on.
#include "compiler/frontend/evaluator/Interpreter.h"
#include "compiler/frontend/library/Library.h"
#include "compiler/frontend/library/Words.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/SaveAndRestore.h"

namespace tlc::frontend {
namespace {

llvm::ArrayRef<std::size_t> bindersOf(const Module& module, std::string_view name) {
  if (!module.file)
    return {};
  const auto found = module.file->binders.find(name);
  return found == module.file->binders.end() ? llvm::ArrayRef<std::size_t>() : llvm::ArrayRef(found->second);
}

std::string parentOf(const std::string& folder) {
  llvm::SmallString<256> parent(folder);
  llvm::sys::path::append(parent, "..");
  llvm::sys::path::remove_dots(parent, true);
  return parent.str().str();
}

/// Projects often name a part of a package after one of these, but mean the installed one when they import
/// it.
bool isInstalledName(llvm::StringRef name) {
  return llvm::is_contained<llvm::StringRef>({"abc", "collections", "dataclasses", "enum", "functools",
                                              "itertools", "logging", "numpy", "operator", "random", "torch",
                                              "triton", "tvm", "types", "typing", "warnings"},
                                             name);
}

/// Beside the file, or beside one of the packages that it is in.
std::optional<ModulePath> findNeighbour(std::string folder, llvm::StringRef name) {
  for (int depth = 0; depth < limits::kNesting; ++depth, folder = parentOf(folder)) {
    const std::optional<ModulePath> package = findModule(folder, "");
    const bool isInPackage = package && !package->file.empty();
    if (std::optional<ModulePath> found = findModule(folder, name);
        found && !(isInstalledName(name) && (isInPackage || found->isPackage)))
      return found;
    if (!isInPackage)
      break;
  }
  return std::nullopt;
}

Module* moduleOf(Context& context, const SourceFile& file) {
  return context.make(Module{&file, llvm::sys::path::parent_path(file.path).str(), false,
                             std::vector<Scope*>(file.tree.statements.size())});
}

} // namespace

Interpreter::Interpreter(Context& context, SourceFiles& files) : context_(context), files_(files) {
  const SourceFile& file = files.main();
  main_ = modules_[file.path] = moduleOf(context, file);
  context.callMethod = [this](Value object, const std::string& name, const Values& arguments) {
    const std::optional<Value> method = findMethod(object, name);
    return method ? std::optional(invoke(*method, positional(arguments))) : std::nullopt;
  };
}

Module* Interpreter::openModule(const ModulePath& path) {
  const SourceFile* file = path.file.empty() ? nullptr : &files_.load(path.file);
  Module*& module = modules_[file ? path.file : path.folder];
  if (!module)
    module = context_.make(Module{file, path.folder, path.isPackage,
                                  std::vector<Scope*>(file ? file->tree.statements.size() : 0)});
  return module;
}

Value Interpreter::valueOfDefinition(const Statement& definition) {
  const Suite& statements = main_->file->tree.statements;
  return runTopLevel(*main_, llvm::find(statements, &definition) - statements.begin())
      ->bindings[definition.name]
      .value;
}

/// The value is that of the last statement before the current one to bind the name, or else of a later one.
std::optional<Value> Interpreter::findGlobal(Module& module, std::string_view name) {
  if (const auto set = overrides.find(name); set != overrides.end() && &module == main_) {
    context_.usedDefines.insert(set->first);
    return set->second;
  }
  if (const auto set = module.assigned.find(name); set != module.assigned.end())
    return set->second;
  if (name == "__name__")
    return context_.string("tlc_kernel");
  const llvm::ArrayRef<std::size_t> binders = bindersOf(module, name);
  const std::size_t earlier = llvm::lower_bound(binders, module.position) - binders.begin();
  for (const llvm::ArrayRef<std::size_t> candidates :
       {binders.take_front(earlier), binders.drop_front(earlier)})
    for (const std::size_t position : llvm::reverse(candidates)) {
      context_.spend(1);
      const Scope* scope = runTopLevel(module, position);
      if (const auto found = scope->bindings.find(name); found != scope->bindings.end() && !scope->isRunning)
        return found->second.value;
    }
  return findInStarImports(module, name);
}

Scope* Interpreter::runTopLevel(Module& module, std::size_t position) {
  if (module.scopes[position])
    return module.scopes[position];
  Scope* scope = module.scopes[position] = context_.make(Scope{&module});
  scope->position = position;
  const llvm::scope_exit forgetIfFailed(
      [&] { module.scopes[position] = scope->isRunning ? nullptr : scope; });

  const mlir::OpBuilder::InsertionGuard place(context_.builder);
  context_.leaveKernel();
  const llvm::SaveAndRestore outside(context_.within, Surroundings{.kernel = context_.within.kernel});
  const llvm::SaveAndRestore current(module.position, position);
  const llvm::SaveAndRestore inside(scope_, scope);
  const llvm::SaveAndRestore<LoopState*> noLoop(loop_, nullptr);
  std::vector<mlir::Location> callers = std::exchange(context_.callers, {});
  run(*module.file->tree.statements[position]);
  context_.callers = std::move(callers);
  scope->isRunning = false;
  return scope;
}

std::optional<Value> Interpreter::findInStarImports(Module& module, std::string_view name) {
  for (const std::size_t position : llvm::reverse(bindersOf(module, "*"))) {
    const Visit visit(*this, context_.here);
    Scope* scope = runTopLevel(module, position);
    const auto imported = scope->bindings.find("*");
    if (imported == scope->bindings.end() || scope->isRunning)
      continue;
    // While it counts as running, modules that import each other do not search each other for ever.
    const llvm::SaveAndRestore searching(scope->isRunning, true);
    for (const Value source : imported->second.value.as<Sequence>()->items) {
      const auto* space = source.as<Namespace>();
      if (auto found = space ? Library::get().find(context_, fmt::format("{}.{}", space->path, name))
                             : findGlobal(*source.as<Module>(), name))
        return found;
    }
  }
  return std::nullopt;
}

Value Interpreter::importModule(llvm::StringRef name, const Module& importer) {
  if (name == "__main__")
    return main_;
  if (const auto given = context_.options.modules.find(name.str()); given != context_.options.modules.end()) {
    const SourceFile& file = files_.load(given->first, given->second.text, given->second.fileName);
    Module*& module = modules_["<" + given->first + ">"];
    return module = module ? module : moduleOf(context_, file);
  }
  if (const SourceFile* file =
          name.starts_with(kWordsPackage) ? findWordsFile(name.rsplit('.').second) : nullptr) {
    Module*& module = modules_["<" + name.str() + ">"];
    return module = module ? module : moduleOf(context_, *file);
  }
  const llvm::StringRef path = name.ltrim('.');
  const auto [root, rest] = path.split('.');
  const std::size_t dots = name.size() - path.size();
  std::optional<ModulePath> found;
  if (dots > 0) {
    std::string folder = importer.folder;
    for (std::size_t up = 1; up < std::min<std::size_t>(dots, limits::kNesting); ++up)
      folder = parentOf(folder);
    found = findModule(folder, root);
    if (!found)
      fail("there is no file or package '{}' to import", name.str());
  } else if (root != "tlc" && root != "tilelang" && root != "math") {
    found = findNeighbour(importer.folder, root);
    if (!found)
      found = findNeighbour(main_->folder, root);
  }
  if (!found && (root == "tilelang" || path.starts_with("tlc.tilelang")))
    context_.tileLangFiles.insert(context_.here.file);
  if (!found)
    return context_.make(
        Namespace{(root == "tilelang" ? "tlc" : root.str()) + path.substr(root.size()).str()});

  Value module = openModule(*found);
  for (const llvm::StringRef part : llvm::split(rest, '.')) {
    found = found->isPackage ? findModule(found->folder, part) : std::nullopt;
    if (!found)
      fail("there is no file or package '{}' to import", name.str());
    module = openModule(*found);
  }
  return module;
}

Value Interpreter::memberOf(Value object, const std::string& name) {
  if (const std::optional<Value> attribute = findAttribute(object, name))
    return *attribute;
  auto* module = object.as<Module>();
  if (!module)
    return getAttribute(context_, object, name);
  if (const std::optional<Value> member = findGlobal(*module, name))
    return *member;
  if (const auto inner = module->isPackage ? findModule(module->folder, name) : std::nullopt)
    return openModule(*inner);
  if (!module->file)
    fail("the folder {} has no module '{}'", module->folder, name);
  throw MissingAttribute{{fmt::format(
      "{} does not define '{}'{}", llvm::sys::path::filename(module->file->path).str(), name,
      suggest(name, llvm::to_vector_of<std::string>(llvm::make_first_range(module->file->binders))))}};
}

Value Interpreter::writtenWord(const std::string& file, const std::string& name) {
  return memberOf(importModule(std::string(kWordsPackage) + file, *main_), name);
}

} // namespace tlc::frontend
