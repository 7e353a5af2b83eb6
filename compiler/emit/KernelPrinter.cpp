// Prints a kernel's signature and its straight-line statements.
#include "compiler/emit/KernelPrinter.h"

#include "compiler/emit/Emit.h"
#include "compiler/emit/Inlining.h"
#include "compiler/emit/ScalarCode.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace tlc::emit {
namespace {

/// A longer expression gets a variable, which keeps lines readable and printing linear.
constexpr std::size_t kLongestInlineText = 72;

std::string parameterName(BlockArgument parameter, Value input) {
  return llvm::TypeSwitch<Operation*, std::string>(input.getDefiningOp())
      .Case<tile::TensorOp, tile::ScalarOp, tile::SizeOp>([](auto op) { return op.getName().str(); })
      .Case([](tile::StrideOp op) { return (op.getTensor() + "_stride" + Twine(op.getDimension())).str(); })
      .Case([&](simt::TensorMapOp op) { return parameterName(parameter, op.getTensor()) + "_map"; })
      .Default([&](Operation* op) {
        const StringRef own = userName(parameter.getLoc());
        return (own.empty() ? userName(op->getLoc()) : own).str();
      });
}

/// Without a name from the user, a value such as the thread's index goes by the name of its op.
StringRef constantName(Value value) {
  const StringRef name = userName(value.getLoc());
  auto call = value.getDefiningOp<simt::TemplateCall>();
  return name.empty() && call && !call.carriesLine() ? call->getName().stripDialect() : name;
}

std::string templateArgument(Attribute argument) {
  return llvm::TypeSwitch<Attribute, std::string>(argument)
      .Case([](BoolAttr flag) { return flag.getValue() ? "true" : "false"; })
      .Case([](IntegerAttr number) { return std::to_string(number.getInt()); })
      .Case([](TypeAttr type) { return typeName(type.getValue()).str(); })
      .Default([](Attribute name) { return "tlc::atomic::" + cast<StringAttr>(name).str(); });
}

LogicalResult checkTypes(Location location, TypeRange types) {
  for (Type type : types) {
    if (auto pointer = dyn_cast<simt::PointerType>(type))
      type = pointer.getElementType();
    if (typeName(type).empty())
      return emitError(location) << "device code cannot hold values of type " << type;
  }
  return success();
}

} // namespace

std::string forwarderOf(simt::CallOp call) {
  std::string name = "call_";
  for (const char c : call.getCallee())
    name += llvm::isAlnum(c) || c == '_' ? std::string(1, c) : llvm::toHex(StringRef(&c, 1));
  return name;
}

std::string commentText(StringRef text) {
  std::string result = text.rtrim("\\ ").str();
  llvm::transform(result, result.begin(), [](char c) { return llvm::isPrint(c) ? c : '?'; });
  return result;
}

LogicalResult KernelPrinter::print(simt::KernelOp kernel, StringRef entry) {
  Block& body = kernel.getBodyRegion().front();
  if (failed(checkTypes(kernel.getLoc(), body.getArgumentTypes())))
    return failure();

  const std::string bounds =
      llvm::formatv("{0}, {1}, {2}", entry, kernel.getThreads(), kernel.getResidentBlocks());
  source_ += kernel.getCluster() == 1
                 ? "TLC_KERNEL(" + bounds + ")("
                 : llvm::formatv("TLC_{0}CLUSTER_KERNEL({1}, {2})(", kernel.getEmulated() ? "EMULATED_" : "",
                                 bounds, kernel.getCluster())
                       .str();
  llvm::ListSeparator comma(",");
  for (auto [parameter, input] : llvm::zip_equal(body.getArguments(), kernel.getInputs()))
    source_ += StringRef(comma).str() + "\n    " + declareParameter(parameter, input);
  source_ += ") {\n";
  if (failed(printBody(body)))
    return failure();
  write("}");
  return success();
}

