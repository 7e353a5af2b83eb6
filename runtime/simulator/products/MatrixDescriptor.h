// Decodes the descriptor of an operand of wgmma or tcgen05.mma, by the PTX ISA's table of canonical layouts.
#pragma once

#include "runtime/simulator/Fault.h"
#include "runtime/simulator/Memory.h"
#include "runtime/simulator/products/Matrix.h"

#include <fmt/core.h>

#include <array>
#include <cstdint>

namespace tlc::simulator {

class MatrixDescriptor {
public:
  explicit MatrixDescriptor(std::uint64_t bits) : bits_(bits) {}

  /// Whether the reserved bits and the base offset, which tlc never needs, are zero.
  bool isPlain() const { return (bits_ & ~0xc000'3fff'3fff'3fffULL) == 0; }

  /// 0 without a swizzle.
  int swizzleBytes() const { return std::array{0, 128, 64, 32}[bits_ >> 62]; }

  /// The offset of the 16 bytes from byte `k` of row `mn` on, in a K-major operand.
  std::int64_t chunkAlongK(int mn, int k) const {
    const int row = swizzleBytes();
    if (row == 0)
      return start() + mn / 8 * stride() + k / kChunkBytes * leading() + mn % 8 * kChunkBytes;
    return swizzle(start() + mn / 8 * stride() + mn % 8 * row + k, row);
  }

  /// The offset of the 8 elements from (mn, k) on, in an MN-major operand. Its elements have 16 bits.
  std::int64_t chunkAlongMn(int mn, int k) const {
    const int row = swizzleBytes();
    if (row == 0)
      return start() + mn / 8 * stride() + k / 8 * leading() + k % 8 * kChunkBytes;
    return swizzle(start() + 2 * mn / row * leading() + k / 8 * stride() + k % 8 * row + 2 * mn % row, row);
  }

private:
  std::int64_t start() const { return bytesAt(0); }
  std::int64_t leading() const { return bytesAt(16); }
  std::int64_t stride() const { return bytesAt(32); }
  std::int64_t bytesAt(int bit) const { return (bits_ >> bit & 0x3fff) * kChunkBytes; }

  std::uint64_t bits_;
};

/// Reads operands from shared memory for a product, which borrows them.
struct DescriptorReader {
  Memory& memory;
  Access access;
  Clock known;
  std::vector<Loan>& loans;

  /// Calls `put(mn, k, value)` for each element.
  template <class Put>
  void read(MatrixType type, std::uint64_t bits, bool isKMajor, int extent, int depth, Put put) const {
    const MatrixDescriptor descriptor(bits);
    const int bytes = bytesOf(type), run = kChunkBytes / bytes;
    if (!descriptor.isPlain())
      throw Fault(access.line, fmt::format("the matrix descriptor {:#018x} has reserved bits set", bits));
    if (isKMajor && descriptor.swizzleBytes() != 0 && descriptor.swizzleBytes() < depth * bytes)
      throw Fault(access.line, fmt::format("this {} reads {} bytes along K, from rows of only {}",
                                           access.what, depth * bytes, descriptor.swizzleBytes()));
    for (int mn = 0; mn < extent; mn += isKMajor ? 1 : run)
      for (int k = 0; k < depth; k += isKMajor ? run : 1) {
        const std::int64_t offset =
            isKMajor ? descriptor.chunkAlongK(mn, k * bytes) : descriptor.chunkAlongMn(mn, k);
        const std::byte* chunk = memory.touch(access, Space::Shared, offset, kChunkBytes, &known);
        loans.emplace_back(chunk, kChunkBytes);
        for (int i = 0; i < run; ++i)
          put(isKMajor ? mn : mn + i, isKMajor ? k + i : k, readElement(type, chunk, i));
      }
  }
};

} // namespace tlc::simulator
