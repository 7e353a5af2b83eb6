// Prints loops and branches; the values that they carry or give become variables.
#include "compiler/emit/KernelPrinter.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace tlc::emit {
LogicalResult KernelPrinter::printFor(scf::ForOp loop) {
  declareVariables(loop.getRegionIterArgs(), loop.getResults(), loop.getInitArgs());

  const Value counter = loop.getInductionVar();
  Type type = heldAs(counter.getType());
  if (loop.getUnsignedCmp())
    type = IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth(), IntegerType::Unsigned);
  auto bound = [&](Value value) { return castTo(codes_.at(value), type); };

  const Names::Scope scope(names_);
  const StringRef wish = userName(counter.getLoc());
  const Code index{names_.claim(wish.empty() ? "i" : wish), type};
  codes_[counter] = index;
  const Code step = bound(loop.getStep());
  if (loop->hasAttr(tile::kUnrollAttribute))
    write("#pragma unroll");
  else if (loop->hasAttr(tile::kRolledAttribute))
    write("#pragma unroll 1");
  write("for (" + typeName(type) + " " + index.text + " = " + assigned(loop.getLowerBound()) + "; " +
        infix(index, "<", bound(loop.getUpperBound())).text + "; " +
        (step.literal == 1 ? "++" + index.text : index.text + " += " + looseText(step)) + ") {");
  if (failed(printBody(*loop.getBody(), loop.getRegionIterArgs())))
    return failure();
  write("}");
  return success();
}

LogicalResult KernelPrinter::printIf(scf::IfOp branch) {
  declareVariables(branch.getResults(), {}, {});
  write("if (" + use(branch.getCondition()).text + ") {");
  if (failed(printBody(*branch.thenBlock(), branch.getResults())))
    return failure();
  if (branch.elseBlock()) {
    write("} else {");
    if (failed(printBody(*branch.elseBlock(), branch.getResults())))
      return failure();
  }
  write("}");
  return success();
}

LogicalResult KernelPrinter::printWhile(scf::WhileOp loop) {
  declareVariables(loop.getBeforeArguments(), {}, loop.getInits());
  declareVariables(loop.getAfterArguments(), loop.getResults(), {});

  const std::size_t head = source_.size();
  write("while (true) {");
  const std::size_t test = source_.size();
  const Names::Scope scope(names_);
  ++depth_;
  if (failed(printOps(*loop.getBeforeBody())))
    return failure();
  assign(loop.getAfterArguments(), loop.getConditionOp().getArgs());
  const Code condition = use(loop.getConditionOp().getCondition());
  --depth_;
  if (source_.size() == test) {
    source_.resize(head);
    write("while (" + condition.text + ") {");
  } else {
    write("  if (" + prefix("!", condition).text + ")");
    write("    break;");
  }
  if (failed(printBody(*loop.getAfterBody(), loop.getBeforeArguments())))
    return failure();
  write("}");
  return success();
}

LogicalResult KernelPrinter::printBody(Block& block, ValueRange variables) {
  const Names::Scope scope(names_);
  const llvm::SaveAndRestore indent(depth_, depth_ + 1);
  if (failed(printOps(block)))
    return failure();
  if (!variables.empty())
    assign(variables, block.getTerminator()->getOperands());
  return success();
}

void KernelPrinter::declareVariables(ValueRange variables, ValueRange aliases, ValueRange initialValues) {
  for (auto [index, variable] : llvm::enumerate(variables)) {
    // Nothing is known yet of the storage that a pointer will come to address.
    const Code code{.text = names_.claim(userName(variable.getLoc())),
                    .type = heldAs(variable.getType()),
                    .reinterpreted = true};
    codes_[variable] = code;
    if (!aliases.empty())
      codes_[aliases[index]] = code;
    write(declarationType(code) + " " + code.text +
          (initialValues.empty() ? "" : " = " + assigned(initialValues[index])) + ";");
  }
}

void KernelPrinter::assign(ValueRange variables, ValueRange values) {
  // A value that is an earlier variable of the same loop is copied before that one changes.
  SmallVector<std::string> texts;
  DenseSet<Value> changed;
  for (auto [variable, value] : llvm::zip_equal(variables, values)) {
    texts.push_back(changed.contains(value) ? declareConstant("", use(value), value.getType()).text
                                            : assigned(value));
    changed.insert(variable);
  }
  for (auto [variable, value, text] : llvm::zip_equal(variables, values, texts))
    if (variable != value)
      write(codes_.at(variable).text + " = " + text + ";");
}

} // namespace tlc::emit