std::string KernelPrinter::declareParameter(BlockArgument parameter, Value input) {
  Code& code = codes_[parameter];
  code = {names_.claim(parameterName(parameter, input)), heldAs(parameter.getType())};
  if (isa<simt::TensorMapType>(code.type))
    return "const __grid_constant__ " + declarationType(code) + " " + code.text;
  auto tensor = input.getDefiningOp<tile::TensorOp>();
  code.pointsToConstant = tensor && !tensor.getWritten();
  // Through a restricted pointer, NVRTC forwards loads and drops stores across barriers, as if no other
  // thread could reach the memory. That is harmless only where nothing writes it.
  // A kernel that starts early overlaps one that may.
  const bool restricted = code.pointsToConstant && !program_.getOverlapping() &&
                          !startsEarly(parameter.getOwner()->getParentOp());
  return declarationType(code) + (restricted ? " __restrict__ " : " ") + code.text;
}

LogicalResult KernelPrinter::printOps(Block& block) {
  findInlinedValues(block, inlined_);
  for (Operation& op : block)
    if (!op.hasTrait<OpTrait::IsTerminator>() && failed(printOp(&op)))
      return failure();
  return success();
}

LogicalResult KernelPrinter::printOp(Operation* op) {
  if (failed(checkTypes(op->getLoc(), op->getResultTypes())))
    return failure();
  LogicalResult result = success();
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](scf::ForOp loop) { result = printFor(loop); })
      .Case([&](scf::IfOp branch) { result = printIf(branch); })
      .Case([&](scf::WhileOp loop) { result = printWhile(loop); })
      .Case([&](simt::GetOp get) { printGet(get); })
      .Case([&](simt::SetOp set) { printSet(set); })
      .Case([&](simt::AtOp at) { printAddress(at); })
      .Case([&](simt::CastOp cast) { printCast(cast); })
      .Case([&](simt::RegistersOp registers) { printRegisters(registers); })
      .Case([&](simt::TemplateCall call) { printCall(call); })
      .Case([&](simt::CallOp call) { printUserCall(call); })
      .Case([&](simt::PrintOp print) {
        printStatement("tlc::print", Code{stringLiteral(print.getFormat())}, print.getValues());
      })
      .Case([&](simt::FailOp fail) {
        printStatement("tlc::fail", {lineNumber(op), Code{stringLiteral(fail.getMessage())}}, {});
      })
      .Case([&](simt::CommentOp comment) { write("// " + commentText(comment.getText())); })
      .Default([&](Operation*) { result = printScalar(op); });
  return result;
}

LogicalResult KernelPrinter::printScalar(Operation* op) {
  SmallVector<Code, 3> operands;
  for (const Value operand : op->getOperands())
    operands.push_back(codes_.at(operand));
  std::optional<Code> code =
      op->getNumResults() == 1 ? scalarCode(op, operands, program_.getFastMath()) : std::nullopt;
  if (!code)
    return op->emitError() << "'" << op->getName() << "' has no form in device code";
  if (operands.empty())
    codes_[op->getResult(0)] = std::move(*code);
  else
    define(op->getResult(0), std::move(*code));
  return success();
}

void KernelPrinter::printRegisters(simt::RegistersOp op) {
  const Code& array = codes_[op] = {names_.claim(op.getName()), op.getType()};
  const StringRef element = typeName(op.getType().getElementType());
  if (op.getCount() == 1 && llvm::all_of(op->getUsers(), llvm::IsaPred<simt::GetOp, simt::SetOp>)) {
    plainRegisters_.insert(op);
    write(element + " " + array.text + " TLC_UNSET;");
  } else {
    const std::uint64_t count = std::max<std::uint64_t>(op.getCount(), 1);
    write("alignas(16) " + element + " " + array.text + "[" + Twine(count) + "] TLC_UNSET;");
  }
}

void KernelPrinter::printAddress(simt::AtOp op) {
  Code address = use(op.getBase());
  address.text = "&" + subscript(address, use(op.getIndex())).text;
  address.precedence = Precedence::Prefix;
  define(op, std::move(address));
}

