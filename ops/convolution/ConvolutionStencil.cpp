// The plan of kernels/stencil.py, for groups of a few channels. That file explains cells and patches.
#include "ops/convolution/Convolution.h"

#include <cmath>

namespace tlc::ops {
namespace {

constexpr std::int64_t kMostChannels = 4;    ///< Of a thread, and so of a group.
constexpr std::int64_t kMostWeights = 150;   ///< They stay in a thread's registers,
constexpr std::int64_t kMostRegisters = 176; ///< as do the sums of its cell.
constexpr std::int64_t kLongestCell = 8;
constexpr std::int64_t kPatchesInFlight = 4;
constexpr double kStartCycles = 4000; ///< Until a block has its weights and its first patch.
constexpr double kMargin = 0.12;

struct Stencil {
  std::int64_t unit = 1;
  std::int64_t lanes = 1;
  Shape cell;
  Shape cells;

  std::int64_t threads() const { return lanes * productOf(cells); }
  auto operator<=>(const Stencil&) const = default;
};

class Planner {
public:
  Planner(const Convolution& conv, const Machine& machine)
      : conv_(conv), machine_(machine), isBackward_(conv.pass == Convolution::Pass::BackwardData),
        channels_(std::max(conv.channels, conv.filters)),
        weights_(conv.taps() * conv.channels * conv.filters) {}

  /// Those that fit, with the best for large images first.
  std::vector<Stencil> choices() const {
    std::vector<Stencil> found;
    const std::int64_t most = std::min({kMostChannels / channels_, kMostWeights / weights_, conv_.groups});
    if (most == 0 || std::ranges::max(conv_.stride) > 2)
      return found;
    const auto unit = static_cast<std::int64_t>(std::bit_floor<std::uint64_t>(most));
    const std::int64_t widest = std::min<std::int64_t>(powerOfTwoFrom(ceilDiv(conv_.groups, unit)), 32);
    for (const std::int64_t lanes : widest == 32 ? Shape{32, 16} : Shape{widest})
      for (const std::int64_t threads : machine_.hasBulkCopy ? Shape{256, 128} : Shape{256})
        for (const Shape& cell : cellsFor(unit))
          for (const Shape& cells : arrangements(threads / lanes, conv_.rank()))
            if (Stencil stencil{unit, lanes, cell, cells};
                kPatchesInFlight * patchBytes(stencil) <= machine_.sharedBytes)
              found.push_back(std::move(stencil));
    constexpr std::int64_t kLargeSide = 7 << 10;
    const Shape large(conv_.rank(), kLargeSide);
    std::ranges::sort(found, {},
                      [&](const Stencil& stencil) { return std::pair(cycles(stencil, 64, large), stencil); });
    return found;
  }

  /// That of the pixels that cells hold.
  const Shape& space() const { return isBackward_ ? conv_.space : conv_.places; }

  std::int64_t parts(const Stencil& stencil, double tiles) const {
    const std::int64_t room = residents(stencil) * machine_.processors / columns(stencil);
    return static_cast<std::int64_t>(std::clamp<double>(static_cast<double>(room), 1, tiles));
  }

  static double tiles(const Stencil& stencil, std::int64_t batch, const Shape& space) {
    auto count = static_cast<double>(batch);
    for (const auto [size, cell, cells] : llvm::zip(space, stencil.cell, stencil.cells))
      count *= static_cast<double>(ceilDiv(size, cell * cells));
    return count;
  }

  double cycles(const Stencil& stencil, std::int64_t batch, const Shape& space) const {
    // Besides its multiplications, a thread loads and widens each source, and places its cell and each
    // result.
    constexpr double kCellInstructions = 100, kPixelInstructions = 14;
    const auto pixels = static_cast<double>(productOf(stencil.cell));
    const double meetings = pixels * static_cast<double>(stencil.unit * weights_) /
                            static_cast<double>(isBackward_ ? productOf(conv_.stride) : 1);
    const double instructions =
        meetings + kCellInstructions + kPixelInstructions * pixels +
        static_cast<double>(sources(stencil.cell, Shape(space.size(), 1)) * (1 + stencil.unit * channels_));
    const double all = tiles(stencil, batch, space), blocks = static_cast<double>(parts(stencil, all));
    const double together = std::ceil(blocks * static_cast<double>(columns(stencil)) / machine_.processors);
    // A scheduler issues about every 1.4 cycles, and every 1.9 if it has only one warp.
    const double warps = together * static_cast<double>(stencil.threads()) / machine_.rates.operations;
    const double computing = instructions * std::max(1.4 * warps, 1.9);
    const double loading =
        together * 2 * static_cast<double>(patchBytes(stencil)) / machine_.rates.globalBytes;
    return kStartCycles + std::ceil(all / blocks) * std::hypot(computing, loading);
  }

private:
  std::int64_t columns(const Stencil& stencil) const {
    return ceilDiv(conv_.groups, stencil.lanes * stencil.unit);
  }

