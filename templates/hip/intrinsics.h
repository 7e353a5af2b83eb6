// CUDA's own functions, for a user's C. hipRTC knows all but those with a mask, whose warps have 32 lanes.
#pragma once

#include "tlc/device.h"

namespace user_c {

#define TLC_USER_SHUFFLE(name)                                                                               \
  template <class T>                                                                                         \
  TLC_DEVICE T name##_sync(unsigned, T value, int lane, int width = 32) {                                    \
    return name(value, lane, width);                                                                         \
  }
TLC_USER_SHUFFLE(__shfl)
TLC_USER_SHUFFLE(__shfl_up)
TLC_USER_SHUFFLE(__shfl_down)
TLC_USER_SHUFFLE(__shfl_xor)
#undef TLC_USER_SHUFFLE

TLC_DEVICE unsigned __ballot_sync(unsigned mask, int predicate) {
  return __ballot(predicate) >> (__lane_id() & 32) & mask;
}
TLC_DEVICE int __any_sync(unsigned mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
TLC_DEVICE int __all_sync(unsigned mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

} // namespace user_c