void KernelPrinter::printCast(simt::CastOp op) {
  const Code source = use(op.getSource());
  Code address{.type = op.getType(), .pointsToConstant = source.pointsToConstant, .reinterpreted = true};
  address.text = "reinterpret_cast<" + declarationType(address) + ">(" + source.text + ")";
  define(op, std::move(address));
}

void KernelPrinter::printGet(simt::GetOp op) {
  const Code array = use(op.getArray());
  Code element = subscript(array, use(op.getIndex()));
  if (plainRegisters_.contains(op.getArray()))
    element.text = array.text;
  else if (array.reinterpreted)
    element.text = "tlc::read_bytes(&" + element.text + ")";
  define(op, std::move(element));
}

void KernelPrinter::printSet(simt::SetOp op) {
  const Code array = use(op.getArray());
  const Code element = subscript(array, use(op.getIndex()));
  const std::string value = assigned(op.getValue());
  if (array.reinterpreted)
    write("tlc::write_bytes<" + typeName(element.type) + ">(&" + element.text + ", " + value + ");");
  else
    write((plainRegisters_.contains(op.getArray()) ? array : element).text + " = " + value + ";");
}

void KernelPrinter::printCall(simt::TemplateCall op) {
  std::string function = "tlc::" + op->getName().stripDialect().str();
  if (const SmallVector<Attribute> attributes = op.getTemplateArguments(); !attributes.empty())
    function += "<" + llvm::join(llvm::map_to_vector(attributes, templateArgument), ", ") + ">";
  SmallVector<Code> arguments;
  if (op.carriesLine())
    arguments.push_back(lineNumber(op));
  if (op->use_empty())
    return printStatement(function, arguments, op->getOperands());

  for (const Value operand : op->getOperands())
    arguments.push_back(use(operand));
  // An element may come back unsigned. Only assignments, which convert it, take a call with effects inline.
  define(op->getResult(0), call(function, arguments, heldAs(op->getResult(0).getType())));
}

void KernelPrinter::printUserCall(simt::CallOp op) {
  SmallVector<Code> arguments;
  for (auto [argument, type] : llvm::zip_equal(op.getArguments(), op.getTypes().getAsValueRange<TypeAttr>()))
    arguments.push_back(call("tlc::user::pass", castTo(use(argument), type), type));
  const Code result = call("user_c::" + forwarderOf(op), arguments, {});
  if (op->use_empty())
    return write(result.text + ";");
  const Type type = op.getResult().getType();
  codes_[op.getResult()] = declareConstant(
      userName(op.getLoc()), call("tlc::user::take<" + typeName(type) + ">", result, heldAs(type)), type);
}

void KernelPrinter::printStatement(const Twine& function, ArrayRef<Code> leading, ValueRange operands) {
  SmallVector<Code> arguments(leading);
  for (const Value operand : operands)
    arguments.push_back(use(operand));
  write(call(function, arguments, {}).text + ";");
}

std::string KernelPrinter::assigned(Value value) const {
  const Code& code = codes_.at(value);
  if (code.pointsToConstant)
    return "const_cast<" + declarationType({.type = code.type}) + ">(" + code.text + ")";
  return assignedText(code, value.getType());
}

void KernelPrinter::define(Value value, Code code) {
  if (value.use_empty())
    return;
  if (!inlined_.contains(value) || code.text.size() > kLongestInlineText)
    code = declareConstant(constantName(value), code, value.getType());
  codes_[value] = std::move(code);
}

Code KernelPrinter::declareConstant(StringRef name, const Code& code, Type type) {
  const Code constant{.text = names_.claim(name),
                      .type = heldAs(type),
                      .pointsToConstant = code.pointsToConstant,
                      .reinterpreted = code.reinterpreted};
  write((isa<simt::PointerType>(type) ? "" : "const ") + declarationType(constant) + " " + constant.text +
        " = " + assignedText(code, type) + ";");
  return constant;
}

Code KernelPrinter::lineNumber(Operation* op) { return {std::to_string(lines_.lineOf(op->getLoc()))}; }

void KernelPrinter::write(const Twine& line) {
  source_.append(2 * depth_, ' ');
  source_ += line.str();
  source_ += '\n';
}

} // namespace tlc::emit
