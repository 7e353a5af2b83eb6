// Every name that a program can use without defining it.
#pragma once

#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/library/Builtin.h"

namespace tlc::frontend {

class Library {
public:
  static const Library& get();

  const Builtin* findBuiltin(const std::string& path) const;

  /// A builtin, or a constant such as a dtype.
  std::optional<Value> find(Context& context, const std::string& path) const;

  /// The names directly under `prefix`, which is empty or ends with a dot.
  std::vector<std::string> namesUnder(llvm::StringRef prefix) const;

  /// `names` are aliases, with spaces between them.
  void add(llvm::StringRef prefix, llvm::StringRef names, llvm::StringRef signature,
           const std::function<Value(Call&)>& run);
  /// Adds to `tlc.language`.
  void addWord(llvm::StringRef names, llvm::StringRef signature, const std::function<Value(Call&)>& run) {
    add(kLanguage, names, signature, run);
  }
  void addConstant(const std::string& path, std::variant<double, std::string> value) {
    constants_.emplace(path, std::move(value));
  }
  /// Gives the builtin at `meaning` one more name.
  void addAlias(const std::string& path, const std::string& meaning);
  /// Lets a builtin take a keyword that it ignores with a remark.
  void addHint(const std::string& path, std::string keyword);

  static constexpr const char* kLanguage = "tlc.language.";

private:
  Library();

  std::map<std::string, Builtin> builtins_;
  std::map<std::string, std::variant<double, std::string>> constants_;
};

void addPythonFunctions(Library& library);
void addMethods(Library& library);
void addMath(Library& library);
void addDecorators(Library& library);
void addStorage(Library& library);
void addControl(Library& library);
void addTileOperations(Library& library);
void addWindows(Library& library);
void addProducts(Library& library);
void addRings(Library& library);
void addScalarFunctions(Library& library);
void addEffects(Library& library);

/// `object.name`, for anything but a module of the user's.
Value getAttribute(Context& context, Value object, const std::string& name);

/// Calling something that the compiler cannot see into fails, unless it makes a layout, which tlc never
/// reads.
Value callNamespace(Namespace& callee);

/// What `T.copy` does with two boxes.
void copyRegion(Context& context, const Region& source, const Region& destination);

/// An operand of something that the block's threads do together.
Region sharedOperand(Call& call, std::string_view parameter);

/// Fails if sums would have to be kept in a packed type.
void requireUnpacked(Call& call, const Region& result);

/// The two axes of a matrix, without the dimensions of size 1 that it has besides.
Axes matrixAxes(Call& call, std::string_view parameter, const Region& region);

/// The least or the greatest of a call's arguments, or of the items of its only one.
Value extremeOf(Call& call, bool isMaximum);

/// Rounds to the nearest whole number, or to the even one of two.
Value roundToEven(Context& context, Value number);

/// A finite float's whole part.
Integer truncate(double real);

/// `range(stop)` or `range(start, stop, step)`, from the parameters of those names.
Loop* makeRange(Call& call, Loop::Kind kind);

} // namespace tlc::frontend
