// The syntax tree of a Python file.
#pragma once

#include "compiler/frontend/syntax/Failure.h"

#include <deque>
#include <string>
#include <string_view>
#include <vector>

namespace tlc::frontend {

/// A compile-time integer. It is wider than any run-time type, so that masks such as `2**64 - 1` are exact.
using Integer = __int128;

/// Code tests for a family by its place in this order, and indexes tables by it.
// clang-format off
enum class Operator {
  BitOr, BitXor, BitAnd, ShiftLeft, ShiftRight, Add, Subtract, Multiply, Divide, FloorDivide, Modulo, MatMul, Power,
  Less, LessEqual, Greater, GreaterEqual, Equal, NotEqual, In, NotIn, Is, IsNot,
  Negate, Plus, Invert, Not, And, Or,
};
// clang-format on

std::string_view spelling(Operator op);

inline bool isComparison(Operator op) { return op >= Operator::Less && op <= Operator::IsNot; }

struct Statement;

struct Expression {
  /// The comments list `operands`.
  enum class Kind {
    None,
    Bool,
    Int,
    Float,
    String,
    Name,
    Interpolation, ///< The strings and fields of an f-string.
    Field,         ///< Value, format. `text` is the conversion.
    Attribute,     ///< Object.
    Subscript,     ///< Object, index.
    Slice,         ///< Start, stop, step.
    Call,          ///< Callee, arguments.
    Keyword,       ///< The value of a keyword argument.
    Star,          ///< What is unpacked.
    DoubleStar,    ///< What is unpacked.
    Unary,         ///< Operand.
    Chain,         ///< A value, then the links that are applied to it from left to right.
    Link,          ///< The right operand of `op`.
    Conditional,   ///< Condition, value if true, value if false.
    Walrus,        ///< Name, value.
    Lambda,
    Tuple,
    List,
    Set,
    Dict,
    Pair,          ///< Key, value.
    Comprehension, ///< A display of one item, then the clauses. That of a tuple is a generator expression.
    ForClause,     ///< Target, iterable.
    IfClause,      ///< Condition.
    Unsupported,   ///< Python that the language lacks; `text` names it.
  };

  Kind kind;
  Location location;
  std::vector<const Expression*> operands;
  std::string text;
  Operator op = Operator::Add;
  double real = 0;
  Integer integer = 0;
  const Statement* function = nullptr; ///< Of a lambda.
};

struct Parameter {
  enum class Kind { Ordinary, KeywordOnly, Rest, RestKeywords };

  Kind kind;
  std::string name;
  Location location;
  const Expression* annotation = nullptr;
  const Expression* defaultValue = nullptr;
};

using Suite = std::vector<const Statement*>;

struct Statement {
  /// The comments list `operands`, of which those in brackets may be null.
  enum class Kind {
    Expression, ///< Value.
    Assign,     ///< Targets, value.
    Update,     ///< Target, value; as in `x += 1`.
    Annotate,   ///< Target, annotation, [value].
    If,         ///< Condition.
    For,        ///< Target, iterable.
    While,      ///< Condition.
    With,       ///< Manager, [target].
    Group,      ///< Just its body: the statements of one line, or of a `try` without its handlers.
    Function,   ///< Decorators.
    Class,      ///< A tuple of the bases, decorators.
    Delete,     ///< Target.
    Return,     ///< [Value].
    Assert,     ///< Condition, [message].
    Raise,      ///< [Exception].
    Import,     ///< Binds `name` to `module`, or to its `member`.
    Nonlocal,
    Global,
    Break,
    Continue,
    Unsupported, ///< Python that the language lacks; running it fails with `failure`.
    Invalid,     ///< A top-level statement that did not parse.
  };

  Kind kind;
  Location location;
  std::vector<const Expression*> operands;
  Suite body;
  Suite otherwise;
  Operator op = Operator::Add;
  std::string name; ///< What a definition or an import binds.
  std::vector<Parameter> parameters;
  std::string module; ///< With the leading dots of a relative import.
  std::string member;
  bool mentionsKernel = false; ///< A function, or an invalid statement, with a kernel's decorator inside.
  Failure failure;
};

/// Owns its nodes side by side, so that a deep tree is not destroyed by recursion.
struct SyntaxTree {
  Suite statements;
  std::deque<Expression> expressionNodes;
  std::deque<Statement> statementNodes;
};

/// `T.float16` for that expression; empty unless it is made of names and dots alone.
std::string dottedName(const Expression& expression);

} // namespace tlc::frontend
