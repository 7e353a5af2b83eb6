// Prints loops and branches; the values that a branch gives become variables.
#include "compiler/emit/KernelPrinter.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace tlc::emit {

LogicalResult KernelPrinter::printFor(scf::ForOp loop) {
  const Value counter = loop.getInductionVar();
  const Type type = heldAs(counter.getType());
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
  if (failed(printBody(*loop.getBody())))
    return failure();
  write("}");
  return success();
}

LogicalResult KernelPrinter::printIf(scf::IfOp branch) {
  for (const Value result : branch.getResults()) {
    // Nothing is known yet of the storage that a pointer will come to address.
    const Code code{.text = names_.claim(userName(result.getLoc())),
                    .type = heldAs(result.getType()),
                    .reinterpreted = true};
    codes_[result] = code;
    write(declarationType(code) + " " + code.text + ";");
  }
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
  const std::size_t head = source_.size();
  write("while (true) {");
  const std::size_t test = source_.size();
  const Names::Scope scope(names_);
  ++depth_;
  if (failed(printOps(*loop.getBeforeBody())))
    return failure();
  const Code condition = use(loop.getConditionOp().getCondition());
  --depth_;
  if (source_.size() == test) {
    source_.resize(head);
    write("while (" + condition.text + ") {");
  } else {
    write("  if (" + prefix("!", condition).text + ")");
    write("    break;");
  }
  if (failed(printBody(*loop.getAfterBody())))
    return failure();
  write("}");
  return success();
}

LogicalResult KernelPrinter::printBody(Block& block, ValueRange variables) {
  const Names::Scope scope(names_);
  const llvm::SaveAndRestore indent(depth_, depth_ + 1);
  if (failed(printOps(block)))
    return failure();
  for (auto [index, variable] : llvm::enumerate(variables))
    write(codes_.at(variable).text + " = " + assigned(block.getTerminator()->getOperand(index)) + ";");
  return success();
}

} // namespace tlc::emit
