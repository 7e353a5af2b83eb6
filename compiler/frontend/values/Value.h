// What an expression can stand for: Python's values, and handles on those of the running kernel.
#pragma once

#include "compiler/frontend/syntax/Ast.h"

#include "mlir/IR/Value.h"

#include <functional>
#include <unordered_map>
#include <variant>

namespace tlc::frontend {

struct Accessor;
struct ArgumentType;
struct Buffer;
struct Builtin;
struct Class;
struct DataPointer;
struct Dict;
struct Directive;
struct Field;
struct Fraction;
struct Function;
struct Generator;
struct Instance;
struct Launch;
struct Loop;
struct Method;
struct Missing;
struct Module;
struct Namespace;
struct Region;
struct Ring;
struct Section;
struct Sequence;
struct Slice;
struct Super;
struct TensorType;
struct Variable;

struct None {};

/// A number that is known only at run time.
struct Scalar {
  mlir::Value value;
  mlir::Type type;                ///< `index`, or an element type, which tells the signedness.
  const Region* origin = nullptr; ///< The element that it was read from, for `T.copy` and the atomics.
  const Fraction* fraction = nullptr;
  bool isLiteral = false; ///< Made of compile-time numbers alone, as `T.int32(-1)` is.
  bool isNamed = false;   ///< Assigned to a name, after which it stands for its value and not for `origin`.
};

/// An integer to a negative power is no integer. Where the exponent's sign is known only at run time, the
/// result keeps its integer type and holds the whole part, and this goes with it.
struct Fraction {
  Scalar applies;
  Scalar real;
};

/// Numbers are held directly; all else lives as long as the `Context`. A dtype is the string of its name.
class Value {
public:
  Value() = default;
  template <std::integral T>
  Value(T number) : held_(std::conditional_t<std::is_same_v<T, bool>, bool, Integer>{number}) {}
  Value(Integer number) : held_(number) {}
  Value(double number) : held_(number) {}
  Value(Scalar scalar) : held_(scalar) {}
  template <typename T>
  Value(T* object) : held_(std::in_place_type<T*>, object) {}

  /// Null if the value is something else.
  template <typename T>
  auto* as() const {
    if constexpr (kIsDirect<T>) {
      return std::get_if<T>(&held_);
    } else {
      T* const* object = std::get_if<T*>(&held_);
      return object ? *object : nullptr;
    }
  }

  template <typename T>
  bool is() const {
    return as<T>() != nullptr;
  }

  /// The address of anything but a number or None.
  const void* identity() const;

private:
  template <typename T>
  static constexpr bool kIsDirect =
      std::is_same_v<T, None> || std::is_same_v<T, bool> || std::is_same_v<T, Integer> ||
      std::is_same_v<T, double> || std::is_same_v<T, Scalar>;

  std::variant<None, bool, Integer, double, Scalar, std::string*, Sequence*, Dict*, Slice*, Function*, Class*,
               Instance*, Field*, Accessor*, Super*, Directive*, const Builtin*, Method*, Module*, Namespace*,
               Missing*, Buffer*, Region*, Variable*, DataPointer*, TensorType*, Loop*, Launch*, Ring*,
               Section*, Generator*>
      held_;
};

using Values = std::vector<Value>;

/// The body of a run-time loop or branch. It is evaluated once, however often it runs, so it must not change
/// compile-time state that outlives it.
struct RunTimeBlock {
  std::string_view kind;
  Location location;
  const RunTimeBlock* outer = nullptr;
  std::int64_t openedAt = 0; ///< By `Context::clock`.
  bool isOpen = true;
};

struct Sequence {
  enum class Kind { Tuple, List, Set };

