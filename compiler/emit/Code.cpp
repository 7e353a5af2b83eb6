// C++ expressions that know their type and precedence, so that they combine with no needless casts or
// parentheses.
#include "compiler/emit/Code.h"

#include "dialects/simt/Simt.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/ADT/TypeSwitch.h"

#include <fmt/format.h>

using namespace mlir;

namespace tlc::emit {
namespace {

StringRef integerTypeName(IntegerType type) {
  const bool isUnsigned = type.isUnsigned();
  switch (type.getWidth()) {
  case 1: return isUnsigned ? "" : "bool";
  case 8: return isUnsigned ? "u8" : "i8";
  case 16: return isUnsigned ? "u16" : "i16";
  case 32: return isUnsigned ? "u32" : "i32";
  case 64: return isUnsigned ? "u64" : "i64";
  default: return "";
  }
}

Precedence precedenceOf(StringRef symbol) {
  return llvm::StringSwitch<Precedence>(symbol)
      .Cases({"*", "/", "%"}, Precedence::Product)
      .Cases({"+", "-"}, Precedence::Sum)
      .Cases({"<<", ">>"}, Precedence::Shift)
      .Cases({"<", "<=", ">", ">="}, Precedence::Relation)
      .Cases({"==", "!="}, Precedence::Equality)
      .Case("&", Precedence::BitAnd)
      .Case("^", Precedence::BitXor)
      .Case("|", Precedence::BitOr)
      .Case("&&", Precedence::And)
      .Default(Precedence::Or);
}

/// Whether few readers know how the two bind, as in `a & b + c`; compilers warn of the same pairs.
bool isObscure(Precedence outer, Precedence inner) {
  switch (outer) {
  case Precedence::Shift:
  case Precedence::BitAnd:
  case Precedence::BitXor:
  case Precedence::BitOr: return inner != outer && inner < Precedence::Prefix;
  case Precedence::Equality:
  case Precedence::Relation: return inner <= Precedence::Shift;
  case Precedence::Or: return inner == Precedence::And;
  default: return false;
  }
}

std::string enclose(const Code& code, bool needed) { return needed ? "(" + code.text + ")" : code.text; }

/// A small constant needs no suffix where the other operand brings the type.
Code beside(Code code, const Code& other) {
  if (!other.literal)
    code.text = looseText(code);
  return code;
}

Code signedCode(std::string text, Type type) {
  const Precedence precedence = text.front() == '-' ? Precedence::Prefix : Precedence::Primary;
  return {std::move(text), type, precedence};
}

/// C++ computes on integers narrower than `int` as `int`.
Type promoted(Type type) {
  const bool narrow = type.isInteger() && type.getIntOrFloatBitWidth() < 32;
  return narrow ? IntegerType::get(type.getContext(), 32) : type;
}

std::string integerText(std::int64_t value, Type type) {
  const unsigned width = type.getIntOrFloatBitWidth();
  if (width == 1)
    return value != 0 ? "true" : "false";
  if (width < 32)
    return fmt::format("{}({})", typeName(type).str(), value);
  if (type.isUnsignedInteger())
    return fmt::format("{}{}", static_cast<std::uint64_t>(value), width == 64 ? "ULL" : "u");
  const char* suffix = width == 64 ? "LL" : "";
  if (value == llvm::minIntN(width))
    return fmt::format("({}{} - 1)", value + 1, suffix);
  return fmt::format("{}{}", value, suffix);
}

} // namespace

StringRef typeName(Type type) {
  return llvm::TypeSwitch<Type, StringRef>(heldAs(type))
      .Case(integerTypeName)
      .Case([](Float8E4M3FNType) { return "e4m3"; })
      .Case([](Float8E5M2Type) { return "e5m2"; })
      .Case([](Float8E4M3FNUZType) { return "e4m3fnuz"; })
      .Case([](Float8E5M2FNUZType) { return "e5m2fnuz"; })
      .Case([](Float8E8M0FNUType) { return "e8m0"; })
      .Case([](Float16Type) { return "f16"; })
      .Case([](BFloat16Type) { return "bf16"; })
      .Case([](Float32Type) { return "f32"; })
      .Case([](Float64Type) { return "f64"; })
      .Case([](simt::TensorMapType) { return "tlc::TensorMap"; })
      .Default([](Type) { return ""; });
}

std::string declarationType(const Code& code) {
  if (auto pointer = dyn_cast<simt::PointerType>(code.type))
    return ((code.pointsToConstant ? "const " : "") + typeName(pointer.getElementType()) + "*").str();
  return typeName(code.type).str();
}

Type heldAs(Type type) { return type.isIndex() ? IntegerType::get(type.getContext(), 64) : type; }

Code integerLiteral(std::int64_t value, Type type) {
  const unsigned width = type.getIntOrFloatBitWidth();
  if (type.isUnsignedInteger() || width == 1)
    value &= static_cast<std::int64_t>(llvm::maxUIntN(width));
  else
    value = llvm::SignExtend64(value, width);
  Code code = signedCode(integerText(value, type), type);
  code.literal = value;
  return code;
}

Code floatLiteral(FloatAttr value) {
  const Type type = value.getType();
  const std::string name = typeName(type).str();
  const std::uint64_t bits = value.getValue().bitcastToAPInt().getZExtValue();
  const double number = value.getValueAsDouble();
  if (type.getIntOrFloatBitWidth() < 32)
    return {fmt::format("{}{{{:#x} /* {:g} */}}", name, bits, number), type};
  if (value.getValue().isNaN())
    return {fmt::format("tlc::bit_cast<{}>({:#x}{})", name, bits, type.isF64() ? "ULL" : "u"), type};
  if (value.getValue().isInfinity())
    return signedCode(fmt::format("{}tlc::infinity<{}>()", number < 0 ? "-" : "", name), type);

  std::string digits = type.isF64() ? fmt::to_string(number) : fmt::to_string(static_cast<float>(number));
  if (digits.find_first_of(".e") == std::string::npos)
    digits += ".0";
  return signedCode(type.isF64() ? digits : digits + "f", type);
}

std::string stringLiteral(StringRef text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '\n')
      result += "\\n";
    else if (c == '"' || c == '\\' || (c == '?' && result.back() == '?'))
      result += {'\\', c};
    else if (llvm::isPrint(c))
      result += c;
    else
      result += fmt::format("\\{:03o}", static_cast<unsigned char>(c));
  }
  return result + '"';
}

