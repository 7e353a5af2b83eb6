// Puts a recipe together, and launches it.
#include "ops/Recipe.h"

#include "runtime/device/Device.h"
#include "runtime/launch/Tensor.h"
#include "runtime/program/Expression.h"
#include "runtime/support/DataTypes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

#include <forward_list>

namespace tlc::ops {
namespace {

KernelChoice copyOfRows(int rank, const std::string& dtype, std::int64_t width) {
  constexpr std::int64_t kWidest = 2048;
  const auto columns = std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(width, 32, kWidest));
  return {"copies", "copy_rows", {{"rank", rank}, {"dtype", dtype}, {"block_N", columns}}};
}

} // namespace

Recipe::View::View(Operand from) : operand(std::move(from)), type(dataTypeOf(operand.dtype)) {}

DLTensor Recipe::View::at(void* address, DLDevice place) const {
  // The offset may be negative, which DLPack's own cannot.
  return {.data = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(address) + operand.byteOffset),
          .device = place,
          .ndim = operand.rank(),
          .dtype = type,
          .shape = const_cast<std::int64_t*>(operand.shape.data()),
          .strides = const_cast<std::int64_t*>(operand.strides.data())};
}

Recipe::Recipe(const Arguments& in)
    : operation_(in.operation()), place_(in.place()), machine_(Machine::of(place_, in.text("target"))) {}

Operand Recipe::result(const Shape& shape, std::string_view dtype) {
  results_.push_back({shape, std::string(dtype)});
  resultTypes_.push_back(dataTypeOf(dtype));
  return {"out", Operand::Source::Result, results_.size() - 1, std::string(dtype),
          shape, contiguousStrides(shape)};
}

Operand Recipe::temporary(const Shape& shape, std::string_view dtype) {
  const Operand operand{"a temporary", Operand::Source::Temporary, temporaryBytes_.size(), std::string(dtype),
                        shape,         contiguousStrides(shape)};
  temporaryBytes_.push_back(runtime::checkedMultiply(operand.elements(), operand.elementBytes()));
  return operand;
}

Operand Recipe::reshaped(const Operand& operand, const Shape& shape) {
  if (std::optional<Operand> view = operand.viewed(shape))
    return *view;
  Operand packed = temporary(operand.shape, operand.dtype);
  copy(operand, packed);
  packed.shape = shape;
  packed.strides = contiguousStrides(shape);
  return packed;
}

Operand Recipe::aligned(const Operand& operand) {
  if (operand.hasAlignedRows() || operand.elements() == 0)
    return operand;
  // Rows that start on a cache line are the fastest to load, and cost long rows little room.
  constexpr std::int64_t kLineBytes = 128;
  const std::int64_t rowBytes = operand.size(-1) * operand.elementBytes();
  Shape padded = operand.shape;
  padded.back() =
      roundUp(rowBytes, rowBytes > kLineBytes ? kLineBytes : Operand::kAlignment) / operand.elementBytes();
  const Operand whole = temporary(padded, operand.dtype);
  copy(operand, whole);
  return whole.narrowed(-1, operand.size(-1));
}

void Recipe::copy(const Operand& from, const Operand& to) {
  run(copyOfRows(from.rank(), from.dtype, to.size(-1)), {{"X", from}, {"width", to.size(-1)}}, {to});
}

void Recipe::run(const KernelChoice& choice, const Inputs& inputs, std::vector<Operand> outputs) {
  Step step{programOf(choice, machine_)};
  for (const ParameterInfo& parameter : step.program.signature().inputs)
    std::visit(
        [&]<typename Given>(const Given& given) {
          step.inputs.emplace_back(std::conditional_t<std::is_same_v<Given, Operand>, View, Given>(given));
        },
        inputs.at(parameter.name));
  for (const auto& input : step.inputs)
    if (const auto* view = std::get_if<View>(&input);
        view && view->operand.source == Operand::Source::Argument) {
      std::byte first{};
      const runtime::Region region = runtime::Tensor::from(view->at(&first, place_)).region("");
      read_.push_back({view->operand.index, region.begin - &first, region.end - &first});
    }
  for (Operand& output : outputs)
    step.outputs.emplace_back(std::move(output));
  steps_.push_back(std::move(step));
}

void Recipe::verify(const Operand& verdict, std::function<void(std::int64_t)> check) {
  verifyAll(verdict, [check = std::move(check)](std::span<const std::int64_t> values) { check(values[0]); });
}

void Recipe::verifyAll(const Operand& verdicts, std::function<void(std::span<const std::int64_t>)> check) {
  checks_.emplace_back(verdicts.index, std::move(check));
}

