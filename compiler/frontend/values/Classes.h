// The user's classes and their instances, which exist only at compile time.
#pragma once

#include "compiler/frontend/values/Value.h"

#include <map>

namespace tlc::frontend {

class Context;

/// An attribute of a dataclass or a named tuple, and also what `dataclasses.field` gives.
struct Field {
  std::string name;
  std::optional<Value> initial;
  Value factory;
  bool isParameter = true;
  bool isKeywordOnly = false;
  bool isCompared = true;
};

struct Class {
  enum class Kind { Plain, Data, NamedTuple, Enum };

  /// A class may hold any Python beside what a kernel uses, so a failure waits until its member is asked for.
  struct Member {
    Value value;
    std::optional<Failure> failure;
  };

  std::string name;
  Kind kind = Kind::Plain;
  std::vector<const Class*> lineage; ///< Python's method resolution order: itself, then its bases.
  std::map<std::string, Member> members;
  std::vector<std::string> annotated; ///< The names that its own body annotates.
  std::vector<Field> fields;
  Values enumerators;
  bool isCopy = false; ///< It was captured from Python, so other objects may stand for the same class.
  bool isFrozen = false;
  bool comparesFields = true; ///< Or else a dataclass's instance equals only itself.
  bool isScalar = false;      ///< An enum whose members are also ints or strings.
};

struct Instance {
  Class* type;
  const RunTimeBlock* block; ///< Where it was made.
  std::map<std::string, Value> attributes;
  Module* stored = nullptr; ///< The further attributes of an object that comes from Python.
};

/// What `@property`, `@staticmethod` and `@classmethod` make of a function.
struct Accessor {
  enum class Kind { Property, Static, OfClass };

  Kind kind;
  Value function;
  Value setter;
};

/// What `super()` gives: the members of `self` that come after a class in its lineage.
struct Super {
  Value self;
  const Class* after;
};

/// Of an instance or a named tuple; otherwise null.
Class* classOf(Value object);

bool isSameClass(const Class* a, const Class* b);

/// Whether both are the same member of the same enum.
bool isSameEnumerator(Value a, Value b);

/// Nothing if no class of the lineage, or none after `after`, has the member.
std::optional<Value> findMember(const Class& type, const std::string& name, const Class* after = nullptr);

/// Adds the names that the class annotates to the fields that it inherits.
void collectFields(Class& type);

/// The values of the fields of a dataclass's instance.
Values fieldsOf(Value object);
/// Those of them that comparisons look at.
Values comparedFieldsOf(Value object);

/// `left op right` by a special method of either operand, such as `__add__` or `__radd__`; nothing if neither
/// has one.
std::optional<Value> applyMethod(Context& context, Operator op, Value left, Value right);

/// The same for `left op= right`, by a method such as `__iadd__`.
std::optional<Value> applyInPlaceMethod(Context& context, Operator op, Value left, Value right);

/// The int or string that a member of an enum also is; any other value as it is.
Value plainOf(Value value);

} // namespace tlc::frontend
