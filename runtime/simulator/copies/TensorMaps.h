// The rules of TMA descriptors, and the bytes that a box of one covers.
#pragma once

#include "runtime/device/Device.h"

#include <cstdint>
#include <span>
#include <vector>

namespace tlc::simulator {

/// Throws a `Fault` for what the driver would refuse to encode.
void validate(const runtime::TensorMap& map);

/// Sixteen bytes of a box.
struct BoxChunk {
  std::int64_t offset;  ///< In shared memory.
  std::int64_t address; ///< In global memory, unless `bytes` is 0.
  int bytes;            ///< How many, from its start, lie inside the tensor.
};

/// The box that has its corner at `corner` in the tensor and starts at `offset` in shared memory. In im2col
/// mode the tap's offsets follow the corner.
std::vector<BoxChunk> chunksOfBox(int line, const runtime::TensorMap& map, std::span<const long long> corner,
                                  std::int64_t offset);

} // namespace tlc::simulator