/// Where the operands of one launch lie. Temporaries are allocated and freed in the order of the stream.
class Recipe::Memory {
public:
  Memory(const Recipe& recipe, std::span<void* const> addresses, std::span<const DLTensor> results,
         Stream stream)
      : recipe_(recipe), addresses_(addresses), results_(results.begin(), results.end()), stream_(stream) {
    if (results.size() != recipe.results_.size())
      refuse("{} has {} outputs, but 'out' holds {}", recipe.operation_, recipe.results_.size(),
             results.size());
    for (const auto [index, result] : llvm::enumerate(results))
      checkResult(index, result);
    for (const std::int64_t bytes : recipe.temporaryBytes_)
      allocate(bytes);
    for (const auto [index, result] : llvm::enumerate(results_))
      if (!canWrite(index, result))
        stage(index, result);
  }

  /// The caller's tensors, by their index among the results, for which temporaries stand in.
  std::span<const std::pair<std::size_t, DLTensor>> staged() const { return staged_; }
  const DLTensor& result(std::size_t index) const { return results_[index]; }

  DLTensor tensorOf(const View& view) {
    const Operand& operand = view.operand;
    if (operand.source == Operand::Source::Result)
      return inResult(view.at(nullptr, recipe_.place_), operand, results_[operand.index]);
    return view.at(operand.source == Operand::Source::Argument ? addresses_[operand.index]
                                                               : temporaries_[operand.index].get(),
                   recipe_.place_);
  }

  std::vector<std::int64_t> download(std::size_t temporary) {
    const auto bytes = static_cast<std::size_t>(recipe_.temporaryBytes_[temporary]);
    std::vector<std::int64_t> values(bytes / sizeof(std::int64_t));
    device_->synchronize(stream_);
    device_->download(values.data(), temporaries_[temporary].get(), bytes);
    return values;
  }

private:
  struct Release {
    Memory* memory;

    void operator()(void* address) const { memory->device_->release(address, memory->stream_); }
  };

  void* allocate(std::int64_t bytes) {
    if (!device_)
      device_ = runtime::deviceHolding(recipe_.place_);
    return temporaries_.emplace_back(bytes > 0 ? device_->allocate(bytes, stream_) : nullptr, Release{this})
        .get();
  }

  /// Whether the steps can write it in place: in their own shapes, and over nothing that they read.
  bool canWrite(std::size_t index, const DLTensor& result) const {
    const auto tensor = runtime::Tensor::from(result);
    if (tensor.isEmpty())
      return true;
    const runtime::Region written = tensor.region("out");
    for (const auto& [argument, begin, end] : recipe_.read_)
      if (auto* base = static_cast<std::byte*>(addresses_[argument]);
          base + begin < written.end && written.begin < base + end)
        return false;
    if (tensor.isContiguous())
      return true;
    for (const auto [size, stride] : llvm::zip(tensor.shape, tensor.strides))
      if (size > 1 && stride == 0)
        refuse("{}'s out has a stride of 0, so its elements share their memory", recipe_.operation_);
    return llvm::all_of(recipe_.steps_, [&](const Step& step) {
      const auto fits = [&](const View& view) {
        return view.operand.source != Operand::Source::Result || view.operand.index != index ||
               viewOf(view.operand, result);
      };
      return llvm::all_of(step.outputs, fits) && llvm::all_of(step.inputs, [&](const auto& input) {
               return !std::holds_alternative<View>(input) || fits(std::get<View>(input));
             });
    });
  }

  void stage(std::size_t index, DLTensor& result) {
    result.dtype = recipe_.resultTypes_[index];
    auto tensor = runtime::Tensor::from(result);
    const auto kept = [&] {
      return strides_.emplace_front(tensor.strides.begin(), tensor.strides.end()).data();
    };
    result.strides = kept();
    staged_.emplace_back(index, result);
    tensor.makeContiguous();
    result.data = allocate(tensor.spanBytes());
    result.byte_offset = 0;
    result.strides = kept();
  }

  void checkResult(std::size_t index, const DLTensor& result) const {
    const TensorType& wanted = recipe_.results_[index];
    const std::span shape(result.shape, result.shape ? std::max(result.ndim, 0) : 0);
    const auto isOfAStep = [&](const Step& step) {
      return llvm::any_of(step.outputs, [&](const View& view) {
        return view.operand.source == Operand::Source::Result && view.operand.index == index &&
               llvm::equal(view.operand.shape, shape);
      });
    };
    const bool hasType =
        std::bit_cast<std::uint32_t>(result.dtype) ==
            std::bit_cast<std::uint32_t>(recipe_.resultTypes_[index]) ||
        (runtime::isHostMemory(result.device) && nameOf(result.dtype) == carrierOf(wanted.dtype));
    if (!hasType ||
        !(llvm::equal(shape, wanted.shape) || llvm::any_of(recipe_.steps_, isOfAStep) ||
          llvm::is_contained(recipe_.otherShapes_, std::pair(index, Shape(shape.begin(), shape.end())))))
      refuse("{}'s out must be {} of shape {}, but it is {} of shape {}", recipe_.operation_, wanted.dtype,
             spell(wanted.shape), nameOf(result.dtype), spell(shape));
    if (!runtime::isSamePlace(result.device, recipe_.place_))
      refuse("{}'s out is on {}, but its arguments are on {}", recipe_.operation_,
             runtime::describe(result.device), runtime::describe(recipe_.place_));
  }

