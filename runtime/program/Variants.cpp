// Chooses and orders the variants that a program takes along when it leaves the compiler.
#include "runtime/program/Variants.h"

#include "llvm/ADT/STLExtras.h"

namespace tlc::runtime {
namespace {

/// Each tensor that may be contiguous or have gaps between its rows, but no other strides, doubles them.
constexpr std::size_t kMostGeneralVariants = 8;

/// Starts from the fastest variant, and gives up each of its assumptions that the kernel can do without.
VariantKey weakestKey(VariantSource& source, const VariantKey& general) {
  VariantKey key = source.fastest();
  const auto relax = [&]<typename Field>(Field& field, Field weaker) {
    const Field before = std::exchange(field, weaker);
    if (before != weaker && !source.offers(key))
      field = before;
  };
  for (const auto [tensor, weakest] : llvm::zip(key.parameters, general.parameters)) {
    relax(tensor, weakest); // Most tensors need nothing, which one compilation shows.
    relax(tensor.aligned, weakest.aligned);
    relax(tensor.strides, weakest.strides);
    relax(tensor.wide, weakest.wide);
  }
  for (SizeAssumption& size : key.sizes) {
    for (std::int64_t divisor = 1; divisor < size.divisor; divisor *= 2)
      relax(size.divisor, divisor);
    relax(size.wide, true);
  }
  relax(key.overlapping, true);
  return key;
}

std::vector<VariantKey> mostGeneralKeys(VariantSource& source) {
  const VariantKey general = VariantKey::general(source.signature());
  if (source.offers(general))
    return {general};
  std::vector keys = {weakestKey(source, general)};
  // A variant for rows with gaps does not take contiguous tensors, so it comes in addition.
  for (const auto [index, weakest] : llvm::enumerate(general.parameters)) {
    if (keys.front().parameters[index].strides == weakest.strides)
      continue;
    for (VariantKey key : std::vector(keys)) {
      key.parameters[index].strides = StrideKind::Rows;
      if (keys.size() < kMostGeneralVariants && source.offers(key))
        keys.push_back(key);
    }
  }
  return keys;
}

} // namespace

Variants variantsToKeep(VariantSource& source, bool withGeneral) {
  if (withGeneral)
    for (const VariantKey& key : mostGeneralKeys(source))
      source.variant(key);
  Variants ordered;
  for (const auto& variant : source.compiled()) {
    const auto firstWeaker = llvm::find_if(ordered, [&](const auto& other) {
      return implies(variant->manifest.assumptions, other->manifest.assumptions);
    });
    ordered.insert(firstWeaker, variant);
  }
  return ordered;
}

} // namespace tlc::runtime
