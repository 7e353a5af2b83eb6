// Reads and parses each file once, and finds the files that imports name.
#pragma once

#include "compiler/frontend/syntax/Ast.h"

#include "llvm/Support/SourceMgr.h"

#include <map>
#include <set>

namespace tlc::frontend {

struct SourceFile {
  std::string path;
  SyntaxTree tree;
  /// For each name, the top-level statements that may bind it or change its contents; "*" for star imports.
  std::map<std::string, std::vector<std::size_t>, std::less<>> binders;
};

/// The names that a statement may bind, or whose contents it may change.
std::set<std::string> namesBoundBy(const Statement& top);

/// A file of words that are written in the language; null if there is none of that name.
const SourceFile* findWordsFile(std::string_view name);

/// Where the source of a module is.
struct ModulePath {
  std::string file;   ///< Empty for a folder without `__init__.py`.
  std::string folder; ///< The package itself, or the folder that the file is in.
  bool isPackage;
};

/// `name.py`, or the package `name`, in `folder`. An empty name stands for the folder itself.
std::optional<ModulePath> findModule(const std::string& folder, llvm::StringRef name);

class SourceFiles {
public:
  explicit SourceFiles(llvm::SourceMgr& sources) : sources_(sources) {}

  const SourceFile& main();
  const SourceFile& load(const std::string& path);
  /// A module that is no file. Several may be pieces of one, and have its name.
  const SourceFile& load(const std::string& module, const std::string& text, const std::string& fileName);

private:
  SourceFile parse(unsigned buffer);
  void countBytes(std::uint64_t bytes);

  llvm::SourceMgr& sources_;
  std::map<std::string, SourceFile> files_;
  std::map<std::string, SourceFile> modules_;
  std::uint64_t bytes_ = 0;
};

} // namespace tlc::frontend
