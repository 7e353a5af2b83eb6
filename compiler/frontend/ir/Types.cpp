// The table of dtypes, and type promotion.
#include "compiler/frontend/ir/Types.h"

#include "compiler/frontend/Context.h"
#include "compiler/frontend/ir/Regions.h"
#include "compiler/frontend/library/Builtin.h"
#include "compiler/frontend/values/Classes.h"

namespace tlc::frontend {
namespace {

using Maker = mlir::Type (*)(mlir::Builder&, int bits);

mlir::Type signless(mlir::Builder& builder, int bits) { return builder.getIntegerType(bits); }
mlir::Type unsignedInteger(mlir::Builder& builder, int bits) { return builder.getIntegerType(bits, false); }

template <typename Float>
mlir::Type real(mlir::Builder& builder, int /*bits*/) {
  return builder.getType<Float>();
}

struct Dtype {
  std::string_view name;
  int bits;
  Maker make;
  std::string_view alias;
};

constexpr auto kDtypes = std::to_array<Dtype>({
    {"bool", 1, signless},
    {"int8", 8, signless},
    {"int16", 16, signless},
    {"int32", 32, signless, "int"},
    {"int64", 64, signless},
    {"uint8", 8, unsignedInteger},
    {"uint16", 16, unsignedInteger},
    {"uint32", 32, unsignedInteger, "uint"},
    {"uint64", 64, unsignedInteger},
    {"float16", 16, real<mlir::Float16Type>, "half"},
    {"bfloat16", 16, real<mlir::BFloat16Type>},
    {"float32", 32, real<mlir::Float32Type>, "float"},
    {kTensorFloat, 32, real<mlir::Float32Type>},
    {"float64", 64, real<mlir::Float64Type>},
    {"float8_e4m3fn", 8, real<mlir::Float8E4M3FNType>, "float8_e4m3"},
    {"float8_e5m2", 8, real<mlir::Float8E5M2Type>},
    {"float8_e4m3fnuz", 8, real<mlir::Float8E4M3FNUZType>},
    {"float8_e5m2fnuz", 8, real<mlir::Float8E5M2FNUZType>},
    {"float8_e8m0fnu", 8, real<mlir::Float8E8M0FNUType>},
    {"int2", 2, signless},
    {"int4", 4, signless},
    {"uint1", 1, unsignedInteger},
    {"uint2", 2, unsignedInteger},
    {"uint3", 3, unsignedInteger},
    {"uint4", 4, unsignedInteger},
    {"uint5", 5, unsignedInteger},
    {"uint6", 6, unsignedInteger},
    {"uint7", 7, unsignedInteger},
    {"float4_e2m1fn", 4, real<mlir::Float4E2M1FNType>},
    {"float6_e2m3fn", 6, real<mlir::Float6E2M3FNType>},
    {"float6_e3m2fn", 6, real<mlir::Float6E3M2FNType>},
});

const Dtype* findDtype(std::string_view spelling) {
  for (const Dtype& dtype : kDtypes)
    if (spelling == dtype.name || (!spelling.empty() && spelling == dtype.alias))
      return &dtype;
  return nullptr;
}

/// A literal takes a type from its value when it meets a typed one.
mlir::Type typeBeside(Context& context, Value number, Value other) {
  const std::optional<Integer> integer = number.is<bool>() ? std::nullopt : integerOf(number);
  if (!integer || !isRunTime(other) || (*integer < INT32_MIN || *integer > INT32_MAX))
    return naturalType(context, number);
  return context.builder.getI32Type();
}

} // namespace

std::vector<std::string> dtypeSpellings() {
  std::vector<std::string> spellings;
  for (const Dtype& dtype : kDtypes) {
    spellings.emplace_back(dtype.name);
    if (!dtype.alias.empty())
      spellings.emplace_back(dtype.alias);
  }
  return spellings;
}

std::optional<std::string_view> findDtypeName(std::string_view spelling) {
  const Dtype* dtype = findDtype(spelling);
  return dtype ? std::optional(dtype->name) : std::nullopt;
}

int dtypeBits(std::string_view spelling) { return findDtype(spelling)->bits; }

mlir::Type toDtype(Context& context, Value dtype) {
  // Python's `int`, `float` and `bool` stand for the dtypes of those names.
  const auto* builtin = dtype.as<const Builtin>();
  const std::string* name =
      builtin && findDtype(builtin->path) ? &builtin->path : plainOf(dtype).as<std::string>();
  if (!name)
    fail("expected a dtype such as T.float16, but found {}", describe(dtype));
  const Dtype* found = findDtype(*name);
  if (!found)
    fail("'{}' is not a dtype{}", *name, suggest(*name, dtypeSpellings()));
  return found->make(context.builder, found->bits);
}

bool isTensorFloat(Value dtype) {
  return dtype.is<std::string>() && *dtype.as<std::string>() == kTensorFloat;
}

std::string typeName(mlir::Type type) { return type.isIndex() ? "integer" : tile::dtypeName(type); }

mlir::Type exactType(Context& context, Value number) {
  mlir::Builder& builder = context.builder;
  if (const auto* scalar = number.as<Scalar>())
    return scalar->type;
  if (const auto* variable = number.as<Variable>())
    return dtypeOf(*variable->element->buffer);
  if (number.is<bool>())
    return builder.getI1Type();
  if (number.is<double>())
    return builder.getF32Type();
  const std::optional<Integer> integer = integerOf(number);
  if (!integer)
    fail("expected a number, but found {}{}", describe(number),
         isTile(number) ? "; take its elements one by one, in a T.Parallel loop" : "");
  return *integer > INT64_MAX ? mlir::Type(builder.getIntegerType(64, false)) : builder.getIndexType();
}

mlir::Type naturalType(Context& context, Value number) {
  const mlir::Type type = exactType(context, number);
  if (!tile::isPacked(type) && !tile::isExponent(type))
    return type;
  return isFloat(type) ? mlir::Type(context.builder.getF32Type()) : context.builder.getI32Type();
}

mlir::Type commonType(Context& context, Value left, Value right) {
  const mlir::Type a = typeBeside(context, left, right);
  const mlir::Type b = typeBeside(context, right, left);
  if (a == b)
    return a;
  if (isFloat(a) != isFloat(b))
    return isFloat(a) ? a : b;
  if (widthOf(a) != widthOf(b))
    return widthOf(a) > widthOf(b) ? a : b;
  if (isFloat(a)) // Of two formats of one width, neither holds the other.
    return context.builder.getF32Type();
  return isUnsigned(a) || b.isIndex() ? a : b;
}

} // namespace tlc::frontend
