// Loads files, and notes which of their statements bind which names.
#include "compiler/frontend/evaluator/SourceFiles.h"

#include "compiler/frontend/Context.h"
#include "compiler/frontend/library/Words.h"
#include "compiler/frontend/syntax/Parser.h"

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace tlc::frontend {
namespace {

using Kind = Expression::Kind;

void collectTargets(const Expression* target, std::set<std::string>& names) {
  while (target->kind == Kind::Subscript || target->kind == Kind::Star)
    target = target->operands[0];
  if (target->kind == Kind::Name)
    names.insert(target->text);
  if (target->kind == Kind::Tuple || target->kind == Kind::List)
    for (const Expression* part : target->operands)
      collectTargets(part, names);
}

/// The list or dict that a call such as `sizes.append(64)` changes.
const Expression* changedBy(const Expression& call) {
  static const std::set<std::string> changes{"append", "extend", "insert", "pop",   "remove",    "reverse",
                                             "sort",   "update", "add",    "clear", "setdefault"};
  const Expression* method = call.kind == Kind::Call ? call.operands[0] : nullptr;
  return method && method->kind == Kind::Attribute && changes.contains(method->text) ? method->operands[0]
                                                                                     : nullptr;
}

void parseInto(SourceFile& file, std::string_view text, unsigned buffer) {
  Parser::parseFile(text, buffer, file.tree);
  for (const auto [position, statement] : llvm::enumerate(file.tree.statements))
    for (const std::string& name : namesBoundBy(*statement))
      file.binders[name].push_back(position);
}

} // namespace

std::set<std::string> namesBoundBy(const Statement& top) {
  std::set<std::string> names;
  for (Suite pending{&top}; !pending.empty();) {
    const Statement& statement = *pending.back();
    pending.pop_back();
    if (!statement.name.empty())
      names.insert(statement.name);
    llvm::SmallVector<const Expression*> targets;
    switch (statement.kind) {
    case Statement::Kind::Class:
    case Statement::Kind::Function: continue;
    case Statement::Kind::Assign:
      targets.assign(statement.operands.begin(), statement.operands.end() - 1);
      break;
    case Statement::Kind::Update:
    case Statement::Kind::Annotate:
    case Statement::Kind::For: targets = {statement.operands[0]}; break;
    case Statement::Kind::With: targets = {statement.operands[1]}; break;
    case Statement::Kind::Expression: targets = {changedBy(*statement.operands[0])}; break;
    default: break;
    }
    for (const Expression* target : targets)
      if (target)
        collectTargets(target, names);
    llvm::append_range(pending, statement.body);
    llvm::append_range(pending, statement.otherwise);
  }
  return names;
}

const SourceFile* findWordsFile(std::string_view name) {
  static const auto files = [] {
    std::map<std::string_view, SourceFile> parsed;
    for (const WordsFile& file : wordsFiles())
      parseInto(parsed[file.name], file.text, 0);
    return parsed;
  }();
  const auto found = files.find(name);
  return found == files.end() ? nullptr : &found->second;
}

std::optional<ModulePath> findModule(const std::string& folder, llvm::StringRef name) {
  llvm::SmallString<256> base(folder);
  if (!name.empty())
    llvm::sys::path::append(base, name);
  const std::string package = base.empty() ? "." : base.str().str();
  if (llvm::sys::fs::is_regular_file(package + "/__init__.py"))
    return ModulePath{package + "/__init__.py", package, true};
  if (!name.empty() && llvm::sys::fs::is_regular_file(package + ".py"))
    return ModulePath{package + ".py", folder, false};
  if (llvm::sys::fs::is_directory(package))
    return ModulePath{"", package, true};
  return std::nullopt;
}

const SourceFile& SourceFiles::main() {
  const llvm::MemoryBuffer* buffer = sources_.getMemoryBuffer(sources_.getMainFileID());
  if (const auto known = files_.find(buffer->getBufferIdentifier().str()); known != files_.end())
    return known->second;
  countBytes(buffer->getBufferSize());
  return files_[buffer->getBufferIdentifier().str()] = parse(sources_.getMainFileID());
}

const SourceFile& SourceFiles::load(const std::string& path) {
  if (const auto known = files_.find(path); known != files_.end())
    return known->second;
  if (std::uint64_t size = 0; !llvm::sys::fs::file_size(path, size))
    countBytes(size);
  auto buffer = llvm::MemoryBuffer::getFile(path, false, true, true);
  if (!buffer)
    fail("cannot read {}: {}", path, buffer.getError().message());
  return files_[path] = parse(sources_.AddNewSourceBuffer(std::move(*buffer), {}));
}

const SourceFile& SourceFiles::load(const std::string& module, const std::string& text,
                                    const std::string& fileName) {
  if (const auto known = modules_.find(module); known != modules_.end())
    return known->second;
  countBytes(text.size());
  return modules_[module] =
             parse(sources_.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, fileName), {}));
}

void SourceFiles::countBytes(std::uint64_t bytes) {
  bytes_ += bytes;
  if (bytes_ > limits::kSourceSize)
    exceedLimit("source size", limits::kSourceSize, "bytes");
}

SourceFile SourceFiles::parse(unsigned buffer) {
  const llvm::MemoryBuffer* source = sources_.getMemoryBuffer(buffer);
  SourceFile file{source->getBufferIdentifier().str()};
  parseInto(file, source->getBuffer(), buffer);
  return file;
}

} // namespace tlc::frontend