  /// `planned` has the strides that suit a contiguous result.
  DLTensor inResult(DLTensor planned, const Operand& operand, const DLTensor& result) {
    planned.data = result.data;
    planned.byte_offset = result.byte_offset + operand.byteOffset;
    if (const auto tensor = runtime::Tensor::from(result); !tensor.isContiguous() && !tensor.isEmpty())
      planned.strides = strides_.emplace_front(viewOf(operand, result).value_or(operand).strides).data();
    return planned;
  }

  std::optional<Operand> viewOf(const Operand& operand, const DLTensor& result) const {
    Operand given = operand;
    given.shape.assign(result.shape, result.shape + result.ndim);
    given.strides.assign(result.strides, result.strides + result.ndim);
    const bool isWhole = operand.dtype == recipe_.results_[operand.index].dtype &&
                         operand.elements() == given.elements() &&
                         operand.strides == contiguousStrides(operand.shape);
    return isWhole ? given.viewed(operand.shape) : std::nullopt;
  }

  const Recipe& recipe_;
  std::span<void* const> addresses_;
  llvm::SmallVector<DLTensor, 2> results_;
  std::vector<std::pair<std::size_t, DLTensor>> staged_;
  Stream stream_;
  std::shared_ptr<runtime::Device> device_;
  llvm::SmallVector<std::unique_ptr<void, Release>, 2> temporaries_;
  std::forward_list<Shape> strides_;
};

template <typename TensorOf, typename Use>
void Recipe::Step::withArguments(const TensorOf& tensorOf, const Use& use) const {
  llvm::SmallVector<Argument, 8> arguments;
  for (const auto& input : inputs)
    std::visit(
        [&]<typename Given>(const Given& given) {
          if constexpr (std::is_same_v<Given, View>)
            arguments.emplace_back(tensorOf(given));
          else
            arguments.emplace_back(given);
        },
        input);
  llvm::SmallVector<DLTensor, 4> written;
  for (const View& output : outputs)
    written.push_back(tensorOf(output));
  use(arguments, written);
}

std::vector<Program> Recipe::programs(std::span<void* const> addresses) const {
  // Results and temporaries are taken to lie far from everything else.
  const auto tensorOf = [&](const View& view) {
    constexpr int kBitsApart = 52;
    const Operand& operand = view.operand;
    const std::uintptr_t far = (2 * operand.index + static_cast<std::uintptr_t>(operand.source))
                               << kBitsApart;
    return view.at(operand.source == Operand::Source::Argument ? addresses[operand.index]
                                                               : reinterpret_cast<void*>(far),
                   place_);
  };
  std::vector<Program> programs;
  for (const Step& step : steps_)
    step.withArguments(tensorOf, [&](const auto& inputs, const auto& outputs) {
      programs.push_back(step.program.variantFor(inputs, outputs));
    });
  return programs;
}

void Recipe::launch(std::span<void* const> addresses, std::span<const DLTensor> results, Stream stream,
                    const Call::Launcher& launcher) const {
  Memory memory(*this, addresses, results, stream);
  const auto start = [&](const Program& program, std::span<const Argument> inputs,
                         std::span<const DLTensor> outputs) {
    launcher ? launcher(program, inputs, outputs) : program.launch(inputs, outputs, stream);
  };
  for (const Step& step : steps_)
    step.withArguments(
        [&](const View& view) { return memory.tensorOf(view); },
        [&](const auto& inputs, const auto& outputs) { start(step.program, inputs, outputs); });
  for (auto [index, to] : memory.staged()) {
    DLTensor from = memory.result(index);
    std::int64_t one = 1;
    if (to.ndim == 0)
      from.ndim = to.ndim = 1, from.shape = from.strides = to.shape = to.strides = &one;
    const std::int64_t width = to.shape[to.ndim - 1];
    start(programOf(copyOfRows(to.ndim, results_[index].dtype, width), machine_),
          std::array<Argument, 2>{from, width}, {&to, 1});
  }
  for (const auto& [temporary, check] : checks_)
    check(memory.download(temporary));
}

} // namespace tlc::ops