  /// Without a producer to load ahead, a second block hides the first one's waits.
  std::int64_t residents(const Stencil& stencil) const {
    const bool fitsTwice =
        stencil.threads() <= 128 && 2 * (kPatchesInFlight + 1) * patchBytes(stencil) <= machine_.sharedBytes;
    return !machine_.hasBulkCopy || fitsTwice ? 2 : 1;
  }

  std::int64_t sources(const Shape& cell, const Shape& cells) const {
    std::int64_t count = 1;
    for (int d = 0; d < conv_.rank(); ++d) {
      const std::int64_t side = cell[d] * cells[d];
      count *= std::min<std::int64_t>(isBackward_ ? ceilDiv(side + conv_.span(d) - 1, conv_.stride[d])
                                                  : (side - 1) * conv_.stride[d] + conv_.span(d),
                                      1 << 16);
    }
    return count;
  }

  std::int64_t patchBytes(const Stencil& stencil) const {
    return sources(stencil.cell, stencil.cells) * stencil.lanes * stencil.unit * channels_ *
           conv_.source().elementBytes();
  }

  /// Backward, a cell holds each phase of the stride. Sides that are multiples of 7 are as common as those
  /// of 8.
  std::vector<Shape> cellsFor(std::int64_t unit) const {
    Shape cell = isBackward_ ? conv_.stride : Shape(conv_.rank(), 1);
    const std::int64_t step = cell.back(), longest = std::max(kLongestCell * step / productOf(cell), step);
    std::vector<Shape> found;
    for (const std::int64_t length : {longest, longest - step, step}) {
      cell.back() = length;
      if (length == 0 || llvm::is_contained(found, cell))
        continue;
      found.push_back(cell);
      if (conv_.rank() > 1 && length > step && machine_.hasBulkCopy &&
          unit * (weights_ + 2 * productOf(cell) * channels_) <= kMostRegisters)
        found.emplace_back(cell)[conv_.rank() - 2] *= 2;
    }
    return found;
  }

  /// The ways to write a power of two as a product of so many.
  static std::vector<Shape> arrangements(std::int64_t count, int rank) {
    if (rank == 1)
      return {{count}};
    std::vector<Shape> found;
    for (std::int64_t last = 1; last <= count; last *= 2)
      for (Shape& others : arrangements(count / last, rank - 1))
        found.emplace_back(std::move(others)).push_back(last);
    return found;
  }

  const Convolution& conv_;
  const Machine& machine_;
  bool isBackward_;
  std::int64_t channels_;
  std::int64_t weights_; ///< Of a group.
};

void replace(Shape& sizes, std::span<const Value> given) {
  for (const auto [size, value] : llvm::zip(sizes, given))
    size = std::holds_alternative<bool>(value) ? 1 : std::get<std::int64_t>(value);
}

} // namespace

bool planStencil(const Convolution& conv, const Arguments& in, Recipe& recipe) {
  const Planner planner(conv, recipe.machine());
  const std::vector<Stencil> choices = conv.hasMergedGroups() ? planner.choices() : std::vector<Stencil>();
  if (choices.empty())
    return false;
  Stencil stencil = firstOfTheBest(choices, kMargin, [&](const Stencil& choice) {
    return planner.cycles(choice, conv.batch, planner.space());
  });
  stencil.unit = in.integer("unit").value_or(stencil.unit);
  stencil.lanes = in.integer("lanes").value_or(stencil.lanes);
  replace(stencil.cell, in.list("cell"));
  replace(stencil.cells, in.list("cells"));
  const std::int64_t parts =
      partsOf(in, planner.parts(stencil, Planner::tiles(stencil, conv.batch, planner.space())));

  KernelChoice choice{"stencil", conv.writesImage() ? "convolve" : "correlate", conv.groupedDefines()};
  choice.defines.insert({{"unit", stencil.unit},
                         {"lanes", stencil.lanes},
                         {"cell", stencil.cell},
                         {"cells", stencil.cells},
                         {"stages", in.integer("stages").value_or(3)}});
  const Shape filters{conv.groups * conv.filters, conv.taps(), conv.channels};
  if (conv.writesImage()) {
    choice.defines["backward"] = conv.pass == Convolution::Pass::BackwardData;
    recipe.run(choice, {{"Source", conv.source()}, {"W", recipe.reshaped(conv.w, filters)}, {"parts", parts}},
               {conv.result()});
  } else {
    runInParts(conv, choice, {{"dY", conv.y}, {"X", conv.x}, {"parts", parts}}, parts, filters, recipe);
  }
  return true;
}

} // namespace tlc::ops
