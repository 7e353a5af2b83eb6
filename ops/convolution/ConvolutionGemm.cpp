// The plan of kernels/convolution.py, which explains bundles and merged images.
#include "ops/convolution/Convolution.h"
#include "ops/products/TileModel.h"

#include <numeric>

namespace tlc::ops {
namespace {

using Pass = Convolution::Pass;

constexpr std::int64_t kRowBytes = 128; ///< Of the pieces in which TMA loads a tile.
constexpr std::int64_t kRingBytes = 192 * 1024;
constexpr double kMargin = 0.04;

class Planner {
public:
  Planner(const Convolution& conv, const Arguments& in, const Machine& machine)
      : conv_(conv), in_(in), machine_(machine), bytes_(conv.source().elementBytes()),
        piece_(kRowBytes / bytes_), shallowest_(std::max<std::int64_t>(32 / bytes_, 16)),
        isAsync_(machine.hasAsyncProducts && bytes_ == 2) {
    bundle_ = in.integer("bundle").value_or(bestBundle());
    const std::int64_t loaded = conv.writesImage() ? conv.reads() : bundle_ * conv.channels;
    const bool fillsSteps =
        conv.writesImage() && bundle_ > 1 ? loaded % shallowest_ == 0 : loaded % piece_ == 0;
    const bool isPlain = conv.groups == 1 && conv.taps() * productOf(conv.stride) == 1;
    isMerged_ = canMerge() && !isPlain && !(fillsSteps && conv.groups % bundle_ == 0);
  }

  void addSteps(Recipe& recipe) const {
    const std::vector<Tile> all = tiles();
    Tile tile = firstOfTheBest(all, kMargin, [&](const Tile& choice) { return estimateOf(choice).cycles; });
    tile.rows = static_cast<int>(in_.integer("block_M").value_or(tile.rows));
    if (in_.has("block_N"))
      tile.columns = static_cast<int>(*in_.integer("block_N") * groupsSideBySide());
    const std::int64_t depth = depthOf(tile), parts = partsOf(in_, estimateOf(tile).division.parts());

    KernelChoice choice{.module = "convolution", .defines = conv_.groupedDefines()};
    choice.defines.insert({{"bundle", bundle_},
                           {"merged", isMerged_},
                           {"partial", parts > 1},
                           {"block_M", tile.rows},
                           {"block_N", tile.columns / groupsSideBySide()},
                           {"block_K", depth},
                           {"stages", in_.integer("stages").value_or(stagesOf(tile, depth))},
                           {"threads", in_.integer("threads").value_or(threadsOf(tile))}});
    if (parts == 1 && repaysLateStart(estimateOf(tile)))
      choice.defines["start_early"] = false;
    if (isAsync_ && hasUnevenPhases() && estimateOf(tile).division.whole >= 2 * machine_.processors) {
      int workers = machine_.processors;
      while (std::gcd(workers, phases()) > 1)
        --workers;
      choice.defines["workers"] = workers;
    }
    Inputs inputs{{"parts", parts}};
    const Shape shape = addOperands(choice, inputs, recipe);
    const bool addsAtomically = parts > 1 && !in_.flag("deterministic", true);
    if (addsAtomically)
      choice.defines["deterministic"] = false;
    if (parts > 1)
      runInParts(conv_, choice, inputs, parts, shape, recipe, addsAtomically);
    else
      recipe.run(choice, inputs, {recipe.reshaped(conv_.result(), shape)});
  }

private:
  /// TMA must be able to start at any group.
  bool canMerge() const {
    const auto startsAligned = [&](std::int64_t channels) {
      return channels * bytes_ % Operand::kAlignment == 0;
    };
    const bool hasWholePieces = conv_.writesImage() || in_.integer("block_N").value_or(0) % piece_ == 0;
    return isAsync_ && hasWholePieces && conv_.hasMergedGroups() &&
           startsAligned(conv_.writesImage() ? conv_.reads() : conv_.channels) &&
           (conv_.groups == 1 || (startsAligned(conv_.channels) && startsAligned(conv_.filters)));
  }

