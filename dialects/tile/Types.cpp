// The buffer type and the layout attribute, with their syntax.
#include "dialects/tile/Scalars.h"
#include "dialects/tile/Tile.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#define GET_TYPEDEF_CLASSES
#include "dialects/tile/Types.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tile/Attributes.cpp.inc"

using namespace mlir;

namespace tlc::tile {
namespace {

ParseResult parseDigits(AsmParser& parser, StringRef keyword, Digits& digits) {
  auto parseDigit = [&]() -> ParseResult {
    Digit& digit = digits.emplace_back();
    StringRef name;
    if (parser.parseInteger(digit.extent) || parser.parseColon() || parser.parseKeyword(&name))
      return failure();
    if (name == "replicas")
      return success();
    if (!name.consume_front("d") || name.getAsInteger(10, digit.dimension))
      return parser.emitError(parser.getCurrentLocation(), "expected a dimension such as d0, or `replicas`");
    return failure(parser.parseStar() || parser.parseInteger(digit.stride));
  };
  return failure(parser.parseKeyword(keyword) ||
                 parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, parseDigit));
}

void printDigits(AsmPrinter& printer, StringRef keyword, ArrayRef<Digit> digits) {
  printer << keyword << " [";
  llvm::interleaveComma(digits, printer, [&](const Digit& digit) {
    if (digit.isReplicated())
      printer << digit.extent << ": replicas";
    else
      printer << digit.extent << ": d" << digit.dimension << "*" << digit.stride;
  });
  printer << "]";
}

} // namespace

void TileDialect::registerTypesAndAttributes() {
  addTypes<BufferType, MbarriersType, RingType>();
  addAttributes<LayoutAttr>();
}

Type BufferType::parse(AsmParser& parser) {
  const SMLoc start = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type element;
  StringRef name;
  if (parser.parseLess() || parser.parseDimensionList(shape) || parser.parseType(element) ||
      parser.parseComma() || parser.parseKeyword(&name) || parser.parseGreater())
    return {};
  const std::optional<Space> space = symbolizeSpace(name);
  if (!space) {
    parser.emitError(start, "expected the space global, shared, fragment, local or tmem");
    return {};
  }
  return parser.getChecked<BufferType>(start, parser.getContext(), shape, element, *space);
}

void BufferType::print(AsmPrinter& printer) const {
  printer << "<";
  printer.printDimensionList(getShape());
  printer << (getShape().empty() ? "" : "x") << getElementType() << ", " << stringifySpace(getSpace()) << ">";
}

LogicalResult BufferType::verify(function_ref<InFlightDiagnostic()> emitError, ArrayRef<int64_t> shape,
                                 Type elementType, Space space) {
  if (!elementType.isIntOrFloat() && !elementType.isIndex())
    return emitError() << "elements must be integers or floats";
  if (space != Space::Global && llvm::any_of(shape, [](int64_t size) { return size < 1; }))
    return emitError() << "only a global buffer may be empty or have a dynamic size";
  return success();
}

Type BufferType::getScalarType() const { return scalarTypeOf(getElementType()); }

int BufferType::getElementBits() const {
  if (getElementType().isIndex())
    return 64;
  return getElementType().isSignlessInteger(1) ? 8
                                               : static_cast<int>(getElementType().getIntOrFloatBitWidth());
}

Attribute LayoutAttr::parse(AsmParser& parser, Type /*type*/) {
  Layout layout;
  if (parser.parseLess() || parseDigits(parser, "registers", layout.registers) || parser.parseComma() ||
      parseDigits(parser, "threads", layout.threads) || parser.parseGreater())
    return {};
  return get(parser.getContext(), layout);
}

void LayoutAttr::print(AsmPrinter& printer) const {
  printDigits(printer, "<registers", getValue().registers);
  printDigits(printer, ", threads", getValue().threads);
  printer << ">";
}

std::string dtypeName(Type elementType) {
  if (elementType.isIndex())
    return "int64";
  if (elementType.isSignlessInteger(1))
    return "bool";
  const std::string bits = std::to_string(elementType.getIntOrFloatBitWidth());
  return llvm::TypeSwitch<Type, std::string>(elementType)
      .Case([&](IntegerType type) { return (type.isUnsigned() ? "uint" : "int") + bits; })
      .Case([](BFloat16Type) { return "bfloat16"; })
      .Case([](FloatTF32Type) { return "tfloat32"; })
      .Case([](Float8E4M3FNType) { return "float8_e4m3fn"; })
      .Case([](Float8E5M2Type) { return "float8_e5m2"; })
      .Case([](Float8E4M3FNUZType) { return "float8_e4m3fnuz"; })
      .Case([](Float8E5M2FNUZType) { return "float8_e5m2fnuz"; })
      .Case([](Float8E8M0FNUType) { return "float8_e8m0fnu"; })
      .Case([](Float6E2M3FNType) { return "float6_e2m3fn"; })
      .Case([](Float6E3M2FNType) { return "float6_e3m2fn"; })
      .Case([](Float4E2M1FNType) { return "float4_e2m1fn"; })
      .Default([&](Type) { return "float" + bits; });
}

} // namespace tlc::tile
