// Doubles a kernel's threads while its fragments would spill. No layout exists yet, so each fragment counts
// as spread evenly, from its first use to its last.
#include "passes/gradient/Cleanup.h"

using namespace mlir;

namespace tlc::gradient {
namespace {

constexpr int64_t kMostThreads = 512;
/// For addresses, indices and what is in flight.
constexpr int64_t kOtherRegisters = 40;

int64_t mostLiveWords(Block& block) {
  const Ops statements = statementsOf(block);
  DenseMap<Value, std::pair<size_t, size_t>> lives;
  for (auto [position, op] : llvm::enumerate(statements))
    for (const tile::Access& access : tile::accessesWithin(op))
      if (Place place(access.buffer);
          place.space() == tile::Space::Fragment && place.root.getParentBlock() == &block)
        lives.try_emplace(place.root, position, position).first->second.second = position;
  int64_t most = 0;
  for (auto [position, op] : llvm::enumerate(statements)) {
    int64_t words = 0;
    if (isControl(op))
      for (Region& region : op->getRegions())
        for (Block& inner : region)
          words = std::max(words, mostLiveWords(inner));
    // An elementwise statement frees its inputs as it goes.
    for (const auto& [root, life] : lives)
      if (const tile::BufferType type = Place(root).buffer.getType();
          life.first <= position && position + isa<tile::ParallelOp>(op) <= life.second)
        words += type.getElementCount() * type.getElementBits() / 32;
    most = std::max(most, words);
  }
  return most;
}

} // namespace

void chooseThreads(tile::KernelOp kernel, const Target& target) {
  const int64_t words = mostLiveWords(*kernel.getBody());
  auto threads = static_cast<int64_t>(kernel.getThreads());
  const auto roomOf = [&](int64_t count) {
    return count * (std::min<int64_t>(target.registersPerThread, target.registersPerMultiprocessor / count) -
                    kOtherRegisters);
  };
  while (words > roomOf(threads) && 2 * threads <= kMostThreads && roomOf(2 * threads) > roomOf(threads))
    threads *= 2;
  kernel.setThreads(threads);
}

} // namespace tlc::gradient
