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
  std::optional<Value> findExactly(Context& context, const std::string& path) const;
  /// The same, or what TileLang or TVM mean by the path.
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
  /// Adds functions or classes of a file in a folder named `words`. Each has the last name of its path there.
  void addWritten(const std::string& file, llvm::StringRef paths);
  /// Gives the builtin at `meaning` one more name.
  void addAlias(const std::string& path, const std::string& meaning);
  /// Lets a builtin take a keyword that it ignores with a remark.
  void addHint(const std::string& path, std::string keyword);
  /// Lets a builtin's parameter be passed by another keyword too.
  void addKeyword(const std::string& path, llvm::StringRef parameter, std::string keyword);
  /// Puts `run` in the place of a builtin, with further parameters. It is given what the builtin did before.
  void extend(const std::string& path, llvm::StringRef parameters,
              const std::function<Value(Call&, const std::function<Value(Call&)>& before)>& run);

  static constexpr const char* kLanguage = "tlc.language.";

private:
  Library();

  std::map<std::string, Builtin> builtins_;
  std::map<std::string, std::variant<double, std::string>> constants_;
};

void addPythonFunctions(Library& library);
void addObjects(Library& library);
void addMethods(Library& library);
void addMath(Library& library);
void addDecorators(Library& library);
void addStorage(Library& library);
void addControl(Library& library);
void addTileOperations(Library& library);
void addFolds(Library& library);
void addWindows(Library& library);
void addProducts(Library& library);
void addRings(Library& library);
void addScalarFunctions(Library& library);
void addEffects(Library& library);
void addGradients(Library& library);

/// `object.name`, for anything but a module of the user's.
Value getAttribute(Context& context, Value object, const std::string& name);

/// Calling something that the compiler cannot see into fails, unless it logs, or makes a layout, which tlc
/// never reads.
Value callNamespace(Namespace& callee);

/// The values of the fields of a dataclass or a named tuple, from the arguments of a call.
Values bindFields(Evaluator& evaluator, const Class& type, const Arguments& arguments);

/// What `T.copy` does with two boxes.
void copyRegion(Context& context, const Region& source, const Region& destination);

/// One atomic on an element, which gives its previous value. Only a compare-and-swap has `expected`.
Scalar updateAtomically(Call& call, tile::AtomicKind kind, tile::MemoryOrder order, const Region& element,
                        Value number, Value expected = {});

/// The thread's index among all of its block's, whatever their dimensions.
Scalar threadIndex(Context& context);

/// Whether the parameters `src` and `dst` are both local buffers, so that each thread works by itself.
bool isBetweenLocals(Call& call);

/// An operand of something that the block's threads do together: the argument, or an item of it.
Region collectiveOperand(Call& call, std::string_view parameter, std::optional<Value> item = {});

/// The parameter `dim`, counted from the start of the source's dimensions.
std::int64_t dimensionArgument(Call& call, const Region& source, std::int64_t otherwise);

/// The parameter `op`, which names a reduction.
tile::Reduction reductionArgument(Call& call);

/// Waits until no more asynchronous products are running than the parameter says.
Value waitForProducts(Call& call, std::string_view parameter);

/// The greatest or the least finite value of a type.
Value limitOf(Context& context, mlir::Type type, bool isGreatest);

/// Looks through TileLang's `pass_configs` and `compile_flags`, and remarks on what else they hold.
bool asksForFastMath(Context& context, Value passConfigs, Value compileFlags);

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
