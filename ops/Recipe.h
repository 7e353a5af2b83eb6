// What one call of an op runs: shipped kernels, on its arguments, its results and temporaries between them.
#pragma once

#include "ops/Arguments.h"
#include "ops/Kernels.h"

#include <functional>

namespace tlc::ops {

class Recipe {
public:
  explicit Recipe(const Arguments& in);

  const Machine& machine() const { return machine_; }
  DLDevice place() const { return place_; }
  const std::vector<TensorType>& results() const { return results_; }
  std::vector<Program> programs(std::span<void* const> addresses) const;

  /// The op's next output. A step may take it in any shape that `Operand::viewed` gives.
  Operand result(const Shape& shape, std::string_view dtype);
  /// Lets the caller pass a contiguous result in another shape of as many elements.
  void alsoTake(const Operand& result, Shape shape) {
    otherShapes_.emplace_back(result.index, std::move(shape));
  }
  /// Contiguous memory that lasts for the call.
  Operand temporary(const Shape& shape, std::string_view dtype);

  /// A view if there is one, and otherwise a copy.
  Operand reshaped(const Operand& operand, const Shape& shape);
  /// The operand if it has aligned rows, and otherwise a copy that has, with gaps between them.
  Operand aligned(const Operand& operand);

  /// `to` is contiguous, and may have longer rows, which end in zeros.
  void copy(const Operand& from, const Operand& to);

  /// Adds a step. `outputs` are in the order of the kernel's `T.empty`.
  void run(const KernelChoice& choice, const Inputs& inputs, std::vector<Operand> outputs);
  /// Makes the call wait for its steps, and then show `check` a temporary of one int64.
  void verify(const Operand& verdict, std::function<void(std::int64_t)> check);
  /// The same for a temporary of several.
  void verifyAll(const Operand& verdicts, std::function<void(std::span<const std::int64_t>)> check);

  /// `addresses` are those of the arguments' tensors. Without a `launcher`, the programs launch themselves.
  void launch(std::span<void* const> addresses, std::span<const DLTensor> results, Stream stream,
              const Call::Launcher& launcher) const;

private:
  /// An operand, with what a launch would otherwise have to look up.
  struct View {
    explicit View(Operand from);
    DLTensor at(void* address, DLDevice place) const;

    Operand operand;
    DLDataType type;
  };

  struct Step {
    /// Calls `use(inputs, outputs)`.
    template <typename TensorOf, typename Use>
    void withArguments(const TensorOf& tensorOf, const Use& use) const;

    Program program;
    std::vector<std::variant<View, std::int64_t, double>> inputs;
    std::vector<View> outputs;
  };

  /// Bytes from an argument's first element.
  struct Extent {
    std::size_t argument = 0;
    std::ptrdiff_t begin = 0, end = 0;
  };

  class Memory;

  std::string_view operation_;
  DLDevice place_;
  Machine machine_;
  std::vector<TensorType> results_;
  std::vector<DLDataType> resultTypes_;
  std::vector<std::pair<std::size_t, Shape>> otherShapes_;
  std::vector<std::int64_t> temporaryBytes_;
  std::vector<Step> steps_;
  std::vector<Extent> read_;
  std::vector<std::pair<std::size_t, std::function<void(std::span<const std::int64_t>)>>> checks_;
};

} // namespace tlc::ops
