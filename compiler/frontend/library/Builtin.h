// Functions that the compiler itself carries out, and calls of them.
#pragma once

#include "compiler/frontend/Context.h"

#include <functional>

namespace tlc::frontend {

class Call;

struct Builtin {
  struct Slot {
    std::string name;
    bool isOptional = false;
    bool isKeywordOnly = false;
    bool isIgnored = false;
    bool isLazy = false;
    std::string otherName; ///< A second keyword for it.
  };

  /// `signature` lists parameters with spaces between them:
  ///
  ///     name   required                         *    any more positional arguments
  ///     name?  optional                         **   any more keywords
  ///     name@  evaluated when it is asked for   ~    any more arguments, all of them ignored
  ///                                             &    generators are passed on, not made lists
  ///     ~name  a keyword that only steers TileLang: never evaluated, and ignored with a remark
  Builtin(std::string path, llvm::StringRef signature, std::function<Value(Call&)> run);

  std::string path; ///< Such as "len" or "tlc.language.copy".
  std::vector<Slot> slots;
  bool takesRest = false;
  bool takesKeywords = false;
  bool ignoresRest = false;
  bool takesGenerators = false;
  std::function<Value(Call&)> run;
};

/// "T.copy" for "tlc.language.copy".
std::string displayName(llvm::StringRef path);

struct Argument {
  std::string_view keyword; ///< Empty for a positional one.
  Value value;
  const Expression* source = nullptr; ///< Set while it is not yet evaluated.
};

using Arguments = std::vector<Argument>;

Arguments positional(llvm::ArrayRef<Value> values);

/// What a builtin may ask of the interpreter.
class Evaluator {
public:
  virtual Value evaluate(const Expression& expression) = 0;
  virtual Value invoke(Value callee, Arguments arguments) = 0;
  virtual Value memberOf(Value object, const std::string& name) = 0;
  virtual void setAttribute(Value object, const std::string& name, Value value) = 0;
  virtual Value superOfMethod() = 0;
  /// A function or class from one of the files in a folder named `words`.
  virtual Value writtenWord(const std::string& file, const std::string& name) = 0;

protected:
  ~Evaluator() = default;
};

class Call {
public:
  /// Binds the arguments to the builtin's parameters, and evaluates them in order.
  Call(Context& context, Evaluator& evaluator, const Builtin& builtin, Arguments arguments);

  std::string name() const { return displayName(builtin_.path); }

  /// None for an argument that was left out.
  Value operator[](std::string_view parameter);
  /// Unlike `has`, this holds for an argument that is None.
  bool isGiven(std::string_view parameter) const { return bound_.contains(parameter); }
  bool has(std::string_view parameter) { return !(*this)[parameter].is<None>(); }
  Value get(std::string_view parameter, Value otherwise) {
    return has(parameter) ? (*this)[parameter] : otherwise;
  }

  /// The expression of a lazy argument, unless it came from unpacking.
  const Expression* source(std::string_view parameter) { return bound_[parameter].source; }

  std::int64_t integer(std::string_view parameter, std::int64_t otherwise = 0);
  /// An integer that must be at least `least`.
  std::int64_t count(std::string_view parameter, std::int64_t least, std::int64_t otherwise = 0);
  bool flag(std::string_view parameter, bool otherwise = false);
  std::string text(std::string_view parameter, const std::string& otherwise = "");
  Region region(std::string_view parameter);

  /// The position among `options` of a string argument; 0 if it was left out.
  std::size_t choice(std::string_view parameter, llvm::ArrayRef<std::string> options);

  /// `rest`, then `keywords`.
  Arguments others() const;

  /// Calls a function from one of the files in a folder named `words`.
  Value callWritten(const std::string& file, const std::string& function, const Values& arguments);

  /// Calls `T.name`.
  Value callWord(const std::string& name, Arguments arguments);

  /// Such as "'dim' of T.reduce_sum".
  std::string describeArgument(std::string_view parameter) const;

  Context& context;
  Evaluator& evaluator;
  Values rest;
  Arguments keywords;

private:
  const Builtin::Slot* slotFor(const Argument& argument, std::size_t& nextPosition) const;
  Value force(Argument& argument);

  const Builtin& builtin_;
  std::map<std::string_view, Argument> bound_;
};

} // namespace tlc::frontend
