// The sanitizer's record of who last touched each byte, and its test of a new access against that.
#pragma once

#include "runtime/simulator/Ordering.h"
#include "templates/sim/host.h"

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

namespace tlc::simulator {

struct Access {
  const char* what; ///< A noun, such as "store" or "TMA load".
  int line;
  int thread;
  Effect effect;
  bool asyncProxy =
      false;     ///< TMA and wgmma reach memory by a path that only a fence orders with the usual one.
  Stamp stamp{}; ///< An asynchronous operation sets this to its completion.
  bool changesNothing = false; ///< A store of the bytes that are there already.
  bool isAtomicLoad = false;   ///< A read that does not race with atomics.
};

struct Finding {
  enum class Kind : std::uint8_t { Race, InFlight, MissingFence, Unwritten };

  Kind kind;
  std::int64_t where;
  Access earlier{}; ///< Unless the kind is `Unwritten`.
};

class Shadow {
public:
  Shadow(Space space, std::int64_t sharedBytes);

  /// Tests and records an access, within one aligned run of 16 bytes, by someone who knows `clock`.
  std::optional<Finding> touch(const Access& access, const Clock& clock, std::int64_t where, int bytes);
  /// Of whole cells of shared memory.
  void assumeWritten(std::int64_t offset, int bytes);

private:
  static constexpr int kCellBytes = 16;

  struct Record {
    Access access;
    std::uint16_t bytes; ///< A mask over the cell.
  };

  /// The last write of each byte, or several unordered ones of one value, and the reads and atomics since.
  struct Cell {
    std::vector<Record> writes, reads, atomics;
    bool isWrittenUnseen = false;
  };

  static bool readsBack(const Cell& cell, const Access& load, const Access& store, std::uint16_t bytes);
  std::optional<Finding> test(const Cell& cell, const Record& next, const Clock& clock) const;
  std::optional<Finding::Kind> conflict(const Access& earlier, const Access& next, const Clock& clock) const;
  static void record(Cell& cell, const Record& next, const Clock& clock);

  Space space_;
  std::vector<Cell> sharedCells_;
  std::unordered_map<std::int64_t, Cell> globalCells_;
};

} // namespace tlc::simulator
