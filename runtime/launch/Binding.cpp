// Takes in arguments one by one, then solves for the sizes and checks the shapes against them.
#include "runtime/launch/Binding.h"

#include "runtime/program/Expression.h"
#include "runtime/program/Signature.h"
#include "runtime/support/DataTypes.h"
#include "tlc/Error.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/MathExtras.h"

#include <fmt/format.h>

namespace tlc::runtime {
namespace {

template <typename... Values>
[[noreturn]] void refuse(const Parameter& parameter, fmt::format_string<Values...> problem,
                         Values&&... values) {
  throw Error(
      fmt::format("argument '{}' {}", parameter.name, fmt::format(problem, std::forward<Values>(values)...)));
}

template <typename Range>
std::string spellTuple(const Range& items) {
  return fmt::format("({}{})", fmt::join(items, ", "), items.size() == 1 ? "," : "");
}

void checkCount(const Signature& signature, bool (*isCounted)(const Parameter&), std::size_t count,
                std::string_view noun) {
  const std::size_t wanted = llvm::count_if(signature.parameters, isCounted);
  if (count == wanted)
    return;
  std::vector<std::string> names;
  for (const Parameter& parameter : llvm::make_filter_range(signature.parameters, isCounted))
    names.push_back(parameter.name);
  throw Error(fmt::format("{} takes {} {}{} ({}), but got {}", signature.name, wanted, noun,
                          wanted == 1 ? "" : "s", fmt::join(names, ", "), count));
}

/// Bytes, or as many elements as fill one, such as PyTorch's float4_e2m1fn_x2. A lone sub-byte element will
/// not do: some producers pad it to a byte, and a `DLTensor` does not say which.
bool holdsPacked(DLDataType given, const DataType& type) {
  return dataTypeNamed("uint8").matches(given) || dataTypeNamed("int8").matches(given) ||
         (type.matches({given.code, given.bits, 1}) && given.bits * given.lanes == 8);
}

/// The bits of an element, if this dimension of a tensor counts packed ones; otherwise 0.
int packedBits(const Parameter& parameter, const DataType& type, std::size_t dimension) {
  return type.isPacked() && dimension + 1 == parameter.shape.size() ? type.bits : 0;
}

void checkType(const Parameter& parameter, const DataType& type, const DLTensor& tensor) {
  if (type.isPacked() ? holdsPacked(tensor.dtype, type) : type.matches(tensor.dtype))
    return;
  if (type.isPacked())
    refuse(parameter, "has dtype {}, but the kernel takes {}, packed into uint8", nameOf(tensor.dtype),
           type.name);
  const bool mayBeCarried = isHostMemory(tensor.device) && !type.carrier.empty();
  if (!mayBeCarried || !dataTypeNamed(type.carrier).matches(tensor.dtype))
    refuse(parameter, "has dtype {}, but the kernel takes {}{}", nameOf(tensor.dtype), type.name,
           mayBeCarried ? fmt::format(" (or its bits as {})", type.carrier) : "");
}

} // namespace

Binding::Binding(const Signature& signature)
    : signature_(&signature), values_(signature.parameters.size()), sizes_(signature.sizes.size()) {
  for (const auto [parameter, value] : llvm::zip(signature.parameters, values_))
    value.type = &dataTypeNamed(parameter.dtype);
}

Binding Binding::ofCall(const Signature& signature, std::span<const Argument> inputs,
                        std::optional<std::span<const DLTensor>> outputs) {
  checkCount(signature, isInput, inputs.size(), "input");
  if (outputs)
    checkCount(signature, isOutput, outputs->size(), "output");

  Binding binding(signature);
  std::size_t nextInput = 0;
  std::size_t nextOutput = 0;
  for (const auto [index, parameter] : llvm::enumerate(signature.parameters)) {
    if (isInput(parameter))
      binding.pass(index, inputs[nextInput++]);
    else if (isOutput(parameter) && outputs)
      binding.passTensor(index, (*outputs)[nextOutput++]);
    binding.values_[index].stridesGiven = binding.values_[index].given;
  }
  binding.bindSizes();
  binding.makeChecks();
  binding.complete();
  return binding;
}

Binding Binding::ofNames(const Signature& signature, const std::map<std::string, Argument>& arguments,
                         const std::map<std::string, std::int64_t>& sizes) {
  Binding binding(signature);
  for (const auto& [name, value] : sizes) {
    if (value < 0)
      throw Error(fmt::format("size {} is {}, but sizes are not negative", name, value));
    binding.sizes_[sizeNamed(signature, name)].value = value;
  }
  for (const auto& [name, argument] : arguments) {
    const std::size_t index = parameterNamed(signature, name);
    binding.pass(index, argument);
    const auto* tensor = std::get_if<DLTensor>(&argument);
    binding.values_[index].stridesGiven = tensor && tensor->strides;
  }
  binding.bindSizes();
  binding.complete();
  return binding;
}

void Binding::pass(std::size_t parameter, const Argument& argument) {
  if (!isTensor(signature_->parameters[parameter]))
    passScalar(parameter, argument);
  else if (const auto* tensor = std::get_if<DLTensor>(&argument))
    passTensor(parameter, *tensor);
  else
    refuse(signature_->parameters[parameter], "is a number, but the kernel takes a tensor");
}

void Binding::passScalar(std::size_t parameter, const Argument& argument) {
  const Parameter& declared = signature_->parameters[parameter];
  try {
    values_[parameter].scalar = {encodeScalar(argument, declared.dtype),
                                 dataTypeNamed(declared.dtype).bytes()};
  } catch (const Error& error) {
    refuse(declared, "is a scalar of type {}: {}", declared.dtype, error.diagnostics().front().message);
  }
  values_[parameter].given = true;
}

void Binding::passTensor(std::size_t parameter, const DLTensor& tensor) {
  const Parameter& declared = signature_->parameters[parameter];
  if (!firstTensor_) {
    firstTensor_ = &declared;
    place_ = tensor.device;
  } else if (!isSamePlace(place_, tensor.device)) {
    refuse(declared, "is on {}, but '{}' is on {}", describe(tensor.device), firstTensor_->name,
           describe(place_));
  }
  checkType(declared, *values_[parameter].type, tensor);
  const std::span shape(tensor.shape, tensor.shape ? std::max(tensor.ndim, 0) : 0);
  if (shape.size() != declared.shape.size() || std::cmp_not_equal(shape.size(), tensor.ndim) ||
      llvm::any_of(shape, [](std::int64_t extent) { return extent < 0; }))
    refuse(declared, "has shape {}, but the kernel takes {}", spellTuple(shape),
           spellTuple(spell(declared.shape, *signature_)));

  Value& value = values_[parameter];
  value.given = true;
  value.tensor = Tensor::from(tensor);
  if (!value.tensor.isEmpty() && !tensor.data)
    refuse(declared, "has no memory: its address is null");
  if (!value.tensor.isEmpty() &&
      reinterpret_cast<std::uintptr_t>(value.tensor.data) % value.tensor.elementBytes != 0)
    refuse(declared, "has an address that is not a multiple of its element size, {} bytes",
           value.tensor.elementBytes);
}

void Binding::bindSize(const Expression& declared, std::int64_t value, const Parameter& origin) {
  if (declared.kind == Expression::Kind::Size && !sizes_[declared.value].value)
    sizes_[declared.value] = {value, &origin};
}

/// Gives the size in `declared` the greatest value with which that does not pass `value`. If it then falls
/// short, the check of the shape says so.
std::optional<std::size_t> Binding::solve(const Expression& declared, std::int64_t value,
                                          const Parameter& origin) {
  const std::optional<std::size_t> unknown = soleUnknownOf(declared, [&](const Expression& leaf) {
    return leaf.kind == Expression::Kind::Size ? sizes_[leaf.value].value.has_value()
                                               : values_[leaf.value].given;
  });
  if (!unknown)
    return std::nullopt;
  const auto valueAt = [&](std::int64_t guess) { return sizes_[*unknown].value = guess, evaluate(declared); };
  const std::int64_t base = valueAt(0), slope = checkedAdd(valueAt(1), checkedMultiply(base, -1));
  sizes_[*unknown] = {};
  if (slope == 0)
    return std::nullopt;
  sizes_[*unknown] = {std::max<std::int64_t>(checkedAdd(value, checkedMultiply(base, -1)) / slope, 0),
                      &origin};
  return unknown;
}

/// Each size that is solved may make another one solvable, as with `(m + 1, m * n)`.
void Binding::solveSizes() {
  for (bool grew = true; grew && llvm::any_of(sizes_, [](const Size& size) { return !size.value; });) {
    grew = false;
    for (const auto [parameter, value] : llvm::zip(signature_->parameters, values_)) {
      for (const auto [dimension, extent] : llvm::enumerate(value.tensor.shape))
        if (packedBits(parameter, *value.type, dimension) == 0)
          grew |= solve(parameter.shape[dimension], extent, parameter).has_value();
    }
  }
}

/// A size that only packed rows have is the most elements that all of them hold.
void Binding::bindPackedSizes() {
  llvm::SmallVector<std::pair<std::size_t, Size>, 2> candidates;
  for (const auto [parameter, value] : llvm::zip(signature_->parameters, values_)) {
    const int bits =
        value.tensor.shape.empty() ? 0 : packedBits(parameter, *value.type, parameter.shape.size() - 1);
    if (bits == 0)
      continue;
    if (const auto size =
            solve(parameter.shape.back(), checkedMultiply(value.tensor.shape.back(), 8) / bits, parameter))
      candidates.emplace_back(*size, std::exchange(sizes_[*size], {}));
  }
  for (const auto& [index, size] : candidates)
    if (!sizes_[index].value || size.value < sizes_[index].value)
      sizes_[index] = size;
}

/// From the surest source to the least sure: a dimension of its own, a sum, a packed row, a stride.
void Binding::bindSizes() {
  for (const auto [parameter, value] : llvm::zip(signature_->parameters, values_))
    for (const auto [dimension, extent] : llvm::enumerate(value.tensor.shape))
      if (packedBits(parameter, *value.type, dimension) == 0)
        bindSize(parameter.shape[dimension], extent, parameter);
  solveSizes();
  bindPackedSizes();
  for (std::size_t index = 0; index < values_.size(); ++index)
    bindStrides(index);
  solveSizes();
}

void Binding::makeChecks() const {
  for (const Check& check : signature_->checks)
    if (evaluate(check.condition) == 0)
      throw Error(
          {Diagnostic{.message = check.message + explainSizes(check.condition), .location = check.location}});
}

void Binding::complete() {
  const std::vector<Parameter>& parameters = signature_->parameters;
  // Each step may need the sizes that the one before it found in any tensor.
  for (const auto step : {&Binding::completeShape, &Binding::chooseFreeStrides, &Binding::completeStrides})
    for (std::size_t index = 0; index < parameters.size(); ++index)
      if (isTensor(parameters[index]))
        (this->*step)(index);
}

void Binding::bindStrides(std::size_t parameter) {
  const Parameter& declared = signature_->parameters[parameter];
  const Value& value = values_[parameter];
  for (const auto [dimension, stride] : llvm::enumerate(declared.strides)) {
    if (!value.stridesGiven || !value.tensor.stepsAlong(dimension))
      continue;
    if (stride.kind == Expression::Kind::Size && value.tensor.strides[dimension] < 0)
      refuse(declared, "has strides {}, but the declared stride {} cannot be negative",
             spellTuple(value.tensor.strides), spell(stride, *signature_));
    solve(stride, value.tensor.strides[dimension], declared);
  }
}

void Binding::completeShape(std::size_t parameter) {
  const Parameter& declared = signature_->parameters[parameter];
  Value& value = values_[parameter];
  for (const auto [dimension, size] : llvm::enumerate(declared.shape)) {
    std::int64_t extent = evaluate(size);
    if (const int bits = packedBits(declared, *value.type, dimension); bits != 0 && extent >= 0) {
      const std::int64_t count =
          std::exchange(extent, llvm::divideCeilSigned(checkedMultiply(extent, bits), 8));
      if (value.given && value.tensor.shape[dimension] != extent)
        refuse(declared, "has rows of {} bytes, but {} elements of {} take {}{}",
               value.tensor.shape[dimension], count, declared.dtype, extent, explainSizes(size));
    }
    if (value.given && value.tensor.shape[dimension] != extent)
      refuse(declared, "has shape {}, but the kernel takes {}{}", spellTuple(value.tensor.shape),
             spellTuple(spell(declared.shape, *signature_)), explainSizes(size));
    if (extent < 0)
      throw Error(fmt::format("'{}' would have the negative size {}{}", declared.name,
                              spell(size, *signature_), explainSizes(size)));
    if (!value.given)
      value.tensor.shape.push_back(extent);
  }
  if (!value.given) {
    value.tensor.elementBytes = value.type->bytes();
    value.tensor.makeContiguous();
  }
}

/// A declared stride that nothing has bound becomes the smallest that steps over the tensor's other
/// dimensions.
void Binding::chooseFreeStrides(std::size_t parameter) {
  const Parameter& declared = signature_->parameters[parameter];
  const auto isFree = [&](const Expression& stride) {
    return stride.kind == Expression::Kind::Size && !sizes_[stride.value].value;
  };
  const auto dimensions = llvm::zip(declared.strides, values_[parameter].tensor.shape);
  std::int64_t reach = 1;
  for (const auto [stride, extent] : dimensions)
    if (stride.operands.empty() && !isFree(stride))
      reach = std::max(reach, checkedMultiply(evaluate(stride), extent));
  for (std::size_t dimension = declared.strides.size(); dimension-- > 0;) {
    if (isFree(declared.strides[dimension])) {
      bindSize(declared.strides[dimension], reach, declared);
      reach = checkedMultiply(reach, values_[parameter].tensor.shape[dimension]);
    }
  }
}

void Binding::completeStrides(std::size_t parameter) {
  const Parameter& declared = signature_->parameters[parameter];
  Value& value = values_[parameter];
  for (const auto [dimension, stride] : llvm::enumerate(declared.strides)) {
    const std::int64_t step = evaluate(stride);
    if (value.stridesGiven && value.tensor.stepsAlong(dimension) && value.tensor.strides[dimension] != step)
      refuse(declared, "has strides {}, but the kernel declares {}{}", spellTuple(value.tensor.strides),
             spellTuple(spell(declared.strides, *signature_)), explainSizes(stride));
    value.tensor.strides[dimension] = step;
  }
}

/// Such as ", where K is 48 (from 'A')".
std::string Binding::explainSizes(const Expression& expression) const {
  std::vector<std::string> facts;
  runtime::evaluate(expression, [&](const Expression& leaf) {
    const Parameter* origin = leaf.kind == Expression::Kind::Size ? sizes_[leaf.value].origin : nullptr;
    const std::string number = leaf.kind == Expression::Kind::RealScalar
                                   ? fmt::format("{:g}", realOfBits(evaluate(leaf)))
                               : leaf.kind == Expression::Kind::Address ? fmt::format("{:#x}", evaluate(leaf))
                                                                        : std::to_string(evaluate(leaf));
    const std::string fact = fmt::format("{} is {}{}", spell(leaf, *signature_), number,
                                         origin ? fmt::format(" (from '{}')", origin->name) : "");
    if (!llvm::is_contained(facts, fact))
      facts.push_back(fact);
    return evaluate(leaf);
  });
  return facts.empty() ? "" : fmt::format(", where {}", fmt::join(facts, " and "));
}

std::int64_t Binding::size(std::size_t index) const {
  if (!sizes_[index].value)
    throw Error(fmt::format(
        "size {0} is not known: pass a tensor with a dimension such as {0} or 2 * {0} + 1, or define {0}",
        signature_->sizes[index]));
  return *sizes_[index].value;
}

std::int64_t Binding::evaluate(const Expression& expression) const {
  return runtime::evaluate(expression, [&](const Expression& leaf) -> std::int64_t {
    if (leaf.kind == Expression::Kind::Size)
      return size(leaf.value);
    const Value& value = values_[leaf.value];
    if (leaf.kind == Expression::Kind::Stride)
      return value.tensor.strides[leaf.dimension];
    if (leaf.kind == Expression::Kind::Address)
      return reinterpret_cast<std::intptr_t>(value.tensor.data);
    const Parameter& declared = signature_->parameters[leaf.value];
    if (!value.given)
      refuse(declared, "is missing, and a size depends on it");
    const DataType& type = dataTypeNamed(declared.dtype);
    if (leaf.kind == Expression::Kind::RealScalar && type.bits == 32)
      return bitsOfReal(std::bit_cast<float>(static_cast<std::uint32_t>(value.scalar.bits)));
    return type.code == TypeCode::Int ? llvm::SignExtend64(value.scalar.bits, type.bits) : value.scalar.bits;
  });
}

TensorType Binding::typeOf(std::size_t parameter) const {
  const Parameter& declared = signature_->parameters[parameter];
  const Tensor& bound = tensor(parameter);
  return {.shape = {bound.shape.begin(), bound.shape.end()},
          .dtype = dataTypeNamed(declared.dtype).isPacked() ? "uint8" : declared.dtype,
          .strides = {bound.strides.begin(), bound.strides.begin() + declared.strides.size()}};
}

std::optional<DLDevice> Binding::place() const { return firstTensor_ ? std::optional(place_) : std::nullopt; }

void Binding::checkPlace(const Device& device) const {
  if (firstTensor_ && !isSamePlace(device.place(), place_))
    refuse(*firstTensor_, "is on {}, but the kernel is loaded on {}", describe(place_), device.description());
}

} // namespace tlc::runtime