Code castTo(const Code& code, Type type) {
  type = heldAs(type);
  if (code.type == type || !type.isInteger())
    return code;
  if (code.literal)
    return integerLiteral(*code.literal, type);
  if (type.isInteger(1))
    return infix(infix(code, "&", integerLiteral(1, code.type)), "!=", integerLiteral(0, code.type));
  // NVIDIA's assembler mishandles some arithmetic that a plain cast would let the compiler narrow.
  const unsigned width = type.getIntOrFloatBitWidth();
  if (width <= 16 && code.type.isInteger() && code.type.getIntOrFloatBitWidth() > width)
    return call("tlc::wrap<" + typeName(type) + ">", code, type);
  return {(typeName(type) + "(" + code.text + ")").str(), type};
}

Code prefix(StringRef symbol, const Code& operand) {
  return {symbol.str() + enclose(operand, operand.precedence <= Precedence::Prefix),
          symbol == "!" ? operand.type : promoted(operand.type), Precedence::Prefix};
}

Code infix(const Code& left, StringRef symbol, const Code& right) {
  const Precedence precedence = precedenceOf(symbol);
  const bool shifts = precedence == Precedence::Shift;
  const bool givesBool = precedence <= Precedence::And || precedence == Precedence::Equality ||
                         precedence == Precedence::Relation;
  const std::string leftText =
      enclose(shifts ? left : beside(left, right),
              left.precedence < precedence || isObscure(precedence, left.precedence));
  const std::string rightText =
      enclose(beside(right, left), right.precedence <= precedence || isObscure(precedence, right.precedence));
  return {(leftText + " " + symbol + " " + rightText).str(),
          givesBool ? IntegerType::get(left.type.getContext(), 1) : promoted(left.type), precedence};
}

Code conditional(const Code& condition, const Code& whenTrue, const Code& whenFalse) {
  auto part = [](const Code& code) { return enclose(code, code.precedence == Precedence::Conditional); };
  return {.text = part(condition) + " ? " + part(whenTrue) + " : " + whenFalse.text,
          .type = whenTrue.type,
          .precedence = Precedence::Conditional,
          .pointsToConstant = whenTrue.pointsToConstant || whenFalse.pointsToConstant,
          .reinterpreted = whenTrue.reinterpreted || whenFalse.reinterpreted};
}

Code subscript(const Code& pointer, const Code& index) {
  return {enclose(pointer, pointer.precedence < Precedence::Primary) + "[" + looseText(index) + "]",
          heldAs(cast<simt::PointerType>(pointer.type).getElementType())};
}

Code call(const Twine& function, ArrayRef<Code> arguments, Type type) {
  const auto texts = llvm::map_range(arguments, [](const Code& code) { return StringRef(code.text); });
  return {(function + "(" + llvm::join(texts, ", ") + ")").str(), type};
}

std::string looseText(const Code& code) {
  if (!code.literal || code.type.isInteger(1))
    return code.text;
  const std::int64_t lowest = code.type.isUnsignedInteger() ? 0 : -llvm::maxIntN(32);
  const bool small = *code.literal >= lowest && *code.literal <= llvm::maxIntN(32);
  return small ? std::to_string(*code.literal) : code.text;
}

std::string assignedText(const Code& code, Type type) {
  // Below 32 bits, `castTo` does more than C++ would by itself.
  return looseText(type.isInteger() && type.getIntOrFloatBitWidth() < 32 ? castTo(code, type) : code);
}

} // namespace tlc::emit
