#include "passes/gemm/OrderOfK.h"

using tlc::tile::Digit;
using tlc::tile::Digits;

namespace tlc::gemm {
namespace {

constexpr int kK = 1;

/// The strides of the single bits that the digits have along K.
llvm::SmallVector<int64_t> bitsOf(llvm::ArrayRef<Digit> digits) {
  llvm::SmallVector<int64_t> strides;
  for (const Digit& digit : digits)
    for (int64_t step = 1; digit.dimension == kK && step < digit.extent; step *= 2)
      strides.push_back(digit.stride * step);
  return strides;
}

} // namespace

OrderOfK::OrderOfK(const MatrixInstruction& instruction) : strides_(llvm::Log2_32(instruction.k)) {
  const llvm::SmallVector<int64_t> lanes = bitsOf(instruction.d.threads);
  for (auto [own, accumulators] : llvm::zip_equal(bitsOf(instruction.a.threads), lanes))
    strides_[llvm::Log2_64(own)] = accumulators;
  int64_t next = 1;
  for (const int64_t own : bitsOf(instruction.a.registers)) {
    while (llvm::is_contained(lanes, next))
      next *= 2;
    strides_[llvm::Log2_64(own)] = std::exchange(next, 2 * next);
  }
}

tile::Layout OrderOfK::applyTo(const tile::Layout& layout) const {
  const int64_t step = int64_t{1} << strides_.size();
  const auto reorder = [&](llvm::ArrayRef<Digit> digits) {
    Digits reordered;
    for (Digit digit : digits) {
      for (; digit.dimension == kK && digit.stride < step && digit.extent > 1; digit.extent /= 2)
        reordered.push_back({2, kK, strides_[llvm::Log2_64(std::exchange(digit.stride, 2 * digit.stride))]});
      reordered.push_back(digit);
    }
    return tile::normalize(reordered);
  };
  return {reorder(layout.registers), reorder(layout.threads)};
}

Index OrderOfK::placeOf(Index k) const {
  const int64_t step = int64_t{1} << strides_.size();
  Index place = k / step * step;
  for (auto [bit, stride] : llvm::enumerate(strides_))
    place = place + k / stride % 2 * (int64_t{1} << bit);
  return place;
}

Index OrderOfK::columnAt(Index place) const {
  const int64_t step = int64_t{1} << strides_.size();
  Index k = place / step * step;
  for (auto [bit, stride] : llvm::enumerate(strides_))
    k = k + place / (int64_t{1} << bit) % 2 * stride;
  return k;
}

} // namespace tlc::gemm
