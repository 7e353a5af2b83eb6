// Which lane a shuffle reads, as PTX defines it.
#pragma once

#include "tlc/scalars.h"

namespace tlc {

/// `kind` counts idx, up, down and bfly. A lane whose source lies beyond its `width` reads itself.
template <int kind, int width>
TLC_DEVICE int source_lane(int own, int operand) {
  const int first = own & -width, step = operand & (width > 32 ? 63 : 31);
  const int source = kind == 0   ? first + step % width
                     : kind == 1 ? own - step
                     : kind == 2 ? own + step
                                 : own ^ step;
  return source >= first + width || (kind == 1 && source < first) ? own : source;
}

} // namespace tlc
