#include "passes/layout/Conversion.h"

#include "passes/analysis/Stores.h"
#include "passes/analysis/WaveExchange.h"
#include "passes/layout/Spaces.h"
#include "passes/support/Build.h"

using namespace mlir;

namespace tlc {
namespace {

// In loop iterations of one thread.
constexpr int64_t kBarrierCost = 16;
constexpr int64_t kStagedWordCost = 4;
constexpr int64_t kShuffleCost = 2;

constexpr int64_t kWordBits = 32;
/// A group's steps are written out, word by word.
constexpr int64_t kMaxGroupWords = 32;

tile::AllocOp copyOf(Builder& builder, const Place& fragment, const tile::Layout& layout) {
  tile::AllocOp copy = allocate(builder, tile::Space::Fragment, fragment.shape(), fragment.elementType(),
                                fragment.name() + "_moved");
  copy.setLayoutAttr(tile::LayoutAttr::get(builder.getContext(), layout));
  return copy;
}

Value sharedCopyOf(Builder& builder, const Place& fragment) {
  return allocate(builder, tile::Space::Shared, fragment.shape(), fragment.elementType(),
                  fragment.name() + "_shared");
}

/// Copies a fragment to shared memory. False, with nothing built, unless stmatrix can do it.
bool storeByMatrix(Builder& builder, Value fragment, Value shared) {
  Facts facts;
  auto copy = tile::CopyOp::create(builder, fragment, shared);
  if (!matrixStoreOf(copy, facts)) {
    copy.erase();
    return false;
  }
  copy.setKind(tile::CopyKind::Matrix);
  return true;
}

void transfer(Builder& builder, Value source, Value destination, const tile::Layout& layout) {
  const Place from(source);
  parallelLoop(builder, from.shape(),
               [&](ValueRange at) {
                 storeFrom(builder, from.elementType(), loadAs(builder, from.elementType(), source, at),
                           destination, at);
               })
      .setLayoutAttr(tile::LayoutAttr::get(builder.getContext(),
                                           tile::Layout::fromThreads(layout.threads, from.shape())));
}

void explainStaging(Operation* statement, const Place& fragment, bool byMatrix, StringRef cause) {
  emitRemark(statement->getLoc()) << "`" << fragment.name() << "` passes through shared memory"
                                  << (byMatrix ? ", by stmatrix: " : ": ") << cause;
}

/// The layout that serves each of these uses from registers that the compiler can name.
std::optional<tile::Layout> layoutFor(ArrayRef<FragmentUse> uses, const tile::Layout& loop) {
  const std::optional<tile::Digits> threads = uses.front().threadsFor(loop);
  if (!threads || !llvm::all_of(uses, [&](const FragmentUse& use) {
        return use.threadsFor(loop) == threads && use.namesRegisters(loop);
      }))
    return std::nullopt;
  return tile::Layout::fromThreads(*threads, Place(tile::AllocOp(uses.front().fragment)).shape());
}

} // namespace

Conversion::Conversion(const TileLoop& loop, const tile::Layout& layout, tile::AllocOp fragment,
                       const Target& target)
    : statement(loop.op), fragment(fragment) {
  const auto uses =
      llvm::filter_to_vector(loop.uses, [&](const FragmentUse& use) { return use.fragment == fragment; });
  if (llvm::all_of(uses, [&](const FragmentUse& use) { return use.fits(layout); }))
    return;
  const Place place(fragment);
  const tile::BufferType type = fragment.getType();
  wanted_ = layoutFor(uses, layout);
  comesIn_ = !overwrites(statement, place);
  goesOut_ = llvm::any_of(uses, [](const FragmentUse& use) { return use.effect != tile::Effect::Read; });
  way = Way::Shared;
  cost = kBarrierCost +
         kStagedWordCost *
             llvm::divideCeilSigned(place.layout().registerCount() * type.getElementBits(), kWordBits);
  cause_ = "the threads that use its elements here are not those that hold them; subscripts such as i, "
           "i // 2 and 2 * i + 1 could be served from registers";
  if (!wanted_ || type.getElementType().isIndex())
    return;

  const auto plan = [&](const tile::Layout& from, const tile::Layout& to) {
    const std::optional<WaveExchange> exchange =
        WaveExchange::between(from, to, type.getRank(), type.getElementBits(), target.waveSize);
    if (!exchange)
      return false;
    shuffles_ += exchange->shuffles;
    const int64_t elements = tile::countOf(exchange->groups) * tile::countOf(exchange->inWord);
    return std::max(from.registerCount(), to.registerCount()) <= kMaxGroupWords * elements;
  };
  if ((comesIn_ && !plan(place.layout(), *wanted_)) || (goesOut_ && !plan(*wanted_, place.layout()))) {
    cause_ = "its elements are used here in another layout, which shuffles within a warp do not reach";
  } else if (kShuffleCost * shuffles_ > cost * (comesIn_ && goesOut_ ? 2 : 1)) {
    cause_ = "its other layout here would take " + std::to_string(shuffles_) + " shuffles a thread";
  } else {
    way = Way::Shuffles;
    cost = std::min(cost, kShuffleCost * shuffles_ + 1);
  }
}

void Conversion::apply(const Target& target) const {
  if (way == Way::Shuffles)
    shuffle();
  else if (way == Way::Shared && !(target.hasMatrixStore && storeMatrices()))
    stage(fragment, statement, statement, target, cause_);
}

void Conversion::shuffle() const {
  const Place place{tile::AllocOp(fragment)};
  Builder builder = builderAt(statement);
  const Value copy = copyOf(builder, place, *wanted_);
  if (comesIn_)
    tile::CopyOp::create(builder, place.buffer, copy);
  redirect(statement, place.buffer, copy);
  builder.setInsertionPointAfter(statement);
  if (goesOut_)
    tile::CopyOp::create(builder, copy, place.buffer);
  emitRemark(statement->getLoc()) << "`" << place.name() << "` changes its layout within each warp, by "
                                  << shuffles_ << (shuffles_ == 1 ? " shuffle" : " shuffles") << " a thread";
}

// A loop that only fills the fragment leaves its results in registers, from where stmatrix takes eight at
// once.
bool Conversion::storeMatrices() const {
  if (comesIn_ || !wanted_)
    return false;
  const Place place{tile::AllocOp(fragment)};
  Builder builder = builderAt(statement);
  const Value made = copyOf(builder, place, *wanted_);
  const Value shared = sharedCopyOf(builder, place);
  builder.setInsertionPointAfter(statement);
  if (!storeByMatrix(builder, made, shared)) {
    for (const Value unused : {made, shared})
      unused.getDefiningOp()->erase();
    return false;
  }
  redirect(statement, place.buffer, made);
  transfer(builder, shared, place.buffer, place.layout());
  explainStaging(statement, place, /*byMatrix=*/true, cause_);
  return true;
}

void stage(tile::AllocOp fragment, Operation* first, Operation* last, const Target& target, StringRef cause) {
  const Place place(fragment);
  Builder builder = builderAt(first);
  const Value copy = sharedCopyOf(builder, place);
  const bool comesIn = !overwrites(first, place);
  const bool byMatrix = comesIn && target.hasMatrixStore && storeByMatrix(builder, fragment, copy);
  if (comesIn && !byMatrix)
    transfer(builder, fragment, copy, place.layout());
  bool isWritten = false;
  for (Operation& op : llvm::make_range(first->getIterator(), std::next(last->getIterator()))) {
    for (const tile::Access& access : tile::accessesWithin(&op))
      isWritten |= access.writes() && access.buffer == place.buffer;
    redirect(&op, fragment, copy);
  }
  builder.setInsertionPointAfter(last);
  if (isWritten)
    transfer(builder, copy, fragment, place.layout());
  explainStaging(first, place, byMatrix, cause);
}

} // namespace tlc