  Kind kind;
  Values items;
  const RunTimeBlock* block; ///< Where it was made.
  Class* type = nullptr;     ///< Of a named tuple.
};

struct Dict {
  const RunTimeBlock* block; ///< Where it was made.
  Values keys;
  Values values;
  std::unordered_map<std::string, std::size_t> positions; ///< By `keyText`.
};

/// What a generator expression or `map` gives: each item is computed when it is asked for, and only once.
struct Generator {
  std::function<std::optional<Value>()> next;
  const RunTimeBlock* block; ///< Where it was made.
  bool isUsedUp = false;
};

struct Slice {
  Value start, stop, step;
};

struct Method {
  Value self;
  Value function;
};

/// A dotted name that stands for no source: a part of the library, such as `tlc.language`, or something of
/// Python's that the compiler cannot see into, such as `torch.randn`.
struct Namespace {
  std::string path;
  Values arguments; ///< Of a `T.Layout`, which is otherwise as opaque as any.
};

/// A parameter of the kernel that has neither a value nor, so far, an annotation.
struct Missing {
  std::string name;
  const ArgumentType* argument; ///< What the caller is about to pass for it, if that is known.
};

struct Buffer {
  mlir::Value handle;
  std::string name; ///< Empty until it is assigned to one.
  Values shape;
  bool isTensorFloat = false;
  bool isMovedByElements = false; ///< An annotation gives its elements another meaning, which tile ops lack.
};

/// A box within a buffer.
struct Region {
  struct Axis {
    Value offset;
    Value extent;
    bool isPoint; ///< Indexed, not sliced: the extent is 1, and the box has no such dimension.
    Value end;    ///< Where the innermost slices of run-time length around it stop; None if there are none.
  };

  Buffer* buffer;
  std::vector<Axis> axes;
  /// Of a subscript's result: the axes of the buffer or slice that was indexed.
  std::vector<std::int64_t> indexed;
};

/// An element that a name stands for, so that reading the name loads and assigning to it stores.
struct Variable {
  const Region* element;
  bool isHidden = false; ///< It only carries a `:=` out of a condition: assigning to the name rebinds it.
};

struct DataPointer {
  Buffer* buffer;
  const Region* element = nullptr; ///< Null for the first.
  std::string access = "rw";       ///< What C may do through it.
};

struct TensorType {
  Values shape;
  std::optional<Values> strides;
  mlir::Type dtype;
  bool isTensorFloat = false;
};

/// What a `for` statement can turn into a run-time loop.
struct Loop {
  enum class Kind { Range, Serial, Unrolled, Parallel, Persistent, Grid, Thread };

  Kind kind;
  Value start, stop, step;
  Values extents; ///< Of a parallel loop or a grid, or the domain of a persistent loop.
  std::int64_t stages = 0;
  std::int64_t groupSize = 0;
};

struct Launch {
  Values grid;
  std::vector<std::int64_t> threads;
  std::vector<std::int64_t> cluster; ///< Empty unless one is asked for.
  bool startsEarly = true;
};

/// Shared buffers whose slots one role hands to others.
struct Ring {
  mlir::Value handle;
  std::vector<const Buffer*> buffers;
};

/// What a `with` statement can open inside a kernel.
struct Section {
  enum class Kind { Producer, Consumer, Role, Produce };

  Kind kind;
  const Ring* ring = nullptr; ///< The one whose slot is produced.
  std::int64_t threads = 0;   ///< Of a role that says how many it has.
};

/// A statement that is spelt as a call: `with T.If(c):` or `T.loop_break()`.
struct Directive {
  enum class Kind { If, Then, Else, When, Scope, Break, Continue, LeaveKernel };

  Kind kind;
  Value condition;
};

/// An int, or a bool or a member of an `IntEnum` as one.
std::optional<Integer> integerOf(Value value);

/// Any compile-time number.
std::optional<double> realOf(Value value);

inline bool isRunTime(Value value) { return value.is<Scalar>() || value.is<Variable>(); }

inline bool isNumber(Value value) { return isRunTime(value) || realOf(value); }

/// A buffer, or a slice of one.
inline bool isTile(Value value) { return value.is<Buffer>() || value.is<Region>(); }

/// The items of a tuple, list or set; for anything else, just the value.
inline Values oneOrSeveral(Value value) {
  return value.is<Sequence>() ? value.as<Sequence>()->items : Values{value};
}

/// A phrase for messages, such as "a tuple" or "the shared buffer 'a'".
std::string describe(Value value);

/// "; did you mean 'x'?" for the closest candidate, or nothing if none is close.
std::string suggest(llvm::StringRef name, llvm::ArrayRef<std::string> candidates);

} // namespace tlc::frontend
