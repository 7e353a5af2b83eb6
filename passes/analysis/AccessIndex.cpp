#include "passes/analysis/AccessIndex.h"

#include "passes/analysis/Hazards.h"
#include "passes/analysis/LinearForm.h"
#include "passes/analysis/Place.h"

#include <map>

using namespace mlir;

namespace tlc {
namespace {

/// Numbers keys in the order in which they are first seen, so that nothing depends on addresses.
template <typename Key>
class Numbering {
public:
  unsigned operator()(const Key& key) { return numbers_.try_emplace(key, numbers_.size()).first->second; }

private:
  std::map<Key, unsigned> numbers_;
};

/// Subscripts with the same spacing and different places never meet. `4 * t` and `4 * t + 1` leave different
/// remainders, and for `t` below 128, `t` and `t + 128` have different ranges.
void locate(Value subscript, Facts& facts, SmallVector<int64_t>& spacing, SmallVector<int64_t>& place) {
  LinearForm form(subscript);
  const int64_t constant = std::exchange(form.constant, 0);
  const Fact terms = form.fact(facts);
  const int64_t step = terms.divisor;
  if (step == 0) {
    spacing.append({0, 0, 0, 0});
    place.push_back(constant);
  } else if (terms.fitsInt32()) {
    const int64_t count = (terms.max - terms.min) / step + 1;
    spacing.append({step, terms.min, count, llvm::mod(llvm::divideFloorSigned(constant, step), count)});
    place.push_back(constant);
  } else {
    spacing.append({step, 0, 0, 0});
    place.push_back(llvm::mod(constant, step));
  }
}

} // namespace

AccessIndex::AccessIndex(ArrayRef<const tile::Access*> accesses) {
  Facts facts;
  Numbering<std::pair<void*, SmallVector<int64_t>>> lattices;
  Numbering<std::pair<unsigned, bool>> families;
  Numbering<SmallVector<int64_t>> cells;
  for (const tile::Access* access : accesses) {
    // Windows overlap each other, and packed elements share bytes.
    const Place whole(access->buffer);
    const bool isElement =
        !access->indices.empty() && access->fieldBits == 0 && !whole.windows() && !whole.hasChangingShape();
    SmallVector<int64_t> spacing, place;
    for (const Value index : isElement ? access->indices : ValueRange())
      locate(index, facts, spacing, place);
    const Value buffer = isElement ? access->buffer : tile::rootOf(access->buffer);
    const unsigned lattice = lattices({buffer.getAsOpaquePointer(), spacing});
    entries_.push_back(
        {access, entries_.size(), families({lattice, access->writes()}), lattice, cells(place)});
  }
  std::ranges::sort(entries_, {}, [](const Entry& entry) { return std::pair(entry.key(), entry.position); });
  for (auto [number, entry] : llvm::enumerate(entries_))
    numbers_[entry.access] = number;
}

void AccessIndex::insert(AccessSet& set, const tile::Access& access) const {
  set.resize(entries_.size());
  set.set(numbers_.at(&access));
}

void AccessIndex::removeIf(AccessSet& set, Test test) const {
  for (const unsigned number : set.set_bits())
    if (test(*entries_[number].access))
      set.reset(number);
}

unsigned AccessIndex::startOf(unsigned family, unsigned cell) const {
  return std::ranges::lower_bound(entries_, std::pair(family, cell), {}, &Entry::key) - entries_.begin();
}

const tile::Access* AccessIndex::findConflict(const AccessSet& set, const tile::Access& other,
                                              Test test) const {
  const Entry& own = entries_[numbers_.at(&other)];
  for (int number = set.find_first(); number >= 0;) {
    const Entry& entry = entries_[number];
    const bool isAlike = entry.lattice == own.lattice;
    unsigned next = number + 1;
    if (!conflict(*entry.access, other) || (isAlike && entry.cell > own.cell))
      next = startOf(entry.family + 1, 0);
    else if (isAlike && entry.cell < own.cell)
      next = startOf(entry.family, own.cell);
    else if (test(*entry.access))
      return entry.access;
    number = set.find_first_in(next, set.size());
  }
  return nullptr;
}

} // namespace tlc
