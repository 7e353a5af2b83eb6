// Decodes elements without the device headers, so that a mistake in those shows.
#include "runtime/simulator/products/Matrix.h"

#include "runtime/simulator/Perturbation.h"

#include "llvm/ADT/APFloat.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace tlc::simulator {
namespace {

using enum MatrixType;

/// Much faster than the library call that a cast becomes on a processor without half precision.
float widenHalf(std::uint16_t bits) {
  const std::uint32_t sign = std::uint32_t(bits & 0x8000) << 16, magnitude = bits & 0x7fff;
  if (magnitude < 0x400)
    return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(float(magnitude) * 0x1p-24F));
  const std::uint32_t addedBias = magnitude >= 0x7c00 ? 255 - 31 : 127 - 15;
  return std::bit_cast<float>(sign | ((magnitude << 13) + (addedBias << 23)));
}

template <llvm::APFloat::Semantics Format>
double widenByte(std::uint8_t bits) {
  static const auto table = [] {
    std::array<double, 256> values;
    for (unsigned code = 0; code < values.size(); ++code)
      values[code] =
          llvm::APFloat(llvm::APFloat::EnumToSemantics(Format), llvm::APInt(8, code)).convertToDouble();
    return values;
  }();
  return table[bits];
}

template <class T>
T readAs(const void* elements, int index) {
  T value;
  std::memcpy(&value, static_cast<const T*>(elements) + index, sizeof value);
  return value;
}

template <class T>
void writeAs(void* elements, int index, T value) {
  std::memcpy(static_cast<T*>(elements) + index, &value, sizeof value);
}

void addProducts(const Matrix& a, const Matrix& b, Matrix& d) {
  // Every n is a multiple of this, and a fixed count becomes vector instructions.
  constexpr int kStrip = 8;
  const int depth = a.columns, rowsPerProduct = a.rows * depth / b.rows;
  for (int row = 0; row < d.rows; ++row)
    for (int first = 0; first < d.columns; first += kStrip) {
      double sums[kStrip] = {};
      const double* right = &b.at(row / rowsPerProduct * depth, first);
      for (int k = 0; k < depth; ++k)
#pragma GCC unroll 8
        for (int j = 0; j < kStrip; ++j)
          sums[j] += a.at(row, k) * right[k * b.columns + j];
      for (int j = 0; j < kStrip; ++j)
        d.at(row, first + j) += sums[j];
    }
}

/// A tensor core aligns the products and the accumulator to the largest of them, and drops whatever lies more
/// than `keptBits` below its leading bit before it adds them.
void addTruncatedProducts(int keptBits, const Matrix& a, const Matrix& b, Matrix& d) {
  const int depth = a.columns, rowsPerProduct = a.rows * depth / b.rows;
  std::vector<double> terms(depth + 1);
  for (int row = 0; row < d.rows; ++row)
    for (int column = 0; column < d.columns; ++column) {
      double sum = terms[depth] = d.at(row, column), largest = std::abs(sum);
      for (int k = 0; k < depth; ++k) {
        terms[k] = a.at(row, k) * b.at(row / rowsPerProduct * depth + k, column);
        largest = std::max(largest, std::abs(terms[k]));
        sum += terms[k];
      }
      if (largest > 0 && std::isfinite(sum)) {
        const double unitsInOne = std::ldexp(1.0, keptBits - std::ilogb(largest));
        std::int64_t units = 0;
        for (const double term : terms)
          units += static_cast<std::int64_t>(term * unitsInOne);
        sum = static_cast<double>(units) / unitsInOne;
      }
      d.at(row, column) = sum;
    }
}

} // namespace

int bitsOf(MatrixType type) {
  switch (type) {
  case F64: return 64;
  case F32:
  case I32: return 32;
  case F16:
  case BF16: return 16;
  case I4:
  case U4:
  case E2M1: return 4;
  default: return 8;
  }
}

const char* nameOf(MatrixType type) {
  return std::array{"f64", "f32",  "i32",  "f16",      "bf16",     "i8",   "u8",   "i4",
                    "u4",  "e4m3", "e5m2", "e4m3fnuz", "e5m2fnuz", "e2m1", "e8m0", "ue4m3"}[int(type)];
}

double readElement(MatrixType type, const void* elements, int index) {
  const auto byte = [&] { return readAs<std::uint8_t>(elements, index); };
  const auto nibble = [&] { return readAs<std::uint8_t>(elements, index / 2) >> index % 2 * 4 & 15; };
  switch (type) {
  case F64: return readAs<double>(elements, index);
  case F32: return readAs<float>(elements, index);
  case I32: return readAs<std::int32_t>(elements, index);
  case F16: return widenHalf(readAs<std::uint16_t>(elements, index));
  case BF16: return std::bit_cast<float>(std::uint32_t(readAs<std::uint16_t>(elements, index)) << 16);
  case I8: return std::int8_t(byte());
  case U8: return byte();
  case I4: return (nibble() ^ 8) - 8;
  case U4: return nibble();
  case E4M3: return widenByte<llvm::APFloat::S_Float8E4M3FN>(byte());
  case E5M2: return widenByte<llvm::APFloat::S_Float8E5M2>(byte());
  case E4M3Fnuz: return widenByte<llvm::APFloat::S_Float8E4M3FNUZ>(byte());
  case E5M2Fnuz: return widenByte<llvm::APFloat::S_Float8E5M2FNUZ>(byte());
  case E2M1:
    return (nibble() < 8 ? 1.0 : -1.0) * std::array{0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0}[nibble() % 8];
  case E8M0: return byte() == 0xff ? NAN : std::ldexp(1.0, byte() - 127);
  // The hardware's result for a scale with a sign is not defined.
  case UE4M3: return byte() > 0x7f ? NAN : widenByte<llvm::APFloat::S_Float8E4M3FN>(byte());
  }
  llvm_unreachable("unknown type");
}

void writeElement(MatrixType type, void* elements, int index, double value) {
  switch (type) {
  case F64: return writeAs(elements, index, value);
  case F32: return writeAs(elements, index, float(value));
  case I32: return writeAs(elements, index, std::uint32_t(std::int64_t(value)));
  case F16: return writeAs(elements, index, _Float16(float(value)));
  default: llvm_unreachable("no instruction sums in this type");
  }
}

void truncateToTf32(Matrix& matrix) {
  for (double& value : matrix.values)
    value = std::bit_cast<float>(std::bit_cast<std::uint32_t>(float(value)) & ~0x1fffU);
}

void multiplyAccumulate(MatrixTypes types, const Matrix& a, const Matrix& b, Matrix& d) {
  const MatrixType type = types.d;
  // Hopper and Ada keep 13 bits of the terms of 8-bit floats. Of wider ones, every GPU keeps more than 22.
  if (Perturbation::isActive() && (type == F32 || type == F16))
    addTruncatedProducts(bitsOf(types.a) == 8 ? 13 : 22, a, b, d);
  else
    addProducts(a, b, d);
  if (type == F32)
    for (double& value : d.values)
      value = float(value);
  if (type == F16)
    for (double& value : d.values)
      value = float(_Float16(float(value)));
}

} // namespace tlc::simulator
