#include "passes/gradient/Interface.h"

#include "dialects/tile/Scalars.h"
#include "passes/gradient/Cleanup.h"
#include "passes/gradient/Host.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

bool isReal(Value tensor) {
  const Type type = Place(tensor).elementType();
  return isa<FloatType>(type) && !tile::isPacked(type) && !isa<Float8E8M0FNUType>(type);
}

bool isArgument(Value tensor) { return Place(tensor).tensor().getKind() == tile::TensorKind::Argument; }

Value findInput(tile::ProgramOp program, const std::string& name, ArrayRef<Value> inputs) {
  for (const Value input : inputs)
    if (Place(input).name() == name && isReal(input))
      return input;
  const auto names = llvm::map_to_vector(llvm::make_filter_range(inputs, isReal),
                                         [](Value input) { return Place(input).name(); });
  refuse(program.getLoc(), "wrt names '" + name + "', which is no floating-point tensor that " +
                               program.getName() + " takes; those are: " + llvm::join(names, ", "));
}

} // namespace

Interface::Interface(tile::ProgramOp program, const GradientOptions& options)
    : program_(program), part_(options.part) {
  const Values tensors = llvm::map_to_vector(program.getOps<tile::TensorOp>(),
                                             [](tile::TensorOp tensor) -> Value { return tensor; });
  const Values inputs = llvm::filter_to_vector(tensors, isArgument);
  const auto kernels = llvm::to_vector(program.getOps<tile::KernelOp>());
  const Roots reads = tensorsOf(kernels, readsOf), writes = tensorsOf(kernels, writesOf);
  for (const StringRef name : program.getReturns().getAsValueRange<StringAttr>())
    llvm::copy_if(tensors, std::back_inserter(returned_),
                  [&](Value tensor) { return Place(tensor).name() == name; });
  visible_ = llvm::filter_to_vector(
      tensors, [](Value tensor) { return Place(tensor).tensor().getKind() != tile::TensorKind::Scratch; });

  Roots outputs(llvm::from_range, returned_);
  outputs.insert_range(llvm::make_filter_range(inputs, [&](Value input) { return writes.contains(input); }));
  for (const Value output : llvm::make_filter_range(outputs, isReal)) {
    const Place place(output);
    cotangents[output] = addTensor(output.getDefiningOp(), tile::TensorKind::Argument,
                                   place.name() + "_cotangent", place.sizes(), place.elementType());
  }
  if (cotangents.empty())
    refuse(program.getLoc(), program.getName() + " has no floating-point output, so it has no gradient");

  Values wrt = llvm::map_to_vector(options.wrt,
                                   [&](const std::string& name) { return findInput(program, name, inputs); });
  if (wrt.empty())
    wrt = llvm::filter_to_vector(inputs, [&](Value input) { return isReal(input) && reads.contains(input); });
  if (wrt.empty())
    refuse(program.getLoc(), program.getName() + " reads no floating-point tensor, so it has no gradient");
  for (const Value input : wrt) {
    const Place place(input);
    if (gradients.contains(input))
      refuse(program.getLoc(), "wrt names '" + place.name() + "' twice");
    // Eight bits would saturate.
    const Type type = place.buffer.getType().getElementBits() < 16 ? Float32Type::get(program.getContext())
                                                                   : place.elementType();
    gradients[input] = addTensor(input.getDefiningOp(), tile::TensorKind::Output, place.name() + "_gradient",
                                 place.sizes(), type);
  }
}

void Interface::setReturns(ArrayRef<Value> tensors) {
  const auto names = llvm::map_to_vector(tensors, [](Value tensor) { return Place(tensor).name(); });
  program_.setReturnsAttr(OpBuilder(program_).getStrArrayAttr(names));
  for (tile::TensorOp tensor : program_.getOps<tile::TensorOp>())
    if (!isArgument(tensor))
      tensor.setKind(llvm::is_contained(tensors, Value(tensor)) ? tile::TensorKind::Output
                                                                : tile::TensorKind::Scratch);
}

/// The forward kernels run only for what the backward ones read, and on copies of the arguments that they
/// write.
void Interface::makeWhole(const Roots& written) {
  for (const Value tensor : llvm::make_filter_range(written, isArgument)) {
    const Value copy = addScratchLike(tensor, "_copy", Place(tensor).elementType());
    redirect(program_, tensor, copy);
    Builder first = hostBuilder(program_);
    copyTensor(first, tensor, copy);
  }
  program_.walk([](Operation* op) {
    if (isForEffect(op) && op->getParentOfType<tile::KernelOp>())
      op->erase();
  });
}

void Interface::finish(ArrayRef<tile::KernelOp> forward) {
  using enum GradientOptions::Part;
  const Roots written = tensorsOf(forward, writesOf);
  const auto backward = llvm::filter_to_vector(program_.getOps<tile::KernelOp>(), [&](tile::KernelOp kernel) {
    return !llvm::is_contained(forward, kernel);
  });
  Roots saved = tensorsOf(backward, readsOf);
  saved.remove_if([&](Value root) { return !written.contains(root) || isArgument(root); });

  Values results = llvm::to_vector(llvm::make_second_range(gradients)), live = results;
  if (part_ == Whole)
    makeWhole(written);
  for (tile::KernelOp kernel : part_ == Whole     ? ArrayRef<tile::KernelOp>()
                               : part_ == Forward ? backward
                                                  : forward)
    kernel.erase();
  if (part_ == Backward)
    for (Value tensor : saved) {
      const Place place(tensor);
      const std::string name = place.name().str();
      place.tensor().setName("");
      tensor.replaceAllUsesWith(
          addTensor(place.tensor(), tile::TensorKind::Argument, name, place.sizes(), place.elementType()));
    }
  if (part_ == Forward) {
    results = returned_;
    llvm::copy_if(saved, std::back_inserter(results),
                  [&](Value tensor) { return !llvm::is_contained(returned_, tensor); });
    live = visible_;
    llvm::append_range(live, saved);
    for (const Value cotangent : llvm::make_second_range(cotangents))
      Place(cotangent).tensor().setKind(tile::TensorKind::Scratch);
  } else {
    program_.setName((program_.getName() + "_gradient").str());
  }
  prune(program_, live);
  setReturns(results);
}

} // namespace tlc::gradient