  /// Groups that do not fill a row of a tile are loaded together.
  std::int64_t bestBundle() const {
    const auto [narrow, wide] = std::minmax(conv_.channels, conv_.filters);
    std::int64_t bundle = std::clamp<std::int64_t>(piece_ / wide, 1, conv_.groups);
    if (canMerge())
      return bundle;
    if (narrow % shallowest_ != 0 || wide % shallowest_ != 0 || !conv_.hasMergedGroups())
      return 1;
    while (conv_.groups % bundle != 0)
      --bundle;
    return bundle;
  }

  /// In a tile's columns, each with a product of its own.
  std::int64_t groupsSideBySide() const { return conv_.writesImage() ? bundle_ : 1; }

  /// Those of the stride that meet a tap.
  std::int64_t phases() const {
    std::int64_t count = 1;
    for (int d = 0; conv_.pass == Pass::BackwardData && d < conv_.rank(); ++d)
      count *= std::min(conv_.stride[d] / std::gcd(conv_.stride[d], conv_.dilation[d]), conv_.kernel[d]);
    return count;
  }

  bool hasUnevenPhases() const { return conv_.taps() % phases() != 0; }

  std::int64_t depthOf(const Tile& tile) const {
    if (in_.has("block_K"))
      return *in_.integer("block_K");
    const std::int64_t usual = std::max(isAsync_ ? piece_ : piece_ / 2, shallowest_), reads = conv_.reads();
    // Small tiles need long steps to hide each wait.
    const bool isSmall = isAsync_ && tile.rows + tile.columns <= 192;
    if (!conv_.writesImage())
      return isSmall ? 2 * usual : usual;
    if (bundle_ > 1 && !isMerged_)
      return reads;
    if (isSmall && reads % (2 * usual) == 0)
      return 2 * usual;
    // A step that divides the channels stays within one tap.
    if (const std::int64_t common = std::gcd(reads, usual);
        !isMerged_ && 2 * common >= usual && common >= shallowest_)
      return common;
    const bool crossesTaps = conv_.pass == Pass::Forward && !isMerged_;
    return std::clamp(powerOfTwoFrom(crossesTaps ? reads * conv_.taps() : reads), shallowest_, usual);
  }

  int threadsOf(const Tile& tile) const {
    if (isAsync_)
      return tile.rows == 256 ? 256 : 2 * tile.rows;
    return tile.rows * tile.columns >= 128 * 128 || bundle_ > 1 ? 256 : 128;
  }

  std::int64_t stagesOf(const Tile& tile, std::int64_t depth) const {
    const std::int64_t columnsOfA = groupsSideBySide() > 1 ? piece_ : depth;
    const std::int64_t stageBytes = (tile.rows * columnsOfA + tile.columns * depth) * bytes_;
    return isAsync_ ? std::clamp<std::int64_t>(kRingBytes / stageBytes, 2, 6) : 4;
  }

  /// As a batch of products, with the padding that the kernel gives them.
  Product asProduct(std::int64_t depth) const {
    const std::int64_t pixels = conv_.batch * productOf(conv_.places);
    Product product{
        .batch = ceilDiv(conv_.groups, bundle_) * phases(),
        .bits = static_cast<int>(8 * bytes_),
        .resultBits = bitsOf(conv_.result().dtype),
        .loadsRowsOfA = conv_.writesImage(),
        .loadsRowsOfB = conv_.pass == Pass::Forward,
        .bytes = (conv_.x.elements() + conv_.w.elements() + conv_.y.elements() - conv_.result().elements()) *
                 bytes_,
        .runsInPanels = false};
    if (conv_.writesImage()) {
      const bool padsTaps = isMerged_ || conv_.pass == Pass::BackwardData;
      product.m = pixels, product.n = bundle_ * conv_.writes();
      product.k = ceilDiv(conv_.taps(), phases()) * bundle_ *
                  (padsTaps ? roundUp(conv_.reads(), depth) : conv_.reads());
    } else {
      product.m = bundle_ * conv_.filters, product.k = pixels;
      product.n = conv_.taps() * roundUp(bundle_ * conv_.channels, isMerged_ ? piece_ : 1);
    }
    return product;
  }

  Estimate estimateOf(const Tile& tile) const {
    const std::int64_t depth = depthOf(tile);
    return estimate(asProduct(depth), tile, static_cast<int>(depth * groupsSideBySide()),
                    groupsSideBySide() > 1 ? Splitting::None : Splitting::Even, machine_);
  }

