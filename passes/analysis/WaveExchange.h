// How shuffles take a fragment from one layout to another, if no element leaves its wave.
//
// Each bit of a lane's index stands for one bit of a coordinate, or for a replica. A step trades it for a bit
// of the register's index. An accumulator has columns 1, 2 and 4 in (register, lane bit 0, lane bit 1), and a
// tf32 operand wants them in (lane bit 0, lane bit 1, register):
//
//     (1, 2, 4)  -- trade with lane bit 0 -->  (2, 1, 4)  -- trade with lane bit 1 -->  (4, 1, 2)
//
// In a trade, two lanes each keep half of their registers and send the other half.
#pragma once

#include "dialects/tile/Layout.h"

#include <optional>

namespace tlc {

struct WaveExchange {
  /// A replica for `leaves` drops half of the registers, and one for `enters` doubles them.
  struct Step {
    int64_t laneMask = 0;
    tile::Digit leaves; ///< The bit that the lanes stood for.
    tile::Digit enters;
  };

  // These three make up the source's registers.
  tile::Digits inWord;  ///< Elements of a narrow type travel together, in 32 bits.
  tile::Digits inGroup; ///< The bits that are to enter lanes.
  tile::Digits groups;  ///< Each goes through the steps by itself.
  llvm::SmallVector<Step> steps;
  int64_t shuffles = 0; ///< For each thread.

  static std::optional<WaveExchange> between(const tile::Layout& from, const tile::Layout& to, int rank,
                                             int elementBits, int64_t waveSize);
};

} // namespace tlc
