// The memory that one block sees. Every access passes through here and is checked.
#pragma once

#include "runtime/simulator/Fault.h"
#include "runtime/simulator/Scheduler.h"
#include "runtime/simulator/Shadow.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tlc::simulator {

/// Stands where nothing valid does. It is a NaN in every floating-point type.
constexpr std::byte kPoison{0xff};
/// The widest access, and the unit of TMA, ldmatrix and swizzles.
constexpr int kChunkBytes = 16;

/// A tensor, or a buffer in shared memory.
struct Extent {
  std::string_view name;
  std::int64_t begin, end;
  bool written = true; ///< Reads of a tensor that nobody writes cannot race, and are not recorded.
};

struct MemoryMap {
  std::int64_t sharedBytes;
  std::vector<Extent> buffers, tensors;
};

/// Where the hardware puts the chunk at `offset`: its place among the eight of a 128-byte line is XORed with
/// the low bits of the line's number.
constexpr std::int64_t swizzle(std::int64_t offset, int swizzleBytes) {
  return swizzleBytes == 0 ? offset : offset ^ (offset >> 3 & (swizzleBytes - kChunkBytes));
}

/// Up to a chunk that an asynchronous operation may read at any time until it completes.
class Loan {
public:
  Loan(const void* source, int bytes);

  const std::byte* source() const { return source_; }
  std::span<const std::byte> copy() const { return {copy_.data(), bytes_}; }
  bool intact() const;

private:
  const std::byte* source_;
  std::size_t bytes_;
  std::array<std::byte, kChunkBytes> copy_;
};

class Memory {
public:
  /// A thread's wait at the mbarrier at `offset`. One that `isIdle` saw no new phase, and so ordered nothing.
  struct Wait {
    int line;
    std::int64_t offset, parity;
    bool isIdle;
  };

  Memory(const MemoryMap& map, Ordering& ordering, Scheduler& scheduler);

  /// Checks the bounds of up to a chunk, has the sanitizer see it, and returns its place. `where` is an
  /// offset or an address. `known` replaces the clock of the access's thread.
  std::byte* touch(const Access& access, Space space, std::int64_t where, int bytes,
                   const Clock* known = nullptr);
  /// The same for bytes that must be aligned to their count.
  std::byte* touchAligned(const Access& access, Space space, std::int64_t where, int bytes);
  /// An ordinary store, which shows the sanitizer its value.
  void store(Access access, Space space, std::int64_t where, const void* value, int bytes);
  void requireAlignment(const Access& access, Space space, std::int64_t where, int alignment) const;

  /// The place of a shared buffer that C is given. If that may write it, none of it counts as unwritten any
  /// more.
  std::byte* expose(std::int64_t offset, int bytes, bool isWritten);

  /// Order atomics at one place. No offset is as large as an address, so both spaces can share the names.
  void acquire(int thread, std::int64_t where) { ordering_.acquire(thread, released_[where]); }
  void release(int thread, std::int64_t where) { ordering_.release(thread, released_[where]); }

  /// A report on this thread's accesses names an idle wait as their likely cause.
  void noteWait(int thread, Wait wait);

  /// Such as "byte 64 of shared buffer 'A'".
  std::string describe(Space space, std::int64_t where) const;
  /// The same for a place that `touch` returned, or "registers" for any other.
  std::string describe(const std::byte* place) const;

private:
  struct Place {
    std::byte* bytes;
    bool isWatched; ///< By the sanitizer.
  };

  Place locate(const Access& access, Space space, std::int64_t where, int bytes);
  void sanitize(Access access, Space space, std::int64_t where, int bytes, const Clock* known);
  [[noreturn]] void reportOverrun(const Access& access, Space space, std::int64_t where, int bytes) const;
  [[noreturn]] void report(const Access& access, Space space, const Finding& finding);
  std::vector<Fault::Note> notesOnIdleWait(int thread) const;

  const MemoryMap& map_;
  Ordering& ordering_;
  Scheduler& scheduler_;
  std::vector<std::byte> shared_;
  Shadow sharedShadow_, globalShadow_;
  std::unordered_map<std::int64_t, Clock> released_;
  std::unordered_map<int, Wait> idleWaits_;
  std::vector<Access> earlyReads_; ///< Of unwritten memory. Their threads are halted.
};

} // namespace tlc::simulator