  /// On an H100, one long round with room to spare gains up to a quarter if neighbours stay side by side.
  bool repaysLateStart(const Estimate& estimate) const {
    constexpr double kLongRound = 20000;
    const double filled = static_cast<double>(estimate.division.workers) / machine_.processors;
    return isAsync_ && estimate.cycles > kLongRound && filled > 0.5 && filled < 0.85;
  }

  /// The largest first.
  std::vector<Tile> tiles() const {
    const std::int64_t needed = asProduct(1).n;
    Shape widths = isAsync_ ? Shape{256, 192, 128, 64} : Shape{128, 64, 32, 16};
    if (groupsSideBySide() > 1)
      widths = {needed};
    else if (isAsync_ && conv_.writesImage())
      widths = {256, 192, 160, 128, 96, 64, 32, 16, 8};
    // Backward, the weights' rows run across a tile. One that starts within a cache line asks for each twice.
    if (isAsync_ && conv_.pass == Pass::BackwardData && groupsSideBySide() == 1)
      std::erase_if(widths, [&](std::int64_t width) { return width < needed && width % piece_ != 0; });
    Shape heights = !isAsync_ ? Shape{128, 64} : conv_.writesImage() ? Shape{256, 128, 64} : Shape{128, 64};
    std::erase_if(heights, [&](std::int64_t height) { return height % machine_.instructionRows != 0; });
    std::vector<Tile> found;
    for (const auto [index, width] : llvm::enumerate(widths)) {
      // A narrower tile that takes no more of them is as good in every way.
      if (index + 1 < widths.size() && ceilDiv(needed, widths[index + 1]) == ceilDiv(needed, width))
        continue;
      if (width < 64 && width < needed) // It would load the same windows too often.
        break;
      for (const std::int64_t height : heights)
        if (height * width <= 128 * 256 || height == heights.back())
          found.push_back({static_cast<int>(height), static_cast<int>(width)});
    }
    std::ranges::sort(found, std::greater(),
                      [](const Tile& tile) { return std::pair(tile.rows * tile.columns, tile.columns); });
    return found;
  }

  /// Names the pass's kernel, and gives the shape that it has for its result.
  Shape addOperands(KernelChoice& choice, Inputs& inputs, Recipe& recipe) const {
    const std::int64_t groups = conv_.groups, bundles = isMerged_ ? 1 : groups / bundle_;
    const auto bundled = [&](const Operand& image, std::int64_t channels) {
      Shape shape(image.shape.begin(), image.shape.begin() + 1 + conv_.rank());
      shape.insert(shape.end(), {bundles, groups * channels / bundles});
      return recipe.reshaped(image, shape);
    };
    if (conv_.pass != Pass::BackwardData)
      inputs["X"] = bundled(conv_.x, conv_.channels);
    if (conv_.pass != Pass::Forward)
      inputs["dY"] = bundled(conv_.y, conv_.filters);
    if (conv_.pass == Pass::Forward) {
      choice.kernel = "forward";
      inputs["W"] = conv_.w;
      return {conv_.batch * productOf(conv_.places), groups, conv_.filters};
    }
    if (conv_.pass == Pass::BackwardWeight) {
      choice.kernel = "backward_weight";
      return {groups, conv_.filters, conv_.taps() * conv_.channels};
    }
    choice.kernel = "backward_data";
    const std::int64_t stacks = isMerged_ ? groups : bundles;
    inputs["W"] = recipe.reshaped(conv_.w, {stacks, conv_.w.size(0) / stacks, conv_.taps(), conv_.channels});
    Shape shape = conv_.x.shape;
    shape.back() = groups;
    shape.push_back(conv_.channels);
    return shape;
  }

  const Convolution& conv_;
  const Arguments& in_;
  const Machine& machine_;
  std::int64_t bytes_;      ///< Of an element.
  std::int64_t piece_;      ///< In elements.
  std::int64_t shallowest_; ///< The depth of one matrix instruction.
  bool isAsync_;            ///< Its products read both operands from shared memory, however they lie.
  std::int64_t bundle_ = 1;
  bool isMerged_ = false;
};

} // namespace

void planImplicitGemm(const Convolution& conv, const Arguments& in, Recipe& recipe) {
  Planner(conv, in, recipe.machine()).addSteps(recipe);
}

} // namespace tlc::ops
